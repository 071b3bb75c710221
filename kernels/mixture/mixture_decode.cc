// A range decoder learns a count, and must search for the bin that holds it, one value after
// another. So each chunk has several decoders, its lanes, and one vector search serves a value of
// each.

#include <algorithm>
#include <memory>

#include "kernels/mixture/block_coder.h"
#include "kernels/mixture/mixture_stream.h"
#include "kernels/stream/envelope.h"
#include "kernels/stream/stream.h"

namespace tf_entropy {
namespace {

struct ChunkToDecode {
  int64_t item;
  int64_t begin, end;  // Among the values of the whole batch.
  Span<const Bytes> codes;
};

Status AboutItem(const Status& status, int64_t item, int64_t items, bool batched) {
  return AboutStream(status, item, {&items, batched});
}

// Errors of the stream, unlike those of the parameters, are DataLoss.
Result<ChunkCheck> DecodeChunk(const ChunkToDecode& chunk, MixtureReader& reader,
                               Span<int32_t> values) {
  std::vector<IntervalDecoder> coders(chunk.codes.begin(), chunk.codes.end());
  ChunkCheck check;
  int32_t taken[kMixtureBlockSize], starts[kMixtureBlockSize];
  for (int64_t begin = chunk.begin; begin < chunk.end; begin += kMixtureBlockSize) {
    const int size = std::min<int64_t>(kMixtureBlockSize, chunk.end - begin);
    TE_RETURN_IF_ERROR(reader.Load(begin, size));
    const CodedPositions& coded = reader.coded();
    int32_t* const out = &values[begin];
    TakeCodes(reader, coders, coded.all() ? out : taken, starts);
    if (!coded.all()) coded.Spread(taken, out);
    if (coders.front().PastEnd()) return OtherMixtures();
    check.Add(reader, out, starts);
  }
  for (const IntervalDecoder& coder : coders) {
    if (!coder.AtEnd()) return OtherMixtures();
  }
  return check;
}

// With no stream to tell, an item has the sizes that the caller or else the parameters give.
Dims ItemShapeOfEmptyBatch(const Dims& model_shape, const PartialShape& wanted) {
  const Dims given(model_shape.begin(), model_shape.end() - 1);
  if (!wanted) return Dims(given.begin() + (!given.empty() && given.front() <= 1), given.end());
  Dims shape = *wanted;
  for (size_t back = 1; back <= shape.size(); ++back) {
    int64_t& size = shape[shape.size() - back];
    if (size == kUnknownDim) size = back <= given.size() ? given[given.size() - back] : 0;
  }
  return shape;
}

}  // namespace

Result<MixtureBatch> OpenMixture(Span<const Bytes> data, const MixtureModel& model,
                                 const PartialShape& item_shape, int64_t max_elements,
                                 bool batched) {
  TE_ASSIGN_OR_RETURN(const Dims model_shape, MixtureShape(model));
  MixtureBatch batch = {{}, {}, batched};
  for (int64_t item = 0; item < data.size(); ++item) {
    Result<MixtureStream> stream = ReadMixtureStream(model.kind, data[item]);
    TE_RETURN_IF_ERROR(AboutItem(stream.status(), item, data.size(), batched));
    const Dims& shape = batch.streams.emplace_back(std::move(*stream)).shape;
    TE_RETURN_IF_ERROR(CheckStreamShape(shape, item_shape));
    if (shape != batch.streams.front().shape) {
      return InvalidArgument("data[", item, "] has shape ", FormatDims(shape), ", but data[0] has ",
                             FormatDims(batch.streams.front().shape), "; decompress them apart");
    }
  }
  batch.shape =
      data.empty() ? ItemShapeOfEmptyBatch(model_shape, item_shape) : batch.streams.front().shape;
  if (batched) batch.shape.insert(batch.shape.begin(), data.size());
  TE_ASSIGN_OR_RETURN(const int64_t count, CheckedNumElements(batch.shape, "the shape of data"));
  if (count > max_elements) {
    return InvalidArgument("data holds ", count, " values, but max_elements is ", max_elements);
  }
  TE_RETURN_IF_ERROR(CheckShapeToDecode(batch.shape, model, "data"));
  return batch;
}

Status DecodeMixture(const MixtureBatch& batch, const MixtureModel& model, Span<int32_t> values,
                     const Executor& executor) {
  TE_ASSIGN_OR_RETURN(const Dims shape, MixtureShape(model, batch.shape));
  const int64_t items = batch.streams.size();
  const int64_t count = NumElements(Span<const int64_t>(batch.shape).subspan(batch.batched));
  std::vector<ChunkToDecode> chunks;
  for (int64_t item = 0; item < items; ++item) {
    const MixtureStream& stream = batch.streams[item];
    const auto [chunk_size, lanes] = stream.layout;
    for (int64_t i = 0; i < stream.layout.Chunks(count); ++i) {
      const int64_t begin = item * count + i * chunk_size;
      const int64_t size = std::min(chunk_size, count - i * chunk_size);
      chunks.push_back({item, begin, begin + size, {&stream.codes[i * lanes], lanes}});
    }
  }

  std::vector<std::unique_ptr<MixtureReader>> readers(executor.workers());
  std::vector<ChunkCheck> checks(chunks.size());
  TE_RETURN_IF_ERROR(executor.TryEach(chunks.size(), [&](int64_t i, int worker) {
    if (!readers[worker]) readers[worker] = std::make_unique<MixtureReader>(model, shape);
    const Result<ChunkCheck> check = DecodeChunk(chunks[i], *readers[worker], values);
    if (check.ok()) checks[i] = *check;
    const bool of_stream = check.status().code() == Status::kDataLoss;
    return of_stream ? AboutItem(check.status(), chunks[i].item, items, batch.batched)
                     : check.status();
  }));

  const ChunkCheck* next = checks.data();
  for (int64_t item = 0; item < items; ++item) {
    const MixtureStream& stream = batch.streams[item];
    if (ContentCheck({next, stream.layout.Chunks(count)}, stream.checks_steps) !=
        stream.content_check) {
      return AboutItem(OtherMixtures(), item, items, batch.batched);
    }
    next += stream.layout.Chunks(count);
  }
  return {};
}

}  // namespace tf_entropy
