// Codes a block of values with their mixtures. Whole streams and a layer's passes share this.

#ifndef TF_ENTROPY_KERNELS_MIXTURE_BLOCK_CODER_H_
#define TF_ENTROPY_KERNELS_MIXTURE_BLOCK_CODER_H_

#include <optional>

#include "kernels/coders/interval_coder.h"
#include "kernels/mixture/mixture_layout.h"

namespace tf_entropy {

// The shape that the values of `y` and the model broadcast to, with the components last.
Result<Dims> ShapeToEncode(const View& y, const MixtureModel& model);

// Checks that the model broadcasts to the decoded values, which an error calls `name`.
Status CheckShapeToDecode(const Dims& values, const MixtureModel& model, const char* name);

// All that is coded of one value.
struct MixtureCode {
  static constexpr int kMostIntervals = 3;  // The bin, and the two of a distance.
  static constexpr uint32_t kNoDistance = UINT32_MAX;

  void PutTo(IntervalEncoder& coder) const {
    coder.Put(start, count, kMixtureTotal);
    if (TE_LIKELY(distance == kNoDistance)) return;
    // The length of `distance + 1`, then its lower bits.
    const int length = FloorLog2(distance + 1);
    coder.Put(length, 1, kDistanceLengths);
    coder.Put(distance + 1 - (1u << length), 1, 1u << length);
  }

  uint32_t start, count;
  uint32_t distance;  // How far past an end bin the value lies.
};

// Rounds values and finds their codes. It is one thread's scratch.
class CodeFinder {
 public:
  // `shape` is from ShapeToEncode.
  CodeFinder(const View& y, const MixtureModel& model, const Dims& shape);

  // See MixtureReader::Load.
  Status Load(int64_t begin, int size);

  const MixtureReader& reader() const { return reader_; }
  // These three are of the coded values.
  const int32_t* values() const { return values_; }
  const int32_t* starts() const { return bins_.start; }
  MixtureCode Code(int i) const {
    const uint32_t start = bins_.start[i], count = bins_.end[i] - start;
    if (!reader_.HasDistance(bins_, i)) return {start, count, MixtureCode::kNoDistance};
    const uint32_t beyond = values_[i] - (reader_.block().first_value[i] + bins_.bin[i]);
    return {start, count, start == 0 ? -beyond : beyond};
  }

 private:
  template <typename T>
  struct Inputs {
    CodedRows<T> y;
    std::optional<CodedRows<T>> step = {};
  };

  template <typename T>
  Status Round(Inputs<T>& inputs);

  std::optional<Inputs<float>> narrow_;
  std::optional<Inputs<double>> wide_;
  MixtureReader reader_;
  MixtureColumn<int32_t> values_ = {};
  MixtureBins bins_ = {};
};

// Decodes the coded values of the block that `reader` holds, from the lanes in turn, and gives the
// start of each one's interval.
void TakeCodes(const MixtureReader& reader, Span<IntervalDecoder> coders, int32_t* values,
               int32_t* starts);

// The error of a decoder whose mixtures were not the encoder's. See OpenEnvelope.
Status OtherMixtures();

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_MIXTURE_BLOCK_CODER_H_
