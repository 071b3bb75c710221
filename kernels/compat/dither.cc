#include "kernels/compat/dither.h"

#include <algorithm>
#include <array>

#include "kernels/base/platform.h"
#include "kernels/compat/coder_batch.h"

namespace tf_entropy::compat {
namespace {

constexpr int64_t kValuesPerTask = 1 << 15;

using Words = std::array<uint32_t, 4>;

// Philox4x32-10, of Salmon et al. 2011.
TE_INLINE constexpr Words Philox(Words words, uint32_t first_key, uint32_t second_key) {
  TE_UNROLL(10)
  for (uint32_t round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53} * words[0];
    const uint64_t second = uint64_t{0xCD9E8D57} * words[2];
    words = {uint32_t(second >> 32) ^ words[1] ^ (first_key + round * 0x9E3779B9), uint32_t(second),
             uint32_t(first >> 32) ^ words[3] ^ (second_key + round * 0xBB67AE85), uint32_t(first)};
  }
  return words;
}

// What TensorFlow makes of the seed: the key, and the upper half of the counter.
constexpr Words kState = Philox({1234, 0, 1234, 0}, 0x3EC8F720, 0x02461E29);

}  // namespace

Status CheckDitherShapes(const PartialShape& shape, const PartialShape& tables,
                         const PartialShape& level_offsets) {
  if (level_offsets && (level_offsets->size() != 1 || level_offsets->front() == 0 ||
                        level_offsets->front() > INT32_MAX)) {
    return InvalidArgument("level_offsets has shape ", FormatDims(*level_offsets),
                           ", but must be a vector of 1 to ", INT32_MAX, " levels");
  }
  if (!shape || !tables ||
      (tables->size() <= shape->size() &&
       std::equal(tables->begin(), tables->end(), shape->end() - tables->size(), MayBeEqual))) {
    return {};
  }
  return InvalidArgument("the shape of bottleneck must end with the prior's, ", FormatDims(*tables),
                         ", but its coding units have shape ", FormatDims(*shape));
}

template <typename T>
void Dither(Span<const T> level_offsets, Span<const int32_t> tables, int32_t tables_per_level,
            Span<T> offsets, Span<int32_t> index, const Executor& executor) {
  // With this, two products give a remainder (Lemire et al. 2019).
  const uint64_t inverse = UINT64_MAX / level_offsets.size() + 1;
  executor.ForRanges(index.size(), kValuesPerTask, [=](int64_t begin, int64_t end, int) {
    int64_t place = begin % tables.size();
    for (int64_t i = begin; i < end;) {
      const Words counter = {uint32_t(i >> 2), uint32_t(i >> 34), kState[2], kState[3]};
      const Words draws = Philox(counter, kState[0], kState[1]);
      TE_UNROLL(4)
      for (int draw = 0; draw < 4 && i < end; ++draw, ++i) {
        const uint32_t level = MultiplyHigh(inverse * draws[draw], level_offsets.size());
        offsets[i] = level_offsets[level];
        index[i] = level * tables_per_level + tables[place];
        if (++place == tables.size()) place = 0;
      }
    }
  });
}

template void Dither(Span<const uint16_t>, Span<const int32_t>, int32_t, Span<uint16_t>,
                     Span<int32_t>, const Executor&);
template void Dither(Span<const uint32_t>, Span<const int32_t>, int32_t, Span<uint32_t>,
                     Span<int32_t>, const Executor&);
template void Dither(Span<const uint64_t>, Span<const int32_t>, int32_t, Span<uint64_t>,
                     Span<int32_t>, const Executor&);

}  // namespace tf_entropy::compat
