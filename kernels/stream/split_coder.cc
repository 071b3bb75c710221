#include "kernels/stream/split_coder.h"

#include <algorithm>
#include <cstring>

#include "kernels/coders/key_coder.h"
#include "kernels/fit/classes.h"
#include "kernels/fit/folded_blocks.h"

namespace tf_entropy {
namespace {

constexpr int kBitsPerPass = 16;

template <typename Visit>
void ForEscapes(const uint8_t* symbols, int count, uint8_t escape, Visit visit) {
  const uint8_t* const end = symbols + count;
  for (const uint8_t* next = symbols;
       (next = static_cast<const uint8_t*>(std::memchr(next, escape, end - next))); ++next) {
    visit(next - symbols);
  }
}

// Each of the tree's blocks is its bitmaps, and then the symbols that were escaped.
uint8_t* PutTree(const TreeCode& code, FoldedBlocks& blocks, uint8_t* end, int64_t most_bytes) {
  const uint8_t escape = code.tree.lengths().size() - 1;
  const int shift = blocks.split.plain_bits,
            longest = std::min<int64_t>(blocks.size(), kTreeBlockSize);
  Scratch memory, stack;
  uint8_t* const symbols =
      memory.Get<uint8_t>(longest + PrefixTree::kSlack + code.tree.MostBytes(longest));
  uint8_t *const bitmaps = symbols + longest + PrefixTree::kSlack, *first = end;
  for (int64_t begin = (blocks.size() - 1) & -kTreeBlockSize; begin >= 0; begin -= kTreeBlockSize) {
    const int total = std::min<int64_t>(blocks.size() - begin, kTreeBlockSize);
    std::string escaped;
    for (int done = 0; done < total; done += kBlockSize) {
      const int count = BlockCount(done, total);
      blocks.Read(begin + done, count);
      blocks.PutPlain(begin + done, count);
      blocks.loops.to_bytes(blocks.folded(), count, shift, code.first, escape, symbols + done);
      ForEscapes(symbols + done, count, escape,
                 [&](int i) { AppendVarint(escaped, blocks.Get(i) >> shift); });
    }
    const int64_t size = code.tree.Put(symbols, total, bitmaps, stack) - bitmaps;
    if ((end - first) + size + static_cast<int64_t>(escaped.size()) > most_bytes) return nullptr;
    first -= size + escaped.size();
    std::copy(escaped.begin(), escaped.end(), std::copy_n(bitmaps, size, first));
  }
  // A first byte says whether a second one makes the size even.
  const bool pads = (end - first) % 2 == 0;
  if (pads) *--first = 0;
  *--first = pads;
  return first;
}

bool TakeTree(const TreeCode& code, FoldedBlocks& blocks, Bytes message) {
  const uint8_t escape = code.tree.lengths().size() - 1;
  const int shift = blocks.split.plain_bits;
  ByteReader in(message);
  const uint64_t pads = in.Fixed(1);
  if (pads > 1 || in.Fixed(pads) != 0) return false;
  Scratch memory, stack;
  uint8_t* const symbols =
      memory.Get<uint8_t>(std::min<int64_t>(blocks.size(), kTreeBlockSize) + PrefixTree::kSlack);
  for (int64_t begin = 0; begin < blocks.size(); begin += kTreeBlockSize) {
    const int total = std::min<int64_t>(blocks.size() - begin, kTreeBlockSize);
    if (!code.tree.Take(in, total, symbols, stack)) return false;
    for (int done = 0; done < total; done += kBlockSize) {
      const int count = BlockCount(done, total);
      blocks.loops.from_bytes(symbols + done, count, shift, code.first, blocks.folded());
      ForEscapes(symbols + done, count, escape,
                 [&](int i) { blocks.Set(i, static_cast<uint64_t>(in.Varint()) << shift); });
      blocks.Write(begin + done, count);
    }
  }
  return in.ok() && in.rest().empty();
}

// What the lanes need of a block.
struct Symbols {
  explicit Symbols(int64_t size)
      : stride(BlockCount(0, size)),
        values(memory.Get<uint32_t>(4 * stride)),
        fields(values + stride) {}

  int32_t* keys() { return reinterpret_cast<int32_t*>(values); }
  uint32_t* word(int number) { return fields + (1 + number) * stride; }
  // Writes the fields of one word of the raw bits, and returns how many passes that takes.
  int PrepareWord(int number, int count, Split split) {
    if (split.most_raw_bits <= 32 * number) return 0;
    const int bits = ActivePlanLoops().raw_fields(values, count, split, number, fields);
    return std::clamp(bits - 32 * number + kBitsPerPass - 1, 0, 32) / kBitsPerPass;
  }

  Scratch memory;
  const int stride;
  uint32_t *const values, *const fields;
};

ClassBlocks ClassesOf(const SplitChunk& chunk) {
  return {chunk.plan.context, chunk.residuals.size(),
          static_cast<int>(chunk.codebook->tables().size()), chunk.places, chunk.base};
}

// The classes of groups are coded with table 0.
BlockInfo GroupBlock(const SplitChunk& chunk, int count) {
  static constexpr uint16_t kZeros[kBlockSize] = {};
  return {count, chunk.codebook->tables().size() > 1 ? kZeros : nullptr};
}

// Calls visit(begin, count) for blocks up to `end`, with their symbols found.
template <typename Visit>
void ForSymbols(FoldedBlocks& blocks, int64_t begin, int64_t end, Symbols& symbols, Visit visit) {
  for (; begin < end; begin += kBlockSize) {
    const int count = BlockCount(begin, end);
    blocks.Read(begin, count);
    blocks.loops.to_symbols(blocks.folded(), count, blocks.split, symbols.values);
    visit(begin, count);
  }
}

void FindGroupClasses(const Context& context, FoldedBlocks& blocks, Symbols& symbols,
                      Span<uint8_t> classes) {
  if (classes.empty()) return;
  ForSymbols(blocks, 0, blocks.size(), symbols, [&](int64_t begin, int count) {
    for (int i = 0; i < count; i += kGroupSize)
      classes[(begin + i) / kGroupSize] =
          ClassOf(context, GroupSignal(symbols.values + i, count - i));
  });
}

std::optional<SplitMessage> PutLanes(const SplitChunk& chunk, FoldedBlocks& blocks, int lanes,
                                     uint8_t* end, int64_t most_bytes) {
  ClassBlocks classes = ClassesOf(chunk);
  Symbols symbols(blocks.size());
  const Span<uint8_t> groups = classes.group_classes();
  FindGroupClasses(chunk.plan.context, blocks, symbols, groups);
  KeyEncoder encoder(*chunk.codebook, /*wide=*/false, blocks.size(), lanes, end);
  const auto fits = [&] {
    return end - encoder.rans().words() +
               static_cast<int64_t>(encoder.reversed_side_bytes().size()) <=
           most_bytes;
  };
  const int step = classes.block_size();
  for (int64_t begin = (blocks.size() - 1) / step * step; begin >= 0; begin -= step) {
    const int count = std::min<int64_t>(step, blocks.size() - begin);
    // rANS encodes backwards, but neighbours come before.
    ForSymbols(blocks, classes.FirstToRemember(begin), begin, symbols,
               [&](int64_t first, int size) { classes.Remember(first, size, symbols.values); });
    blocks.Read(begin, count);
    blocks.PutPlain(begin, count);
    blocks.loops.to_symbols(blocks.folded(), count, blocks.split, symbols.values);
    for (int word = 1; word >= 0; --word) {
      int passes = symbols.PrepareWord(word, count, blocks.split);
      if (passes > 0)
        blocks.loops.to_raw(blocks.folded(), count, blocks.split.plain_bits + 32 * word,
                            symbols.word(0));
      while (passes-- > 0)
        encoder.rans().PutRaw(count, {symbols.fields, 0, kBitsPerPass * passes}, symbols.word(0));
    }
    encoder.Put({count, classes.Tables(begin, count), {blocks.Upcoming(begin - step)}},
                static_cast<const void*>(symbols.keys()));
    if (!fits()) return std::nullopt;
  }
  for (int64_t begin = (groups.size() - 1) & -kBlockSize; begin >= 0; begin -= kBlockSize) {
    const int count = BlockCount(begin, groups.size());
    for (int64_t i = begin; i < begin + count; ++i)
      symbols.keys()[i - begin] = groups[i] - (i > 0 ? groups[i - 1] : 0);
    encoder.Put(GroupBlock(chunk, count), static_cast<const void*>(symbols.keys()));
    if (!fits()) return std::nullopt;
  }
  return SplitMessage{encoder.rans().Finish(), std::move(encoder.reversed_side_bytes())};
}

bool TakeLanes(const SplitChunk& chunk, FoldedBlocks& blocks, int lanes, Bytes side_bytes,
               Bytes message) {
  ClassBlocks classes = ClassesOf(chunk);
  Symbols symbols(blocks.size());
  KeyDecoder decoder(*chunk.codebook, /*wide=*/false, blocks.size(), lanes, side_bytes, message);
  const Span<uint8_t> groups = classes.group_classes();
  uint8_t group_class = 0;
  for (int64_t begin = 0; begin < groups.size(); begin += kBlockSize) {
    const int count = BlockCount(begin, groups.size());
    decoder.Take(GroupBlock(chunk, count), static_cast<void*>(symbols.keys()));
    for (int i = 0; i < count; ++i) groups[begin + i] = group_class += symbols.values[i];
  }
  for (int64_t begin = 0, step = classes.block_size(); begin < blocks.size(); begin += step) {
    const int count = std::min(step, blocks.size() - begin);
    decoder.Take({count, classes.Tables(begin, count), {blocks.Upcoming(begin)}},
                 static_cast<void*>(symbols.keys()));
    if (decoder.failed()) return false;
    classes.Remember(begin, count, symbols.values);
    const uint32_t* words[2] = {};
    for (int word = 0; word < 2; ++word) {
      const int passes = symbols.PrepareWord(word, count, blocks.split);
      if (passes == 0) break;
      std::fill_n(symbols.word(word), count, 0);
      words[word] = symbols.word(word);
      for (int pass = 0; pass < passes; ++pass)
        decoder.rans().TakeRaw(count, {symbols.fields, 0, kBitsPerPass * pass}, symbols.word(word));
    }
    blocks.loops.from_symbols(symbols.values, words, count, blocks.split, blocks.folded());
    blocks.Write(begin, count);
  }
  return decoder.AtEnd();
}

}  // namespace

std::optional<SplitMessage> EncodeSplit(const SplitChunk& chunk, int lanes, uint8_t* end,
                                        int64_t most_bytes) {
  FoldedBlocks blocks(chunk.residuals, chunk.plan);
  const int64_t plain_size = blocks.PlaceForWriting(end, most_bytes);
  if (plain_size > most_bytes) return std::nullopt;
  most_bytes -= plain_size;
  uint8_t* const plain = end - plain_size;
  if (!chunk.plan.tree) return PutLanes(chunk, blocks, lanes, plain, most_bytes);
  uint8_t* const first = PutTree(*chunk.plan.tree, blocks, plain, most_bytes);
  return first ? std::optional(SplitMessage{first, {}}) : std::nullopt;
}

bool DecodeSplit(const SplitChunk& chunk, int lanes, Bytes side_bytes, Bytes message) {
  FoldedBlocks blocks(chunk.residuals, chunk.plan);
  const int64_t plain_size = blocks.PlaceForReading(message.end(), message.size());
  if (plain_size > message.size()) return false;
  message = message.subspan(0, message.size() - plain_size);
  if (!chunk.plan.tree) return TakeLanes(chunk, blocks, lanes, side_bytes, message);
  return lanes == 1 && side_bytes.empty() && TakeTree(*chunk.plan.tree, blocks, message);
}

}  // namespace tf_entropy
