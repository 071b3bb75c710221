// The inner loops of portable float arithmetic, once for each instruction set. Every bit of their
// results is a stored format, which docs/spec/portable-arithmetic.md specifies: never change one.
//
// Float arithmetic is exactly defined once its order is. So a vector only ever holds one number
// from each of several outputs, or from each of kPartialSums partial sums, and its width never
// shows.

#ifndef TF_ENTROPY_KERNELS_PORTABLE_LOOPS_H_
#define TF_ENTROPY_KERNELS_PORTABLE_LOOPS_H_

#include <cstdint>
#include <limits>
#include <string_view>

namespace tf_entropy::portable {

// A product adds this many terms from zero, and then adds that sum to its total. It keeps rounding
// errors near those of a tree, and the factors in the nearest cache.
inline constexpr int kBlockTerms = 128;

// A reduction deals its values to this many float64 partial results, in turn.
inline constexpr int kPartialSums = 8;

// Rows of scratch are padded to this many values, so that the loops may use whole vectors.
inline constexpr int kWidestVector = 16;

inline constexpr int kMostInputs = 3;

// Rows of up to this many values are transposed, so that a vector holds one value from each.
inline constexpr int kShortRow = 32;

enum class Fold { kSum, kProduct, kMaximum, kMinimum };
inline constexpr int kFoldCount = 4;

// What each fold starts from.
inline constexpr double kNeutral[kFoldCount] = {0, 1, -std::numeric_limits<double>::infinity(),
                                                std::numeric_limits<double>::infinity()};

template <typename T>
struct Function {
  const char* name;
  int input_count;
  bool gives_bool;
  // `output` holds T or bool, and may be one of the inputs.
  void (*apply)(const T* const* inputs, int64_t count, void* output);
};

// One block of terms of a matrix product: sums[r][c] += the sum over k of left[r][k] * right[k][c].
template <typename T>
struct ProductBlock {
  int64_t rows, columns, terms;
  const T* left;  // Rows lie kBlockTerms apart.
  T* sums;
  int64_t stride;  // Between the rows of `sums`.
  bool first;      // Whether to overwrite `sums`.
};

template <typename T>
struct FoldLoops {
  // Combines x[i] into results[i].
  void (*across)(const T* x, int64_t count, double* results);
  // Combines x[i] into elements[i % kPartialSums].
  void (*along)(const T* x, int64_t count, double* elements);
  // y[i] = the whole fold of rows[k][i] over at least one k, over `divisor`, rounded.
  void (*rows)(const T* const* rows, int64_t terms, int64_t count, int64_t divisor, T* y);
};

template <typename T>
struct TypedLoops {
  const Function<T>* functions;
  int function_count;

  // to[r * stride + c] = from[r + columns[c]]
  void (*transpose)(const T* from, int64_t height, const int64_t* columns, int64_t width, T* to,
                    int64_t stride);
  // `right` has the stride of the sums, and its rows are padded.
  void (*multiply)(const ProductBlock<T>& block, const T* right);
  // For few rows: reads row k of the right factor once, at right + offsets[k], and nothing past its
  // end. `scratch` is as large as the sums.
  void (*multiply_few)(const ProductBlock<T>& block, const T* right, const int64_t* offsets,
                       T* scratch);
  // y[c] = the sum over k of a[k][c] * b[k][c], finished, for at most kBlockTerms terms.
  void (*multiply_channels)(const T* const* a, const T* const* b, int64_t terms, int64_t count,
                            T* y);
  // Gives sums their one zero and their one NaN.
  void (*finish_sums)(const T* sums, int64_t count, T* y);

  FoldLoops<T> folds[kFoldCount];
  // Rounds to T, with the one NaN.
  void (*round)(const double* x, int64_t count, T* y);
  // Of one row that is not empty. `y` may be `x`.
  void (*softmax)(const T* x, int64_t count, bool log, T* y);
  // The same in place, of each of `count` columns. The rows of `x` are padded.
  void (*softmax_columns)(T* x, int64_t height, int64_t stride, int64_t count, bool log);
};

struct NarrowLoops {
  void (*widen)(const uint16_t* x, int64_t count, float* y);
  void (*narrow)(const float* x, int64_t count, uint16_t* y);
};

struct Loops {
  TypedLoops<float> float32;
  TypedLoops<double> float64;
  NarrowLoops float16, bfloat16;
};

extern const Loops kPlainLoops, kAvx2Loops, kAvx512Loops, kNeonLoops;

const Loops& ActiveLoops();

template <typename T>
const TypedLoops<T>& ActiveLoopsOf() {
  if constexpr (sizeof(T) == sizeof(float)) {
    return ActiveLoops().float32;
  } else {
    return ActiveLoops().float64;
  }
}

// Null if there is none of that name.
template <typename T>
const Function<T>* FindFunction(std::string_view name) {
  const TypedLoops<T>& loops = ActiveLoopsOf<T>();
  for (int i = 0; i < loops.function_count; ++i) {
    if (loops.functions[i].name == name) return &loops.functions[i];
  }
  return nullptr;
}

}  // namespace tf_entropy::portable

#endif  // TF_ENTROPY_KERNELS_PORTABLE_LOOPS_H_
