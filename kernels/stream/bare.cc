#include "kernels/stream/bare.h"

#include <algorithm>

#include "kernels/coders/interval_coder.h"
#include "kernels/tables/escape.h"

namespace tf_entropy {
namespace {

// An escape's code plus one has at most this many bits after its leading one.
constexpr int kMostEscapeBits = 33;

// The slots are rotated so that the likeliest value's come first. Then the zeros that follow a code
// stand for that value, and an item of nothing else is the empty string.
struct Rotation {
  explicit Rotation(const TableSet::Summary& table)
      : precision(table.precision), first(table.likeliest.start) {}

  uint64_t total() const { return uint64_t{1} << precision; }
  uint32_t Apply(uint32_t slot) const { return (slot - first) % total(); }
  uint32_t Undo(uint32_t slot) const { return (slot + first) % total(); }

  int precision;
  uint32_t first;
};

DecodeEntry EntryOfValue(const EncodeLookup& lookup, int number, int32_t value) {
  const EncodeTable& table = lookup.tables[number];
  const uint32_t entry =
      lookup.entries[table.first_entry +
                     std::min(static_cast<uint32_t>(value) - table.offset, table.width)];
  return {static_cast<uint16_t>(entry), static_cast<uint16_t>(entry >> 16), value};
}

DecodeEntry EntryOfSlot(const DecodeLookup& lookup, int number, uint32_t slot) {
  if (lookup.packed) {
    const uint32_t entry = lookup.packed[slot];
    return {static_cast<uint16_t>(slot - ((entry >> 12) & 0xFFF)),
            static_cast<uint16_t>(entry & 0xFFF),
            static_cast<int32_t>(lookup.symbol_base + (entry >> 24))};
  }
  const uint32_t place = lookup.tables[number] + slot;
  return lookup
      .entries[lookup.narrow_slots ? lookup.narrow_slots[place] : lookup.wide_slots[place]];
}

// The number's width in unary, and then its bits from the top. Each takes half of the range.
void PutEscape(uint64_t number, IntervalEncoder& encoder) {
  const int bits = FloorLog2(number);
  for (int i = 0; i < std::min(bits + 1, kMostEscapeBits); ++i) encoder.Put(i < bits, 1, 2);
  for (int i = bits - 1; i >= 0; --i) encoder.Put((number >> i) & 1, 1, 2);
}

uint64_t TakeEscape(IntervalDecoder& decoder) {
  const auto take_bit = [&] {
    const uint32_t bit = decoder.Peek(2);
    decoder.Take(bit, 1);
    return bit;
  };
  int bits = 0;
  while (bits < kMostEscapeBits && take_bit()) ++bits;
  uint64_t number = 1;
  while (bits-- > 0) number = 2 * number + take_bit();
  return number;
}

}  // namespace

Result<std::string> EncodeBare(const Operands& item, const SharedTables& tables) {
  const Codebook codebook(tables);
  const KeyFormat format = KeyFormat::ForTables(item.latents ? DType::kInt32 : item.values.type);
  OperandBlocks blocks(item, format, &codebook);
  const EncodeLookup* const lookup = tables->encode_lookup(blocks.size());
  IntervalEncoder encoder;
  for (int64_t number = 0; number < blocks.blocks(); ++number) {
    TE_ASSIGN_OR_RETURN(const BlockInfo block, blocks.OpenForwards(number));
    TE_ASSIGN_OR_RETURN(const void* keys, blocks.Keys());
    for (int i = 0; i < block.count; ++i) {
      const int32_t value = static_cast<const int32_t*>(keys)[i];
      const TableSet::Summary& table = (*tables)[block.TableOf(i)];
      const DecodeEntry entry = lookup ? EntryOfValue(*lookup, block.TableOf(i), value)
                                       : tables->EntryOfValue(block.TableOf(i), value);
      const Rotation rotation(table);
      encoder.Reserve(1 + 2 * kMostEscapeBits);
      encoder.Put(rotation.Apply(entry.start), entry.count, rotation.total());
      if (entry.start == 0) PutEscape(EscapeCode(value, table.offset, table.width) + 1, encoder);
    }
  }
  return encoder.Shortest();
}

Status DecodeBare(Bytes code, const SharedTables& tables, const Operands& item) {
  const Codebook codebook(tables);
  const KeyFormat format = KeyFormat::ForTables(DType::kInt32);
  OperandBlocks blocks(item, format, &codebook);
  const DecodeLookup* const lookup = tables->decode_lookup(blocks.size());
  IntervalDecoder decoder(code);
  for (int64_t number = 0; number < blocks.blocks(); ++number) {
    TE_ASSIGN_OR_RETURN(const BlockInfo block, blocks.OpenForwards(number));
    auto* values = static_cast<int32_t*>(blocks.Room());
    for (int i = 0; i < block.count; ++i) {
      const TableSet::Summary& table = (*tables)[block.TableOf(i)];
      const Rotation rotation(table);
      const uint32_t slot = rotation.Undo(decoder.Peek(rotation.total()));
      const DecodeEntry entry = lookup ? EntryOfSlot(*lookup, block.TableOf(i), slot)
                                       : tables->EntryOfSlot(block.TableOf(i), slot);
      decoder.Take(rotation.Apply(entry.start), entry.count);
      values[i] = entry.value;
      if (entry.start > 0) continue;
      const int64_t escaped = EscapedValue(TakeEscape(decoder) - 1, table.offset, table.width);
      values[i] = std::clamp<int64_t>(escaped, INT32_MIN, INT32_MAX);
    }
    TE_RETURN_IF_ERROR(blocks.Commit());
  }
  return {};
}

}  // namespace tf_entropy
