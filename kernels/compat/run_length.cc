#include "kernels/compat/run_length.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "kernels/base/platform.h"
#include "kernels/compat/bit_codes.h"

namespace tf_entropy::compat {
namespace {

// One value can take 2^31 bits in a Rice code, so a small tensor could fill any memory.
constexpr int64_t kUnaryBitsAllowed = int64_t{1} << 32;
constexpr int64_t kUnaryBitsAllowedPerValue = 256;

int64_t Magnitude(int32_t value) { return std::abs(int64_t{value}); }

// Yields, in order, the places where a run ends, and then the size for ever. It looks at 64 values
// at a time, so that short runs cost no mispredicted branch.
class RunEnds {
 public:
  // The places are those of the non-zero values or, with `changes`, those where zeros and
  // non-zeros take over from each other.
  RunEnds(Span<const int32_t> data, bool changes) : data_(data), changes_(changes) {}

  int64_t Next() {
    while (ends_ == 0) {
      block_ += 64;
      if (block_ >= data_.size()) return data_.size();
      const int64_t count = std::min<int64_t>(data_.size() - block_, 64);
      ends_ = NonZeros(&data_[block_], count);
      if (changes_) {
        ends_ ^= (ends_ << 1) | (block_ > 0 && data_[block_ - 1] != 0);
      }
    }
    const int64_t place = block_ + CountTrailingZeros(ends_);
    ends_ &= ends_ - 1;
    return place;
  }

 private:
  static uint64_t NonZeros(const int32_t* values, int64_t count) {
    uint8_t flags[64] = {};
    if (count == 64) {
      for (int i = 0; i < 64; ++i) flags[i] = values[i] != 0;  // A fixed count vectorizes.
    } else {
      for (int i = 0; i < count; ++i) flags[i] = values[i] != 0;
    }
    uint64_t mask = 0;
    TE_UNROLL(8)
    for (int i = 0; i < 64; i += 8) {
      uint64_t eight;
      std::memcpy(&eight, flags + i, 8);
      mask |= ((eight * 0x0102040810204080) >> 56) << i;  // Gathers the low bit of each byte.
    }
    return mask;
  }

  const Span<const int32_t> data_;
  const bool changes_;
  int64_t block_ = -64;
  uint64_t ends_ = 0;
};

TE_COLD Status NoRoomForLeast(int64_t at) {
  return InvalidArgument("data holds -2^31 at value ", at,
                         ", for which the gamma code has no room; a magnitude_code of 0 or more "
                         "has");
}

TE_COLD Status Unreadable(const char* fault, int64_t at, int64_t size) {
  return DataLoss("code ", fault, " at value ", at, " of ", size,
                  "; it is damaged, or was written with other codes or another shape");
}

TE_COLD Status Unreadable(bool ran_out, int64_t at, int64_t size) {
  return Unreadable(ran_out ? "ends" : "holds too long a run or too large a value", at, size);
}

}  // namespace

Result<RunLengthCode> RunLengthCode::Create(int64_t run_length_code, int64_t magnitude_code,
                                            bool use_run_length_for_non_zeros) {
  if (const int64_t larger = std::max(run_length_code, magnitude_code); larger > kMaxRiceBits) {
    return InvalidArgument(larger == run_length_code ? "run_length_code" : "magnitude_code", " is ",
                           larger, "; it must be at most ", kMaxRiceBits);
  }
  const auto narrow = [](int64_t code) { return static_cast<int>(std::max<int64_t>(code, -1)); };
  return RunLengthCode{narrow(run_length_code), narrow(magnitude_code),
                       use_run_length_for_non_zeros};
}

Status RunLengthCode::CheckSize(Span<const int32_t> data) const {
  const int code = magnitude_code;
  if (code < 0) return {};
  int64_t left = kUnaryBitsAllowed + kUnaryBitsAllowedPerValue * data.size();
  for (const int32_t value : data) {
    left -= Magnitude(value) >> code;
    if (left < 0) {
      return InvalidArgument("data's values are too large for magnitude_code ", code,
                             ": the code would exceed 512 MiB plus 32 bytes a value. Raise "
                             "magnitude_code, or make it -1 for the gamma code");
    }
  }
  return {};
}

TE_FLATTEN Status RunLengthCode::Encode(Span<const int32_t> data, const ByteSink& sink) const {
  const auto [runs, magnitudes, in_runs] = *this;
  TE_RETURN_IF_ERROR(CheckSize(data));
  const int64_t longest_run = runs < 0 ? kMaxGammaCoded : INT64_MAX;
  const int64_t largest = magnitudes < 0 ? kMaxGammaCoded : INT64_MAX;
  const auto too_long = [] {
    return InvalidArgument("data has a run too long for the gamma code, which ends at ",
                           kMaxGammaCoded, "; use a run_length_code of 0 or more");
  };
  BitWriter::Buffer buffer;
  BitWriter writer(buffer, sink);
  RunEnds ends(data, in_runs);
  for (int64_t at = 0; at < data.size();) {
    const int64_t zeros_end = ends.Next();
    // After a run of non-zeros there is at least one zero, which goes without saying.
    const int64_t zeros = zeros_end - at - (in_runs && at > 0);
    if (zeros > longest_run) return too_long();
    writer.PutCoded(zeros, runs);
    at = zeros_end;
    if (at == data.size()) break;
    int64_t end = at + 1;
    if (in_runs) {
      end = ends.Next();
      if (end - at - 1 > longest_run) return too_long();
      writer.PutCoded(end - at - 1, runs);
    }
    do {
      const int64_t less_one = Magnitude(data[at]) - 1;
      if (less_one > largest) return NoRoomForLeast(at);
      writer.PutCoded(less_one, magnitudes, data[at] > 0, 1);
    } while (++at < end);
  }
  writer.Finish();
  return {};
}

TE_FLATTEN Status RunLengthCode::Decode(Bytes code, Span<int32_t> data, bool check_end) const {
  const auto [runs, magnitudes, in_runs] = *this;
  const uint64_t size = data.size();
  BitReader reader(code);
  std::fill(data.begin(), data.end(), 0);
  for (uint64_t at = 0; at < size;) {
    reader.Refill();
    at += in_runs && at > 0;
    const uint64_t zeros = reader.GetCoded(runs);
    if (zeros > size - at) return Unreadable(reader.ran_out(), at, size);
    at += zeros;
    if (at == size) break;
    const uint64_t more = in_runs ? reader.GetCoded(runs) : 0;
    if (more >= size - at) return Unreadable(reader.ran_out(), at, size);
    const uint64_t last = at + more;
    do {
      const uint64_t positive = reader.GetBit();
      const uint64_t less_one = reader.GetCoded(magnitudes);
      if (less_one > INT32_MAX - positive) return Unreadable(reader.ran_out(), at, size);
      data[at] = (~less_one ^ -positive) + positive;
    } while (at++ < last);
  }
  if (check_end && !reader.IsAtEnd()) return Unreadable("goes on", size, size);
  return {};
}

}  // namespace tf_entropy::compat
