// Several strings as one, under one check that also covers a tag (docs/spec/streams.md).

#ifndef TF_ENTROPY_KERNELS_STREAM_PACK_H_
#define TF_ENTROPY_KERNELS_STREAM_PACK_H_

#include <vector>

#include "kernels/stream/container.h"

namespace tf_entropy {

// `tag` is not stored.
void Pack(Span<const Bytes> strings, Bytes tag, const StringAllocator& allocate);

// Views of `data`.
Result<std::vector<Bytes>> Unpack(Bytes data, Bytes tag);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_STREAM_PACK_H_
