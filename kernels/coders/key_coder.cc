#include "kernels/coders/key_coder.h"

#include <algorithm>
#include <type_traits>

namespace tf_entropy {
namespace {

constexpr int kBitsPerPass = 16;
constexpr IntegerRange kInt32Range = {INT32_MIN, INT32_MAX};

int PassesFor(int raw_bits) { return (raw_bits + kBitsPerPass - 1) / kBitsPerPass; }

// An escape is a varint whose ninth byte, if it comes to that, has eight bits of the number.
constexpr int kBytesWithFlag = 8;

void PrependEscape(uint64_t code, std::string& reversed) {
  char bytes[kBytesWithFlag + 1];
  int size = 0;
  for (; code >= 0x80 && size < kBytesWithFlag; code >>= 7)
    bytes[size++] = static_cast<char>(code | 0x80);
  reversed.push_back(static_cast<char>(code));
  while (size > 0) reversed.push_back(bytes[--size]);
}

uint64_t ReadEscape(ByteReader& reader) {
  uint64_t code = 0;
  for (int i = 0; i < kBytesWithFlag; ++i) {
    const uint64_t byte = reader.Fixed(1);
    code |= (byte & 0x7F) << (7 * i);
    if (byte < 0x80) return code;
  }
  return code | (reader.Fixed(1) << (7 * kBytesWithFlag));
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
void KeyEncoder::Put(const BlockInfo& block, const Key* keys) {
  const int count = block.count;
  const bool has_raw_bits = codebook_.MostRawBits(0) > 0;
  const auto* symbols = reinterpret_cast<const int32_t*>(keys);
  int floor = 0;
  if (codebook_.binned()) {
    int32_t* bins = symbols_.Get<int32_t>(count);
    uint32_t* fields = fields_.Get<uint32_t>(count);
    const uint64_t raw_bits = codebook_.FindBins(block, keys, bins, fields);
    floor = raw_bits == 0 ? 8 * sizeof(Key) : CountTrailingZeros(raw_bits);
    PutRaw(count, floor, keys, fields);
    symbols = bins;
  } else if (sizeof(Key) == 8) {
    int32_t* narrow = symbols_.Get<int32_t>(count);
    if (!ConvertIntegers(DType::kInt64, keys, count, DType::kInt32, narrow, kInt32Range)) {
      for (int i = 0; i < count; ++i) narrow[i] = narrow[i] == keys[i] ? narrow[i] : INT32_MIN;
    }
    symbols = narrow;
  }
  rans_.Put(block, symbols).ForEachBackwards([&](int i) {
    const uint64_t distance = static_cast<uint64_t>(keys[i]) - codebook_.Anchor(block.TableOf(i));
    PrependEscape(ZigZag(static_cast<Key>(distance)), reversed_side_bytes_);
  });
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

template <typename Key>
void KeyDecoder::Take(const BlockInfo& block, Key* keys) {
  const int count = block.count;
  const int floor = codebook_.MostRawBits(0) > 0 ? side_bytes_.Fixed(1) : 0;
  int32_t* symbols =
      sizeof(Key) == 4 ? reinterpret_cast<int32_t*>(keys) : symbols_.Get<int32_t>(count);
  const Escapes& escapes = rans_.Take(block, symbols);
  if (codebook_.binned()) {
    uint32_t* fields = fields_.Get<uint32_t>(count);
    escapes.ForEach([&](int i) { symbols[i] = codebook_.no_bin(); });
    codebook_.OpenBins(symbols, count, keys, fields);
    TakeRaw(count, floor, keys, fields);
  } else if (sizeof(Key) == 8) {
    ConvertIntegers(DType::kInt32, symbols, count, DType::kInt64, keys, kInt32Range);
  }
  escapes.ForEach([&](int i) { keys[i] = static_cast<Key>(TakeEscaped(block.TableOf(i))); });
}

bool KeyDecoder::TakeBytes(const BlockInfo& block, DType type, uint8_t* keys) {
  const IntegerRange range = IntegerRange::Of(type);
  const TableSet::Summary& table = codebook_.tables()[0];
  const bool fits = table.offset >= range.low && table.offset <= range.high + 1 - table.width;
  const Escapes* escapes = fits && !codebook_.binned() ? rans_.TakeBytes(block, keys) : nullptr;
  if (escapes == nullptr) return false;
  escapes->ForEach([&](int i) {
    const auto key = static_cast<int32_t>(TakeEscaped(0));
    misfit_ |= key < range.low || key > range.high;
    keys[i] = key;
  });
  return true;
}

uint64_t KeyDecoder::TakeEscaped(int table) {
  return UnZigZag(ReadEscape(side_bytes_)) + static_cast<uint64_t>(codebook_.Anchor(table));
}

template void KeyEncoder::Put(const BlockInfo&, const int32_t*);
template void KeyEncoder::Put(const BlockInfo&, const int64_t*);
template void KeyDecoder::Take(const BlockInfo&, int32_t*);
template void KeyDecoder::Take(const BlockInfo&, int64_t*);

}  // namespace tf_entropy
