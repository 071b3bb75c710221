#include <cmath>
#include <vector>

#include "kernels/base/byte_io.h"
#include "kernels/base/cpu.h"
#include "kernels/base/ieee_math.h"
#include "kernels/mixture/mixture_stream.h"
#include "tests/support/testing.h"

namespace tf_entropy {
namespace {

using testing::Random;

View Floats(const float* values, Dims shape) { return View::Dense(DType::kFloat32, values, shape); }

struct Latents {
  // `wild` parameters span all of float32, and wild values all of int32.
  Latents(int64_t items, int64_t count, int components, bool wild)
      : shape{items, count, components} {
    Random random(count);
    const auto number = [&](int least, int most) {
      const double mantissa = 1 + random.Uniform() * 0.99;
      return static_cast<float>(std::ldexp(mantissa, random.Between(least, most)));
    };
    for (int64_t i = 0; i < NumElements(shape); ++i) {
      scale.push_back(wild ? number(-12, 22) : number(-3, 5));
      loc.push_back(wild ? number(-140, random.Between(0, 1) ? 127 : 32) : number(-3, 3));
      if (random.Between(0, 1)) loc.back() *= -1;
      weights.push_back(wild ? number(-40, 0) : number(-3, 0));
    }
    for (int64_t i = 0; i < items * count; ++i) {
      const int64_t limit = int64_t{1} << (wild ? random.Between(0, 31) : 3);
      y.push_back(random.Between(-limit, limit - 1));
    }
    if (wild && count > 1) y[0] = INT32_MIN, y[1] = INT32_MAX;
  }

  MixtureModel Model() const {
    MixtureModel model = {Floats(scale.data(), shape),
                          Floats(loc.data(), shape),
                          Floats(weights.data(), shape),
                          1e-3f,
                          1e6f,
                          kind};
    if (!step.empty()) model.step = OfValues(DType::kFloat64, step.data());
    if (!where.empty()) model.where = OfValues(DType::kBool, where.data());
    return model;
  }

  View OfValues(DType type, const void* data) const {
    return View::Dense(type, data, {shape[0], shape[1]});
  }

  std::vector<std::string> Encode(const Executor& executor = {}) const {
    const auto streams = EncodeMixture(OfValues(DType::kFloat64, y.data()), Model(), executor);
    EXPECT_OK(streams);
    return *streams;
  }

  Result<std::vector<double>> Decode(const std::vector<std::string>& streams,
                                     const Executor& executor = {}) const {
    std::vector<Bytes> data;
    for (const std::string& stream : streams) data.push_back(AsBytes(stream));
    TE_ASSIGN_OR_RETURN(const MixtureBatch batch,
                        OpenMixture(data, Model(), std::nullopt, 1 << 20));
    std::vector<int32_t> values(NumElements(batch.shape));
    TE_RETURN_IF_ERROR(DecodeMixture(batch, Model(), values, executor));
    return std::vector<double>(values.begin(), values.end());
  }

  Dims shape;
  std::vector<float> scale, loc, weights;
  std::vector<double> y, step;
  std::vector<uint8_t> where;
  MixtureKind kind = MixtureKind::kGaussian;
};

TEST(MixtureBytesAreFrozen) {
  const std::vector<Latents> cases = {{2, 0, 3, false},    {3, 1, 1, false},   {2, 263, 2, false},
                                      {1, 5001, 3, false}, {2, 300, 10, true}, {1, 2001, 3, true},
                                      {1, 3501, 1, true},  {1, 7003, 2, true}, {1, 18029, 3, true},
                                      {1, 30011, 2, true}};
  testing::ForEachIsa([&] {
    for (int threads : {1, 3}) {
      const Executor executor = testing::Threads(threads);
      std::string all;
      int lane_counts = 0;
      for (const Latents& latents : cases) {
        const std::vector<std::string> streams = latents.Encode(executor);
        const auto values = latents.Decode(streams, executor);
        EXPECT_OK(values);
        EXPECT(*values == latents.y);
        for (const std::string& stream : streams) all += stream;
        lane_counts |= ReadMixtureStream(latents.kind, AsBytes(streams[0]))->layout.lanes;
      }
      EXPECT_EQ(lane_counts, 2 * kMaxMixtureLanes - 1);
      EXPECT_EQ(testing::Hash(all), 2584687484728034294u);
    }
  });
}

TEST(MixtureOptionsAreFrozen) {
  std::vector<Latents> cases;
  std::vector<std::vector<double>> expected;
  Random random(2);
  for (int i = 0; i < 16; ++i) {
    Latents& latents = cases.emplace_back(2, 257 + 90 * i * i, 1 + i % 7, i % 3 == 0);
    latents.kind = i % 4 == 3 ? MixtureKind::kGaussian : MixtureKind::kLogistic;
    expected.push_back(latents.y);
    const int run = 1 << (i % 11);  // From single values to whole blocks.
    bool coded = true;
    for (size_t at = 0; at < latents.y.size(); ++at) {
      if (i % 2 == 1) latents.y[at] *= latents.step.emplace_back(0.1 + 3 * random.Uniform());
      if (i % 5 == 0) continue;
      if (at % run == 0) coded = random.Between(0, 2) != 0;
      latents.where.push_back(coded);
      if (coded) continue;
      latents.y[at] = latents.loc[at * latents.shape[2]] = NAN;
      expected.back()[at] = 0;
    }
  }
  testing::ForEachIsa([&] {
    const Executor executor = testing::Threads(ActiveIsa() == Isa::kPlain ? 1 : 3);
    std::string all;
    for (size_t i = 0; i < cases.size(); ++i) {
      const std::vector<std::string> streams = cases[i].Encode(executor);
      const auto values = cases[i].Decode(streams, executor);
      EXPECT_OK(values);
      EXPECT(*values == expected[i]);
      for (const std::string& stream : streams) all += stream;
    }
    EXPECT_EQ(testing::Hash(all), 3308078745801697625u);
  });
}

// Decoders search narrow mixtures near the likeliest value first, and must notice the strays.
TEST(MixtureNarrowWindowsRoundTrip) {
  for (const int64_t count : {20011, 60013, 120017}) {
    Latents latents(1, count, 4, false);
    Random random(1);
    for (float& scale : latents.scale) scale = 0.5 + random.Uniform() / 2;
    for (float& loc : latents.loc) loc = random.Uniform() * 2 - 1;
    for (double& y : latents.y) {
      y = random.Between(0, 40) == 0 ? random.Between(-12, 12) : random.Between(-1, 1);
    }
    const std::vector<std::string> streams = latents.Encode();
    testing::ForEachIsa([&] {
      const auto values = latents.Decode(streams);
      EXPECT_OK(values);
      EXPECT(*values == latents.y);
    });
  }
}

void ExpectBinsToTileTheTotalAndFollow(MixtureKind kind, double (*tail)(double)) {
  testing::ForEachIsa([&] {
    for (const float scale : {0.11f, 1.0f, 37.0f, 5000.0f}) {
      const float loc = 0.3f, weight = 1;
      const MixtureModel model = {
          Floats(&scale, {}), Floats(&loc, {}), Floats(&weight, {}), 0.1f, 1e6f, kind};
      const Dims shape = {kMixtureBlockSize, 1};
      MixtureReader reader(model, shape);
      EXPECT_OK(reader.Load(0, kMixtureBlockSize));
      const int32_t first = reader.block().first_value[0], last_bin = reader.block().last_bin[0];
      MixtureBins bins = {};
      int32_t reached = 0;
      double lost_nats = 0;
      for (int32_t bin = 0; bin <= last_bin; ++bin) {
        const int i = bin % kMixtureBlockSize;
        if (i == 0) {
          MixtureColumn<int32_t> values;
          for (int j = 0; j < kMixtureBlockSize; ++j) values[j] = first + bin + j;
          reader.FindValues(values, bins);
        }
        EXPECT_EQ(bins.start[i], reached);
        const int32_t count = bins.end[i] - reached;
        EXPECT(count > 0);
        reached += count;
        const double distance = std::abs(first + bin - double{loc});
        const double mass = tail((distance - 0.5) / scale) - tail((distance + 0.5) / scale);
        if (mass > 0) lost_nats += mass * ieee::Log(mass * kMixtureTotal / count);
      }
      EXPECT_EQ(reached, kMixtureTotal);
      EXPECT(lost_nats < 1e-4);
    }
  });
}

TEST(MixtureBinsFollowTheGaussian) {
  ExpectBinsToTileTheTotalAndFollow(MixtureKind::kGaussian, ieee::NormalTail);
}

TEST(MixtureBinsFollowTheLogistic) {
  ExpectBinsToTileTheTotalAndFollow(MixtureKind::kLogistic,
                                    [](double z) { return 1 / (1 + std::exp(z)); });
}

TEST(MixtureDamageIsAnError) {
  const Latents latents(1, 20, 2, false);
  const std::string stream = latents.Encode()[0];
  for (size_t i = 0; i < stream.size(); ++i) {
    EXPECT_ERROR(latents.Decode({stream.substr(0, i)}), "data[0] is ");
    std::string flipped = stream;
    flipped[i] ^= 1 << i % 8;
    EXPECT_ERROR(latents.Decode({flipped}), "damaged");
  }
}

TEST(MixtureForgedShapesAreRefused) {
  const Latents latents(1, 1, 2, false);
  const auto forged = [](const Dims& shape, int64_t chunk_size) {
    return WriteMixtureStream(MixtureKind::kGaussian, {shape, {chunk_size, 1}, {AsBytes("x")}, 0});
  };
  EXPECT_ERROR(latents.Decode({forged({int64_t{1} << 50}, int64_t{1} << 50)}), "max_elements");
  EXPECT_ERROR(latents.Decode({forged({int64_t{1} << 50}, 1)}), "malformed");
  EXPECT_ERROR(latents.Decode({forged({INT64_MAX, INT64_MAX}, 1)}), "malformed");
  EXPECT_ERROR(latents.Decode({forged({1}, 0)}), "malformed");
  EXPECT_ERROR(latents.Decode({forged({1 << 20}, INT64_MAX)}), "does not decode");
}

}  // namespace
}  // namespace tf_entropy
