#include "kernels/base/pages.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace tf_entropy {

void PreferLargePages([[maybe_unused]] void* memory, [[maybe_unused]] int64_t size) {
#ifdef MADV_HUGEPAGE
  constexpr int64_t kLargePage = 1 << 21;
  const int64_t skipped = -reinterpret_cast<uintptr_t>(memory) % kLargePage;
  if (size < 2 * kLargePage) return;
  madvise(static_cast<char*>(memory) + skipped, (size - skipped) & -kLargePage, MADV_HUGEPAGE);
#endif
}

}  // namespace tf_entropy
