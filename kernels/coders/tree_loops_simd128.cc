#include "kernels/base/platform.h"

#if TE_ARM || defined(__wasm_simd128__)
#if TE_ARM
#include <arm_neon.h>
#else
#include <wasm_simd128.h>
#endif

#include "kernels/coders/tree_shuffles_impl.h"

namespace tf_entropy {
namespace {

struct Bytes {
#if TE_ARM
  static TE_INLINE Sixteen Shuffle(Sixteen from, Sixteen places) {
    return BitCast<Sixteen>(vqtbl1q_u8(BitCast<uint8x16_t>(from), BitCast<uint8x16_t>(places)));
  }
  // Each byte is all ones or all zeros.
  static TE_INLINE unsigned TopBits(Sixteen bytes) {
    const auto bits = BitCast<uint8x16_t>(BitCast<uint64x2_t>(bytes) & 0x8040201008040201);
    return vaddv_u8(vget_low_u8(bits)) | (vaddv_u8(vget_high_u8(bits)) << 8);
  }
#else
  static TE_INLINE Sixteen Shuffle(Sixteen from, Sixteen places) {
    return BitCast<Sixteen>(wasm_i8x16_swizzle(BitCast<v128_t>(from), BitCast<v128_t>(places)));
  }
  static TE_INLINE unsigned TopBits(Sixteen bytes) {
    return wasm_i8x16_bitmask(BitCast<v128_t>(bytes));
  }
#endif
};

}  // namespace

const TreeLoops kSimd128TreeLoops = kTreeLoops<ShuffleSteps<Bytes>>;

}  // namespace tf_entropy
#endif
