// The input is one mixture and then a stream up to its last checksum, which is made to match.

#include <cstdlib>
#include <vector>

#include "kernels/base/byte_io.h"
#include "kernels/base/checksum.h"
#include "kernels/base/cpu.h"
#include "kernels/base/half.h"
#include "kernels/formats/mixture_stream.h"

namespace tf_entropy {
namespace {

void Require(bool holds) {
  if (!holds) std::abort();
}

// Leaves in `values` what was read, even if the stream then proves unsound.
bool Decode(const std::string& stream, const MixtureModel& model, std::vector<int32_t>& values) {
  const Bytes data = AsBytes(stream);
  const Result<MixtureBatch> batch = OpenMixture({&data, 1}, model, std::nullopt, 600);
  if (!batch.ok()) return false;
  values.resize(NumElements(batch->shape));
  return DecodeMixture(*batch, model, values, {}).ok();
}

void Check(Bytes input) {
  ByteReader reader(input);
  const int64_t components = reader.Fixed(1) % 4 + 1;
  std::vector<float> numbers(3 * components);
  for (float& number : numbers) number = BitCast<float>(static_cast<uint32_t>(reader.Fixed(4)));
  const auto parameter = [&](int index) {
    return MixtureOperand<float>{{&numbers[index * components], components}, {components}};
  };
  const MixtureModel model = {parameter(0), parameter(1), parameter(2), 1e-3f, 1e6f};
  std::string stream(AsText(reader.rest()));
  AppendFixed(stream, Crc32c(stream.data(), stream.size()), 4);
  stream.push_back(stream.front());
  std::vector<int32_t> values, again;
  SetIsaForTesting(SupportedIsas().back());
  const bool sound = Decode(stream, model, values);

  // Whatever was read must survive a round trip from one instruction set to another.
  const std::vector<double> y(values.begin(), values.end());
  const auto streams = EncodeMixture<double>({y, {1, int64_t(y.size())}}, model, {});
  Require(streams.ok() || !sound);
  SetIsaForTesting(Isa::kPortable);
  if (streams.ok()) Require(Decode(streams->front(), model, again) && again == values);
}

}  // namespace
}  // namespace tf_entropy

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tf_entropy::Check({data, static_cast<int64_t>(size)});
  return 0;
}
