#include "kernels/formats/stream.h"

#include <algorithm>
#include <climits>
#include <vector>

#include "kernels/base/checksum.h"
#include "kernels/models/build_tables.h"
#include "tests/cc/testing.h"

namespace tf_entropy {
namespace {

using testing::Random;
using Integers = std::vector<int32_t>;
using SharedTables = std::shared_ptr<const TableSet>;

SharedTables Parsed(const Result<std::string>& serialized) {
  EXPECT_OK(serialized);
  return *TableSet::Parse(AsBytes(*serialized));
}

SharedTables Laplace(const std::vector<float>& scales) {
  return Parsed(DistributionTables(Distribution::kLaplace, scales, Executor()));
}

struct Work {
  Dims shape;
  Integers values, indexes;
  SharedTables tables;
  Dims chunk_shape;

  Batch With(const Integers& these) const {
    OptionalView picks;
    if (!indexes.empty()) picks = View::Dense(DType::kInt32, indexes.data(), shape);
    return *Batch::Dense(View::Dense(DType::kInt32, these.data(), shape), picks, 0);
  }

  std::string Encode(const Executor& executor = {}) const {
    std::string stream;
    const auto allocate = [&](int64_t, int64_t size) { return stream.assign(size, 0).data(); };
    EXPECT_OK(EncodeBatch(With(values), tables, chunk_shape, allocate, executor));
    return stream;
  }

  Result<Integers> Decode(const std::string& stream, const Executor& executor = {}) const {
    // A copy of the exact size, so that a sanitizer sees any read past the end.
    const std::vector<uint8_t> copy(stream.begin(), stream.end());
    TE_ASSIGN_OR_RETURN(const auto streams, StreamBatch::Open(std::vector<Bytes>{copy}, {}));
    if (streams.items[0].grid().shape() != shape) TE_TEST_FAIL("a changed header passed");
    Integers decoded(values.size());
    TE_RETURN_IF_ERROR(DecodeBatch(streams, tables, With(decoded), executor));
    return decoded;
  }
};

// Values up to `spread` times the table's number, and a few from anywhere in int32.
Work RandomWork(Random& random, Dims shape, SharedTables tables, int count, int spread) {
  Work work{shape, {}, {}, tables, {}};
  for (int64_t i = NumElements(shape); i > 0; --i) {
    const int index = random.Between(0, count - 1);
    const int64_t size = random.Between(0, spread * (index % 50 + 1));
    const int32_t wild[] = {INT_MIN, INT_MAX, static_cast<int32_t>(random.Next())};
    work.values.push_back(i % 1999 < 3 ? wild[i % 1999] : random.Between(-size, size));
    if (count > 1) work.indexes.push_back(index);
  }
  return work;
}

// The stream, once every instruction set and thread count has written and read it.
std::string RoundTrip(const Work& work) {
  std::string first;
  testing::ForEachIsa([&] {
    const Executor executor = first.empty() ? Executor() : testing::Threads(3);
    const std::string stream = work.Encode(executor);
    if (first.empty()) first = stream;
    EXPECT(stream == first);
    const Result<Integers> decoded = work.Decode(stream, executor);
    EXPECT_OK(decoded);
    EXPECT(*decoded == work.values);
  });
  return first;
}

TEST(StreamsAreThoseOfEveryReleaseAndMachine) {
  Random random(1);
  const struct {
    SharedTables tables;
    int count, spread;
  } kinds[] = {
      {Laplace({3}), 1, 9},                           // One small table.
      {Laplace({0.05}), 1, 0},                        // One near-certain value.
      {Laplace({900}), 1, 3000},                      // One wide table.
      {Laplace({0.1, 1, 7, 40, 300}), 5, 8},          // Several precisions.
      {Laplace({4e3, 5e3, 6e3, 7e3, 8e3}), 5, 9000},  // Over 2^16 entries in all.
      {nullptr, 1, 40},
      {nullptr, 70, 2},
  };
  std::string all;
  for (const auto& kind : kinds) {
    for (int64_t size : {0, 1, 31, 300, 1000, 4096, 4097, 6000, 8191, 40'003}) {
      const int count = size == 0 ? 1 : kind.count;
      all += RoundTrip(RandomWork(random, {size}, kind.tables, count, kind.spread));
    }
  }
  all += RoundTrip(RandomWork(random, {3, 270'001}, kinds[3].tables, 5, 2));
  EXPECT_EQ(testing::Hash(all), 6987171419056347119u);
}

TEST(TablesAreThoseOfEveryReleaseAndMachine) {
  const std::vector<float> scales = {1e-3, 0.11, 0.5, 1, 13, 256, 1e6};
  testing::ForEachIsa([&] {
    std::string all;
    for (auto each : {Distribution::kGaussian, Distribution::kLaplace, Distribution::kLogistic}) {
      all += *DistributionTables(each, scales, testing::Threads(2));
    }
    EXPECT_EQ(testing::Hash(all), 15661094560582817066u);
  });
}

TEST(StreamsOfRandomTilesRoundTrip) {
  Random random(2);
  const SharedTables tables = Laplace({0.3, 2, 30});
  for (int round = 0; round < 150; ++round) {
    Dims shape(random.Between(0, 4)), chunk_shape;
    for (int64_t& size : shape) {
      size = random.Between(1, 12);
      chunk_shape.push_back(random.Between(2, 14));
    }
    Work work = RandomWork(random, shape, tables, 3, 4);
    work.chunk_shape = chunk_shape;
    RoundTrip(work);
  }
}

// The vector encoders divide in floating point, so try counts of every size.
TEST(StreamsOfEveryCountRoundTrip) {
  Random random(3);
  for (int precision = kMinTablePrecision; precision <= kMaxTablePrecision; ++precision) {
    std::vector<Table> tables;
    for (int i = 0; i < 100; ++i) {
      const int slots = 1 << precision;
      const uint16_t first = i < 20 ? i + 1 : random.Between(1, slots - 2);
      tables.push_back({precision, -1, {first, static_cast<uint16_t>(slots - 1 - first)}});
    }
    RoundTrip(RandomWork(random, {30'000}, Parsed(SerializeTables(tables)), 100, 0));
    RoundTrip(RandomWork(random, {30'000}, Parsed(SerializeTables(tables)), 2, 1));
  }
}

TEST(StreamsRefuseEveryCutAndChangedByte) {
  Random random(4);
  for (const SharedTables& tables : {Laplace({1, 4}), SharedTables()}) {
    for (const Dims& chunk_shape : {Dims(), Dims{2, 5}}) {
      Work work = RandomWork(random, {3, 7}, tables, 2, 2);
      work.chunk_shape = chunk_shape;
      const std::string stream = RoundTrip(work);
      for (size_t i = 0; i < stream.size(); ++i) {
        EXPECT(!work.Decode(stream.substr(0, i)).ok());
        EXPECT(!work.Decode(std::string(stream).erase(i, 1)).ok());
        EXPECT(!work.Decode(std::string(stream).insert(i, 1, stream[i])).ok());
        for (int change = 1; change < 256; ++change) {
          std::string changed = stream;
          changed[i] ^= change;
          EXPECT(!work.Decode(changed).ok());
        }
      }
    }
  }
}

TEST(StreamsRefuseDamageInVectorLoops) {
  Random random(5);
  const Work work = RandomWork(random, {9000}, Laplace({40, 90}), 2, 70);
  const std::string stream = work.Encode();
  testing::ForEachIsa([&] {
    for (size_t i = 0; i < stream.size(); i += i < 200 ? 1 : 97) {
      std::string changed = stream;
      changed[i] ^= 1 << i % 8;
      EXPECT(!work.Decode(changed).ok());
      EXPECT(!work.Decode(stream.substr(0, i) + stream.back()).ok());
    }
  });
}

TEST(StreamsRefuseSwappedChunks) {
  const Work work{{2}, {0, 1}, {}, Laplace({1}), {1}};
  std::string stream = work.Encode();
  const auto second = stream.end() - 10;  // Each chunk has nine bytes.
  std::swap_ranges(second - 9, second, second);
  EXPECT_ERROR(work.Decode(stream), "chunk 0 of the stream is damaged");
}

}  // namespace
}  // namespace tf_entropy
