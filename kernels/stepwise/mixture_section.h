// The passes of mixtures.

#ifndef TF_ENTROPY_KERNELS_STEPWISE_MIXTURE_SECTION_H_
#define TF_ENTROPY_KERNELS_STEPWISE_MIXTURE_SECTION_H_

#include <vector>

#include "kernels/mixture/block_coder.h"
#include "kernels/stepwise/section.h"

namespace tf_entropy {

// A pass over the values of a batch.
struct MixturePass {
  const MixtureModel& model;
  Dims shape;            // With the components last.
  Span<int32_t> values;  // Written, in steps, with 0 outside `where`.
};

// A sum over the coded values, of a hash of each with its place, its interval and its step.
struct MixtureTally {
  // Those of the reader's block, which starts at `place` in the section.
  void Add(const MixtureReader& reader, int64_t place, const int32_t* values,
           const int32_t* starts);
  void Add(const MixtureTally& other) { sum += other.sum; }

  uint32_t sum = 0;
};

// The lanes depend on the size of all, so this holds twelve bytes of each value until the end. A
// stream has the `count` values of a pass from `first` on.
class MixtureWriter {
 public:
  // One pass, to append to a stream's writer.
  static Result<MixtureWriter> Of(const MixturePass& pass, const View& y, int64_t first,
                                  int64_t count, const MixtureWriter& before,
                                  const Executor& executor);
  void Append(MixtureWriter&& pass);

  int64_t size() const { return codes_.size(); }
  void WriteTo(std::string& out, const Executor& executor) const;

 private:
  std::vector<MixtureCode> codes_;  // With no count outside `where`.
  MixtureTally tally_;
};

struct MixtureCursor {
  static std::optional<MixtureCursor> Open(Bytes segment, int64_t size);

  std::vector<IntervalDecoder> lanes;  // The next value's is the first.
  MixtureTally tally = {};
};

using MixtureSectionReader = SectionReader<MixtureCursor>;

Status TakePass(MixtureSectionReader& reader, const MixturePass& pass, int64_t first, int64_t count,
                const Executor& executor);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_STEPWISE_MIXTURE_SECTION_H_
