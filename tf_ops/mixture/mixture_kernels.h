// The kernels and shape functions of the mixture ops, which passes and superseded ops share.

#ifndef TF_ENTROPY_TF_OPS_MIXTURE_MIXTURE_KERNELS_H_
#define TF_ENTROPY_TF_OPS_MIXTURE_MIXTURE_KERNELS_H_

#include "kernels/mixture/mixture_stream.h"
#include "kernels/tensor/broadcast.h"
#include "tf_ops/stream/stream_support.h"

#define TE_MIXTURE_MODEL()                                         \
  Input("scale: float")                                            \
      .Input("loc: float")                                         \
      .Input("weights: float")                                     \
      .Input("step: Tstep")                                        \
      .Input("where: num_where * bool")                            \
      .Attr("Tstep: list({float, double}) >= 0")                   \
      .Attr("num_where: int >= 0")                                 \
      .Attr("min_scale: float")                                    \
      .Attr("max_scale: float")                                    \
      .Attr("distribution: {'gaussian', 'logistic'} = 'gaussian'") \
      .Attr("value_range: list(float) = []")

namespace tf_entropy {

class MixtureOp : public Op {
 public:
  // Version 1 of the ops has no `distribution`, `step`, `where` or `value_range`.
  enum Version { kV1, kV2 };

  explicit MixtureOp(OpKernelConstruction* context)
      : Op(context),
        version_(context->HasAttr("distribution") ? kV2 : kV1),
        is_logistic_(version_ == kV2 && Attr<std::string>(context, "distribution") == "logistic"),
        min_scale_(Attr<float>(context, "min_scale")),
        max_scale_(Attr<float>(context, "max_scale")) {
    if (version_ == kV2) value_range_ = Attr<std::vector<float>>(context, "value_range");
  }

 protected:
  Result<MixtureModel> Model(OpKernelContext* context) const {
    MixtureModel model = {ViewOf(Input(context, "scale")),
                          ViewOf(Input(context, "loc")),
                          ViewOf(Input(context, "weights")),
                          min_scale_,
                          max_scale_,
                          is_logistic_ ? MixtureKind::kLogistic : MixtureKind::kGaussian};
    if (version_ == kV1) return model;
    TE_ASSIGN_OR_RETURN(model.step, OptionalInputView(context, "step"));
    TE_ASSIGN_OR_RETURN(model.where, OptionalInputView(context, "where"));
    if (value_range_.empty()) return model;
    if (value_range_.size() != 2)
      return InvalidArgument("value_range must be empty or two numbers");
    model.value_range = {{value_range_[0], value_range_[1]}};
    return model;
  }

 private:
  const Version version_;
  const bool is_logistic_;
  const float min_scale_, max_scale_;
  std::vector<float> value_range_;
};

class MixtureEncodeOp : public MixtureOp {
 public:
  using MixtureOp::MixtureOp;

  Status Run(OpKernelContext* context) override {
    TE_ASSIGN_OR_RETURN(const MixtureModel model, Model(context));
    TE_ASSIGN_OR_RETURN(const std::vector<std::string> streams,
                        EncodeMixture(ViewOf(Input(context, "y")), model, PoolOf(context)));
    const int64_t items = streams.size();
    TE_ASSIGN_OR_RETURN(Span<tstring> data, Output<tstring>(context, 0, {items}));
    for (int64_t item = 0; item < items; ++item) SetString(data[item], streams[item]);
    return {};
  }
};

class MixtureDecodeOp : public MixtureOp {
 public:
  using MixtureOp::MixtureOp;

  Status Run(OpKernelContext* context) override {
    const Tensor &data = Input(context, "data"), &max_elements = Input(context, "max_elements");
    TE_RETURN_IF_ERROR(CheckRank(data, 1, "data"));
    TE_RETURN_IF_ERROR(CheckRank(max_elements, 0, "max_elements"));
    TE_ASSIGN_OR_RETURN(const PartialShape item_shape, OptionalItemShape(context));
    TE_ASSIGN_OR_RETURN(const MixtureModel model, Model(context));
    const std::vector<Bytes> streams = StringsOf(data);
    TE_ASSIGN_OR_RETURN(const MixtureBatch batch,
                        OpenMixture(streams, model, item_shape, Values<int64_t>(max_elements)[0]));
    TE_ASSIGN_OR_RETURN(Span<int32_t> values, Output<int32_t>(context, 0, batch.shape));
    return DecodeMixture(batch, model, values, PoolOf(context));
  }
};

// The shape that values of `shape` and the parameters broadcast to, without the components.
inline Result<PartialShape> KnownMixtureShape(InferenceContext* context, PartialShape shape,
                                              MixtureOp::Version version = MixtureOp::kV2) {
  const auto broadcast_with = [&](const char* name) {
    const PartialShape other = InputShape(context, name);
    const PartialShape both = shape && other ? BroadcastShapes(*shape, *other) : std::nullopt;
    if (shape && other && !both) {
      return InvalidArgument(name, " has shape ", FormatDims(*other),
                             ", which does not broadcast with ", FormatDims(*shape));
    }
    shape = both;
    return Status();
  };
  if (version == MixtureOp::kV2) {
    TE_ASSIGN_OR_RETURN(const bool has_step, HasInput(context, "step"));
    if (has_step) TE_RETURN_IF_ERROR(broadcast_with("step"));
  }
  if (shape) shape->push_back(1);
  for (const char* name : {"scale", "loc", "weights"}) TE_RETURN_IF_ERROR(broadcast_with(name));
  if (shape) shape->pop_back();
  return shape;
}

template <MixtureOp::Version kVersion>
Status InferMixtureEncode(InferenceContext* context) {
  TE_ASSIGN_OR_RETURN(const PartialShape shape,
                      KnownMixtureShape(context, InputShape(context, "y"), kVersion));
  SetOutputShape(context, 0, Dims{shape && !shape->empty() ? shape->front() : kUnknownDim});
  return {};
}

inline Status InferMixtureDecode(InferenceContext* context) {
  TE_RETURN_IF_ERROR(CheckInputRank(context, "data", 1));
  TE_RETURN_IF_ERROR(CheckInputRank(context, "max_elements", 0));
  TE_ASSIGN_OR_RETURN(PartialShape shape, OptionalItemShape(context));
  const PartialShape data = InputShape(context, "data");
  if (shape) shape->insert(shape->begin(), data ? data->front() : kUnknownDim);
  SetOutputShape(context, 0, shape);
  return {};
}

}  // namespace tf_entropy

#endif  // TF_ENTROPY_TF_OPS_MIXTURE_MIXTURE_KERNELS_H_
