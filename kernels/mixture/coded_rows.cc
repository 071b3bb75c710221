#include "kernels/mixture/coded_rows.h"

#include <algorithm>
#include <cstring>

#include "kernels/tensor/broadcast.h"

namespace tf_entropy {
namespace {

template <typename T>
void Repeat(T value, int64_t count, T* to) {
  constexpr int kGroup = 16;  // A fixed count is what compilers vectorize at -O2.
  for (; count >= kGroup; count -= kGroup, to += kGroup) {
    for (int i = 0; i < kGroup; ++i) to[i] = value;
  }
  std::fill_n(to, count, value);
}

// Rows only ever move down, so `to` may be `from`. kWidth is 0 if known only at run time.
template <int kWidth, typename T>
void Compact(const T* from, const CodedPositions& coded, int64_t width, T* to) {
  for (int i = 0, count = coded.count; i < count; ++i) {
    if constexpr (kWidth == 0) {
      std::memmove(to + i * width, from + coded.offsets[i] * width, width * sizeof(T));
    } else {
      struct Row {
        T elements[kWidth];
      };
      reinterpret_cast<Row*>(to)[i] = reinterpret_cast<const Row*>(from)[coded.offsets[i]];
    }
  }
}

}  // namespace

void CodedPositions::Restrict(const uint8_t* mask) {
  if (std::memchr(mask, 0, size) == nullptr) return;
  int kept = 0;
  for (int i = 0, end = size; i < end; ++i) {
    offsets[kept] = i;
    kept += mask[i] != 0;
  }
  count = kept;
}

void CodedPositions::Spread(const int32_t* coded, int32_t* values) const {
  std::fill_n(values, size, 0);
  for (int i = 0, end = count; i < end; ++i) values[offsets[i]] = coded[i];
}

template <typename T>
CodedRows<T>::CodedRows(const View& view, Dims shape, int64_t width)
    : data_(reinterpret_cast<const T*>(view.data)),
      own_shape_(view.shape),
      shape_(std::move(shape)),
      width_(width),
      broadcasts_(view.size() != NumElements(shape_)) {}

template <typename T>
const T* CodedRows<T>::Read(const CodedPositions& coded) {
  const int64_t first = coded.begin * width_, end = first + coded.size * width_;
  const int padding = -coded.count & (kMixturePadding - 1);
  if (!broadcasts_ && coded.all() && padding == 0) return data_ + first;
  copy_.resize(kMixtureBlockSize * width_);
  T* const copy = copy_.data();
  if (broadcasts_ || coded.all()) {
    for (BroadcastWalk walk(own_shape_, shape_, first, end); walk.Next();) {
      T* const to = copy + (walk.target() - first);
      if (walk.step() == 0) {
        Repeat(data_[walk.source()], walk.size(), to);
      } else {
        std::copy_n(data_ + walk.source(), walk.size(), to);
      }
    }
  }
  if (!coded.all()) {
    static constexpr decltype(&Compact<0, T>) kByWidth[] = {
        Compact<0, T>, Compact<1, T>, Compact<2, T>, Compact<3, T>, Compact<4, T>, Compact<5, T>};
    const int64_t known_width = width_ < int64_t{std::size(kByWidth)} ? width_ : 0;
    kByWidth[known_width](broadcasts_ ? copy : data_ + first, coded, width_, copy);
  }
  std::fill_n(copy + coded.count * width_, padding * width_, T{1});
  return copy;
}

template <typename T>
int64_t CodedRows<T>::SourceOf(int64_t position, int64_t k) const {
  const int64_t element = position * width_ + k;
  return BroadcastWalk(own_shape_, shape_, element, element + 1).source();
}

template <typename T>
std::string CodedRows<T>::PlaceOf(int64_t position, int64_t k) const {
  return FormatPlace(SourceOf(position, k), own_shape_);
}

template <typename T>
std::string CodedRows<T>::PlaceOfRow(int64_t position) const {
  if (own_shape_.empty()) return "";
  const Dims rows(own_shape_.begin(), own_shape_.end() - 1);
  return FormatPlace(SourceOf(position, 0) / own_shape_.back(), rows);
}

template class CodedRows<float>;
template class CodedRows<double>;
template class CodedRows<uint8_t>;

}  // namespace tf_entropy
