#include "kernels/quant/conv.h"

#include <algorithm>
#include <vector>

#include "tests/support/testing.h"

namespace tf_entropy::quant {
namespace {

using testing::ForEachIsa;
using testing::Random;

constexpr DType kTypes[] = {DType::kInt8, DType::kUint8, DType::kInt16};

DType FilterType(DType type) { return type == DType::kUint8 ? type : DType::kInt8; }

// Little-endian, and of the exact size, so that a sanitizer sees any stray read.
std::vector<uint8_t> ToBytes(const std::vector<int32_t>& values, DType type) {
  const int size = type == DType::kInt16 ? 2 : 1;
  std::vector<uint8_t> bytes(values.size() * size);
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = values[i / size] >> 8 * (i % size);
  return bytes;
}

struct Case {
  Conv conv = {};
  std::vector<int32_t> input, filters, multipliers = {1 << 30}, shifts = {1};
  std::vector<int64_t> bias;

  // Zeros throughout, at a real multiplier of 1.
  Case(DType type, const ConvOptions& options, const Dims& x, const Dims& window,
       const Dims& requested = {})
      : input(NumElements(x)), filters(NumElements(window)) {
    const Result<ConvGeometry> geometry = ResolveConv(options, x, window, requested);
    EXPECT_OK(geometry);
    conv.geometry = *geometry;
    conv.type = type;
    conv.activation = RangeOf(type);
    bias.resize(geometry->output_channels());
  }

  Result<std::vector<uint8_t>> Run(const Executor& executor = {}) const {
    const std::vector<uint8_t> x = ToBytes(input, conv.type);
    const std::vector<uint8_t> weights = ToBytes(filters, FilterType(conv.type));
    Conv full = conv;
    full.input = x.data();
    full.filters = weights.data();
    full.bias = bias;
    full.multipliers = multipliers;
    full.shifts = shifts;
    const std::vector<int32_t> stale(NumElements(conv.geometry.output_dims()), 0x5A5A);
    std::vector<uint8_t> output = ToBytes(stale, conv.type);
    TE_RETURN_IF_ERROR(Convolve(full, output.data(), executor));
    return output;
  }
};

// The rounding as specified, in 128 bits so that nothing overflows.
__int128 Scale(__int128 sum, int64_t multiplier, int shift, DType type) {
  const __int128 one = 1;
  if (type == DType::kInt16) {
    const __int128 product = sum * std::min<int64_t>((multiplier + (1 << 15)) >> 16, 0x7FFF);
    if (shift >= 15) return product * (one << (shift - 15));
    return (product + (one << (14 - shift))) >> (15 - shift);
  }
  const __int128 product = sum * (one << std::max(shift, 0)) * multiplier;
  const __int128 high = (product + (product >= 0 ? 1 << 30 : 1 - (1 << 30))) / (one << 31);
  const __int128 divisor = one << std::max(-shift, 0);
  return (high + (high >= 0 ? divisor : -divisor) / 2) / divisor;
}

// Calls visit(input, output, filter position) for each that meet along an axis.
template <typename Visitor>
void ForEachMeeting(const ConvAxis& axis, bool transposed, const Visitor& visit) {
  for (int64_t window = 0; window < (transposed ? axis.input : axis.output); ++window) {
    for (int64_t position = 0; position < axis.filter; ++position) {
      const int64_t place = window * axis.stride + position * axis.dilation - axis.padding;
      if (place < 0 || place >= (transposed ? axis.output : axis.input)) continue;
      visit(transposed ? window : place, transposed ? place : window, position);
    }
  }
}

std::vector<uint8_t> Reference(const Case& c) {
  const ConvGeometry& g = c.conv.geometry;
  const int64_t outputs = g.output_channels(), depth = g.group_inputs;
  std::vector<int64_t> sums(NumElements(g.output_dims()));
  const auto add_products = [&](int64_t source, int64_t target, int64_t position) {
    for (int64_t output = 0; output < outputs; ++output) {
      const int64_t first = (source * g.groups + output / g.group_outputs) * depth;
      for (int64_t i = 0; i < depth; ++i) {
        const int64_t weight = g.transposed ? (position * outputs + output) * depth + i
                                            : (position * depth + i) * outputs + output;
        sums[target * outputs + output] += (c.input[first + i] - c.conv.input_zero_point) *
                                           (c.filters[weight] - c.conv.filter_zero_point);
      }
    }
  };
  for (int64_t image = 0; image < g.batch; ++image) {
    ForEachMeeting(g.rows, g.transposed, [&](int64_t y, int64_t to_y, int64_t row) {
      ForEachMeeting(g.columns, g.transposed, [&](int64_t x, int64_t to_x, int64_t column) {
        add_products((image * g.rows.input + y) * g.columns.input + x,
                     (image * g.rows.output + to_y) * g.columns.output + to_x,
                     row * g.columns.filter + column);
      });
    });
  }
  std::vector<int32_t> values(sums.size());
  for (size_t i = 0; i < sums.size(); ++i) {
    const int64_t channel = i % outputs, k = channel % c.shifts.size();
    const __int128 scaled =
        Scale(sums[i] + c.bias[channel], c.multipliers[k], c.shifts[k], c.conv.type);
    values[i] = std::clamp<__int128>(scaled + c.conv.output_zero_point, c.conv.activation.min,
                                     c.conv.activation.max);
  }
  return ToBytes(values, c.conv.type);
}

// Returns the hash of the output.
uint64_t ExpectReference(const Case& c, const Executor& executor = {}) {
  const std::vector<uint8_t> expected = Reference(c);
  ForEachIsa([&] {
    const Result<std::vector<uint8_t>> actual = c.Run(executor);
    EXPECT_OK(actual);
    EXPECT(*actual == expected);
  });
  return testing::Hash(expected);
}

// Half of the values lie at the ends of the range.
int32_t Level(Random& random, DType type) {
  const Interval range = RangeOf(type);
  const int64_t kind = random.Between(0, 3);
  return kind == 0 ? range.min : kind == 1 ? range.max : random.Between(range.min, range.max);
}

// With scales that keep most outputs off the clamps.
void Randomize(Case& c, Random& random) {
  const DType type = c.conv.type;
  for (int32_t& value : c.input) value = Level(random, type);
  for (int32_t& value : c.filters) value = Level(random, FilterType(type));
  for (int64_t& value : c.bias) value = random.Between(-50000, 50000);
  if (type != DType::kInt16) c.conv.input_zero_point = Level(random, type);
  if (type == DType::kUint8) c.conv.filter_zero_point = random.Between(100, 156);
  c.conv.output_zero_point = RangeOf(type).max / 2 - random.Between(0, 60);
  c.conv.activation.min += random.Between(0, 20);
  c.conv.activation.max -= random.Between(0, 20);
  c.multipliers.resize(random.Between(0, 2) == 0 ? 1 : c.bias.size());
  c.shifts.resize(c.multipliers.size());
  for (int32_t& value : c.multipliers) value = random.Between(1 << 30, INT32_MAX);
  for (int32_t& value : c.shifts) value = random.Between(-13, -9);
}

Case RandomCase(DType type, Random& random) {
  const auto between = [&](int64_t low, int64_t high) { return random.Between(low, high); };
  const bool transposed = between(0, 1), same = between(0, 1);
  const ConvOptions options = {
      transposed, same, {between(1, 3), between(1, 3)}, {between(1, 2), between(1, 2)}};
  const int64_t groups = transposed || between(0, 2) > 0 ? 1 : between(2, 3);
  const int64_t depth = between(1, 37);
  const int64_t outputs = groups * between(1, groups == 1 && between(0, 1) ? 135 : 20);
  Dims window = {between(1, 4), between(1, 4), depth, outputs};
  Dims large = {between(1, 2), between(1, 6), between(1, 7), groups * depth};
  for (int axis : {0, 1})
    large[axis + 1] += same ? 0 : (window[axis] - 1) * options.dilations[axis];
  if (!transposed) return Case(type, options, large, window);
  ConvOptions forward = options;
  forward.transposed = false;
  std::swap(window[2], window[3]);
  large[3] = outputs;
  return Case(type, options, *ConvOutputShape(forward, large, window, {}), window, large);
}

ConvOptions Plain(bool transposed = false, int64_t stride = 1) {
  return {transposed, true, {stride, stride}, {1, 1}};
}

TEST(ConvMatchesItsDefinitionAndGoldenHashes) {
  const uint64_t golden[] = {3361269245512501416u, 12177974913091744251u, 2404246213427624637u};
  for (int i = 0; i < 3; ++i) {
    Random random(i);
    std::vector<uint64_t> hashes;
    for (int trial = 0; trial < 100; ++trial) {
      Case c = RandomCase(kTypes[i], random);
      Randomize(c, random);
      hashes.push_back(ExpectReference(c));
    }
    EXPECT_EQ(testing::Hash(hashes), golden[i]);
  }
}

TEST(ConvIsTheSameWithAnyThreadCount) {
  Random random(3);
  for (DType type : kTypes) {
    for (Case c : {Case(type, Plain(), {2, 19, 23, 5}, {3, 3, 5, 70}),
                   Case(type, Plain(true, 2), {2, 15, 17, 6}, {5, 5, 19, 6}, {2, 29, 34, 19}),
                   Case(type, Plain(false, 7), {1, 150, 140, 51}, {1, 1, 51, 2})}) {
      Randomize(c, random);
      for (int threads : {1, 2, 7}) ExpectReference(c, testing::Threads(threads));
    }
  }
}

TEST(ConvRoundsEveryShiftAndTie) {
  Random random(4);
  for (DType type : kTypes) {
    const int64_t most = (int64_t{1} << (type == DType::kInt16 ? 47 : 31)) - 40000;
    for (int shift = -31; shift <= 40; ++shift) {
      Case c(type, Plain(), {1, 1, 7, 1}, {1, 1, 1, 64});
      c.conv.input_zero_point = c.conv.output_zero_point = type == DType::kUint8 ? 128 : 0;
      for (int i = 0; i < 7; ++i) c.input[i] = c.conv.input_zero_point + i - 3;
      c.filters.assign(64, 1);
      c.shifts.assign(64, shift);
      c.multipliers.resize(64);
      for (int i = 0; i < 64; ++i) {
        const int32_t choices[] = {1 << 30, INT32_MAX, 3 << 29, 0};
        c.multipliers[i] = i < 48 ? choices[i % 4] : random.Between(1 << 30, INT32_MAX);
        // At a multiplier of 2^30, an odd multiple of 2^-shift is a tie.
        const int64_t tie = random.Between(-9, 9) * (int64_t{1} << std::max(-shift, 0));
        const int64_t near = std::clamp(tie, -most, most);
        c.bias[i] = i < 4 ? most : i < 8 ? -most : near;
      }
      ExpectReference(c);
    }
  }
}

TEST(ConvSumsTheLargestProductsWithoutSaturating) {
  for (DType type : kTypes) {
    const Interval range = RangeOf(type), weights = RangeOf(FilterType(type));
    for (int corner = 0; corner < 4; ++corner) {
      // Past the 255 pairs of int16 products that fit int32, in one tap and over several.
      for (int64_t depth : {200, 512, 1031}) {
        Case c(type, Plain(), {1, 3, 3, depth}, {3, 3, depth, 2});
        std::fill(c.input.begin(), c.input.end(), corner & 1 ? range.max : range.min);
        std::fill(c.filters.begin(), c.filters.end(), corner & 2 ? weights.max : weights.min);
        if (type != DType::kInt16) c.conv.input_zero_point = corner & 1 ? range.min : range.max;
        if (type == DType::kUint8) c.conv.filter_zero_point = corner & 2 ? 0 : 255;
        if (type == DType::kUint8) c.conv.output_zero_point = 128;
        c.shifts = {-22};
        ExpectReference(c);
      }
    }
  }
}

TEST(ConvRefusesExactlyTheAccumulatorsThatCouldOverflow) {
  Case c(DType::kInt8, Plain(), {1, 1, 2, 2}, {1, 1, 2, 1});
  c.input = {127, -128, -128, 127};
  c.filters = {100, -3};
  c.shifts = {-24};
  for (int64_t edge :
       {int64_t{INT32_MAX} - 127 * 100 - 128 * 3, int64_t{INT32_MIN} + 128 * 100 + 127 * 3}) {
    c.bias = {edge};
    ExpectReference(c);
    c.bias[0] += edge > 0 ? 1 : -1;
    EXPECT_ERROR(c.Run(), "32-bit accumulator of output channel 0 could overflow");
  }
  c.conv.type = DType::kInt16;
  for (int64_t bias : {int64_t{1} << 47, INT64_MAX, INT64_MIN}) {
    c.bias = {bias};
    EXPECT_ERROR(c.Run(), "48-bit accumulator");
  }
}

TEST(ConvTakesEmptyTensors) {
  for (DType type : kTypes) {
    ExpectReference(Case(type, Plain(), {0, 4, 4, 2}, {3, 3, 2, 5}));
    ExpectReference(Case(type, Plain(), {1, 0, 4, 2}, {3, 3, 2, 5}));
    ExpectReference(Case(type, Plain(), {1, 4, 4, 2}, {3, 3, 2, 0}));
    Case bias_alone(type, Plain(), {1, 300, 300, 0}, {kMaxWindow, kMaxWindow, 0, 1});
    bias_alone.bias = {7};
    const std::vector<uint8_t> sevens = ToBytes(std::vector<int32_t>(300 * 300, 7), type);
    ForEachIsa([&] { EXPECT(*bias_alone.Run() == sevens); });
  }
}

TEST(ConvShapesMayBePartlyUnknown) {
  const auto shape = [](const ConvOptions& options, PartialShape x, PartialShape window,
                        PartialShape requested = {}) {
    const Result<Dims> dims = ConvOutputShape(options, x, window, requested);
    return dims.ok() ? FormatDims(*dims) : dims.status().message();
  };
  const ConvOptions valid = {false, false, {2, 1}, {1, 3}};
  EXPECT_EQ(shape(Plain(), {}, {}), "[?, ?, ?, ?]");
  EXPECT_EQ(shape(Plain(false, 2), Dims{-1, 7, -1, 3}, {}), "[?, 4, ?, ?]");
  EXPECT_EQ(shape(valid, Dims{1, 9, 9, 3}, Dims{3, 3, 3, 8}), "[1, 4, 3, 8]");
  EXPECT_EQ(shape(valid, Dims{1, 9, 9, 3}, Dims{-1, 3, -1, 8}), "[1, ?, 3, 8]");
  EXPECT_EQ(shape(Plain(true, 2), Dims{2, 4, 4, 3}, Dims{5, 5, 8, 3}, Dims{-1, 7, -1, -1}),
            "[2, 7, ?, 8]");
}

}  // namespace
}  // namespace tf_entropy::quant
