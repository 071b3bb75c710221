#include "kernels/indexing/array_copy.h"

#include <numeric>

#include "tests/support/testing.h"

namespace tf_entropy {
namespace {

using Values = std::vector<uint32_t>;

// [::-1, array, :]
ArraySubscript KeyWith(const IndexArray& array) {
  return {{{0, 0}, {0, 0}, {-1, 1}, {1, 1, 0, 0, 0}}, 2, {array}};
}

// `places` are those that `array` picks along the middle axis.
void ExpectPlainLoopsAgree(const Dims& shape, const IndexArray& array, const Dims& places) {
  const auto picks = ResolvePicks(shape, KeyWith(array));
  EXPECT_OK(picks);
  Values x(NumElements(shape)), value(NumElements(picks->output_shape));
  std::iota(x.begin(), x.end(), 0);
  std::iota(value.begin(), value.end(), 1 << 20);
  Values read, assigned = x, added = x;
  for (int64_t outer = shape[0]; outer-- > 0;) {
    for (const int64_t place : places) {
      for (int64_t inner = 0; inner < shape[2]; ++inner) {
        const int64_t position = (outer * shape[1] + place) * shape[2] + inner;
        added[position] += assigned[position] = value[read.size()];
        read.push_back(x[position]);
      }
    }
  }
  const View value_view = View::Dense(DType::kUint32, value.data(), picks->output_shape);
  for (const Executor& executor : {Executor(), testing::Threads(3)}) {
    Values part(value.size()), y(x.size());
    ReadPicks(*picks, DType::kUint32, x.data(), part.data(), executor);
    EXPECT(part == read);
    UpdatePicks(*picks, x.data(), value_view, Overwriting(4), y.data(), executor);
    EXPECT(y == assigned);
    y = x;
    UpdatePicks(*picks, y.data(), value_view, Adding<uint32_t>(), y.data(), executor);
    EXPECT(y == added);
  }
}

TEST(PicksAgreeWithPlainLoops) {
  testing::Random random(1);
  for (const Dims& shape : {Dims{3, 5, 2}, {1, 70'000, 1}, {2, 900, 70}, {900, 9, 9}, {2, 0, 3}}) {
    std::vector<int32_t> indexes;
    std::vector<uint8_t> mask;
    Dims indexed, masked;
    for (int64_t i = 0; i < shape[1]; ++i) {
      indexed.push_back(random.Between(0, shape[1] - 1));
      indexes.push_back(indexed.back() - shape[1] * random.Between(0, 1));
      mask.push_back(random.Between(0, 2) * 127);
      if (mask.back() != 0) masked.push_back(i);
    }
    ExpectPlainLoopsAgree(shape, {DType::kInt32, {shape[1]}, indexes.data()}, indexed);
    ExpectPlainLoopsAgree(shape, {DType::kBool, {shape[1]}, mask.data()}, masked);
  }
}

TEST(AMaskFillsRowsOfAnySize) {
  const uint8_t mask[] = {0, 1, 255, 0, 1}, fill = 77;
  const auto picks_of = [&](const Dims& shape) {  // [:, mask]
    const IndexArray array{DType::kBool, {5}, mask};
    return ResolvePicks(shape, {{{0, 0}, {0, 0}, {1, 1}, {1, 1, 0, 0, 0}}, 2, {array}});
  };
  const View value = View::Dense(DType::kUint8, &fill, {});
  for (const int64_t row_size : {0, 1, 2, 3, 4, 8, 16, 200'000}) {
    std::vector<uint8_t> x(2 * 5 * row_size), y(x.size()), expected;
    std::iota(x.begin(), x.end(), 0);
    for (size_t i = 0; i < x.size(); ++i) expected.push_back(mask[i / row_size % 5] ? fill : x[i]);
    for (std::vector<uint8_t>* output : {&y, &x}) {
      UpdatePicks(*picks_of({2, 5, row_size}), x.data(), value, Overwriting(1), output->data(),
                  testing::Threads(2));
      EXPECT(*output == expected);
    }
  }
}

TEST(PicksAreCheckedAsSoonAsTheyAreKnown) {
  const int64_t indexes[] = {0, INT64_MIN};
  const ArraySubscript known = KeyWith({DType::kInt64, {2}, indexes});
  EXPECT_ERROR(ResolvePicks({kUnknownDim, 3}, known), "out of range for axis 1 of size 3");
  EXPECT(ResolvePicks({4, kUnknownDim}, known)->output_shape == Dims{4, 2});
  const ArraySubscript mask = KeyWith({DType::kBool, {kUnknownDim, 2}, std::nullopt});
  EXPECT(ResolvePicks({4, 3, 2, 5}, mask)->output_shape == Dims{4, kUnknownDim, 5});
  EXPECT_ERROR(ResolvePicks({4, 3, 3}, mask), "does not match");
  EXPECT_ERROR(ResolvePicks({4, 3}, mask), "too many indexes");
}

}  // namespace
}  // namespace tf_entropy
