#include "kernels/stream/stream.h"

#include <algorithm>
#include <atomic>
#include <cmath>

#include "kernels/base/checksum.h"
#include "kernels/base/cpu.h"
#include "kernels/base/pages.h"
#include "kernels/fit/fit_plan.h"
#include "kernels/stream/bare.h"

namespace tf_entropy {
namespace {

// A codebook that would save less than this share is not worth the time of coding.
constexpr double kLeastSaving = 0.002;
// Below this many bits a value, the lanes of a default chunk take over 0.04% of it.
constexpr double kShortCodeBits = 4;

// Encodes every chunk, and writes the stream unless it would be longer than `most_bytes` without
// its index. Returns whether it did. `spent` is freed first.
Result<bool> WriteStream(const Header& header, const std::string& header_bytes,
                         const ChunkCoder& coder, const Operands& item, int64_t most_bytes,
                         const StringAllocator& allocate, const Executor& executor,
                         Spares::Loan spent = {}) {
  const ChunkGrid& grid = header.grid;
  const int64_t chunks = grid.size(), grain = grid.ChunksPerTask();
  StreamParts parts = {AsBytes(header_bytes), 0, Dims(chunks)};
  parts.checks.resize(chunks);
  std::vector<ChunkRun> runs((chunks + grain - 1) / grain);
  // The room is that of the worst case, but only the pages in use are ever touched.
  const int64_t room = coder.RoomFor(std::min(chunks, grain), NumElements(grid.chunk_shape()));
  const size_t all_room = SizeInBytes(DType::kUint8, Dims{static_cast<int64_t>(runs.size()), room});
  const Spares::Loan memory(executor.spares(), Spares::kChunks, all_room);
  uint8_t* const first = memory.data();
  if (2 * coder.expected_bits() * item.values.size() > 8.0 * all_room)
    PreferLargePages(first, all_room);
  std::atomic<uint32_t> digest{0};
  const auto encode_run = [&](int64_t begin, int64_t end, int) -> Status {
    ChunkRun& run = runs[begin / grain] = ChunkRun(first + (begin / grain + 1) * room);
    for (int64_t number = end - 1; number >= begin; --number) {
      const int64_t before = run.bytes().size();
      TE_RETURN_IF_ERROR(chunks == 1 ? coder.Encode(number, item, run)
                                     : coder.Encode(number, item.Crop(grid.BoxOf(number)), run));
      parts.chunk_sizes[number] = run.bytes().size() - before;
      digest += DigestTerm(number, parts.checks[number] = CheckOf(run.bytes()));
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
  spent = {};
  parts.digest = digest;
  parts.Write(allocate, executor);
  return true;
}

// The header says what it carries, and gets its check.
Result<bool> WriteCarried(Header header, const KeyFormat& format, Fitted fitted, Operands item,
                          int64_t most_bytes, const StringAllocator& allocate,
                          const Executor& executor) {
  std::string serialized;
  Carried carried;
  if (fitted.plan) {
    serialized = fitted.plan->Serialize(header.tolerance.has_value());
    if (fitted.plan->codes_residuals()) item.values = fitted.residuals;
    carried.plan = std::make_shared<const Plan>(std::move(*fitted.plan));
  }
  if (!fitted.tables.empty()) {
    serialized += SerializeBins(fitted.tables);
    carried.codebook = std::make_shared<const Codebook>(fitted.tables);
  }
  header.codebook = carried.plan       ? Header::kPlanned
                    : carried.codebook ? Header::kCarried
                                       : Header::kNone;
  header.carried = AsBytes(serialized);
  const std::string header_bytes = header.Write();
  const ChunkCoder coder(header, format, std::move(carried),
                         8 * fitted.bytes / std::max<int64_t>(item.values.size(), 1));
  return WriteStream(header, header_bytes, coder, item, most_bytes, allocate, executor,
                     std::move(fitted.memory));
}

// The size of a stream that carries nothing, without its index.
int64_t SizeIfStored(Header header, const KeyFormat& format) {
  int64_t size = header.Write().size();
  for (int64_t number = 0, chunks = header.grid.size(); number < chunks; ++number) {
    size += ChunkCoder::StoredSize(format, NumElements(header.grid.BoxOf(number).shape));
  }
  return size;
}

Status WriteFitted(const Header& plain, const EncodeOptions& options, const Operands& item,
                   const StringAllocator& allocate, const Executor& executor) {
  const KeyFormat format = KeyFormat::Of(plain.type, plain.tolerance, options.likely_grid);
  if (const int64_t count = item.values.size(); count > 0) {
    TE_ASSIGN_OR_RETURN(Fitted fitted,
                        Fit({item.values, item.indexes, item.base, format, plain.tolerance,
                             plain.grid.chunk_shape(), options.may_interpolate},
                            executor));
    if (fitted.bytes < (1 - kLeastSaving) * count * SizeOf(format.narrowest)) {
      Header header = plain;
      // The residuals of a plan, and its neighbours, are those of the chunks that it was made for.
      if (options.chunk_shape.empty() &&
          (!fitted.plan || (fitted.plan->prediction.empty() && fitted.plan->context.empty()))) {
        const Dims& shape = item.values.shape;
        header.grid = {shape, DefaultChunkShape(shape, 8 * fitted.bytes < kShortCodeBits * count)};
      }
      TE_ASSIGN_OR_RETURN(const bool written,
                          WriteCarried(header, format, std::move(fitted), item,
                                       SizeIfStored(plain, format), allocate, executor));
      if (written) return {};
    }
  }
  Fitted nothing = {};
  if (item.base) nothing.plan.emplace().has_base = true;
  return WriteCarried(plain, format, std::move(nothing), item, INT64_MAX, allocate, executor)
      .status();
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
  if (tables == nullptr) return InvalidArgument("bare needs tables: a bare string carries none");
  if (operands.base) return InvalidArgument("base cannot go with bare");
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
  if (operands.base && options.tables != nullptr)
    return InvalidArgument("base cannot go with tables: subtract it yourself");
  if (operands.base && operands.base->type != type) {
    return InvalidArgument("base holds ", NameOf(operands.base->type), ", but values holds ",
                           NameOf(type));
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
  if (options.tables == nullptr) return WriteFitted(header, options, item, allocate, executor);
  header.codebook = Header::kGiven;
  header.fingerprint = options.tables->fingerprint();
  header.guarded = item.latents && item.latents->scale;
  const std::string header_bytes = header.Write();
  const ChunkCoder coder(header, KeyFormat::ForTables(header.type),
                         {nullptr, std::make_shared<Codebook>(options.tables)});
  return WriteStream(header, header_bytes, coder, item, INT64_MAX, allocate, executor).status();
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
  TE_ASSIGN_OR_RETURN(const ChunkCoder coder, ChunkCoder::ForStream(header, options));
  TE_RETURN_IF_ERROR(coder.CheckOperands(item.indexes, item.base));
  const ChunkGrid& grid = header.grid;
  const int64_t chunks = grid.size();
  const auto decode_run = [&](int64_t begin, int64_t end, int) -> Status {
    for (int64_t number = begin; number < end; ++number) {
      TE_ASSIGN_OR_RETURN(const StoredChunk chunk, stream.Chunk(number));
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
  if (!operands.indexes && !operands.latents && !operands.base)
    return EncodeItem(operands, options, allocate, executor);
  TE_ASSIGN_OR_RETURN(const Operands item, operands.ForEncoding());
  return operands.ExplainEncoding(EncodeItem(item, options, allocate, executor));
}

Status DecodeStream(const StreamReader& stream, const DecodeOptions& options,
                    const Operands& operands, const Executor& executor) {
  TE_RETURN_IF_ERROR(CheckStreamShape(stream.grid().shape(), operands.values.shape));
  if (!operands.indexes && !operands.latents && !operands.base)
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
