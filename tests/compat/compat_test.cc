#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>
#include <vector>

#include "kernels/base/byte_io.h"
#include "kernels/compat/coder_batch.h"
#include "kernels/compat/filled_cdf.h"
#include "kernels/compat/run_length.h"
#include "kernels/compat/stochastic_round.h"
#include "kernels/compat/unbounded.h"
#include "tests/support/testing.h"

namespace tf_entropy::testing {
namespace {

using namespace compat;
using Values = std::vector<int32_t>;

ByteSink Appending(std::string& text) {
  return [&text](Bytes bytes) { text += AsText(bytes); };
}

Dims FlatDims(const Values& values) { return {static_cast<int64_t>(values.size())}; }

// Of every bit length and both signs, with both ends of int32.
Values ValuesOfEverySize(Random& random, int count) {
  Values values = {INT32_MIN, INT32_MAX, INT32_MIN + 1, 1 << 30, -(1 << 30), 0};
  while (static_cast<int>(values.size()) < count) {
    values.push_back(static_cast<int32_t>(random.Next()) >> random.Between(0, 31));
  }
  return values;
}

// The run-length format, one bit at a time.
std::string ReferenceRunLength(const Values& data, const RunLengthCode& code) {
  std::string bytes;
  int64_t size = 0;
  const auto put_bit = [&](bool bit) {
    if (size % 8 == 0) bytes.push_back(0);
    bytes.back() |= bit << size++ % 8;
  };
  const auto put = [&](uint64_t x, int rice) {
    int bits = std::max(rice, 0);
    for (x += rice < 0; rice < 0 && x >> (bits + 1) != 0;) ++bits;
    for (uint64_t zeros = rice < 0 ? bits : x >> rice; zeros > 0; --zeros) put_bit(false);
    put_bit(true);
    for (int bit = 0; bit < bits; ++bit) put_bit(x >> bit & 1);
  };
  for (auto at = data.begin(); at != data.end();) {
    auto end = std::find_if(at, data.end(), [](int32_t value) { return value != 0; });
    put(end - at - (code.runs_of_non_zeros && at != data.begin()), code.run_code);
    if ((at = end) == data.end()) break;
    end = code.runs_of_non_zeros ? std::find(at, data.end(), 0) : at + 1;
    if (code.runs_of_non_zeros) put(end - at - 1, code.run_code);
    for (; at != end; ++at) {
      put_bit(*at > 0);
      put(std::abs(int64_t{*at}) - 1, code.magnitude_code);
    }
  }
  return bytes;
}

// The filling quantizer, one count at a time, with libm's logarithm.
Values ReferenceFilledCdf(const std::vector<float>& pmf, int precision) {
  std::vector<int64_t> counts;
  for (float mass : pmf)
    counts.push_back(std::max(1.0, std::rint(std::ldexp(mass, precision)) * 1.0));
  const int64_t shortfall = (1 << precision) - std::accumulate(counts.begin(), counts.end(), 0L);
  const int step = shortfall > 0 ? 1 : -1;
  const auto cost = [&](int i) {
    if (counts[i] + step == 0) return HUGE_VAL;
    return pmf[i] * (std::log2(counts[i]) - std::log2(counts[i] + step));
  };
  const auto cheaper = [&](int a, int b) { return cost(a) < cost(b); };
  std::vector<int> queue(pmf.size());
  std::iota(queue.begin(), queue.end(), 0);
  std::sort(queue.begin(), queue.end(), cheaper);
  for (int64_t left = shortfall * step; left > 0; --left) {
    counts[queue[0]] += step;
    const auto behind = std::upper_bound(queue.begin() + 1, queue.end(), queue[0], cheaper);
    std::rotate(queue.begin(), queue.begin() + 1, behind);
  }
  Values cdf(pmf.size() + 1);
  std::partial_sum(counts.begin(), counts.end(), cdf.begin() + 1);
  return cdf;
}

}  // namespace

TEST(CompatLookupReadsBothLayouts) {
  const Values flat = {-2, 0, 1, 4, 4, 4, 1, 0, 2, 3, 0, 0, 8, 8};
  const Values rows = {-2, 0, 1, 4, 4, 1, 0, 2, 2, 2, 3, 0, 0, 8, 8};
  for (const auto& tables : {ParseLookup(flat, FlatDims(flat)), ParseLookup(rows, {3, 5})}) {
    EXPECT_OK(tables);
    std::string summary;
    for (const LookupTable& table : *tables) {
      summary += Concat(table.precision, " ", table.symbols, " ", table.direct_values, ";");
    }
    EXPECT_EQ(summary, "2 2 1;1 1 1;3 2 2;");
  }
  EXPECT_ERROR(ParseLookup(flat, {2, 7}), "lookup[0, 6] is 1; only 4 may pad");
}

TEST(CompatBatchRoundTripsEveryInt32WithAnyThreads) {
  Random random(1);
  const Values lookup = {-12, 0, 3000, 4000, 4096, -1, 0, 2, -16, 0, 1, 65535, 65536};
  const auto tables = ParseLookup(lookup, FlatDims(lookup));
  const Values values = ValuesOfEverySize(random, 5 * 6000);
  Values index(values.size());
  for (int32_t& table : index) table = random.Between(0, 2);
  for (const int32_t* chosen : {index.data(), static_cast<int32_t*>(nullptr)}) {
    std::vector<std::string> first;
    for (const int threads : {1, 4}) {
      std::vector<std::string> streams(5);
      const auto sink_of = [&](int64_t coder) { return Appending(streams[coder]); };
      EncoderBatch encoders(*tables, 5);
      EXPECT_OK(encoders.Encode(values, chosen, {5, 6000}, sink_of, Threads(threads)));
      encoders.Finish(sink_of);
      if (threads == 1) first = streams;
      EXPECT(streams == first);

      std::vector<RangeDecoder> coders;
      for (const std::string& stream : streams) coders.emplace_back(AsBytes(stream));
      DecoderBatch decoders(*tables, coders);
      Values decoded(values.size());
      EXPECT_OK(decoders.Decode(decoded, chosen, {5, 6000}, Threads(threads)));
      EXPECT(decoded == values);
      for (int coder = 0; coder < 5; ++coder) EXPECT(decoders.IsAtEnd(coder));
    }
  }
}

TEST(CompatUnboundedRoundTripsEveryInt32AtEveryOffset) {
  Random random(2);
  const Values cdf = {0, 9, 16, -5, 0, 1, 2, 16, 0, 8, 15, 16};
  const Values sizes = {3, 4, 4}, offsets = {INT32_MAX, -1, INT32_MIN};
  const Values data = ValuesOfEverySize(random, 300);
  for (int bits = 1; bits <= 16; ++bits) {
    const auto coder = UnboundedCoder::Create(cdf, {3, 4}, sizes, offsets, {{4, true}, bits});
    EXPECT_OK(coder);
    for (int row = 0; row < 3; ++row) {
      const Values index(data.size(), row);
      std::string encoded;
      EXPECT_OK(coder->Encode(data, index, FlatDims(data), Appending(encoded)));
      Values decoded(data.size());
      EXPECT_OK(coder->Decode(AsBytes(encoded), index, FlatDims(data), decoded));
      EXPECT(decoded == data);
    }
  }
}

TEST(CompatRunLengthWritesTheSpecifiedBits) {
  Random random(3);
  for (int trial = 0; trial < 1500; ++trial) {
    const auto any_code = [&] { return random.Between(0, 1) ? -1 : int(random.Between(0, 31)); };
    const RunLengthCode code = {any_code(), any_code(), trial % 2 == 0};
    const int bits = code.magnitude_code < 0 ? 31 : std::min(code.magnitude_code + 8, 31);
    const double density = std::pow(random.Uniform(), trial % 3 * 3);
    Values data(trial < 20 ? 20'000 : random.Between(0, 200));
    for (int32_t& value : data) {
      if (random.Uniform() > density) continue;
      const int64_t largest = (int64_t{1} << random.Between(1, bits)) - 1;
      value = random.Between(-largest, largest);
    }
    std::string encoded;
    EXPECT_OK(code.Encode(data, Appending(encoded)));
    EXPECT(encoded == ReferenceRunLength(data, code));
    Values decoded(data.size(), 7);
    EXPECT_OK(code.Decode(AsBytes(encoded), decoded));
    EXPECT(decoded == data);
    if (encoded.empty()) continue;
    encoded.resize(random.Between(0, encoded.size() - 1));
    EXPECT_ERROR(code.Decode(AsBytes(encoded), decoded), "code ends");
  }
}

TEST(CompatRunLengthRefusesTheValueThatGammaCannotHold) {
  const Values data = {0, INT32_MIN + 1, INT32_MIN};
  for (const bool in_runs : {false, true}) {
    std::string encoded;
    const RunLengthCode gamma = {-1, -1, in_runs};
    EXPECT_ERROR(gamma.Encode(data, Appending(encoded)), "-2^31 at value 2");
  }
}

TEST(CompatFilledCdfTakesTheSpecifiedStepsTiesIncluded) {
  Random random(4);
  for (int trial = 0; trial < 600; ++trial) {
    const int precision = random.Between(1, trial < 20 ? 16 : 11);
    std::vector<float> pmf(random.Between(2, std::min(1 << precision, 70)));
    const double scale = std::exp2(random.Between(-6, 3)) / pmf.size();
    for (float& mass : pmf) {
      mass = scale * (trial % 2 ? std::pow(random.Uniform(), 4) : random.Between(0, trial % 5));
    }
    Values cdf(pmf.size() + 1);
    EXPECT_OK(FillCdfs(pmf, {static_cast<int64_t>(pmf.size())}, precision, cdf, Executor()));
    EXPECT(cdf == ReferenceFilledCdf(pmf, precision));
  }
}

TEST(CompatStochasticRoundIsUnbiased) {
  const std::vector<float> inputs(100'000, -0.625f);
  const Values seed = {1, 2};
  Values outputs(inputs.size());
  EXPECT_OK(StochasticRound<float>(inputs, FlatDims(outputs), 0.5f, seed, outputs));
  const int64_t down = std::count(outputs.begin(), outputs.end(), -2);
  EXPECT_EQ(down + std::count(outputs.begin(), outputs.end(), -1), 100'000);
  EXPECT(std::abs(down - 25'000) < 600);
}

}  // namespace tf_entropy::testing
