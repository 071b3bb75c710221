// The ops that tensorflow-compression's entropy models export. Saved graphs fix every name here.

#include <memory>
#include <mutex>

#include "kernels/compat/coder_batch.h"
#include "tf_ops/compat/compat_support.h"

namespace tf_entropy::compat {
namespace {

using tensorflow::Variant;

// The coders behind a handle, and the tensors that they point into.
template <typename Batch>
struct Coders {
  Coders(Batch batch, const Tensor& lookup, const Tensor& streams)
      : batch(std::move(batch)), lookup(lookup), streams(streams) {}

  std::mutex mutex;
  Batch batch;
  const Tensor lookup;
  Tensor streams;
  const char* closed_because = nullptr;
};

// The first element of a handle tensor; the others are empty. An empty batch has no element to
// hold one, and needs none.
template <typename Batch>
struct Handle {
  static constexpr bool kEncodes = std::is_same_v<Batch, EncoderBatch>;

  std::shared_ptr<Coders<Batch>> coders;

  std::string TypeName() const { return kEncodes ? "TfEntropy>Encoders" : "TfEntropy>Decoders"; }
  // Handles are never stored.
  void Encode(tensorflow::VariantTensorData*) const {}
  bool Decode(const tensorflow::VariantTensorData&) { return false; }
};

template <typename Batch>
void OpenHandle(Span<Variant> handle, Batch batch, const Tensor& lookup, const Tensor& streams) {
  if (handle.empty()) return;
  handle[0] = Handle<Batch>{std::make_shared<Coders<Batch>>(std::move(batch), lookup, streams)};
}

// Returns use(coders) for the input `handle`. If that fails, the handle is closed.
template <typename Batch, typename Use>
Status WithCoders(OpKernelContext* context, const Use& use) {
  const Span<const Variant> elements = Values<Variant>(Input(context, "handle"));
  if (elements.empty()) return {};
  const auto* handle = elements[0].get<Handle<Batch>>();
  if (handle == nullptr || !handle->coders || handle->coders->batch.size() != elements.size()) {
    return InvalidArgument("handle must be a whole handle that comes from ",
                           Handle<Batch>::kEncodes ? "CreateRangeEncoder" : "CreateRangeDecoder");
  }
  Coders<Batch>& coders = *handle->coders;
  const std::lock_guard<std::mutex> lock(coders.mutex);
  if (coders.closed_because != nullptr) {
    return InvalidArgument("handle cannot be used again, since ", coders.closed_because);
  }
  // Set beforehand, so that running out of memory closes the handle too.
  coders.closed_because = "an earlier op failed on it";
  TE_ASSIGN_OR_RETURN(coders.closed_because, use(coders));
  return {};
}

// What `use` returns on success: why the handle is now closed, if it is.
using WhyClosed = Result<const char*>;
constexpr const char* kStillOpen = nullptr;

Status InferCreateEncoder(InferenceContext* context) {
  TE_ASSIGN_OR_RETURN(const PartialShape shape, ShapeArgument(context));
  SetOutputShape(context, 0, shape);
  return CheckLookupShape(InputShape(context, "lookup"));
}

Status InferCreateDecoder(InferenceContext* context) {
  context->set_output(0, context->input(InputNumber(context, "encoded")));
  return CheckLookupShape(InputShape(context, "lookup"));
}

// The Index ops have one input more than the Channel ops.
template <typename Context>
bool HasIndex(Context* context) {
  return context->num_inputs() == 3;
}

Status InferEncode(InferenceContext* context) {
  context->set_output(0, context->input(InputNumber(context, "handle")));
  const PartialShape value = InputShape(context, "value");
  TE_RETURN_IF_ERROR(CheckBeginsWithHandle(InputShape(context, "handle"), value, "value"));
  return HasIndex(context) ? CheckIndexShape(InputShape(context, "index"), value, "value")
                           : Status();
}

Status InferDecode(InferenceContext* context) {
  context->set_output(0, context->input(InputNumber(context, "handle")));
  TE_ASSIGN_OR_RETURN(const PartialShape shape, ShapeArgument(context));
  TE_ASSIGN_OR_RETURN(const PartialShape decoded,
                      DecodedShape(InputShape(context, "handle"), shape));
  SetOutputShape(context, 1, decoded);
  return HasIndex(context) ? CheckIndexShape(InputShape(context, "index"), decoded, "decoded")
                           : Status();
}

REGISTER_OP("CreateRangeEncoder")
    .Input("shape: int32")
    .Input("lookup: int32")
    .Output("handle: variant")
    .SetIsStateful()
    .SetShapeFn(ShapeFn<InferCreateEncoder>)
    .Doc("Starts one range encoder for each element of `shape`, with the tables in `lookup`.");

REGISTER_OP("EntropyEncodeChannel")
    .Input("handle: variant")
    .Input("value: Tvalue")
    .Output("aliased_handle: variant")
    .Attr("Tvalue: {int32}")
    .SetShapeFn(ShapeFn<InferEncode>)
    .Doc("Appends each encoder's slice of `value` to its stream, taking the tables in turn.");

REGISTER_OP("EntropyEncodeIndex")
    .Input("handle: variant")
    .Input("index: Tindex")
    .Input("value: Tvalue")
    .Output("aliased_handle: variant")
    .Attr("Tindex: {int32}")
    .Attr("Tvalue: {int32}")
    .SetShapeFn(ShapeFn<InferEncode>)
    .Doc("Appends each encoder's slice of `value` to its stream, with the tables `index` names.");

REGISTER_OP("EntropyEncodeFinalize")
    .Input("handle: variant")
    .Output("encoded: string")
    .SetShapeFn(tensorflow::shape_inference::UnchangedShape)
    .Doc("Ends the encoders' streams and returns them. The handle cannot be used again.");

REGISTER_OP("CreateRangeDecoder")
    .Input("encoded: string")
    .Input("lookup: int32")
    .Output("handle: variant")
    .SetIsStateful()
    .SetShapeFn(ShapeFn<InferCreateDecoder>)
    .Doc("Starts one range decoder for each string of `encoded`, with the tables in `lookup`.");

REGISTER_OP("EntropyDecodeChannel")
    .Input("handle: variant")
    .Input("shape: int32")
    .Output("aliased_handle: variant")
    .Output("decoded: Tdecoded")
    .Attr("Tdecoded: {int32}")
    .SetShapeFn(ShapeFn<InferDecode>)
    .Doc("Reads the next values, of `shape`, from each stream, taking the tables in turn.");

REGISTER_OP("EntropyDecodeIndex")
    .Input("handle: variant")
    .Input("index: Tindex")
    .Input("shape: int32")
    .Output("aliased_handle: variant")
    .Output("decoded: Tdecoded")
    .Attr("Tindex: {int32}")
    .Attr("Tdecoded: {int32}")
    .SetShapeFn(ShapeFn<InferDecode>)
    .Doc("Reads the next values, of `shape`, from each stream, with the tables `index` names.");

REGISTER_OP("EntropyDecodeFinalize")
    .Input("handle: variant")
    .Output("success: bool")
    .SetShapeFn(tensorflow::shape_inference::UnchangedShape)
    .Doc("Whether each stream ends where its decoder stands. Damage is only sometimes noticed.");

// Null for the Channel ops.
Result<const int32_t*> IndexOf(OpKernelContext* context, const Dims& dims, std::string_view name) {
  if (!HasIndex(context)) return static_cast<const int32_t*>(nullptr);
  TE_RETURN_IF_ERROR(CheckIndexShape(DimsOf(Input(context, "index")), dims, name));
  return Values<int32_t>(Input(context, "index")).data();
}

class CreateEncoderOp : public Op {
 public:
  using Op::Op;

  Status Run(OpKernelContext* context) override {
    TE_ASSIGN_OR_RETURN(const Dims dims, ShapeArgument(context));
    TE_RETURN_IF_ERROR(CheckCoderCount(NumElements(dims), "shape"));
    TE_ASSIGN_OR_RETURN(auto tables, TablesOf(Input(context, "lookup")));
    TE_ASSIGN_OR_RETURN(Span<Variant> handle, Output<Variant>(context, 0, dims));
    Tensor streams;
    TE_RETURN_IF_ERROR(
        FromTf(context->allocate_temp(tensorflow::DT_STRING, {handle.size()}, &streams)));
    OpenHandle(handle, EncoderBatch(std::move(tables), handle.size()), Input(context, "lookup"),
               streams);
    return {};
  }
};

class EncodeOp : public Op {
 public:
  using Op::Op;

  Status Run(OpKernelContext* context) override {
    const Tensor& value = Input(context, "value");
    const Dims dims = DimsOf(value);
    TE_RETURN_IF_ERROR(CheckBeginsWithHandle(DimsOf(Input(context, "handle")), dims, "value"));
    TE_ASSIGN_OR_RETURN(const int32_t* index, IndexOf(context, dims, "value"));
    context->set_output(0, Input(context, "handle"));
    return WithCoders<EncoderBatch>(context, [&](Coders<EncoderBatch>& coders) -> WhyClosed {
      TE_RETURN_IF_ERROR(coders.batch.Encode(Values<int32_t>(value), index, dims,
                                             SinksInto(coders.streams, value.NumElements()),
                                             PoolOf(context)));
      return kStillOpen;
    });
  }
};

class FinishEncodingOp : public Op {
 public:
  using Op::Op;

  Status Run(OpKernelContext* context) override {
    TE_ASSIGN_OR_RETURN(auto encoded,
                        Output<tstring>(context, 0, DimsOf(Input(context, "handle"))));
    return WithCoders<EncoderBatch>(context, [&](Coders<EncoderBatch>& coders) -> WhyClosed {
      coders.batch.Finish(SinksInto(coders.streams, 0));
      const Span<tstring> streams = MutableValues<tstring>(coders.streams);
      std::move(streams.begin(), streams.end(), encoded.begin());
      return "it was finalized";
    });
  }
};

class CreateDecoderOp : public Op {
 public:
  using Op::Op;

  Status Run(OpKernelContext* context) override {
    const Tensor& encoded = Input(context, "encoded");
    TE_RETURN_IF_ERROR(CheckCoderCount(encoded.NumElements(), "encoded"));
    TE_ASSIGN_OR_RETURN(auto tables, TablesOf(Input(context, "lookup")));
    TE_ASSIGN_OR_RETURN(Span<Variant> handle, Output<Variant>(context, 0, DimsOf(encoded)));
    // The handle outlives this call, and a tensor does not keep alive what its views point to.
    Tensor streams = encoded;
    const auto is_view = [](const tstring& text) { return text.type() == tstring::VIEW; };
    if (const auto texts = Values<tstring>(encoded);
        std::any_of(texts.begin(), texts.end(), is_view)) {
      TE_RETURN_IF_ERROR(
          FromTf(context->allocate_temp(tensorflow::DT_STRING, encoded.shape(), &streams)));
      for (int64_t i = 0; i < texts.size(); ++i) {
        SetString(MutableValues<tstring>(streams)[i], texts[i]);
      }
    }
    std::vector<RangeDecoder> decoders;
    decoders.reserve(handle.size());
    for (const tstring& stream : Values<tstring>(streams)) decoders.emplace_back(BytesOf(stream));
    OpenHandle(handle, DecoderBatch(std::move(tables), std::move(decoders)),
               Input(context, "lookup"), streams);
    return {};
  }
};

class DecodeOp : public Op {
 public:
  using Op::Op;

  Status Run(OpKernelContext* context) override {
    TE_ASSIGN_OR_RETURN(const Dims shape, ShapeArgument(context));
    TE_ASSIGN_OR_RETURN(const PartialShape dims,
                        DecodedShape(DimsOf(Input(context, "handle")), shape));
    TE_ASSIGN_OR_RETURN(const int32_t* index, IndexOf(context, *dims, "decoded"));
    context->set_output(0, Input(context, "handle"));
    TE_ASSIGN_OR_RETURN(Span<int32_t> decoded, Output<int32_t>(context, 1, *dims));
    return WithCoders<DecoderBatch>(context, [&](Coders<DecoderBatch>& coders) -> WhyClosed {
      TE_RETURN_IF_ERROR(coders.batch.Decode(decoded, index, *dims, PoolOf(context)));
      return kStillOpen;
    });
  }
};

class FinishDecodingOp : public Op {
 public:
  using Op::Op;

  Status Run(OpKernelContext* context) override {
    TE_ASSIGN_OR_RETURN(Span<bool> success,
                        Output<bool>(context, 0, DimsOf(Input(context, "handle"))));
    return WithCoders<DecoderBatch>(context, [&](Coders<DecoderBatch>& coders) -> WhyClosed {
      for (int64_t i = 0; i < success.size(); ++i) success[i] = coders.batch.IsAtEnd(i);
      return kStillOpen;
    });
  }
};

using tensorflow::DEVICE_CPU;
REGISTER_KERNEL_BUILDER(Name("CreateRangeEncoder").Device(DEVICE_CPU), CreateEncoderOp);
REGISTER_KERNEL_BUILDER(Name("EntropyEncodeChannel").Device(DEVICE_CPU), EncodeOp);
REGISTER_KERNEL_BUILDER(Name("EntropyEncodeIndex").Device(DEVICE_CPU), EncodeOp);
REGISTER_KERNEL_BUILDER(Name("EntropyEncodeFinalize").Device(DEVICE_CPU), FinishEncodingOp);
REGISTER_KERNEL_BUILDER(Name("CreateRangeDecoder").Device(DEVICE_CPU), CreateDecoderOp);
REGISTER_KERNEL_BUILDER(Name("EntropyDecodeChannel").Device(DEVICE_CPU), DecodeOp);
REGISTER_KERNEL_BUILDER(Name("EntropyDecodeIndex").Device(DEVICE_CPU), DecodeOp);
REGISTER_KERNEL_BUILDER(Name("EntropyDecodeFinalize").Device(DEVICE_CPU), FinishDecodingOp);

}  // namespace
}  // namespace tf_entropy::compat
