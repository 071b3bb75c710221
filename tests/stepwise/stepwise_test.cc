#include "kernels/stepwise/stepwise.h"

#include <cmath>
#include <vector>

#include "kernels/base/byte_io.h"
#include "kernels/coders/interval_coder.h"
#include "tests/support/testing.h"

namespace tf_entropy {
namespace {

using testing::Random;

template <typename T>
struct Message {
  Message(int64_t streams, int64_t length, int64_t alphabet) : shape{streams, length, alphabet} {
    Random random(alphabet);
    for (int64_t i = 0; i < NumElements(shape); ++i) {
      const bool impossible = i % alphabet != 0 && random.Between(0, 9) == 0;
      const double mantissa = impossible ? 0 : 1 + random.Uniform();
      pmf.push_back(impossible ? 0 : std::ldexp(mantissa, random.Between(-30, 0)));
    }
    for (int64_t i = 0; i < streams * length; ++i)
      symbols.push_back(random.Between(0, alphabet - 1));
  }

  std::vector<std::string> Encode(const Executor& executor = {}) const {
    Result<StepEncoder> encoder = StepEncoder::Create({shape[0]});
    EXPECT_OK((encoder->Put<int32_t, T>(symbols, pmf, shape, executor)));
    std::vector<std::string> streams;
    for (int64_t i = 0; i < shape[0]; ++i) streams.push_back(encoder->Finish(i));
    return streams;
  }

  Result<std::vector<int32_t>> Decode(const std::vector<std::string>& streams,
                                      const Executor& executor = {}) const {
    std::vector<Bytes> data;
    for (const std::string& stream : streams) data.push_back(AsBytes(stream));
    TE_ASSIGN_OR_RETURN(StepDecoder decoder, StepDecoder::Create(data, {shape[0]}));
    std::vector<int32_t> read(symbols.size());
    TE_RETURN_IF_ERROR(decoder.Get<T>(pmf, shape, read, executor));
    TE_RETURN_IF_ERROR(decoder.Finish());
    return read;
  }

  Dims shape;
  std::vector<T> pmf;
  std::vector<int32_t> symbols;
};

template <typename T>
void ExpectStoredBytes(uint64_t hash) {
  std::vector<Message<T>> messages;
  for (int alphabet : {1, 2, 15, 16, 17, 127, 128, 129, 300, 4099}) {
    messages.emplace_back(3, 12, alphabet);
  }
  testing::ForEachIsa([&] {
    for (int threads : {1, 3}) {
      const Executor executor = testing::Threads(threads);
      std::string all;
      for (const Message<T>& message : messages) {
        const std::vector<std::string> streams = message.Encode(executor);
        const auto read = message.Decode(streams, executor);
        EXPECT_OK(read);
        EXPECT(*read == message.symbols);
        for (const std::string& stream : streams) all += stream;
      }
      EXPECT_EQ(testing::Hash(all), hash);
    }
  });
}

TEST(StepFloatBytesAreFrozen) { ExpectStoredBytes<float>(10828669161492097647u); }
TEST(StepDoubleBytesAreFrozen) { ExpectStoredBytes<double>(4355522225344125856u); }

// Intervals that hold the midpoint leave a run of 0xFF, which the last one carries through.
TEST(StepIntervalsCarryThroughLongRuns) {
  constexpr uint64_t kTotal = 1000003;
  std::string midpoint(64, '\0');
  midpoint[0] = '\x80';
  for (int length = 0; length < 20; ++length) {
    IntervalDecoder guide(AsBytes(midpoint));
    IntervalEncoder encoder;
    encoder.Reserve(length + 1);
    std::vector<uint32_t> starts;
    for (int i = 0; i <= length; ++i) {
      starts.push_back(guide.Peek(kTotal));
      guide.Take(starts.back(), 1);
      if (i == length && length % 2 == 0) ++starts.back();
      encoder.Put(starts.back(), 1, kTotal);
    }
    std::string code;
    encoder.AppendTo(code);
    if (length % 2 == 0) EXPECT_EQ(code[0], '\x80');
    IntervalDecoder decoder(AsBytes(code));
    for (uint32_t start : starts) {
      EXPECT_EQ(decoder.Peek(kTotal), start);
      decoder.Take(start, 1);
    }
    EXPECT(decoder.AtEnd());
  }
}

TEST(StepDamageIsAnError) {
  const Message<float> message(1, 9, 20);
  const std::string stream = message.Encode()[0];
  for (size_t i = 0; i < stream.size(); ++i) {
    EXPECT_ERROR(message.Decode({stream.substr(0, i)}), "data[0] is ");
    for (int bit = 0; bit < 8; ++bit) {
      std::string flipped = stream;
      flipped[i] ^= 1 << bit;
      EXPECT_ERROR(message.Decode({flipped}), "damaged");
    }
  }
  EXPECT_ERROR(message.Decode({stream + '\0'}), "damaged");
}

TEST(StepBadMassesAreFoundInEveryPlace) {
  const auto check = [](auto zero) {
    using T = decltype(zero);
    for (T bad : {T{-1e-30f}, T{NAN}, T{INFINITY}}) {
      for (int place = 0; place < 35; ++place) {
        std::vector<T> pmf(35, 1);
        pmf[(place + 1) % 35] = -zero;
        pmf[place] = bad;
        const std::vector<int32_t> symbol = {0};
        EXPECT_ERROR((StepEncoder::Create({})->Put<int32_t, T>(symbol, pmf, {35}, {})),
                     Concat("pmf[", place, "] is ", bad));
      }
    }
  };
  testing::ForEachIsa([&] {
    check(0.0f);
    check(0.0);
  });
}

}  // namespace
}  // namespace tf_entropy
