// The part of a stepwise stream that holds the passes of one kind of layer (docs/spec/stepwise.md).
//
// The passes' values make one sequence, which is cut into segments for threads. Where a pass ends
// leaves no trace, so it costs no bytes.

#ifndef TF_ENTROPY_KERNELS_STEPWISE_SECTION_H_
#define TF_ENTROPY_KERNELS_STEPWISE_SECTION_H_

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kernels/base/byte_io.h"
#include "kernels/base/executor.h"

namespace tf_entropy {

struct SectionHead {
  int64_t segments() const { return size == 0 ? 0 : (size - 1) / segment_size + 1; }
  int64_t SizeOf(int64_t segment) const {
    return std::min(segment_size, size - segment * segment_size);
  }

  int64_t size = 0, segment_size = 1;
  int64_t summary = 0;  // Of the parameters of all the values.
};

// write(begin, size) returns the bytes of a segment.
template <typename Write>
void AppendSection(std::string& out, const SectionHead& head, const Executor& executor,
                   Write write) {
  AppendVarint(out, head.size);
  if (head.size == 0) return;
  AppendVarint(out, head.segment_size < head.size ? head.segment_size : 0);
  AppendVarint(out, head.summary);
  std::vector<std::string> segments(head.segments());
  executor.ForEach(segments.size(), [&](int64_t number, int) {
    segments[number] = write(number * head.segment_size, head.SizeOf(number));
  });
  for (const std::string& segment : segments) {
    AppendVarint(out, segment.size());
    out += segment;
  }
}

// A Cursor is a place in a segment. It has Open(bytes, size), which gives null for malformed bytes,
// and a `tally` of the parameters that it has seen, with Add. A copy of a reader is cheap, and goes
// on by itself.
template <typename Cursor>
class SectionReader {
 public:
  using Tally = decltype(Cursor::tally);

  // The bytes must outlive it. Null if they are malformed.
  static std::optional<SectionReader> Read(ByteReader& reader) {
    SectionReader section;
    SectionHead& head = section.head_;
    head.size = reader.Varint();
    if (head.size == 0) return section;
    head.segment_size = reader.Varint();
    if (head.segment_size == 0) head.segment_size = head.size;
    head.summary = reader.Varint();
    if (head.segments() > reader.rest().size()) return std::nullopt;
    std::vector<Bytes> segments(head.segments());
    for (Bytes& segment : segments) segment = reader.Take(reader.Varint());
    section.segments_ = std::make_shared<const std::vector<Bytes>>(std::move(segments));
    return section;
  }

  const SectionHead& head() const { return head_; }
  int64_t remaining() const { return head_.size - position_; }
  // Of the segments that have been read to their end.
  const Tally& tally() const { return *tally_; }

  // The values of a pass that lie in one segment.
  struct Stretch {
    int64_t in_pass, in_segment, in_section;  // Where they start.
    int64_t size;
    bool ends_segment;
  };

  // Calls take(cursor, stretch) for each stretch of the next `count` values, side by side. After an
  // error, the reader is of no use.
  template <typename Take>
  Status Advance(int64_t count, const Executor& executor, Take take) {
    if (count > remaining()) {
      return InvalidArgument("has ", remaining(),
                             " values left for this kind of layer, but the pass takes ", count);
    }
    const int64_t first = position_ / head_.segment_size, end = position_ + count;
    const auto take_segment = [&](int64_t number, std::optional<Cursor>& cursor) -> Status {
      const int64_t origin = number * head_.segment_size, size = head_.SizeOf(number);
      if (!cursor) cursor = Cursor::Open((*segments_)[number], size);
      if (!cursor) return DataLoss("has a malformed segment");
      const int64_t from = std::max(origin, position_), to = std::min(origin + size, end);
      return take(*cursor,
                  Stretch{from - position_, from - origin, from, to - from, to == origin + size});
    };
    std::vector<std::optional<Cursor>> later((end - 1) / head_.segment_size - first);
    TE_RETURN_IF_ERROR(later.empty()
                           ? take_segment(first, cursor_)
                           : executor.TryEach(later.size() + 1, [&](int64_t i, int) {
                               return take_segment(first + i, i == 0 ? cursor_ : later[i - 1]);
                             }));
    for (std::optional<Cursor>& next : later) Close(), cursor_ = std::move(next);
    position_ = end;
    if (end % head_.segment_size == 0 || remaining() == 0) Close();
    return {};
  }

 private:
  void Close() {
    if (tally_) cursor_->tally.Add(*tally_);
    tally_ = std::make_shared<const Tally>(cursor_->tally);
    cursor_.reset();
  }

  SectionHead head_;
  std::shared_ptr<const std::vector<Bytes>> segments_;
  int64_t position_ = 0;
  std::optional<Cursor> cursor_;
  std::shared_ptr<const Tally> tally_;
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_STEPWISE_SECTION_H_
