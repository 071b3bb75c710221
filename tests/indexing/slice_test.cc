#include <algorithm>

#include "kernels/tensor/strided_copy.h"
#include "kernels/tensor/strided_slice.h"
#include "tests/support/testing.h"

namespace tf_entropy {
namespace {

using Map = std::vector<int>;
constexpr Bound kUnknown;

// Python's rule, one element at a time.
Dims Walk(int64_t dim, int64_t begin, int64_t end, int64_t stride) {
  if (begin < 0) begin += dim;
  if (end < 0) end += dim;
  Dims taken;
  if (stride > 0) {
    for (int64_t i = std::max<int64_t>(begin, 0); i < end && i < dim; i += stride) {
      taken.push_back(i);
    }
  } else {
    for (int64_t i = std::min(begin, dim - 1); i > end && i >= 0; i += stride) taken.push_back(i);
  }
  return taken;
}

TEST(SliceOfOneAxisFollowsPython) {
  for (int64_t dim = 0; dim <= 5; ++dim) {
    for (int64_t begin = -7; begin <= 7; ++begin) {
      for (int64_t end = -7; end <= 7; ++end) {
        for (const int64_t stride : {-6, -2, -1, 1, 2, 3}) {
          const auto slice = ResolveSlice({dim}, {{begin}, {end}, {stride}, {}});
          EXPECT_OK(slice);
          const Dims expected = Walk(dim, begin, end, stride);
          EXPECT(slice->output_shape == Dims{static_cast<int64_t>(expected.size())});
          for (size_t i = 0; i < expected.size(); ++i) {
            EXPECT_EQ(*slice->begin[0] + static_cast<int64_t>(i) * *slice->strides[0], expected[i]);
          }
        }
      }
    }
  }
}

TEST(SliceMapsPositionsAndAxes) {
  // [-1, None, ..., 1::2] on a shape with unknown sizes.
  const Subscript subscript{{-1, 0, 0, 1}, {0, 0, 0, 0}, {1, 1, 1, 2}, {0, 8, 4, 2, 1}};
  const auto slice = ResolveSlice({4, kUnknownDim, 5, 8}, subscript);
  EXPECT_OK(slice);
  EXPECT(slice->begin == std::vector<Bound>{3, 0, 0, 1});
  EXPECT(slice->end == std::vector<Bound>{4, kUnknown, 5, 8});
  EXPECT(slice->dense_shape == Dims{1, kUnknownDim, 5, 4});
  EXPECT(slice->output_shape == Dims{1, kUnknownDim, 5, 4});
  EXPECT(slice->subscript_to_input == Map{0, kNoAxis, kNoAxis, 3});
  EXPECT(slice->subscript_to_output == Map{kNoAxis, 0, kNoAxis, 3});
  EXPECT(slice->input_to_subscript == Map{0, 2, 2, 3});
  EXPECT(slice->input_to_output == Map{kNoAxis, 1, 2, 3});
  EXPECT(slice->output_to_subscript == Map{1, 2, 2, 3});
  EXPECT(slice->output_to_input == Map{kNoAxis, 1, 2, 3});
  EXPECT(*AlignValue(*slice, {1, 1, 7, 1, 4}) == Dims{1, 7, 1, 4});
  EXPECT_ERROR(AlignValue(*slice, {2, 1, 1, 1}), "[2, 1, 1, 1] cannot be broadcast");
}

TEST(SliceKnowsItsFastPaths) {
  const auto kind = [](const Dims& shape, const Subscript& subscript) {
    const auto slice = ResolveSlice(shape, subscript);
    return Concat(slice->is_identity ? "identity " : "", slice->cuts_first_axis_only ? "rows " : "",
                  slice->has_unit_strides ? "box" : "");
  };
  EXPECT_EQ(kind({4, 4}, {{-9}, {9}, {1}, {}}), "identity rows box");
  EXPECT_EQ(kind({kUnknownDim, 4}, {{0}, {0}, {1}, {0, 1}}), "identity rows box");
  EXPECT_EQ(kind({kUnknownDim, 4}, {{0}, {9}, {1}, {}}), "rows box");
  EXPECT_EQ(kind({4, 4}, {{kUnknown}, {3}, {1}, {}}), "rows box");
  EXPECT_EQ(kind({4, 4}, {{0, 1}, {4, 3}, {1, 1}, {}}), "box");
  EXPECT_EQ(kind({4, 4}, {{0}, {0}, {-1}, {1, 1}}), "");
  EXPECT_EQ(kind({4, 4}, {{0}, {4}, {kUnknown}, {}}), "");
}

TEST(SliceSurvivesExtremeNumbers) {
  const auto size = [](int64_t dim, int64_t begin, int64_t end, int64_t stride) {
    return ResolveSlice({dim}, {{begin}, {end}, {stride}, {}})->output_shape[0];
  };
  EXPECT_EQ(size(INT64_MAX, INT64_MIN, INT64_MAX, 1), INT64_MAX);
  EXPECT_EQ(size(INT64_MAX, INT64_MAX, INT64_MIN, INT64_MIN), 1);
  EXPECT_EQ(size(INT64_MAX, 0, INT64_MAX, INT64_MAX - 1), 2);
  EXPECT_ERROR(ResolveSlice({3}, {{INT64_MIN}, {0}, {1}, {0, 0, 0, 0, 1}}), "out of range");
}

template <typename T>
void CheckRandomUpdate(testing::Random& random, const Executor& executor) {
  const Dims shape{random.Between(1, 40), random.Between(1, 60), random.Between(1, 70)};
  Subscript subscript;
  Dims taken[3], value_shape;
  for (int axis = 0; axis < 3; ++axis) {
    const int64_t stride = Dims{1, 1, 1, 2, 7, -1, -3}[random.Between(0, 6)];
    const int64_t low = random.Between(0, 1), high = shape[axis] - random.Between(0, 1);
    subscript.begin.push_back(stride > 0 ? low : high);
    subscript.end.push_back(stride > 0 ? high : low);
    subscript.strides.push_back(stride);
    taken[axis] = Walk(shape[axis], *subscript.begin[axis], *subscript.end[axis], stride);
    value_shape.push_back(random.Between(0, 3) ? taken[axis].size() : 1);
  }
  std::vector<T> x(NumElements(shape)), value(NumElements(value_shape));
  for (T& element : x) element = random.Next();
  for (T& element : value) element = random.Next();

  const bool add = random.Between(0, 1);
  std::vector<T> expected = x, expected_part;
  for (size_t i = 0; i < taken[0].size(); ++i) {
    for (size_t j = 0; j < taken[1].size(); ++j) {
      for (size_t k = 0; k < taken[2].size(); ++k) {
        T& element = expected[(taken[0][i] * shape[1] + taken[1][j]) * shape[2] + taken[2][k]];
        expected_part.push_back(element);
        const int64_t row = i % value_shape[0] * value_shape[1] + j % value_shape[1];
        element = (add ? element : 0) + value[row * value_shape[2] + k % value_shape[2]];
      }
    }
  }

  const ResolvedSlice slice = *ResolveSlice(shape, subscript);
  std::vector<T> part(expected_part.size()), y(x.size());
  const DType type = sizeof(T) == 16 ? DType::kComplex128 : IntegerOfSize(sizeof(T), false);
  WriteView(View::Dense(type, part.data(), slice.dense_shape),
            SliceView(View::Dense(type, x.data(), slice.input_shape), slice),
            Overwriting(sizeof(T)), executor);
  EXPECT(part == expected_part);
  const Writer writer = add ? Adding<T>() : Overwriting(sizeof(T));
  UpdateSlice(slice, x.data(), View::Dense(type, value.data(), value_shape), writer, y.data(),
              executor);
  EXPECT(y == expected);
  UpdateSlice(slice, x.data(), View::Dense(type, value.data(), value_shape), writer, x.data(),
              executor);
  EXPECT(x == expected);
}

TEST(SliceUpdatesMatchPlainLoops) {
  testing::Random random(1);
  for (const int threads : {1, 3}) {
    const Executor executor = testing::Threads(threads);
    for (int trial = 0; trial < 40; ++trial) {
      CheckRandomUpdate<uint8_t>(random, executor);
      CheckRandomUpdate<uint64_t>(random, executor);
    }
  }
}

}  // namespace
}  // namespace tf_entropy
