#include "kernels/stream/operands.h"

#include <utility>

#include "kernels/base/checksum.h"

namespace tf_entropy {

Result<Operands> Operands::ForEncoding() const {
  if (!latents) return ForDecoding();
  TE_ASSIGN_OR_RETURN(const Dims shape, LatentsShape(values.shape, *latents));
  TE_RETURN_IF_ERROR(CheckedNumElements(shape, "the shape of the latents").status());
  return Operands{values.BroadcastTo(shape), indexes, latents}.ForDecoding();
}

Result<Operands> Operands::ForDecoding() const {
  if (base && base->shape != values.shape) {
    return InvalidArgument("base has shape ", FormatDims(base->shape), ", but the values have ",
                           FormatDims(values.shape));
  }
  Operands broadcast = *this;
  Status status;
  const auto broadcast_one = [&](const char* name, View& view) {
    if (view.shape == values.shape || !status.ok()) return;
    Result<View> result = view.BroadcastTo(values.shape, name, "values");
    result.ok() ? void(view = std::move(*result)) : void(status = result.status());
  };
  if (latents) Latents::ForEachView(*broadcast.latents, broadcast_one);
  if (indexes) broadcast_one("indexes", *broadcast.indexes);
  if (!status.ok()) return status;
  return broadcast;
}

Status MissingIndexes(int tables) {
  return InvalidArgument("indexes is missing, but there are ", tables, " tables to pick from");
}

OperandBlocks::OperandBlocks(const Operands& operands, const KeyFormat& format,
                             const Codebook* codebook)
    : codebook_(codebook), size_(operands.values.size()) {
  if (operands.latents) {
    latents_.emplace(operands.values, *operands.latents);
  } else {
    keys_.emplace(operands.values, format);
  }
  if (operands.indexes) indexes_.emplace(*operands.indexes);
}

Result<BlockInfo> OperandBlocks::OpenNumber(int64_t block, int direction) {
  const int64_t begin = block * kBlockSize;
  return Open(begin, BlockCount(begin, size_), begin + direction * kBlockSize);
}

void OperandBlocks::StartGuard() {
  if (latents_ && latents_->has_scale()) guarding_.emplace(true, Guard());
}

Guard OperandBlocks::TakeGuard() {
  if (!guarding_) return {};
  return {std::move(guarding_->guard.shifts), guarding_->sketch.Summary(size_)};
}

void OperandBlocks::UseGuard(Guard guard) {
  if (latents_ && latents_->has_scale()) guarding_.emplace(false, std::move(guard));
}

Status OperandBlocks::CheckGuard() const {
  return guarding_ ? guarding_->sketch.Check(guarding_->guard.summary, size_) : Status();
}

Result<uint16_t*> OperandBlocks::ScaleIndexes() {
  if (!guarding_) return latents_->Indexes(begin_, count_);
  ScaleShifts& shifts = guarding_->guard.shifts;
  if (!guarding_->writes) return latents_->Indexes(begin_, count_, shifts);
  const int64_t window = begin_ & -ScaleShifts::kWindow,
                size = std::min<int64_t>(size_ - window, ScaleShifts::kWindow);
  uint16_t* const marks =
      guarding_->marks.Get<uint16_t>(std::min<int64_t>(size_, ScaleShifts::kWindow));
  if (std::exchange(guarding_->window, window) != window) {
    for (int64_t done = 0; done < size; done += kBlockSize) {
      TE_RETURN_IF_ERROR(latents_->Marks(window + done, BlockCount(done, size),
                                         ScaleShifts::kMargin, marks + done));
    }
    shifts.Choose(window, {marks, size});
  }
  shifts.Apply(begin_, {marks + (begin_ - window), count_}, latents_->last_index());
  return marks + (begin_ - window);
}

// Null if there is nothing to pick from.
Result<uint16_t*> OperandBlocks::ReadIndexes() {
  if (codebook_ == nullptr) return nullptr;
  const int limit = codebook_->index_limit();
  if (limit == 0) return InvalidArgument("tables holds no table");
  const bool has_scale = latents_ && latents_->has_scale();
  if (!has_scale && !indexes_) {
    if (limit == 1) return nullptr;
    return MissingIndexes(limit);
  }
  TE_ASSIGN_OR_RETURN(uint16_t* indexes,
                      has_scale ? ScaleIndexes() : indexes_->Read(begin_, count_, limit));
  return limit == 1 ? nullptr : indexes;
}

Result<BlockInfo> OperandBlocks::Open(int64_t begin, int count, int64_t next) {
  begin_ = begin;
  count_ = count;
  TE_ASSIGN_OR_RETURN(uint16_t* indexes, ReadIndexes());
  kept_.Reset(latents_ ? latents_->Where(begin, count) : nullptr, count);
  const int kept = kept_.size();
  if (indexes && !kept_.whole()) kept_.Gather(indexes, indexes);
  checksum_ = indexes ? Crc32c(indexes, 2 * kept) : 0;
  // The 1 tells a block with no value kept from a block with all of them.
  if (!kept_.whole()) checksum_ = Crc32c(kept_.places(), 2 * kept, checksum_ + 1);
  if (indexes && !codebook_->Renumber(indexes, kept)) {
    return DataLoss("indexes differs from the one that the stream was encoded with")
        .Because(Status::kChunkMismatch);
  }
  BlockInfo block = {kept, indexes && codebook_->tables().size() > 1 ? indexes : nullptr};
  if (size_ <= kBlockSize) return block;
  const char* next_indexes = indexes_ ? indexes_->Upcoming(next) : nullptr;
  if (!latents_) {
    block.upcoming = {keys_->access().Upcoming(next), next_indexes};
  } else {
    block.upcoming = {latents_->UpcomingY(next),
                      indexes_ ? next_indexes
                               : latents_->UpcomingScale(guarding_ && guarding_->writes
                                                             ? begin - ScaleShifts::kWindow
                                                             : next),
                      latents_->UpcomingLoc(next)};
  }
  return block;
}

Result<const void*> OperandBlocks::Keys() {
  if (keys_) return keys_->Read(begin_, count_);
  TE_ASSIGN_OR_RETURN(const int32_t* symbols, latents_->Round(begin_, count_));
  if (guarding_) latents_->AddTo(guarding_->sketch, begin_, begin_, count_, symbols);
  if (kept_.whole()) return symbols;
  auto* kept = static_cast<int32_t*>(Room());
  kept_.Gather(symbols, kept);
  return kept;
}

void* OperandBlocks::Room() {
  return keys_ ? keys_->Room(begin_) : kept_symbols_.Get<int32_t>(count_);
}

Status OperandBlocks::Commit() {
  if (keys_) return keys_->Commit(begin_, count_);
  const auto* kept = static_cast<const int32_t*>(Room());
  int32_t* const spread = kept_.whole() ? nullptr : all_symbols_.Get<int32_t>(count_);
  if (spread) kept_.Scatter(kept, spread);
  const int32_t* const all = spread ? spread : kept;
  TE_RETURN_IF_ERROR(latents_->Restore(begin_, count_, all));
  if (guarding_) latents_->AddTo(guarding_->sketch, begin_, begin_, count_, all);
  return {};
}

Status OperandBlocks::Mismatch(int64_t chunk) const {
  if (latents_ && latents_->has_scale()) return OtherScales(/*may_be_damaged=*/true);
  if (latents_) {
    return DataLoss(
        "the stream does not decode. The likely causes, in order: where is another than the "
        "encoder's; the stream is damaged");
  }
  const bool indexed = codebook_ != nullptr && codebook_->index_limit() > 1;
  return DataLoss("chunk ", chunk, " of the stream is damaged or cut short",
                  indexed ? ", or indexes differs from the one it was encoded with" : "")
      .Because(Status::kChunkMismatch);
}

}  // namespace tf_entropy
