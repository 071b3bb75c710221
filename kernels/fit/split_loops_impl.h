// The loops of key_loops.h that split residuals, and that pick their classes.

#ifndef TF_ENTROPY_KERNELS_FIT_SPLIT_LOOPS_IMPL_H_
#define TF_ENTROPY_KERNELS_FIT_SPLIT_LOOPS_IMPL_H_

#include <cstring>
#include <type_traits>

#include "kernels/base/vector.h"
#include "kernels/base/vector_loop.h"
#include "kernels/fit/difference_loops_impl.h"

namespace tf_entropy::simd {
namespace {

// VectorLoop for a body that writes one array, which it is told overlaps no other.
template <typename To, typename Each>
TE_NOINLINE void Fill(To* TE_RESTRICT to, int64_t count, Each each) {
  VectorLoop(count, [&](int64_t i) { to[i] = each(i, to[i]); });
}

template <typename T>
void Fold(const void* residuals, int count, Split::Fold fold, void* folded) {
  if (fold == Split::kKeep) return void(std::memcpy(folded, residuals, count * sizeof(T)));
  const T flipped = fold == Split::kZigZag ? -1 : 1;
  Upwards<T>(0, count, [&](int64_t i, auto n) {
    const auto keys = Load<T, n()>(static_cast<const T*>(residuals) + i);
    Store((keys + keys) ^ (Negative<T, n()>(keys) & flipped), static_cast<T*>(folded) + i);
  });
}

template <typename T>
void Unfold(const void* folded, int count, Split::Fold fold, void* residuals) {
  if (fold == Split::kKeep) return void(std::memcpy(residuals, folded, count * sizeof(T)));
  const T flipped = fold == Split::kZigZag ? -1 : T{1} << (kBits<T> - 1);
  Upwards<T>(0, count, [&](int64_t i, auto n) {
    const auto keys = Load<T, n()>(static_cast<const T*>(folded) + i);
    Store((keys >> 1) ^ (-(keys & 1) & flipped), static_cast<T*>(residuals) + i);
  });
}

// Compilers widen keys of 16 bits in order to shift them, but not to multiply them.
template <typename T>
struct ShiftLeft {
  TE_INLINE explicit ShiftLeft(int bits) : bits(bits), factor(T{1} << bits) {}
  TE_INLINE T operator()(T key) const {
    return sizeof(T) <= 2 ? uint32_t{1} * key * factor : key << bits;
  }

  int bits;
  T factor;
};

// Calls use(a function that shifts a key right by these bits).
template <typename T, typename Use>
TE_INLINE void WithShiftRight(int bits, Use use) {
  if (bits == 0) return use([](T key) { return key; });
  if constexpr (sizeof(T) <= 2) {
    use([factor = static_cast<uint16_t>(0x10000 >> bits)](T key) {
      return static_cast<T>((uint32_t{key} * factor) >> 16);
    });
  } else {
    use([bits](T key) { return key >> bits; });
  }
}

// Calls visit(Plane(), shift) for the planes of 32, 16 and 8 bits, from the lowest bits up.
template <typename T, typename Visit>
TE_INLINE void ForWidePlanes(int bits, Visit visit) {
  if constexpr (sizeof(T) > 4) {
    if (bits & 32) visit(uint32_t(), 0);
  }
  if constexpr (sizeof(T) > 2) {
    if (bits & 16) visit(uint16_t(), bits & 32);
  }
  if constexpr (sizeof(T) > 1) {
    if (bits & 8) visit(uint8_t(), bits & 48);
  }
}

// Moves `width` bits of each byte, and clears the others. No instruction shifts bytes.
template <int kCount>
TE_INLINE Vector<uint8_t, kCount> ShiftBytes(Vector<uint8_t, kCount> bytes, int from, int to,
                                             int width) {
  using Pairs =
      std::conditional_t<kCount == 1, Vector<uint8_t, 1>, Vector<uint16_t, (kCount + 1) / 2>>;
  const auto moved = BitCast<Pairs>(bytes) >> from << to;
  const uint8_t mask = ((1 << width) - 1) << to;
  return BitCast<Vector<uint8_t, kCount>>(moved) & mask;
}

// Byte j of a narrow plane holds the values j, j + size, j + 2 * size and so on.
template <int kWidth>
uint8_t* Pack(const uint8_t* bytes, int count, int bits, uint8_t* plane) {
  if ((bits & kWidth) == 0) return plane;
  const int size = (count * kWidth + 7) / 8, shift = bits & 7 & -2 * kWidth;
  Upwards<uint8_t>(0, size, [&](int64_t i, auto n) {
    Vector<uint8_t, n()> packed = {};
    TE_UNROLL(8)
    for (int part = 0; part < 8 / kWidth; ++part) {
      packed |= ShiftBytes<n()>(Load<uint8_t, n()>(bytes + part * size + i), shift, part * kWidth,
                                kWidth);
    }
    Store(packed, plane + i);
  });
  return plane + size;
}

template <int kWidth>
const uint8_t* Unpack(const uint8_t* plane, int count, int bits, uint8_t* bytes) {
  if ((bits & kWidth) == 0) return plane;
  const int size = (count * kWidth + 7) / 8, shift = bits & 7 & -2 * kWidth;
  Upwards<uint8_t>(0, size, [&](int64_t i, auto n) {
    const auto packed = Load<uint8_t, n()>(plane + i);
    TE_UNROLL(8)
    for (int part = 0; part < 8 / kWidth; ++part) {
      uint8_t* to = bytes + part * size + i;
      const auto own = ShiftBytes<n()>(packed, part * kWidth, shift, kWidth);
      Store(shift == 0 ? own : own | Load<uint8_t, n()>(to), to);
    }
  });
  return plane + size;
}

// `count` is at most kMostPlain.
constexpr int kMostPlain = 4096;

template <typename T>
void PutPlain(const void* folded, int count, int bits, uint8_t* plain) {
  const auto* keys = static_cast<const T*>(folded);
  const auto extract = [&](auto* plane, int shift) {
    WithShiftRight<T>(shift, [&](auto shifted) {
      Fill(plane, count, [=](int64_t i, auto) { return shifted(keys[i]); });
    });
  };
  ForWidePlanes<T>(bits, [&](auto zero, int shift) {
    decltype(zero) plane[kMostPlain];
    extract(plane, shift);
    std::memcpy(plain, plane, count * sizeof(zero));
    plain += count * sizeof(zero);
  });
  if (bits % 8 == 0) return;
  uint8_t bytes[kMostPlain + 8];
  extract(bytes, bits & -8);
  std::memset(bytes + count, 0, 8);
  Pack<1>(bytes, count, bits, Pack<2>(bytes, count, bits, Pack<4>(bytes, count, bits, plain)));
}

template <typename T>
void TakePlain(const uint8_t* plain, int count, int bits, void* folded) {
  auto* keys = static_cast<T*>(folded);
  const auto insert = [&](auto zero, const uint8_t* plane, int shift) {
    Fill(keys, count, [plane, shifted = ShiftLeft<T>(shift)](int64_t i, T key) {
      decltype(zero) part;
      std::memcpy(&part, plane + i * sizeof(part), sizeof(part));
      return key | shifted(part);
    });
  };
  ForWidePlanes<T>(bits, [&](auto zero, int shift) {
    insert(zero, plain, shift);
    plain += count * sizeof(zero);
  });
  if (bits % 8 != 0) {
    uint8_t bytes[kMostPlain + 8];
    Unpack<1>(Unpack<2>(Unpack<4>(plain, count, bits, bytes), count, bits, bytes), count, bits,
              bytes);
    insert(uint8_t(), bytes, bits & -8);
  }
}

template <typename T>
void CloseGap(const void* folded, int count, int below, int gap, void* closed) {
  Fill(static_cast<T*>(closed), count, [=, keys = static_cast<const T*>(folded)](int64_t i, auto) {
    return (keys[i] >> gap) | (keys[i] & below);
  });
}

template <typename T>
void OpenGap(const void* closed, int count, int below, int gap, void* folded) {
  Fill(static_cast<T*>(folded), count, [=, keys = static_cast<const T*>(closed)](int64_t i, T key) {
    return key | ((keys[i] & ~static_cast<T>(below)) << gap) | (keys[i] & below);
  });
}

// BitWidth of a number below 2^31. With the second bit cleared, the conversion cannot round up.
TE_INLINE int32_t WidthOf(uint32_t number) {
  const auto leading = static_cast<int32_t>(number & ~(number >> 1));
  return (BitCast<int32_t>(static_cast<float>(leading) + 0.5f) >> 23) - 126;
}

// The narrowest type that counts 2^15 keys.
template <typename T>
using Counter = std::conditional_t<sizeof(T) == 1, uint16_t, T>;

template <typename T>
Outline OutlineOf(const void* any_keys, int count, int bit) {
  const auto* keys = static_cast<const T*>(any_keys);
  T least = keys[0], most = 0, used = 0;
  Counter<T> marked = 0;
  const T mask = T{1} << bit;
  VectorLoop(count, [&](int64_t i) {
    least = Min(least, keys[i]), most = Max(most, keys[i]);
    used |= keys[i], marked += (keys[i] & mask) != 0;
  });
  return {least, most, used, static_cast<int>(marked)};
}

template <typename T>
int CountEqual(const void* keys, int count, uint64_t one, uint64_t other) {
  Counter<T> equal = 0;
  VectorLoop(count, [&, all = static_cast<const T*>(keys)](int64_t i) {
    equal += (all[i] == static_cast<T>(one)) | (all[i] == static_cast<T>(other));
  });
  return equal;
}

template <typename T>
int StepWidths(const void* any_keys, int count, int stride) {
  constexpr int kDropped = sizeof(T) == 8 ? 33 : 0;
  const auto* keys = static_cast<const T*>(any_keys);
  int sum = 0;
  VectorLoop(count - stride, [&](int64_t i) {
    const int32_t step = static_cast<std::make_signed_t<T>>(keys[i + stride] - keys[i]) >> kDropped;
    sum += WidthOf(step ^ (step >> 31)) + (step != 0);
  });
  return sum + kDropped * (count - stride);
}

// The type in which a symbol and its raw bits are joined.
template <typename T>
using Joined = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

template <typename T>
void ToSymbols(const void* folded, int count, Split split, uint32_t* symbols) {
  const auto* keys = static_cast<const T*>(folded);
  const int shift = split.plain_bits, most = split.most_raw_bits;
  if (most == 0)
    return Fill(symbols, count, [=](int64_t i, auto) { return Joined<T>{keys[i]} >> shift; });
  Fill(symbols, count, [=](int64_t i, auto) {
    const Joined<T> number = Joined<T>{keys[i]} >> shift;
    int32_t raw_bits = WidthOf((number >> 4) & 0x3FFFFFFF);
    if constexpr (sizeof(T) == 8) {
      const int32_t above = WidthOf(number >> 34);
      raw_bits = Max(raw_bits, (30 + above) & -int32_t{above > 0});
    }
    raw_bits = Min(raw_bits, most);
    return static_cast<uint32_t>(number >> static_cast<Joined<T>>(raw_bits)) + 8 * raw_bits;
  });
}

template <typename T>
void ToRaw(const void* folded, int count, int shift, uint32_t* word) {
  const auto* keys = static_cast<const T*>(folded);
  Fill(word, count, [=](int64_t i, auto) { return Joined<T>{keys[i]} >> shift; });
}

template <typename T>
void FromSymbols(const uint32_t* symbols, const uint32_t* const words[2], int count, Split split,
                 void* folded) {
  auto* keys = static_cast<T*>(folded);
  const int shift = split.plain_bits;
  const uint32_t *const low = words[0], *const high = words[1];
  if (low == nullptr)
    return Fill(keys, count, [=](int64_t i, auto) { return Joined<T>{symbols[i]} << shift; });
  Fill(keys, count, [=](int64_t i, auto) {
    const int32_t raw_bits = split.RawBitsOf(symbols[i]);
    return ((Joined<T>{symbols[i] - 8 * raw_bits} << static_cast<Joined<T>>(raw_bits)) | low[i])
           << shift;
  });
  if constexpr (sizeof(T) == 8) {
    if (high)
      Fill(keys, count, [=](int64_t i, T key) { return key | (T{high[i]} << 32 << shift); });
  }
}

MinAndMax<uint32_t> FindRange(const uint32_t* symbols, int count) {
  return RangeOf(symbols, count);
}

int RawFields(const uint32_t* symbols, int count, Split split, int word, uint32_t* fields) {
  const int most = split.RawBitsOf(RangeOf(symbols, count).max);
  if (most <= 32 * word) return most;
  Fill(fields, count, [=](int64_t i, auto) {
    return Min(Max(split.RawBitsOf(symbols[i]) - 32 * word, 0), 32) << 8;
  });
  return most;
}

template <typename T>
void ToBytes(const void* folded, int count, int shift, uint32_t first, uint8_t escape,
             uint8_t* bytes) {
  WithShiftRight<T>(shift, [=, keys = static_cast<const T*>(folded)](auto shifted) {
    Fill(bytes, count, [=, lowest = static_cast<T>(first), last = T{escape}](int64_t i, auto) {
      return Min<T>(shifted(keys[i]) - lowest, last);
    });
  });
}

template <typename T>
void FromBytes(const uint8_t* bytes, int count, int shift, uint32_t first, void* folded) {
  Fill(static_cast<T*>(folded), count,
       [bytes, lowest = static_cast<T>(first), shifted = ShiftLeft<T>(shift)](int64_t i, auto) {
         return shifted(bytes[i] + lowest);
       });
}

template <typename T>
void Exponents(const void* floats, int count, int fraction_bits, uint16_t* exponents) {
  WithShiftRight<T>(fraction_bits + 1, [=, keys = static_cast<const T*>(floats)](auto shifted) {
    Fill(exponents, count, [=](int64_t i, auto) { return shifted(keys[i] + keys[i]); });
  });
}

void ClampToBytes(const uint32_t* symbols, int count, uint8_t* bytes) {
  Fill(bytes, count, [=](int64_t i, auto) { return Min<uint32_t>(symbols[i], UINT8_MAX); });
}

void AddFour(const uint8_t* const lists[4], int count, uint16_t* sums) {
  Fill(sums, count, [a = lists[0], b = lists[1], c = lists[2], d = lists[3]](int64_t i, auto) {
    return a[i] + b[i] + c[i] + d[i];
  });
}

// Signals are below 2^15.
void Classify(const uint16_t* signals, int count, const int32_t* thresholds, int size,
              uint16_t* classes) {
  int32_t below[kMostClasses];  // Twice each, since a vector is quickest filled with 32 bits.
  for (int t = 0; t < size; ++t)
    below[t] = Min(Max(thresholds[t] - 1, 0), int{INT16_MAX}) * 0x10001;
  const auto classify = [&](int64_t i, auto n, auto vectors) TE_INLINE_LAMBDA {
    constexpr int kVectors = vectors();
    Vector<int16_t, n()> own[kVectors], sums[kVectors];
    std::memcpy(own, signals + i, sizeof(own));
    std::memcpy(sums, classes + i, sizeof(sums));
    for (int t = 0; t < size; ++t) {
      const auto pairs = Splat(below[t]);
      Vector<int16_t, n()> limit;
      std::memcpy(&limit, &pairs, sizeof(limit));
      TE_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) sums[v] -= own[v] > limit;
    }
    std::memcpy(classes + i, sums, sizeof(sums));
  };
  constexpr int kStep = 4 * kElements<int16_t>;
  int done = 0;
  for (; done + kStep <= count; done += kStep)
    classify(done, std::integral_constant<int, kStep / 4>(), std::integral_constant<int, 4>());
  Upwards<int16_t>(done, count,
                   [&](int64_t i, auto n) { classify(i, n, std::integral_constant<int, 1>()); });
}

}  // namespace
}  // namespace tf_entropy::simd

#endif  // TF_ENTROPY_KERNELS_FIT_SPLIT_LOOPS_IMPL_H_
