// Interleaved rANS over a sequence of blocks. rans_step.h shows the step itself.
//
// One state is a chain of dependent operations, so a message has up to 64, its lanes. The values of
// a block take the lanes in turn, and all lanes share one sequence of 16-bit words. A message is
// the final states and then those words. What an escape stands for is the caller's affair.

#ifndef TF_ENTROPY_KERNELS_CODERS_RANS_H_
#define TF_ENTROPY_KERNELS_CODERS_RANS_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "kernels/base/byte_io.h"
#include "kernels/coders/rans_step.h"
#include "kernels/coders/table_set.h"
#include "kernels/tensor/blocks.h"

namespace tf_entropy {

// At most kBlockSize values.
struct BlockInfo {
  int count;
  // All below the number of tables. Null when there is one table.
  const uint16_t* indexes;
  // See LaneBlock. Each may be null.
  std::array<const char*, 3> upcoming = {};

  int TableOf(int i) const { return indexes ? indexes[i] : 0; }
};

// Which values of a block were escaped.
class Escapes {
 public:
  uint8_t* Reset(int count) {
    groups_ = (count + 63) / 64;
    std::fill_n(bits_, groups_, 0);
    return reinterpret_cast<uint8_t*>(bits_);
  }

  template <typename Visit>
  TE_INLINE void ForEach(Visit visit) const {
    for (uint64_t groups = BusyGroups(); groups != 0; groups &= groups - 1) {
      const int group = CountTrailingZeros(groups);
      for (uint64_t bits = bits_[group]; bits != 0; bits &= bits - 1) {
        visit(64 * group + CountTrailingZeros(bits));
      }
    }
  }

 private:
  // A bit for each group that has an escape. A branch for each would often be mispredicted.
  uint64_t BusyGroups() const {
    static_assert(kBlockSize <= 64 * 64);
    uint64_t busy = 0;
    TE_UNROLL(8)
    for (int group = groups_ - 1; group >= 0; --group) busy = 2 * busy + (bits_[group] != 0);
    return busy;
  }

  uint64_t bits_[kBlockSize / 64];
  int groups_ = 0;
};

// More lanes are faster, and each costs about this much.
inline constexpr int kBytesOfLane = 3;
int ChooseLanes(int64_t count, int64_t estimated_bytes, bool one_table);

// The lanes between two blocks, so that a message may go on with other tables.
struct RansPlace {
  // That of an encoder before its first block.
  explicit RansPlace(int lane_count) : lanes(lane_count) {
    std::fill_n(states, lanes, kLowestState);
  }

  // Most short messages have one lane.
  RansPlace(const RansPlace& other) { *this = other; }
  RansPlace& operator=(const RansPlace& other) {
    lanes = other.lanes;
    for (int lane = 0; lane < lanes; ++lane) states[lane] = other.states[lane];
    return *this;
  }

  // That of a decoder before its first block, or null if no encoder wrote these states.
  static std::optional<RansPlace> Read(ByteReader& reader, int lanes);

  bool AtEnd() const { return std::count(states, states + lanes, kLowestState) == lanes; }

  // Makes the lane that follows `count` values the first. A negative count turns back.
  void Turn(int64_t count) { std::rotate(states, states + (count & (lanes - 1)), states + lanes); }

  int lanes;
  uint32_t states[kMaxLanes];
};

// Takes everything in the reverse of the decoder's order.
class RansEncoder {
 public:
  // Writes downwards from `end`: at most two bytes for each value of each call, then the states.
  // It may overwrite kWordSlack bytes more. `values` is how many are to come.
  RansEncoder(const TableSet& tables, int64_t values, const RansPlace& place, uint8_t* end)
      : tables_(tables), lookup_(tables.encode_lookup(values)), place_(place), words_(end) {}
  RansEncoder(const TableSet& tables, int64_t values, int lanes, uint8_t* end)
      : RansEncoder(tables, values, RansPlace(lanes), end) {}

  const Escapes& Put(const BlockInfo& block, const int32_t* values);
  // The same, from only the low byte of each. Does nothing, and returns null, if no loop has that.
  const Escapes* PutBytes(const BlockInfo& block, const uint8_t* values);
  void PutRaw(int count, const RawPass& pass, const uint32_t* keys);

  // The lowest byte so far.
  uint8_t* words() const { return words_; }
  const RansPlace& place() const { return place_; }
  // Writes the states, and returns the start of the message.
  uint8_t* Finish();

 private:
  const TableSet& tables_;
  const EncodeLookup* const lookup_;
  RansPlace place_;
  uint8_t* words_;
  Escapes escapes_;
};

// Safe on any bytes. It gives nonsense on a message that no encoder wrote, and AtEnd is then false.
class RansDecoder {
 public:
  // `lanes` is a power of two, and `values` how many are to come.
  RansDecoder(const TableSet& tables, int64_t values, int lanes, Bytes message);
  // Goes on from where another stopped.
  RansDecoder(const TableSet& tables, int64_t values, const RansPlace& place, Bytes words);

  // What is written for an escape means nothing.
  const Escapes& Take(const BlockInfo& block, int32_t* values);
  // The same, for only the low byte of each. Does nothing, and returns null, if no loop has that.
  const Escapes* TakeBytes(const BlockInfo& block, uint8_t* values);
  void TakeRaw(int count, const RawPass& pass, uint32_t* keys);

  // Whether the message is already known to be wrong.
  bool failed() const { return failed_ || words_ > words_end_; }
  bool AtEnd() const;
  const RansPlace& place() const { return place_; }
  int64_t bytes_left() const { return words_end_ - words_; }

 private:
  void KeepReadsInBounds();

  const TableSet& tables_;
  const DecodeLookup* const lookup_;
  const int most_read_;  // By one call.
  RansPlace place_;
  const uint8_t* words_;
  const uint8_t* words_end_;
  bool failed_ = false;
  Escapes escapes_;
  // The last words, then zeros, so that the inner loops need no bounds check.
  bool in_tail_ = false;
  uint8_t tail_[2 * (2 * kBlockSize + kWordSlack)];
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_CODERS_RANS_H_
