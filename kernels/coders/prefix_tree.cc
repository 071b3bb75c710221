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

template <typename Value>
std::vector<uint8_t> RisingOrder(const std::vector<Value>& values) {
  std::vector<uint8_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(),
            [&](int a, int b) { return std::pair(values[a], a) < std::pair(values[b], b); });
  return order;
}

}  // namespace

std::vector<uint8_t> PrefixTree::LengthsFor(std::vector<double> weights) {
  // A code of length n takes weights that differ by the golden ratio to the n, so this bounds it.
  const double least = std::accumulate(weights.begin(), weights.end(), 0.0) / (1 << 15);
  for (double& weight : weights) weight = std::max(weight, least);
  const int leaves = weights.size(), nodes = 2 * leaves - 1;
  const std::vector<uint8_t> order = RisingOrder(weights);
  // Joined nodes come in rising order too, so the lightest is at the head of one of two queues.
  uint8_t parents[2 * kMostSymbols];
  weights.resize(nodes);
  for (int made = leaves, leaf = 0, joined = leaves; made < nodes; ++made) {
    for (int child = 0; child < 2; ++child) {
      const bool takes_leaf =
          leaf < leaves && (joined == made || weights[order[leaf]] <= weights[joined]);
      const int lightest = takes_leaf ? order[leaf++] : joined++;
      parents[lightest] = made;
      weights[made] += weights[lightest];
    }
  }
  std::vector<uint8_t> lengths(nodes);
  for (int node = nodes - 2; node >= 0; --node) lengths[node] = lengths[parents[node]] + 1;
  lengths.resize(leaves);
  return lengths;
}

std::optional<PrefixTree> PrefixTree::Of(std::vector<uint8_t> lengths) {
  if (lengths.size() > kMostSymbols) return std::nullopt;
  int64_t strings = 0;
  for (const int length : lengths) {
    if (length < 1 || length > kMostLength) return std::nullopt;
    strings += 1 << (kMostLength - length);
  }
  if (strings != 1 << kMostLength) return std::nullopt;
  PrefixTree tree;
  const std::vector<uint8_t> by_rank = RisingOrder(lengths);
  for (size_t rank = 0; rank < by_rank.size(); ++rank) tree.ranks_[by_rank[rank]] = rank;
  tree.depth_ = lengths[by_rank.back()];
  tree.nodes_.reserve(lengths.size());
  tree.lengths_ = std::move(lengths);
  const uint8_t* next = by_rank.data();
  tree.Grow(next, by_rank.data(), 0);
  return tree;
}

int PrefixTree::Grow(const uint8_t*& next, const uint8_t* by_rank, int depth) {
  if (lengths_[*next] == depth) return ~*next++;
  const int node = nodes_.size();
  nodes_.emplace_back();
  for (int branch = 0; branch < 2; ++branch) {
    nodes_[node].first_of_second = next - by_rank;
    const int child = Grow(next, by_rank, depth + 1);
    nodes_[node].children[branch] = child;
  }
  return node;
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
