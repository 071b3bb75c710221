#include "kernels/coders/prefix_tree.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "kernels/base/cpu.h"
#include "kernels/coders/tree_loops.h"

namespace tf_entropy {
namespace {

const TreeLoops& Loops() {
  return TE_BY_ISA(kPlainTreeLoops, kAvx2TreeLoops, kAvx512TreeLoops, kSimd128TreeLoops);
}

// Gives each of the values, which are below 2^24, its place among them. Equal ones keep their
// order. Counting those below takes no branch.
template <typename Value>
void FindRanks(const Value* values, int size, uint8_t* ranks) {
  constexpr int kGroup = 16;
  int32_t keys[PrefixTree::kMostSymbols];
  for (int i = 0; i < size; ++i) keys[i] = values[i] * PrefixTree::kMostSymbols + i;
  std::fill_n(keys + size, -size & (kGroup - 1), 0);
  for (int first = 0; first < size; first += kGroup) {
    int32_t below[kGroup] = {};
    for (int other = 0; other < size; ++other) {
      TE_UNROLL(4)
      for (int i = 0; i < kGroup; ++i) below[i] += keys[other] < keys[first + i];
    }
    std::copy_n(below, kGroup, ranks + first);
  }
}

}  // namespace

PrefixTree PrefixTree::For(Span<const int> counts) {
  // A code of length n takes weights that differ by the golden ratio to the n, so this bounds it.
  const int least = (4 * std::accumulate(counts.begin(), counts.end(), 0) >> 15) + 1;
  const int leaves = counts.size(), root = 2 * leaves - 2;
  int weights[2 * kMostSymbols], own[kMostSymbols];
  uint8_t ranks[kMostSymbols], parents[2 * kMostSymbols], depths[2 * kMostSymbols];
  for (int i = 0; i < leaves; ++i) own[i] = std::max(4 * counts[i], least);
  FindRanks(own, leaves, ranks);
  for (int i = 0; i < leaves; ++i) weights[ranks[i]] = own[i];
  // Joined nodes come in rising order too, so the lightest is at the head of one of two queues.
  for (int made = leaves, leaf = 0, joined = leaves; made <= root; ++made) {
    int sum = 0;
    weights[made] = INT32_MAX;
    for (int child = 0; child < 2; ++child) {
      const int takes_leaf = (leaf < leaves) & (weights[leaf] <= weights[joined]);
      const int lightest = joined + ((leaf - joined) & -takes_leaf);
      leaf += takes_leaf, joined += 1 - takes_leaf;
      parents[lightest] = made, sum += weights[lightest];
    }
    weights[made] = sum;
  }
  depths[root] = 0;
  for (int node = root - 1; node >= 0; --node) depths[node] = depths[parents[node]] + 1;
  Lengths lengths(leaves);
  for (int i = 0; i < leaves; ++i) lengths[i] = depths[ranks[i]];
  return PrefixTree(std::move(lengths));
}

std::optional<PrefixTree> PrefixTree::Of(Lengths lengths) {
  if (lengths.size() > kMostSymbols) return std::nullopt;
  int64_t strings = 0;
  for (const int length : lengths) {
    if (length < 1 || length > kMostLength) return std::nullopt;
    strings += 1 << (kMostLength - length);
  }
  if (strings != 1 << kMostLength) return std::nullopt;
  return PrefixTree(std::move(lengths));
}

PrefixTree::PrefixTree(Lengths lengths) : lengths_(std::move(lengths)) {
  const int size = lengths_.size();
  FindRanks(lengths_.data(), size, ranks_);
  uint8_t by_rank[kMostSymbols];
  for (int symbol = 0; symbol < size; ++symbol) by_rank[ranks_[symbol]] = symbol;
  depth_ = lengths_[by_rank[size - 1]];
  // Codes rise with the ranks, so each leaf takes the first branch that is still free. Below that
  // come new nodes, whose second branches stay free.
  nodes_.resize(size - 1);
  struct Branch {
    int16_t node, depth;
  } free[kMostLength + 1], *last = free;
  int made = 0;
  int16_t root, *child = &root;
  for (int rank = 0, depth = 0;; ++rank) {
    for (; depth < lengths_[by_rank[rank]]; child = nodes_[made++].children) {
      *child = made;
      *last++ = {static_cast<int16_t>(made), static_cast<int16_t>(++depth)};
    }
    *child = ~by_rank[rank];
    if (last == free) return;
    Node& parent = nodes_[(--last)->node];
    parent.first_of_second = rank + 1, child = &parent.children[1], depth = last->depth;
  }
}

uint8_t* PrefixTree::Stack(int count, Scratch& scratch) const {
  return scratch.Get<uint8_t>(depth_ * (count + 2 * kSlack));
}

uint8_t* PrefixTree::Put(uint8_t* symbols, int count, uint8_t* out, Scratch& scratch) const {
  std::memset(symbols + count, 0, 64);
  Loops().look_up(ranks_, lengths_.size(), symbols, count);
  return PutNode(0, symbols, count, out, Stack(count, scratch));
}

uint8_t* PrefixTree::PutNode(int node, uint8_t* ranks, int count, uint8_t* out,
                             uint8_t* stack) const {
  if (node < 0 || count == 0) return out;
  const auto [first, second] = nodes_[node].children;
  const int ones = Loops().split[first >= 0][second >= 0](ranks, count,
                                                          nodes_[node].first_of_second, out, stack);
  out = PutNode(first, ranks, count - ones, out + (count + 7) / 8, stack + ones + kSlack);
  return PutNode(second, stack, ones, out, stack + ones + kSlack);
}

bool PrefixTree::Take(ByteReader& in, int count, uint8_t* symbols, Scratch& scratch) const {
  return TakeNode(0, in, count, symbols, Stack(count, scratch));
}

bool PrefixTree::TakeNode(int node, ByteReader& in, int count, uint8_t* symbols,
                          uint8_t* stack) const {
  if (node < 0 || count == 0) return std::memset(symbols, ~node, count), true;
  const Bytes bitmap = in.Take((count + 7) / 8);
  if (!in.ok() || bitmap.back() >> ((count - 1) % 8 + 1) != 0) return false;
  const int ones = Loops().count_ones(bitmap.data(), count);
  uint8_t *const second = stack + (count - ones) + kSlack, *const above = second + ones + kSlack;
  if (!TakeNode(nodes_[node].children[0], in, count - ones, stack, above) ||
      !TakeNode(nodes_[node].children[1], in, ones, second, above)) {
    return false;
  }
  Loops().merge(bitmap.data(), count, stack, second, symbols);
  return true;
}

}  // namespace tf_entropy
