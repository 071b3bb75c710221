// All the loops of key_loops.h. Each file that includes this compiles them for its instruction set.

#ifndef TF_ENTROPY_KERNELS_FIT_KEY_LOOPS_IMPL_H_
#define TF_ENTROPY_KERNELS_FIT_KEY_LOOPS_IMPL_H_

#include "kernels/fit/interpolation_loops_impl.h"
#include "kernels/fit/tolerance_loops_impl.h"

namespace tf_entropy::simd {
namespace {

template <typename T>
constexpr KeyLoops kKeyLoops = {Order<T>,       SubtractBase<T>, AddBase<T>,    Difference<T>,
                                Accumulate<T>,  OutlineOf<T>,    CountEqual<T>, StepWidths<T>,
                                Fold<T>,        Unfold<T>,       PutPlain<T>,   TakePlain<T>,
                                CloseGap<T>,    OpenGap<T>,      ToSymbols<T>,  ToRaw<T>,
                                FromSymbols<T>, ToBytes<T>,      FromBytes<T>,  Exponents<T>};

template <typename Float>
constexpr FixedPointLoops kFixedPointLoops = {LargestMagnitude<Float>, ToFixed<Float>,
                                              ToFloats<Float>};

constexpr PlanLoops kPlanLoops = {
    {kKeyLoops<uint8_t>, kKeyLoops<uint16_t>, kKeyLoops<uint32_t>, kKeyLoops<uint64_t>},
    {kFixedPointLoops<float>, kFixedPointLoops<double>},
    {{ToCodes<int32_t>, FromCodes<int32_t>}, {ToCodes<int64_t>, FromCodes<int64_t>}},
    RawFields,
    FindRange,
    ClampToBytes,
    AddFour,
    Classify,
    Separate,
    Interleave,
    Interpolate,
    CountSteps,
    TakeSteps};

}  // namespace
}  // namespace tf_entropy::simd

#endif  // TF_ENTROPY_KERNELS_FIT_KEY_LOOPS_IMPL_H_
