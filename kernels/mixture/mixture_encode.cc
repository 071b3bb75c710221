// Lanes make decoding quick but cost bytes, so a sample first estimates each item's size, and that
// picks its layout. Then the chunks of all items are coded side by side.

#include <algorithm>
#include <memory>

#include "kernels/base/byte_io.h"
#include "kernels/base/ieee_math.h"
#include "kernels/mixture/block_coder.h"
#include "kernels/mixture/mixture_stream.h"

namespace tf_entropy {
namespace {

struct EncodedChunk {
  int64_t begin, end;  // Among the values of the whole batch.
  int lanes;
  std::string code;
  std::vector<int64_t> lane_sizes;
  ChunkCheck check;
};

// From a sample of the `count` values at `begin`. Few values are not worth sampling.
Result<double> EstimateBytes(CodeFinder& finder, int64_t begin, int64_t count) {
  constexpr int kRun = 32;  // Short enough for a double to hold the run's probability.
  constexpr int kMostRuns = 64, kValuesPerSampledOne = 8;
  const int runs = std::min<int64_t>(count / (kValuesPerSampledOne * kRun), kMostRuns);
  double nats = 0;
  for (int run = 0; run < runs; ++run) {
    // Steps of the golden ratio spread evenly, and fall in with no period of the data.
    const double place = static_cast<uint32_t>(run * 0x9E3779B9u) * 0x1p-32;
    TE_RETURN_IF_ERROR(finder.Load(begin + static_cast<int64_t>(place * (count - kRun)), kRun));
    double probability = 1;
    for (int i = 0; i < finder.reader().coded().count; ++i) {
      probability *= finder.Code(i).count * (1.0 / kMixtureTotal);
    }
    nats -= ieee::Log(probability);
  }
  return runs == 0 ? 0.0 : nats / ieee::Log(256) * count / (runs * kRun);
}

Status EncodeChunk(CodeFinder& finder, EncodedChunk& chunk) {
  const int lanes = chunk.lanes;
  std::vector<IntervalEncoder> coders(lanes);
  const CodedPositions& coded = finder.reader().coded();
  int32_t spread[kMixtureBlockSize];
  for (int64_t begin = chunk.begin; begin < chunk.end; begin += kMixtureBlockSize) {
    TE_RETURN_IF_ERROR(finder.Load(begin, std::min<int64_t>(kMixtureBlockSize, chunk.end - begin)));
    const int count = coded.count;
    for (IntervalEncoder& coder : coders)
      coder.Reserve(MixtureCode::kMostIntervals * (count / lanes + 1));
    IntervalEncoder* const first = coders.data();
    for (int i = 0; i < count; ++i) finder.Code(i).PutTo(first[i & (lanes - 1)]);
    if (!coded.all()) coded.Spread(finder.values(), spread);
    chunk.check.Add(finder.reader(), coded.all() ? finder.values() : spread, finder.starts());
  }
  for (const IntervalEncoder& coder : coders)
    chunk.lane_sizes.push_back(coder.AppendTo(chunk.code));
  return {};
}

std::string Assemble(MixtureKind kind, const Dims& item_shape, MixtureLayout layout,
                     Span<const EncodedChunk> chunks) {
  std::vector<Bytes> codes;
  std::vector<ChunkCheck> checks;
  for (const EncodedChunk& chunk : chunks) {
    ByteReader lanes(AsBytes(chunk.code));
    for (int64_t size : chunk.lane_sizes) codes.push_back(lanes.Take(size));
    checks.push_back(chunk.check);
  }
  return WriteMixtureStream(kind, {item_shape, layout, std::move(codes), ContentCheck(checks)});
}

}  // namespace

Result<std::vector<std::string>> EncodeMixture(const View& y, const MixtureModel& model,
                                               const Executor& executor, bool batched) {
  TE_ASSIGN_OR_RETURN(const Dims shape, ShapeToEncode(y, model));
  if (batched && shape.size() < 2)
    return InvalidArgument("y is a scalar; its first axis must be the batch");
  const Dims item_shape(shape.begin() + batched, shape.end() - 1);
  const int64_t items = batched ? shape.front() : 1, count = NumElements(item_shape);
  if (items > kMaxMixtureStreams) {
    return InvalidArgument("y and the parameters broadcast to ", FormatDims(shape),
                           "; the limit is ", kMaxMixtureStreams, " batch items");
  }
  std::vector<std::unique_ptr<CodeFinder>> finders(executor.workers());
  const auto finder = [&](int worker) -> CodeFinder& {
    if (!finders[worker]) finders[worker] = std::make_unique<CodeFinder>(y, model, shape);
    return *finders[worker];
  };

  std::vector<MixtureLayout> layouts(items);
  TE_RETURN_IF_ERROR(executor.TryEach(items, [&](int64_t item, int worker) -> Status {
    TE_ASSIGN_OR_RETURN(const double bytes, EstimateBytes(finder(worker), item * count, count));
    layouts[item] = MixtureLayout::Choose(count, bytes);
    return {};
  }));

  std::vector<EncodedChunk> chunks;
  for (int64_t item = 0; item < items; ++item) {
    const auto [chunk_size, lanes] = layouts[item];
    for (int64_t begin = item * count, end = begin + count; begin < end; begin += chunk_size) {
      chunks.push_back({begin, std::min(begin + chunk_size, end), lanes, {}, {}, {}});
    }
  }
  TE_RETURN_IF_ERROR(executor.TryEach(chunks.size(), [&](int64_t i, int worker) {
    return EncodeChunk(finder(worker), chunks[i]);
  }));

  std::vector<std::string> streams;
  const EncodedChunk* next = chunks.data();
  for (const MixtureLayout& layout : layouts) {
    streams.push_back(Assemble(model.kind, item_shape, layout, {next, layout.Chunks(count)}));
    next += layout.Chunks(count);
  }
  return streams;
}

}  // namespace tf_entropy
