// The loops of a product. Each output adds its terms one after another, by fused multiply-adds, and
// a vector holds neighbouring outputs. The including file defines kTileVectors.

#ifndef TF_ENTROPY_KERNELS_PORTABLE_PRODUCT_IMPL_H_
#define TF_ENTROPY_KERNELS_PORTABLE_PRODUCT_IMPL_H_

#include "kernels/portable/elements_impl.h"
#include "kernels/portable/loops.h"

namespace tf_entropy::simd {
namespace {

using portable::kBlockTerms;
using portable::ProductBlock;

constexpr int kTileRows = 6;

// Elements of `a` and `b` in turn, from element kFirst on.
template <int kFirst, typename V, size_t... kElement>
TE_INLINE V Zip(V a, V b, std::index_sequence<kElement...>) {
  return V{(kElement % 2 == 0 ? a : b)[kFirst + kElement / 2]...};
}

// A perfect shuffle of all the values, log2(kSide) times over, transposes them.
template <int kStep = 1, typename V, int kSide>
TE_INLINE void StoreTransposed(const V (&square)[kSide], Element<V>* to, int64_t stride) {
  if constexpr (kStep == kSide) {
    TE_UNROLL(16)
    for (int i = 0; i < kSide; ++i) Store(square[i], to + i * stride);
  } else {
    constexpr auto kEachElement = std::make_index_sequence<kSide>();
    V shuffled[kSide];
    TE_UNROLL(8)
    for (int i = 0; i < kSide / 2; ++i) {
      shuffled[2 * i] = Zip<0>(square[i], square[i + kSide / 2], kEachElement);
      shuffled[2 * i + 1] = Zip<kSide / 2>(square[i], square[i + kSide / 2], kEachElement);
    }
    StoreTransposed<2 * kStep>(shuffled, to, stride);
  }
}

template <typename T>
void Transpose(const T* from, int64_t height, const int64_t* columns, int64_t width, T* to,
               int64_t stride) {
  constexpr int kSide = kElements<T>;
  const int64_t whole_height = height - height % kSide, whole_width = width - width % kSide;
  for (int64_t c = 0; c < whole_width; c += kSide) {
    for (int64_t r = 0; r < whole_height; r += kSide) {
      Vector<T> square[kSide];
      TE_UNROLL(16)
      for (int i = 0; i < kSide; ++i) {
        square[i] = Load(from + r + columns[c + i]);
        PrefetchToL2(from + r + columns[c + i], kBlockTerms * sizeof(T));  // The next block.
      }
      StoreTransposed(square, to + r * stride + c, stride);
    }
  }
  // The edges, each with its longer side in the inner loop.
  for (int64_t c = whole_width; c < width; ++c) {
    const T* const column = from + columns[c];
    TE_UNROLL(4)
    for (int64_t r = 0; r < whole_height; ++r) to[r * stride + c] = column[r];
  }
  for (int64_t r = whole_height; r < height; ++r) {
    TE_UNROLL(4)
    for (int64_t c = 0; c < width; ++c) to[r * stride + c] = from[r + columns[c]];
  }
}

// The outputs from (row, column) on that fit in the registers.
template <int kRows, int kVectors, typename T>
TE_INLINE void MultiplyTile(const ProductBlock<T>& block, const T* right, int64_t row,
                            int64_t column) {
  const int64_t stride = block.stride;
  const T* left = block.left + row * kBlockTerms;
  const T* const end = left + block.terms;
  Vector<T> tile[kRows][kVectors] = {};
  for (right += column; left != end; ++left, right += stride) {
    Vector<T> factors[kVectors];
    TE_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) factors[v] = Load(right + v * kElements<T>);
    TE_UNROLL(6)
    for (int r = 0; r < kRows; ++r) {
      const Vector<T> factor = Splat(left[r * kBlockTerms]);
      TE_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) tile[r][v] = Fma(factor, factors[v], tile[r][v]);
    }
  }
  T* const sums = block.sums + row * stride + column;
  const bool first = block.first;
  TE_UNROLL(6)
  for (int r = 0; r < kRows; ++r) {
    TE_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      T* const to = sums + r * stride + v * kElements<T>;
      Store(first ? tile[r][v] : Load(to) + tile[r][v], to);
    }
  }
}

// As many tiles of each size as fit, from the largest down.
template <int kVectors, int kRows = kTileRows, typename T>
void MultiplyPanel(const ProductBlock<T>& block, const T* right, int64_t row, int64_t column) {
  for (; row + kRows <= block.rows; row += kRows) {
    MultiplyTile<kRows, kVectors>(block, right, row, column);
  }
  if constexpr (kRows > 1) MultiplyPanel<kVectors, kRows * 2 / 3>(block, right, row, column);
}

template <int kVectors, typename T>
void MultiplyPanels(const ProductBlock<T>& block, const T* right, int64_t column) {
  for (; column + (kVectors - 1) * kElements<T> < block.columns;
       column += kVectors * kElements<T>) {
    MultiplyPanel<kVectors>(block, right, 0, column);
  }
  if constexpr (kVectors > 1) MultiplyPanels<kVectors - 1>(block, right, column);
}

template <typename T>
void Multiply(const ProductBlock<T>& block, const T* right) {
  MultiplyPanels<kTileVectors>(block, right, 0);
}

// Adds kTerms rows of the right factor, each times its number from `left`, to `sums`.
template <int kTerms, typename T>
void AddRows(const T* left, const T* right, const int64_t* offsets, int64_t columns, T* sums) {
  Vector<T> factors[kTerms];
  const T* rows[kTerms];
  TE_UNROLL(8)
  for (int k = 0; k < kTerms; ++k) factors[k] = Splat(left[k]), rows[k] = right + offsets[k];
  ForEachPiece<kElements<T>>(columns, [&](int64_t i, int size) TE_INLINE_LAMBDA {
    Vector<T> sum = Load(sums + i);
    TE_UNROLL(8)
    for (int k = 0; k < kTerms; ++k) {
      sum = Fma(factors[k], LoadPiece<kElements<T>>(rows[k] + i, size), sum);
    }
    Store(sum, sums + i);
  });
}

template <typename T>
void MultiplyFew(const ProductBlock<T>& block, const T* right, const int64_t* offsets, T* scratch) {
  constexpr int kTogether = 8;
  const int64_t size = block.rows * block.stride;
  T* const sums = block.first ? block.sums : scratch;
  std::memset(sums, 0, size * sizeof(T));
  for (int64_t k = 0; k < block.terms;) {
    const bool many = k + kTogether <= block.terms;
    const auto add = many ? AddRows<kTogether, T> : AddRows<1, T>;
    for (int64_t r = 0; r < block.rows; ++r) {
      add(block.left + r * kBlockTerms + k, right, offsets + k, block.columns,
          sums + r * block.stride);
    }
    k += many ? kTogether : 1;
  }
  if (block.first) return;
  for (int64_t i = 0; i < size; i += kElements<T>) {
    Store(Load(block.sums + i) + Load(scratch + i), block.sums + i);
  }
}

// A tiny negative term can round to -0, which a later term of zero would turn into +0.
template <typename V>
TE_INLINE V Finished(V sum) {
  return WithOneNan(sum + 0);
}

template <typename T>
void FinishSums(const T* sums, int64_t count, T* y) {
  ForEachPiece<kElements<T>>(count, [&](int64_t i, int size) TE_INLINE_LAMBDA {
    StorePiece(Finished(Load(sums + i)), size, y + i);
  });
}

template <typename T>
void MultiplyChannels(const T* const* a, const T* const* b, int64_t terms, int64_t count, T* y) {
  ForEachPiece<kElements<T>>(count, [&](int64_t i, int size) TE_INLINE_LAMBDA {
    Vector<T> sum = {};
    for (int64_t k = 0; k < terms; ++k) {
      sum = Fma(LoadPiece<kElements<T>>(a[k] + i, size), LoadPiece<kElements<T>>(b[k] + i, size),
                sum);
    }
    StorePiece(Finished(sum), size, y + i);
  });
}

}  // namespace
}  // namespace tf_entropy::simd

#endif  // TF_ENTROPY_KERNELS_PORTABLE_PRODUCT_IMPL_H_
