#include "kernels/formats/stream.h"

#include <algorithm>
#include <numeric>

#include "kernels/formats/v1/chunk.h"
#include "kernels/models/fit_tables.h"

namespace tf_entropy {
namespace {

Status AboutItem(const Status& status, const char* name, int64_t item, const Dims& batch_shape) {
  if (status.ok() || batch_shape.empty()) return status;
  return {status.code(), Concat(name, FormatPlace(item, batch_shape), ": ", status.message())};
}

Status ForItems(const Batch& batch, const char* name, const Executor& executor,
                const std::function<Status(int64_t)>& task) {
  const int64_t items = NumElements(batch.shape());
  const int64_t tasks = 1 + (NumElements(batch.all_values().shape) + 512 * items) / (1 << 16);
  return executor.TryRanges(items, items / tasks, [&](int64_t begin, int64_t end, int) -> Status {
    for (int64_t item = begin; item < end; ++item) {
      TE_RETURN_IF_ERROR(AboutItem(task(item), name, item, batch.shape()));
    }
    return {};
  });
}

Status EncodeStream(const View& values, const OptionalView& indexes,
                    std::shared_ptr<const TableSet> tables, const Dims& requested_chunk_shape,
                    const std::function<char*(int64_t)>& allocate, const Executor& executor) {
  TE_ASSIGN_OR_RETURN(Dims chunk_shape, ResolveChunkShape(values.shape, requested_chunk_shape));
  const ChunkGrid grid(values.shape, std::move(chunk_shape));
  const bool carry_tables = tables == nullptr;
  if (carry_tables) {
    TE_ASSIGN_OR_RETURN(const std::string fitted, FitTables(values, indexes, executor));
    TE_ASSIGN_OR_RETURN(tables, TableSet::Parse(AsBytes(fitted)));
  }
  const std::string header = WriteHeader(values.type, grid, *tables, carry_tables);
  const int64_t grain = grid.ChunksPerTask();
  std::vector<std::string> runs((grid.size() + grain - 1) / grain);
  std::vector<int64_t> ends(grid.size());
  TE_RETURN_IF_ERROR(executor.TryRanges(grid.size(), grain, [&](int64_t begin, int64_t end, int) {
    std::string& run = runs[begin / grain];
    for (int64_t number = begin; number < end; ++number) {
      const Box box = grid.Chunk(number);
      const int64_t before = run.size();
      TE_RETURN_IF_ERROR(EncodeChunk({HeaderChecksum(AsBytes(header)), number}, *tables,
                                     values.Crop(box), Crop(indexes, box), run));
      ends[number] = run.size() - before;
    }
    return Status();
  }));
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  std::vector<Bytes> pieces(runs.size());
  std::transform(runs.begin(), runs.end(), pieces.begin(), AsBytes);
  const StreamWriter writer(AsBytes(header), ends, std::move(pieces));
  writer.WriteTo(allocate(writer.size()), executor);
  return {};
}

Status DecodeStream(const StreamReader& stream, std::shared_ptr<const TableSet> tables,
                    const OptionalView& indexes, const View& values, const Executor& executor) {
  TE_ASSIGN_OR_RETURN(tables, stream.Tables(std::move(tables)));
  const ChunkGrid& grid = stream.grid();
  return executor.TryRanges(
      grid.size(), grid.ChunksPerTask(), [&](int64_t begin, int64_t end, int) {
        for (int64_t number = begin; number < end; ++number) {
          const Box box = grid.Chunk(number);
          TE_ASSIGN_OR_RETURN(const Bytes chunk, stream.Chunk(number));
          TE_RETURN_IF_ERROR(DecodeChunk({HeaderChecksum(stream.header()), number}, *tables, chunk,
                                         Crop(indexes, box), values.Crop(box)));
        }
        return Status();
      });
}

Status CheckItemShape(const Dims& shape, const Dims& first, const DecodeRequest& request) {
  TE_RETURN_IF_ERROR(CheckStreamShape(shape, request.item_shape));
  if (request.ragged && shape.empty()) {
    return InvalidArgument("the stream holds a scalar, which cannot be a ragged row");
  }
  const int free_axes = request.ragged;
  if (std::equal(shape.begin() + free_axes, shape.end(), first.begin() + free_axes, first.end())) {
    return {};
  }
  return InvalidArgument("the stream has shape ", FormatDims(shape), ", but the batch's first has ",
                         FormatDims(first),
                         "; only with ragged=True may they differ, and only in the first axis");
}

// With no stream to ask, the lowest rank of an item that `indexes` could broadcast to.
int64_t LowestItemRank(const Dims& batch_shape, const Dims& indexes, bool ragged) {
  // Ragged indexes have no rows here, and dense ones lack the ragged axis.
  if (ragged) return indexes.size() + (indexes.empty() || indexes[0] != 0);
  Dims outer = indexes;
  while (!CheckIndexesShape(outer, batch_shape).ok()) outer.pop_back();
  return indexes.size() - outer.size();
}

Dims ItemShapeOfEmptyBatch(const Dims& batch_shape, const DecodeRequest& request) {
  const Dims indexes = request.indexes_shape.value_or(Dims());
  Dims shape = request.item_shape.value_or(
      Dims(LowestItemRank(batch_shape, indexes, request.ragged), kUnknownDim));
  for (size_t back = 1; back <= shape.size(); ++back) {
    int64_t& size = shape[shape.size() - back];
    if (size == kUnknownDim) size = back <= indexes.size() ? indexes[indexes.size() - back] : 0;
  }
  return shape;
}

}  // namespace

Result<Batch> Batch::Make(View values, const OptionalView& indexes, Dims shape) {
  Batch batch;
  if (indexes) {
    TE_ASSIGN_OR_RETURN(batch.indexes_, indexes->BroadcastTo(values.shape, "indexes", "values"));
  }
  batch.values_ = std::move(values);
  batch.shape_ = std::move(shape);
  return batch;
}

Result<Batch> Batch::Dense(View values, const OptionalView& indexes, int64_t batch_dims) {
  TE_ASSIGN_OR_RETURN(Dims shape, BatchShape(values.shape, batch_dims));
  return Make(std::move(values), indexes, std::move(shape));
}

Result<Batch> Batch::Ragged(View values, const OptionalView& indexes,
                            Span<const int64_t> row_splits) {
  if (values.shape.empty()) return InvalidArgument("ragged values cannot be a scalar");
  TE_RETURN_IF_ERROR(CheckRowSplits(row_splits, values.shape[0]));
  TE_ASSIGN_OR_RETURN(Batch batch, Make(std::move(values), indexes, {row_splits.size() - 1}));
  batch.row_splits_ = row_splits;
  return batch;
}

OptionalView Batch::Indexes(int64_t item) const {
  return indexes_ ? OptionalView(ItemOf(*indexes_, item)) : std::nullopt;
}

View Batch::ItemOf(const View& view, int64_t item) const {
  if (row_splits_.empty()) return view.Item(shape_.size(), item);
  Box rows{Dims(view.shape.size()), view.shape};
  rows.origin[0] = row_splits_[item];
  rows.shape[0] = row_splits_[item + 1] - row_splits_[item];
  return view.Crop(rows);
}

Result<Dims> BatchShape(const Dims& values, int64_t batch_dims) {
  if (batch_dims < 0 || batch_dims > static_cast<int64_t>(values.size())) {
    return InvalidArgument("batch_dims is ", batch_dims, ", but values has shape ",
                           FormatDims(values));
  }
  return Dims(values.begin(), values.begin() + batch_dims);
}

Status EncodeBatch(const Batch& batch, std::shared_ptr<const TableSet> tables,
                   const Dims& chunk_shape, const StreamAllocator& allocate,
                   const Executor& executor) {
  // An empty tensor may have sizes that no decoder could allocate.
  TE_RETURN_IF_ERROR(CheckedNumElements(batch.all_values().shape, "the shape of values").status());
  return ForItems(batch, "item ", executor, [&](int64_t item) {
    const auto allocate_item = [&](int64_t size) { return allocate(item, size); };
    return EncodeStream(batch.Values(item), batch.Indexes(item), tables, chunk_shape, allocate_item,
                        executor);
  });
}

Result<StreamBatch> StreamBatch::Open(Span<const Bytes> streams, Dims shape) {
  StreamBatch batch{std::move(shape), {}};
  batch.items.reserve(streams.size());
  for (int64_t item = 0; item < streams.size(); ++item) {
    Result<StreamReader> stream = StreamReader::Open(streams[item]);
    TE_RETURN_IF_ERROR(AboutItem(stream.status(), "data", item, batch.shape));
    batch.items.push_back(std::move(*stream));
  }
  return batch;
}

Status CheckStreamShape(const Dims& shape, const PartialShape& wanted) {
  const auto fits = [](int64_t size, int64_t asked) {
    return asked == size || asked == kUnknownDim;
  };
  if (!wanted || std::equal(shape.begin(), shape.end(), wanted->begin(), wanted->end(), fits)) {
    return {};
  }
  return InvalidArgument("shape is ", FormatDims(*wanted), ", but the stream has shape ",
                         FormatDims(shape));
}

Result<DecodedLayout> PlanDecode(const StreamBatch& streams, const DecodeRequest& request) {
  if (request.max_elements < 0) return InvalidArgument("max_elements cannot be negative");
  if (request.ragged && streams.shape.size() != 1) {
    return InvalidArgument("with ragged=True data must be a vector, but it has shape ",
                           FormatDims(streams.shape));
  }
  const Dims first = streams.items.empty() ? ItemShapeOfEmptyBatch(streams.shape, request)
                                           : streams.items[0].grid().shape();
  DecodedLayout layout{request.ragged ? Dims() : streams.shape, Dims(request.ragged, 0)};
  int64_t allowed = request.max_elements;
  for (size_t item = 0; item < streams.items.size(); ++item) {
    const Dims& shape = streams.items[item].grid().shape();
    TE_RETURN_IF_ERROR(
        AboutItem(CheckItemShape(shape, first, request), "data", item, streams.shape));
    allowed -= NumElements(shape);
    int64_t rows = 0;
    if (allowed < 0 ||
        (request.ragged && __builtin_add_overflow(layout.row_splits.back(), shape[0], &rows))) {
      return InvalidArgument("data holds more than max_elements (", request.max_elements,
                             ") values, with a stream of shape ", FormatDims(shape));
    }
    if (request.ragged) layout.row_splits.push_back(rows);
  }
  layout.shape.insert(layout.shape.end(), first.begin(), first.end());
  if (request.ragged) {
    if (first.empty()) return InvalidArgument("with ragged=True, shape needs at least one axis");
    layout.shape[0] = layout.row_splits.back();
  }
  return layout;
}

Status DecodeBatch(const StreamBatch& streams, std::shared_ptr<const TableSet> tables,
                   const Batch& output, const Executor& executor) {
  return ForItems(output, "data", executor, [&](int64_t item) {
    return DecodeStream(streams.items[item], tables, output.Indexes(item), output.Values(item),
                        executor);
  });
}

}  // namespace tf_entropy
