#include "kernels/stream/stream.h"

#include <algorithm>
#include <atomic>
#include <cmath>

#include "kernels/base/checksum.h"
#include "kernels/base/cpu.h"
#include "kernels/fit/fit_bins.h"
#include "kernels/stream/bare.h"

namespace tf_entropy {
namespace {

// A codebook that would save less than this share is not worth the time of coding.
constexpr double kLeastSaving = 0.002;
// Below this many bits a value, the lanes of a default chunk take over 0.04% of it.
constexpr double kShortCodeBits = 4;

// Encodes every chunk, and writes the stream unless it would be longer than `most_bytes` without
// its index. Returns whether it did.
Result<bool> WriteStream(Header& header, const KeyFormat& format,
                         std::shared_ptr<const Codebook> codebook, const Operands& item,
                         int64_t most_bytes, const StringAllocator& allocate,
                         const Executor& executor) {
  const std::string header_bytes = header.Write();
  const ChunkCoder coder(header, format, std::move(codebook));
  const ChunkGrid& grid = header.grid;
  const int64_t chunks = grid.size(), grain = grid.ChunksPerTask();
  StreamParts parts = {AsBytes(header_bytes), 0, Dims(chunks)};
  std::vector<ChunkRun> runs((chunks + grain - 1) / grain);
  std::atomic<uint32_t> digest{0};
  const auto encode_run = [&](int64_t begin, int64_t end, int) -> Status {
    ChunkRun& run = runs[begin / grain] =
        coder.NewRun(end - begin, NumElements(grid.chunk_shape()));
    for (int64_t number = end - 1; number >= begin; --number) {
      const int64_t before = run.bytes().size();
      TE_RETURN_IF_ERROR(chunks == 1 ? coder.Encode(number, item, run)
                                     : coder.Encode(number, item.Crop(grid.BoxOf(number)), run));
      parts.chunk_sizes[number] = run.bytes().size() - before;
      digest += DigestTerm(number, CheckOf(run.bytes()));
    }
    return {};
  };
  TE_RETURN_IF_ERROR(chunks == 1 ? encode_run(0, 1, 0)
                                 : executor.TryRanges(chunks, grain, encode_run));
  int64_t size = header_bytes.size();
  for (const ChunkRun& run : runs) {
    parts.runs.push_back(run.bytes());
    size += run.bytes().size();
  }
  if (size > most_bytes) return false;
  parts.digest = digest;
  parts.Write(allocate, executor);
  return true;
}

// The size of a stream that has no codebook, without its index.
int64_t SizeIfStored(Header& header, const KeyFormat& format) {
  int64_t size = header.Write().size();
  for (int64_t number = 0, chunks = header.grid.size(); number < chunks; ++number) {
    size += ChunkCoder::StoredSize(format, NumElements(header.grid.BoxOf(number).shape));
  }
  return size;
}

Status WriteFitted(Header& plain, bool default_chunks, const Operands& item,
                   const StringAllocator& allocate, const Executor& executor) {
  const KeyFormat format = KeyFormat::Of(plain.type, plain.tolerance);
  if (const int64_t count = item.values.size(); count > 0) {
    TE_ASSIGN_OR_RETURN(const FittedBins fitted,
                        FitBins(item.values, item.indexes, format, executor));
    if (fitted.bytes < (1 - kLeastSaving) * count * SizeOf(format.narrowest)) {
      const std::string codebook = SerializeBins(fitted.tables);
      Header header = plain;
      if (default_chunks) {
        const Dims& shape = item.values.shape;
        header.grid = {shape, DefaultChunkShape(shape, 8 * fitted.bytes < kShortCodeBits * count)};
      }
      header.codebook = Header::kCarried;
      header.carried = AsBytes(codebook);
      TE_ASSIGN_OR_RETURN(const bool written,
                          WriteStream(header, format, std::make_shared<Codebook>(fitted.tables),
                                      item, SizeIfStored(plain, format), allocate, executor));
      if (written) return {};
    }
  }
  return WriteStream(plain, format, nullptr, item, INT64_MAX, allocate, executor).status();
}

Status CheckLadder(const SharedTables& tables, const Operands& operands) {
  if (!operands.latents) return {};
  if (tables == nullptr) return InvalidArgument("tables is missing, but latents need them");
  const std::optional<ScaleLadder>& ladder = operands.latents->ladder;
  if (!ladder || ladder->size() == tables->size()) return {};
  return InvalidArgument("there are ", tables->size(), " tables, but scale_range has ",
                         ladder->size(), " scales");
}

}  // namespace

Status CheckBareTables(const SharedTables& tables, const Operands& operands) {
  if (tables == nullptr)
    return InvalidArgument("bare needs tables: a bare string carries no model");
  if (!operands.latents && !IsInteger(operands.values.type)) {
    return InvalidArgument("a bare string holds integers, so its dtype cannot be ",
                           NameOf(operands.values.type));
  }
  return CheckLadder(tables, operands);
}

Status CheckEncodeOptions(const Operands& operands, const EncodeOptions& options) {
  const DType type = operands.values.type;
  if (type > DType::kFloat64) return InvalidArgument("values cannot have the type ", NameOf(type));
  if (const std::optional<double> tolerance = options.tolerance) {
    if (!IsFloat(type))
      return InvalidArgument("tolerance is for floats, but values holds ", NameOf(type));
    if (!(*tolerance > 0 && std::isfinite(*tolerance))) {
      return InvalidArgument("tolerance is ", *tolerance, "; it must be positive and finite");
    }
  }
  if (options.tables != nullptr && !operands.latents && !IsInteger(type)) {
    return InvalidArgument("with tables, values must hold integers, not ", NameOf(type));
  }
  if (options.bare && !options.chunk_shape.empty()) {
    return InvalidArgument("chunk_shape cannot go with bare: a bare string has no chunks");
  }
  TE_RETURN_IF_ERROR(options.bare ? CheckBareTables(options.tables, operands)
                                  : CheckLadder(options.tables, operands));
  // An empty tensor may have sizes that no decoder could allocate.
  return CheckedNumElements(operands.values.shape, "the shape of values").status();
}

Status EncodeItem(const Operands& item, const EncodeOptions& options,
                  const StringAllocator& allocate, const Executor& executor) {
  const ScopedIeeeArithmetic ieee;
  if (options.bare) {
    TE_ASSIGN_OR_RETURN(const std::string code, EncodeBare(item, options.tables));
    code.copy(allocate(code.size()), code.size());
    return {};
  }
  TE_ASSIGN_OR_RETURN(Dims chunk_shape, ResolveChunkShape(item.values.shape, options.chunk_shape));
  Header header = {kStreamVersion, item.latents ? DType::kInt32 : item.values.type,
                   ChunkGrid(item.values.shape, std::move(chunk_shape)), options.tolerance};
  if (options.tables == nullptr)
    return WriteFitted(header, options.chunk_shape.empty(), item, allocate, executor);
  header.codebook = Header::kGiven;
  header.fingerprint = options.tables->fingerprint();
  return WriteStream(header, KeyFormat::ForTables(header.type),
                     std::make_shared<Codebook>(options.tables), item, INT64_MAX, allocate,
                     executor)
      .status();
}

Status DecodeItem(const StreamReader& stream, const DecodeOptions& options, const Operands& item,
                  const Executor& executor) {
  const ScopedIeeeArithmetic ieee;
  const Header& header = stream.header();
  if (item.latents && header.codebook != Header::kGiven) {
    return InvalidArgument("the stream carries its own tables, so it holds no latents")
        .Because(Status::kTablesDiffer);
  }
  TE_RETURN_IF_ERROR(item.latents ? CheckLadder(options.tables, item)
                                  : CheckDecodedType(header.type, item.values.type));
  TE_ASSIGN_OR_RETURN(const ChunkCoder coder,
                      ChunkCoder::ForStream(header, options.tables, options.cache));
  const ChunkGrid& grid = header.grid;
  const int64_t chunks = grid.size();
  const auto decode_run = [&](int64_t begin, int64_t end, int) -> Status {
    for (int64_t number = begin; number < end; ++number) {
      TE_ASSIGN_OR_RETURN(const Bytes chunk, stream.Chunk(number));
      TE_RETURN_IF_ERROR(chunks == 1 ? coder.Decode(number, chunk, item)
                                     : coder.Decode(number, chunk, item.Crop(grid.BoxOf(number))));
    }
    return {};
  };
  TE_RETURN_IF_ERROR(chunks == 1 ? decode_run(0, 1, 0)
                                 : executor.TryRanges(chunks, grid.ChunksPerTask(), decode_run));
  return stream.CheckDigest();
}

Status EncodeStream(const Operands& operands, const EncodeOptions& options,
                    const StringAllocator& allocate, const Executor& executor) {
  TE_RETURN_IF_ERROR(CheckEncodeOptions(operands, options));
  if (!operands.indexes && !operands.latents)
    return EncodeItem(operands, options, allocate, executor);
  TE_ASSIGN_OR_RETURN(const Operands item, operands.ForEncoding());
  return operands.ExplainEncoding(EncodeItem(item, options, allocate, executor));
}

Status DecodeStream(const StreamReader& stream, const DecodeOptions& options,
                    const Operands& operands, const Executor& executor) {
  TE_RETURN_IF_ERROR(CheckStreamShape(stream.grid().shape(), operands.values.shape));
  if (!operands.indexes && !operands.latents)
    return DecodeItem(stream, options, operands, executor);
  TE_ASSIGN_OR_RETURN(const Operands item, operands.ForDecoding());
  return operands.ExplainDecoding(DecodeItem(stream, options, item, executor));
}

Status DecodeBareStream(Bytes data, const SharedTables& tables, const Operands& operands) {
  const ScopedIeeeArithmetic ieee;
  TE_RETURN_IF_ERROR(CheckBareTables(tables, operands));
  TE_ASSIGN_OR_RETURN(const Operands item, operands.ForDecoding());
  return operands.ExplainDecoding(DecodeBare(data, tables, item));
}

Status CheckDecodedType(DType encoded, DType wanted) {
  if (encoded == wanted || (IsInteger(encoded) && IsInteger(wanted))) return {};
  return InvalidArgument("dtype is ", NameOf(wanted), ", but the stream holds ", NameOf(encoded),
                         " values");
}

Status CheckStreamShape(const Dims& shape, const PartialShape& wanted) {
  const auto fits = [](int64_t size, int64_t asked) {
    return asked == size || asked == kUnknownDim;
  };
  if (!wanted || std::equal(shape.begin(), shape.end(), wanted->begin(), wanted->end(), fits))
    return {};
  return InvalidArgument("shape is ", FormatDims(*wanted), ", but the stream has shape ",
                         FormatDims(shape));
}

}  // namespace tf_entropy
