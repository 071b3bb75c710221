#include <cstring>
#include <list>

#include "kernels/mixture/mixture_stream.h"
#include "lite/c/arguments.h"
#include "lite/c/stepwise.h"

using namespace tf_entropy;
using namespace tf_entropy::lite;

struct te_mixture {
  MixtureModel options;  // With no parameters.
  DType type;
};

namespace {

// A model with its parameters, of which it holds row-major copies where it must.
class Mixtures {
 public:
  Status Read(const te_mixture* given, const te_components* components) {
    TE_RETURN_IF_ERROR(Required(given, "model"));
    TE_RETURN_IF_ERROR(Required(components, "components"));
    model = given->options;
    type = given->type;
    TE_ASSIGN_OR_RETURN(model.scale, Dense(components->scale, "scale", DType::kFloat32));
    TE_ASSIGN_OR_RETURN(model.loc, Dense(components->loc, "loc", DType::kFloat32));
    TE_ASSIGN_OR_RETURN(model.weights, Dense(components->weights, "weights", DType::kFloat32));
    if (components->step != nullptr) {
      TE_ASSIGN_OR_RETURN(model.step, Dense(components->step, "step", type));
    }
    if (components->where != nullptr) {
      TE_ASSIGN_OR_RETURN(model.where, Dense(components->where, "where", DType::kBool));
    }
    return {};
  }

  Result<View> Dense(const te_tensor* tensor, const char* name, DType wanted) {
    TE_ASSIGN_OR_RETURN(const View view, ViewOf(tensor, name, {wanted}));
    return dense_.emplace_back(view).view();
  }

  // find(values) writes the values of `shape` in steps, and this returns them in units of y.
  template <typename Find>
  Status Restore(const Dims& shape, const Output& output, const Find& find) const {
    void* const y_hat = output.Allocate(type, shape);
    // A first read takes all the memory that the steps need, so nothing fails once a coder has
    // moved.
    std::optional<BlockAccess> steps;
    if (model.step && NumElements(shape) > 0)
      steps.emplace(model.step->BroadcastTo(shape)).Read(0, BlockCount(0, NumElements(shape)));
    TE_RETURN_IF_ERROR(find(Span<int32_t>(static_cast<int32_t*>(y_hat), NumElements(shape))));
    type == DType::kFloat32 ? TimesStep(steps, NumElements(shape), static_cast<float*>(y_hat))
                            : TimesStep(steps, NumElements(shape), static_cast<double*>(y_hat));
    return {};
  }

  MixtureModel model;
  DType type;

 private:
  // The integers lie at the start of the result's own memory, so it goes from the last to the
  // first.
  template <typename Real>
  static void TimesStep(std::optional<BlockAccess>& steps, int64_t size, Real* y_hat) {
    if (size == 0) return;
    int32_t values[kBlockSize];
    for (int64_t begin = (size - 1) / kBlockSize * kBlockSize; begin >= 0; begin -= kBlockSize) {
      const int count = BlockCount(begin, size);
      std::memcpy(values, reinterpret_cast<char*>(y_hat) + sizeof(int32_t) * begin,
                  sizeof(int32_t) * count);
      Real* const out = std::copy_n(values, count, y_hat + begin) - count;
      if (!steps) continue;
      const auto* step = static_cast<const Real*>(steps->Read(begin, count));
      // Outside `where` the value is 0, and the step may be anything.
      for (int i = 0; i < count; ++i) out[i] *= values[i] == 0 ? 1 : step[i];
    }
  }

  std::list<DenseTensor> dense_;
};

Dims WithoutComponents(const Dims& shape) { return Dims(shape.begin(), shape.end() - 1); }

}  // namespace

te_status te_mixture_new(te_context* context, te_distribution distribution, double least_scale,
                         double greatest_scale, const double* value_range, te_type type,
                         te_mixture** model) {
  return CallToMake(context, model, "model", [&]() -> Result<te_mixture> {
    if (distribution != TE_GAUSSIAN && distribution != TE_LOGISTIC)
      return InvalidArgument("distribution must be Gaussian or logistic for a mixture");
    if (type != TE_FLOAT32 && type != TE_FLOAT64)
      return InvalidArgument("type must be float32 or float64");
    TE_RETURN_IF_ERROR(ScaleLadder::Between(least_scale, greatest_scale).status());
    MixtureModel options = {
        {},
        {},
        {},
        static_cast<float>(least_scale),
        static_cast<float>(greatest_scale),
        distribution == TE_GAUSSIAN ? MixtureKind::kGaussian : MixtureKind::kLogistic};
    if (value_range != nullptr)
      options.value_range = {static_cast<float>(value_range[0]),
                             static_cast<float>(value_range[1])};
    TE_RETURN_IF_ERROR(MixtureShape(options).status());
    return te_mixture{std::move(options), *TypeOf(type, "the model")};
  });
}

void te_mixture_free(te_mixture* model) { delete model; }

te_status te_mixture_compress(te_context* context, const te_mixture* model, const te_tensor* y,
                              const te_components* components, te_output* stream) {
  return Call(context, [&]() -> Status {
    Mixtures mixtures;
    TE_RETURN_IF_ERROR(mixtures.Read(model, components));
    TE_ASSIGN_OR_RETURN(const View values, mixtures.Dense(y, "y", mixtures.type));
    TE_ASSIGN_OR_RETURN(const Output output, Output::To(stream, "stream"));
    TE_ASSIGN_OR_RETURN(
        const std::vector<std::string> streams,
        EncodeMixture(values, mixtures.model, context->executor, /*batched=*/false));
    streams[0].copy(output.ForString()(streams[0].size()), streams[0].size());
    return {};
  });
}

te_status te_mixture_decompress(te_context* context, const te_mixture* model, te_bytes stream,
                                const te_components* components, te_shape shape,
                                const int64_t* max_elements, te_output* y_hat) {
  return Call(context, [&]() -> Status {
    Mixtures mixtures;
    TE_RETURN_IF_ERROR(mixtures.Read(model, components));
    TE_ASSIGN_OR_RETURN(const Bytes bytes, BytesOf(stream, "stream"));
    TE_ASSIGN_OR_RETURN(const PartialShape sizes, ShapeOf(shape, "shape"));
    TE_ASSIGN_OR_RETURN(const Output output, Output::To(y_hat, "y_hat"));
    TE_ASSIGN_OR_RETURN(const MixtureBatch item,
                        OpenMixture({&bytes, 1}, mixtures.model, sizes, MaxElements(max_elements),
                                    /*batched=*/false));
    return mixtures.Restore(item.shape, output, [&](Span<int32_t> values) {
      return DecodeMixture(item, mixtures.model, values, context->executor);
    });
  });
}

te_status te_mixture_put(te_context* context, const te_mixture* model, te_step_encoder* encoder,
                         const te_tensor* y, const te_components* components, te_output* y_hat) {
  return Call(context, [&]() -> Status {
    TE_RETURN_IF_ERROR(Required(encoder, "encoder"));
    Mixtures mixtures;
    TE_RETURN_IF_ERROR(mixtures.Read(model, components));
    TE_ASSIGN_OR_RETURN(const View given, mixtures.Dense(y, "y", mixtures.type));
    TE_ASSIGN_OR_RETURN(const Output output, Output::To(y_hat, "y_hat"));
    TE_ASSIGN_OR_RETURN(const Dims shape, ShapeToEncode(given, mixtures.model));
    return mixtures.Restore(WithoutComponents(shape), output, [&](Span<int32_t> values) {
      return encoder->coder.Put(given, mixtures.model, values, context->executor);
    });
  });
}

te_status te_mixture_get(te_context* context, const te_mixture* model, te_step_decoder* decoder,
                         const te_components* components, te_shape shape, te_output* y_hat) {
  return Call(context, [&]() -> Status {
    TE_RETURN_IF_ERROR(Required(decoder, "decoder"));
    Mixtures mixtures;
    TE_RETURN_IF_ERROR(mixtures.Read(model, components));
    TE_ASSIGN_OR_RETURN(const Output output, Output::To(y_hat, "y_hat"));
    TE_ASSIGN_OR_RETURN(const Dims given, MixtureShape(mixtures.model));
    TE_ASSIGN_OR_RETURN(const Dims sizes,
                        PassShape(shape, WithoutComponents(given), mixtures.model.where));
    TE_RETURN_IF_ERROR(CheckShapeToDecode(sizes, mixtures.model, "the pass"));
    return mixtures.Restore(sizes, output, [&](Span<int32_t> values) {
      return decoder->coder.Get(mixtures.model, sizes, values, context->executor);
    });
  });
}
