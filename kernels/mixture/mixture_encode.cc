// Lanes make decoding quick but cost bytes, so a sample first estimates each item's size, and that
// picks its layout. Then the chunks of all items are coded side by side.

#include <algorithm>
#include <memory>
#include <type_traits>

#include "kernels/base/byte_io.h"
#include "kernels/base/ieee_math.h"
#include "kernels/base/platform.h"
#include "kernels/coders/interval_coder.h"
#include "kernels/mixture/mixture_stream.h"
#include "kernels/tensor/broadcast.h"

namespace tf_entropy {
namespace {

struct EncodedChunk {
  int64_t begin, end;  // Among the values of the whole batch.
  int lanes;
  std::string code;
  std::vector<int64_t> lane_sizes;
  ChunkCheck check;
};

// How far past an end bin the value lies: the length of `distance + 1`, then its lower bits.
void PutDistance(IntervalEncoder& coder, uint32_t distance) {
  const int length = FloorLog2(distance + 1);
  coder.Put(length, 1, kDistanceLengths);
  coder.Put(distance + 1 - (1u << length), 1, 1u << length);
}

// One thread's scratch.
template <typename T>
class ChunkEncoder {
 public:
  ChunkEncoder(const View& y, const MixtureModel& model, const Dims& shape, const Dims& value_shape)
      : y_(y, value_shape), reader_(model, shape) {
    if (model.step) step_.emplace(*model.step, value_shape);
  }

  // From a sample of the `count` values at `begin`. Few values are not worth sampling.
  Result<double> EstimateBytes(int64_t begin, int64_t count) {
    constexpr int kRun = 32;  // Short enough for a double to hold the run's probability.
    constexpr int kMostRuns = 64, kValuesPerSampledOne = 8;
    const int runs = std::min<int64_t>(count / (kValuesPerSampledOne * kRun), kMostRuns);
    double nats = 0;
    for (int run = 0; run < runs; ++run) {
      // Steps of the golden ratio spread evenly, and fall in with no period of the data.
      const double place = static_cast<uint32_t>(run * 0x9E3779B9u) * 0x1p-32;
      TE_RETURN_IF_ERROR(FindBins(begin + static_cast<int64_t>(place * (count - kRun)), kRun));
      double probability = 1;
      for (int i = 0; i < reader_.coded().count; ++i) {
        probability *= (bins_.end[i] - bins_.start[i]) * (1.0 / kMixtureTotal);
      }
      nats -= ieee::Log(probability);
    }
    return runs == 0 ? 0.0 : nats / ieee::Log(256) * count / (runs * kRun);
  }

  Status Encode(EncodedChunk& chunk) {
    std::vector<IntervalEncoder> coders(chunk.lanes);
    for (int64_t begin = chunk.begin; begin < chunk.end; begin += kMixtureBlockSize) {
      const int size = std::min<int64_t>(kMixtureBlockSize, chunk.end - begin);
      TE_RETURN_IF_ERROR(FindBins(begin, size));
      const int count = reader_.coded().count;
      constexpr int kMostIntervals = 3;  // The bin, and the two of a distance.
      for (IntervalEncoder& coder : coders)
        coder.Reserve(kMostIntervals * (count / chunk.lanes + 1));
      PutBlock(coders.data(), chunk.lanes, count);
      AddToCheck(reader_.coded(), chunk.check);
    }
    for (const IntervalEncoder& coder : coders) {
      chunk.lane_sizes.push_back(coder.AppendTo(chunk.code));
    }
    return {};
  }

 private:
  Status FindBins(int64_t begin, int size) {
    TE_RETURN_IF_ERROR(reader_.Load(begin, size));
    if (reader_.coded().count == 0) return {};
    TE_RETURN_IF_ERROR(RoundValues(reader_.coded()));
    reader_.FindValues(values_, bins_);
    return {};
  }

  Status RoundValues(const CodedPositions& coded) {
    const T* const y = y_.Read(coded);
    if constexpr (std::is_same_v<T, float>) {
      if (reader_.Round(y, values_)) return {};
    }
    const T* const step = step_ ? step_->Read(coded) : nullptr;
    for (int i = 0; i < coded.count; ++i) {
      const T in_steps = step == nullptr ? y[i] : y[i] / step[i];
      // The sum's last bit is worth 1, so adding rounds, ties to even.
      constexpr double kPivot = 0x1.8p52;
      const uint64_t rounded = BitCast<uint64_t>(in_steps + kPivot) - BitCast<uint64_t>(kPivot);
      values_[i] = static_cast<int32_t>(rounded);
      if (static_cast<uint64_t>(int64_t{values_[i]}) != rounded) {
        return InvalidArgument("y", y_.PlaceOf(coded.At(i)), " is ", y[i],
                               "; it must be finite, and fit int32 once ",
                               step == nullptr ? "" : "divided by step and ", "rounded");
      }
    }
    return {};
  }

  void AddToCheck(const CodedPositions& coded, ChunkCheck& check) const {
    int32_t spread[kMixtureBlockSize];
    if (!coded.all()) coded.Spread(values_, spread);
    check.Add({coded.all() ? values_ : spread, coded.size}, {bins_.start, coded.count});
  }

  void PutBlock(IntervalEncoder* coders, int lanes, int size) const {
    for (int i = 0; i < size; ++i) {
      IntervalEncoder& coder = coders[i & (lanes - 1)];
      const uint32_t start = bins_.start[i], end = bins_.end[i];
      coder.Put(start, end - start, kMixtureTotal);
      if (TE_UNLIKELY(start == 0 || end == kMixtureTotal)) {
        const uint32_t beyond = values_[i] - (reader_.block().first_value[i] + bins_.bin[i]);
        PutDistance(coder, start == 0 ? -beyond : beyond);
      }
    }
  }

  CodedRows<T> y_;
  std::optional<CodedRows<T>> step_;
  MixtureReader reader_;
  MixtureColumn<int32_t> values_ = {};
  MixtureBins bins_ = {};
};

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

template <typename T>
Result<std::vector<std::string>> Encode(const View& y, const MixtureModel& model,
                                        const Executor& executor) {
  TE_ASSIGN_OR_RETURN(const Dims shape, MixtureShape(model, y.shape));
  if (shape.size() < 2) return InvalidArgument("y is a scalar; its first axis must be the batch");
  const Dims item_shape(shape.begin() + 1, shape.end() - 1);
  const int64_t items = shape.front(), count = NumElements(item_shape);
  if (items > kMaxMixtureStreams || items * count > kMaxMixtureValues) {
    return InvalidArgument("y and the parameters broadcast to ", FormatDims(shape),
                           "; the limits are ", kMaxMixtureStreams, " batch items and ",
                           kMaxMixtureValues, " values");
  }
  const Dims value_shape(shape.begin(), shape.end() - 1);
  if (model.where)
    TE_RETURN_IF_ERROR(CheckBroadcast(model.where->shape, "where", value_shape, "y"));
  std::vector<std::unique_ptr<ChunkEncoder<T>>> encoders(executor.workers());
  const auto encoder = [&](int worker) -> ChunkEncoder<T>& {
    if (!encoders[worker]) {
      encoders[worker] = std::make_unique<ChunkEncoder<T>>(y, model, shape, value_shape);
    }
    return *encoders[worker];
  };

  std::vector<MixtureLayout> layouts(items);
  TE_RETURN_IF_ERROR(executor.TryEach(items, [&](int64_t item, int worker) -> Status {
    TE_ASSIGN_OR_RETURN(const double bytes, encoder(worker).EstimateBytes(item * count, count));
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
  TE_RETURN_IF_ERROR(executor.TryEach(
      chunks.size(), [&](int64_t i, int worker) { return encoder(worker).Encode(chunks[i]); }));

  std::vector<std::string> streams;
  const EncodedChunk* next = chunks.data();
  for (const MixtureLayout& layout : layouts) {
    streams.push_back(Assemble(model.kind, item_shape, layout, {next, layout.Chunks(count)}));
    next += layout.Chunks(count);
  }
  return streams;
}

}  // namespace

Result<std::vector<std::string>> EncodeMixture(const View& y, const MixtureModel& model,
                                               const Executor& executor) {
  if (model.step && model.step->type != y.type) {
    return InvalidArgument("step is ", NameOf(model.step->type), ", but y is ", NameOf(y.type));
  }
  return (y.type == DType::kFloat32 ? Encode<float> : Encode<double>)(y, model, executor);
}

}  // namespace tf_entropy
