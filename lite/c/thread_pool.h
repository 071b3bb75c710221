#ifndef TF_ENTROPY_LITE_C_THREAD_POOL_H_
#define TF_ENTROPY_LITE_C_THREAD_POOL_H_

#include <functional>
#include <memory>

namespace tf_entropy::lite {

// The threads behind an Executor. They start when work first needs them. Work may never run, which
// an Executor allows: its caller does what no other thread has taken.
class ThreadPool {
 public:
  explicit ThreadPool(int size);
  ~ThreadPool();

  void Schedule(std::function<void()> work);

 private:
  class Workers;

  void AbandonIfForked();

  const int size_;
  std::unique_ptr<Workers> workers_;
};

}  // namespace tf_entropy::lite

#endif  // TF_ENTROPY_LITE_C_THREAD_POOL_H_
