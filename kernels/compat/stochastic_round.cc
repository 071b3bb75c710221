#include "kernels/compat/stochastic_round.h"

#include <chrono>
#include <random>
#include <vector>

#include "kernels/base/half.h"

namespace tf_entropy::compat {
namespace {

// Blackman and Vigna's xoshiro256+.
class Generator {
 public:
  explicit Generator(Span<const int32_t> seed) {
    std::vector<uint32_t> seed_words(seed.begin(), seed.end());
    if (seed.empty()) {
      const uint64_t now = std::chrono::system_clock::now().time_since_epoch().count();
      seed_words = {static_cast<uint32_t>(now), static_cast<uint32_t>(now >> 32)};
    }
    uint32_t words[8];
    std::seed_seq(seed_words.begin(), seed_words.end()).generate(words, words + 8);
    for (int i = 0; i < 4; ++i) state_[i] = (uint64_t{words[2 * i + 1]} << 32) | words[2 * i];
  }

  // In [0, 1), from the top 24 bits of one output.
  float Uniform() {
    const auto [a, b, c, d] = state_;
    state_[0] = a ^ b ^ d;
    state_[1] = a ^ b ^ c;
    state_[2] = a ^ c ^ (b << 17);
    state_[3] = ((b ^ d) << 45) | ((b ^ d) >> 19);
    return static_cast<int32_t>((a + d) >> 40) * 0x1p-24f;
  }

 private:
  uint64_t state_[4];
};

}  // namespace

template <typename T>
Status StochasticRound(Span<const T> inputs, const Dims& dims, float step_size,
                       Span<const int32_t> seed, Span<int32_t> outputs) {
  Generator generator(seed);
  for (int64_t i = 0; i < inputs.size(); ++i) {
    const float input = static_cast<float>(inputs[i]);
    const float steps = input / step_size;
    if (!(steps >= -0x1p31f && steps < 0x1p31f)) {
      return InvalidArgument("inputs", FormatPlace(i, dims), " / step_size is ", input, " / ",
                             step_size, "; it must be finite and fit int32");
    }
    const int32_t truncated = steps;
    const int32_t floor = truncated - (steps < static_cast<float>(truncated));
    outputs[i] = floor + (generator.Uniform() < steps - static_cast<float>(floor));
  }
  return {};
}

template Status StochasticRound(Span<const float>, const Dims&, float, Span<const int32_t>,
                                Span<int32_t>);
template Status StochasticRound(Span<const Float16>, const Dims&, float, Span<const int32_t>,
                                Span<int32_t>);
template Status StochasticRound(Span<const BFloat16>, const Dims&, float, Span<const int32_t>,
                                Span<int32_t>);

}  // namespace tf_entropy::compat
