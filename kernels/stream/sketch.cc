#include "kernels/stream/sketch.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "kernels/base/checksum.h"
#include "kernels/tensor/blocks.h"

namespace tf_entropy {
namespace {

// Each sum keeps its top five bits. A drift of 0.01 steps moves it by about a quarter of the
// lowest.
constexpr int kKeptBits = 5, kCellBits = 32 - kKeptBits;
constexpr double kDrift = 0.01, kDriftsPerCell = 4;
// Drift passes this sum of squares, in drifts, once in 10^13 times. Half a step stays under it once
// in 10^7.
constexpr double kMostSquares = 81;

constexpr int kSignOffsets = 1024;

struct Randomness {
  Randomness() {
    for (int i = 0; i < kSize; ++i) {
      const uint32_t random = DigestTerm(i, 0);
      signs[0][i] = -(random & 1), signs[1][i] = ~signs[0][i];
      weights[i] = static_cast<int32_t>(random) >> 16;
    }
  }

  static constexpr int kSize = 2048;
  uint32_t signs[2][kSize];
  int32_t weights[kSize];
};

const Randomness& Random() {
  static const Randomness kRandom;
  return kRandom;
}

}  // namespace

uint32_t* Sketch::Columns() {
  if (std::exchange(empty_, false)) std::fill_n(columns_, kSketchRoom, 0);
  return columns_;
}

void Sketch::Add(int64_t begin, const LatentBlock& block, const int32_t* symbols) {
  const LatentLoops& loops = ActiveLatentLoops();
  // Zeros make whole rows of them.
  alignas(64) uint32_t room[kBlockSize + 2 * kSketchRoom];
  uint32_t *const offsets = room + kSketchRoom, *const first = offsets - begin % kSketchColumns;
  const int rows = (offsets + block.count - first + kSketchColumns - 1) / kSketchColumns;
  std::fill(first, offsets, 0);
  loops.find_offsets(block, symbols, offsets);
  std::fill_n(offsets + block.count, kSketchRoom, 0);
  const Randomness& random = Random();
  const uint32_t* signs[kBlockSize / kSketchColumns + 2];
  for (int row = 0; row < rows; ++row) {
    const uint32_t pick = DigestTerm(begin / kSketchColumns + row, 1);
    signs[row] = &random.signs[pick >> 31][pick % kSignOffsets];
  }
  loops.add_signed(first, signs, rows, Columns());
}

void Sketch::Add(const Sketch& other) {
  if (other.empty_) return;
  const Sketch added = other;  // A copy overlaps nothing, so the loop is vectorised.
  uint32_t* const columns = Columns();
  for (int column = 0; column < kSketchRoom; ++column) columns[column] += added.columns_[column];
}

std::array<uint32_t, kSketchSums> Sketch::Sums(int64_t count) const {
  std::array<uint32_t, kSketchSums> sums = {};
  if (empty_) return sums;
  constexpr double kRootMeanSquareOfWeights = 18918;
  const double drift =
      kDrift * kOffsetsPerStep * std::sqrt(static_cast<double>(std::max<int64_t>(count, 1)));
  const auto factor = static_cast<int32_t>(0x1p20 * (1 << kCellBits) /
                                           (kDriftsPerCell * drift * kRootMeanSquareOfWeights));
  ActiveLatentLoops().weigh(columns_, std::min<int64_t>(count, kSketchColumns), Random().weights,
                            factor, sums.data());
  return sums;
}

uint64_t Sketch::Summary(int64_t count) const {
  uint64_t summary = 0;
  int place = 0;
  for (const uint32_t sum : Sums(count)) {
    summary |= uint64_t{(sum + (1u << (kCellBits - 1))) >> kCellBits} << (kKeptBits * place++);
  }
  return summary;
}

Status Sketch::Check(uint64_t summary, int64_t count) const {
  if (empty_ && summary == 0) return {};
  double squares = 0;
  for (const uint32_t sum : Sums(count)) {
    const auto distance = static_cast<int32_t>(sum - static_cast<uint32_t>(summary << kCellBits));
    const double drifts =
        std::max(std::abs(distance * 1.0) / (1 << kCellBits) - 0.5, 0.0) * kDriftsPerCell;
    squares += drifts * drifts;
    summary >>= kKeptBits;
  }
  if (squares <= kMostSquares) return {};
  return DataLoss(
      "loc or step is not the one that the stream was written with: it was left out, is in another "
      "order or belongs to another item");
}

}  // namespace tf_entropy
