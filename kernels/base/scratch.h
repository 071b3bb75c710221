#ifndef TF_ENTROPY_KERNELS_BASE_SCRATCH_H_
#define TF_ENTROPY_KERNELS_BASE_SCRATCH_H_

#include <cstdint>
#include <memory>
#include <new>

namespace tf_entropy {

// Working memory that costs nothing until it is asked for, and is never initialized.
class Scratch {
 public:
  // Room for `count` values, on a cache line. The contents stay unless it has to grow.
  template <typename T>
  T* Get(int64_t count) {
    if (static_cast<uint64_t>(count) > PTRDIFF_MAX / sizeof(T)) throw std::bad_alloc();
    const size_t size = count * sizeof(T);
    if (size > size_ || bytes_ == nullptr) {
      bytes_.reset(new char[size + kLine]);
      size_ = size;
    }
    return reinterpret_cast<T*>(bytes_.get() +
                                (-reinterpret_cast<uintptr_t>(bytes_.get()) % kLine));
  }

 private:
  static constexpr size_t kLine = 64;

  std::unique_ptr<char[]> bytes_;
  size_t size_ = 0;
};

// The same for an object that stays in place. A short item is coded in about the time of a few
// allocations, so its memory lies inside.
class SmallScratch {
 public:
  SmallScratch() {}  // Not the default, which would fill it with zeros.
  SmallScratch(SmallScratch&&) = delete;

  template <typename T>
  T* Get(int64_t count) {
    outgrown_ |= static_cast<uint64_t>(count) > sizeof(inside_) / sizeof(T);
    return outgrown_ ? outside_.Get<T>(count) : reinterpret_cast<T*>(inside_);
  }

 private:
  Scratch outside_;
  bool outgrown_ = false;
  alignas(16) char inside_[1024];
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_BASE_SCRATCH_H_
