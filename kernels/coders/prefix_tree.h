// A Huffman code whose bits are grouped by the node of the tree that they decide
// (docs/spec/streams.md).
//
// Each node has a bitmap, with a bit for each symbol that passes through it. Encoding splits a list
// of bytes in two by that bitmap, and decoding merges two lists. Both are byte shuffles that need
// no look-up for each symbol, so this is several times as fast as rANS. It costs about 0.03 bit a
// symbol more, and suits only a lone table in which no symbol is very likely.

#ifndef TF_ENTROPY_KERNELS_CODERS_PREFIX_TREE_H_
#define TF_ENTROPY_KERNELS_CODERS_PREFIX_TREE_H_

#include <cstdint>
#include <optional>

#include "kernels/base/byte_io.h"
#include "kernels/base/scratch.h"
#include "kernels/base/small_vector.h"

namespace tf_entropy {

class PrefixTree {
 public:
  static constexpr int kMostSymbols = 128, kMostLength = 24;
  // Lists of symbols need room for this many bytes after their end, which may be overwritten.
  static constexpr int kSlack = 128;

  using Lengths = SmallVector<uint8_t, 32>;

  // The shortest code for 2 to kMostSymbols counts, whose sum is below 2^20. Zeros count as small.
  static PrefixTree For(Span<const int> counts);

  // Null unless the lengths, one for each symbol, make a code with no unused string.
  static std::optional<PrefixTree> Of(Lengths lengths);

  const Lengths& lengths() const { return lengths_; }

  // The most that Put writes.
  int64_t MostBytes(int count) const { return depth_ * (count / 8 + 1) + kMostSymbols + 8; }

  // Destroys the symbols, and returns the end of what it wrote.
  uint8_t* Put(uint8_t* symbols, int count, uint8_t* out, Scratch& scratch) const;
  // Safe on any bytes. Returns whether they were sound.
  bool Take(ByteReader& in, int count, uint8_t* symbols, Scratch& scratch) const;

 private:
  // Symbols are ranked by their codes, so those from one rank up take the second branch. A child is
  // a node's number, or for a leaf the complement of its symbol.
  struct Node {
    uint8_t first_of_second;
    int16_t children[2];
  };

  explicit PrefixTree(Lengths lengths);

  uint8_t* Stack(int count, Scratch& scratch) const;
  uint8_t* PutNode(int node, uint8_t* ranks, int count, uint8_t* out, uint8_t* stack) const;
  bool TakeNode(int node, ByteReader& in, int count, uint8_t* symbols, uint8_t* stack) const;

  Lengths lengths_;
  SmallVector<Node, 24> nodes_;
  uint8_t ranks_[kMostSymbols] = {};
  int depth_ = 0;
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_CODERS_PREFIX_TREE_H_
