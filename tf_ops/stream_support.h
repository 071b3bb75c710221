// What the ops on tables and streams share. An optional input is a list of none or one.

#ifndef TF_ENTROPY_TF_OPS_STREAM_SUPPORT_H_
#define TF_ENTROPY_TF_OPS_STREAM_SUPPORT_H_

#include <memory>

#include "kernels/coders/table_set.h"
#include "kernels/tensor/blocks.h"
#include "tf_ops/op_support.h"

#define TE_INTEGER_TYPES "{int8, uint8, int16, uint16, int32, uint32, int64, uint64}"

// Declare the optional inputs that OptionalTables, OptionalIndexes and OptionalItemShape read.
#define TE_OPTIONAL_TABLES() Input("tables: num_tables * string").Attr("num_tables: int >= 0")
#define TE_OPTIONAL_INDEXES() \
  Input("indexes: Tindexes").Attr("Tindexes: list(" TE_INTEGER_TYPES ") >= 0")
#define TE_OPTIONAL_ITEM_SHAPE() Input("shape: Tshape").Attr("Tshape: list({int32, int64}) >= 0")

namespace tf_entropy {

// Null if the input is absent.
Result<std::shared_ptr<const TableSet>> OptionalTables(OpKernelContext* context);
Result<OptionalView> OptionalIndexes(OpKernelContext* context);
Result<PartialShape> OptionalItemShape(OpKernelContext* context);

// Sets output 0 to a scalar.
Status OutputTables(OpKernelContext* context, const Result<std::string>& tables);

// For shape functions: the number of an input with the same shape, if this one is present.
Result<std::optional<int>> OptionalInput(InferenceContext* context, const char* name);
// Unknown if the input is absent.
Result<PartialShape> OptionalInputShape(InferenceContext* context, const char* name);
// `index` is the input's number.
Result<PartialShape> OptionalItemShape(InferenceContext* context, int index);
Status CheckOptionalRank(InferenceContext* context, const char* name, int rank);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_TF_OPS_STREAM_SUPPORT_H_
