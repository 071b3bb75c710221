#include "kernels/base/half.h"
#include "kernels/tables/pmf_quantizer.h"
#include "lite/c/arguments.h"

using namespace tf_entropy;
using namespace tf_entropy::lite;

te_status te_pmf_to_quantized_cdf(te_context* context, const te_tensor* pmf, int precision,
                                  const te_quantize_options* given, te_output* cdf) {
  return Call(context, [&]() -> Status {
    const te_quantize_options flags = OrDefaults(given);
    const QuantizeOptions options{precision, flags.normalize, flags.keep_zeros};
    TE_ASSIGN_OR_RETURN(
        const View view,
        ViewOf(pmf, "pmf", {DType::kFloat16, DType::kBFloat16, DType::kFloat32, DType::kFloat64}));
    const DenseTensor dense(view);
    TE_ASSIGN_OR_RETURN(const Output output, Output::To(cdf, "cdf"));
    TE_ASSIGN_OR_RETURN(const PartialShape shape, CdfShape(dense.shape(), options));
    const Span<int32_t> sums = output.AllocateInt32(*shape);
    const auto quantize = [&](auto masses) {
      return PmfToCdf(masses, dense.shape(), options, sums, context->executor);
    };
    switch (pmf->type) {
      case TE_FLOAT16:
        return quantize(dense.values<Float16>());
      case TE_BFLOAT16:
        return quantize(dense.values<BFloat16>());
      case TE_FLOAT32:
        return quantize(dense.values<float>());
      default:
        return quantize(dense.values<double>());
    }
  });
}
