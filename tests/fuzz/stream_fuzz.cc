// Reads any bytes as a stream, a bare string or a pack, and checks that the same bytes taken as
// values round-trip. Or takes them as the description of a stream with a plan.

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "kernels/base/byte_io.h"
#include "kernels/base/checksum.h"
#include "kernels/base/cpu.h"
#include "kernels/stream/pack.h"
#include "kernels/stream/stream.h"
#include "kernels/tables/build_tables.h"
#include "tests/fuzz/planned_streams.h"

namespace tf_entropy {
namespace {

using namespace fuzz;

constexpr int64_t kMostValues = 1 << 18;

SharedTables Laplace(const std::vector<float>& scales) {
  return *TableSet::Parse(AsBytes(*DistributionTables(Distribution::kLaplace, scales, Executor())));
}

struct Case {
  Operands With(DType type, const void* values, const Dims& shape) const {
    static const Buffer kIndexes = [] {
      Buffer indexes(kMostValues);
      for (int i = 1; i < kMostValues; i += 3) indexes[i] = 1;
      return indexes;
    }();
    const bool varied = two_tables && !shape.empty() && shape.back() <= kMostValues;
    return {View::Dense(type, values, shape),
            View::Dense(DType::kUint8, kIndexes.data(), varied ? Dims{shape.back()} : Dims())};
  }

  SharedTables tables;
  bool two_tables;  // They take turns along the last axis.
  uint8_t layout;
  Buffer bytes;
};

Result<Buffer> Decode(const Case& test, Buffer stream) {
  TE_ASSIGN_OR_RETURN(const StreamReader reader, StreamReader::Open(stream));
  const Dims& shape = reader.grid().shape();
  if (NumElements(shape) > kMostValues) return InvalidArgument("too many values");
  const DType type = reader.header().type;
  Buffer values(NumElements(shape) * SizeOf(type));
  TE_RETURN_IF_ERROR(
      DecodeStream(reader, {test.tables}, test.With(type, values.data(), shape), {}));
  return values;
}

// Makes the first bytes a header with a sound check, which mutation would never find.
void ReadWithHeaderOfItsOwn(Case test) {
  Buffer& stream = test.bytes;
  const size_t size = test.layout;
  if (size < 4 || size + 4 > stream.size()) return;
  const bool first_version = stream[1] == 1;
  const uint32_t fingerprint =
      test.tables ? test.tables->fingerprint() : FingerprintOf(Bytes(stream.data(), size));
  if (first_version || test.tables) std::memcpy(&stream[size - 4], &fingerprint, 4);
  const uint32_t crc = Crc32c(stream.data(), size);
  const uint32_t check = first_version ? Crc32c(&fingerprint, 4, crc) : Seal(crc);
  std::memcpy(&stream[size], &check, 4);
  static_cast<void>(Decode(test, stream));
}

// The bytes are a count of values, a codebook of `layout` bytes, and one chunk.
void ReadWithCarriedCodebook(const Case& test) {
  ByteReader reader(test.bytes);
  const int flags = reader.Fixed(1);
  const Dims shape = {1 + static_cast<int64_t>(reader.Fixed(2))};
  Header header = {kStreamVersion, static_cast<DType>(flags % 15), ChunkGrid(shape, shape)};
  if (IsFloat(header.type) && flags > 127) header.tolerance = flags / 1000.0;
  header.codebook = Header::kCarried;
  header.carried = reader.Take(test.layout);
  const std::string header_bytes = header.Write();
  Buffer stream;
  StreamParts{AsBytes(header_bytes), 0, {reader.rest().size()}, {}, {reader.rest()}}.Write(
      Into(stream), {});
  static_cast<void>(Decode(test, stream));
}

void ReadBare(const Case& test) {
  if (!test.tables) return;
  std::vector<int32_t> values(test.layout), again(test.layout);
  const Operands operands = test.With(DType::kInt32, values.data(), {test.layout});
  Require(DecodeBareStream(test.bytes, test.tables, operands).ok());
  Buffer code;
  Require(EncodeStream(operands, {test.tables, {}, {}, true}, Into(code), {}).ok());
  Require(DecodeBareStream(code, test.tables, test.With(DType::kInt32, again.data(), {test.layout}))
              .ok());
  Require(again == values);
}

// With one byte changed, a stream gives an error or the same values.
void CheckDamage(const Case& test, Buffer stream, const Buffer& values) {
  ByteReader choices(test.bytes);
  const uint64_t place = choices.Fixed(2);
  stream[place % stream.size()] ^= choices.Fixed(1);
  const Result<Buffer> decoded = Decode(test, stream);
  Require(!decoded.ok() || *decoded == values);
}

void CheckRoundTrip(const Case& test, bool lossy) {
  const auto type = static_cast<DType>(test.layout % (test.tables ? 5 : 15));
  // Repeated, since a few values are simply stored, and only very many get 32 or 64 lanes.
  const bool large = test.layout / 16 == 7;
  int64_t copies = large ? kMostValues / (test.bytes.size() + 1) : 1 + test.layout % 4 * 9;
  Buffer values;
  for (; copies > 0; --copies) {
    values.insert(values.end(), test.bytes.begin(), test.bytes.end() - test.bytes.size() % 8);
  }
  const int64_t columns = 1 + test.layout % 7;
  const int64_t rows = std::min<int64_t>(values.size() / SizeOf(type), kMostValues) / columns;
  values.resize(rows * columns * SizeOf(type));
  if (large && SizeOf(type) > 1 && !values.empty()) {
    // Noise in the low bytes, or a dictionary would leave no raw bits.
    uint32_t noise = 1;
    for (size_t at = 0; at < values.size(); at += SizeOf(type)) {
      for (int byte = 0; byte < SizeOf(type) / 2; ++byte) {
        values[at + byte] ^= ((noise *= 2654435761u) >> 24) & test.bytes.back();
      }
    }
  }
  if (type == DType::kBool) {
    for (uint8_t& value : values) value = value != 0;
  }
  const Dims chunk_shape =
      test.layout < 128 ? Dims() : Dims{test.layout - 127, 1 + test.layout % 3};
  Buffer stream;
  const Operands operands = test.With(type, values.data(), {rows, columns});
  EncodeOptions options = {test.tables, chunk_shape};
  if (lossy && IsFloat(type)) {
    const auto exponent = static_cast<int8_t>(ByteReader(test.bytes).Fixed(1));
    options.tolerance = std::ldexp(1.3, exponent * (type == DType::kFloat64 ? 8 : 1) - 1);
  }
  Require(EncodeStream(operands, options, Into(stream), {}).ok());
  const Result<Buffer> decoded = Decode(test, stream);
  Require(decoded.ok());
  CheckDecoded(type, values, *decoded, options.tolerance);
  CheckDamage(test, stream, *decoded);
}

// Any plan that parses must code any values, whether or not the encoder would have chosen it. A
// chunk that it does not suit holds a stream of its own.
Result<Buffer> Recode(const Field& field, Pieces pieces) {
  const std::string header_bytes = pieces.WriteHeader();
  const Header header = *Header::Read(AsBytes(header_bytes));
  TE_ASSIGN_OR_RETURN(const ChunkCoder coder, ChunkCoder::ForStream(header, {}));
  TE_RETURN_IF_ERROR(coder.CheckOperands({}, field.base_view()));
  const Operands all = {field.Of(field.values), {}, {}, field.base_view()};
  for (size_t number = 0; number < pieces.chunks.size(); ++number) {
    TE_ASSIGN_OR_RETURN(pieces.chunks[number],
                        coder.Recode(number, all.Crop(header.grid.BoxOf(number))));
  }
  return pieces.Join();
}

void CheckPlans(const Case& test) {
  ByteReader in(test.bytes);
  const Field field(in);
  const auto check = [&](const Buffer& stream) {
    const Result<Buffer> decoded = field.Decode(stream);
    Require(decoded.ok());
    CheckDecoded(field.type, field.values, *decoded, field.tolerance);
    static_cast<void>(field.Decode(Forge(field, stream, in)));
  };
  const Buffer stream = field.Encode();
  check(stream);
  Pieces pieces(*StreamReader::Open(stream));
  Change(in, pieces.carried);
  if (test.layout % 2 == 1) {
    pieces.header.codebook = Header::kPlanned;
    pieces.carried = AsText(in.Take(test.layout / 2));
  }
  if (const Result<Buffer> recoded = Recode(field, pieces); recoded.ok()) check(*recoded);
}

// Each byte is a latent, and its lowest bit says whether it is coded.
void CheckMaskedLatents(const Case& test) {
  const Dims shape = {std::min<int64_t>(test.bytes.size() * (1 + test.layout % 16), kMostValues)};
  std::vector<float> y(shape[0]), y_hat(shape[0], -1);
  Buffer where(shape[0]), stream;
  for (int64_t i = 0; i < shape[0]; ++i) {
    where[i] = test.bytes[i % test.bytes.size()] % 2;
    y[i] = where[i] * (static_cast<int8_t>(test.bytes[i % test.bytes.size()]) / 2);
  }
  const auto masked = [&](const std::vector<float>& values) {
    Operands operands = test.With(DType::kFloat32, values.data(), shape);
    operands.latents.emplace().where = View::Dense(DType::kBool, where.data(), shape);
    return operands;
  };
  Require(EncodeStream(masked(y), {test.tables}, Into(stream), {}).ok());
  const bool damaged = test.layout >= 128;
  if (damaged) stream[ByteReader(test.bytes).Fixed(2) % stream.size()] ^= test.layout;
  const Result<StreamReader> reader = StreamReader::Open(stream);
  const bool read = reader.ok() && DecodeStream(*reader, {test.tables}, masked(y_hat), {}).ok();
  Require(read ? y_hat == y : damaged);
}

void ReadPack(const Case& test) {
  Buffer packed;
  if (const auto strings = Unpack(test.bytes, {}); strings.ok()) {
    Pack(*strings, {}, Into(packed));
    Require(packed == test.bytes);
  }
  const Bytes all = test.bytes;
  const int64_t cut = std::min<int64_t>(test.layout, all.size());
  Pack(std::vector{all.subspan(0, cut), all.subspan(cut)}, all, Into(packed));
  const auto strings = Unpack(packed, all);
  Require(strings.ok() && strings->size() == 2 && (*strings)[0].size() == cut);
}

}  // namespace
}  // namespace tf_entropy

// The input is a byte of choices, a byte of layout, and the stream.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tf_entropy;
  static const SharedTables kTables[] = {nullptr, Laplace({2}), Laplace({0.1}), Laplace({1, 99})};
  static const std::vector<Isa> kIsas = SupportedIsas();
  if (size < 2) return 0;
  const bool two_tables = data[0] % 8 == 4 || data[0] % 8 == 7;
  const Case test = {kTables[data[0] % 4], two_tables, data[1], Buffer(data + 2, data + size)};
  SetIsaForTesting(kIsas[data[0] / 16 % 4 % kIsas.size()]);
  const bool second_kind = data[0] & 8;
  if (data[0] < 128) {
    second_kind ? CheckRoundTrip(test, data[0] & 64) : ReadWithHeaderOfItsOwn(test);
  } else if (!second_kind) {
    test.tables ? ReadBare(test) : ReadWithCarriedCodebook(test);
  } else if (data[0] & 64) {
    CheckPlans(test);
  } else {
    test.tables ? CheckMaskedLatents(test) : ReadPack(test);
  }
  return 0;
}
