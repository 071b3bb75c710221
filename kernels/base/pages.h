// Advice to the system on large buffers.

#ifndef TF_ENTROPY_KERNELS_BASE_PAGES_H_
#define TF_ENTROPY_KERNELS_BASE_PAGES_H_

#include <cstdint>

namespace tf_entropy {

// For new memory that is about to be filled. Taking it a small page at a time can cost as much as
// coding it, so this asks for large ones, as NumPy does.
void PreferLargePages(void* memory, int64_t size);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_BASE_PAGES_H_
