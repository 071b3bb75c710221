#ifndef TF_ENTROPY_KERNELS_BASE_EXECUTOR_H_
#define TF_ENTROPY_KERNELS_BASE_EXECUTOR_H_

#include <cstdint>
#include <functional>
#include <utility>

#include "kernels/base/status.h"

namespace tf_entropy {

class Spares;

// A parallel-for over someone else's threads. The caller works too, and never waits for a thread
// that has not started, so loops may nest and a busy pool cannot deadlock them. Tasks run under
// ScopedIeeeArithmetic. An exception in a task (std::bad_alloc) is rethrown to the caller.
class Executor {
 public:
  using Scheduler = std::function<void(std::function<void()>)>;
  // Runs before each task, on its thread. By throwing, it ends the loop as a task would.
  using Interrupter = std::function<void()>;

  // Runs everything on the calling thread.
  Executor() = default;
  Executor(int workers, Scheduler schedule, Interrupter interrupt = nullptr,
           Spares* spares = nullptr)
      : workers_(workers),
        schedule_(std::move(schedule)),
        interrupt_(std::move(interrupt)),
        spares_(spares) {}

  // Size per-worker scratch with this. It must never decide an output.
  int workers() const { return workers_; }

  // May be null.
  Spares* spares() const { return spares_; }

  // Runs task(index, worker) for each index below `count`. Tasks with the same `worker`, which is
  // below workers(), never overlap. Returns the error of the lowest index that failed.
  Status TryEach(int64_t count, const std::function<Status(int64_t, int)>& task) const;
  void ForEach(int64_t count, const std::function<void(int64_t, int)>& task) const;

  // The same over ranges: task(begin, end, worker), with `grain` indexes in all but the last.
  Status TryRanges(int64_t count, int64_t grain,
                   const std::function<Status(int64_t, int64_t, int)>& task) const;
  void ForRanges(int64_t count, int64_t grain,
                 const std::function<void(int64_t, int64_t, int)>& task) const;

 private:
  int workers_ = 1;
  Scheduler schedule_;
  Interrupter interrupt_;
  Spares* spares_ = nullptr;
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_BASE_EXECUTOR_H_
