// The bodies of loops.h, compiled once for each instruction set.

#ifndef TF_ENTROPY_KERNELS_PORTABLE_LOOPS_IMPL_H_
#define TF_ENTROPY_KERNELS_PORTABLE_LOOPS_IMPL_H_

#include <utility>

#include "kernels/portable/gamma_impl.h"
#include "kernels/portable/loops.h"
#include "kernels/portable/product_impl.h"

namespace tf_entropy::simd {
namespace {

using portable::Fold;
using portable::kPartialSums;

// Elementwise functions

template <typename V>
V Add(V a, V b) {
  return a + b;
}
template <typename V>
V Subtract(V a, V b) {
  return a - b;
}
template <typename V>
V Times(V a, V b) {
  return a * b;
}
template <typename V>
V Divide(V a, V b) {
  return a / b;
}
template <typename V>
V Negative(V x) {
  return -x;
}
template <typename V>
V Ceil(V x) {
  return -Floor(-x);
}
template <typename V>
V Sign(V x) {
  return x > 0 ? All<V>(1) : x < 0 ? All<V>(-1) : x;
}
template <typename V>
V Root(V x) {
  return Sqrt(x);
}
template <typename V>
V InverseRoot(V x) {
  return 1 / Sqrt(x);
}
template <typename V>
V Exponential(V x) {
  return Exp(x);
}
template <typename V>
V LeakyRelu(V x, V slope) {
  return x > 0 ? x : x * slope;
}
template <typename V>
V Elu(V x) {
  return x < 0 ? Expm1(x) : x;
}
template <typename V>
V Power(V x, V y) {
  if constexpr (kIsSingle<V>) return PowOfFloats(x, y);
  if constexpr (!kIsSingle<V>) return Pow(x, y);
}
template <typename V>
V Interpolate(V low, V high, V weight) {
  return low + (high - low) * weight;
}
template <typename V>
auto Less(V a, V b) {
  return a < b;
}
template <typename V>
auto LessEqual(V a, V b) {
  return a <= b;
}
template <typename V>
auto Equal(V a, V b) {
  return a == b;
}

template <typename T, auto kFunction, typename V, size_t... kInput>
TE_FLATTEN void Apply(const T* const* inputs, int64_t count, void* output) {
  const T* const from[] = {inputs[kInput]...};
  ForEachPiece<kElementsOf<V>>(count, [&](int64_t i, int size) TE_INLINE_LAMBDA {
    const auto y =
        kFunction(Convert<Element<V>>(LoadPiece<kElementsOf<V>>(from[kInput] + i, size))...);
    if constexpr (std::is_integral_v<Element<decltype(y)>>) {
      StorePiece(Convert<int8_t>(y & 1), size, static_cast<int8_t*>(output) + i);
    } else {
      StorePiece(WithOneNan(Convert<T>(y)), size, static_cast<T*>(output) + i);
    }
  });
}

template <typename T, auto kFunction, typename Y, typename V, typename... More, size_t... kInput>
constexpr portable::Function<T> Describe(const char* name, Y (*)(V, More...),
                                         std::index_sequence<kInput...>) {
  return {name, sizeof...(kInput), std::is_integral_v<Element<Y>>,
          Apply<T, kFunction, V, kInput...>};
}

template <typename Y, typename... V>
constexpr auto EachInput(Y (*)(V...)) {
  return std::index_sequence_for<V...>();
}

// The function's signature says how many inputs it takes, and in which type it computes.
template <typename T, auto kFunction>
constexpr portable::Function<T> Named(const char* name) {
  return Describe<T, kFunction>(name, kFunction, EachInput(kFunction));
}

template <typename T, typename V = Vector<T>>
constexpr portable::Function<T> kFunctions[] = {
    Named<T, Add<V>>("add"),
    Named<T, Subtract<V>>("subtract"),
    Named<T, Times<V>>("multiply"),
    Named<T, Divide<V>>("divide"),
    Named<T, Maximum<V>>("maximum"),
    Named<T, Minimum<V>>("minimum"),
    Named<T, Remainder<V>>("remainder"),
    Named<T, Less<V>>("less"),
    Named<T, LessEqual<V>>("less_equal"),
    Named<T, Equal<V>>("equal"),
    Named<T, Negative<V>>("negative"),
    Named<T, Abs<V>>("abs"),
    Named<T, Sign<V>>("sign"),
    Named<T, Round<V>>("round"),
    Named<T, Floor<V>>("floor"),
    Named<T, Ceil<V>>("ceil"),
    Named<T, Root<V>>("sqrt"),
    Named<T, InverseRoot<V>>("rsqrt"),
    Named<T, LeakyRelu<V>>("leaky_relu"),
    Named<T, Interpolate<V>>("interpolate"),
    Named<T, Exponential<V>>("exp"),
    Named<T, Expm1<V>>("expm1"),
    Named<T, Elu<V>>("elu"),
    Named<T, Tanh<V>>("tanh"),
    Named<T, Sigmoid<V>>("sigmoid"),
    Named<T, Log<V>>("log"),
    Named<T, Log1p<V>>("log1p"),
    Named<T, Softplus<V>>("softplus"),
    Named<T, Erf<V>>("erf"),
    Named<T, Erfc<V>>("erfc"),
    Named<T, Power<V>>("pow"),
    Named<T, Sinh>("sinh"),
    Named<T, Cosh>("cosh"),
    Named<T, Asinh>("asinh"),
    Named<T, Acosh>("acosh"),
    Named<T, Atanh>("atanh"),
    Named<T, Sin>("sin"),
    Named<T, Cos>("cos"),
    Named<T, Tan>("tan"),
    Named<T, Asin>("asin"),
    Named<T, Acos>("acos"),
    Named<T, Atan>("atan"),
    Named<T, Atan2>("atan2"),
    Named<T, Lgamma>("lgamma"),
    Named<T, IncompleteGamma<false>>("igamma"),
    Named<T, IncompleteGamma<true>>("igammac"),
    Named<T, IncompleteBeta>("betainc"),
};

// Reductions

constexpr int kDoubles = kElements<double>;

template <Fold kFold, typename V>
TE_INLINE V Combine(V a, V b) {
  if constexpr (kFold == Fold::kSum) return a + b;
  if constexpr (kFold == Fold::kProduct) return a * b;
  return kFold == Fold::kMaximum ? Maximum(a, b) : Minimum(a, b);
}

template <Fold kFold, typename T>
void FoldAcross(const T* x, int64_t count, double* results) {
  ForEachPiece<kDoubles>(count, [&](int64_t i, int size) TE_INLINE_LAMBDA {
    const Doubles values = Convert<double>(LoadPiece<kDoubles>(x + i, size));
    StorePiece(Combine<kFold>(LoadPiece<kDoubles>(results + i, size), values), size, results + i);
  });
}

template <Fold kFold, typename T>
void FoldAlong(const T* x, int64_t count, double* elements) {
  constexpr int kVectors = kPartialSums / kDoubles;
  constexpr T kNeutral = portable::kNeutral[static_cast<int>(kFold)];
  Doubles results[kVectors];
  TE_UNROLL(4)
  for (int v = 0; v < kVectors; ++v) results[v] = Load(elements + v * kDoubles);
  ForEachPiece<kPartialSums>(count, [&](int64_t i, int size) TE_INLINE_LAMBDA {
    TE_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      const int left = size - v * kDoubles;
      if (left <= 0) break;
      const auto values =
          LoadPiece<kDoubles>(x + i + v * kDoubles, left < kDoubles ? left : kDoubles, kNeutral);
      results[v] = Combine<kFold>(results[v], Convert<double>(values));
    }
  });
  TE_UNROLL(4)
  for (int v = 0; v < kVectors; ++v) Store(results[v], elements + v * kDoubles);
}

// Of term(k) for k below `terms`, in the order of the partial results.
template <Fold kFold, typename Term>
TE_INLINE auto FoldTerms(int64_t terms, Term term) {
  using V = decltype(term(0));
  V total = All<V>(portable::kNeutral[static_cast<int>(kFold)]);
  for (int first = 0; first < kPartialSums && first < terms; ++first) {
    V partial = term(first);
    for (int64_t k = first + kPartialSums; k < terms; k += kPartialSums) {
      partial = Combine<kFold>(partial, term(k));
    }
    total = Combine<kFold>(total, partial);
  }
  return total;
}

template <Fold kFold, typename T>
void FoldRows(const T* const* rows, int64_t terms, int64_t count, int64_t divisor, T* y) {
  using Wide = std::conditional_t<kFold == Fold::kSum || kFold == Fold::kProduct, double, T>;
  ForEachPiece<kElements<Wide>>(count, [&](int64_t i, int size) TE_INLINE_LAMBDA {
    Vector<Wide> total = FoldTerms<kFold>(terms, [&](int64_t k) TE_INLINE_LAMBDA {
      return Convert<Wide>(LoadPiece<kElements<Wide>>(rows[k] + i, size));
    });
    if (divisor != 1) total /= static_cast<Wide>(divisor);
    StorePiece(WithOneNan(Convert<T>(total)), size, y + i);
  });
}

template <Fold kFold, typename T>
constexpr portable::FoldLoops<T> kFoldLoops = {FoldAcross<kFold, T>, FoldAlong<kFold, T>,
                                               FoldRows<kFold, T>};

template <typename T>
void RoundDoubles(const double* x, int64_t count, T* y) {
  ForEachPiece<kDoubles>(count, [&](int64_t i, int size) TE_INLINE_LAMBDA {
    StorePiece(WithOneNan(Convert<T>(LoadPiece<kDoubles>(x + i, size))), size, y + i);
  });
}

template <typename T>
void Softmax(const T* x, int64_t count, bool log, T* y) {
  using V = Vector<T>;
  // Max may lose a NaN or the sign of a zero, depending on the width. Neither reaches the results.
  V most = All<V>(-kInfinity<V>);
  ForEachPiece<kElements<T>>(count, [&](int64_t i, int size) TE_INLINE_LAMBDA {
    most = Max(LoadPiece<kElements<T>>(x + i, size, -kInfinity<V>), most);
  });
  most = Splat(Largest(most));

  constexpr int kPart = 256;
  double elements[kPartialSums] = {}, total = 0;
  ForEachPiece<kPart>(count, [&](int64_t start, int part) {
    T scratch[kPart];
    T* const powers = log ? scratch : y + start;
    ForEachPiece<kElements<T>>(part, [&](int64_t i, int size) TE_INLINE_LAMBDA {
      const V values = LoadPiece<kElements<T>>(x + start + i, size, -kInfinity<V>);
      StorePiece(Exp(values - most), size, powers + i);
    });
    FoldAlong<Fold::kSum>(powers, part, elements);
  });
  for (double element : elements) total += element;

  const V norm = All<V>(log ? Log(All<Doubles>(total))[0] : total);
  ForEachPiece<kElements<T>>(count, [&](int64_t i, int size) TE_INLINE_LAMBDA {
    const V values = LoadPiece<kElements<T>>((log ? x : y) + i, size);
    StorePiece(WithOneNan(log ? (values - most) - norm : values / norm), size, y + i);
  });
}

template <typename T>
void SoftmaxColumns(T* x, int64_t height, int64_t stride, int64_t count, bool log) {
  using V = Vector<T>;
  for (const T* const end = x + count; x < end; x += kElements<T>) {
    V most = All<V>(-kInfinity<V>);
    for (int64_t k = 0; k < height; ++k) most = Max(Load(x + k * stride), most);
    T powers[portable::kShortRow][kElements<T>], norms[kElements<T>];
    for (int64_t k = 0; k < height; ++k) Store(Exp(Load(x + k * stride) - most), powers[k]);
    for (int i = 0; i < kElements<T>; i += kDoubles) {
      const Doubles total = FoldTerms<Fold::kSum>(height, [&](int64_t k) TE_INLINE_LAMBDA {
        return Convert<double>(Load<T, kDoubles>(powers[k] + i));
      });
      Store(Convert<T>(log ? Log(total) : total), norms + i);
    }
    const V norm = Load(norms);
    for (int64_t k = 0; k < height; ++k) {
      T* const row = x + k * stride;
      Store(WithOneNan(log ? (Load(row) - most) - norm : Load(powers[k]) / norm), row);
    }
  }
}

// 16-bit floats

using Words = Vector<uint32_t>;

TE_INLINE Floats FromBFloat16(Words bits) { return reinterpret_cast<Floats>(bits << 16); }

TE_INLINE Words ToBFloat16(Floats x) {
  const Words bits = BitsOf(WithOneNan(x));
  return (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
}

TE_INLINE Floats FromFloat16(Words bits) {
  const Words magnitude = bits & 0x7FFF;
  const Words finite = BitsOf(reinterpret_cast<Floats>(magnitude << 13) * 0x1p112f);
  const Words wide = magnitude >= 0x7C00 ? finite | 0x7F800000 : finite;
  return reinterpret_cast<Floats>(wide | ((bits & 0x8000) << 16));
}

// As NarrowFloat::Round does it: the last bit of `pivot` is worth as much as that of the result.
TE_INLINE Words ToFloat16(Floats x) {
  const Floats magnitude = Min(Abs(x), Splat(65536.0f));
  const Words exponent = BitsOf(Max(magnitude, Splat(0x1p-14f))) >> 23;
  const Words pivot = (exponent + 13) << 23;
  const Words steps = BitsOf(magnitude + reinterpret_cast<Floats>(pivot)) - pivot;
  const Words bits = (steps + ((exponent - 113) << 10)) | ((BitsOf(x) >> 16) & 0x8000);
  return x == x ? bits : Splat<uint32_t>(0x7E00);
}

template <Floats (*kFrom)(Words)>
void Widen(const uint16_t* x, int64_t count, float* y) {
  ForEachPiece<kElements<float>>(count, [&](int64_t i, int size) TE_INLINE_LAMBDA {
    const Words bits = Convert<uint32_t>(LoadPiece<kElements<float>>(x + i, size));
    StorePiece(WithOneNan(kFrom(bits)), size, y + i);
  });
}

template <Words (*kTo)(Floats)>
void Narrow(const float* x, int64_t count, uint16_t* y) {
  ForEachPiece<kElements<float>>(count, [&](int64_t i, int size) TE_INLINE_LAMBDA {
    StorePiece(Convert<uint16_t>(kTo(LoadPiece<kElements<float>>(x + i, size))), size, y + i);
  });
}

template <typename T>
constexpr portable::TypedLoops<T> kTypedLoops = {
    kFunctions<T>,
    sizeof(kFunctions<T>) / sizeof(portable::Function<T>),
    Transpose<T>,
    Multiply<T>,
    MultiplyFew<T>,
    MultiplyChannels<T>,
    FinishSums<T>,
    {kFoldLoops<Fold::kSum, T>, kFoldLoops<Fold::kProduct, T>, kFoldLoops<Fold::kMaximum, T>,
     kFoldLoops<Fold::kMinimum, T>},
    RoundDoubles<T>,
    Softmax<T>,
    SoftmaxColumns<T>};

constexpr portable::Loops kLoops = {kTypedLoops<float>,
                                    kTypedLoops<double>,
                                    {Widen<FromFloat16>, Narrow<ToFloat16>},
                                    {Widen<FromBFloat16>, Narrow<ToBFloat16>}};

}  // namespace
}  // namespace tf_entropy::simd

#endif  // TF_ENTROPY_KERNELS_PORTABLE_LOOPS_IMPL_H_
