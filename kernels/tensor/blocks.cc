#include "kernels/tensor/blocks.h"

#include <cstdlib>

#include "kernels/base/cpu.h"
#include "kernels/tensor/convert_impl.h"
#include "kernels/tensor/strided_copy.h"

namespace tf_entropy {
namespace {

constexpr int64_t kLineBytes = 64, kMostPanelBytes = 1 << 20;

// to[r * stride + c] = from[c * columns.stride + r]. Columns that lie a power of two apart would
// push each other out of the cache, so each is read a whole line at a time.
template <typename Element>
void Transpose(const Element* from, Axis columns, int64_t height, Element* to, int64_t stride) {
  const auto copy = Overwriting(sizeof(Element)).block;
  constexpr int64_t kSide = kLineBytes / sizeof(Element);
  Element tile[kLineBytes][kSide];
  for (int64_t top = 0; top < height; top += kSide) {
    const int64_t rows = std::min(kSide, height - top);
    copy(tile, from + top, {columns.size, kSide, columns.stride}, {rows, 1, 1});
    for (int64_t r = 0; r < rows; ++r) {
      Element* const row = to + (top + r) * stride;
      TE_UNROLL(8)
      for (int64_t c = 0; c < columns.size; ++c) row[c] = tile[c][r];
    }
  }
}

}  // namespace

BlockAccess::BlockAccess(const View& view)
    : type_(view.type), data_(view.data), size_(view.size()), contiguous_(view.contiguous()) {
  if (!contiguous_) axes_ = MergedAxes(view);
}

int64_t BlockAccess::OffsetOf(int64_t i) const {
  int64_t offset = 0;
  for (const Axis& axis : axes_) {
    offset += i % axis.size * axis.stride;
    i /= axis.size;
  }
  return offset;
}

const void* BlockAccess::ReadCopy(int64_t begin, int count) {
  if (const char* const found = FromPanel(begin, count)) return found;
  const bool one_element = axes_.size() == 1 && axes_[0].stride == 0;
  if (count > staged_count_ || (begin != staged_begin_ && !one_element)) {
    CopyRuns(begin, count, /*to_view=*/false);
    staged_begin_ = begin;
    staged_count_ = count;
  }
  return Staged();
}

// In a transposed view, a block uses little of each cache line that it touches. While reads follow
// each other, either way, they come from a panel: a copy of many steps along the axis that is dense
// in memory.
const char* BlockAccess::FromPanel(int64_t begin, int count) {
  const int64_t bytes = SizeOf(type_), end = begin + count;
  const bool backwards = end + kBlockSize == read_end_;
  const bool follows = count == kBlockSize && (backwards || begin == read_end_);
  read_end_ = end;
  if (begin < panel_begin_ || end > panel_end_) {
    const Axis inner = axes_[0];
    if (!follows || std::abs(inner.stride) * bytes < kLineBytes) return nullptr;
    int64_t slab = 1;
    const Axis* dense = axes_.begin();
    for (; dense != axes_.end() && dense->stride != 1; ++dense) slab *= dense->size;
    if (dense == axes_.end()) return nullptr;
    const int64_t here = (backwards ? end - 1 : begin) / slab, before = here % dense->size;
    const int64_t height =
        std::min({std::max(kLineBytes / bytes, 8 * kBlockSize / slab),
                  kMostPanelBytes / bytes / slab, backwards ? before + 1 : dense->size - before});
    const int64_t first = backwards ? here + 1 - height : here;
    if (height < 4 || first * slab > begin || (first + height) * slab < end) return nullptr;
    char* const panel = panel_.Get<char>(height * slab * bytes);
    panel_begin_ = first * slab;
    panel_end_ = (first + height) * slab;
    for (int64_t done = 0, width; done < slab; done += width) {
      width = std::min(kLineBytes, inner.size - done % inner.size);
      VisitSize(bytes, [&](auto zero) {
        using Element = decltype(zero);
        Transpose(reinterpret_cast<const Element*>(At(panel_begin_ + done)), {width, inner.stride},
                  height, reinterpret_cast<Element*>(panel) + done, slab);
      });
    }
  }
  return panel_.Get<char>(0) + (begin - panel_begin_) * bytes;
}

const char* BlockAccess::Upcoming(int64_t begin) const {
  return contiguous_ && begin >= 0 && begin + kBlockSize <= size_ ? At(begin) : nullptr;
}

template <typename Element>
void BlockAccess::CopyRunsOf(int64_t begin, int count, bool to_view) {
  constexpr int kShortestBulkCopy = 8;
  const Axis inner = axes_[0], outer = axes_.size() > 1 ? axes_[1] : Axis{1, 0};
  auto* staged = reinterpret_cast<Element*>(Staged());
  // The two inner axes step; the rest are found by division once per plane.
  for (int64_t column = begin % inner.size, done = 0; done < count;) {
    auto* row = reinterpret_cast<Element*>(At(begin + done - column));
    int64_t rows = outer.size - (begin + done) / inner.size % outer.size;
    for (int64_t offset = 0; rows-- > 0 && done < count; offset += outer.stride, column = 0) {
      const int64_t run = std::min(inner.size - column, count - done);
      Element* first = row + offset + column * inner.stride;
      if (inner.stride == 1 && run >= kShortestBulkCopy) {
        to_view ? std::copy_n(staged + done, run, first) : std::copy_n(first, run, staged + done);
      } else if (to_view) {
        for (int64_t i = 0; i < run; ++i) first[i * inner.stride] = staged[done + i];
      } else if (inner.stride == 0) {
        VectorLoop(run, [to = staged + done, value = *first](int64_t i) { to[i] = value; });
      } else {
        for (int64_t i = 0; i < run; ++i) staged[done + i] = first[i * inner.stride];
      }
      done += run;
    }
  }
}

void BlockAccess::CopyRuns(int64_t begin, int count, bool to_view) {
  VisitSize(SizeOf(type_), [&](auto zero) { CopyRunsOf<decltype(zero)>(begin, count, to_view); });
}

IntegerRange IntegerRange::Of(DType type) {
  return VisitInteger(type, [](auto zero) {
    using Limits = std::numeric_limits<decltype(zero)>;
    return IntegerRange{Limits::min(),
                        static_cast<int64_t>(std::min<uint64_t>(Limits::max(), INT64_MAX))};
  });
}

bool ConvertIntegers(DType from_type, const void* from, int count, DType to_type, void* to,
                     IntegerRange range) {
  const auto convert = TE_BY_X86(ConvertAny, ConvertAvx2, ConvertAvx512);
  return convert(from_type, from, count, to_type, to, range.low, range.high);
}

std::string FirstOutside(DType type, const void* values, int count, IntegerRange range) {
  return VisitInteger(type, [&](auto zero) {
    const auto* first = static_cast<const decltype(zero)*>(values);
    return Concat(*std::find_if(first, first + count - 1, [&](auto value) {
      return !InRange(value, range.low, range.high);
    }));
  });
}

Result<uint16_t*> IndexBlocks::Read(int64_t begin, int count, int limit) {
  const IntegerRange range = {0, limit - 1};
  const void* given = access_.Read(begin, count);
  uint16_t* indexes = indexes_.Get<uint16_t>(count);
  if (ConvertIntegers(access_.type(), given, count, DType::kUint16, indexes, range)) return indexes;
  return InvalidArgument("indexes holds ", FirstOutside(access_.type(), given, count, range),
                         ", but tables are numbered 0 to ", range.high);
}

}  // namespace tf_entropy
