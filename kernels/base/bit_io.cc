#include "kernels/base/bit_io.h"

#include <functional>
#include <numeric>

namespace tf_entropy {
namespace {

int BestOrder(const Column& column) {
  const int widest =
      BitWidth(std::accumulate(column.begin(), column.end(), uint64_t{0}, std::bit_or()));
  int32_t of_width[65];
  std::fill_n(of_width, widest + 1, 0);
  int64_t excess = 0;
  for (uint64_t value : column) {
    ++of_width[BitWidth(value)];
    excess += BitWidth(value);
  }
  int best = 0;
  int64_t fewest_bits = INT64_MAX;
  // A value that is `excess` bits wider than the order takes max(2 * excess, 1) more.
  const int64_t size = column.size();
  int64_t wider = size;
  for (int order = 0; order <= std::min(widest, 63); ++order, excess -= wider) {
    wider -= of_width[order];
    const int64_t bits = 2 * BitWidth(order + 1) + size * order + (size - wider) + 2 * excess;
    if (bits < fewest_bits) fewest_bits = bits, best = order;
  }
  return best;
}

}  // namespace

void WriteColumn(const Column& column, Zeros zeros, BitWriter& out) {
  if (column.empty()) return;
  const auto is_zero = [](uint64_t value) { return value == 0; };
  if (zeros == Zeros::kFree && std::all_of(column.begin(), column.end(), is_zero)) {
    return out.Number(0, 0);
  }
  const int order = BestOrder(column);
  out.Number(order + (zeros == Zeros::kFree), 0);
  for (uint64_t value : column) out.Number(value, order);
}

Column ReadColumn(int64_t size, Zeros zeros, BitReader& in) {
  Column column(size);
  if (size == 0) return column;
  const int order = zeros == Zeros::kFree ? in.UpTo(64) - 1 : in.UpTo(63);
  for (int64_t i = 0; order >= 0 && i < size; ++i) column[i] = in.Number(order);
  return column;
}

}  // namespace tf_entropy
