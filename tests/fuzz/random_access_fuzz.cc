// Reads, gathers and updates parts of a stream. Checksums would stop a fuzzer at the header, so the
// input describes a tensor. A small one is encoded and perhaps damaged, and each answer must then
// be right or an error. A large one gets a sound header, and the rest of the input as its body.
// A third kind has a plan.

#include <algorithm>
#include <cstdlib>

#include "kernels/base/byte_io.h"
#include "kernels/stream/random_access.h"
#include "kernels/stream/stream.h"
#include "tests/fuzz/planned_streams.h"

namespace tf_entropy {
namespace {

using fuzz::Buffer, fuzz::Require;
using Values = std::vector<int16_t>;
constexpr int64_t kMostValues = 10'000;

// Mostly small, and sometimes any power of two.
int64_t ReadNumber(ByteReader& reader) {
  const int8_t code = reader.Fixed(1);
  return code > 64 ? int64_t{1} << (code - 65) : code;
}

// Values may stray outside both tables.
SharedTables TwoTables() {
  static const std::vector<Table> tables = {{12, -1, 3, {{-1, 900}, {0, 2000}, {1, 900}}},
                                            {13, 0, 2, {{0, 1}, {1, 8000}}}};
  static const auto set = *TableSet::Parse(AsBytes(*SerializeTables(tables)));
  return set;
}

struct Case {
  Dims shape, chunk_shape;
  std::vector<uint8_t> indexes;  // Along the last axis, or else one for all.
  std::optional<Values> values;  // Known only if the stream was encoded from them.
  std::string stream;
  bool intact = false;

  View Indexes() const {
    return View::Dense(DType::kUint8, indexes.data(),
                       indexes.size() == 1 ? Dims() : Dims{shape.back()});
  }

  std::string Encode(const Values& from) const {
    std::string out;
    const Operands operands = {View::Dense(DType::kInt16, from.data(), shape), Indexes()};
    const auto allocate = [&](int64_t size) { return out.resize(size), out.data(); };
    Require(EncodeStream(operands, {TwoTables(), chunk_shape}, allocate, {}).ok());
    return out;
  }

  Result<CompressedTensor> Open(const std::string& bytes) const {
    return CompressedTensor::Open(AsBytes(bytes), {TwoTables()}, Indexes(), DType::kInt16,
                                  kMostValues);
  }
};

void FillStream(Case& test, int64_t count, ByteReader reader) {
  if (count > kMostValues) {
    test.stream = Header{kStreamVersion,
                         DType::kInt16,
                         {test.shape, test.chunk_shape},
                         {},
                         Header::kGiven,
                         TwoTables()->fingerprint()}
                      .Write();
    test.stream += AsText(reader.rest());
    return;
  }
  const uint64_t place = reader.Fixed(2), flips = reader.Fixed(1);
  if (count > 0 && !test.shape.empty()) test.indexes.resize(test.shape.back());
  for (size_t i = 0; i < test.indexes.size(); ++i) test.indexes[i] = i % 3 == 1;
  test.values.emplace(count);
  for (int16_t& value : *test.values) value = static_cast<int8_t>(reader.Fixed(1));
  test.stream = test.Encode(*test.values);
  test.stream[place % test.stream.size()] ^= flips;
  test.intact = flips == 0;
}

CompressedTensor::Allocator Into(Values& values) {
  return [&values](const Dims& shape) -> Result<void*> {
    Require(NumElements(shape) <= kMostValues);
    values.assign(NumElements(shape), -1);
    return values.data();
  };
}

void CheckRead(const Case& test, const CompressedTensor& tensor, const ResolvedSlice& slice) {
  Values actual;
  if (!tensor.Read(slice, Into(actual), {}).ok()) return Require(!test.intact);
  if (!test.values) return;
  Values expected(actual.size());
  WriteView(View::Dense(DType::kInt16, expected.data(), slice.dense_shape),
            SliceView(View::Dense(DType::kInt16, test.values->data(), test.shape), slice),
            Overwriting(2));
  Require(actual == expected);
}

void CheckGather(const Case& test, const CompressedTensor& tensor, const Dims& rows) {
  Values actual, expected;
  const View view = View::Dense(DType::kInt64, rows.data(), {static_cast<int64_t>(rows.size())});
  if (!tensor.Gather(view, Into(actual), {}).ok() || !test.values) return;
  for (const int64_t row : rows) {
    const int64_t width = test.values->size() / test.shape[0];
    const auto first = test.values->begin() + row * width;
    expected.insert(expected.end(), first, first + width);
  }
  Require(actual == expected);
}

void CheckUpdate(const Case& test, const CompressedTensor& tensor, const ResolvedSlice& slice,
                 const Writer& writer) {
  const int16_t value = 1;
  const Dims value_shape(test.shape.size(), 1);
  std::string stream;
  const auto allocate = [&](int64_t size) { return stream.resize(size), stream.data(); };
  if (!tensor.Update(slice, &value, value_shape, writer, allocate, {}).ok()) {
    return Require(!test.intact);
  }
  if (!test.values) return;
  Values expected = *test.values, actual;
  UpdateSlice(slice, expected.data(), View::Dense(DType::kInt16, &value, value_shape), writer,
              expected.data(), {});
  if (test.intact) return Require(stream == test.Encode(expected));
  // An update must not make damage look sound.
  const Result<CompressedTensor> updated = test.Open(stream);
  if (updated.ok() && updated->Read(*ResolveSlice(test.shape, {}), Into(actual), {}).ok()) {
    Require(actual == expected);
  }
}

void Check(ByteReader reader) {
  Case test;
  Subscript subscript;
  for (int rank = reader.Fixed(1) % 5; rank > 0; --rank) {
    test.shape.push_back(std::abs(ReadNumber(reader)));
    const int64_t whole = std::max<int64_t>(test.shape.back(), 1);
    test.chunk_shape.push_back(std::clamp<int64_t>(ReadNumber(reader), 1, whole));
    subscript.begin.push_back(ReadNumber(reader));
    subscript.end.push_back(ReadNumber(reader));
    subscript.strides.push_back(ReadNumber(reader));
  }
  const int options = reader.Fixed(1);
  Dims rows(options / 2 % 8);
  for (int64_t& row : rows) row = ReadNumber(reader);
  const Result<int64_t> count = CheckedNumElements(test.shape, "shape");
  const Result<ResolvedSlice> slice = ResolveSlice(test.shape, subscript);
  if (!count.ok() || !slice.ok()) return;
  test.indexes = {0};
  FillStream(test, *count, reader);
  const Result<CompressedTensor> tensor = test.Open(test.stream);
  if (!tensor.ok()) return Require(!test.intact);
  Require(tensor->shape() == test.shape);
  CheckRead(test, *tensor, *slice);
  CheckGather(test, *tensor, rows);
  CheckUpdate(test, *tensor, *slice, options % 2 ? AddingIntegers(2) : Overwriting(2));
}

// Slices and updates agree with a full decode, even of a stream that the encoder would not write.
void CheckPlanned(ByteReader in) {
  const fuzz::Field field(in);
  Buffer stream = field.Encode();
  for (int turns = 1 + in.Fixed(1) % 3; turns > 0; --turns) {
    if (in.Fixed(1) % 2 == 1) stream = fuzz::Forge(field, stream, in);
    Subscript subscript;
    for (const int64_t size : field.shape) {
      subscript.begin.push_back(in.Fixed(2) % size);
      subscript.end.push_back(*subscript.begin.back() + 1 + in.Fixed(1));
      subscript.strides.push_back(1 + in.Fixed(1) % 3);
    }
    const ResolvedSlice slice = *ResolveSlice(field.shape, subscript);
    const Result<CompressedTensor> tensor = field.Open(stream);
    if (!tensor.ok()) return;
    const Writer copy = Overwriting(SizeOf(field.type));
    Buffer part(SizeInBytes(field.type, slice.dense_shape)), expected = part, updated;
    const Status read =
        tensor->Read(slice, [&](const Dims&) -> Result<void*> { return part.data(); }, {});
    const uint64_t value = in.Fixed(8) & (field.type == DType::kBool ? 1 : UINT64_MAX);
    const Dims ones(field.shape.size(), 1);
    const Status update = tensor->Update(slice, &value, ones, copy, fuzz::Into(updated), {});
    Result<Buffer> all = field.Decode(stream);
    if (!all.ok()) return;
    Require(read.ok() && update.ok());
    WriteView(View::Dense(field.type, expected.data(), slice.dense_shape),
              SliceView(field.Of(*all), slice), copy);
    Require(part == expected);
    const View assigned = View::Dense(field.type, &value, ones).BroadcastTo(slice.dense_shape);
    WriteView(SliceView(field.Of(*all), slice), assigned, copy);
    Result<Buffer> after = field.Decode(stream = updated);
    Require(after.ok());
    fuzz::CheckDecoded(field.type, *all, *after, field.tolerance);
    WriteView(SliceView(field.Of(*after), slice), assigned, copy);
    Require(*after == *all);
  }
}

}  // namespace
}  // namespace tf_entropy

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tf_entropy;
  const Bytes bytes(data, size);
  size > 0 && data[0] >= 128 ? CheckPlanned(ByteReader(bytes.subspan(1)))
                             : Check(ByteReader(bytes));
  return 0;
}
