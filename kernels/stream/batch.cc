#include "kernels/stream/batch.h"

#include <algorithm>

#include "kernels/base/cpu.h"
#include "kernels/stream/bare.h"
#include "kernels/tensor/broadcast.h"

namespace tf_entropy {
namespace {

Status AboutItem(const Status& status, const char* name, int64_t item, const Dims& batch_shape) {
  if (status.ok() || batch_shape.empty()) return status;
  return status.Reworded(Concat(name, FormatPlace(item, batch_shape), ": ", status.message()));
}

// Each thread calls start() for a task, and then task(number, operands) for each of its items.
template <typename Start>
Status ForItems(const Batch& batch, const Operands& all, const char* name, const Executor& executor,
                Start start) {
  // An item's framing takes about as long as this many values.
  constexpr int64_t kValuesPerItem = 128, kValuesPerTask = 1 << 17;
  const ScopedIeeeArithmetic ieee;
  if (batch.shape().empty()) return start()(0, all);
  const int64_t items = NumElements(batch.shape());
  const int64_t tasks = 1 + (all.values.size() + kValuesPerItem * items) / kValuesPerTask;
  return executor.TryRanges(items, items / tasks, [&](int64_t begin, int64_t end, int) -> Status {
    auto task = start();
    Operands item = all.Map([&](const View& view) { return batch.ItemView(view); });
    for (int64_t number = begin; number < end; ++number) {
      item.ForEachPair(all, [&](View& own, const View& whole) { batch.Move(own, whole, number); });
      if (const Status status = task(number, item); !status.ok())
        return AboutItem(status, name, number, batch.shape());
    }
    return {};
  });
}

Status CheckItemShape(const Dims& shape, const Dims& first, const BatchRequest& request) {
  TE_RETURN_IF_ERROR(CheckStreamShape(shape, request.item_shape));
  if (request.ragged && shape.empty()) {
    return InvalidArgument("the stream holds a scalar, which cannot be a ragged row");
  }
  const int free_axes = request.ragged;
  if (std::equal(shape.begin() + free_axes, shape.end(), first.begin() + free_axes, first.end()))
    return {};
  return InvalidArgument("the stream has shape ", FormatDims(shape), ", but the batch's first has ",
                         FormatDims(first))
      .Because(Status::kItemShapesDiffer);
}

// With no stream to ask, the lowest rank of an item that the parameters could broadcast to.
int64_t LowestItemRank(const Dims& batch_shape, const Dims& parameters, bool ragged) {
  // Ragged indexes have no rows here, and dense ones lack the ragged axis.
  if (ragged) return parameters.size() + (parameters.empty() || parameters[0] != 0);
  Dims outer = parameters;
  while (!CheckBroadcast(outer, "", batch_shape, "").ok()) outer.pop_back();
  return parameters.size() - outer.size();
}

Dims ItemShapeOfEmptyBatch(const Dims& batch_shape, const BatchRequest& request) {
  const Dims& parameters = request.parameters_shape;
  Dims shape = request.item_shape.value_or(
      Dims(LowestItemRank(batch_shape, parameters, request.ragged), kUnknownDim));
  for (size_t back = 1; back <= shape.size(); ++back) {
    int64_t& size = shape[shape.size() - back];
    if (size == kUnknownDim)
      size = back <= parameters.size() ? parameters[parameters.size() - back] : 0;
  }
  return shape;
}

Status TooManyValues(const BatchRequest& request, const Dims& item_shape) {
  return InvalidArgument("data holds more than max_elements (", request.max_elements,
                         ") values, with a stream of shape ", FormatDims(item_shape));
}

}  // namespace

Result<Batch> Batch::Dense(const Dims& values, int64_t batch_dims) {
  if (batch_dims < 0 || batch_dims > static_cast<int64_t>(values.size())) {
    return InvalidArgument("batch_dims is ", batch_dims, ", but values has shape ",
                           FormatDims(values));
  }
  Batch batch;
  batch.shape_.assign(values.begin(), values.begin() + batch_dims);
  return batch;
}

Result<Batch> Batch::Ragged(const Dims& values, Span<const int64_t> row_splits) {
  if (values.empty()) return InvalidArgument("ragged values cannot be a scalar");
  TE_RETURN_IF_ERROR(CheckRowSplits(row_splits, values[0]));
  Batch batch;
  batch.shape_ = {row_splits.size() - 1};
  batch.row_splits_ = row_splits;
  return batch;
}

View Batch::ItemView(const View& whole) const {
  const size_t outer = row_splits_.empty() ? shape_.size() : 0;
  return {whole.type, whole.data, Dims(whole.shape.begin() + outer, whole.shape.end()),
          Dims(whole.strides.begin() + outer, whole.strides.end())};
}

void Batch::Move(View& item, const View& whole, int64_t number) const {
  int64_t offset = 0;
  if (row_splits_.empty()) {
    for (size_t axis = shape_.size() - 1; axis > 0; number /= shape_[axis--])
      offset += number % shape_[axis] * whole.strides[axis];
  } else {
    item.shape[0] = row_splits_[number + 1] - row_splits_[number];
    number = row_splits_[number];
  }
  item.data = whole.data + (offset + number * whole.strides[0]) * SizeOf(whole.type);
}

Status EncodeBatch(const Batch& batch, const Operands& operands, const EncodeOptions& options,
                   const ItemAllocator& allocate, const Executor& executor) {
  TE_RETURN_IF_ERROR(CheckEncodeOptions(operands, options));
  TE_ASSIGN_OR_RETURN(const Operands all, operands.ForEncoding());
  const auto encode = [&] {
    return [&, encoder = ItemEncoder(all.values.type, options, executor)](
               int64_t number, const Operands& item) mutable {
      return encoder.Encode(item,
                            [&allocate, number](int64_t size) { return allocate(number, size); });
    };
  };
  return operands.ExplainEncoding(ForItems(batch, all, "item ", executor, encode));
}

Result<std::vector<DType>> EncodedTypes(Span<const Bytes> streams, const Dims& batch_shape) {
  std::vector<DType> types;
  std::vector<std::string_view> starts;
  for (int64_t item = 0; item < streams.size(); ++item) {
    const std::string_view start = AsText(streams[item]).substr(0, Header::kBytesUpToType);
    if (std::find(starts.begin(), starts.end(), start) != starts.end()) continue;
    const Result<Header> header = Header::Read(streams[item]);
    if (!header.ok()) return AboutItem(header.status(), "data", item, batch_shape);
    starts.push_back(start);
    if (std::find(types.begin(), types.end(), header->type) == types.end())
      types.push_back(header->type);
  }
  return types;
}

Result<std::vector<StreamReader>> OpenStreams(Span<const Bytes> streams, const Dims& batch_shape) {
  std::vector<StreamReader> readers;
  readers.reserve(streams.size());
  Recent<Header> headers;
  for (int64_t item = 0; item < streams.size(); ++item) {
    Result<StreamReader> stream = StreamReader::Open(streams[item], &headers);
    if (!stream.ok()) return AboutItem(stream.status(), "data", item, batch_shape);
    readers.push_back(std::move(*stream));
  }
  return readers;
}

Result<BatchDecoder> BatchDecoder::Open(std::vector<Bytes> streams, const Dims& batch_shape,
                                        const BatchRequest& request) {
  if (request.max_elements < 0) return InvalidArgument("max_elements cannot be negative");
  BatchDecoder decoder;
  decoder.streams_ = std::move(streams);
  decoder.bare_ = request.bare;
  decoder.batch_shape_ = batch_shape;
  TE_RETURN_IF_ERROR(request.bare ? decoder.PlanBare(request) : decoder.PlanStreams(request));
  return decoder;
}

Status BatchDecoder::PlanBare(const BatchRequest& request) {
  if (request.ragged)
    return InvalidArgument("bare strings cannot be ragged rows: they hold no length");
  const PartialShape& item = request.item_shape;
  if (!item || std::count(item->begin(), item->end(), kUnknownDim) > 0) {
    return InvalidArgument("shape must give every size of an item: a bare string holds none");
  }
  shape_ = batch_shape_;
  shape_.insert(shape_.end(), item->begin(), item->end());
  TE_ASSIGN_OR_RETURN(const int64_t count, CheckedNumElements(shape_, "shape"));
  return count <= request.max_elements ? Status() : TooManyValues(request, *item);
}

Status BatchDecoder::PlanStreams(const BatchRequest& request) {
  TE_ASSIGN_OR_RETURN(readers_, OpenStreams(streams_, batch_shape_));
  if (request.ragged && batch_shape_.size() != 1) {
    return InvalidArgument("for ragged rows data must be a vector, but it has shape ",
                           FormatDims(batch_shape_));
  }
  const Dims first =
      readers_.empty() ? ItemShapeOfEmptyBatch(batch_shape_, request) : readers_[0].grid().shape();
  if (request.ragged) row_splits_ = {0};
  int64_t allowed = request.max_elements;
  for (size_t item = 0; item < readers_.size(); ++item) {
    const Dims& shape = readers_[item].grid().shape();
    TE_RETURN_IF_ERROR(
        AboutItem(CheckItemShape(shape, first, request), "data", item, batch_shape_));
    allowed -= NumElements(shape);
    int64_t rows = 0;
    if (allowed < 0 || (request.ragged && AddOverflows(row_splits_.back(), shape[0], &rows))) {
      return TooManyValues(request, shape);
    }
    if (request.ragged) row_splits_.push_back(rows);
  }
  if (!request.ragged) shape_ = batch_shape_;
  shape_.insert(shape_.end(), first.begin(), first.end());
  if (request.ragged) {
    if (first.empty()) return InvalidArgument("for ragged rows, shape needs at least one axis");
    shape_[0] = row_splits_.back();
  }
  return {};
}

Status BatchDecoder::Decode(const DecodeOptions& options, const Operands& operands,
                            const Executor& executor) const {
  if (bare_) TE_RETURN_IF_ERROR(CheckBareTables(options.tables, operands));
  TE_ASSIGN_OR_RETURN(const Operands all, operands.ForDecoding());
  TE_ASSIGN_OR_RETURN(const Batch batch, row_splits_.empty()
                                             ? Batch::Dense(shape_, batch_shape_.size())
                                             : Batch::Ragged(shape_, row_splits_));
  // Many items would only push all else out of the cache.
  DecodeOptions shared = options;
  if (readers_.size() > CodebookCache::kMostEntries) shared.cache = nullptr;
  const auto decode = [&] {
    return
        [&, decoder = ItemDecoder(shared, executor)](int64_t number, const Operands& item) mutable {
          return bare_ ? DecodeBare(streams_[number], options.tables, item)
                       : decoder.Decode(readers_[number], item);
        };
  };
  return operands.ExplainDecoding(ForItems(batch, all, "data", executor, decode));
}

}  // namespace tf_entropy
