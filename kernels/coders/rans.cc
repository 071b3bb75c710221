#include "kernels/coders/rans.h"

#include <algorithm>
#include <cstring>

#include "kernels/base/cpu.h"
#include "kernels/coders/rans_step.h"

namespace tf_entropy {
namespace {

static_assert(kBlockSize <= LaneBlock::kMostValues);

// Null if the lanes are too few for a vector, or the instruction set has no such loops.
const LaneLoops* VectorLoops(int lanes) {
  if (lanes < 8) return nullptr;
  return TE_BY_ISA(nullptr, &kAvx2Lanes, lanes >= 32 ? &kAvx512Lanes[lanes / 64] : &kAvx2Lanes,
                   &kSimd128Lanes);
}

// A block as the inner loops see it.
struct Lanes {
  Lanes(const BlockInfo& block, int lanes, uint32_t* states, uint8_t* escaped, const void* values)
      : all{block.count, lanes, states, block.indexes, escaped, {}} {
    for (size_t i = 0; i < block.upcoming.size(); ++i) {
      all.upcoming[i] = block.upcoming[i] ? block.upcoming[i] : static_cast<const char*>(values);
    }
    vectors = all;
    vectors.count = VectorLoops(lanes) ? block.count & -lanes : 0;
  }

  LaneBlock all;
  // The leading part that the vector loops take.
  LaneBlock vectors;
};

}  // namespace

int ChooseLanes(int64_t count, int64_t estimated_bytes, bool one_table) {
  // Lanes may take about 1% of a chunk, but a quarter of that in the chunks of a large tensor.
  constexpr int64_t kLargeChunk = 3 << 17, kBytesPerLane = 256, kBytesPerLaneIfLarge = 1280;
  // The last doubling gains less, and only where the look-ups are quick.
  constexpr int64_t kBytesForAllLanes = 1 << 17;
  // Vector loops are worth their eight lanes from here, and two lanes are worth having from there.
  constexpr int64_t kCountForVectors = 1 << 15, kCountForTwoLanes = 256;
  if (one_table && estimated_bytes >= kBytesForAllLanes) return kMaxLanes;
  const int64_t affordable =
      estimated_bytes / (count >= kLargeChunk ? kBytesPerLaneIfLarge : kBytesPerLane);
  if (affordable >= 16) return affordable >= 32 ? 32 : 16;
  if (estimated_bytes >= kBytesPerLane || count >= kCountForVectors) return 8;
  return count >= kCountForTwoLanes ? 2 : 1;
}

std::optional<RansPlace> RansPlace::Read(ByteReader& reader, int lanes) {
  const Bytes bytes = reader.Take(4 * lanes);
  if (lanes > kMaxLanes || !reader.ok()) return std::nullopt;
  RansPlace place(lanes);
  std::memcpy(place.states, bytes.data(), bytes.size());
  if (*std::min_element(place.states, place.states + lanes) < kLowestState) return std::nullopt;
  return place;
}

const Escapes& RansEncoder::Put(const BlockInfo& block, const int32_t* values) {
  uint8_t* escaped = escapes_.Reset(block.count);
  if (lookup_ != nullptr) {
    const Lanes lanes(block, place_.lanes, place_.states, escaped, values);
    words_ = PutPlain(*lookup_, lanes.all, lanes.vectors.count, values, words_);
    if (lanes.vectors.count > 0)
      words_ = VectorLoops(place_.lanes)->put(*lookup_, lanes.vectors, values, words_);
    return escapes_;
  }
  for (int i = block.count - 1; i >= 0; --i) {
    const int table = block.TableOf(i);
    const DecodeEntry entry = tables_.EntryOfValue(table, values[i]);
    uint32_t& state = place_.states[i & (place_.lanes - 1)];
    state = rans::Put(state, entry.start, entry.count, tables_[table].precision, words_);
    escaped[i / 8] |= (entry.start == 0) << (i % 8);
  }
  return escapes_;
}

const Escapes* RansEncoder::PutBytes(const BlockInfo& block, const uint8_t* values) {
  const LaneLoops* const loops = VectorLoops(place_.lanes);
  if (!lookup_ || !lookup_->by_byte || !loops || !loops->put_bytes || block.count == 0 ||
      block.count % kMaxLanes != 0)
    return nullptr;
  const Lanes lanes(block, place_.lanes, place_.states, escapes_.Reset(block.count), values);
  words_ = loops->put_bytes(*lookup_, lanes.vectors, values, words_);
  return &escapes_;
}

void RansEncoder::PutRaw(int count, const RawPass& pass, const uint32_t* keys) {
  const Lanes lanes({count, nullptr}, place_.lanes, place_.states, nullptr, keys);
  words_ = PutRawPlain(pass, lanes.all, lanes.vectors.count, keys, words_);
  if (lanes.vectors.count > 0)
    words_ = VectorLoops(place_.lanes)->put_raw(pass, lanes.vectors, keys, words_);
}

uint8_t* RansEncoder::Finish() {
  words_ -= 4 * place_.lanes;
  std::memcpy(words_, place_.states, 4 * place_.lanes);
  return words_;
}

RansDecoder::RansDecoder(const TableSet& tables, int64_t values, const RansPlace& place,
                         Bytes words)
    : tables_(tables),
      lookup_(tables.decode_lookup(values)),
      most_read_(2 * BlockCount(0, values) + kWordSlack),
      place_(place),
      words_(words.data()),
      words_end_(words.end()) {}

RansDecoder::RansDecoder(const TableSet& tables, int64_t values, int lanes, Bytes message)
    : RansDecoder(tables, values, RansPlace(1), message) {
  ByteReader reader(message);
  const std::optional<RansPlace> place = RansPlace::Read(reader, lanes);
  failed_ = !place;
  if (place) place_ = *place, words_ = reader.rest().data();
}

void RansDecoder::KeepReadsInBounds() {
  failed_ = failed();
  words_ = std::min(words_, words_end_);
  const int64_t left = words_end_ - words_;
  if (in_tail_ || left >= most_read_) return;
  std::fill_n(std::copy_n(words_, left, tail_), most_read_, 0);
  words_ = tail_;
  words_end_ = tail_ + left;
  in_tail_ = true;
}

const Escapes& RansDecoder::Take(const BlockInfo& block, int32_t* values) {
  KeepReadsInBounds();
  uint8_t* escaped = escapes_.Reset(block.count);
  if (lookup_ != nullptr) {
    const Lanes lanes(block, place_.lanes, place_.states, escaped, values);
    if (lanes.vectors.count > 0)
      words_ = VectorLoops(place_.lanes)->take(*lookup_, lanes.vectors, values, words_);
    words_ = TakePlain(*lookup_, lanes.all, lanes.vectors.count, values, words_);
    return escapes_;
  }
  for (int i = 0; i < block.count; ++i) {
    const int table = block.TableOf(i), precision = tables_[table].precision;
    uint32_t& state = place_.states[i & (place_.lanes - 1)];
    const DecodeEntry entry = tables_.EntryOfSlot(table, rans::Slot(state, precision));
    state = rans::Take(state, entry.start, entry.count, precision, words_);
    values[i] = entry.value;
    escaped[i / 8] |= (entry.start == 0) << (i % 8);
  }
  return escapes_;
}

const Escapes* RansDecoder::TakeBytes(const BlockInfo& block, uint8_t* values) {
  if (lookup_ == nullptr) return nullptr;
  const Lanes lanes(block, place_.lanes, place_.states, escapes_.Reset(block.count), values);
  const bool all_in_vectors = block.count > 0 && lanes.vectors.count == block.count;
  if (!all_in_vectors || VectorLoops(place_.lanes)->take_bytes == nullptr) return nullptr;
  KeepReadsInBounds();
  const uint8_t* const words =
      VectorLoops(place_.lanes)->take_bytes(*lookup_, lanes.vectors, values, words_);
  if (words == nullptr) return nullptr;
  words_ = words;
  return &escapes_;
}

void RansDecoder::TakeRaw(int count, const RawPass& pass, uint32_t* keys) {
  KeepReadsInBounds();
  const Lanes lanes({count, nullptr}, place_.lanes, place_.states, nullptr, keys);
  if (lanes.vectors.count > 0)
    words_ = VectorLoops(place_.lanes)->take_raw(pass, lanes.vectors, keys, words_);
  words_ = TakeRawPlain(pass, lanes.all, lanes.vectors.count, keys, words_);
}

bool RansDecoder::AtEnd() const { return !failed_ && words_ == words_end_ && place_.AtEnd(); }

}  // namespace tf_entropy
