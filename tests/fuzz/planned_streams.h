// Streams with plans, for the fuzzers. Random bytes have no structure and no sound checksums, so
// the input instead describes a tensor, and changes to its stream after which the checks are
// mended.

#ifndef TF_ENTROPY_TESTS_FUZZ_PLANNED_STREAMS_H_
#define TF_ENTROPY_TESTS_FUZZ_PLANNED_STREAMS_H_

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#include "kernels/base/checksum.h"
#include "kernels/stream/random_access.h"
#include "kernels/stream/stream.h"

namespace tf_entropy::fuzz {

using Buffer = std::vector<uint8_t>;

inline void Require(bool holds) {
  if (!holds) std::abort();
}

inline StringAllocator Into(Buffer& buffer) {
  return [&buffer](int64_t size) {
    return buffer.assign(size, 0), reinterpret_cast<char*>(buffer.data());
  };
}

template <typename Float>
void CheckWithin(const Buffer& values, const Buffer& decoded, double tolerance) {
  for (size_t at = 0; at < values.size(); at += sizeof(Float)) {
    Float before, after;
    std::memcpy(&before, &values[at], sizeof(Float));
    std::memcpy(&after, &decoded[at], sizeof(Float));
    Require(std::isfinite(before) ? std::abs(double{after} - before) <= tolerance
                                  : std::memcmp(&before, &after, sizeof(Float)) == 0);
  }
}

inline void CheckDecoded(DType type, const Buffer& values, const Buffer& decoded,
                         std::optional<double> tolerance) {
  if (!tolerance) return Require(decoded == values);
  if (type == DType::kFloat32) CheckWithin<float>(values, decoded, *tolerance);
  if (type == DType::kFloat64) CheckWithin<double>(values, decoded, *tolerance);
}

// A smooth field, with noise whose scale may vary by column and by stretch.
struct Field {
  explicit Field(ByteReader& in) : type(static_cast<DType>(in.Fixed(1) % 15)) {
    const int options = in.Fixed(1);
    // Indexes share tables only from 2^14 values.
    const int64_t most_values = options & 64 ? 40'000 : 10'000;
    for (int rank = 1 + options % 4; rank > 0; --rank) {
      shape.push_back(1 + in.Fixed(2) % (most_values / NumElements(shape)));
      chunk_shape.push_back((shape.back() - 1) / (1 + in.Fixed(1) % 4) + 1);
    }
    const double scale = Power(in), noise = Power(in), step = Power(in), drift = Power(in),
                 within = Power(in);
    if (IsFloat(type) && (options & 4)) tolerance = 1.3 * within;
    const int by_column = 1 + in.Fixed(1) % 12, by_stretch = 1 + in.Fixed(1) % 12;
    const int64_t width = shape.back();
    for (int64_t i = 0; i < NumElements(shape); ++i) {
      const int spread = i % width * 7 % by_column + i / 100 * 5 % by_stretch;
      const double exact = scale * (std::sin(i % width / 19.0) + std::cos(i / width / 13.0)) +
                           std::ldexp(noise * Bell(), -spread),
                   value = std::floor(exact / step) * step;
      Append(value, values);
      if (options & 64) indexes.push_back(i % width % 300);
      if (options & 8) Append(value + drift * Bell(), base);
    }
    for (int odd_ones = options / 16 % 4; odd_ones > 0; --odd_ones) {
      const uint64_t place = in.Fixed(2) % NumElements(shape), bits = in.Fixed(8);
      if (type != DType::kBool) std::memcpy(&values[place * SizeOf(type)], &bits, SizeOf(type));
    }
  }

  View Of(const Buffer& elements) const { return View::Dense(type, elements.data(), shape); }
  OptionalView base_view() const { return base.empty() ? OptionalView() : Of(base); }

  OptionalView index_view() const {
    return indexes.empty() ? OptionalView() : View::Dense(DType::kUint16, indexes.data(), shape);
  }

  Result<CompressedTensor> Open(const Buffer& stream) const {
    return CompressedTensor::Open(stream, {}, index_view(), type, INT64_MAX, base_view());
  }

  Buffer Encode() const {
    Buffer stream;
    const EncodeOptions options = {nullptr, chunk_shape, tolerance};
    Require(
        EncodeStream({Of(values), index_view(), {}, base_view()}, options, Into(stream), {}).ok());
    return stream;
  }

  Result<Buffer> Decode(const Buffer& stream) const {
    TE_ASSIGN_OR_RETURN(const StreamReader reader, StreamReader::Open(stream));
    Buffer decoded(values.size());
    TE_RETURN_IF_ERROR(DecodeStream(reader, {}, {Of(decoded), index_view(), {}, base_view()}, {}));
    return decoded;
  }

  const DType type;
  Dims shape, chunk_shape;
  std::optional<double> tolerance;
  Buffer values, base;
  std::vector<uint16_t> indexes;

 private:
  static double Power(ByteReader& in) {
    return std::ldexp(1.0, static_cast<int8_t>(in.Fixed(1)) / 2);
  }

  double Bell() {
    state_ = state_ * kGoldenRatio + 1;
    return ((state_ >> 48) + (state_ >> 32) % 65536) / 65536.0 - 1;
  }

  // Narrow floats are the top bits of a float32, whatever that makes of them.
  void Append(double value, Buffer& to) const {
    const int size = SizeOf(type);
    const uint64_t bits = type == DType::kFloat64 ? BitCast<uint64_t>(value)
                          : IsFloat(type)
                              ? BitCast<uint32_t>(static_cast<float>(value)) >> (32 - 8 * size)
                          : type == DType::kBool ? value > 0
                                                 : static_cast<int64_t>(std::fmod(value, 0x1p63));
    to.resize(to.size() + size);
    std::memcpy(&to[to.size() - size], &bits, size);
  }

  uint64_t state_ = 0;
};

// XORs a few bytes.
inline void Change(ByteReader& in, std::string& bytes, size_t first = 0) {
  for (int changes = in.Fixed(1) % 4; changes > 0 && bytes.size() > first; --changes) {
    const uint64_t place = first + in.Fixed(2) % (bytes.size() - first);
    bytes[place] ^= in.Fixed(1);
  }
}

// A stream taken apart.
struct Pieces {
  explicit Pieces(const StreamReader& stream)
      : header(stream.header()), carried(AsText(header.carried)) {
    for (int64_t number = 0; number < stream.grid().size(); ++number) {
      const StoredChunk chunk = *stream.Chunk(number);
      std::memcpy(chunks.emplace_back(AsText(chunk.bytes)).data(), &chunk.check, 4);
    }
  }

  std::string WriteHeader() {
    header.carried = AsBytes(carried);
    return header.Write();
  }

  // Right unless each index has its own table. Only chunks without a split count their blocks.
  void MendChecks(const Field& field, bool counts_blocks) {
    WriteHeader();
    for (uint32_t number = 0; number < chunks.size(); ++number) {
      const Box box = header.grid.BoxOf(number);
      uint32_t rest[] = {number, 0, 0};
      if (const OptionalView base = field.base_view()) {
        BlockAccess access(base->Crop(box));
        for (int64_t i = 0; i < access.size(); ++i)
          rest[2] = Crc32c(access.At(i), SizeOf(field.type), rest[2]);
      }
      if (const OptionalView indexes = field.index_view()) {
        BlockAccess access(indexes->Crop(box));
        for (int64_t i = 0; i < access.size(); ++i) rest[2] = Crc32c(access.At(i), 2, rest[2]);
      }
      for (int64_t block = 0; counts_blocks && block * kBlockSize < NumElements(box.shape); ++block)
        rest[2] += DigestTerm(block, 0);
      std::string& chunk = chunks[number];
      const uint32_t check =
          Seal(Crc32c(rest, sizeof(rest), Crc32c(&chunk[4], chunk.size() - 4, header.check)));
      std::memcpy(chunk.data(), &check, 4);
    }
  }

  Buffer Join() {
    const std::string header_bytes = WriteHeader();
    StreamParts parts = {AsBytes(header_bytes)};
    for (const std::string& chunk : chunks) {
      parts.digest += DigestTerm(parts.checks.size(), CheckOf(AsBytes(chunk)));
      parts.checks.push_back(CheckOf(AsBytes(chunk)));
      parts.chunk_sizes.push_back(chunk.size());
      parts.AddRun(AsBytes(chunk));
    }
    Buffer stream;
    parts.Write(Into(stream), {});
    return stream;
  }

  Header header;
  std::string carried;
  std::vector<std::string> chunks;
};

// The stream with changes to its plan, its codebook and one chunk, and with sound checks.
inline Buffer Forge(const Field& field, const Buffer& stream, ByteReader& in) {
  Pieces pieces(*StreamReader::Open(stream));
  const int options = in.Fixed(1);
  Change(in, pieces.carried);
  std::string& chunk = pieces.chunks[options / 4 % pieces.chunks.size()];
  Change(in, chunk, 4);
  if (options & 2) chunk.resize(5 + in.Fixed(2) % (chunk.size() + 16));
  pieces.MendChecks(field, options & 1);
  return pieces.Join();
}

}  // namespace tf_entropy::fuzz

#endif  // TF_ENTROPY_TESTS_FUZZ_PLANNED_STREAMS_H_
