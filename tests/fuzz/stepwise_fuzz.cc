// The input is a PMF's recipe and then a stream up to its last checksum, which is made to match.

#include <cstdlib>
#include <vector>

#include "kernels/base/byte_io.h"
#include "kernels/base/checksum.h"
#include "kernels/base/half.h"
#include "kernels/stepwise/stepwise.h"

namespace tf_entropy {
namespace {

void Require(bool holds) {
  if (!holds) std::abort();
}

// Reads until the decoder stops, and says whether it took the stream for sound.
bool Decode(const std::string& stream, const std::vector<float>& pmf,
            std::vector<int32_t>& symbols) {
  const Bytes data = AsBytes(stream);
  Result<StepDecoder> decoder = StepDecoder::Create({&data, 1}, {});
  if (!decoder.ok()) return false;
  const int64_t alphabet = pmf.size();
  int32_t symbol;
  while (symbols.size() < 200 && decoder->Get<float>(pmf, {alphabet}, {&symbol, 1}, {}).ok()) {
    Require(symbol >= 0 && symbol < alphabet);
    symbols.push_back(symbol);
  }
  return decoder->Finish().ok();
}

void Check(Bytes input) {
  ByteReader reader(input);
  std::vector<float> pmf(reader.Fixed(1) + 1);
  for (size_t i = 0; i < pmf.size(); ++i) {
    pmf[i] = i < 3 ? BitCast<float>(static_cast<uint32_t>(reader.Fixed(4))) : pmf[i % 3];
  }
  std::string stream(AsText(reader.rest()));
  AppendFixed(stream, Crc32c(stream.data(), stream.size()), 4);
  stream.push_back(stream.front());
  std::vector<int32_t> symbols, again;
  Decode(stream, pmf, symbols);

  // Whatever was read must survive a round trip.
  Result<StepEncoder> encoder = StepEncoder::Create({});
  for (const int32_t& symbol : symbols) {
    Require(encoder->Put<int32_t, float>({&symbol, 1}, pmf, {int64_t(pmf.size())}, {}).ok());
  }
  Require(Decode(encoder->Finish(0), pmf, again) && again == symbols);
}

}  // namespace
}  // namespace tf_entropy

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tf_entropy::Check({data, static_cast<int64_t>(size)});
  return 0;
}
