// The input is one mixture with its options, and then a stream up to its last checksum, which is
// made to match.

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "kernels/base/byte_io.h"
#include "kernels/base/checksum.h"
#include "kernels/base/cpu.h"
#include "kernels/base/half.h"
#include "kernels/mixture/mixture_stream.h"

namespace tf_entropy {
namespace {

enum Option { kLogistic = 4, kWithStep = 8, kWithMask = 16, kWithRange = 32 };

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
  const int options = reader.Fixed(1);
  const int64_t components = options % 4 + 1;
  const auto number = [&] { return BitCast<float>(static_cast<uint32_t>(reader.Fixed(4))); };
  std::vector<float> numbers(3 * components);
  std::generate(numbers.begin(), numbers.end(), number);
  const auto parameter = [&](int index) {
    return View::Dense(DType::kFloat32, &numbers[index * components], {components});
  };
  MixtureModel model = {parameter(0), parameter(1), parameter(2), 1e-3f, 1e6f};
  if (options & kLogistic) model.kind = MixtureKind::kLogistic;
  const double step = (options & kWithStep) ? number() : 1;
  if (options & kWithStep) model.step = View::Dense(DType::kFloat64, &step, {});
  const Bytes mask = reader.Take((options & kWithMask) ? reader.Fixed(1) : 0);
  if (options & kWithMask) model.where = View::Dense(DType::kBool, mask.data(), {mask.size()});
  if (options & kWithRange) model.value_range = {number(), number()};
  std::string stream(AsText(reader.rest()));
  AppendFixed(stream, Crc32c(stream.data(), stream.size()), 4);
  stream.push_back(stream.front());
  std::vector<int32_t> values, again;
  SetIsaForTesting(SupportedIsas().back());
  const bool sound = Decode(stream, model, values);

  // Whatever was read must survive a round trip from one instruction set to another.
  std::vector<double> y;
  for (const int32_t value : values) y.push_back(value * step);
  const int64_t count = y.size(), row = std::max<int64_t>(mask.size(), 1);
  const auto streams =
      EncodeMixture(View::Dense(DType::kFloat64, y.data(), {1, count / row, row}), model, {});
  // A forged distance can leave the range.
  Require(streams.ok() || !sound || count == 0 || model.value_range);
  SetIsaForTesting(Isa::kPlain);
  if (streams.ok()) Require(Decode(streams->front(), model, again) && again == values);
}

}  // namespace
}  // namespace tf_entropy

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tf_entropy::Check({data, static_cast<int64_t>(size)});
  return 0;
}
