#ifndef TF_ENTROPY_KERNELS_BASE_CACHE_H_
#define TF_ENTROPY_KERNELS_BASE_CACHE_H_

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "kernels/base/status.h"

namespace tf_entropy {

// The values that were used last, each found by the bytes that it was made from. Safe to share
// between threads. kernels/ keeps no cache of its own: an adapter that wants one passes it in.
template <typename Value>
class Cache {
 public:
  using Shared = std::shared_ptr<const Value>;
  static constexpr size_t kMostEntries = 128;

  // `size_of` gives the most bytes that a value will ever hold.
  Cache(int64_t most_bytes, int64_t (*size_of)(const Value&))
      : most_bytes_(most_bytes), size_of_(size_of) {}

  // Calls `make`, which returns a Result<Shared>, if the key is new.
  template <typename Make>
  Result<Shared> Get(std::string_view key, Make make) {
    if (Shared known = Find(key)) return known;
    TE_ASSIGN_OR_RETURN(Shared value, make());
    Add({std::string(key), value, static_cast<int64_t>(key.size()) + size_of_(*value)});
    return value;
  }

 private:
  // A codec uses a few values in turn, so that many stay however large they are.
  static constexpr size_t kFewestEntries = 4;

  struct Entry {
    std::string key;
    Shared value;
    int64_t bytes;
  };

  Shared Find(std::string_view key) {
    const std::lock_guard<std::mutex> lock(mutex_);
    for (auto entry = newest_first_.begin(); entry != newest_first_.end(); ++entry) {
      if (entry->key != key) continue;
      newest_first_.splice(newest_first_.begin(), newest_first_, entry);
      return entry->value;
    }
    return nullptr;
  }

  void Add(Entry entry) {
    const std::lock_guard<std::mutex> lock(mutex_);
    newest_first_.push_front(std::move(entry));
    bytes_ += newest_first_.front().bytes;
    while (newest_first_.size() > (bytes_ > most_bytes_ ? kFewestEntries : kMostEntries)) {
      bytes_ -= newest_first_.back().bytes;
      newest_first_.pop_back();
    }
  }

  const int64_t most_bytes_;
  int64_t (*const size_of_)(const Value&);
  std::mutex mutex_;
  std::list<Entry> newest_first_;
  int64_t bytes_ = 0;
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_BASE_CACHE_H_
