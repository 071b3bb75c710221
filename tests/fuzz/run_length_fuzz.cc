// Decodes arbitrary bytes in every run-length code. A tensor has only one code, so encoding what
// was decoded must give back the bits that were read.

#include <cstdlib>
#include <string>
#include <vector>

#include "kernels/base/byte_io.h"
#include "kernels/compat/run_length.h"

namespace tf_entropy::compat {
namespace {

void Check(ByteReader reader) {
  const int8_t runs = reader.Fixed(1), magnitudes = reader.Fixed(1);
  const auto code = RunLengthCode::Create(runs, magnitudes, reader.Fixed(1) % 2);
  std::vector<int32_t> data(reader.Fixed(2) % 5000), again(data.size());
  if (!code.ok() || !code->Decode(reader.rest(), data).ok()) return;

  std::string encoded;
  if (!code->Encode(data, [&](Bytes bytes) { encoded += AsText(bytes); }).ok()) std::abort();
  if (!code->Decode(AsBytes(encoded), again).ok() || again != data) std::abort();
  if (encoded.empty()) return;
  encoded.pop_back();  // It ends in padding.
  if (AsText(reader.rest()).substr(0, encoded.size()) != encoded) std::abort();
}

}  // namespace
}  // namespace tf_entropy::compat

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tf_entropy::compat::Check(tf_entropy::ByteReader({data, static_cast<int64_t>(size)}));
  return 0;
}
