#include "kernels/coders/bin_loops.h"

#if TE_X86
#include "kernels/coders/lanes_avx512.h"

namespace tf_entropy {

void OpenBinsAvx512(const PackedBin* bins, int bin_count, int32_t* symbols, int count,
                    uint32_t* fields) {
  static_assert(Numbers<2>::kMost == kMostBinsInRegisters);
  const Numbers<2> first_of(bin_count, [&](int bin) { return bins[bin].first; });
  const Numbers<2> field_of(bin_count, [&](int bin) { return bins[bin].field; });
  for (int i = 0; i < count; i += 16) {
    const Wide bin = LoadWide(symbols + i);
    Store(symbols + i, first_of[bin]);
    Store(fields + i, field_of[bin]);
  }
}

}  // namespace tf_entropy
#endif
