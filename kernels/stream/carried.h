#ifndef TF_ENTROPY_KERNELS_STREAM_CARRIED_H_
#define TF_ENTROPY_KERNELS_STREAM_CARRIED_H_

#include <memory>

#include "kernels/base/cache.h"
#include "kernels/coders/codebook.h"
#include "kernels/fit/plan.h"
#include "kernels/stream/header.h"

namespace tf_entropy {

// What a stream carries, prepared. Each part may be null.
struct Carried {
  std::shared_ptr<const Plan> plan;
  std::shared_ptr<const Codebook> codebook;
};

class CodebookCache : public Cache<Carried> {
 public:
  explicit CodebookCache(int64_t most_bytes) : Cache(most_bytes, MemoryOf) {}

 private:
  static int64_t MemoryOf(const Carried& carried);
};

Result<std::shared_ptr<const Carried>> ParseCarried(const Header& header);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_STREAM_CARRIED_H_
