#include "tf_ops/op_support.h"

#include <unistd.h>

#include <new>
#include <stdexcept>

#include "kernels/base/cpu.h"

namespace tf_entropy {
namespace {

Status CheckRankIs(const Dims& dims, int rank, std::string_view name) {
  if (static_cast<int>(dims.size()) == rank) return {};
  const std::string wanted = rank == 0   ? "a scalar"
                             : rank == 1 ? "a vector"
                                         : Concat("of rank ", rank);
  return InvalidArgument(name, " must be ", wanted, ", but has shape ", FormatDims(dims));
}

PartialShape DimsOf(InferenceContext* context, ShapeHandle shape) {
  if (!context->RankKnown(shape)) return std::nullopt;
  Dims dims(context->Rank(shape));
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    dims[axis] = context->Value(context->Dim(shape, axis));
  }
  return dims;
}

}  // namespace

absl::Status ToTf(const Status& status) {
  return absl::Status(static_cast<absl::StatusCode>(status.code()), status.message());
}

Status FromTf(const absl::Status& status) {
  if (status.ok()) return {};
  const bool kept = absl::IsResourceExhausted(status) || absl::IsDataLoss(status);
  return {kept ? static_cast<Status::Code>(status.code()) : Status::kInvalidArgument,
          std::string(status.message())};
}

void Op::Compute(OpKernelContext* context) {
  const ScopedIeeeArithmetic ieee;
  Status status;
  try {
    status = Run(context);
  } catch (const std::bad_alloc&) {
    status = {Status::kResourceExhausted, "out of memory"};
  } catch (const std::length_error&) {
    status = {Status::kResourceExhausted, "out of memory"};
  }
  if (!status.ok()) context->CtxFailure(ToTf(status));
}

Executor PoolOf(OpKernelContext* context) {
  const auto* pool = context->device()->tensorflow_cpu_worker_threads();
  return Executor(pool->num_threads, [threads = pool->workers](std::function<void()> work) {
    threads->Schedule(std::move(work));
  });
}

Dims DimsOf(const Tensor& tensor) {
  const auto sizes = tensor.shape().dim_sizes();
  return Dims(sizes.begin(), sizes.end());
}

Status CheckRank(const Tensor& tensor, int rank, std::string_view name) {
  return tensor.dims() == rank ? Status() : CheckRankIs(DimsOf(tensor), rank, name);
}

Result<Dims> IntegerVector(const Tensor& tensor, std::string_view name) {
  TE_RETURN_IF_ERROR(CheckRank(tensor, 1, name));
  const auto widen = [](auto values) { return Dims(values.begin(), values.end()); };
  return tensor.dtype() == tensorflow::DT_INT32 ? widen(Values<int32_t>(tensor))
                                                : widen(Values<int64_t>(tensor));
}

Result<Tensor*> AllocateOutput(OpKernelContext* context, int index, const Dims& dims) {
  static const int64_t memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  TE_ASSIGN_OR_RETURN(const int64_t count, CheckedNumElements(dims, "the output's shape"));
  // Strings and variants report no size; each takes at least as much as a tstring.
  const int64_t item_size = tensorflow::DataTypeSize(context->expected_output_dtype(index));
  if (count > memory / (item_size > 0 ? item_size : static_cast<int64_t>(sizeof(tstring)))) {
    return InvalidArgument("an output of shape ", FormatDims(dims),
                           " has more values than this machine's memory holds");
  }
  tensorflow::TensorShape shape;
  TE_RETURN_IF_ERROR(FromTf(tensorflow::TensorShape::BuildTensorShape(dims, &shape)));
  Tensor* tensor = nullptr;
  TE_RETURN_IF_ERROR(FromTf(context->allocate_output(index, shape, &tensor)));
  return tensor;
}

PartialShape InputShape(InferenceContext* context, int index) {
  return DimsOf(context, context->input(index));
}

Result<PartialShape> ShapeFromInputValue(InferenceContext* context, int index) {
  if (const PartialShape vector = InputShape(context, index);
      vector && vector->size() == 1 && vector->front() > kMaxRank) {
    return InvalidArgument("shape has ", vector->front(), " axes; the limit is ", kMaxRank);
  }
  ShapeHandle shape;
  TE_RETURN_IF_ERROR(FromTf(context->MakeShapeFromShapeTensor(index, &shape)));
  return DimsOf(context, shape);
}

void SetOutputShape(InferenceContext* context, int index, const PartialShape& shape) {
  if (!shape) return context->set_output(index, context->UnknownShape());
  std::vector<tensorflow::shape_inference::DimensionHandle> dims;
  for (int64_t size : *shape) dims.push_back(context->MakeDim(size));
  context->set_output(index, context->MakeShape(dims));
}

Status CheckInputRank(InferenceContext* context, int index, int rank, std::string_view name) {
  const PartialShape shape = InputShape(context, index);
  return shape ? CheckRankIs(*shape, rank, name) : Status();
}

}  // namespace tf_entropy
