#include "kernels/stream/stream.h"

#include <algorithm>
#include <climits>
#include <cmath>
#include <cstring>
#include <vector>

#include "kernels/base/checksum.h"
#include "kernels/stream/pack.h"
#include "kernels/tables/build_tables.h"
#include "tests/support/testing.h"

namespace tf_entropy {
namespace {

using testing::Random;
using Integers = std::vector<int32_t>;

SharedTables Parsed(const Result<std::string>& serialized) {
  EXPECT_OK(serialized);
  return *TableSet::Parse(AsBytes(*serialized));
}

SharedTables Laplace(const std::vector<float>& scales) {
  return Parsed(DistributionTables(Distribution::kLaplace, scales, Executor()));
}

StringAllocator Into(std::string& string) {
  return [&string](int64_t size) { return string.assign(size, 0).data(); };
}

template <typename T>
struct WorkOf {
  Dims shape;
  std::vector<T> values;
  Integers indexes = {};
  EncodeOptions options = {};
  DType type = DType::kInt32;

  Operands With(const std::vector<T>& these) const {
    Operands operands = {View::Dense(type, these.data(), shape)};
    if (!indexes.empty()) operands.indexes = View::Dense(DType::kInt32, indexes.data(), shape);
    return operands;
  }

  std::string Encode(const Executor& executor = {}) const {
    std::string stream;
    EXPECT_OK(EncodeStream(With(values), options, Into(stream), executor));
    return stream;
  }

  Result<std::vector<T>> Decode(const std::string& stream, const Executor& executor = {}) const {
    // A copy of the exact size, so that a sanitizer sees any read past the end.
    const std::vector<uint8_t> copy(stream.begin(), stream.end());
    std::vector<T> decoded(values.size());
    if (options.bare) {
      TE_RETURN_IF_ERROR(DecodeBareStream(copy, options.tables, With(decoded)));
      return decoded;
    }
    TE_ASSIGN_OR_RETURN(const StreamReader reader, StreamReader::Open(copy));
    if (reader.grid().shape() != shape) TE_TEST_FAIL("a changed header passed");
    TE_RETURN_IF_ERROR(DecodeStream(reader, {options.tables}, With(decoded), executor));
    return decoded;
  }
};
using Work = WorkOf<int32_t>;

// Values up to `spread` times the table's number, and a few from anywhere in int32.
Work RandomWork(Random& random, Dims shape, SharedTables tables, int count, int spread) {
  Work work{shape, {}, {}, {tables}};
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
template <typename T>
std::string RoundTrip(const WorkOf<T>& work) {
  std::string first;
  testing::ForEachIsa([&] {
    const Executor executor = first.empty() ? Executor() : testing::Threads(3);
    const std::string stream = work.Encode(executor);
    if (first.empty()) first = stream;
    EXPECT(stream == first);
    const auto decoded = work.Decode(stream, executor);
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
  std::string all, fitted;
  for (const auto& kind : kinds) {
    for (int64_t size : {0, 1, 31, 300, 1000, 4096, 4097, 6000, 8191, 40'003}) {
      const int count = size == 0 ? 1 : kind.count;
      (kind.tables ? all : fitted) +=
          RoundTrip(RandomWork(random, {size}, kind.tables, count, kind.spread));
    }
  }
  all += RoundTrip(RandomWork(random, {3, 270'001}, kinds[3].tables, 5, 2));
  EXPECT_EQ(testing::Hash(all), 10078270225625031495u);
  EXPECT_EQ(testing::Hash(fitted), 3457201147688146946u);  // A release may fit otherwise.
}

// A table whose values are `step` apart, and ever less likely the farther they are from the middle.
Table Peaked(int values, int precision, int32_t offset, int step = 1) {
  Table table = {precision, offset, (values - 1) * step + 1, {}};
  int left = (1 << precision) - 1 - values;
  for (int i = 0; i < values; ++i) table.owners.push_back({offset + i * step, 1});
  for (int i = 0; i < values; ++i) {
    const int share = (left + 1) / 2;
    table.owners[values / 2 + (i % 2 == 1 ? -(i + 1) / 2 : i / 2)].count += share;
    left -= share;
  }
  return table;
}

// Mostly values that a table likes, some from anywhere in it, and a few escapes.
Work WorkFor(Random& random, const std::vector<Table>& tables, int64_t size) {
  Work work{{size}, {}, {}, {Parsed(SerializeTables(tables))}};
  for (int64_t i = 0; i < size; ++i) {
    const int index =
        random.Between(0, (i % 40 == 0 ? tables.size() : (tables.size() + 1) / 2) - 1);
    const Table& table = tables[index];
    const int reach = i % 5 == 0 ? table.width / 2 + 2 : 1;
    work.values.push_back(table.offset + table.width / 2 + random.Between(-reach, reach));
    if (tables.size() > 1) work.indexes.push_back(index);
  }
  return work;
}

// On both sides of each limit in register_tables.h, with 32 lanes and with 64.
TEST(TablesInRegistersCodeAsTablesInMemoryDo) {
  Random random(9);
  for (int values : {1, 15, 16, 31, 32, 63, 64, 127, 128}) {
    for (int precision : {12, 15, 16}) {
      const std::vector<Table> lone = {Peaked(values, precision, -70'000, 1 + precision % 2)};
      RoundTrip(WorkFor(random, lone, precision == 15 || values % 2 ? 300'017 : 40'003));
    }
  }
  for (int values : {15, 31, 63, 127}) {
    const Work wide = WorkFor(random, {Peaked(values, 12, -60)}, 300'017);
    RoundTrip(WorkOf<int8_t>{
        wide.shape, {wide.values.begin(), wide.values.end()}, {}, wide.options, DType::kInt8});
  }
  std::vector<Table> several;
  for (int i = 0; i < 40; ++i) {
    const int32_t offset = i == 3 ? 32'760 : i == 4 ? -32'770 : -i;
    several.push_back(Peaked(1 + i % 13, 12 + i % 5, offset, i == 25 ? 2 : 1));
  }
  several[27] = Table();
  Work work = WorkFor(random, several, 90'001);
  // The first half mostly lies outside the centers.
  for (int i = 0; i < 45'000; i += 2) work.indexes[i] = 39 - work.indexes[i];
  for (int i = 0; i < 90'000; i += 1000) work.values[i] += (i % 7 - 3) * 65'536;
  std::string stream = RoundTrip(work);
  stream[stream.size() / 2] ^= 1;
  testing::ForEachIsa([&] { EXPECT(!work.Decode(stream).ok()); });
}

TEST(MaskedLatentsAreCodedAlikeEverywhere) {
  Random random(10);
  const ScaleLadder ladder = *ScaleLadder::Between(0.11, 8);
  const EncodeOptions options = {Parsed(ladder.Tables(Distribution::kGaussian, Executor()))};
  for (int64_t size : {64, 70'001}) {
    std::vector<float> y, scale, expected, y_hat(size);
    std::vector<uint8_t> where;
    for (int64_t i = 0; i < size; ++i) {
      const int block = i / kBlockSize;
      where.push_back(block == 1 ? 0 : block == 2 ? 1 : random.Between(0, 2));
      scale.push_back(where[i] ? 2 * random.Uniform() : NAN);
      y.push_back(scale[i] * random.Between(-3, 3));
      expected.push_back(where[i] ? std::rint(y[i]) : 0);
    }
    const auto with = [&](const std::vector<float>& values) {
      Latents latents = {ladder, View::Dense(DType::kFloat32, scale.data(), {size})};
      latents.where = View::Dense(DType::kBool, where.data(), {size});
      return Operands{View::Dense(DType::kFloat32, values.data(), {size}), {}, latents};
    };
    std::string first, stream;
    testing::ForEachIsa([&] {
      EXPECT_OK(EncodeStream(with(y), options, Into(stream), Executor()));
      if (first.empty()) first = stream;
      EXPECT(stream == first);
      const StreamReader reader = *StreamReader::Open(AsBytes(stream));
      EXPECT_OK(DecodeStream(reader, {options.tables}, with(y_hat), Executor()));
      EXPECT(y_hat == expected);
    });
  }
}

// Keys of each kind of spread, which between them get every kind of bin.
template <typename Bits>
std::vector<Bits> RandomKeys(Random& random, int64_t size, int kind) {
  std::vector<Bits> pool(kind == 0 ? 2 : 300), keys(size);
  for (Bits& key : pool) key = random.Next();
  for (int64_t i = 0; i < size; ++i) {
    const uint64_t noise = random.Next(), other = random.Next();
    const uint64_t bell = (noise >> 2) + (other >> 2) - (uint64_t{1} << 62);
    const int unused_bits = 64 - 8 * sizeof(Bits);
    const uint64_t kinds[] = {
        pool[noise % pool.size()],                                // A mask.
        pool[noise % pool.size() * (other % 8) / 7],              // A dictionary.
        static_cast<uint64_t>(static_cast<int64_t>(bell) >> 60),  // A few small values.
        static_cast<uint64_t>(static_cast<int64_t>(bell) >> (unused_bits + 3)),   // A wide density.
        (bell >> unused_bits) & (i < size / 2 ? ~uint64_t{0x1F} : ~uint64_t{0}),  // Unused bits.
        i % 997 == 0 ? noise : noise % 23,                                        // Outliers.
        noise,
    };
    keys[i] = kinds[kind];
  }
  return keys;
}

TEST(FittedStreamsOfEveryTypeAreThoseOfEveryMachine) {
  Random random(6);
  std::string all;
  for (int number = 0; number <= static_cast<int>(DType::kFloat64); ++number) {
    const auto type = static_cast<DType>(number);
    VisitSize(SizeOf(type), [&](auto bits) {
      using Bits = decltype(bits);
      for (int kind = 0; kind < 7; ++kind) {
        for (int64_t size : {0, 1, 77, 4100, kind % 2 == number % 2 ? 70'001 : 900}) {
          WorkOf<Bits> work{{size}, RandomKeys<Bits>(random, size, kind), {}, {}, type};
          if (type == DType::kBool) {
            for (Bits& value : work.values) value = value % 5 == 0;
          }
          if (size == 4100) {
            for (int i = 0; i < size; ++i) work.indexes.push_back(i % 3 * 1000);
          }
          const std::string stream = RoundTrip(work);
          EXPECT(stream.size() <= size * sizeof(Bits) + 32);
          all += stream;
        }
      }
    });
  }
  EXPECT_EQ(testing::Hash(all), 4132733757914835185u);
}

template <typename Real>
std::string CheckTolerance(DType type, double tolerance) {
  Random random(7);
  WorkOf<Real> work{{9000}, {0, -0.0, INFINITY, -INFINITY, NAN, 3e38f, -1e-42f}, {}, {}, type};
  while (work.values.size() < 9000) {
    const int exponent = work.values.size() % 9 == 0 ? random.Between(-40, 40) : 0;
    work.values.push_back(std::ldexp(random.Uniform() - random.Uniform(), exponent));
  }
  work.options.tolerance = tolerance;
  const std::string stream = work.Encode();
  testing::ForEachIsa([&] {
    EXPECT(work.Encode(testing::Threads(2)) == stream);
    const std::vector<Real> decoded = *work.Decode(stream);
    for (size_t i = 0; i < decoded.size(); ++i) {
      const Real value = work.values[i];
      EXPECT(std::isfinite(value) ? std::abs(1.0L * decoded[i] - value) <= tolerance
                                  : std::memcmp(&decoded[i], &value, sizeof(Real)) == 0);
    }
  });
  return stream;
}

TEST(StreamsKeepTheirTolerance) {
  std::string all;
  for (double tolerance : {1e-300, 1e-9, 0.01, 0.5, 1e30, 1e308}) {
    all += CheckTolerance<float>(DType::kFloat32, tolerance);
    all += CheckTolerance<double>(DType::kFloat64, tolerance);
  }
  EXPECT_EQ(testing::Hash(all), 1222422393126545332u);
}

TEST(BareStringsAreThoseOfEveryReleaseAndMachine) {
  Random random(8);
  const SharedTables tables = Laplace({0.1, 1, 7, 40, 300});
  std::string all;
  for (int64_t size : {1, 2, 50, 50, 50, 5000}) {
    Work work = RandomWork(random, {size}, tables, 5, 3);
    work.options.bare = true;
    const std::string code = RoundTrip(work);
    EXPECT(*work.Decode(code + std::string(3, 0)) == work.values);
    std::string noise(size, 0);
    for (char& byte : noise) byte = random.Next();
    EXPECT_OK(work.Decode(noise));
    all += code;
  }
  EXPECT_EQ(testing::Hash(all), 8266910956264182420u);
}

TEST(PacksRefuseEveryCutChangedByteAndOtherTag) {
  const std::string long_one(200, 'x');
  const std::vector<Bytes> strings = {AsBytes("abc"), {}, AsBytes(long_one), AsBytes("z")};
  std::string packed;
  Pack(strings, AsBytes("model"), Into(packed));
  const std::vector<Bytes> unpacked = *Unpack(AsBytes(packed), AsBytes("model"));
  EXPECT_EQ(unpacked.size(), strings.size());
  for (size_t i = 0; i < strings.size(); ++i) EXPECT(AsText(unpacked[i]) == AsText(strings[i]));
  EXPECT(!Unpack(AsBytes(packed), AsBytes("other")).ok());
  for (size_t i = 0; i < packed.size(); ++i) {
    std::string changed = packed;
    changed[i] ^= 1 << (i % 8);
    EXPECT(!Unpack(AsBytes(changed), AsBytes("model")).ok());
    EXPECT(!Unpack(AsBytes(packed.substr(0, i)), AsBytes("model")).ok());
  }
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
    work.options.chunk_shape = chunk_shape;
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
      const uint16_t second = slots - 1 - first;
      tables.push_back({precision, -1, 2, {{-1, first}, {0, second}}});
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
      work.options.chunk_shape = chunk_shape;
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
  const Work work{{2}, {0, 1}, {}, {Laplace({1}), {1}}};
  std::string stream = work.Encode();
  const int64_t size = StreamReader::Open(AsBytes(stream))->Chunk(1)->bytes.size();
  const auto second = stream.end() - 1 - size;
  std::swap_ranges(second - size, second, second);
  EXPECT_ERROR(work.Decode(stream), "chunk 0 of the stream is damaged");
}

TEST(StreamsRefuseChunksOfTwoVersions) {
  const Work before{{3}, {0, 1, 0}, {}, {Laplace({1}), {1}}};
  const Work after{{3}, {1, 0, 1}, {}, before.options};
  const std::string old_stream = before.Encode(), new_stream = after.Encode();
  for (size_t cut = 0; cut < old_stream.size(); ++cut) {
    const std::string torn = new_stream.substr(0, cut) + old_stream.substr(cut);
    EXPECT(torn == old_stream || torn == new_stream || !before.Decode(torn).ok());
  }
}

}  // namespace
}  // namespace tf_entropy
