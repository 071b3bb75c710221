#ifndef TF_ENTROPY_KERNELS_BASE_RECENT_H_
#define TF_ENTROPY_KERNELS_BASE_RECENT_H_

#include <memory>
#include <vector>

#include "kernels/base/status.h"

namespace tf_entropy {

// The last few values that one thread made. Setting up takes longer than coding a short item, and
// the items of a batch mostly need the same.
template <typename Value>
class Recent {
 public:
  using Shared = std::shared_ptr<const Value>;

  // One that suits, or else what `make` gives, as a Value or its Result. One that is not `likely`
  // to serve again is not kept, so that the next can take its memory while that is in the cache.
  template <typename Suits, typename Make>
  Result<Shared> Get(bool likely, Suits suits, Make make) {
    for (size_t i = 0; likely && i < values_.size(); ++i) {
      if (suits(*values_[i])) return values_[i];
    }
    TE_ASSIGN_OR_RETURN(Value made, Result<Value>(make()));
    Shared shared = std::make_shared<const Value>(std::move(made));
    if (!likely) return shared;
    if (values_.size() < kMost) values_.emplace_back();
    return values_[made_++ % kMost] = std::move(shared);
  }

 private:
  static constexpr size_t kMost = 32;

  std::vector<Shared> values_;
  size_t made_ = 0;
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_BASE_RECENT_H_
