// Portable floats against plain loops that follow docs/spec/portable-arithmetic.md, and their
// pinned hashes. tests/portable/test_portable_ops.py checks how near the results are to the true
// ones.

#include <cmath>
#include <limits>
#include <vector>

#include "kernels/base/half.h"
#include "kernels/portable/conv.h"
#include "kernels/portable/einsum.h"
#include "kernels/portable/elementwise.h"
#include "kernels/portable/loops.h"
#include "kernels/portable/reduce.h"
#include "tests/support/testing.h"

namespace tf_entropy::portable {
namespace {

using testing::ForEachIsa;
using testing::Hash;
using testing::Random;

template <typename T>
struct Array {
  explicit Array(Dims shape) : shape(shape), values(NumElements(shape), T(7)) {}

  View view() const {
    return View::Dense(sizeof(T) == 4 ? DType::kFloat32 : DType::kFloat64, values.data(), shape);
  }

  Dims shape;
  std::vector<T> values;
};

template <typename T>
Array<T> Noise(Random& random, Dims shape) {
  Array<T> array(shape);
  for (T& value : array.values) value = static_cast<T>(4 * random.Uniform() - 2);
  return array;
}

template <typename T>
T AnyBits(Random& random) {
  return BitCast<T>(
      static_cast<std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>(random.Next()));
}

constexpr int kSpecials = 18;

template <typename T>
T Special(int number) {
  using Limits = std::numeric_limits<T>;
  const T magnitudes[kSpecials / 2] = {0,
                                       Limits::denorm_min(),
                                       Limits::min(),
                                       0.5,
                                       1,
                                       3,
                                       Limits::max(),
                                       Limits::infinity(),
                                       Limits::quiet_NaN()};
  const T magnitude = magnitudes[(number / 2) % (kSpecials / 2)];
  return number % 2 == 0 ? magnitude : -magnitude;
}

// Noise so small that products underflow, or with a few special values.
template <typename T>
Array<T> Awkward(Random& random, Dims shape, int kind) {
  Array<T> array = Noise<T>(random, shape);
  for (T& value : array.values) {
    if (kind % 4 == 1) value *= static_cast<T>(sizeof(T) == 4 ? 0x1p-72 : 0x1p-535);
    if (kind % 4 == 2 && random.Between(0, 99) == 0) value = Special<T>(random.Between(0, 17));
  }
  return array;
}

template <typename T>
T OneNan(T x) {
  return x == x ? x : std::numeric_limits<T>::quiet_NaN();
}

template <typename T>
class SumOfProducts {
 public:
  void Add(T a, T b) {
    block_ = std::fma(a, b, block_);
    if (++terms_ % 128 == 0) total_ += std::exchange(block_, 0);
  }
  T Result() const { return OneNan((total_ + block_) + 0); }

 private:
  T total_ = 0, block_ = 0;
  int terms_ = 0;
};

// `run` must fill `y` with these bits on each instruction set, with one thread and with three.
template <typename T, typename Run>
void ExpectEverywhere(const Array<T>& expected, Run run) {
  static const Executor executors[] = {Executor(), testing::Threads(3)};
  ForEachIsa([&] {
    for (const Executor& executor : executors) {
      const Array<T> y(expected.shape);
      run(y.view(), executor);
      EXPECT_EQ(Hash(y.values), Hash(expected.values));
    }
  });
}

uint64_t Chain(uint64_t first, uint64_t second) { return first * 0x9E3779B97F4A7C15 + second; }

template <typename T>
uint64_t CheckProducts() {
  const int64_t sizes[][4] = {{1, 1, 1, 1},      {2, 1, 300, 70},  {1, 4, 129, 2100},
                              {3, 5, 7, 3},      {1, 13, 257, 65}, {1, 270, 9, 33},
                              {1, 47, 130, 200}, {2, 31, 128, 1},  {1, 3, 0, 2}};
  Random random(1);
  uint64_t hash = 0;
  int kind = 0;
  for (const auto& size : sizes) {
    const int64_t items = size[0], rows = size[1], terms = size[2], columns = size[3];
    const Array<T> a = Awkward<T>(random, {items, rows, terms}, kind);
    const Array<T> b = Awkward<T>(random, {terms, columns}, kind++);
    Array<T> turned({columns, terms}), expected({items, rows, columns});
    for (int64_t i = 0; i < items * rows * columns; ++i) {
      SumOfProducts<T> sum;
      for (int64_t k = 0, column = i % columns; k < terms; ++k) {
        turned.values[column * terms + k] = b.values[k * columns + column];
        sum.Add(a.values[(i / columns) * terms + k], b.values[k * columns + column]);
      }
      expected.values[i] = sum.Result();
    }
    ExpectEverywhere(expected, [&](const View& y, const Executor& executor) {
      EXPECT_OK(Einsum("...mk,kn->...mn", a.view(), b.view(), y, executor));
    });
    ExpectEverywhere(expected, [&](const View& y, const Executor& executor) {
      EXPECT_OK(Einsum("nk,imk->imn", turned.view(), a.view(), y, executor));
    });
    hash = Chain(hash, Hash(expected.values));
  }
  return hash;
}

TEST(PortableProductsAddInOrder) {
  EXPECT_EQ(CheckProducts<float>(), 7436485450042637051u);
  EXPECT_EQ(CheckProducts<double>(), 13326386001587612132u);
}

// The place along an axis that a tap reads for an output. False if it has no term there.
bool Source(const ConvOptions& options, int axis, int64_t output, int64_t tap, int64_t* input) {
  const int64_t shift = tap * options.dilations[axis] - options.padding[axis];
  const int64_t stride = options.strides[axis];
  *input = options.transposed ? (output - shift) / stride : output * stride + shift;
  return !options.transposed || (output - shift) % stride == 0;
}

template <typename T>
T ConvOutput(const ConvOptions& options, const Array<T>& x, const Array<T>& filters, int64_t groups,
             int64_t channels, const Dims& place) {
  const int64_t inputs = x.shape[3] / groups, outputs = channels / groups;
  const int64_t group = place[3] / outputs;
  SumOfProducts<T> sum;
  for (int64_t tap = 0, row, column; tap < filters.shape[0] * filters.shape[1]; ++tap) {
    if (!Source(options, 0, place[1], tap / filters.shape[1], &row)) continue;
    if (!Source(options, 1, place[2], tap % filters.shape[1], &column)) continue;
    const bool inside = 0 <= row && row < x.shape[1] && 0 <= column && column < x.shape[2];
    const int64_t pixel = (place[0] * x.shape[1] + row) * x.shape[2] + column;
    for (int64_t c = 0, input = group * inputs; c < inputs; ++c, ++input) {
      const int64_t weight = options.transposed
                                 ? (tap * outputs + place[3] % outputs) * x.shape[3] + input
                                 : (tap * inputs + c) * channels + place[3];
      sum.Add(inside ? x.values[pixel * x.shape[3] + input] : 0, filters.values[weight]);
    }
  }
  return sum.Result();
}

template <typename T>
uint64_t CheckConvolutions() {
  Random random(2);
  const auto pair = [&](int low, int high) {
    return Dims{random.Between(low, high), random.Between(low, high)};
  };
  uint64_t hash = 0;
  for (int kind = 0; kind < 60; ++kind) {
    const ConvOptions options = {kind % 3 == 0, pair(1, 3), pair(1, 3), pair(-1, 3)};
    const bool depthwise = kind % 5 == 0;
    const int64_t groups = random.Between(1, depthwise ? 20 : 2);
    const Dims channels = depthwise ? Dims{1, 1} : pair(1, 24);
    const Dims taps = pair(1, 4), from = pair(1, 7), to = pair(1, 7);
    const Array<T> x = Awkward<T>(random, {2, from[0], from[1], groups * channels[0]}, kind);
    const Array<T> filters = Awkward<T>(
        random,
        {taps[0], taps[1], channels[options.transposed], groups * channels[!options.transposed]},
        kind);
    const int64_t width = groups * channels[1];
    Array<T> expected({2, to[0], to[1], width});
    for (int64_t i = 0; i < NumElements(expected.shape); ++i) {
      const int64_t pixel = i / width, row = pixel / to[1];
      expected.values[i] = ConvOutput(options, x, filters, groups, width,
                                      {row / to[0], row % to[0], pixel % to[1], i % width});
    }
    EXPECT_OK(CheckConv(options, x.shape, filters.shape, expected.shape));
    ExpectEverywhere(expected, [&](const View& y, const Executor& executor) {
      Convolve(options, x.view(), filters.view(), y, executor);
    });
    hash = Chain(hash, Hash(expected.values));
  }
  return hash;
}

TEST(PortableConvolutionsAddInOrder) {
  EXPECT_EQ(CheckConvolutions<float>(), 18345662362245675440u);
  EXPECT_EQ(CheckConvolutions<double>(), 4805809462828473462u);
}

template <typename T>
void CheckSums() {
  Random random(3);
  for (int kind = 0; kind < 24; ++kind) {
    const int64_t outer = random.Between(1, 5), length = random.Between(0, 300);
    const int64_t inner = kind % 3 == 0 ? 1 : random.Between(2, kind == 1 ? 300 : 20);
    const Array<T> x = Awkward<T>(random, {outer, length, inner}, kind);
    Array<T> sums({outer, inner}), running(x.shape);
    for (int64_t i = 0; i < outer * inner; ++i) {
      double elements[8] = {}, total = 0, so_far = 0;
      for (int64_t k = 0; k < length; ++k) {
        const int64_t place = ((i / inner) * length + k) * inner + i % inner;
        elements[k % 8] += x.values[place];
        running.values[place] = OneNan(static_cast<T>(so_far += x.values[place]));
      }
      for (double element : elements) total += element;
      sums.values[i] = OneNan(static_cast<T>(total));
    }
    ExpectEverywhere(sums, [&](const View& y, const Executor& executor) {
      EXPECT_OK(Reduce("sum", x.view(), {1}, y, executor));
    });
    ExpectEverywhere(running, [&](const View& y, const Executor& executor) {
      EXPECT_OK(Scan("sum", {1}, x.view(), y, executor));
    });
  }
}

TEST(PortableSumsAddInOrder) {
  CheckSums<float>();
  CheckSums<double>();
}

template <typename T>
uint64_t HashOfReductions(const Executor& executor) {
  Random random(4);
  uint64_t hash = 0;
  for (int kind = 0; kind < 16; ++kind) {
    const Array<T> x = Awkward<T>(random, {3, random.Between(1, 9), 1 + kind * kind * 9}, kind);
    for (const char* function : {"sum", "mean", "product", "maximum", "minimum"}) {
      for (const Dims& axes : {Dims{0}, Dims{-1}, Dims{0, 2}, Dims{}}) {
        const Array<T> y(*ReducedShape(x.shape, axes, false));
        EXPECT_OK(Reduce(function, x.view(), axes, y.view(), executor));
        hash = Chain(hash, Hash(y.values));
      }
    }
    const Array<T> y(x.shape);
    for (bool flag : {false, true}) {
      EXPECT_OK(Scan(flag ? "sum" : "product", {kind % 3, kind > 7, kind % 5 < 2}, x.view(),
                     y.view(), executor));
      hash = Chain(hash, Hash(y.values));
      Softmax(x.view(), flag, y.view(), executor);
      hash = Chain(hash, Hash(y.values));
    }
  }
  return hash;
}

TEST(PortableReductionsArePinned) {
  ForEachIsa([] {
    EXPECT_EQ(HashOfReductions<float>(Executor()), 4548009217228569511u);
    EXPECT_EQ(HashOfReductions<double>(testing::Threads(3)), 16803814826362114339u);
  });
}

// Together, inputs 0 and 1 begin with every pair of special values.
template <typename T>
Array<T> Arguments(int input) {
  Random random(5 + input);
  Array<T> x = Noise<T>(random, {1501});
  for (int i = 0; i < x.shape[0]; ++i) {
    if (i < kSpecials * kSpecials) {
      x.values[i] = Special<T>(input == 0 ? i : input == 1 ? i / kSpecials : i * 7 / 5);
    } else if (i % 4 == 0) {
      x.values[i] = AnyBits<T>(random);
    } else if (i % 4 == 1 && input < 2) {
      x.values[i] *= 1 << random.Between(0, 9);
    }
  }
  return x;
}

// Functions that came later have a hash of their own.
template <typename T>
uint64_t HashOfFunctions(bool later) {
  const Array<T> x[] = {Arguments<T>(0), Arguments<T>(1), Arguments<T>(2)};
  const View inputs[] = {x[0].view(), x[1].view(), x[2].view()};
  const TypedLoops<T>& loops = ActiveLoopsOf<T>();
  uint64_t hash = 0;
  for (const Function<T>& function : Span(loops.functions, loops.function_count)) {
    if ((function.name == std::string_view("interpolate")) != later) continue;
    const Array<T> y(x[0].shape);
    const View to =
        function.gives_bool ? View::Dense(DType::kBool, y.values.data(), y.shape) : y.view();
    EXPECT_OK(Map(function.name, {inputs, function.input_count}, to, Executor()));
    hash = Chain(hash, Hash(y.values));
  }
  return hash;
}

TEST(PortableFunctionsArePinned) {
  ForEachIsa([] {
    EXPECT_EQ(HashOfFunctions<float>(false), 3967653915741668338u);
    EXPECT_EQ(HashOfFunctions<double>(false), 15231403042005781411u);
    EXPECT_EQ(Chain(HashOfFunctions<float>(true), HashOfFunctions<double>(true)),
              13849261734915435373u);
  });
}

// The vector loops between float32 and 16 bits must equal the plain way through float64.
TEST(PortableCastsRoundOnce) {
  const int64_t count = 1 << 16;
  std::vector<uint16_t> all(count), direct(count), through(count);
  Array<float> x({count}), back({count});
  const Array<double> wide({count});
  Random random(6);
  for (DType type : {DType::kFloat16, DType::kBFloat16}) {
    const auto view = [&](const auto& bits) { return View::Dense(type, bits.data(), {count}); };
    for (int64_t i = 0; i < count; ++i) all[i] = i;
    ForEachIsa([&] {
      Cast(view(all), x.view(), Executor());
      Cast(view(all), wide.view(), Executor());
      Cast(wide.view(), back.view(), Executor());
      EXPECT_EQ(Hash(x.values), Hash(back.values));
      const uint32_t tie = type == DType::kFloat16 ? 0x1000 : 0x8000;
      for (float& value : x.values) {
        value = BitCast<float>(static_cast<uint32_t>(
            BitCast<uint32_t>(value) + random.Between(0, 2) * tie + random.Between(-1, 1)));
      }
      Cast(x.view(), view(direct), Executor());
      Cast(x.view(), wide.view(), Executor());
      Cast(wide.view(), view(through), Executor());
      EXPECT(direct == through);
    });
  }
}

}  // namespace
}  // namespace tf_entropy::portable
