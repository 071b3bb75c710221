#ifndef TF_ENTROPY_KERNELS_BASE_SPAN_H_
#define TF_ENTROPY_KERNELS_BASE_SPAN_H_

#include <cstdint>
#include <type_traits>
#include <utility>

namespace tf_entropy {

// A view of consecutive elements. Sizes are signed, as tensor dimensions are.
template <typename T>
class Span {
 public:
  constexpr Span() = default;
  constexpr Span(T* data, int64_t size) : data_(data), size_(size) {}

  // From a vector, an array or another span.
  template <typename Container, typename Pointer = decltype(std::declval<Container&>().data()),
            typename = std::enable_if_t<
                std::is_convertible_v<std::remove_pointer_t<Pointer> (*)[], T (*)[]>>>
  constexpr Span(Container&& container) : Span(container.data(), container.size()) {}

  constexpr T* data() const { return data_; }
  constexpr int64_t size() const { return size_; }
  constexpr bool empty() const { return size_ == 0; }
  constexpr T* begin() const { return data_; }
  constexpr T* end() const { return data_ + size_; }
  constexpr T& operator[](int64_t i) const { return data_[i]; }
  constexpr T& front() const { return data_[0]; }
  constexpr T& back() const { return data_[size_ - 1]; }
  constexpr Span subspan(int64_t start) const { return {data_ + start, size_ - start}; }
  constexpr Span subspan(int64_t start, int64_t size) const { return {data_ + start, size}; }

 private:
  T* data_ = nullptr;
  int64_t size_ = 0;
};

using Bytes = Span<const uint8_t>;

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_BASE_SPAN_H_
