#include "kernels/stream/stream.h"

#include <algorithm>
#include <cmath>

#include "kernels/base/checksum.h"
#include "kernels/base/cpu.h"
#include "kernels/base/pages.h"
#include "kernels/stream/bare.h"

namespace tf_entropy {
namespace {

// A codebook that would save less than this share is not worth the time of coding.
constexpr double kLeastSaving = 0.002;
// Below this many bits a value, the lanes of a default chunk take over 0.04% of it.
constexpr double kShortCodeBits = 4;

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

ItemEncoder::ItemEncoder(DType type, const EncodeOptions& options, const Executor& executor)
    : options_(options),
      executor_(executor),
      format_(options.tables ? KeyFormat::ForTables(IsInteger(type) ? type : DType::kInt32)
                             : KeyFormat::Of(type, options.tolerance)) {}

Result<ItemEncoder::PlainFrame> ItemEncoder::PlainFrameOf(const Operands& item) const {
  TE_ASSIGN_OR_RETURN(Dims chunk_shape, ResolveChunkShape(item.values.shape, options_.chunk_shape));
  const ChunkGrid grid(item.values.shape, std::move(chunk_shape));
  Header header = {kStreamVersion, format_.type, grid, options_.tolerance};
  Carried given;
  if (options_.tables) {
    header.codebook = Header::kGiven;
    header.fingerprint = options_.tables->fingerprint();
    header.guarded = item.latents && item.latents->scale;
    given.codebook = std::make_shared<Codebook>(options_.tables);
  }
  std::string written = header.Write();  // The coder needs the check that this sets.
  int64_t size_if_stored = written.size();
  for (int64_t number = 0, chunks = grid.size(); number < chunks && !options_.tables; ++number)
    size_if_stored += ChunkCoder::StoredSize(format_, NumElements(grid.BoxOf(number).shape));
  if (!item.base)
    return PlainFrame{{std::move(written), grid, {header, format_, std::move(given)}},
                      size_if_stored};
  Fitted nothing(std::make_shared<Plan>());
  nothing.plan->has_base = true;
  return PlainFrame{FrameOf(grid, nothing), size_if_stored};
}

ItemEncoder::Frame ItemEncoder::FrameOf(const ChunkGrid& grid, const Fitted& fitted) const {
  Header header = {kStreamVersion, format_.type, grid, options_.tolerance, Header::kCarried};
  std::string serialized;
  Carried carried;
  if (fitted.plan) {
    header.codebook = Header::kPlanned;
    serialized = fitted.plan->Serialize(header.tolerance.has_value());
    carried.plan = fitted.plan;
  }
  const BinTables& tables = fitted.tables;
  if (!tables.empty()) {
    serialized += SerializeBins(tables);
    carried.codebook = std::make_shared<const Codebook>(tables);
  }
  header.carried = AsBytes(serialized);
  std::string written = header.Write();
  return {std::move(written),
          grid,
          {header, format_, std::move(carried),
           8 * fitted.bytes / std::max<int64_t>(NumElements(grid.shape()), 1)}};
}

// It is that of the worst case, but only the pages in use are ever touched.
uint8_t* ItemEncoder::Room(const Frame& frame, int64_t size) {
  if (static_cast<size_t>(size) > room_.size())
    room_ = {}, room_ = {executor_.spares(), Spares::kChunks, static_cast<size_t>(size)};
  // Large pages are touched whole, so they are for a room that will be mostly filled.
  if (frame.coder.expected_bits() * NumElements(frame.grid.shape()) > 0.6 * 8 * size)
    PreferLargePages(room_.data(), size);
  return room_.data();
}

// Encodes every chunk, and writes the stream unless it would be longer than `most_bytes` without
// its index. Returns whether it did. `spent` is freed first.
Result<bool> ItemEncoder::Write(const Frame& frame, const Operands& item, int64_t most_bytes,
                                const StringAllocator& allocate, Spares::Loan spent) {
  if (frame.grid.size() != 1) return WriteChunks(frame, item, most_bytes, allocate, spent);
  const int64_t room = frame.coder.RoomFor(1, item.values.size());
  ChunkRun run(Room(frame, room) + room);
  TE_RETURN_IF_ERROR(frame.coder.Encode(0, item, run));
  const std::string_view chunk = AsText(run.bytes());
  if (static_cast<int64_t>(frame.header.size() + chunk.size()) > most_bytes) return false;
  spent = {};
  chunk.copy(WriteAroundChunks(frame.header, {}, chunk.size(), allocate), chunk.size());
  return true;
}

// The same for any other number of chunks than one.
Result<bool> ItemEncoder::WriteChunks(const Frame& frame, const Operands& item, int64_t most_bytes,
                                      const StringAllocator& allocate, Spares::Loan& spent) {
  const ChunkGrid& grid = frame.grid;
  const ChunkCoder& coder = frame.coder;
  const int64_t chunks = grid.size(), grain = grid.ChunksPerTask();
  StreamParts parts = {AsBytes(frame.header), 0, Dims(chunks)};
  parts.checks.resize(chunks);
  parts.runs.resize((chunks + grain - 1) / grain);
  const int64_t room = coder.RoomFor(std::min(chunks, grain), NumElements(grid.chunk_shape()));
  const int64_t sizes[] = {static_cast<int64_t>(parts.runs.size()), room};
  uint8_t* const first = Room(frame, SizeInBytes(DType::kUint8, {sizes, 2}));
  const auto encode_run = [&](int64_t begin, int64_t end, int) -> Status {
    ChunkRun run(first + (begin / grain + 1) * room);
    for (int64_t number = end - 1; number >= begin; --number) {
      const int64_t before = run.bytes().size();
      TE_RETURN_IF_ERROR(coder.Encode(number, item.Crop(grid.BoxOf(number)), run));
      parts.chunk_sizes[number] = run.bytes().size() - before;
      parts.checks[number] = CheckOf(run.bytes());
    }
    parts.runs[begin / grain] = run.bytes();
    return {};
  };
  TE_RETURN_IF_ERROR(executor_.TryRanges(chunks, grain, encode_run));
  int64_t size = frame.header.size();
  for (int64_t number = 0; number < chunks; ++number) {
    size += parts.chunk_sizes[number];
    parts.digest += DigestTerm(number, parts.checks[number]);
  }
  if (size > most_bytes) return false;
  spent = {};
  parts.Write(allocate, executor_);
  return true;
}

// False if storing is about as short.
Result<bool> ItemEncoder::WriteFitted(const PlainFrame& plain, const Operands& item,
                                      const StringAllocator& allocate) {
  const Dims& shape = item.values.shape;
  const int64_t count = item.values.size();
  TE_ASSIGN_OR_RETURN(Fitted fitted,
                      Fit({item.values, item.indexes, item.base, format_, options_.tolerance,
                           plain.grid.chunk_shape(), options_.may_interpolate},
                          executor_));
  if (fitted.bytes >= (1 - kLeastSaving) * count * SizeOf(format_.narrowest)) return false;
  // The residuals of a plan, and its neighbours, are those of the chunks that it was made for.
  const bool regrids =
      options_.chunk_shape.empty() && plain.grid.size() > 1 &&
      8 * fitted.bytes < kShortCodeBits * count &&
      (!fitted.plan || (fitted.plan->prediction.empty() && fitted.plan->context.empty()));
  const auto write = [&](const Frame& frame) {
    if (!fitted.residuals) return Write(frame, item, plain.size_if_stored, allocate);
    return Write(frame, {*fitted.residuals, item.indexes, {}, item.base}, plain.size_if_stored,
                 allocate, std::move(fitted.memory));
  };
  const auto frame = [&] {
    return regrids ? FrameOf({shape, DefaultChunkShape(shape, /*short_codes=*/true)}, fitted)
                   : FrameOf(plain.grid, fitted);
  };
  if (count >= kFewValues || fitted.plan) return write(frame());
  const auto is_same = [&](const FittedFrame& each) {
    return each.tables == fitted.tables && each.grid.shape() == shape;
  };
  return write(
      **fitted_frames_.Get(true, is_same, [&] { return FittedFrame{frame(), fitted.tables}; }));
}

Status ItemEncoder::Encode(const Operands& item, const StringAllocator& allocate) {
  if (options_.bare) {
    TE_ASSIGN_OR_RETURN(const std::string code, EncodeBare(item, options_.tables));
    code.copy(allocate(code.size()), code.size());
    return {};
  }
  const auto has_shape = [&](const Frame& each) { return each.grid.shape() == item.values.shape; };
  TE_ASSIGN_OR_RETURN(const auto plain,
                      plain_frames_.Get(true, has_shape, [&] { return PlainFrameOf(item); }));
  if (!options_.tables && item.values.size() > 0) {
    TE_ASSIGN_OR_RETURN(const bool written, WriteFitted(*plain, item, allocate));
    if (written) return {};
  }
  return Write(*plain, item, INT64_MAX, allocate).status();
}

Status ItemDecoder::Decode(const StreamReader& stream, const Operands& item) {
  const Header& header = stream.header();
  if (item.latents && header.codebook != Header::kGiven) {
    return InvalidArgument("the stream carries its own tables, so it holds no latents")
        .Because(Status::kTablesDiffer);
  }
  TE_RETURN_IF_ERROR(item.latents ? CheckLadder(options_.tables, item)
                                  : CheckDecodedType(header.type, item.values.type));
  using Known = std::pair<const Header*, ChunkCoder>;
  const auto prepare = [&]() -> Result<Known> {
    TE_ASSIGN_OR_RETURN(ChunkCoder coder, ChunkCoder::ForStream(header, options_));
    options_.likely_grid = coder.tolerance_grid();
    return Known(&header, std::move(coder));
  };
  const auto is_own = [&](const Known& each) { return each.first == &header; };
  TE_ASSIGN_OR_RETURN(const auto known, coders_.Get(stream.shares_header(), is_own, prepare));
  const ChunkCoder& coder = known->second;
  TE_RETURN_IF_ERROR(coder.CheckOperands(item.indexes, item.base));
  const ChunkGrid& grid = header.grid;
  const int64_t chunks = grid.size();
  // A lone chunk has no index that could be damaged, and no digest.
  if (chunks == 1) return coder.Decode(0, *stream.Chunk(0), item);
  const auto decode_run = [&](int64_t begin, int64_t end, int) -> Status {
    for (int64_t number = begin; number < end; ++number) {
      TE_ASSIGN_OR_RETURN(const StoredChunk chunk, stream.Chunk(number));
      TE_RETURN_IF_ERROR(coder.Decode(number, chunk, item.Crop(grid.BoxOf(number))));
    }
    return {};
  };
  TE_RETURN_IF_ERROR(executor_.TryRanges(chunks, grid.ChunksPerTask(), decode_run));
  return stream.CheckDigest();
}

Status EncodeStream(const Operands& operands, const EncodeOptions& options,
                    const StringAllocator& allocate, const Executor& executor) {
  TE_RETURN_IF_ERROR(CheckEncodeOptions(operands, options));
  const ScopedIeeeArithmetic ieee;
  TE_ASSIGN_OR_RETURN(const Operands item, operands.ForEncoding());
  return operands.ExplainEncoding(
      ItemEncoder(item.values.type, options, executor).Encode(item, allocate));
}

Status DecodeStream(const StreamReader& stream, const DecodeOptions& options,
                    const Operands& operands, const Executor& executor) {
  TE_RETURN_IF_ERROR(CheckStreamShape(stream.grid().shape(), operands.values.shape));
  const ScopedIeeeArithmetic ieee;
  TE_ASSIGN_OR_RETURN(const Operands item, operands.ForDecoding());
  return operands.ExplainDecoding(ItemDecoder(options, executor).Decode(stream, item));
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
