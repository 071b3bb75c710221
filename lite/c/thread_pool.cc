#include "lite/c/thread_pool.h"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

namespace tf_entropy::lite {

class ThreadPool::Workers {
 public:
  ~Workers() {
    {
      const std::lock_guard<std::mutex> lock(mutex_);
      stopping_ = true;
    }
    changed_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  bool inherited() const { return process_ != getpid(); }

  void Schedule(std::function<void()> work, size_t most_threads) {
    const std::lock_guard<std::mutex> lock(mutex_);
    if (threads_.size() < most_threads && running_ + queue_.size() >= threads_.size()) Start();
    if (threads_.empty()) return;
    queue_.push_back(std::move(work));
    has_work_ = true;
    changed_.notify_one();
  }

 private:
  // The loops of one call follow each other sooner than a sleeping thread wakes.
  static constexpr std::chrono::microseconds kStayAwake{100};

  void Start() {
    try {
      threads_.emplace_back([this] { Serve(); });
    } catch (const std::system_error&) {
      // The system has no more threads to give, so those that there are do the work.
    }
  }

  void Serve() {
    while (true) {
      const auto bedtime = std::chrono::steady_clock::now() + kStayAwake;
      while (!has_work_ && std::chrono::steady_clock::now() < bedtime) std::this_thread::yield();
      std::unique_lock<std::mutex> lock(mutex_);
      changed_.wait(lock, [this] { return stopping_ || !queue_.empty(); });
      if (stopping_) return;
      const std::function<void()> work = std::move(queue_.front());
      queue_.pop_front();
      has_work_ = !queue_.empty();
      ++running_;
      lock.unlock();
      work();
      --running_;
    }
  }

  const int process_ = getpid();
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> queue_;
  std::vector<std::thread> threads_;
  std::atomic<size_t> running_{0};
  std::atomic<bool> has_work_{false};
  bool stopping_ = false;
};

ThreadPool::ThreadPool(int size) : size_(size) {}

ThreadPool::~ThreadPool() { AbandonIfForked(); }

// Loops nest, but the first to be scheduled comes from the caller, with no other thread at work.
void ThreadPool::Schedule(std::function<void()> work) {
  AbandonIfForked();
  if (workers_ == nullptr) workers_ = std::make_unique<Workers>();
  workers_->Schedule(std::move(work), size_);
}

// The child of a fork has none of the threads, and one of them may have held the mutex.
void ThreadPool::AbandonIfForked() {
  if (workers_ != nullptr && workers_->inherited()) static_cast<void>(workers_.release());
}

}  // namespace tf_entropy::lite
