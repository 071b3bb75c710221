// Large buffers that outlast a call. malloc gives such memory back to the system, and new pages can
// cost more than the coding that fills them. An adapter that wants to keep some owns one of these.

#ifndef TF_ENTROPY_KERNELS_BASE_SPARES_H_
#define TF_ENTROPY_KERNELS_BASE_SPARES_H_

#include <atomic>
#include <memory>

#include "kernels/base/scratch.h"

namespace tf_entropy {

// Safe to share between threads, and across a fork.
class Spares {
 public:
  enum Use { kChunks, kResiduals, kUses };

  // Working memory that goes back when it is destroyed.
  class Loan {
   public:
    Loan() = default;
    // `spares` may be null.
    Loan(Spares* spares, Use use, size_t size);

    uint8_t* data() const { return data_; }
    size_t size() const { return size_; }

   private:
    struct GiveBack {
      void operator()(Scratch* memory) const { delete (slot ? slot->exchange(memory) : memory); }
      std::atomic<Scratch*>* slot;
    };

    std::unique_ptr<Scratch, GiveBack> memory_{nullptr, {nullptr}};
    uint8_t* data_ = nullptr;
    size_t size_ = 0;
  };

  ~Spares() {
    for (std::atomic<Scratch*>& slot : slots_) delete slot.load();
  }

 private:
  // malloc keeps smaller ones itself, and larger ones get large pages.
  static constexpr size_t kSmallest = 1 << 17, kLargest = 1 << 23;

  std::atomic<Scratch*> slots_[kUses] = {};
};

inline Spares::Loan::Loan(Spares* spares, Use use, size_t size) : size_(size) {
  std::atomic<Scratch*>* slot =
      spares && size >= kSmallest && size <= kLargest ? &spares->slots_[use] : nullptr;
  Scratch* const kept = slot ? slot->exchange(nullptr) : nullptr;
  memory_ = {kept ? kept : new Scratch, {slot}};
  data_ = memory_->Get<uint8_t>(size);
}

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_BASE_SPARES_H_
