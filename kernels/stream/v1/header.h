#ifndef TF_ENTROPY_KERNELS_STREAM_V1_HEADER_H_
#define TF_ENTROPY_KERNELS_STREAM_V1_HEADER_H_

#include "kernels/stream/header.h"

namespace tf_entropy::v1 {

// `stream` starts with the tag and version 1. Carried tables have a fingerprint too.
Result<Header> ReadHeader(Bytes stream);

}  // namespace tf_entropy::v1

#endif  // TF_ENTROPY_KERNELS_STREAM_V1_HEADER_H_
