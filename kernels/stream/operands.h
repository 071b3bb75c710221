#ifndef TF_ENTROPY_KERNELS_STREAM_OPERANDS_H_
#define TF_ENTROPY_KERNELS_STREAM_OPERANDS_H_

#include <cstdint>
#include <optional>

#include "kernels/coders/codebook.h"
#include "kernels/fit/keys.h"
#include "kernels/stream/latents.h"
#include "kernels/tensor/selection.h"

namespace tf_entropy {

// What is encoded or decoded into, with all that goes with each value.
struct Operands {
  // Gives every view the shape of the values. When encoding latents, the values may broadcast too.
  Result<Operands> ForEncoding() const;
  Result<Operands> ForDecoding() const;

  // Pass the outcome of coding through ExplainLatents.
  Status ExplainEncoding(Status status) const {
    if (status.cause() != Status::kBadLatent) return status;
    return ExplainLatents(*LatentsShape(values.shape, *latents), values, *latents);
  }
  Status ExplainDecoding(Status status) const {
    if (status.cause() != Status::kBadLatent) return status;
    return ExplainLatents(values.shape, std::nullopt, *latents);
  }

  // The rest is for operands that have been broadcast.

  // Calls visit(own, the other's) for each view. Both have the same ones.
  template <typename Visit>
  void ForEachPair(const Operands& other, Visit visit) {
    visit(values, other.values);
    if (indexes) visit(*indexes, *other.indexes);
    if (base) visit(*base, *other.base);
    if (!latents) return;
    for (const auto& [name, view] : Latents::kViews) {
      if (*latents.*view) visit(*(*latents.*view), *(*other.latents.*view));
    }
  }
  // Replaces each view by change(view).
  template <typename Change>
  Operands Map(Change change) const {
    Operands changed = *this;
    changed.ForEachPair(*this, [&](View& own, const View& view) { own = change(view); });
    return changed;
  }
  Operands Crop(const Box& box) const {
    return Map([&](const View& view) { return view.Crop(box); });
  }

  View values;
  OptionalView indexes = {};  // The table of each value. Needed unless there is just one.
  // If present, the values are floats to be rounded, and there must be tables.
  std::optional<Latents> latents = {};
  OptionalView base = {};  // An earlier version of the values, in their shape and encoded type.
};

Status MissingIndexes(int tables);

// Reads and writes operands of one shape, a block at a time. Values outside `where` are left out of
// each block, so the coders never see them. Keeps references to the format and the codebook.
class OperandBlocks {
 public:
  // Without a codebook, indexes are ignored.
  OperandBlocks(const Operands& operands, const KeyFormat& format, const Codebook* codebook);

  int64_t size() const { return size_; }
  bool masked() const { return latents_ && latents_->has_where(); }
  int64_t blocks() const { return (size_ + kBlockSize - 1) / kBlockSize; }

  // From here on, latents with scales have a guard. An encoder starts it afresh, opens each block
  // once and from the last, and then takes it.
  void StartGuard();
  Guard TakeGuard();
  // A decoder gives the stream's, and checks it after the last block.
  void UseGuard(Guard guard);
  Status CheckGuard() const;

  // Makes these values the current block. Those from `next` on are worth prefetching.
  Result<BlockInfo> Open(int64_t begin, int count, int64_t next = -1);
  Result<BlockInfo> OpenForwards(int64_t block) { return OpenNumber(block, +1); }
  Result<BlockInfo> OpenBackwards(int64_t block) { return OpenNumber(block, -1); }

  // The CRC of the block's indexes, if there are several tables, and then of the places of its
  // values, if some are left out. It exposes a decoder that was given others.
  uint32_t checksum() const { return checksum_; }

  Result<const void*> Keys();
  // In place of that, where the values are plain bytes: put(type, bytes) may take them, and returns
  // whether it did.
  template <typename Put>
  bool ReadBytes(Put put) {
    if (!keys_ || !keys_->plain_bytes()) return false;
    BlockAccess& access = keys_->access();
    return put(access.type(), static_cast<const uint8_t*>(access.Read(begin_, count_)));
  }

  // Where to put the block's keys, before calling Commit.
  void* Room();
  Status Commit();
  // In place of those two, where the values are plain bytes: take(type, room) may write them, and
  // returns whether it did.
  template <typename Take>
  bool WriteBytes(Take take) {
    if (!keys_ || !keys_->plain_bytes()) return false;
    BlockAccess& access = keys_->access();
    if (!take(access.type(), static_cast<uint8_t*>(access.Room(begin_)))) return false;
    access.Commit(begin_, count_);
    return true;
  }

  // The error for a chunk whose check fails.
  Status Mismatch(int64_t chunk) const;

 private:
  Result<BlockInfo> OpenNumber(int64_t block, int direction);
  Result<uint16_t*> ReadIndexes();
  Result<uint16_t*> ScaleIndexes();

  const Codebook* const codebook_;
  const int64_t size_;
  std::optional<KeyBlocks> keys_;
  std::optional<LatentBlocks> latents_;
  std::optional<IndexBlocks> indexes_;

  struct Guarding {
    Guarding(bool writes, Guard guard) : writes(writes), guard(std::move(guard)) {}

    bool writes;
    Guard guard;
    Sketch sketch;
    int64_t window = -1;  // Where the marks start that an encoder holds.
    SmallScratch marks;
  };
  std::optional<Guarding> guarding_;

  int64_t begin_ = 0;
  int count_ = 0;
  Selection kept_;
  uint32_t checksum_ = 0;
  SmallScratch kept_symbols_;
  Scratch all_symbols_;
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_STREAM_OPERANDS_H_
