#include "kernels/stream/random_access.h"

#include "kernels/base/byte_io.h"
#include "kernels/fit/fit_tables.h"
#include "kernels/stream/stream.h"
#include "tests/support/testing.h"

namespace tf_entropy {
namespace {

using Values = std::vector<int16_t>;

std::string Encode(const Values& values, const Dims& shape, const Dims& chunk_shape,
                   SharedTables tables = nullptr) {
  std::string stream;
  const auto allocate = [&](int64_t size) { return stream.resize(size), stream.data(); };
  EXPECT_OK(EncodeStream({View::Dense(DType::kInt16, values.data(), shape)}, {tables, chunk_shape},
                         allocate, {}));
  return stream;
}

CompressedTensor Open(const std::string& stream, SharedTables tables = nullptr,
                      int64_t max_elements = 1 << 30) {
  auto tensor = CompressedTensor::Open(AsBytes(stream), {tables}, {}, DType::kInt16, max_elements);
  EXPECT_OK(tensor);
  return *tensor;
}

CompressedTensor::Allocator Into(Values& values) {
  return [&values](const Dims& shape) -> Result<void*> {
    values.assign(NumElements(shape), -1);
    return values.data();
  };
}

View RowsOf(const Dims& rows) {
  return View::Dense(DType::kInt64, rows.data(), {static_cast<int64_t>(rows.size())});
}

Values RandomValues(testing::Random& random, const Dims& shape) {
  Values values(NumElements(shape));
  for (int16_t& value : values) value = random.Between(-9, 9) * random.Between(0, 3);
  return values;
}

void CheckRandomAccess(testing::Random& random, const Executor& executor) {
  Dims shape, chunk_shape;
  Subscript subscript;
  for (int axis = 0; axis < 3; ++axis) {
    const int64_t size = random.Between(1, 40),
                  stride = Dims{1, 1, 3, -1, -7}[random.Between(0, 4)];
    const int64_t low = random.Between(0, size / 2), high = random.Between(size / 2, size);
    shape.push_back(size);
    chunk_shape.push_back(axis == 0 && random.Between(0, 1) ? 1 : random.Between(3, 30));
    subscript.begin.push_back(stride > 0 ? low : high);
    subscript.end.push_back(stride > 0 ? high : low);
    subscript.strides.push_back(stride);
  }
  Values dense = RandomValues(random, shape);
  const View view = View::Dense(DType::kInt16, dense.data(), shape);
  const SharedTables tables = *TableSet::Parse(AsBytes(*FitTables(view, {}, {})));
  const std::string stream = Encode(dense, shape, chunk_shape, tables);
  const CompressedTensor tensor = Open(stream, tables);
  const ResolvedSlice slice = *ResolveSlice(shape, subscript);

  Values actual, expected(NumElements(slice.dense_shape));
  WriteView(View::Dense(DType::kInt16, expected.data(), slice.dense_shape), SliceView(view, slice),
            Overwriting(2));
  EXPECT_OK(tensor.Read(slice, Into(actual), executor));
  EXPECT(actual == expected);

  Dims rows(random.Between(0, 30));
  expected.clear();
  for (int64_t& row : rows) {
    row = random.Between(0, shape[0] - 1);
    const auto first = dense.begin() + row * shape[1] * shape[2];
    expected.insert(expected.end(), first, first + shape[1] * shape[2]);
  }
  EXPECT_OK(tensor.Gather(RowsOf(rows), Into(actual), executor));
  EXPECT(actual == expected);

  const Dims value_shape{slice.dense_shape[0], 1, slice.dense_shape[2]};
  const Values value = RandomValues(random, value_shape);
  const Writer writer = random.Between(0, 1) ? AddingIntegers(2) : Overwriting(2);
  std::string updated;
  const auto allocate = [&](int64_t size) { return updated.resize(size), updated.data(); };
  EXPECT_OK(tensor.Update(slice, value.data(), value_shape, writer, allocate, executor));
  UpdateSlice(slice, dense.data(), View::Dense(DType::kInt16, value.data(), value_shape), writer,
              dense.data(), {});
  EXPECT(updated == Encode(dense, shape, chunk_shape, tables));
}

TEST(RandomAccessMatchesDenseSlicing) {
  testing::ForEachIsa([] {
    testing::Random random(1);
    for (const int threads : {1, 3}) {
      const Executor executor = testing::Threads(threads);
      for (int trial = 0; trial < 30; ++trial) CheckRandomAccess(random, executor);
    }
  });
}

TEST(RandomAccessNeverReadsWrongValues) {
  testing::Random random(2);
  const Values dense = RandomValues(random, {4, 10});
  const std::string stream = Encode(dense, {4, 10}, {1, 10});
  int64_t unnoticed = 0;
  for (size_t i = 0; i < stream.size(); ++i) {
    std::string damaged = stream;
    damaged[i] ^= 1 << i % 8;
    const auto tensor = CompressedTensor::Open(AsBytes(damaged), {}, {}, DType::kInt16, 40);
    Values row;
    if (!tensor.ok() || !tensor->Gather(RowsOf({2}), Into(row), {}).ok()) continue;
    EXPECT(row == Values(dense.begin() + 20, dense.begin() + 30));
    ++unnoticed;
  }
  // The other three chunks and the index entry of the first are not looked at.
  const StreamReader reader = *StreamReader::Open(AsBytes(stream));
  EXPECT_EQ(unnoticed, reader.Chunk(0)->bytes.size() + reader.Chunk(1)->bytes.size() +
                           reader.Chunk(3)->bytes.size() + 1);
}

TEST(RandomAccessCountsDecodedValuesAgainstItsLimit) {
  const std::string stream = Encode(Values(100), {10, 10}, {5, 5});
  const CompressedTensor tensor = Open(stream, nullptr, 50);
  Values out;
  EXPECT_OK(tensor.Read(*ResolveSlice({10, 10}, {{0}, {5}, {1}, {}}), Into(out), {}));
  EXPECT_ERROR(tensor.Read(*ResolveSlice({10, 10}, {{4}, {6}, {1}, {}}), Into(out), {}),
               "max_elements");
  EXPECT_ERROR(tensor.Gather(RowsOf({0, 9}), Into(out), {}), "max_elements");
  EXPECT_ERROR(tensor.Gather(RowsOf(Dims(6)), Into(out), {}), "max_elements");
}

}  // namespace
}  // namespace tf_entropy
