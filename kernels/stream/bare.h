// Items of a few bytes: a range code with no header and no check (docs/spec/streams.md). Any bytes
// decode to some values, and trailing zeros do not matter. With no version in it, this format can
// never change.

#ifndef TF_ENTROPY_KERNELS_STREAM_BARE_H_
#define TF_ENTROPY_KERNELS_STREAM_BARE_H_

#include <string>

#include "kernels/stream/operands.h"

namespace tf_entropy {

// In both, the operands have been broadcast.
Result<std::string> EncodeBare(const Operands& item, const SharedTables& tables);
Status DecodeBare(Bytes code, const SharedTables& tables, const Operands& item);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_STREAM_BARE_H_
