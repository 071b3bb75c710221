// Streams that find their tensor's structure: every kind of plan, on every instruction set.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <set>
#include <vector>

#include "kernels/stream/random_access.h"
#include "tests/support/testing.h"

namespace tf_entropy {
namespace {

using testing::Random;

constexpr DType kTypes[] = {DType::kUint8, DType::kInt16,    DType::kInt32,   DType::kUint64,
                            DType::kBool,  DType::kBFloat16, DType::kFloat32, DType::kFloat64};

// Made by basic arithmetic alone, so the same everywhere.
struct Tensor {
  Tensor(DType type, Dims shape) : type(type), shape(std::move(shape)), words(size() + 1) {}

  int64_t size() const { return NumElements(shape); }
  View view() const { return View::Dense(type, words.data(), shape); }
  char* At(int64_t i) const { return view().data + i * SizeOf(type); }
  bool operator==(const Tensor& other) const { return words == other.words; }

  void Set(int64_t i, double value) {
    const auto single = BitCast<uint32_t>(static_cast<float>(value));
    const uint64_t bits = type == DType::kFloat64    ? BitCast<uint64_t>(value)
                          : type == DType::kFloat32  ? single
                          : type == DType::kBFloat16 ? single >> 16
                          : type == DType::kBool     ? value > 0
                                                     : static_cast<int64_t>(value);
    std::memcpy(At(i), &bits, SizeOf(type));
  }

  double Float(int64_t i) const {
    return type == DType::kFloat64 ? BitCast<double>(words[i])
                                   : BitCast<float>(static_cast<uint32_t>(
                                         ByteReader(AsBytes({At(i), 8})).Fixed(SizeOf(type))
                                         << (32 - 8 * SizeOf(type))));
  }

  DType type;
  Dims shape;
  std::vector<uint64_t> words;
};

double Bell(Random& random) {
  double sum = -2;
  for (int i = 0; i < 4; ++i) sum += random.Uniform();
  return sum;
}

// A smooth wave of period 1.
double Wave(double x) {
  const double phase = 2 * (x - std::floor(x)) - 1;
  return 2.6 * phase * (1 - phase * phase);
}

enum Family {
  kNoise,
  kRecords,
  kField,
  kFewValues,
  kBlobs,
  kColumns,
  kBursts,
  kSparse,
  kExtremes,
  kFamilies
};

Tensor Make(Family family, DType type, const Dims& shape, Random& random) {
  Tensor tensor(type, shape);
  const int64_t width = shape.back();
  const double scale = SizeOf(type) == 1 ? 30 : SizeOf(type) == 8 ? 1e13 : 3000;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const double x = i % width, y = i / width, field = Wave(x / 97 + y / 301) + Wave(y / 71),
                 noise = Bell(random);
    const double value = family == kNoise     ? noise
                         : family == kRecords ? (i % width % 9 + 1) / (std::floor(4 * noise) + 9.1)
                         : family == kFewValues ? std::floor(20 * field + noise) / 23
                         : family == kBlobs     ? std::floor(2 * field)
                         : family == kColumns   ? noise / (1 << (i % width * 7 % 9))
                         : family == kBursts    ? noise / (1 << (i / 200 * 7 % 9))
                         : family == kSparse    ? std::max(noise - 0.1 * (i % width % 9), 0.0)
                                                : field + noise / 3000;
    tensor.Set(i, scale * value);
    if (family == kExtremes && random.Between(0, 400) == 0) {
      // As floats, these are NaNs, zeros and the largest.
      const uint64_t top = uint64_t{1} << (8 * SizeOf(type) - 1),
                     extremes[] = {top, top - 1, ~uint64_t{0}, random.Next()};
      if (type != DType::kBool)
        std::memcpy(tensor.At(i), &extremes[random.Between(0, 3)], SizeOf(type));
    }
  }
  return tensor;
}

std::string Encode(const Tensor& tensor, const EncodeOptions& options = {},
                   const OptionalView& base = {}, int threads = 1) {
  std::string stream;
  const auto allocate = [&](int64_t size) { return stream.assign(size, 0).data(); };
  EXPECT_OK(
      EncodeStream({tensor.view(), {}, {}, base}, options, allocate, testing::Threads(threads)));
  return stream;
}

// With one index there is none.
std::string EncodeWithoutPlan(const Tensor& tensor, const EncodeOptions& options) {
  std::string stream;
  const auto allocate = [&](int64_t size) { return stream.assign(size, 0).data(); };
  const uint8_t zero = 0;
  EXPECT_OK(
      EncodeStream({tensor.view(), View::Dense(DType::kUint8, &zero, {})}, options, allocate, {}));
  return stream;
}

Status Decode(const std::string& stream, Tensor& tensor, const OptionalView& base = {}) {
  TE_ASSIGN_OR_RETURN(const StreamReader reader, StreamReader::Open(AsBytes(stream)));
  return DecodeStream(reader, {}, {tensor.view(), {}, {}, base}, {});
}

Tensor Decoded(const std::string& stream, const Tensor& like, const OptionalView& base = {}) {
  Tensor tensor(like.type, like.shape);
  EXPECT_OK(Decode(stream, tensor, base));
  return tensor;
}

// The names of what a stream's plan uses.
std::set<std::string> PartsOf(const std::string& stream) {
  Header header = *Header::Read(AsBytes(stream));
  if (header.codebook != Header::kPlanned) return {};
  const Plan plan =
      *Plan::Parse(header.carried, header.type, header.grid.shape(), header.tolerance.has_value());
  const char* const signals[] = {"no signal", "groups", "neighbours", "exponents"};
  std::set<std::string> parts = {signals[plan.context.signal]};
  if (plan.prediction.uses_base) parts.insert("base");
  if (!plan.prediction.ranks.empty()) parts.insert("ranks");
  if (!plan.prediction.axes.empty())
    parts.insert(plan.prediction.interpolation ? "interpolation" : "differences");
  if (!plan.context.place_classes.empty()) parts.insert(plan.split ? "places" : "places with bins");
  parts.insert(plan.tree                       ? "tree"
               : !plan.split                   ? "bins"
               : plan.split->most_raw_bits > 0 ? "raw bits"
                                               : "symbols");
  return parts;
}

// `value` has the tensor's type and no axes.
std::string Assigned(const std::string& stream, const Tensor& like, int64_t flat, const void* value,
                     const OptionalView& base = {}) {
  Subscript place;
  for (const int64_t stride : DenseStrides(like.shape)) {
    place.begin.push_back(flat / stride), place.end.push_back(flat / stride + 1),
        place.strides.push_back(1);
    flat %= stride;
  }
  std::string updated;
  const auto allocate = [&](int64_t size) { return updated.assign(size, 0).data(); };
  const CompressedTensor packed =
      *CompressedTensor::Open(AsBytes(stream), {}, {}, like.type, INT64_MAX, base);
  EXPECT_OK(packed.Update(*ResolveSlice(like.shape, place), value, Dims(like.shape.size(), 1),
                          Overwriting(SizeOf(like.type)), allocate, {}));
  return updated;
}

struct Case {
  Tensor tensor;
  EncodeOptions options;
  std::optional<Tensor> base;

  OptionalView base_view() const { return base ? OptionalView(base->view()) : std::nullopt; }
};

std::vector<Case> Cases(const std::vector<Dims>& shapes) {
  Random random(1);
  std::vector<Case> cases;
  for (int family = 0; family < kFamilies; ++family) {
    for (const DType type : kTypes) {
      for (const Dims& shape : shapes) {
        Case& each = cases.emplace_back(
            Case{Make(static_cast<Family>(family), type, shape, random), {}, {}});
        if (random.Between(0, 2) == 0) {
          for (const int64_t size : shape)
            each.options.chunk_shape.push_back(random.Between(size / 3 + 1, size));
        }
        if (IsFloat(type) && random.Between(0, 1) == 0)
          each.options.tolerance = (SizeOf(type) == 8 ? 1e10 : 3) * (1 + 9 * random.Uniform());
        if (random.Between(0, 4) > 0) continue;
        each.base = each.tensor;
        for (int64_t i = 0; IsFloat(type) && i < each.tensor.size(); ++i)
          each.base->Set(i, each.tensor.Float(i) + Bell(random) * (SizeOf(type) == 8 ? 1e11 : 30));
        for (int64_t i = 0; i < each.tensor.size(); i += 50) each.base->Set(i, 1);
      }
    }
  }
  return cases;
}

void ExpectWithin(const Tensor& decoded, const Tensor& tensor, std::optional<double> tolerance) {
  EXPECT(tolerance || decoded == tensor);
  for (int64_t i = 0; tolerance && i < tensor.size(); ++i) {
    const double value = tensor.Float(i);
    if (std::isfinite(value)) EXPECT(std::abs(decoded.Float(i) - value) <= *tolerance);
    if (!std::isfinite(value))
      EXPECT(std::memcmp(decoded.At(i), tensor.At(i), SizeOf(tensor.type)) == 0);
  }
}

TEST(PlansOfEveryKindRoundTripAndAreThoseOfEveryMachine) {
  const std::vector<Case> cases = Cases({{20011}, {131, 197}, {5, 41, 37, 3}, {2500, 9}});
  std::set<std::string> parts;
  testing::ForEachIsa([&] {
    std::string all;
    for (const Case& each : cases) {
      const std::string stream =
          Encode(each.tensor, each.options, each.base_view(), 1 + all.size() % 3);
      ExpectWithin(Decoded(stream, each.tensor, each.base_view()), each.tensor,
                   each.options.tolerance);
      parts.merge(PartsOf(stream));
      all += stream;
    }
    EXPECT_EQ(testing::Hash(all), 18140907320861327158u);
  });
  std::string listed;
  for (const std::string& part : parts) listed += part + ", ";
  EXPECT_EQ(listed,
            "base, bins, differences, exponents, groups, interpolation, neighbours, no signal, "
            "places, places with bins, ranks, raw bits, symbols, tree, ");
}

TEST(ShortTensorsRoundTripAndAreThoseOfEveryMachine) {
  const std::vector<Case> cases =
      Cases({{1}, {9}, {63}, {64}, {141}, {3, 1, 257}, {683, 6}, {128, 128}});
  testing::ForEachIsa([&] {
    std::string all;
    for (const Case& each : cases) {
      const std::string stream = Encode(each.tensor, each.options, each.base_view());
      ExpectWithin(Decoded(stream, each.tensor, each.base_view()), each.tensor,
                   each.options.tolerance);
      all += stream;
    }
    EXPECT_EQ(testing::Hash(all), 3812099296161508783u);
  });
}

TEST(IndexesShareTablesOnEveryMachine) {
  Random random(3);
  for (const DType type : {DType::kBFloat16, DType::kFloat32, DType::kFloat64, DType::kInt32}) {
    const Tensor tensor = Make(kColumns, type, {300, 131}, random);
    std::vector<int16_t> columns(131);
    std::iota(columns.begin(), columns.end(), 2);
    const View indexes = View::Dense(DType::kInt16, columns.data(), {131});
    std::set<std::string> streams;
    testing::ForEachIsa([&] {
      std::string stream;
      const auto allocate = [&](int64_t size) { return stream.assign(size, 0).data(); };
      EXPECT_OK(EncodeStream({tensor.view(), indexes}, {nullptr, {200, 99}}, allocate,
                             testing::Threads(1 + streams.size())));
      Tensor decoded(type, tensor.shape);
      EXPECT_OK(
          DecodeStream(*StreamReader::Open(AsBytes(stream)), {}, {decoded.view(), indexes}, {}));
      EXPECT(decoded == tensor && PartsOf(stream).count("places") == 1);
      streams.insert(stream);
    });
    EXPECT_EQ(streams.size(), 1u);
  }
}

// Vector loops take these as they are, and the plain ones as int32.
TEST(BytesWithOutliersGiveOneStreamOnEveryMachine) {
  Random random(4);
  for (const DType type : {DType::kInt8, DType::kUint8}) {
    for (const double scale : {0.7, 2.5, 3.3, 12.0}) {
      Tensor tensor(type, {(1 << 19) + 77});
      for (int64_t i = 0; i < tensor.size(); ++i)
        tensor.Set(i, i % 9973 == 0 ? random.Between(0, 255) : 100 + scale * Bell(random));
      std::set<std::string> streams;
      testing::ForEachIsa([&] { streams.insert(Encode(tensor)); });
      EXPECT(streams.size() == 1 && Decoded(*streams.begin(), tensor) == tensor);
    }
  }
}

TEST(AnUpdateOfAnyPlanChangesOnlyWhatItAssigns) {
  Random random(2);
  for (const Case& each : Cases({{131, 197}, {2500, 9}, {300}})) {
    std::string stream = Encode(each.tensor, each.options, each.base_view());
    Tensor expected = Decoded(stream, each.tensor, each.base_view());
    for (int turn = 0; turn < 2; ++turn) {
      Tensor value(each.tensor.type, {});
      value.Set(0, turn == 0 || !IsFloat(value.type) ? -98765.4
                                                     : std::numeric_limits<double>::infinity());
      const int64_t place = random.Between(0, expected.size() - 1);
      stream = Assigned(stream, expected, place, value.At(0), each.base_view());
      const Tensor decoded = Decoded(stream, expected, each.base_view());
      std::memcpy(expected.At(place), value.At(0), SizeOf(value.type));
      ExpectWithin(decoded, expected, each.options.tolerance);
      std::memcpy(expected.At(place), decoded.At(place), SizeOf(value.type));
      EXPECT(decoded == expected);
    }
  }
}

// A tree rounds each of its nodes up to bytes in every chunk.
TEST(APlanForSpeedDoesNotSwellShortChunks) {
  Random random(7);
  for (const DType type : {DType::kBFloat16, DType::kFloat32}) {
    for (const int64_t width : {16, 64, 256}) {
      const Tensor tensor = Make(kNoise, type, {40000 / width, width}, random);
      const EncodeOptions rows = {nullptr, {1, -1}};
      EXPECT(Encode(tensor, rows).size() <= 1.006 * EncodeWithoutPlan(tensor, rows).size());
    }
  }
}

// The coder holds only a stretch of the neighbours' symbols at a time.
TEST(NeighboursReachAcrossALongChunk) {
  Random random(5);
  const Tensor tensor = Make(kBlobs, DType::kUint8, {2300, 1001}, random);
  const std::string stream = Encode(tensor, {nullptr, {-1, -1}});
  EXPECT(PartsOf(stream).count("neighbours"));
  EXPECT(Decoded(stream, tensor) == tensor);
}

// The shortest stream that uses each part, with a chunk that holds its own stream for two of them.
TEST(EveryCutAndChangedByteOfEachKindOfPlanIsAnError) {
  const std::vector<Case> cases = Cases({{70, 71}, {9000}, {1400, 3}});
  std::vector<std::pair<std::string, const Case*>> streams;
  for (const Case& each : cases)
    streams.push_back({Encode(each.tensor, each.options, each.base_view()), &each});
  std::stable_sort(streams.begin(), streams.end(),
                   [](auto& a, auto& b) { return a.first.size() < b.first.size(); });
  std::set<std::string> seen;
  for (auto [stream, each] : streams) {
    const size_t before = seen.size();
    const std::set<std::string> parts = PartsOf(stream);
    seen.insert(parts.begin(), parts.end());
    if (seen.size() == before) continue;
    Tensor out(each->tensor.type, each->tensor.shape);
    if (parts.count("ranks") || parts.count("interpolation"))
      stream = Assigned(stream, out, 0, "strange!");
    for (size_t place = 0; place < stream.size(); ++place) {
      std::string changed = stream;
      changed[place] ^= 1 << place % 8;
      EXPECT(!Decode(changed, out, each->base_view()).ok());
      EXPECT(!Decode(stream.substr(0, place), out, each->base_view()).ok());
    }
  }
  EXPECT(seen.size() >= 12);
}

TEST(TheBaseIsCheckedInEveryChunkWhetherOrNotItHelps) {
  Random random(3);
  const Tensor tensor = Make(kNoise, DType::kFloat32, {40, 300}, random),
               other = Make(kNoise, DType::kFloat32, {40, 300}, random);
  const EncodeOptions rows = {nullptr, {10, -1}};
  Tensor out = tensor;
  for (Tensor base : {tensor, other}) {
    const std::string stream = Encode(tensor, rows, base.view());
    EXPECT(stream.size() <= Encode(tensor, rows).size() * 1.001 + 16);
    EXPECT_ERROR(Decode(stream, out), "base is missing");
    EXPECT_ERROR(Decode(stream, out, base.view().As(DType::kInt32)), "base holds int32");
    Tensor in_place = base;
    EXPECT_OK(Decode(stream, in_place, in_place.view()));
    EXPECT(in_place == tensor);
    *base.At(7000) ^= 1;
    EXPECT_ERROR(Decode(stream, out, base.view()),
                 "chunk 2 of the stream is damaged or cut short, or base differs");
  }
  EXPECT_ERROR(Decode(Encode(tensor), out, tensor.view()), "leave base out");
}

TEST(ASliceOfATornStreamIsOfOneVersionOrAnError) {
  Random random(4);
  Tensor versions[] = {{DType::kUint8, {8, 16}}, {DType::kUint8, {8, 16}}};
  for (Tensor& version : versions) {
    for (int64_t i = 0; i < version.size(); ++i) version.Set(i, random.Between(0, 255));
  }
  const std::string old = Encode(versions[0], {nullptr, {1, -1}}),
                    fresh = Encode(versions[1], {nullptr, {1, -1}});
  EXPECT_EQ(old.size(), fresh.size());
  Subscript rows;
  rows.begin = {2}, rows.end = {6}, rows.strides = {1};
  int refused = 0;
  for (size_t written = 0; written <= old.size(); ++written) {
    const std::string torn = fresh.substr(0, written) + old.substr(written);
    const Result<CompressedTensor> packed =
        CompressedTensor::Open(AsBytes(torn), {}, {}, DType::kUint8, INT64_MAX);
    char read[64];
    const bool ok =
        packed.ok() && packed
                           ->Read(*ResolveSlice({8, 16}, rows),
                                  [&](const Dims&) -> Result<void*> { return read; }, {})
                           .ok();
    refused += !ok;
    EXPECT(!ok || std::memcmp(read, versions[0].At(32), 64) == 0 ||
           std::memcmp(read, versions[1].At(32), 64) == 0);
  }
  EXPECT(refused > 64);
}

}  // namespace
}  // namespace tf_entropy
