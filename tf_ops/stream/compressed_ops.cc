#include "kernels/stream/random_access.h"
#include "kernels/tensor/broadcast.h"
#include "tf_ops/indexing/subscript.h"
#include "tf_ops/stream/stream_support.h"

namespace tf_entropy {
namespace {

// Ends the inputs of each op here, whose first is `data`.
#define TE_COMPRESSED_ARGUMENTS()                    \
  TE_OPTIONAL_TABLES()                               \
      .TE_OPTIONAL_INDEXES()                         \
      .TE_OPTIONAL_BASE()                            \
      .Attr("dtype: type")                           \
      .Attr("shape: shape = { unknown_rank: true }") \
      .Attr("max_elements: int >= 0 = 1073741824")

#define TE_COMPRESSED_DOC                                                                \
  "\n\nDecodes and verifies only the chunks that it touches. Each list input holds one " \
  "tensor or none.\n\n"                                                                  \
  "shape: What is known of the stream's shape. It is checked.\n"                         \
  "max_elements: The most values that one call may decode or return.\n"

PartialShape FromTfShape(const tensorflow::PartialTensorShape& shape) {
  if (shape.unknown_rank()) return std::nullopt;
  const auto sizes = shape.dim_sizes();
  return Dims(sizes.begin(), sizes.end());
}

int RankOfData(tensorflow::DataType type) { return type == tensorflow::DT_STRING ? 0 : 1; }

// The attr `shape`, once the inputs have been checked against it.
Result<PartialShape> InferStreamShape(InferenceContext* context, int data_rank = 0) {
  TE_RETURN_IF_ERROR(CheckInputRank(context, "data", data_rank));
  TE_RETURN_IF_ERROR(CheckInputRank(context, "tables", 0));
  tensorflow::PartialTensorShape attr;
  TE_RETURN_IF_ERROR(FromTf(context->GetAttr("shape", &attr)));
  const PartialShape shape = FromTfShape(attr);
  TE_RETURN_IF_ERROR(CheckOperandShape(InputShape(context, "indexes"), "indexes", shape, "values"));
  return shape;
}

Status InferGet(InferenceContext* context) {
  TE_ASSIGN_OR_RETURN(const PartialShape shape, InferStreamShape(context));
  TE_ASSIGN_OR_RETURN(const PartialShape slice, InferSlice(context, shape));
  SetOutputShape(context, 0, slice);
  return {};
}

Status InferUpdate(InferenceContext* context) {
  TE_ASSIGN_OR_RETURN(const PartialShape shape, InferStreamShape(context));
  TE_ASSIGN_OR_RETURN(const PartialShape slice, InferSlice(context, shape));
  context->set_output(0, context->Scalar());
  return InferAssignment(context, slice);
}

Status InferGather(InferenceContext* context) {
  tensorflow::DataType data_type = tensorflow::DT_STRING;
  TE_RETURN_IF_ERROR(FromTf(context->GetAttr("Tdata", &data_type)));
  TE_ASSIGN_OR_RETURN(const PartialShape shape, InferStreamShape(context, RankOfData(data_type)));
  const PartialShape rows = InputShape(context, "rows");
  PartialShape gathered;
  if (shape && rows) {
    TE_ASSIGN_OR_RETURN(gathered, GatheredShape(*shape, *rows));
  }
  SetOutputShape(context, 0, gathered);
  return {};
}

REGISTER_OP("TfEntropy>CompressedGet")
    .Input("data: string")
    .TE_SUBSCRIPT_ARGUMENTS()
    .TE_COMPRESSED_ARGUMENTS()
    .Output("values: dtype")
    .SetShapeFn(ShapeFn<InferGet>)
    .Doc("SliceGet on the tensor that a stream holds." TE_COMPRESSED_DOC);

REGISTER_OP("TfEntropy>CompressedSet")
    .Input("data: string")
    .TE_SUBSCRIPT_ARGUMENTS()
    .Input("value: dtype")
    .TE_COMPRESSED_ARGUMENTS()
    .Output("updated: string")
    .SetShapeFn(ShapeFn<InferUpdate>)
    .Doc(
        "The stream of what SliceSet gives, in the same type, model and "
        "chunks." TE_COMPRESSED_DOC);

REGISTER_OP("TfEntropy>CompressedAdd")
    .Input("data: string")
    .TE_SUBSCRIPT_ARGUMENTS()
    .Input("value: dtype")
    .TE_COMPRESSED_ARGUMENTS()
    .Output("updated: string")
    .SetShapeFn(ShapeFn<InferUpdate>)
    .Doc(
        "The stream of what SliceAdd gives, in the same type, model and "
        "chunks." TE_COMPRESSED_DOC);

REGISTER_OP("TfEntropy>CompressedGather")
    .Input("data: Tdata")
    .Input("rows: Trows")
    .TE_COMPRESSED_ARGUMENTS()
    .Output("values: dtype")
    .Attr("Tdata: {string, uint8}")
    .Attr("Trows: " TE_INTEGER_TYPES)
    .SetShapeFn(ShapeFn<InferGather>)
    .Doc("`tf.gather` along the first axis of the tensor that a stream holds." TE_COMPRESSED_DOC
         "data: A scalar string, or a vector of its bytes.\n");

// The attrs that say how to open the stream.
class Opener {
 public:
  explicit Opener(OpKernelConstruction* context)
      : type_(Attr<tensorflow::DataType>(context, "dtype")),
        shape_(Attr<tensorflow::PartialTensorShape>(context, "shape")),
        max_elements_(Attr<int64_t>(context, "max_elements")) {}

  Result<CompressedTensor> Open(OpKernelContext* context) const {
    const Tensor& data = Input(context, "data");
    TE_RETURN_IF_ERROR(CheckValueType(type_, "dtype"));
    TE_RETURN_IF_ERROR(CheckRank(data, RankOfData(data.dtype()), "data"));
    const Bytes stream =
        data.dims() == 0 ? BytesOf(Values<tstring>(data)[0]) : Values<uint8_t>(data);
    TE_ASSIGN_OR_RETURN(const auto tables, OptionalTables(context));
    TE_ASSIGN_OR_RETURN(const OptionalView indexes, OptionalInputView(context, "indexes"));
    TE_ASSIGN_OR_RETURN(const OptionalView base, OptionalBase(context));
    Result<CompressedTensor> tensor = CompressedTensor::Open(
        stream, {tables, &CarriedCodebooks()}, indexes, DTypeOf(type_), max_elements_, base);
    TE_RETURN_IF_ERROR(WithAdvice(tensor.status()));
    TE_RETURN_IF_ERROR(CheckStreamShape(tensor->shape(), FromTfShape(shape_)));
    return tensor;
  }

 private:
  const tensorflow::DataType type_;
  const tensorflow::PartialTensorShape shape_;
  const int64_t max_elements_;
};

CompressedTensor::Allocator OutputOf(OpKernelContext* context) {
  return [context](const Dims& shape) -> Result<void*> {
    TE_ASSIGN_OR_RETURN(Tensor * output, AllocateOutput(context, 0, shape));
    return output->data();
  };
}

class CompressedGetOp : public SliceOp {
 public:
  explicit CompressedGetOp(OpKernelConstruction* context) : SliceOp(context), opener_(context) {}

  Status Run(OpKernelContext* context) override {
    TE_ASSIGN_OR_RETURN(const CompressedTensor tensor, opener_.Open(context));
    TE_ASSIGN_OR_RETURN(const ResolvedSlice slice, Resolve(context, tensor.shape()));
    return tensor.Read(slice, OutputOf(context), PoolOf(context));
  }

 private:
  const Opener opener_;
};

template <Writer (*WriterOf)(tensorflow::DataType)>
class CompressedUpdateOp : public SliceOp {
 public:
  explicit CompressedUpdateOp(OpKernelConstruction* context) : SliceOp(context), opener_(context) {}

  Status Run(OpKernelContext* context) override {
    const Tensor& value = Input(context, "value");
    TE_ASSIGN_OR_RETURN(const CompressedTensor tensor, opener_.Open(context));
    TE_ASSIGN_OR_RETURN(const ResolvedSlice slice, Resolve(context, tensor.shape()));
    TE_ASSIGN_OR_RETURN(const Dims value_shape, AlignValue(slice, DimsOf(value)));
    TE_ASSIGN_OR_RETURN(const StringAllocator allocate, OutputString(context));
    const Writer writer = WriterOf(value.dtype());
    return tensor.Update(slice, value.data(), value_shape, writer, allocate, PoolOf(context));
  }

 private:
  const Opener opener_;
};

class CompressedGatherOp : public Op {
 public:
  explicit CompressedGatherOp(OpKernelConstruction* context) : Op(context), opener_(context) {}

  Status Run(OpKernelContext* context) override {
    TE_ASSIGN_OR_RETURN(const CompressedTensor tensor, opener_.Open(context));
    return tensor.Gather(ViewOf(Input(context, "rows")), OutputOf(context), PoolOf(context));
  }

 private:
  const Opener opener_;
};

REGISTER_KERNEL_BUILDER(Name("TfEntropy>CompressedGet").Device(tensorflow::DEVICE_CPU),
                        CompressedGetOp);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>CompressedSet").Device(tensorflow::DEVICE_CPU),
                        CompressedUpdateOp<SetterOf>);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>CompressedAdd").Device(tensorflow::DEVICE_CPU),
                        CompressedUpdateOp<AdderOf>);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>CompressedGather").Device(tensorflow::DEVICE_CPU),
                        CompressedGatherOp);

}  // namespace
}  // namespace tf_entropy
