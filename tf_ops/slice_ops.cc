#include <complex>

#include "kernels/tensor/strided_copy.h"
#include "tf_ops/op_support.h"
#include "tf_ops/slice_key.h"

namespace tf_entropy {
namespace {

constexpr char kElementTypes[] =
    "T: {bool, int8, uint8, int16, uint16, int32, uint32, int64, uint64, half, bfloat16, float, "
    "double, complex64, complex128}";

Status InferGet(InferenceContext* context) {
  TE_ASSIGN_OR_RETURN(const auto slice, InferSlice(context, 1, InputShape(context, 0)));
  SetOutputShape(context, 0, slice ? PartialShape(slice->output_shape) : std::nullopt);
  return {};
}

Status InferUpdate(InferenceContext* context) {
  TE_ASSIGN_OR_RETURN(const auto slice, InferSlice(context, 1, InputShape(context, 0)));
  context->set_output(0, context->input(0));
  return InferAssignment(context, 4, slice);
}

REGISTER_OP("TfEntropy>SliceGet")
    .Input("x: T")
    .TE_SLICE_KEY_ARGUMENTS()
    .Output("y: T")
    .Attr(kElementTypes)
    .SetShapeFn(ShapeFn<InferGet>)
    .Doc("`x[key]` at any rank, with the key given as `tf.strided_slice` takes it.");

REGISTER_OP("TfEntropy>SliceSet")
    .Input("x: T")
    .TE_SLICE_KEY_ARGUMENTS()
    .Input("value: T")
    .Output("y: T")
    .Attr(kElementTypes)
    .SetShapeFn(ShapeFn<InferUpdate>)
    .Doc("`x` as it would be after NumPy's `x[key] = value`. `value` broadcasts to the slice.");

REGISTER_OP("TfEntropy>SliceAdd")
    .Input("x: T")
    .TE_SLICE_KEY_ARGUMENTS()
    .Input("value: T")
    .Output("y: T")
    .Attr(kElementTypes)
    .SetShapeFn(ShapeFn<InferUpdate>)
    .Doc("`x` as it would be after NumPy's `x[key] += value`: integers wrap, and bools are or-ed.");

// Makes the output share the buffer of `source`, which has as many elements as `dims`.
Status ShareAsOutput(OpKernelContext* context, const Tensor& source, const Dims& dims) {
  tensorflow::TensorShape shape;
  TE_RETURN_IF_ERROR(FromTf(tensorflow::TensorShape::BuildTensorShape(dims, &shape)));
  Tensor output;
  TE_RETURN_IF_ERROR(FromTf(output.BitcastFrom(source, source.dtype(), shape)));
  context->set_output(0, std::move(output));
  return {};
}

class SliceGetOp : public SliceOp {
 public:
  using SliceOp::SliceOp;

  Status Run(OpKernelContext* context) override {
    const Tensor& x = context->input(0);
    TE_ASSIGN_OR_RETURN(const ResolvedSlice slice, Resolve(context, 1, DimsOf(x)));
    if (slice.is_identity) return ShareAsOutput(context, x, slice.output_shape);
    // A few rows are copied instead: sharing would keep the next update from reusing `x`.
    if (slice.cuts_first_axis_only && slice.dense_shape[0] > x.dim_size(0) / 2) {
      const Tensor rows = x.Slice(*slice.begin[0], *slice.end[0]);
      if (rows.IsAligned()) return ShareAsOutput(context, rows, slice.output_shape);
    }
    TE_ASSIGN_OR_RETURN(Tensor * y, AllocateOutput(context, 0, slice.output_shape));
    WriteView(View::Dense(DTypeOf(x.dtype()), y->data(), slice.dense_shape),
              SliceView(ViewOf(x), slice), Overwriting(tensorflow::DataTypeSize(x.dtype())),
              PoolOf(context));
    return {};
  }
};

Writer SetterOf(tensorflow::DataType type) { return Overwriting(tensorflow::DataTypeSize(type)); }

Writer AdderOf(tensorflow::DataType type) {
  if (type == tensorflow::DT_BOOL) return Adding<bool>();
  if (type == tensorflow::DT_HALF) return Adding<Eigen::half>();
  if (type == tensorflow::DT_BFLOAT16) return Adding<tensorflow::bfloat16>();
  if (type == tensorflow::DT_FLOAT) return Adding<float>();
  if (type == tensorflow::DT_DOUBLE) return Adding<double>();
  if (type == tensorflow::DT_COMPLEX64) return Adding<std::complex<float>>();
  if (type == tensorflow::DT_COMPLEX128) return Adding<std::complex<double>>();
  return AddingIntegers(tensorflow::DataTypeSize(type));
}

template <Writer (*WriterOf)(tensorflow::DataType)>
class SliceUpdateOp : public SliceOp {
 public:
  using SliceOp::SliceOp;

  Status Run(OpKernelContext* context) override {
    const Tensor& x = context->input(0);
    const Tensor& value = context->input(4);
    const Writer writer = WriterOf(x.dtype());
    TE_ASSIGN_OR_RETURN(const ResolvedSlice slice, Resolve(context, 1, DimsOf(x)));
    TE_ASSIGN_OR_RETURN(const Dims value_shape, AlignValue(slice, DimsOf(value)));
    if (NumElements(slice.dense_shape) == 0) return ShareAsOutput(context, x, slice.input_shape);
    if (slice.is_identity && writer.overwrites && value_shape == slice.input_shape) {
      return ShareAsOutput(context, value, slice.input_shape);
    }
    Tensor* y = nullptr;
    TE_RETURN_IF_ERROR(FromTf(context->forward_input_or_allocate_output({0}, 0, x.shape(), &y)));
    UpdateSlice(slice, x.data(), View::Dense(DTypeOf(x.dtype()), value.data(), value_shape), writer,
                y->data(), PoolOf(context));
    return {};
  }
};

REGISTER_KERNEL_BUILDER(Name("TfEntropy>SliceGet").Device(tensorflow::DEVICE_CPU), SliceGetOp);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>SliceSet").Device(tensorflow::DEVICE_CPU),
                        SliceUpdateOp<SetterOf>);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>SliceAdd").Device(tensorflow::DEVICE_CPU),
                        SliceUpdateOp<AdderOf>);

}  // namespace
}  // namespace tf_entropy
