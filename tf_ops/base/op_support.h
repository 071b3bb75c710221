// What every op file needs to pass between TensorFlow and kernels/.

#ifndef TF_ENTROPY_TF_OPS_BASE_OP_SUPPORT_H_
#define TF_ENTROPY_TF_OPS_BASE_OP_SUPPORT_H_

#include "kernels/base/executor.h"
#include "kernels/base/span.h"
#include "kernels/base/status.h"
#include "kernels/tensor/view.h"
#include "tf_ops/tensorflow.h"

namespace tf_entropy {

using tensorflow::OpKernelConstruction;
using tensorflow::OpKernelContext;
using tensorflow::Tensor;
using tensorflow::tstring;
using tensorflow::shape_inference::InferenceContext;
using tensorflow::shape_inference::ShapeHandle;

absl::Status ToTf(const Status& status);
Status FromTf(const absl::Status& status);

// The base of every kernel. Run has IEEE arithmetic, and running out of memory in it is an error
// rather than an abort.
class Op : public tensorflow::OpKernel {
 public:
  explicit Op(OpKernelConstruction* context) : OpKernel(context) {}
  void Compute(OpKernelContext* context) final;

 protected:
  virtual Status Run(OpKernelContext* context) = 0;
};

// From an InferenceContext or an OpKernelConstruction.
template <typename T, typename Context>
Result<T> AttrOf(Context* context, const char* name) {
  T value{};
  TE_RETURN_IF_ERROR(FromTf(context->GetAttr(name, &value)));
  return value;
}

// Reads an attr in a constructor. A failure fails the construction.
template <typename T>
T Attr(OpKernelConstruction* context, const char* name) {
  T value{};
  const absl::Status status = context->GetAttr(name, &value);
  if (!status.ok()) context->CtxFailure(status);
  return value;
}

Executor PoolOf(OpKernelContext* context);

// Inputs go by the names of their REGISTER_OP. An optional one is a list of one tensor or none, and
// is null if absent.
const Tensor& Input(OpKernelContext* context, const char* name);
Result<const Tensor*> OptionalInput(OpKernelContext* context, const char* name);

Dims DimsOf(const Tensor& tensor);

// For the types that DType has.
DType DTypeOf(tensorflow::DataType type);
View ViewOf(const Tensor& tensor);

// T must have the layout of the tensor's type. Unlike Tensor::flat, these accept the unaligned
// tensors that slicing makes.
template <typename T>
Span<const T> Values(const Tensor& tensor) {
  return {static_cast<const T*>(tensor.data()), tensor.NumElements()};
}

template <typename T>
Span<T> MutableValues(Tensor& tensor) {
  return {static_cast<T*>(tensor.data()), tensor.NumElements()};
}

inline Bytes BytesOf(const tstring& text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), static_cast<int64_t>(text.size())};
}

// The only safe ways to lengthen a tstring, whose own methods write through a failed malloc. These
// throw std::bad_alloc.
void ReserveString(tstring& text, int64_t capacity);
char* ResizeString(tstring& text, int64_t size);
void SetString(tstring& text, std::string_view contents);

Status CheckRank(const Tensor& tensor, int rank, std::string_view name);

// The bytes of an input that must be one string.
Result<Bytes> ScalarString(OpKernelContext* context, const char* name);

// Reads an int32 or int64 vector.
Result<Dims> IntegerVector(const Tensor& tensor, std::string_view name);

// Fails at once on a shape that is invalid or larger than the machine's memory.
Result<Tensor*> AllocateOutput(OpKernelContext* context, int index, const Dims& dims);

template <typename T>
Result<Span<T>> Output(OpKernelContext* context, int index, const Dims& dims) {
  TE_ASSIGN_OR_RETURN(Tensor * tensor, AllocateOutput(context, index, dims));
  return MutableValues<T>(*tensor);
}

// For shape functions. InputNumber serves where the functions below, or TensorFlow's, want one.
int InputNumber(InferenceContext* context, const char* name);
PartialShape InputShape(InferenceContext* context, const char* name);
// Null unless the value is known when tracing.
const Tensor* InputValue(InferenceContext* context, const char* name);
// Passes an input of unknown rank, and an optional one that is absent.
Status CheckInputRank(InferenceContext* context, const char* name, int rank);
// Whether an optional input is present. InputShape of an absent one is unknown.
Result<bool> HasInput(InferenceContext* context, const char* name);

// For the tensors of a list, which share a name.
PartialShape InputShape(InferenceContext* context, int index);
// As much as is known of the shape that a vector input holds.
Result<PartialShape> ShapeFromInputValue(InferenceContext* context, int index);
void SetOutputShape(InferenceContext* context, int index, const PartialShape& shape);

// REGISTER_OP(...).SetShapeFn(ShapeFn<InferSomething>)
template <Status (*Infer)(InferenceContext*)>
absl::Status ShapeFn(InferenceContext* context) {
  return ToTf(Infer(context));
}

}  // namespace tf_entropy

#endif  // TF_ENTROPY_TF_OPS_BASE_OP_SUPPORT_H_
