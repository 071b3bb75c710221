#include "kernels/formats/random_access.h"

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "kernels/base/byte_io.h"
#include "kernels/formats/chunk_cover.h"
#include "kernels/formats/v1/chunk.h"

namespace tf_entropy {
namespace {

// Look-ups are short, so their tasks are small enough for a thread that wakes late to get a share.
constexpr int64_t kTaskValues = 1 << 13;

// The header, which an update keeps, names a type that every value fits.
Status CheckFits(const View& values, DType type) {
  if (values.type == type) return {};
  const auto [low, high] = VisitInteger(type, [](auto zero) {
    using Limits = std::numeric_limits<decltype(zero)>;
    return std::pair<int64_t, int64_t>(Limits::min(), std::min<uint64_t>(Limits::max(), INT32_MAX));
  });
  ValueReader reader(values);
  for (int64_t begin = 0; begin < reader.size(); begin += kBlockSize) {
    const int count = std::min<int64_t>(kBlockSize, reader.size() - begin);
    TE_ASSIGN_OR_RETURN(const int32_t* block, reader.Read(begin, count));
    for (const int32_t value : Span<const int32_t>(block, count)) {
      if (value >= low && value <= high) continue;
      return InvalidArgument("value would store ", value, ", but the stream was encoded from ",
                             NameOf(type), "; encode a wider type to make room for it");
    }
  }
  return {};
}

// The rows of a gather, grouped by the band of chunks that holds them.
struct RowGroups {
  struct Pick {
    int64_t row, position;
  };

  template <typename Row>
  static Result<RowGroups> Make(const Row* first, const Dims& rows_shape, const ChunkGrid& grid) {
    const Span<const Row> rows(first, NumElements(rows_shape));
    const int64_t size = grid.shape()[0], height = grid.chunk_shape()[0];
    RowGroups groups;
    groups.picks.reserve(rows.size());
    for (int64_t i = 0; i < rows.size(); ++i) {
      const int64_t row = rows[i];
      if (row < 0 || row >= size) {
        return InvalidArgument("rows", FormatPlace(i, rows_shape), " is ", rows[i],
                               ", which is out of range for ", size, " rows");
      }
      groups.picks.push_back({row, i});
    }
    std::sort(groups.picks.begin(), groups.picks.end(),
              [](const Pick& a, const Pick& b) { return a.row < b.row; });
    int64_t band_end = 0;
    for (int64_t i = 0; i < rows.size(); ++i) {
      if (groups.picks[i].row < band_end) continue;
      const int64_t band_begin = groups.picks[i].row / height * height;
      band_end = band_begin + std::min(height, size - band_begin);
      groups.starts.push_back(i);
      groups.decoded_rows += band_end - band_begin;
    }
    groups.starts.push_back(rows.size());
    return groups;
  }

  int64_t size() const { return starts.size() - 1; }
  Span<const Pick> operator[](int64_t i) const {
    return {picks.data() + starts[i], starts[i + 1] - starts[i]};
  }

  std::vector<Pick> picks;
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

Result<CompressedTensor> CompressedTensor::Open(Bytes stream,
                                                std::shared_ptr<const TableSet> tables,
                                                const OptionalView& indexes, DType type,
                                                int64_t max_elements) {
  TE_ASSIGN_OR_RETURN(StreamReader reader, StreamReader::Open(stream));
  CompressedTensor tensor(std::move(reader));
  TE_ASSIGN_OR_RETURN(tensor.tables_, tensor.stream_.Tables(std::move(tables)));
  if (indexes) {
    TE_ASSIGN_OR_RETURN(tensor.indexes_, indexes->BroadcastTo(tensor.shape(), "indexes", "values"));
  }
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
  // Not initialized, so pages that no task has a use for are never touched.
  std::vector<std::unique_ptr<int64_t[]>> scratch(executor.workers());
  const int64_t grain = std::clamp<int64_t>(kTaskValues / values, 1, 64);
  return executor.TryRanges(count, grain, [&](int64_t begin, int64_t end, int worker) -> Status {
    if (!scratch[worker]) scratch[worker].reset(new int64_t[values / (8 / SizeOf(type_)) + 1]);
    for (int64_t i = begin; i < end; ++i) {
      TE_RETURN_IF_ERROR(task(i, reinterpret_cast<char*>(scratch[worker].get())));
    }
    return {};
  });
}

Status CompressedTensor::Decode(int64_t chunk, const Box& box, const View& values) const {
  TE_ASSIGN_OR_RETURN(const Bytes bytes, stream_.Chunk(chunk));
  return DecodeChunk({HeaderChecksum(stream_.header()), chunk}, *tables_, bytes,
                     Crop(indexes_, box), values);
}

Status CompressedTensor::Encode(int64_t chunk, const Box& box, const View& values,
                                std::string& out) const {
  TE_RETURN_IF_ERROR(CheckFits(values, stream_.type()));
  return EncodeChunk({HeaderChecksum(stream_.header()), chunk}, *tables_, values,
                     Crop(indexes_, box), out);
}

Status CompressedTensor::Read(const ResolvedSlice& slice, const Allocator& allocate,
                              const Executor& executor) const {
  const ChunkCover cover(stream_.grid(), slice);
  TE_RETURN_IF_ERROR(CheckCount(cover.values()));
  TE_ASSIGN_OR_RETURN(void* const output, allocate(slice.output_shape));
  const Writer copy = Overwriting(SizeOf(type_));
  return ForChunks(cover.size(), executor, [&](int64_t i, char* scratch) -> Status {
    const Overlap part = cover[i];
    const View target = View::Dense(type_, output, slice.dense_shape).Crop(part.in_slice);
    if (slice.has_unit_strides && target.shape == part.box.shape) {
      return Decode(part.chunk, part.box, target);
    }
    const View chunk = View::Dense(type_, scratch, part.box.shape);
    TE_RETURN_IF_ERROR(Decode(part.chunk, part.box, chunk));
    WriteView(target, part.Within(chunk), copy);
    return {};
  });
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
  const int64_t picked = groups.picks.size();
  if (count == 0) return allocate(gathered_shape).status();
  TE_RETURN_IF_ERROR(CheckCount(std::max(count, count / picked * groups.decoded_rows)));
  TE_ASSIGN_OR_RETURN(void* const output, allocate(gathered_shape));

  Dims flat_shape = shape();
  flat_shape[0] = picked;
  const View all = View::Dense(type_, output, flat_shape);
  const Writer copy = Overwriting(SizeOf(type_));
  const int64_t per_band = grid.size() / grid.counts()[0];
  return ForChunks(groups.size() * per_band, executor, [&](int64_t i, char* scratch) -> Status {
    const Span<const RowGroups::Pick> picks = groups[i / per_band];
    const int64_t chunk = picks[0].row / grid.chunk_shape()[0] * per_band + i % per_band;
    Box box = grid.Chunk(chunk);
    Box target = box;
    target.shape[0] = 1;
    if (box.shape[0] == 1 && picks.size() == 1) {
      target.origin[0] = picks[0].position;
      return Decode(chunk, box, all.Crop(target));
    }
    const View values = View::Dense(type_, scratch, box.shape);
    TE_RETURN_IF_ERROR(Decode(chunk, box, values));
    Box source{Dims(box.shape.size()), target.shape};
    for (const RowGroups::Pick pick : picks) {
      source.origin[0] = pick.row - box.origin[0];
      target.origin[0] = pick.position;
      WriteView(all.Crop(target), values.Crop(source), copy);
    }
    return {};
  });
}

Status CompressedTensor::Update(const ResolvedSlice& slice, const void* value,
                                const Dims& value_shape, const Writer& writer,
                                const std::function<char*(int64_t)>& allocate,
                                const Executor& executor) const {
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
    return Encode(part.chunk, part.box, values, recoded[i].bytes);
  }));

  // The other chunks keep their bytes and checksums, so any damage in them stays detectable.
  std::vector<int64_t> ends(stream_.grid().size());
  std::vector<Bytes> runs;
  auto next = recoded.begin();
  int64_t end = 0;
  for (int64_t chunk = 0; chunk < static_cast<int64_t>(ends.size()); ++chunk) {
    TE_ASSIGN_OR_RETURN(Bytes bytes, stream_.Chunk(chunk));
    if (next != recoded.end() && next->chunk == chunk) bytes = AsBytes(next++->bytes);
    ends[chunk] = end += bytes.size();
    if (!runs.empty() && runs.back().end() == bytes.begin()) {
      runs.back() = {runs.back().data(), runs.back().size() + bytes.size()};
    } else {
      runs.push_back(bytes);
    }
  }
  const StreamWriter layout(stream_.header(), ends, std::move(runs));
  layout.WriteTo(allocate(layout.size()), executor);
  return {};
}

}  // namespace tf_entropy
