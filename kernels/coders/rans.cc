#include "kernels/coders/rans.h"

#include <algorithm>
#include <cstring>

#include "kernels/base/cpu.h"
#include "kernels/models/escape.h"

namespace tf_entropy {
namespace {

#if TE_X86
constexpr EncodeLanes* kEncodeVectors = EncodeLanesAvx2;
constexpr DecodeLanes* kDecodeVectors = DecodeLanesAvx2;
#elif TE_ARM
constexpr EncodeLanes* kEncodeVectors = EncodeLanesNeon;
constexpr DecodeLanes* kDecodeVectors = DecodeLanesNeon;
#else
EncodeLanes* kEncodeVectors = nullptr;
DecodeLanes* kDecodeVectors = nullptr;
#endif

// A block as the inner loops see it, with room for their escape bits.
struct BlockWork {
  BlockWork(const BlockInfo& block, int lanes, uint32_t* states)
      : all{block.count,
            lanes,
            states,
            block.indexes,
            reinterpret_cast<uint8_t*>(escaped),
            {static_cast<const char*>(block.upcoming[0]),
             static_cast<const char*>(block.upcoming[1])}},
        vectors(all),
        groups((block.count + 63) / 64) {
    vectors.count = lanes >= 8 && ActiveIsa() != Isa::kPortable ? block.count & -lanes : 0;
    std::fill_n(escaped, groups, 0);
  }

  uint64_t escaped[kBlockSize / 64];
  LaneBlock all;
  // The leading part that the vector loops take.
  LaneBlock vectors;
  int groups;
};

const Table& TableAt(const TableSet& tables, const BlockInfo& block, int i) {
  return tables[block.indexes ? block.indexes[i] : 0];
}

}  // namespace

int EstimateCost(const TableSet& tables, int index, int32_t value) {
  const EncodeLookup& lookup = tables.encode_lookup();
  const EncodeTable& table = lookup.tables[index];
  const uint32_t symbol = std::min(static_cast<uint32_t>(value) - table.offset, table.width);
  const uint32_t count = lookup.entries[table.first_entry + symbol] >> 16;
  // The logarithm, linear between powers of two, rounded so that a near-certain value is free.
  const int whole = 31 - __builtin_clz(count);
  const int logarithm = 256 * (whole - 1) + ((256 * count + (1 << whole) - 1) >> whole);
  return 256 * table.precision - logarithm;
}

int ChooseLanes(int64_t count, int64_t estimated_bytes) {
  // The chunks of large tensors are held to a quarter of a percent, and others to about one.
  const int64_t affordable = estimated_bytes / (count >= 3 << 17 ? 1280 : 256);
  if (affordable >= 16) return affordable >= 32 ? 32 : 16;
  if (estimated_bytes >= 256 || count >= 1 << 15) return 8;
  return count >= 256 ? 2 : 1;
}

RansEncoder::RansEncoder(const TableSet& tables, int64_t count, int lanes)
    : tables_(tables),
      lanes_(lanes),
      buffer_(new uint8_t[kWordSlack + 2 * count]),
      words_(buffer_.get() + kWordSlack + 2 * count),
      words_end_(words_) {
  std::fill_n(states_, lanes, kLowestState);
}

void RansEncoder::Prepend(const BlockInfo& block, const int32_t* values) {
  const EncodeLookup& lookup = tables_.encode_lookup();
  BlockWork work(block, lanes_, states_);
  words_ = EncodeLanesPortable(lookup, work.all, work.vectors.count, values, words_);
  if (work.vectors.count > 0) words_ = kEncodeVectors(lookup, work.vectors, values, words_);
  for (int group = work.groups - 1; group >= 0; --group) {
    for (uint64_t bits = work.escaped[group]; bits != 0;) {
      const int bit = 63 - __builtin_clzll(bits), i = 64 * group + bit;
      bits ^= uint64_t{1} << bit;
      const Table& table = TableAt(tables_, block, i);
      const size_t before = reversed_escapes_.size();
      AppendVarint(reversed_escapes_, EscapeCode(values[i], table.offset, table.counts.size()));
      std::reverse(reversed_escapes_.begin() + before, reversed_escapes_.end());
    }
  }
}

void RansEncoder::AppendMessageTo(std::string& out) const {
  AppendVarint(out, 8 * reversed_escapes_.size() + __builtin_ctz(lanes_));
  out.append(reversed_escapes_.rbegin(), reversed_escapes_.rend());
  out.append(reinterpret_cast<const char*>(states_), 4 * lanes_);
  out.append(reinterpret_cast<const char*>(words_), words_end_ - words_);
}

bool RansDecoder::Start(Bytes message) {
  ByteReader reader(message);
  const int64_t head = reader.Varint();
  lanes_ = 1 << head % 8;
  if (lanes_ > kMaxLanes) return false;
  escapes_ = ByteReader(reader.Take(head / 8));
  for (int lane = 0; lane < lanes_; ++lane) {
    states_[lane] = reader.Fixed(4);
    if (states_[lane] < kLowestState) return false;
  }
  words_ = reader.rest().begin();
  words_end_ = reader.rest().end();
  return true;
}

void RansDecoder::KeepReadsInBounds(int count) {
  const int64_t left = words_end_ - words_, most_read = 2 * count + kWordSlack;
  if (in_tail_ || left >= most_read) return;
  std::memcpy(tail_, words_, left);
  std::memset(tail_ + left, 0, most_read);  // No later block is longer than this one.
  words_ = tail_;
  words_end_ = tail_ + left;
  in_tail_ = true;
}

bool RansDecoder::Next(const BlockInfo& block, int32_t* values) {
  const DecodeLookup& lookup = tables_.decode_lookup();
  BlockWork work(block, lanes_, states_);
  KeepReadsInBounds(block.count);
  if (work.vectors.count > 0) words_ = kDecodeVectors(lookup, work.vectors, values, words_);
  words_ = DecodeLanesPortable(lookup, work.all, work.vectors.count, values, words_);
  for (int group = 0; group < work.groups; ++group) {
    for (uint64_t bits = work.escaped[group]; bits != 0; bits &= bits - 1) {
      const int i = 64 * group + __builtin_ctzll(bits);
      const Table& table = TableAt(tables_, block, i);
      const int64_t value = EscapedValue(escapes_.Varint(), table.offset, table.counts.size());
      values[i] = static_cast<int32_t>(value);
      if (values[i] != value) return false;
    }
  }
  return words_ <= words_end_ && escapes_.ok();
}

bool RansDecoder::AtEnd() const {
  return words_ == words_end_ && escapes_.rest().empty() &&
         std::count(states_, states_ + lanes_, kLowestState) == lanes_;
}

}  // namespace tf_entropy
