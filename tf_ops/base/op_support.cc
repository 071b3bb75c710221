#include "tf_ops/base/op_support.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <new>
#include <stdexcept>

#include "kernels/base/cpu.h"
#include "kernels/base/pages.h"
#include "kernels/base/spares.h"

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

Status CheckAtMostOne(int64_t count, const char* name) {
  if (count <= 1) return {};
  return InvalidArgument(name, " takes one tensor or none, but has ", count);
}

// None if the op has no such input.
std::vector<ShapeHandle> ShapesOf(InferenceContext* context, const char* name) {
  std::vector<ShapeHandle> shapes;
  context->input(name, &shapes).IgnoreError();
  return shapes;
}

// Many small strings can take the last byte, and TensorFlow needs a few to report the error.
void FailForMemory(OpKernelContext* context) {
  for (int i = 0; i < context->num_outputs(); ++i) delete context->release_output(i).tensor;
  context->CtxFailure(absl::ResourceExhaustedError("out of memory"));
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
  // A thread's first exception allocates, and ends the process if it cannot. This does so early.
  static_cast<void>(std::current_exception());
  const ScopedIeeeArithmetic ieee;
  try {
    if (const Status status = Run(context); !status.ok()) context->CtxFailure(ToTf(status));
  } catch (const std::bad_alloc&) {
    FailForMemory(context);
  } catch (const std::length_error&) {
    FailForMemory(context);
  }
}

Executor PoolOf(OpKernelContext* context) {
  const auto* pool = context->device()->tensorflow_cpu_worker_threads();
  static auto* const spares = new Spares;  // TensorFlow's threads may outlive static destructors.
  const auto schedule = [threads = pool->workers](std::function<void()> work) {
    threads->Schedule(std::move(work));
  };
  return Executor(pool->num_threads, schedule, nullptr, spares);
}

const Tensor& Input(OpKernelContext* context, const char* name) {
  int first = 0, end = 0;
  TF_CHECK_OK(context->op_kernel().InputRange(name, &first, &end));  // Only a misspelling fails.
  return context->input(first);
}

Result<const Tensor*> OptionalInput(OpKernelContext* context, const char* name) {
  int first = 0, end = 0;
  TE_RETURN_IF_ERROR(FromTf(context->op_kernel().InputRange(name, &first, &end)));
  TE_RETURN_IF_ERROR(CheckAtMostOne(end - first, name));
  return first == end ? nullptr : &context->input(first);
}

DType DTypeOf(tensorflow::DataType type) {
  using namespace tensorflow;
  // In the order of DType.
  static constexpr DataType kTypes[] = {
      DT_INT8,     DT_UINT8,  DT_INT16,  DT_UINT16,        DT_INT32,       DT_UINT32,
      DT_INT64,    DT_UINT64, DT_BOOL,   DT_FLOAT8_E4M3FN, DT_FLOAT8_E5M2, DT_HALF,
      DT_BFLOAT16, DT_FLOAT,  DT_DOUBLE, DT_COMPLEX64,     DT_COMPLEX128};
  return static_cast<DType>(std::find(std::begin(kTypes), std::end(kTypes), type) - kTypes);
}

View ViewOf(const Tensor& tensor) {
  return View::Dense(DTypeOf(tensor.dtype()), tensor.data(), DimsOf(tensor));
}

// A tstring is a TF_TString, whose layout is part of TensorFlow's C API.
void ReserveString(tstring& text, int64_t capacity) {
  const size_t size = text.size(), room = std::max<size_t>(capacity, size) | 15;
  if (static_cast<size_t>(capacity) <= text.capacity()) return;
  auto& raw = reinterpret_cast<TF_TString&>(text);
  char* const owned = text.type() == tstring::LARGE ? raw.u.large.ptr : nullptr;
  char* const bytes = static_cast<char*>(std::realloc(owned, room + 1));
  if (bytes == nullptr) throw std::bad_alloc();
  if (owned == nullptr) std::memcpy(bytes, text.data(), size);
  bytes[size] = 0;
  raw.u.large = {TF_TString_ToInternalSizeT(size, TF_TSTR_LARGE), room, bytes};
}

char* ResizeString(tstring& text, int64_t size) {
  ReserveString(text, size);
  text.resize_uninitialized(size);
  return text.mdata();
}

void SetString(tstring& text, std::string_view contents) {
  contents.copy(ResizeString(text, contents.size()), contents.size());
}

Dims DimsOf(const Tensor& tensor) {
  const auto sizes = tensor.shape().dim_sizes();
  return Dims(sizes.begin(), sizes.end());
}

Status CheckRank(const Tensor& tensor, int rank, std::string_view name) {
  return tensor.dims() == rank ? Status() : CheckRankIs(DimsOf(tensor), rank, name);
}

Result<Bytes> ScalarString(OpKernelContext* context, const char* name) {
  const Tensor& input = Input(context, name);
  TE_RETURN_IF_ERROR(CheckRank(input, 0, name));
  return BytesOf(Values<tstring>(input)[0]);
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
  PreferLargePages(tensor->data(), count * item_size);
  return tensor;
}

// TensorFlow finds only shapes by name, and inputs may share one, so each is marked in turn.
int InputNumber(InferenceContext* context, const char* name) {
  const ShapeHandle mark = context->UnknownShape();
  for (int number = 0;; ++number) {
    const ShapeHandle shape = context->input(number);
    context->SetInput(number, mark);
    const bool found = ShapesOf(context, name).at(0).SameHandle(mark);
    context->SetInput(number, shape);
    if (found) return number;
  }
}

PartialShape InputShape(InferenceContext* context, const char* name) {
  const std::vector<ShapeHandle> shapes = ShapesOf(context, name);
  return shapes.empty() ? std::nullopt : DimsOf(context, shapes[0]);
}

const Tensor* InputValue(InferenceContext* context, const char* name) {
  return context->input_tensor(InputNumber(context, name));
}

Status CheckInputRank(InferenceContext* context, const char* name, int rank) {
  TE_RETURN_IF_ERROR(HasInput(context, name).status());
  const PartialShape shape = InputShape(context, name);
  return shape ? CheckRankIs(*shape, rank, name) : Status();
}

Result<bool> HasInput(InferenceContext* context, const char* name) {
  const int64_t count = ShapesOf(context, name).size();
  TE_RETURN_IF_ERROR(CheckAtMostOne(count, name));
  return count == 1;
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

}  // namespace tf_entropy
