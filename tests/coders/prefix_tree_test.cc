#include "kernels/coders/prefix_tree.h"

#include <functional>
#include <queue>
#include <vector>

#include "tests/support/testing.h"

namespace tf_entropy {
namespace {

// By Huffman's method, where each joining adds a bit to all that it joins.
int64_t FewestBits(const std::vector<int>& counts) {
  std::priority_queue<int64_t, std::vector<int64_t>, std::greater<>> weights(counts.begin(),
                                                                             counts.end());
  int64_t bits = 0;
  while (weights.size() > 1) {
    const int64_t lightest = weights.top();
    weights.pop();
    const int64_t joined = lightest + weights.top();
    weights.pop();
    weights.push(joined), bits += joined;
  }
  return bits;
}

TEST(ATreeIsTheShortestCodeOfItsCounts) {
  testing::Random random(1);
  for (int size = 2; size <= PrefixTree::kMostSymbols; ++size) {
    std::vector<int> counts(size);
    for (int& count : counts) count = random.Between(1, 1 << random.Between(0, 7));
    const PrefixTree::Lengths lengths = PrefixTree::For(counts).lengths();
    EXPECT(PrefixTree::Of(lengths).has_value());
    int64_t bits = 0;
    for (int i = 0; i < size; ++i) bits += counts[i] * lengths[i];
    EXPECT_EQ(bits, FewestBits(counts));
  }
}

TEST(TheSteepestCountsStayWithinTheLongestCode) {
  std::vector<int> counts = {0, 0, 0, 1, 1};
  while (counts.back() < 1 << 17) counts.push_back(counts.back() + counts.end()[-2]);
  EXPECT(PrefixTree::Of(PrefixTree::For(counts).lengths()).has_value());
}

}  // namespace
}  // namespace tf_entropy
