#include "kernels/coders/key_coder.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "kernels/base/vector_loop.h"

namespace tf_entropy {
namespace {

constexpr int kBitsPerPass = 16;
constexpr IntegerRange kInt32Range = {INT32_MIN, INT32_MAX};

int PassesFor(int raw_bits) { return (raw_bits + kBitsPerPass - 1) / kBitsPerPass; }

// An escape is a varint whose ninth byte, if it comes to that, has eight bits of the number.
constexpr int kBytesWithFlag = 8;
// Those below 2 to this power take at most four bytes.
constexpr int kBitsOfShortEscape = 28;

// Writes the bytes downwards from `end`, and returns the lowest.
char* PutEscape(uint64_t code, char* end) {
  for (int i = 0; i < kBytesWithFlag && code >= 0x80; ++i, code >>= 7)
    *--end = static_cast<char>(code | 0x80);
  return *--end = static_cast<char>(code), end;
}

// The same with no branch, since lengths are unpredictable. It may overwrite three bytes more.
template <typename Code>
char* PutShortEscapes(const Code* codes, int count, char* end) {
  uint32_t bytes[kBlockSize], sizes[kBlockSize];
  VectorLoop(count, [&](int64_t i) {
    const int32_t code = codes[i];
    const uint32_t two = -(code > 0x7F), three = -(code > 0x3FFF), four = -(code > 0x1FFFFF);
    bytes[i] = (code & 0x7F) << 24 | (code & 0x3F80) << 9 | (code & 0x1FC000) >> 6 | code >> 21 |
               (two & 0x80000000) | (three & 0x800000) | (four & 0x8000);
    sizes[i] = 1 - two - three - four;
  });
  TE_UNROLL(4)
  for (int i = 0; i < count; end -= sizes[i++]) std::memcpy(end - 4, &bytes[i], 4);
  return end;
}

// Calls visit(i, the anchor of its table) for each escape.
template <typename Visit>
TE_INLINE void ForEscapes(const Codebook& codebook, const BlockInfo& block, const Escapes& escapes,
                          Visit visit) {
  if (const uint16_t* const indexes = block.indexes)
    return escapes.ForEach([&](int i) TE_INLINE_LAMBDA { visit(i, codebook.Anchor(indexes[i])); });
  escapes.ForEach([&, lone = codebook.Anchor(0)](int i) TE_INLINE_LAMBDA { visit(i, lone); });
}

TE_INLINE uint64_t ReadEscape(ByteReader& reader) {
  uint32_t bytes = 0x80808080;
  if (reader.rest().size() >= 4) std::memcpy(&bytes, reader.rest().data(), 4);
  if (const uint32_t ends = ~bytes & 0x80808080; TE_LIKELY(ends != 0)) {
    reader.Take(CountTrailingZeros(ends) / 8 + 1);
    bytes &= ends ^ (ends - 1);
    bytes = (bytes & 0x007F007F) | ((bytes >> 1) & 0x3F803F80);
    return (bytes & 0x3FFF) | ((bytes >> 2) & 0x0FFFC000);
  }
  uint64_t code = 0;
  for (int i = 0; i < kBytesWithFlag; ++i) {
    const uint64_t byte = reader.Fixed(1);
    code |= (byte & 0x7F) << (7 * i);
    if (byte < 0x80) return code;
  }
  return code | (reader.Fixed(1) << (7 * kBytesWithFlag));
}

// Whether the symbols of the first table are keys, and values of this type.
bool SymbolsFit(const Codebook& codebook, DType type) {
  const IntegerRange range = IntegerRange::Of(type);
  const TableSet::Summary& table = codebook.tables()[0];
  return !codebook.binned() && table.offset >= range.low &&
         table.offset <= range.high + 1 - table.width;
}

// The lanes take the raw bits of int64 keys as two words of 32. `from` is the lowest of them.
struct WideField {
  WideField(uint32_t field, int floor)
      : from(std::min(std::max<int>(field & 0xFF, floor), 63)),
        size(std::max<int>(((field >> 8) & 0xFF) - from, 0)) {}

  uint32_t OfWord(int word) const { return std::clamp(size - 32 * word, 0, 32) << 8; }

  int from, size;
};

}  // namespace

void KeyEncoder::PutRaw(int count, int floor, const int32_t* keys, uint32_t* fields) {
  for (int pass = PassesFor(codebook_.MostRawBits(floor)) - 1; pass >= 0; --pass) {
    rans_.PutRaw(count, {fields, floor, kBitsPerPass * pass},
                 reinterpret_cast<const uint32_t*>(keys));
  }
}

void KeyEncoder::PutRaw(int count, int floor, const int64_t* keys, uint32_t* fields) {
  uint32_t *const words = halves_.Get<uint32_t>(2 * count), *const word_fields = words + count;
  for (int pass = PassesFor(codebook_.MostRawBits(floor)) - 1, word = -1; pass >= 0; --pass) {
    if (std::exchange(word, pass / 2) != pass / 2) {
      for (int i = 0; i < count; ++i) {
        const WideField field(fields[i], floor);
        words[i] = (keys[i] >> field.from) >> (32 * word);
        word_fields[i] = field.OfWord(word);
      }
    }
    rans_.PutRaw(count, {word_fields, 0, kBitsPerPass * (pass % 2)}, words);
  }
}

template <typename Key>
void KeyEncoder::PutEscapes(const BlockInfo& block, const Escapes& escapes, const Key* keys) {
  using Code = std::conditional_t<sizeof(Key) == 8, uint64_t, uint32_t>;
  Code codes[kBlockSize], *next = codes, all = 0;
  ForEscapes(codebook_, block, escapes, [&next, keys](int i, uint64_t anchor) TE_INLINE_LAMBDA {
    *next++ = keys[i] - anchor;
  });
  const int count = next - codes;
  if (count == 0) return;
  VectorLoop(count, [&](int64_t i) {
    all |= codes[i] = codes[i] << 1 ^ -(codes[i] >> (8 * sizeof(Code) - 1));
  });
  char room[(kBytesWithFlag + 1) * kBlockSize], *const end = std::end(room), *first = end;
  if (all >> kBitsOfShortEscape == 0) {
    first = PutShortEscapes(codes, count, end);
  } else {
    for (const Code code : Span(codes, count)) first = PutEscape(code, first);
  }
  reversed_side_bytes_.append(first, end - first);
}

bool KeyEncoder::PutBytes(const BlockInfo& block, DType type, const uint8_t* keys) {
  const Escapes* escapes = SymbolsFit(codebook_, type) ? rans_.PutBytes(block, keys) : nullptr;
  if (escapes == nullptr) return false;
  type == DType::kInt8 ? PutEscapes(block, *escapes, reinterpret_cast<const int8_t*>(keys))
                       : PutEscapes(block, *escapes, keys);
  return true;
}

template <typename Key>
void KeyEncoder::Put(const BlockInfo& block, const Key* keys) {
  const int count = block.count;
  const bool has_raw_bits = codebook_.MostRawBits(0) > 0;
  const auto* symbols = reinterpret_cast<const int32_t*>(keys);
  const bool narrows = sizeof(Key) == 8 && codebook_.narrow();
  if (narrows) {
    int32_t* narrow = halves_.Get<int32_t>(count);
    if (!ConvertIntegers(DType::kInt64, keys, count, DType::kInt32, narrow, kInt32Range)) {
      for (int i = 0; i < count; ++i) narrow[i] = narrow[i] == keys[i] ? narrow[i] : INT32_MIN;
    }
    symbols = narrow;
  }
  int floor = 0;
  const auto put_raw_bits = [&](const auto* whole) {
    int32_t* const bins = symbols_.Get<int32_t>(2 * count);
    auto* const fields = reinterpret_cast<uint32_t*>(bins + count);
    const uint64_t raw_bits = codebook_.FindBins(values_, block, whole, bins, fields);
    floor = raw_bits == 0 ? 8 * sizeof(Key) : CountTrailingZeros(raw_bits);
    PutRaw(count, floor, whole, fields);
    return bins;
  };
  if (codebook_.binned()) symbols = narrows ? put_raw_bits(symbols) : put_raw_bits(keys);
  PutEscapes(block, rans_.Put(block, symbols), keys);
  if (has_raw_bits) reversed_side_bytes_.push_back(floor);
}

void KeyDecoder::TakeRaw(int count, int floor, int32_t* keys, uint32_t* fields) {
  for (int pass = 0; pass < PassesFor(codebook_.MostRawBits(floor)); ++pass) {
    rans_.TakeRaw(count, {fields, floor, kBitsPerPass * pass}, reinterpret_cast<uint32_t*>(keys));
  }
}

void KeyDecoder::TakeRaw(int count, int floor, int64_t* keys, uint32_t* fields) {
  uint32_t *const words = halves_.Get<uint32_t>(2 * count), *const word_fields = words + count;
  const int passes = PassesFor(codebook_.MostRawBits(floor));
  for (int word = 0; 2 * word < passes; ++word) {
    std::fill_n(words, count, 0);
    for (int i = 0; i < count; ++i) word_fields[i] = WideField(fields[i], floor).OfWord(word);
    rans_.TakeRaw(count, {word_fields, 0, 0}, words);
    if (2 * word + 1 < passes) rans_.TakeRaw(count, {word_fields, 0, kBitsPerPass}, words);
    for (int i = 0; i < count; ++i) {
      keys[i] |= (uint64_t{words[i]} << (32 * word)) << WideField(fields[i], floor).from;
    }
  }
}

template <typename Store>
void KeyDecoder::TakeEscapes(const BlockInfo& block, const Escapes& escapes, Store store) {
  ByteReader reader = side_bytes_;  // A copy stays in registers.
  ForEscapes(codebook_, block, escapes, [&](int i, uint64_t anchor) TE_INLINE_LAMBDA {
    store(i, UnZigZag(ReadEscape(reader)) + anchor);
  });
  side_bytes_ = reader;
}

template <typename Key>
void KeyDecoder::Take(const BlockInfo& block, Key* keys) {
  const int count = block.count;
  const int floor = codebook_.MostRawBits(0) > 0 ? side_bytes_.Fixed(1) : 0;
  int32_t* symbols =
      sizeof(Key) == 4 ? reinterpret_cast<int32_t*>(keys) : symbols_.Get<int32_t>(count);
  const Escapes& escapes = rans_.Take(block, symbols);
  const bool widens = sizeof(Key) == 8 && codebook_.narrow();
  const auto take_raw_bits = [&](auto* whole) {
    uint32_t* fields = fields_.Get<uint32_t>(count);
    escapes.ForEach([&](int i) { symbols[i] = codebook_.no_bin(); });
    codebook_.OpenBins(symbols, count, whole, fields);
    TakeRaw(count, floor, whole, fields);
  };
  if (codebook_.binned()) widens ? take_raw_bits(symbols) : take_raw_bits(keys);
  if (widens) ConvertIntegers(DType::kInt32, symbols, count, DType::kInt64, keys, kInt32Range);
  TakeEscapes(block, escapes, [keys](int i, Key key) { keys[i] = key; });
}

bool KeyDecoder::TakeBytes(const BlockInfo& block, DType type, uint8_t* keys) {
  const IntegerRange range = IntegerRange::Of(type);
  const Escapes* escapes = SymbolsFit(codebook_, type) ? rans_.TakeBytes(block, keys) : nullptr;
  if (escapes == nullptr) return false;
  TakeEscapes(block, *escapes, [&](int i, int32_t key) {
    misfit_ |= key < range.low || key > range.high;
    keys[i] = key;
  });
  return true;
}

template void KeyEncoder::Put(const BlockInfo&, const int32_t*);
template void KeyEncoder::Put(const BlockInfo&, const int64_t*);
template void KeyDecoder::Take(const BlockInfo&, int32_t*);
template void KeyDecoder::Take(const BlockInfo&, int64_t*);

}  // namespace tf_entropy
