// The passes of layers, and the guard that they share with whole streams.

#include <cmath>
#include <vector>

#include "kernels/mixture/mixture_stream.h"
#include "kernels/stepwise/stepwise.h"
#include "kernels/stream/stream.h"
#include "tests/support/testing.h"

namespace tf_entropy {
namespace {

using testing::Random;
using testing::Threads;
using Floats = std::vector<float>;

const ScaleLadder kLadder = *ScaleLadder::Between(0.11f, 256);

const SharedTables& Tables() {
  static const SharedTables kTables =
      *TableSet::Parse(AsBytes(*kLadder.Tables(Distribution::kGaussian, {})));
  return kTables;
}

// Latents with some outliers, coded as `lengths` says: passes of those sizes in turn.
struct Frame {
  Frame(int64_t size, bool masked = false) {
    Random random(size);
    for (int64_t i = 0; i < size; ++i) {
      scale.push_back(BitCast<float>(static_cast<int32_t>(random.Between(0x3DC00000, 0x41000000))));
      loc.push_back(8 * random.Uniform() - 4);
      const float spread = random.Between(0, 999) == 0 ? 1e6 : 3 * scale[i];
      y.push_back(loc[i] + spread * (random.Uniform() - 0.5));
      if (masked) where.push_back(random.Between(0, 2) != 0);
    }
  }

  int64_t size() const { return y.size(); }

  static View Part(const Floats& all, int64_t begin, int64_t count) {
    return View::Dense(DType::kFloat32, all.data() + begin, {count});
  }
  OptionalView Where(int64_t begin, int64_t count) const {
    if (where.empty()) return std::nullopt;
    return View::Dense(DType::kBool, where.data() + begin, {count});
  }
  Operands Of(const Floats& values, int64_t begin, int64_t count) const {
    return {
        Part(values, begin, count),
        {},
        Latents{
            kLadder, Part(scale, begin, count), Part(loc, begin, count), {}, Where(begin, count)}};
  }
  MixtureModel Mixtures(int64_t begin, int64_t count) const {
    const auto rows = [&](const Floats& all) {
      return View::Dense(DType::kFloat32, all.data() + begin, {count, 1});
    };
    return {rows(scale), rows(loc),           rows(scale), 0.11f, 256, MixtureKind::kLogistic,
            {},          Where(begin, count), value_range};
  }

  template <typename Each>
  Status ForPasses(const Dims& lengths, Each each) const {
    for (int64_t begin = 0, turn = 0; begin < size(); begin += lengths[turn++ % lengths.size()]) {
      TE_RETURN_IF_ERROR(each(begin, std::min(lengths[turn % lengths.size()], size() - begin)));
    }
    return {};
  }

  Floats Rounded() const {
    Floats rounded(size());
    for (int64_t i = 0; i < size(); ++i) {
      if (where.empty() || where[i]) rounded[i] = std::nearbyint(y[i] - loc[i]) + loc[i];
    }
    return rounded;
  }

  std::string Put(const Dims& lengths, const Executor& executor = {}) const {
    StepEncoder encoder = *StepEncoder::Create({});
    Floats y_hat(size());
    EXPECT_OK(ForPasses(lengths, [&](int64_t begin, int64_t count) {
      return encoder.Put(TablePass{Of(y, begin, count), Tables()}, Part(y_hat, begin, count),
                         executor);
    }));
    EXPECT(y_hat == Rounded());
    return encoder.Finish(0, executor);
  }

  Result<Floats> Get(const std::string& stream, const Dims& lengths,
                     const Executor& executor = {}) const {
    const Bytes bytes = AsBytes(stream);
    TE_ASSIGN_OR_RETURN(StepDecoder decoder, StepDecoder::Create({&bytes, 1}, {}));
    Floats y_hat(size());
    TE_RETURN_IF_ERROR(ForPasses(lengths, [&](int64_t begin, int64_t count) {
      return decoder.Get(TablePass{Of(y_hat, begin, count), Tables()}, executor);
    }));
    EXPECT_OK(decoder.Finish());
    return y_hat;
  }

  Result<std::string> PutMixtures(const Dims& lengths, const Executor& executor = {}) const {
    StepEncoder encoder = *StepEncoder::Create({});
    std::vector<int32_t> values(size());
    TE_RETURN_IF_ERROR(ForPasses(lengths, [&](int64_t begin, int64_t count) {
      return encoder.Put(Part(y, begin, count), Mixtures(begin, count), {&values[begin], count},
                         executor);
    }));
    return encoder.Finish(0, executor);
  }

  Status GetMixtures(const std::string& stream, const Dims& lengths,
                     const Executor& executor = {}) const {
    const Bytes bytes = AsBytes(stream);
    TE_ASSIGN_OR_RETURN(StepDecoder decoder, StepDecoder::Create({&bytes, 1}, {}));
    std::vector<int32_t> values(size()), expected(size());
    TE_RETURN_IF_ERROR(ForPasses(lengths, [&](int64_t begin, int64_t count) {
      return decoder.Get(Mixtures(begin, count), {count}, {&values[begin], count}, executor);
    }));
    for (int64_t i = 0; i < size(); ++i)
      expected[i] = where.empty() || where[i] ? std::nearbyint(y[i]) : 0;
    EXPECT(values == expected);
    return decoder.Finish();
  }

  std::string Compress() const {
    std::string stream;
    const auto allocate = [&](int64_t bytes) { return stream.resize(bytes), stream.data(); };
    EXPECT_OK(EncodeStream(Of(y, 0, size()), {Tables()}, allocate, {}));
    return stream;
  }

  Result<Floats> Decompress(const std::string& stream) const {
    TE_ASSIGN_OR_RETURN(const StreamReader reader, StreamReader::Open(AsBytes(stream)));
    Floats y_hat(size());
    TE_RETURN_IF_ERROR(DecodeStream(reader, {Tables()}, Of(y_hat, 0, size()), {}));
    return y_hat;
  }

  Floats y, scale, loc;
  std::vector<uint8_t> where;
  std::optional<std::array<float, 2>> value_range;
};

TEST(PassesLeaveNoTraceInTheBytes) {
  for (const int64_t size : {1, 33, 5000, 600001}) {
    for (const bool masked : {false, true}) {
      const Frame frame(size, masked);
      const std::string stream = frame.Put({size}, Threads(3));
      EXPECT(frame.Put({1, 192, 7, 4097, 70000}) == stream);
      EXPECT(*frame.Get(stream, {size}, Threads(3)) == frame.Rounded());
      EXPECT(*frame.Get(stream, {5, 1, 300, 9000}) == frame.Rounded());
      EXPECT(stream.size() <= 1.005 * frame.Compress().size() + 48);

      const std::string mixtures = *frame.PutMixtures({size}, Threads(3));
      EXPECT(*frame.PutMixtures({1, 192, 7, 4097}) == mixtures);
      EXPECT_OK(frame.GetMixtures(mixtures, {size}, Threads(3)));
      EXPECT_OK(frame.GetMixtures(mixtures, {5, 1, 300, 9000}));
    }
  }
}

TEST(DriftingScalesDecodeEvenFromTheEdges) {
  for (const bool at_edges : {false, true}) {
    Frame frame(at_edges ? 9000 : 300000);
    Random random(1);
    // At every edge that a shift could give, which forces the shortest runs.
    for (float& scale : frame.scale) {
      const int32_t edge = kLadder.low_bits() + (random.Between(0, 40 << 7) << 13);
      if (at_edges) scale = BitCast<float>(static_cast<int32_t>(edge + random.Between(-3, 3)));
    }
    const std::string whole = frame.Compress(), passes = frame.Put({192});
    Frame other = frame;
    for (float& scale : other.scale) scale *= random.Between(0, 1) ? 1 + 1e-5 : 1 - 1e-5;
    EXPECT(*other.Decompress(whole) == frame.Rounded());
    EXPECT(*other.Get(passes, {192}) == frame.Rounded());
    for (float& scale : other.scale) scale *= 1.002f;
    EXPECT_ERROR(other.Decompress(whole), "drifted");
    EXPECT_ERROR(other.Get(passes, {192}), "te.portable");
  }
}

TEST(ALocMayDriftButNotBeWrong) {
  for (const int64_t size : {2, 192, 70000}) {
    const Frame frame(size);
    const std::string whole = frame.Compress(), passes = frame.Put({100});
    Frame drifted = frame, forgotten = frame, shuffled = frame;
    for (float& loc : drifted.loc) loc += 0.01f;
    EXPECT_OK(drifted.Decompress(whole).status());
    EXPECT_OK(drifted.Get(passes, {100}).status());
    forgotten.loc.assign(size, 0);
    std::rotate(shuffled.loc.begin(), shuffled.loc.begin() + 1, shuffled.loc.end());
    for (const Frame* wrong : {&forgotten, &shuffled}) {
      EXPECT_ERROR(wrong->Decompress(whole), "loc or step");
      EXPECT_ERROR(wrong->Get(passes, {100}), "loc or step");
    }
  }
}

TEST(APassThatFailsChangesNothing) {
  const Frame frame(9000);
  Frame bad = frame;
  bad.scale[8000] = NAN;
  Floats y_hat(9000);
  StepEncoder encoder = *StepEncoder::Create({});
  const View out = Frame::Part(y_hat, 0, 9000);
  EXPECT_ERROR(encoder.Put(TablePass{bad.Of(bad.y, 0, 9000), Tables()}, out, {}), "scale[8000]");
  EXPECT_OK(encoder.Put(TablePass{frame.Of(frame.y, 0, 9000), Tables()}, out, {}));
  const std::string stream = encoder.Finish(0);
  EXPECT(stream == frame.Put({9000}));
  const Bytes bytes = AsBytes(stream);
  StepDecoder decoder = std::move(*StepDecoder::Create({&bytes, 1}, {}));
  EXPECT_ERROR(decoder.Get(TablePass{bad.Of(y_hat, 0, 9000), Tables()}, {}), "scale[8000]");
  EXPECT_ERROR(decoder.Finish(), "9000 values");
  EXPECT_OK(decoder.Get(TablePass{frame.Of(y_hat, 0, 9000), Tables()}, {}));
  EXPECT_ERROR(decoder.Get(TablePass{frame.Of(y_hat, 0, 1), Tables()}, {}), "0 values left");
}

TEST(TheEndsOfAValueRangeTakeTheTails) {
  Frame frame(4000);
  frame.value_range = {0, 255};
  for (int i = 0; i < 4000; ++i) frame.y[i] = i % 2 * 255, frame.loc[i] = i % 2 ? 1e9 : -300;
  EXPECT(frame.PutMixtures({4000})->size() < 40);
  Random random(3);
  for (float& y : frame.y) y = random.Between(0, 255);
  for (float& loc : frame.loc) loc = random.Between(-40, 300);
  const std::string stream = *frame.PutMixtures({33});
  EXPECT_OK(frame.GetMixtures(stream, {500}));
  frame.loc[5] += 1;
  EXPECT_ERROR(frame.GetMixtures(stream, {500}), "bit for bit");
  frame.y[7] = 256;
  EXPECT_ERROR(frame.PutMixtures({33}), "y[7] is 256; it must lie in value_range");
}

}  // namespace
}  // namespace tf_entropy
