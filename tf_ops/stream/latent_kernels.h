// The model of latents, as the ops on whole streams and those on passes read it.

#ifndef TF_ENTROPY_TF_OPS_STREAM_LATENT_KERNELS_H_
#define TF_ENTROPY_TF_OPS_STREAM_LATENT_KERNELS_H_

#include "tf_ops/stream/stream_support.h"

namespace tf_entropy {

// `loc` and `step` have types of their own, since TensorFlow cannot infer one from an empty list.
#define TE_LATENT_MODEL()                                                     \
  Input("scale: Tscale")                                                      \
      .Input("loc: Tloc")                                                     \
      .Input("step: Tstep")                                                   \
      .Input("where: num_where * bool")                                       \
      .TE_OPTIONAL_TABLES()                                                   \
      .TE_OPTIONAL_INDEXES()                                                  \
      .Attr("Tscale: list({float, double}) >= 0")                             \
      .Attr("Tloc: list({float, double}) >= 0")                               \
      .Attr("Tstep: list({float, double}) >= 0")                              \
      .Attr("num_where: int >= 0")                                            \
      .Attr("distribution: {'gaussian', 'laplace', 'logistic'} = 'gaussian'") \
      .Attr("low: float = 0.11")                                              \
      .Attr("high: float = 256")

// Shape inference needs only the shapes of these views.
inline Result<std::optional<Latents>> KnownLatents(InferenceContext* context) {
  Latents latents;
  for (const auto& [name, view] :
       {std::pair("scale", &latents.scale), {"loc", &latents.loc}, {"step", &latents.step}}) {
    TE_ASSIGN_OR_RETURN(const bool given, HasInput(context, name));
    const PartialShape shape = InputShape(context, name);
    if (given && !shape) return std::optional<Latents>();
    if (given) *view = View{DType::kFloat32, nullptr, *shape, {}};
  }
  return std::optional(std::move(latents));
}

// Found by the distribution and the range. Never destroyed, as TensorFlow's threads may outlive
// that.
inline Cache<TableSet>& LadderTables() {
  static auto* cache =
      new Cache<TableSet>(int64_t{64} << 20, [](const TableSet& set) { return set.memory(); });
  return *cache;
}

class LatentsOp : public Op {
 public:
  explicit LatentsOp(OpKernelConstruction* context)
      : Op(context),
        distribution_(DistributionOf(context)),
        low_(Attr<float>(context, "low")),
        high_(Attr<float>(context, "high")) {}

 protected:
  // Fills in all but the values, which have `type`, and returns the tables.
  Result<SharedTables> ReadModel(OpKernelContext* context, DType type, Operands& operands) const {
    Latents& latents = operands.latents.emplace();
    TE_ASSIGN_OR_RETURN(latents.scale, OptionalInputView(context, "scale"));
    TE_ASSIGN_OR_RETURN(latents.loc, OptionalInputView(context, "loc"));
    TE_ASSIGN_OR_RETURN(latents.step, OptionalInputView(context, "step"));
    if ((latents.loc && latents.loc->type != type) ||
        (latents.step && latents.step->type != type)) {
      return InvalidArgument("loc and step must have the type of the latents, ", NameOf(type));
    }
    TE_ASSIGN_OR_RETURN(latents.where, OptionalInputView(context, "where"));
    TE_ASSIGN_OR_RETURN(operands.indexes, OptionalInputView(context, "indexes"));
    TE_ASSIGN_OR_RETURN(SharedTables tables, OptionalTables(context));
    if (!latents.scale) return tables;
    if (operands.indexes) return InvalidArgument("scale and indexes cannot both pick the tables");
    TE_ASSIGN_OR_RETURN(latents.ladder, ScaleLadder::Between(low_, high_));
    if (tables != nullptr) return tables;
    const int32_t key[] = {static_cast<int32_t>(distribution_), BitCast<int32_t>(low_),
                           BitCast<int32_t>(high_)};
    return LadderTables().Get(
        {reinterpret_cast<const char*>(key), sizeof(key)}, [&]() -> Result<SharedTables> {
          TE_ASSIGN_OR_RETURN(const std::string built,
                              latents.ladder->Tables(distribution_, PoolOf(context)));
          return TableSet::Parse(AsBytes(built));
        });
  }

 private:
  const Distribution distribution_;
  const float low_, high_;
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_TF_OPS_STREAM_LATENT_KERNELS_H_
