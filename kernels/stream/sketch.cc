#include "kernels/stream/sketch.h"

#include <algorithm>
#include <cmath>

#include "kernels/base/checksum.h"
#include "kernels/base/vector_loop.h"
#include "kernels/stream/latent_loops.h"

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
  int16_t weights[kSize];
};

const Randomness& Random() {
  static const Randomness kRandom;
  return kRandom;
}

}  // namespace

void Sketch::Add(int64_t begin, Span<const uint32_t> offsets) {
  const auto add_signed = ActiveLatentLoops().add_signed;
  const Randomness& random = Random();
  int64_t row = begin / kColumns;
  for (int64_t done = 0, column = begin % kColumns; done < offsets.size(); ++row, column = 0) {
    const int count = std::min(kColumns - column, offsets.size() - done);
    const uint32_t pick = DigestTerm(row, 1);
    add_signed(&offsets[done], &random.signs[pick >> 31][pick % kSignOffsets + column], count,
               &columns_[column]);
    done += count;
  }
}

void Sketch::Add(const Sketch& other) {
  static constexpr uint32_t kAllPositive[kColumns] = {};
  ActiveLatentLoops().add_signed(other.columns_.data(), kAllPositive, kColumns, columns_.data());
}

std::array<uint32_t, Sketch::kSums> Sketch::Sums(int64_t count) const {
  constexpr double kRootMeanSquareOfWeights = 18918;
  const double drift =
      kDrift * kOffsetsPerStep * std::sqrt(static_cast<double>(std::max<int64_t>(count, 1)));
  const auto factor = static_cast<int64_t>(0x1p20 * (1 << kCellBits) /
                                           (kDriftsPerCell * drift * kRootMeanSquareOfWeights));
  const int16_t* const weights = Random().weights;
  std::array<uint32_t, kSums> sums = {};
  for (int column = 0, end = std::min<int64_t>(count, kColumns); column < end; ++column) {
    for (int sum = 0; columns_[column] != 0 && sum < kSums; ++sum) {
      sums[sum] +=
          static_cast<uint32_t>((weights[kSums * column + sum] * factor) >> 20) * columns_[column];
    }
  }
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
