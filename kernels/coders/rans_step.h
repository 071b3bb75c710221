// One step of rANS in plain form. The tuned loops do the same to many states at once.
//
// A state is a number from 2^16 up to 2^32, and a symbol owns `count` of the 2^precision slots,
// from `start` on. Putting the symbol makes the state about 2^precision / count times larger, and
// leaves one of its slots in the low bits. Taking it undoes that, so symbols come back last first.
// A state that would outgrow its range sheds a 16-bit word, and takes it back at the same point.

#ifndef TF_ENTROPY_KERNELS_CODERS_RANS_STEP_H_
#define TF_ENTROPY_KERNELS_CODERS_RANS_STEP_H_

#include <cstdint>
#include <cstring>

#include "kernels/coders/rans_lanes.h"

namespace tf_entropy::rans {

// Whether a word moves is unpredictable, so these two have no branch. They touch the next word
// either way, and have both results ready, so that a compiler picks one by a conditional move.
inline uint32_t Shed(uint32_t state, bool sheds, uint8_t*& words) {
  std::memcpy(words - 2, &state, 2);
  words -= 2 * size_t{sheds};
  uint32_t rest = state >> 16;
  TE_KEEP_IN_REGISTER(rest);
  return sheds ? rest : state;
}

inline uint32_t Refill(uint32_t state, const uint8_t*& words) {
  uint16_t word;
  std::memcpy(&word, words, 2);
  const bool reads = state < kLowestState;
  words += 2 * size_t{reads};
  uint32_t refilled = (state << 16) | word;
  TE_KEEP_IN_REGISTER(refilled);
  return reads ? refilled : state;
}

inline uint32_t Put(uint32_t state, uint32_t start, uint32_t count, int precision,
                    uint8_t*& words) {
  state = Shed(state, (state >> (32 - precision)) >= count, words);
  return ((state / count) << precision) + (state % count) + start;
}

inline uint32_t Slot(uint32_t state, int precision) { return state & ((1u << precision) - 1); }

// The symbol is the one that owns Slot(state, precision).
inline uint32_t Take(uint32_t state, uint32_t start, uint32_t count, int precision,
                     const uint8_t*& words) {
  return Refill(count * (state >> precision) + (Slot(state, precision) - start), words);
}

}  // namespace tf_entropy::rans

#endif  // TF_ENTROPY_KERNELS_CODERS_RANS_STEP_H_
