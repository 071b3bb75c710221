#include "kernels/portable/elementwise.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <type_traits>

#include "kernels/base/half.h"
#include "kernels/portable/loops.h"
#include "kernels/portable/offsets.h"
#include "kernels/tensor/broadcast.h"

namespace tf_entropy::portable {
namespace {

constexpr int64_t kPiece = 1024;     // Values that scratch holds.
constexpr int64_t kGrain = 1 << 15;  // Values that are worth another thread.

// After how many values of `shape` a broadcast x starts again.
int64_t Period(const Dims& x, const Dims& shape) {
  const auto kept = x.end() - std::find_if(x.begin(), x.end(), [](int64_t n) { return n != 1; });
  return NumElements(Dims(shape.end() - kept, shape.end()));
}

template <typename T>
void CopyBroadcast(const View& x, const Dims& shape, Range range, T* to) {
  for (BroadcastWalk walk(x.shape, shape, range.begin, range.begin + range.size); walk.Next();) {
    const T* const from = DataOf<T>(x) + walk.source();
    if (walk.step() == 0) {
      Fill(*from, walk.size(), to);
    } else {
      std::memcpy(to, from, walk.size() * sizeof(T));
    }
    to += walk.size();
  }
}

template <typename T>
Status MapAs(std::string_view name, Span<const View> inputs, const View& y,
             const Executor& executor) {
  const Function<T>* const function = FindFunction<T>(name);
  if (function == nullptr || function->input_count != inputs.size() ||
      function->gives_bool != (y.type == DType::kBool)) {
    return InvalidArgument("there is no function '", name, "' from ", inputs.size(), " inputs to ",
                           NameOf(y.type));
  }
  const int64_t total = y.size();
  if (total == 0) return {};
  // An input whose period divides the pieces, as that of a bias does, is copied only once.
  int64_t periods[kMostInputs], step = kPiece;
  for (int i = 0; i < inputs.size(); ++i) {
    periods[i] = Period(inputs[i].shape, y.shape);
    if (periods[i] <= kPiece / 2 && step % periods[i] != 0) step = kPiece - kPiece % periods[i];
  }
  executor.ForRanges(total, kGrain, [&](int64_t begin, int64_t end, int) {
    alignas(64) T scratch[kMostInputs][kPiece];
    for (int64_t start = begin; start < end; start += step) {
      const Range piece = {start, std::min(step, end - start)};
      const T* from[kMostInputs];
      for (int i = 0; i < inputs.size(); ++i) {
        const int64_t size = inputs[i].size();
        from[i] = size == total ? DataOf<T>(inputs[i]) + start : scratch[i];
        if (size == total || (start > begin && step % periods[i] == 0)) continue;
        CopyBroadcast(inputs[i], y.shape, piece, scratch[i]);
      }
      function->apply(from, piece.size, y.data + start * SizeOf(y.type));
    }
  });
  return {};
}

template <typename Function>
void VisitNumber(DType type, Function function) {
  if (type == DType::kBool) return function(bool());
  if (type == DType::kFloat16) return function(Float16());
  if (type == DType::kBFloat16) return function(BFloat16());
  if (type == DType::kFloat32) return function(float());
  if (type == DType::kFloat64) return function(double());
  VisitInteger(type, function);
}

template <typename T>
void ToDoubles(const T* x, int64_t count, double* y) {
  using Through = std::conditional_t<kIsNarrowFloat<T>, float, T>;
  for (int64_t i = 0; i < count; ++i) y[i] = static_cast<Through>(x[i]);
}

template <typename T>
T FromDouble(double x) {
  if constexpr (std::is_same_v<T, bool>) {
    return x != 0;
  } else if constexpr (kIsNarrowFloat<T>) {
    constexpr uint16_t kQuietBit = std::is_same_v<T, Float16> ? 0x200 : 0x40;
    return x == x ? T::Round(x) : T{T::kInfinity | kQuietBit};
  } else {
    constexpr T kLeast = std::numeric_limits<T>::min(), kMost = std::numeric_limits<T>::max();
    if (x >= static_cast<double>(kMost)) return kMost;
    return x > static_cast<double>(kLeast) ? static_cast<T>(x) : x == x ? kLeast : T{0};
  }
}

template <typename T>
void FromDoubles(const double* x, int64_t count, T* y) {
  if constexpr (std::is_floating_point_v<T>) {
    ActiveLoopsOf<T>().round(x, count, y);
  } else {
    std::transform(x, x + count, y, FromDouble<T>);
  }
}

const NarrowLoops* NarrowLoopsOf(DType type) {
  if (type == DType::kFloat16) return &ActiveLoops().float16;
  return type == DType::kBFloat16 ? &ActiveLoops().bfloat16 : nullptr;
}

}  // namespace

Status Map(std::string_view function, Span<const View> inputs, const View& y,
           const Executor& executor) {
  return VisitReal(inputs[0],
                   [&](auto zero) { return MapAs<decltype(zero)>(function, inputs, y, executor); });
}

void Cast(const View& x, const View& y, const Executor& executor) {
  executor.ForRanges(y.size(), kGrain, [&](int64_t begin, int64_t end, int) {
    if (const NarrowLoops* loops = NarrowLoopsOf(x.type); loops && y.type == DType::kFloat32) {
      return loops->widen(DataOf<uint16_t>(x) + begin, end - begin, DataOf<float>(y) + begin);
    }
    if (const NarrowLoops* loops = NarrowLoopsOf(y.type); loops && x.type == DType::kFloat32) {
      return loops->narrow(DataOf<float>(x) + begin, end - begin, DataOf<uint16_t>(y) + begin);
    }
    double wide[kPiece];
    for (int64_t start = begin; start < end; start += kPiece) {
      const int64_t size = std::min(kPiece, end - start);
      VisitNumber(x.type,
                  [&](auto zero) { ToDoubles(DataOf<decltype(zero)>(x) + start, size, wide); });
      VisitNumber(y.type,
                  [&](auto zero) { FromDoubles(wide, size, DataOf<decltype(zero)>(y) + start); });
    }
  });
}

}  // namespace tf_entropy::portable
