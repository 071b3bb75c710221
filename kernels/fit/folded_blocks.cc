#include "kernels/fit/folded_blocks.h"

#include <algorithm>
#include <cstring>

#include "kernels/base/vector_loop.h"

namespace tf_entropy {

FoldedBlocks::FoldedBlocks(const View& residuals, const Plan& plan)
    : split(*plan.split),
      loops(KeyLoopsOf(SizeOf(residuals.type))),
      access_(residuals),
      key_size_(SizeOf(residuals.type)),
      sign_bits_(split.fold != Split::kKeep),
      folded_(memory_.Get<char>(BlockCount(0, size()) * key_size_)),
      floors_(plan.has_floors() ? (size() + kBlockSize - 1) / kBlockSize : 0) {}

uint64_t FoldedBlocks::Get(int i) const {
  uint64_t folded = 0;
  std::memcpy(&folded, folded_ + i * key_size_, key_size_);
  return folded;
}

void FoldedBlocks::Set(int i, uint64_t folded) {
  std::memcpy(folded_ + i * key_size_, &folded, key_size_);
}

// The first few values rule a floor out in nearly every block.
int FoldedBlocks::FindFloor(int64_t begin) {
  uint64_t used = uint64_t{1} << (split.plain_bits - sign_bits_);
  for (const int count :
       {std::min(kGroupSize, BlockCount(begin, size())), BlockCount(begin, size())}) {
    if (used % 2 == 1) break;
    Read(begin, count);
    used |= VisitSize(key_size_, [&](auto zero) -> uint64_t {
      VectorLoop(count,
                 [&](int64_t i) { zero |= reinterpret_cast<const decltype(zero)*>(folded_)[i]; });
      return zero >> sign_bits_;
    });
  }
  return CountTrailingZeros(used);
}

// The planes of each block, perhaps a byte of padding, and the floors.
int64_t FoldedBlocks::Place() {
  int64_t total = floors_.empty() ? PlainSize(size(), split.plain_bits) : 0;
  for (size_t block = 0; block < floors_.size(); ++block) {
    starts_.push_back(total);
    total += PlainSize(BlockCount(block * kBlockSize, size()), split.plain_bits - floors_[block]);
  }
  return (total + floors_.size() + 1) & -2;
}

int64_t FoldedBlocks::PlaceForWriting(uint8_t* end, int64_t room) {
  for (size_t block = 0; block < floors_.size(); ++block)
    floors_[block] = FindFloor(block * kBlockSize);
  const int64_t total = Place(), floors = floors_.size();
  if (total > room || total == 0) return plain_ = end, total;
  plain_ = end - total;
  if (total > floors) end[-floors - 1] = 0;
  std::copy(floors_.begin(), floors_.end(), end - floors);
  return total;
}

int64_t FoldedBlocks::PlaceForReading(const uint8_t* end, int64_t room) {
  if (static_cast<int64_t>(floors_.size()) > room) return INT64_MAX;
  std::copy(end - floors_.size(), end, floors_.begin());
  for (const int floor : floors_) {
    if (floor > split.plain_bits - sign_bits_) return INT64_MAX;
  }
  const int64_t total = Place();
  if (total <= room) plain_ = const_cast<uint8_t*>(end) - total;
  return total;
}

uint8_t* FoldedBlocks::PlainOf(int64_t begin) const {
  return plain_ + (floors_.empty() ? begin / 8 * split.plain_bits : starts_[begin / kBlockSize]);
}

void FoldedBlocks::Read(int64_t begin, int count) {
  loops.fold(access_.Read(begin, count), count, split.fold, folded_);
}

void FoldedBlocks::PutPlain(int64_t begin, int count) {
  const int floor = FloorOf(begin);
  void* const closed = floor == 0 ? folded_ : spare_.Get<char>(count * key_size_);
  if (floor > 0) loops.close_gap(folded_, count, sign_bits_, floor, closed);
  loops.put_plain(closed, count, split.plain_bits - floor, PlainOf(begin));
}

void FoldedBlocks::Write(int64_t begin, int count) {
  const int floor = FloorOf(begin);
  if (floor > 0) {
    void* const closed = std::memset(spare_.Get<char>(count * key_size_), 0, count * key_size_);
    loops.take_plain(PlainOf(begin), count, split.plain_bits - floor, closed);
    loops.open_gap(closed, count, sign_bits_, floor, folded_);
  } else {
    loops.take_plain(PlainOf(begin), count, split.plain_bits, folded_);
  }
  loops.unfold(folded_, count, split.fold, access_.Room(begin));
  access_.Commit(begin, count);
}

}  // namespace tf_entropy
