#ifndef TF_ENTROPY_KERNELS_BASE_SMALL_VECTOR_H_
#define TF_ENTROPY_KERNELS_BASE_SMALL_VECTOR_H_

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <initializer_list>
#include <iterator>
#include <type_traits>

namespace tf_entropy {

// A std::vector of plain values that needs no heap for the first kInline. Shapes are copied many
// times for each chunk, and a small chunk is coded in less time than as many allocations take.
template <typename T, size_t kInline>
class SmallVector {
  static_assert(std::is_trivially_copyable_v<T>);
  template <typename Iterator>
  using IfIterator = std::enable_if_t<!std::is_integral_v<Iterator>>;

 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  SmallVector() = default;
  explicit SmallVector(size_t size, T value = {}) { resize(size, value); }
  SmallVector(std::initializer_list<T> values) { assign(values.begin(), values.end()); }
  template <typename Iterator, typename = IfIterator<Iterator>>
  SmallVector(Iterator first, Iterator last) {
    assign(first, last);
  }
  SmallVector(const SmallVector& other) { *this = other; }
  SmallVector(SmallVector&& other) noexcept { *this = std::move(other); }
  ~SmallVector() { delete[] heap_; }

  SmallVector& operator=(const SmallVector& other) {
    if (this == &other) return *this;
    if (heap_ != nullptr || other.heap_ != nullptr)
      return assign(other.begin(), other.end()), *this;
    std::memcpy(inline_, other.inline_, sizeof(inline_));
    size_ = other.size_;
    return *this;
  }

  SmallVector& operator=(SmallVector&& other) noexcept {
    std::memmove(inline_, other.inline_, sizeof(inline_));
    std::swap(heap_, other.heap_);
    std::swap(capacity_, other.capacity_);
    size_ = other.size_;
    other.size_ = 0;
    return *this;
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return heap_ != nullptr ? heap_ : inline_; }
  const T* data() const { return heap_ != nullptr ? heap_ : inline_; }
  T* begin() { return data(); }
  const T* begin() const { return data(); }
  T* end() { return data() + size_; }
  const T* end() const { return data() + size_; }
  auto rbegin() const { return std::make_reverse_iterator(end()); }
  auto rend() const { return std::make_reverse_iterator(begin()); }
  T& operator[](size_t i) { return data()[i]; }
  const T& operator[](size_t i) const { return data()[i]; }
  T& front() { return *begin(); }
  const T& front() const { return *begin(); }
  T& back() { return end()[-1]; }
  const T& back() const { return end()[-1]; }

  void reserve(size_t size) {
    if (size <= capacity_) return;
    const size_t capacity = std::max(size, 2 * capacity_);
    T* const larger = new T[capacity];
    std::copy(begin(), end(), larger);
    delete[] heap_;
    heap_ = larger;
    capacity_ = capacity;
  }

  void resize(size_t size, T value = {}) {
    reserve(size);
    for (T* values = data(); size_ < size; ++size_) values[size_] = value;
    size_ = size;
  }

  void clear() { size_ = 0; }
  void push_back(T value) {
    if (size_ == capacity_) reserve(size_ + 1);
    data()[size_++] = value;
  }
  void pop_back() { --size_; }

  template <typename Iterator, typename = IfIterator<Iterator>>
  void assign(Iterator first, Iterator last) {
    clear();
    reserve(std::distance(first, last));
    for (T* values = data(); first != last; ++first) values[size_++] = *first;
  }

  // The range must not be part of this vector.
  template <typename Iterator, typename = IfIterator<Iterator>>
  void insert(const T* before, Iterator first, Iterator last) {
    const size_t place = before - begin(), old_size = size_;
    for (; first != last; ++first) push_back(*first);
    std::rotate(begin() + place, begin() + old_size, end());
  }
  void insert(const T* before, T value) { insert(before, &value, &value + 1); }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }
  friend bool operator!=(const SmallVector& a, const SmallVector& b) { return !(a == b); }

 private:
  T* heap_ = nullptr;
  size_t size_ = 0, capacity_ = kInline;
  T inline_[kInline] = {};
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_BASE_SMALL_VECTOR_H_
