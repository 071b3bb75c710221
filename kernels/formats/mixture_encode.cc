#include <algorithm>
#include <memory>
#include <type_traits>

#include "kernels/base/byte_io.h"
#include "kernels/base/checksum.h"
#include "kernels/base/half.h"
#include "kernels/base/platform.h"
#include "kernels/base/portable_math.h"
#include "kernels/coders/interval_coder.h"
#include "kernels/formats/mixture_stream.h"
#include "kernels/tensor/broadcast.h"

namespace tf_entropy {
namespace {

struct Chunk {
  int64_t begin, end;  // Among the values of the whole batch.
  int lanes;
  std::string code;
  std::vector<int64_t> lane_sizes;
  ChunkCheck check;
};

// How far past an end bin the value lies: the length of `distance + 1`, then its lower bits.
void PutDistance(IntervalEncoder& coder, uint32_t distance) {
  const int length = FloorLog2(distance + 1);
  coder.Put(length, 1, 32);
  coder.Put(distance + 1 - (1u << length), 1, 1u << length);
}

// One thread's scratch.
template <typename T>
class ChunkEncoder {
 public:
  ChunkEncoder(const MixtureOperand<T>& y, const MixtureModel& model, const Dims& shape)
      : y_(y), value_shape_(shape.begin(), shape.end() - 1), reader_(model, shape) {}

  // From a sample of the `count` values at `begin`. Few values are not worth sampling.
  Result<double> EstimateBytes(int64_t begin, int64_t count) {
    constexpr int kRun = 32;  // Short enough for a double to hold the run's probability.
    const int runs = std::min<int64_t>(count / (8 * kRun), 64);
    double nats = 0;
    for (int run = 0; run < runs; ++run) {
      // Steps of the golden ratio spread evenly, and fall in with no period of the data.
      const double place = static_cast<uint32_t>(run * 0x9E3779B9u) * 0x1p-32;
      TE_RETURN_IF_ERROR(FindBins(begin + static_cast<int64_t>(place * (count - kRun)), kRun));
      double probability = 1;
      for (int i = 0; i < kRun; ++i) {
        probability *= (bins_.end[i] - bins_.start[i]) * (1.0 / kMixtureTotal);
      }
      nats -= portable::Log(probability);
    }
    return runs == 0 ? 0.0 : nats / portable::Log(256) * count / (runs * kRun);
  }

  Status Encode(Chunk& chunk) {
    std::vector<IntervalEncoder> coders(chunk.lanes);
    for (int64_t begin = chunk.begin; begin < chunk.end; begin += kMixtureBlockSize) {
      const int size = std::min<int64_t>(kMixtureBlockSize, chunk.end - begin);
      TE_RETURN_IF_ERROR(FindBins(begin, size));
      for (IntervalEncoder& coder : coders) coder.Reserve(3 * (size / chunk.lanes + 1));
      PutBlock(coders.data(), chunk.lanes, size);
      chunk.check.values = Crc32c(values_, size * sizeof(int32_t), chunk.check.values);
      chunk.check.starts = Crc32c(bins_.start, size * sizeof(int32_t), chunk.check.starts);
    }
    for (const IntervalEncoder& coder : coders) {
      chunk.lane_sizes.push_back(coder.AppendTo(chunk.code));
    }
    return {};
  }

 private:
  Status FindBins(int64_t begin, int size) {
    TE_RETURN_IF_ERROR(RoundValues(begin, size));
    TE_RETURN_IF_ERROR(reader_.Load(begin, size));
    reader_.FindValues(values_, size, bins_);
    return {};
  }

  Status RoundValues(int64_t begin, int size) {
    if constexpr (std::is_same_v<T, float>) {
      const bool whole_vectors = !y_broadcasts_ && size % kMixturePadding == 0;
      if (whole_vectors && reader_.Round(&y_.values[begin], size, values_)) return {};
    }
    for (BroadcastWalk walk(y_.shape, value_shape_, begin, begin + size); walk.Next();) {
      const T* from = &y_.values[walk.source()];
      int32_t* to = values_ + (walk.target() - begin);
      for (const int32_t* end = to + walk.size(); to < end; ++to, from += walk.step()) {
        // The sum's last bit is worth 1, so adding rounds, ties to even.
        constexpr double kPivot = 0x1.8p52;
        const uint64_t rounded = BitCast<uint64_t>(*from + kPivot) - BitCast<uint64_t>(kPivot);
        *to = static_cast<int32_t>(rounded);
        if (static_cast<uint64_t>(int64_t{*to}) != rounded) {
          return InvalidArgument("y", FormatPlace(from - y_.values.data(), y_.shape), " is ", *from,
                                 "; it must be finite, and fit int32 once rounded");
        }
      }
    }
    return {};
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

  const MixtureOperand<T>& y_;
  const Dims value_shape_;
  const bool y_broadcasts_ = y_.values.size() != NumElements(value_shape_);
  MixtureReader reader_;
  MixtureColumn<int32_t> values_ = {};
  MixtureBins bins_ = {};
};

std::string Assemble(const Dims& item_shape, MixtureLayout layout, Span<const Chunk> chunks) {
  std::vector<Bytes> codes;
  std::vector<ChunkCheck> checks;
  for (const Chunk& chunk : chunks) {
    ByteReader lanes(AsBytes(chunk.code));
    for (int64_t size : chunk.lane_sizes) codes.push_back(lanes.Take(size));
    checks.push_back(chunk.check);
  }
  return WriteMixtureStream({item_shape, layout, std::move(codes), ContentCheck(checks)});
}

}  // namespace

template <typename T>
Result<std::vector<std::string>> EncodeMixture(const MixtureOperand<T>& y,
                                               const MixtureModel& model,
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
  std::vector<std::unique_ptr<ChunkEncoder<T>>> encoders(executor.workers());
  const auto encoder = [&](int worker) -> ChunkEncoder<T>& {
    if (!encoders[worker]) encoders[worker] = std::make_unique<ChunkEncoder<T>>(y, model, shape);
    return *encoders[worker];
  };

  std::vector<MixtureLayout> layouts(items);
  TE_RETURN_IF_ERROR(executor.TryEach(items, [&](int64_t item, int worker) -> Status {
    TE_ASSIGN_OR_RETURN(const double bytes, encoder(worker).EstimateBytes(item * count, count));
    layouts[item] = MixtureLayout::Choose(count, bytes);
    return {};
  }));

  std::vector<Chunk> chunks;
  for (int64_t item = 0; item < items; ++item) {
    const auto [chunk_size, lanes] = layouts[item];
    for (int64_t begin = item * count, end = begin + count; begin < end; begin += chunk_size) {
      chunks.push_back({begin, std::min(begin + chunk_size, end), lanes, {}, {}, {}});
    }
  }
  TE_RETURN_IF_ERROR(executor.TryEach(
      chunks.size(), [&](int64_t i, int worker) { return encoder(worker).Encode(chunks[i]); }));

  std::vector<std::string> streams;
  const Chunk* next = chunks.data();
  for (const MixtureLayout& layout : layouts) {
    streams.push_back(Assemble(item_shape, layout, {next, layout.Chunks(count)}));
    next += layout.Chunks(count);
  }
  return streams;
}

template Result<std::vector<std::string>> EncodeMixture(const MixtureOperand<float>&,
                                                        const MixtureModel&, const Executor&);
template Result<std::vector<std::string>> EncodeMixture(const MixtureOperand<double>&,
                                                        const MixtureModel&, const Executor&);

}  // namespace tf_entropy
