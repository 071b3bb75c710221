#include "kernels/stepwise/table_section.h"

#include <mutex>

#include "kernels/base/checksum.h"
#include "kernels/coders/key_coder.h"
#include "kernels/tensor/chunk_grid.h"

namespace tf_entropy {
namespace {

constexpr int kLaneCodes = 8;

// The marks or the indexes of a pass, a block at a time.
class PassBlocks {
 public:
  PassBlocks(const TablePass& pass, const View* y_hat)
      : latents(pass.operands.values, *pass.operands.latents, y_hat), tables_(pass.tables->size()) {
    if (pass.operands.indexes) indexes_.emplace(*pass.operands.indexes);
  }

  Result<uint16_t*> Marks(int64_t begin, int count, int32_t margin) {
    if (indexes_) return indexes_->Read(begin, count, tables_);
    uint16_t* const marks = marks_.Get<uint16_t>(count);
    if (latents.has_scale()) {
      TE_RETURN_IF_ERROR(latents.Marks(begin, count, margin, marks));
    } else if (tables_ == 1) {
      std::fill_n(marks, count, 0);
    } else {
      return InvalidArgument("indexes is missing, but there are ", tables_, " tables to pick from");
    }
    return marks;
  }

  LatentBlocks latents;

 private:
  const int tables_;
  std::optional<IndexBlocks> indexes_;
  Scratch marks_;
};

// Adds a block, `begin` values into its segment, to the two halves of the segment's check. Neither
// depends on how the values are grouped. It overwrites the indexes outside `where`.
void AddToCheck(const TableSet& tables, int64_t begin, Span<uint16_t> indexes, const uint8_t* where,
                uint32_t& of_indexes, uint32_t& of_tables) {
  uint16_t* const each = indexes.data();
  const int count = indexes.size();
  if (where != nullptr) {
    for (int i = 0; i < count; ++i) each[i] |= -(where[i] == 0);
  }
  of_indexes = Crc32c(each, 2 * count, of_indexes);
  of_tables += tables.fingerprint() *
               static_cast<uint32_t>(count * (2 * static_cast<uint64_t>(begin) + count));
}

// Leaves out the indexes that are not kept.
BlockInfo KeptBlock(const TableSet& tables, const Selection& kept, uint16_t* indexes) {
  if (!kept.whole()) kept.Gather(indexes, indexes);
  return {kept.size(), tables.size() > 1 ? indexes : nullptr};
}

}  // namespace

Result<TableWriter> TableWriter::Of(const TablePass& pass, const View& y_hat, int64_t first,
                                    int64_t count, const TableWriter& before,
                                    const Executor& executor) {
  constexpr int64_t kValuesPerTask = 16 * kBlockSize;
  TableWriter staged;
  staged.pieces_.resize((count + kBlockSize - 1) / kBlockSize);
  std::mutex mutex;
  const auto stage = [&](int64_t begin, int64_t end, int) -> Status {
    PassBlocks blocks(pass, &y_hat);
    LatentBlocks& latents = blocks.latents;
    Sketch sketch;
    for (; begin < end; begin += kBlockSize) {
      const int size = BlockCount(begin, end);
      const int64_t at = first + begin, place = before.size() + begin;
      TE_ASSIGN_OR_RETURN(const uint16_t* marks, blocks.Marks(at, size, ScaleShifts::kMargin));
      TE_ASSIGN_OR_RETURN(const int32_t* symbols, latents.Round(at, size));
      TE_RETURN_IF_ERROR(latents.Restore(at, size, symbols));
      latents.AddTo(sketch, place, at, size, symbols);
      const uint8_t* const where = latents.Where(at, size);
      staged.pieces_[begin / kBlockSize] = {place,
                                            pass.tables,
                                            latents.has_scale(),
                                            {marks, marks + size},
                                            {symbols, symbols + size},
                                            {where, where + (where ? size : 0)}};
    }
    const std::lock_guard lock(mutex);
    staged.sketch_.Add(sketch);
    return {};
  };
  TE_RETURN_IF_ERROR(count <= kValuesPerTask ? stage(0, count, 0)
                                             : executor.TryRanges(count, kValuesPerTask, stage));
  return staged;
}

void TableWriter::Append(TableWriter&& pass) {
  // All the room comes first, so that running out of memory changes nothing.
  const auto make_room = [](auto& to, const auto& more) {
    if (to.size() + more.size() > to.capacity()) to.reserve(2 * to.size() + more.size());
  };
  const auto join = [](auto& to, auto& more) {
    to.insert(to.end(), std::make_move_iterator(more.begin()), std::make_move_iterator(more.end()));
  };
  Piece &piece = pass.pieces_.front(), *const last = pieces_.empty() ? nullptr : &pieces_.back();
  if (last != nullptr && last->tables == piece.tables && last->scaled == piece.scaled &&
      last->where.empty() == piece.where.empty() && piece.end() - last->begin <= kBlockSize) {
    // Being less than a block, the piece is all of the pass.
    make_room(last->marks, piece.marks), make_room(last->symbols, piece.symbols);
    make_room(last->where, piece.where);
    join(last->marks, piece.marks), join(last->symbols, piece.symbols);
    join(last->where, piece.where);
  } else {
    make_room(pieces_, pass.pieces_);
    join(pieces_, pass.pieces_);
  }
  sketch_.Add(pass.sketch_);
}

// What a segment has of a piece.
struct TableWriter::Part {
  const TableSet& tables() const { return *piece->tables; }
  const int32_t* symbols() const { return &piece->symbols[skip]; }
  const uint8_t* where() const { return piece->where.empty() ? nullptr : &piece->where[skip]; }

  const Piece* piece;
  int64_t begin;  // In the segment.
  int skip, count;
};

std::string TableWriter::WriteSegment(int64_t begin, int64_t size) const {
  std::vector<Part> parts;
  auto piece = std::partition_point(pieces_.begin(), pieces_.end(),
                                    [&](const Piece& each) { return each.end() <= begin; });
  for (int64_t done = 0; done < size; done += parts.back().count, ++piece) {
    const int count = std::min(piece->end() - begin, size) - done;
    parts.push_back({&*piece, done, static_cast<int>(begin + done - piece->begin), count});
  }

  Scratch memory;
  uint16_t* const indexes = memory.Get<uint16_t>(size);
  const auto fetch = [&](const Part& part) {
    std::copy_n(&part.piece->marks[part.skip], part.count, indexes + part.begin);
  };
  // A mark of 0 rules out no shift.
  for (const Part& part : parts)
    part.piece->scaled ? fetch(part) : void(std::fill_n(indexes + part.begin, part.count, 0));
  Guard guard;
  for (int64_t window = 0; window < size; window += ScaleShifts::kWindow) {
    guard.shifts.Choose(window,
                        {indexes + window, std::min<int64_t>(size - window, ScaleShifts::kWindow)});
  }

  uint32_t of_indexes = 0, of_tables = 0;
  int64_t cost = 0;  // Of a sample, in 1/256 bit.
  const int64_t stride = size / 1024 * 2 + 7;
  for (const Part& part : parts) {
    const Span<uint16_t> own(indexes + part.begin, part.count);
    part.piece->scaled ? guard.shifts.Apply(part.begin, own, part.tables().size() - 1)
                       : fetch(part);
    const uint8_t* const where = part.where();
    for (int64_t i = stride - 1 - part.begin % stride; i < part.count; i += stride) {
      if (!where || where[i]) cost += part.tables().RoughCost(own[i], part.symbols()[i]);
    }
    AddToCheck(part.tables(), part.begin, own, where, of_indexes, of_tables);
  }

  RansPlace place(ChooseLanes(size, cost * stride / (256 * 8), /*one_table=*/false));
  Scratch room, kept_symbols;
  uint8_t* const end = room.Get<uint8_t>(2 * size + kWordSlack) + 2 * size + kWordSlack;
  uint8_t* words = end;
  std::string reversed_escapes;
  Selection kept;
  for (auto part = parts.rbegin(); part != parts.rend(); ++part) {
    kept.Reset(part->where(), part->count);
    int32_t* const gathered = kept.whole() ? nullptr : kept_symbols.Get<int32_t>(kBlockSize);
    if (gathered) kept.Gather(part->symbols(), gathered);
    place.Turn(-kept.size());
    const Codebook codebook(part->piece->tables);
    KeyEncoder encoder(codebook, /*wide=*/false, kept.size(), place, words);
    encoder.Put(KeptBlock(part->tables(), kept, indexes + part->begin),
                static_cast<const void*>(gathered ? gathered : part->symbols()));
    place = encoder.rans().place(), words = encoder.rans().words();
    reversed_escapes += encoder.reversed_side_bytes();
  }

  std::string segment = guard.Serialize();
  AppendFixed(segment, of_indexes + of_tables, 4);
  AppendVarint(segment, FloorLog2(place.lanes) + kLaneCodes * reversed_escapes.size());
  segment.append(reversed_escapes.rbegin(), reversed_escapes.rend());
  segment.append(reinterpret_cast<const char*>(place.states), 4 * place.lanes);
  return std::move(segment.append(AsText({words, end - words})));
}

void TableWriter::WriteTo(std::string& out, const Executor& executor) const {
  const SectionHead head = {size(), DefaultChunkShape({size()}, /*short_codes=*/false)[0],
                            static_cast<int64_t>(sketch_.Summary(size()))};
  AppendSection(out, head, executor,
                [&](int64_t begin, int64_t count) { return WriteSegment(begin, count); });
}

std::optional<TableCursor> TableCursor::Open(Bytes segment, int64_t size) {
  ByteReader reader(segment);
  std::optional<Guard> guard = Guard::Read(reader, size);
  const uint32_t check = reader.Fixed(4);
  const int64_t head = reader.Varint();
  const Bytes escapes = reader.Take(head / kLaneCodes);
  const std::optional<RansPlace> place = RansPlace::Read(reader, 1 << (head % kLaneCodes));
  if (!guard || !place || reader.rest().size() % 2 == 1) return std::nullopt;
  return TableCursor{std::make_shared<const ScaleShifts>(std::move(guard->shifts)), check, escapes,
                     reader.rest(), *place};
}

Status TakePass(TableReader& reader, const TablePass& pass, int64_t first, int64_t count,
                const Executor& executor) {
  const Codebook codebook(pass.tables);
  const TableSet& tables = *pass.tables;
  const auto take = [&](TableCursor& cursor, const TableReader::Stretch& stretch) -> Status {
    PassBlocks blocks(pass, nullptr);
    LatentBlocks& latents = blocks.latents;
    Selection kept;
    Scratch taken, spread;
    for (int64_t done = 0; done < stretch.size; done += kBlockSize) {
      const int size = BlockCount(done, stretch.size);
      const int64_t at = first + stretch.in_pass + done, in_segment = stretch.in_segment + done;
      TE_ASSIGN_OR_RETURN(uint16_t* const indexes, blocks.Marks(at, size, 0));
      if (latents.has_scale()) cursor.shifts->Apply(in_segment, {indexes, size}, tables.size() - 1);
      const uint8_t* const where = latents.Where(at, size);
      AddToCheck(tables, in_segment, {indexes, size}, where, cursor.of_indexes, cursor.of_tables);
      kept.Reset(where, size);
      BlockInfo block = KeptBlock(tables, kept, indexes);
      if (const int64_t next = at + kBlockSize; done + kBlockSize < stretch.size) {
        block.upcoming = {latents.UpcomingY(next), latents.UpcomingScale(next),
                          latents.UpcomingLoc(next)};
      }
      KeyDecoder decoder(codebook, /*wide=*/false, block.count, cursor.place, cursor.escapes,
                         cursor.words);
      int32_t* symbols = taken.Get<int32_t>(size);
      decoder.Take(block, static_cast<void*>(symbols));
      if (decoder.failed()) return OtherScales(/*may_be_damaged=*/false);
      cursor.place = decoder.rans().place();
      cursor.place.Turn(block.count);
      cursor.escapes = decoder.side_bytes_left();
      cursor.words = cursor.words.subspan(cursor.words.size() - decoder.rans().bytes_left());
      if (!kept.whole()) {
        kept.Scatter(symbols, spread.Get<int32_t>(size));
        symbols = spread.Get<int32_t>(size);
      }
      TE_RETURN_IF_ERROR(latents.Restore(at, size, symbols));
      latents.AddTo(cursor.tally, stretch.in_section + done, at, size, symbols);
    }
    const bool sound = !stretch.ends_segment ||
                       (cursor.place.AtEnd() && cursor.words.empty() && cursor.escapes.empty() &&
                        cursor.of_indexes + cursor.of_tables == cursor.expected_check);
    return sound ? Status() : OtherScales(/*may_be_damaged=*/false);
  };
  TE_RETURN_IF_ERROR(reader.Advance(count, executor, take));
  if (reader.remaining() > 0) return {};
  const Status sketch = reader.tally().Check(reader.head().summary, reader.head().size);
  return sketch.ok() ? sketch : sketch.Reworded("does not decode: " + sketch.message());
}

}  // namespace tf_entropy
