#include "kernels/stream/random_access.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "kernels/base/checksum.h"
#include "kernels/stream/chunk_cover.h"

namespace tf_entropy {
namespace {

// Look-ups are short, so their tasks are small enough for a thread that wakes late to get a share.
constexpr int64_t kTaskValues = 1 << 13;

// The rows of a gather, grouped by the band of chunks that holds them.
struct RowGroups {
  struct Wanted {
    int64_t row, position;
  };

  template <typename Row>
  static Result<RowGroups> Make(const Row* first, const Dims& rows_shape, const ChunkGrid& grid) {
    const Span<const Row> rows(first, NumElements(rows_shape));
    const int64_t size = grid.shape()[0], height = grid.chunk_shape()[0];
    RowGroups groups;
    groups.wanted.reserve(rows.size());
    for (int64_t i = 0; i < rows.size(); ++i) {
      const int64_t row = rows[i];
      if (row < 0 || row >= size) {
        return InvalidArgument("rows", FormatPlace(i, rows_shape), " is ", rows[i],
                               ", which is out of range for ", size, " rows");
      }
      groups.wanted.push_back({row, i});
    }
    std::sort(groups.wanted.begin(), groups.wanted.end(),
              [](const Wanted& a, const Wanted& b) { return a.row < b.row; });
    int64_t band_end = 0;
    for (int64_t i = 0; i < rows.size(); ++i) {
      if (groups.wanted[i].row < band_end) continue;
      const int64_t band_begin = groups.wanted[i].row / height * height;
      band_end = band_begin + std::min(height, size - band_begin);
      groups.starts.push_back(i);
      groups.decoded_rows += band_end - band_begin;
    }
    groups.starts.push_back(rows.size());
    return groups;
  }

  int64_t size() const { return starts.size() - 1; }
  Span<const Wanted> operator[](int64_t i) const {
    return {wanted.data() + starts[i], starts[i + 1] - starts[i]};
  }

  std::vector<Wanted> wanted;
  std::vector<int64_t> starts;
  int64_t decoded_rows = 0;
};

}  // namespace

Result<Dims> GatheredShape(const Dims& shape, const Dims& rows_shape) {
  if (shape.empty()) return InvalidArgument("the stream holds a scalar, which has no rows");
  Dims gathered = rows_shape;
  gathered.insert(gathered.end(), shape.begin() + 1, shape.end());
  if (gathered.size() <= kMaxRank) return gathered;
  return InvalidArgument("the result has ", gathered.size(), " axes; the limit is ", kMaxRank);
}

Result<CompressedTensor> CompressedTensor::Open(Bytes stream, const DecodeOptions& options,
                                                const OptionalView& indexes, DType type,
                                                int64_t max_elements, const OptionalView& base) {
  TE_ASSIGN_OR_RETURN(StreamReader reader, StreamReader::Open(stream));
  TE_RETURN_IF_ERROR(CheckDecodedType(reader.header().type, type));
  TE_ASSIGN_OR_RETURN(ChunkCoder coder, ChunkCoder::ForStream(reader.header(), options));
  TE_RETURN_IF_ERROR(coder.CheckOperands(indexes, base));
  CompressedTensor tensor(std::move(reader), std::move(coder));
  const View values = {type, nullptr, tensor.shape(), {}};
  TE_ASSIGN_OR_RETURN(const Operands all, Operands{values, indexes, {}, base}.ForDecoding());
  tensor.indexes_ = all.indexes;
  tensor.base_ = base;
  tensor.tables_ = options.tables;
  tensor.type_ = type;
  tensor.max_elements_ = max_elements;
  return tensor;
}

Status CompressedTensor::CheckCount(int64_t values) const {
  if (values <= max_elements_) return {};
  return InvalidArgument("this access takes ", values, " values from a stream of shape ",
                         FormatDims(shape()), " in chunks of ",
                         FormatDims(stream_.grid().chunk_shape()), ": more than max_elements (",
                         max_elements_, ")");
}

Status CompressedTensor::ForChunks(int64_t count, const Executor& executor,
                                   const std::function<Status(int64_t, char*)>& task) const {
  if (count == 0) return {};
  // The scratch has a full chunk's size even if only a smaller one at an edge is touched.
  const int64_t values = NumElements(stream_.grid().chunk_shape());
  TE_RETURN_IF_ERROR(CheckCount(values));
  std::vector<Scratch> scratch(executor.workers());
  const int64_t grain = std::clamp<int64_t>(kTaskValues / values, 1, 64);
  return executor.TryRanges(count, grain, [&](int64_t begin, int64_t end, int worker) -> Status {
    char* room = VisitSize(SizeOf(type_), [&](auto zero) {
      return reinterpret_cast<char*>(scratch[worker].Get<decltype(zero)>(values));
    });
    for (int64_t i = begin; i < end; ++i) TE_RETURN_IF_ERROR(task(i, room));
    return {};
  });
}

Operands CompressedTensor::OperandsOf(const Box& box, const View& values) const {
  const auto crop = [&](const OptionalView& view) {
    return view ? OptionalView(view->Crop(box)) : std::nullopt;
  };
  return {values, crop(indexes_), {}, crop(base_)};
}

Status CompressedTensor::Decode(int64_t chunk, const Box& box, const View& values) const {
  TE_ASSIGN_OR_RETURN(const StoredChunk stored, stream_.Chunk(chunk));
  return coder_.Decode(chunk, stored, OperandsOf(box, values));
}

Status CompressedTensor::Read(const ResolvedSlice& slice, const Allocator& allocate,
                              const Executor& executor) const {
  const ChunkCover cover(stream_.grid(), slice);
  TE_RETURN_IF_ERROR(CheckCount(cover.values()));
  TE_ASSIGN_OR_RETURN(void* const output, allocate(slice.output_shape));
  const Writer copy = Overwriting(SizeOf(type_));
  const auto read_chunk = [&](int64_t i, char* scratch) -> Status {
    const Overlap part = cover[i];
    const View target = View::Dense(type_, output, slice.dense_shape).Crop(part.in_slice);
    if (slice.has_unit_strides && target.shape == part.box.shape) {
      return Decode(part.chunk, part.box, target);
    }
    const View chunk = View::Dense(type_, scratch, part.box.shape);
    TE_RETURN_IF_ERROR(Decode(part.chunk, part.box, chunk));
    WriteView(target, part.Within(chunk), copy);
    return {};
  };
  TE_RETURN_IF_ERROR(ForChunks(cover.size(), executor, read_chunk));
  return cover.size() == stream_.grid().size() ? stream_.CheckDigest() : Status();
}

Status CompressedTensor::Gather(const View& rows, const Allocator& allocate,
                                const Executor& executor) const {
  const ChunkGrid& grid = stream_.grid();
  TE_ASSIGN_OR_RETURN(const Dims gathered_shape, GatheredShape(shape(), rows.shape));
  TE_ASSIGN_OR_RETURN(const int64_t count,
                      CheckedNumElements(gathered_shape, "the result's shape"));
  TE_ASSIGN_OR_RETURN(const RowGroups groups, VisitInteger(rows.type, [&](auto zero) {
                        return RowGroups::Make(reinterpret_cast<const decltype(zero)*>(rows.data),
                                               rows.shape, grid);
                      }));
  const int64_t row_count = groups.wanted.size();
  if (count == 0) return allocate(gathered_shape).status();
  TE_RETURN_IF_ERROR(CheckCount(std::max(count, count / row_count * groups.decoded_rows)));
  TE_ASSIGN_OR_RETURN(void* const output, allocate(gathered_shape));

  Dims flat_shape = shape();
  flat_shape[0] = row_count;
  const View all = View::Dense(type_, output, flat_shape);
  const Writer copy = Overwriting(SizeOf(type_));
  const int64_t per_band = grid.size() / grid.counts()[0];
  const auto gather_chunk = [&](int64_t i, char* scratch) -> Status {
    const Span<const RowGroups::Wanted> wanted = groups[i / per_band];
    const int64_t chunk = wanted[0].row / grid.chunk_shape()[0] * per_band + i % per_band;
    Box box = grid.BoxOf(chunk);
    Box target = box;
    target.shape[0] = 1;
    if (box.shape[0] == 1 && wanted.size() == 1) {
      target.origin[0] = wanted[0].position;
      return Decode(chunk, box, all.Crop(target));
    }
    const View values = View::Dense(type_, scratch, box.shape);
    TE_RETURN_IF_ERROR(Decode(chunk, box, values));
    Box source{Dims(box.shape.size()), target.shape};
    for (const RowGroups::Wanted each : wanted) {
      source.origin[0] = each.row - box.origin[0];
      target.origin[0] = each.position;
      WriteView(all.Crop(target), values.Crop(source), copy);
    }
    return {};
  };
  TE_RETURN_IF_ERROR(ForChunks(groups.size() * per_band, executor, gather_chunk));
  return groups.size() == grid.counts()[0] ? stream_.CheckDigest() : Status();
}

Result<std::string> CompressedTensor::InNewestVersion(const Executor& executor) const {
  const Header& header = stream_.header();
  if (NumElements(shape()) > max_elements_) {
    return InvalidArgument("the stream has version ", header.version,
                           ", so an update recodes all its ", NumElements(shape()),
                           " values: more than max_elements (", max_elements_, ")");
  }
  const std::unique_ptr<char[]> memory(new char[SizeInBytes(header.type, shape())]);
  const Operands all = {View::Dense(header.type, memory.get(), shape()), indexes_};
  TE_RETURN_IF_ERROR(DecodeStream(stream_, {tables_}, all, executor));
  std::string stream;
  const auto allocate = [&](int64_t size) { return stream.assign(size, 0).data(); };
  EncodeOptions options = {tables_, header.grid.chunk_shape(), header.tolerance};
  options.may_interpolate = false;
  TE_RETURN_IF_ERROR(EncodeStream(all, options, allocate, executor));
  return stream;
}

Status CompressedTensor::Update(const ResolvedSlice& slice, const void* value,
                                const Dims& value_shape, const Writer& writer,
                                const StringAllocator& allocate, const Executor& executor) const {
  if (stream_.header().tolerance && !writer.overwrites) {
    return InvalidArgument(
        "add cannot update a stream that has a tolerance, since the rounding of each sum would "
        "add up; keep the exact values, and set them");
  }
  if (stream_.header().version != kStreamVersion) {
    TE_ASSIGN_OR_RETURN(const std::string stream, InNewestVersion(executor));
    TE_ASSIGN_OR_RETURN(const CompressedTensor newest,
                        Open(AsBytes(stream), {tables_}, indexes_, type_, max_elements_));
    return newest.Update(slice, value, value_shape, writer, allocate, executor);
  }
  const ChunkCover cover(stream_.grid(), slice);
  TE_RETURN_IF_ERROR(CheckCount(cover.values()));
  struct Recoded {
    int64_t chunk;
    std::string bytes;
  };
  std::vector<Recoded> recoded(cover.size());
  TE_RETURN_IF_ERROR(ForChunks(cover.size(), executor, [&](int64_t i, char* scratch) -> Status {
    const Overlap part = cover[i];
    const View values = View::Dense(type_, scratch, part.box.shape);
    if (!writer.overwrites || part.in_slice.shape != part.box.shape) {
      TE_RETURN_IF_ERROR(Decode(part.chunk, part.box, values));
    }
    WriteView(
        part.Within(values),
        View::Dense(type_, value, value_shape).BroadcastTo(slice.dense_shape).Crop(part.in_slice),
        writer);
    recoded[i].chunk = part.chunk;
    TE_ASSIGN_OR_RETURN(recoded[i].bytes, coder_.Recode(part.chunk, OperandsOf(part.box, values)));
    return {};
  }));

  // The other chunks keep their bytes and checks, and the digest changes only by the new chunks. So
  // damage that was there stays detectable.
  const int64_t chunks = stream_.grid().size();
  const bool all_new = cover.size() == chunks && writer.overwrites &&
                       NumElements(slice.dense_shape) == NumElements(shape());
  StreamParts parts = {stream_.header().bytes, all_new ? 0 : stream_.digest(), Dims(chunks)};
  auto next = recoded.begin();
  for (int64_t chunk = 0; chunk < chunks; ++chunk) {
    TE_ASSIGN_OR_RETURN(StoredChunk stored, stream_.Chunk(chunk));
    if (next != recoded.end() && next->chunk == chunk) {
      if (!all_new) parts.digest -= DigestTerm(chunk, stored.check);
      const Bytes bytes = AsBytes(next++->bytes);
      stored = {bytes, CheckOf(bytes)};
      parts.digest += DigestTerm(chunk, stored.check);
    }
    parts.chunk_sizes[chunk] = stored.bytes.size();
    parts.checks.push_back(stored.check);
    parts.AddRun(stored.bytes);
  }
  parts.Write(allocate, executor);
  return {};
}

}  // namespace tf_entropy
