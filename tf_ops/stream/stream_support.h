// What the ops on tables and streams share. An optional input is a list of none or one.

#ifndef TF_ENTROPY_TF_OPS_STREAM_STREAM_SUPPORT_H_
#define TF_ENTROPY_TF_OPS_STREAM_STREAM_SUPPORT_H_

#include <functional>
#include <string>
#include <vector>

#include "kernels/stream/batch.h"
#include "tf_ops/base/op_support.h"

#define TE_INTEGER_TYPES "{int8, uint8, int16, uint16, int32, uint32, int64, uint64}"

// Declare the optional inputs that OptionalTables, OptionalInputView and OptionalItemShape read.
#define TE_OPTIONAL_TABLES() Input("tables: num_tables * string").Attr("num_tables: int >= 0")
#define TE_OPTIONAL_INDEXES() \
  Input("indexes: Tindexes").Attr("Tindexes: list(" TE_INTEGER_TYPES ") >= 0")
// With a default, since stored graphs may lack it.
#define TE_OPTIONAL_BASE() Input("base: Tbase").Attr("Tbase: list(type) >= 0 = []")
#define TE_OPTIONAL_ITEM_SHAPE() Input("shape: Tshape").Attr("Tshape: list({int32, int64}) >= 0")

namespace tf_entropy {

// The process keeps the tables that it prepared last, found by their contents. Those that streams
// carry have this cache to themselves, so that a batch of them cannot evict the others.
CodebookCache& CarriedCodebooks();

// An op's definition cannot list the float8 types, so ops on any value declare `type` and call
// this.
Status CheckValueType(tensorflow::DataType type, const char* name);

// Null if the input is absent.
Result<SharedTables> OptionalTables(OpKernelContext* context);
Result<OptionalView> OptionalInputView(OpKernelContext* context, const char* name);
Result<OptionalView> OptionalBase(OpKernelContext* context);
Result<PartialShape> OptionalItemShape(OpKernelContext* context);
Result<PartialShape> OptionalItemShape(InferenceContext* context);

// Views of a string tensor's elements.
std::vector<Bytes> StringsOf(const Tensor& tensor);

// For a tensor of 16, 32 or 64-bit floats.
std::vector<double> AsDoubles(const Tensor& tensor);

// From the inputs `max_elements` and `shape`.
Result<BatchRequest> ReadBatchRequest(OpKernelContext* context, bool ragged, bool bare);

// Writes output 0: a string for each item.
Status OutputStreams(OpKernelContext* context, const Batch& batch, const Operands& operands,
                     const EncodeOptions& options);

// Sets output 0 to a scalar.
Status OutputTables(OpKernelContext* context, const Result<std::string>& tables);
// The same, but calls `build` only if this kind of op has not had the key lately.
Status OutputCachedTables(OpKernelContext* context, std::string_view key,
                          const std::function<Result<std::string>()>& build);
// Makes output 0 a scalar string, whose bytes are yet to be written.
Result<StringAllocator> OutputString(OpKernelContext* context);

// From the attr `distribution`.
Distribution DistributionOf(OpKernelConstruction* context);

// Adds what a user of the Python functions can do about the error.
Status WithAdvice(const Status& status);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_TF_OPS_STREAM_STREAM_SUPPORT_H_
