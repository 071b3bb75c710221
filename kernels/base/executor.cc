#include "kernels/base/executor.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>

#include "kernels/base/cpu.h"

namespace tf_entropy {
namespace {

// One parallel loop. Shared, because a pool thread may start after the caller has returned; it
// then finds no index left and never touches `task_` or `interrupt_`.
class Loop {
 public:
  Loop(int64_t count, const std::function<Status(int64_t, int)>& task,
       const Executor::Interrupter& interrupt)
      : count_(count), task_(&task), interrupt_(&interrupt), first_failure_(count) {}

  void Work(int worker) {
    // A thread's first exception allocates, and ends the process if it cannot. This does so early.
    static_cast<void>(std::current_exception());
    const ScopedIeeeArithmetic ieee;
    int64_t claimed = 0;
    for (int64_t index; (index = next_.fetch_add(1)) < count_; ++claimed) {
      if (index < first_failure_.load()) Run(index, worker);
    }
    if (claimed > 0 && finished_.fetch_add(claimed) + claimed == count_) {
      const std::lock_guard<std::mutex> lock(mutex_);
      all_finished_.notify_one();
    }
  }

  Status Wait() {
    const auto done = [this] { return finished_.load() == count_; };
    // The last task is usually microseconds from its end, and waking from sleep takes longer.
    constexpr int kSpins = 200;
    for (int spin = 0; spin < kSpins && !done(); ++spin) std::this_thread::yield();
    std::unique_lock<std::mutex> lock(mutex_);
    all_finished_.wait(lock, done);
    if (exception_) std::rethrow_exception(std::exchange(exception_, nullptr));
    return std::move(status_);
  }

 private:
  void Run(int64_t index, int worker) {
    try {
      if (*interrupt_) (*interrupt_)();
      Status status = (*task_)(index, worker);
      if (!status.ok()) Fail(index, std::move(status), nullptr);
    } catch (...) {
      Fail(index, {}, std::current_exception());
    }
  }

  void Fail(int64_t index, Status status, std::exception_ptr exception) {
    const std::lock_guard<std::mutex> lock(mutex_);
    if (index > first_failure_.load()) return;
    first_failure_ = index;
    status_ = std::move(status);
    exception_ = exception;
  }

  const int64_t count_;
  const std::function<Status(int64_t, int)>* const task_;
  const Executor::Interrupter* const interrupt_;
  std::atomic<int64_t> next_{0};
  std::atomic<int64_t> finished_{0};
  std::atomic<int64_t> first_failure_;
  std::mutex mutex_;
  std::condition_variable all_finished_;
  Status status_;
  std::exception_ptr exception_;
};

}  // namespace

Status Executor::TryEach(int64_t count, const std::function<Status(int64_t, int)>& task) const {
  const int64_t workers = std::min<int64_t>(workers_, count);
  if (workers <= 1) {
    const ScopedIeeeArithmetic ieee;
    for (int64_t index = 0; index < count; ++index) {
      if (interrupt_) interrupt_();
      TE_RETURN_IF_ERROR(task(index, 0));
    }
    return {};
  }
  const auto loop = std::make_shared<Loop>(count, task, interrupt_);
  try {
    for (int worker = 1; worker < workers; ++worker) {
      schedule_([loop, worker] { loop->Work(worker); });
    }
  } catch (const std::bad_alloc&) {
    // Those already scheduled may be using `task`, so finish the loop with fewer workers.
  }
  loop->Work(0);
  return loop->Wait();
}

void Executor::ForEach(int64_t count, const std::function<void(int64_t, int)>& task) const {
  ForRanges(count, 1, [&](int64_t index, int64_t, int worker) { task(index, worker); });
}

Status Executor::TryRanges(int64_t count, int64_t grain,
                           const std::function<Status(int64_t, int64_t, int)>& task) const {
  grain = std::max<int64_t>(grain, 1);
  return TryEach(count / grain + (count % grain != 0), [&](int64_t index, int worker) {
    const int64_t begin = index * grain;
    return task(begin, begin + std::min(grain, count - begin), worker);
  });
}

void Executor::ForRanges(int64_t count, int64_t grain,
                         const std::function<void(int64_t, int64_t, int)>& task) const {
  static_cast<void>(TryRanges(count, grain, [&](int64_t begin, int64_t end, int worker) {
    task(begin, end, worker);
    return Status();
  }));
}

}  // namespace tf_entropy
