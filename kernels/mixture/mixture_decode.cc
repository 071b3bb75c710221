// A range decoder learns a count, and must search for the bin that holds it, one value after
// another. So each chunk has several decoders, its lanes, and one vector search serves a value of
// each.

#include <algorithm>
#include <memory>

#include "kernels/base/platform.h"
#include "kernels/coders/interval_coder.h"
#include "kernels/mixture/mixture_stream.h"
#include "kernels/stepwise/envelope.h"
#include "kernels/stream/stream.h"
#include "kernels/tensor/broadcast.h"

namespace tf_entropy {
namespace {

constexpr int kMostLanesToGuess = 8;

struct ChunkToDecode {
  int64_t item;
  int64_t begin, end;  // Among the values of the whole batch.
  Span<const Bytes> codes;
};

Status AboutItem(const Status& status, int64_t item, int64_t items) {
  return AboutStream(status, item, {&items, 1});
}

Status OtherModel() {
  return DataLoss("was written with other parameters; scale, loc, weights, step, where and the ",
                  "range of scales must equal the encoder's bit for bit");
}

uint32_t TakeUniform(IntervalDecoder& coder, uint32_t total) {
  const uint32_t number = coder.Peek(total);
  coder.Take(number, 1);
  return number;
}

TE_NOINLINE uint32_t TakeDistance(IntervalDecoder& coder) {
  const uint32_t leading_bit = 1u << TakeUniform(coder, kDistanceLengths);
  return leading_bit + TakeUniform(coder, leading_bit) - 1;
}

bool Holds(const MixtureBins& bins, int begin, const int32_t* targets, int size) {
  for (int lane = 0, i = begin; lane < size; ++lane, ++i) {
    if (targets[lane] < bins.start[i] || targets[lane] >= bins.end[i]) return false;
  }
  return true;
}

// Decodes the block that `reader` holds, and leaves the start of each interval in `starts`.
TE_NOINLINE void TakeBlock(const MixtureReader& reader, Span<IntervalDecoder> coders,
                           Span<int32_t> values, int32_t* starts) {
  // Few lanes leave a search's vectors mostly empty. But they go with low rates, where the
  // likeliest value is nearly always the right one.
  const bool guesses = coders.size() <= kMostLanesToGuess;
  MixtureBins guessed, found;
  if (guesses) reader.FindValues(reader.block().guess, guessed);

  int32_t targets[kMaxMixtureLanes] = {};
  for (int lane = 0; lane < coders.size(); ++lane) targets[lane] = coders[lane].Peek(kMixtureTotal);
  for (int begin = 0; begin < values.size(); begin += coders.size()) {
    const int lanes = std::min(coders.size(), values.size() - begin);
    const bool right = guesses && Holds(guessed, begin, targets, lanes);
    if (!right) reader.FindCounts(targets, begin, lanes, found);
    const MixtureBins& bins = right ? guessed : found;
    for (int lane = 0, i = begin; lane < lanes; ++lane, ++i) {
      const uint32_t start = starts[i] = bins.start[i], end = bins.end[i];
      uint32_t value = reader.block().first_value[i] + bins.bin[i];
      coders[lane].Take(start, end - start);
      if (TE_UNLIKELY(start == 0 || end == kMixtureTotal)) {
        const uint32_t distance = TakeDistance(coders[lane]);
        value += start == 0 ? -distance : distance;
      }
      values[i] = static_cast<int32_t>(value);
      // Here, the slow division overlaps the next lane's work.
      targets[lane] = coders[lane].Peek(kMixtureTotal);
    }
  }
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
    if (coded.count > 0)
      TakeBlock(reader, coders, {coded.all() ? out : taken, coded.count}, starts);
    if (!coded.all()) coded.Spread(taken, out);
    if (coders.front().PastEnd()) return OtherModel();
    check.Add({out, size}, {starts, coded.count});
  }
  for (const IntervalDecoder& coder : coders) {
    if (!coder.AtEnd()) return OtherModel();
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
                                 const PartialShape& item_shape, int64_t max_elements) {
  TE_ASSIGN_OR_RETURN(const Dims model_shape, MixtureShape(model));
  MixtureBatch batch;
  for (int64_t item = 0; item < data.size(); ++item) {
    Result<MixtureStream> stream = ReadMixtureStream(model.kind, data[item]);
    TE_RETURN_IF_ERROR(AboutItem(stream.status(), item, data.size()));
    const Dims& shape = batch.streams.emplace_back(std::move(*stream)).shape;
    TE_RETURN_IF_ERROR(CheckStreamShape(shape, item_shape));
    if (shape != batch.streams.front().shape) {
      return InvalidArgument("data[", item, "] has shape ", FormatDims(shape), ", but data[0] has ",
                             FormatDims(batch.streams.front().shape), "; decompress them apart");
    }
  }
  batch.shape =
      data.empty() ? ItemShapeOfEmptyBatch(model_shape, item_shape) : batch.streams.front().shape;
  batch.shape.insert(batch.shape.begin(), data.size());
  TE_ASSIGN_OR_RETURN(const int64_t count, CheckedNumElements(batch.shape, "the shape of data"));
  if (count > max_elements) {
    return InvalidArgument("data holds ", count, " values, but max_elements is ", max_elements);
  }
  Dims shape = batch.shape;
  shape.push_back(model_shape.back());
  TE_RETURN_IF_ERROR(CheckedNumElements(shape, "the shape of data with its components").status());
  TE_RETURN_IF_ERROR(CheckBroadcast(
      model_shape, model.step ? "scale, loc, weights and step" : "scale, loc and weights", shape,
      "data with its components"));
  // The shape of an empty batch is a guess.
  if (model.where && !data.empty()) {
    TE_RETURN_IF_ERROR(CheckBroadcast(model.where->shape, "where", batch.shape, "data"));
  }
  return batch;
}

Status DecodeMixture(const MixtureBatch& batch, const MixtureModel& model, Span<int32_t> values,
                     const Executor& executor) {
  TE_ASSIGN_OR_RETURN(const Dims shape, MixtureShape(model, batch.shape));
  const int64_t items = batch.streams.size();
  const int64_t count = NumElements(Span<const int64_t>(batch.shape).subspan(1));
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
    return of_stream ? AboutItem(check.status(), chunks[i].item, items) : check.status();
  }));

  const ChunkCheck* next = checks.data();
  for (int64_t item = 0; item < items; ++item) {
    const MixtureStream& stream = batch.streams[item];
    if (ContentCheck({next, stream.layout.Chunks(count)}) != stream.content_check) {
      return AboutItem(OtherModel(), item, items);
    }
    next += stream.layout.Chunks(count);
  }
  return {};
}

}  // namespace tf_entropy
