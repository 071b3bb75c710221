#include <complex>

#include "kernels/base/pages.h"
#include "kernels/indexing/array_copy.h"
#include "kernels/tensor/strided_copy.h"
#include "tf_ops/base/op_support.h"
#include "tf_ops/indexing/subscript.h"

namespace tf_entropy {

Writer SetterOf(tensorflow::DataType type) { return Overwriting(tensorflow::DataTypeSize(type)); }

Writer AdderOf(tensorflow::DataType type) {
  if (type == tensorflow::DT_BOOL) return Adding<bool>();
  if (type == tensorflow::DT_FLOAT8_E4M3FN) return Adding<tensorflow::float8_e4m3fn>();
  if (type == tensorflow::DT_FLOAT8_E5M2) return Adding<tensorflow::float8_e5m2>();
  if (type == tensorflow::DT_HALF) return Adding<Eigen::half>();
  if (type == tensorflow::DT_BFLOAT16) return Adding<tensorflow::bfloat16>();
  if (type == tensorflow::DT_FLOAT) return Adding<float>();
  if (type == tensorflow::DT_DOUBLE) return Adding<double>();
  if (type == tensorflow::DT_COMPLEX64) return Adding<std::complex<float>>();
  if (type == tensorflow::DT_COMPLEX128) return Adding<std::complex<double>>();
  return AddingIntegers(tensorflow::DataTypeSize(type));
}

namespace {

// An op's definition cannot list the float8 types, so its kernels check the type instead.
constexpr char kElementTypes[] = "T: type";

Status CheckElementType(const Tensor& x) {
  if (DTypeOf(x.dtype()) <= DType::kComplex128) return {};
  return InvalidArgument("x must hold numbers or bools, not ",
                         tensorflow::DataTypeString(x.dtype()));
}

IndexArray ArrayOf(const Tensor& tensor) {
  return {DTypeOf(tensor.dtype()), DimsOf(tensor), tensor.data()};
}

// The shape of the slice, for a subscript that holds arrays.
Result<PartialShape> InferPicks(InferenceContext* context, const PartialShape& shape) {
  TE_ASSIGN_OR_RETURN(const std::optional<Subscript> slice, InferSubscript(context));
  if (!slice || !shape) return PartialShape();
  ArraySubscript subscript{*slice, 0, {}};
  std::vector<tensorflow::DataType> types;
  TE_RETURN_IF_ERROR(FromTf(context->GetAttr("array_mask", &subscript.array_mask)));
  TE_RETURN_IF_ERROR(FromTf(context->GetAttr("Tarrays", &types)));
  int input = context->num_inputs() - types.size();  // They come last.
  for (const tensorflow::DataType type : types) {
    const PartialShape array_shape = InputShape(context, input);
    if (!array_shape) return PartialShape();
    subscript.arrays.push_back({DTypeOf(type), *array_shape, std::nullopt});
    if (const Tensor* known = context->input_tensor(input++))
      subscript.arrays.back() = ArrayOf(*known);
  }
  TE_ASSIGN_OR_RETURN(const ResolvedPicks picks, ResolvePicks(*shape, subscript));
  return PartialShape(picks.output_shape);
}

using SliceRule = Result<PartialShape> (*)(InferenceContext*, const PartialShape&);

template <SliceRule Infer>
Status InferGet(InferenceContext* context) {
  TE_ASSIGN_OR_RETURN(const PartialShape slice, Infer(context, InputShape(context, "x")));
  SetOutputShape(context, 0, slice);
  return {};
}

template <SliceRule Infer>
Status InferUpdate(InferenceContext* context) {
  TE_ASSIGN_OR_RETURN(const PartialShape slice, Infer(context, InputShape(context, "x")));
  context->set_output(0, context->input(InputNumber(context, "x")));
  return InferAssignment(context, slice);
}

REGISTER_OP("TfEntropy>SliceGet")
    .Input("x: T")
    .TE_SUBSCRIPT_ARGUMENTS()
    .Output("y: T")
    .Attr(kElementTypes)
    .SetShapeFn(ShapeFn<InferGet<InferSlice>>)
    .Doc("`x[key]` at any rank, with the key given as `tf.strided_slice` takes it.");

REGISTER_OP("TfEntropy>SliceSet")
    .Input("x: T")
    .TE_SUBSCRIPT_ARGUMENTS()
    .Input("value: T")
    .Output("y: T")
    .Attr(kElementTypes)
    .SetShapeFn(ShapeFn<InferUpdate<InferSlice>>)
    .Doc("`x` as it would be after NumPy's `x[key] = value`. `value` broadcasts to the slice.");

REGISTER_OP("TfEntropy>SliceAdd")
    .Input("x: T")
    .TE_SUBSCRIPT_ARGUMENTS()
    .Input("value: T")
    .Output("y: T")
    .Attr(kElementTypes)
    .SetShapeFn(ShapeFn<InferUpdate<InferSlice>>)
    .Doc("`x` as it would be after NumPy's `x[key] += value`: integers wrap, and bools are or-ed.");

// Continues a REGISTER_OP, after its other inputs.
#define TE_ARRAYS_ARGUMENTS() \
  Input("arrays: Tarrays").Attr("Tarrays: list({bool, int32, int64})").Attr("array_mask: int")

REGISTER_OP("TfEntropy>IndexedGet")
    .Input("x: T")
    .TE_SUBSCRIPT_ARGUMENTS()
    .TE_ARRAYS_ARGUMENTS()
    .Output("y: T")
    .Attr(kElementTypes)
    .SetShapeFn(ShapeFn<InferGet<InferPicks>>)
    .Doc("NumPy's `x[key]`, where `arrays` stand at the key's positions that `array_mask` marks.");

REGISTER_OP("TfEntropy>IndexedSet")
    .Input("x: T")
    .TE_SUBSCRIPT_ARGUMENTS()
    .Input("value: T")
    .TE_ARRAYS_ARGUMENTS()
    .Output("y: T")
    .Attr(kElementTypes)
    .SetShapeFn(ShapeFn<InferUpdate<InferPicks>>)
    .Doc("`x` after `x[key] = value`, for a key with arrays. A repeated position keeps the last.");

REGISTER_OP("TfEntropy>IndexedAdd")
    .Input("x: T")
    .TE_SUBSCRIPT_ARGUMENTS()
    .Input("value: T")
    .TE_ARRAYS_ARGUMENTS()
    .Output("y: T")
    .Attr(kElementTypes)
    .SetShapeFn(ShapeFn<InferUpdate<InferPicks>>)
    .Doc("`x` as it would be after `np.add.at(x, key, value)`, for a key with arrays.");

// Makes the output share the buffer of `source`, which has as many elements as `dims`.
Status ShareAsOutput(OpKernelContext* context, const Tensor& source, const Dims& dims) {
  tensorflow::TensorShape shape;
  TE_RETURN_IF_ERROR(FromTf(tensorflow::TensorShape::BuildTensorShape(dims, &shape)));
  Tensor output;
  TE_RETURN_IF_ERROR(FromTf(output.BitcastFrom(source, source.dtype(), shape)));
  context->set_output(0, std::move(output));
  return {};
}

// The buffer of the input `x` if nothing else needs it, or else a new one.
Result<Tensor*> OutputInPlaceOf(OpKernelContext* context, const Tensor& x) {
  Tensor* y = nullptr;
  TE_RETURN_IF_ERROR(FromTf(context->forward_input_or_allocate_output({0}, 0, x.shape(), &y)));
  if (y->data() != x.data()) PreferLargePages(y->data(), y->TotalBytes());
  return y;
}

class SliceGetOp : public SliceOp {
 public:
  using SliceOp::SliceOp;

  Status Run(OpKernelContext* context) override {
    const Tensor& x = Input(context, "x");
    TE_RETURN_IF_ERROR(CheckElementType(x));
    TE_ASSIGN_OR_RETURN(const ResolvedSlice slice, Resolve(context, DimsOf(x)));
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

template <Writer (*WriterOf)(tensorflow::DataType)>
class SliceUpdateOp : public SliceOp {
 public:
  using SliceOp::SliceOp;

  Status Run(OpKernelContext* context) override {
    const Tensor& x = Input(context, "x");
    TE_RETURN_IF_ERROR(CheckElementType(x));
    const Tensor& value = Input(context, "value");
    const Writer writer = WriterOf(x.dtype());
    TE_ASSIGN_OR_RETURN(const ResolvedSlice slice, Resolve(context, DimsOf(x)));
    TE_ASSIGN_OR_RETURN(const Dims value_shape, AlignValue(slice, DimsOf(value)));
    if (NumElements(slice.dense_shape) == 0) return ShareAsOutput(context, x, slice.input_shape);
    if (slice.is_identity && writer.overwrites && value_shape == slice.input_shape) {
      return ShareAsOutput(context, value, slice.input_shape);
    }
    TE_ASSIGN_OR_RETURN(Tensor * y, OutputInPlaceOf(context, x));
    UpdateSlice(slice, x.data(), View::Dense(DTypeOf(x.dtype()), value.data(), value_shape), writer,
                y->data(), PoolOf(context));
    return {};
  }
};

// A kernel whose subscript holds arrays.
class IndexedOp : public SliceOp {
 public:
  explicit IndexedOp(OpKernelConstruction* context)
      : SliceOp(context), array_mask_(Attr<int64_t>(context, "array_mask")) {}

 protected:
  Result<ResolvedPicks> Pick(OpKernelContext* context, const Tensor& x) const {
    TE_ASSIGN_OR_RETURN(Subscript slice, ReadSubscript(context));
    ArraySubscript subscript{std::move(slice), array_mask_, {}};
    tensorflow::OpInputList arrays;
    TE_RETURN_IF_ERROR(FromTf(context->input_list("arrays", &arrays)));
    for (const Tensor& array : arrays) subscript.arrays.push_back(ArrayOf(array));
    return ResolvePicks(DimsOf(x), subscript);
  }

 private:
  const int64_t array_mask_;
};

class IndexedGetOp : public IndexedOp {
 public:
  using IndexedOp::IndexedOp;

  Status Run(OpKernelContext* context) override {
    const Tensor& x = Input(context, "x");
    TE_RETURN_IF_ERROR(CheckElementType(x));
    TE_ASSIGN_OR_RETURN(const ResolvedPicks picks, Pick(context, x));
    TE_ASSIGN_OR_RETURN(Tensor * y, AllocateOutput(context, 0, picks.output_shape));
    ReadPicks(picks, DTypeOf(x.dtype()), x.data(), y->data(), PoolOf(context));
    return {};
  }
};

template <Writer (*WriterOf)(tensorflow::DataType)>
class IndexedUpdateOp : public IndexedOp {
 public:
  using IndexedOp::IndexedOp;

  Status Run(OpKernelContext* context) override {
    const Tensor& x = Input(context, "x");
    TE_RETURN_IF_ERROR(CheckElementType(x));
    const View value = ViewOf(Input(context, "value"));
    TE_ASSIGN_OR_RETURN(const ResolvedPicks picks, Pick(context, x));
    TE_RETURN_IF_ERROR(CheckAssignable(value.shape, picks.output_shape));
    TE_ASSIGN_OR_RETURN(Tensor * y, OutputInPlaceOf(context, x));
    UpdatePicks(picks, x.data(), value, WriterOf(x.dtype()), y->data(), PoolOf(context));
    return {};
  }
};

REGISTER_KERNEL_BUILDER(Name("TfEntropy>SliceGet").Device(tensorflow::DEVICE_CPU), SliceGetOp);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>SliceSet").Device(tensorflow::DEVICE_CPU),
                        SliceUpdateOp<SetterOf>);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>SliceAdd").Device(tensorflow::DEVICE_CPU),
                        SliceUpdateOp<AdderOf>);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>IndexedGet").Device(tensorflow::DEVICE_CPU), IndexedGetOp);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>IndexedSet").Device(tensorflow::DEVICE_CPU),
                        IndexedUpdateOp<SetterOf>);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>IndexedAdd").Device(tensorflow::DEVICE_CPU),
                        IndexedUpdateOp<AdderOf>);

}  // namespace
}  // namespace tf_entropy
