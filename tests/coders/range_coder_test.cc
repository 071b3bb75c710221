#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "kernels/base/byte_io.h"
#include "kernels/coders/range_tensor.h"
#include "tests/support/testing.h"

namespace tf_entropy::testing {
namespace {

struct Interval {
  uint32_t low;
  uint32_t high;
  int precision;
};

// docs/spec/range-coder.md to the letter: L is a string of big-endian bytes, and carries run
// through it.
class ReferenceEncoder {
 public:
  void Put(const Interval& interval) {
    const uint64_t start = range_ * interval.low >> interval.precision;
    range_ = (range_ * interval.high >> interval.precision) - start;
    Add(start);
    if (range_ <= 0x10000) {
      range_ <<= 16;
      low_.append(2, '\0');
    }
  }

  // The 16-bit symbol that keeps 2^32 inside the range, so that a carry stays undecided.
  Interval Straddle() const {
    const uint32_t symbol = std::min<uint64_t>(((kWindow - Window()) << 16) / range_, 0xFFFF);
    return {symbol, symbol + 1, 16};
  }

  std::string Finish() {
    const uint64_t window = Window();
    if (window + range_ > kWindow) {
      Add(kWindow - window);
      return low_.substr(0, low_.find_last_not_of('\0') + 1);
    }
    for (int dropped = 4;; --dropped) {
      const uint64_t gap = -window % (uint64_t{1} << 8 * dropped);
      if (gap >= range_) continue;
      Add(gap);
      return low_.substr(0, low_.size() - dropped);
    }
  }

 private:
  static constexpr uint64_t kWindow = uint64_t{1} << 32;

  uint64_t Window() const {
    uint64_t window = 0;
    for (const uint8_t byte : low_.substr(low_.size() - 4)) window = window << 8 | byte;
    return window;
  }

  void Add(uint64_t amount) {
    for (auto byte = low_.rbegin(); amount != 0; ++byte, amount >>= 8) {
      amount += static_cast<uint8_t>(*byte);
      *byte = static_cast<char>(amount);
    }
  }

  std::string low_ = std::string(4, '\0');
  uint64_t range_ = kWindow;
};

ByteSink Into(std::string& text) {
  return [&text](Bytes bytes) { text += AsText(bytes); };
}

// Codes the intervals in calls of `per_call` each, compares the bytes, and reads them back.
std::string CheckStream(const std::vector<Interval>& intervals, size_t per_call) {
  ReferenceEncoder reference;
  for (const Interval& interval : intervals) reference.Put(interval);
  std::string encoded;
  RangeEncoder encoder;
  for (size_t first = 0; first < intervals.size(); first += per_call) {
    EXPECT_OK(encoder.Write(Into(encoded), [&](RangeEncoder::Cursor& cursor) {
      for (size_t i = first; i < std::min(first + per_call, intervals.size()); ++i) {
        cursor.Put(intervals[i].low, intervals[i].high, intervals[i].precision);
      }
      return Status();
    }));
  }
  encoder.Finish(Into(encoded));
  EXPECT(encoded == reference.Finish());

  RangeDecoder decoder(AsBytes(encoded));
  for (const auto& [low, high, precision] : intervals) {
    const uint32_t target = decoder.Peek(precision);
    EXPECT(low <= target && target < high && decoder.IsNext(low, high, precision));
    EXPECT(!decoder.IsNext(0, low, precision) && !decoder.IsNext(high, 1 << precision, precision));
    decoder.Skip(low, high, precision);
  }
  EXPECT(decoder.IsAtEnd());
  return encoded;
}

Interval RandomInterval(Random& random) {
  const int precision = random.Between(1, 16);
  const uint32_t width = random.Between(1, 1 << random.Between(0, precision));
  const uint32_t low = random.Between(0, (1 << precision) - width);
  return {low, low + width, precision};
}

// May have empty symbols, and may end early.
std::vector<int32_t> RandomCdf(Random& random, int symbols, int precision) {
  std::vector<int32_t> cdf(symbols + 1);
  const int32_t total = random.Between(0, 1) ? 1 << precision : random.Between(1, 1 << precision);
  const int32_t spread = random.Between(0, 1) ? total : total / 4;
  for (int i = 1; i < symbols; ++i) cdf[i] = random.Between(0, spread);
  cdf.back() = total;
  std::sort(cdf.begin(), cdf.end());
  return cdf;
}

}  // namespace

TEST(RangeCoderWritesTheSpecifiedBytes) {
  Random random(1);
  for (int trial = 0; trial < 3000; ++trial) {
    std::vector<Interval> intervals(random.Between(0, trial < 10 ? 20'000 : 12));
    for (Interval& interval : intervals) interval = RandomInterval(random);
    CheckStream(intervals, random.Between(1, trial % 2 ? 5 : 100'000));
  }
}

TEST(RangeCoderHoldsACarryOverManyBlocks) {
  Random random(2);
  int carried = 0, not_carried = 0;
  for (int trial = 0; trial < 60; ++trial) {
    ReferenceEncoder state;
    std::vector<Interval> intervals;
    const int end = 3010 + trial % 3;
    for (int i = 0; i < end; ++i) {
      intervals.push_back(i < 10 || i >= 3010 ? RandomInterval(random) : state.Straddle());
      state.Put(intervals.back());
    }
    const std::string encoded = CheckStream(intervals, trial % 2 ? 7 : 100'000);
    carried += encoded.find(std::string(5000, '\0')) != std::string::npos;
    not_carried += encoded.find(std::string(5000, '\xFF')) != std::string::npos;
  }
  EXPECT(carried > 0 && not_carried > 0);
}

TEST(RangeCoderIndexFindsWhatAScanFinds) {
  Random random(3);
  for (int trial = 0; trial < 300; ++trial) {
    const int precision = random.Between(1, 16);
    const int symbols = trial < 6 ? 100'000 : random.Between(1, 1 << random.Between(0, 9));
    const std::vector<int32_t> bounds = RandomCdf(random, symbols, precision);
    const Cdf cdf = {bounds.data(), symbols, precision};
    const CdfIndex index({&cdf, 1});
    for (int probe = 0; probe < 200; ++probe) {
      std::string bytes;
      for (int word = 0; word < 3; ++word) AppendFixed(bytes, random.Next(), 4);
      RangeDecoder indexed(AsBytes(bytes)), bisected = indexed;
      for (int i = 0; i < 30; ++i) {  // Often past the last byte.
        const auto above = std::upper_bound(bounds.begin(), bounds.end(), bisected.Peek(precision));
        const int32_t expected = above == bounds.end() ? kNoSymbol : above - bounds.begin() - 1;
        EXPECT_EQ(index.Decode(indexed, 0), expected);
        EXPECT_EQ(DecodeSymbol(bisected, cdf), expected);
        EXPECT_EQ(indexed.Peek(16), bisected.Peek(16));
      }
    }
  }
}

TEST(RangeCoderChecksEveryEntryOfEveryCdf) {
  for (const int length : {3, 5, 17}) {
    const Dims dims = {9, length};
    std::vector<int32_t> sound;
    for (int i = 0; i < 9 * length; ++i) sound.push_back(i % length * 256 / (length - 1));
    for (const bool strict : {false, true}) {
      const CdfRules rules = {8, strict};
      EXPECT_OK(rules.CheckRows(sound, dims, 0, 9, length));
      for (size_t at = 0; at < sound.size(); ++at) {
        for (const int32_t wrong : {-1, 257, INT32_MIN, INT32_MAX}) {
          std::vector<int32_t> cdf = sound;
          cdf[at] = wrong;
          EXPECT_ERROR(rules.CheckRows(cdf, dims, 0, 9, length), "cdf" + FormatPlace(at, dims));
        }
        if (at % length == 0) continue;
        std::vector<int32_t> flat = sound;
        flat[at] = flat[at - 1];
        EXPECT_EQ(rules.CheckRows(flat, dims, 0, 9, length).ok(), !strict);
      }
    }
  }
}

TEST(RangeCoderBroadcastsCdfsOverAnyAxes) {
  Random random(4);
  const Executor executor = Threads(3);
  for (int trial = 0; trial < 200; ++trial) {
    const int symbols = random.Between(1, 9), precision = random.Between(1, 16);
    Dims dims(random.Between(0, 7)), rows;
    for (int64_t& size : dims) size = random.Between(1, dims.size() < 3 ? 90 : 4);
    for (const int64_t size : dims) rows.push_back(random.Between(0, 1) ? size : 1);
    std::vector<int32_t> cdf;
    for (int64_t row = 0; row < NumElements(rows); ++row) {
      for (const int32_t bound : RandomCdf(random, symbols, precision)) cdf.push_back(bound);
    }
    ReferenceEncoder reference;
    std::vector<int16_t> data(NumElements(dims));
    for (size_t i = 0; i < data.size(); ++i) {
      int64_t row = 0, stride = 1, rest = i;
      for (int axis = dims.size(); axis-- > 0; rest /= dims[axis], stride *= rows[axis]) {
        row += rest % dims[axis] % rows[axis] * stride;
      }
      const int32_t* bounds = &cdf[row * (symbols + 1)];
      const int32_t target = random.Between(0, bounds[symbols] - 1);
      data[i] = std::upper_bound(bounds, bounds + symbols, target) - bounds - 1;
      reference.Put({uint32_t(bounds[data[i]]), uint32_t(bounds[data[i] + 1]), precision});
    }
    rows.push_back(symbols + 1);
    const auto coder = TensorCoder::Create(dims, cdf, rows, {precision, false}, executor);
    EXPECT_OK(coder);
    std::string encoded;
    EXPECT_OK(coder->Encode(data, Into(encoded)));
    EXPECT(encoded == reference.Finish());
    std::vector<int16_t> decoded(data.size());
    EXPECT_OK(coder->Decode(AsBytes(encoded), decoded));
    EXPECT(decoded == data);
  }
}

TEST(RangeCoderIsNeverWrongWithCdfsThatItChecksOnlyInPart) {
  Random random(5);
  const int rows = 40'000, symbols = 37, length = symbols + 1;
  std::vector<int32_t> cdf(rows * length);
  for (int i = 0; i < rows * length; ++i) cdf[i] = i % length * (1 + i / length % 6);
  std::vector<int16_t> data(rows), decoded(rows);
  for (int16_t& symbol : data) symbol = random.Between(0, symbols - 1);
  const auto create = [&](int64_t count, int threads) {
    return TensorCoder::Create({count}, {cdf.data(), count * length}, {count, length}, {8, false},
                               Threads(threads));
  };
  ReferenceEncoder reference;
  for (int i = 0; i < rows; ++i) {
    const int32_t* bounds = &cdf[i * length + data[i]];
    reference.Put({uint32_t(bounds[0]), uint32_t(bounds[1]), 8});
  }
  const std::string expected = reference.Finish();
  for (const int threads : {1, 3}) {
    std::string encoded;
    EXPECT_OK(create(rows, threads)->Encode(data, Into(encoded)));
    EXPECT(encoded == expected);
  }

  // Spoils one entry of one row: the encoder names that row, or else the round trip is exact.
  data.resize(2000);
  decoded.resize(2000);
  int refused = 0, trials = 600;
  for (int trial = 0; trial < trials; ++trial) {
    const int row = random.Between(0, 19);
    int32_t& entry = cdf[row * length + random.Between(0, symbols)];
    const int32_t sound = std::exchange(entry, trial % 9 ? random.Between(-9, 300) : random.Next());
    const auto coder = create(2000, 1);
    EXPECT_OK(coder);
    std::string encoded;
    if (const Status status = coder->Encode(data, Into(encoded)); status.ok()) {
      EXPECT_OK(coder->Decode(AsBytes(encoded), decoded));
      EXPECT(decoded == data);
    } else {
      EXPECT_ERROR(status, Concat("[", row));
      ++refused;
    }
    entry = sound;
  }
  EXPECT(refused > 0 && refused < trials);
}

}  // namespace tf_entropy::testing
