#include "kernels/fit/prediction.h"

#include <algorithm>
#include <cstring>

#include "kernels/base/checksum.h"
#include "kernels/fit/interpolation.h"

namespace tf_entropy {
namespace {

constexpr IntegerRange kInt32Range = {INT32_MIN, INT32_MAX};

// Calls loop(keys, count, stride, size) for each axis. The order does not matter.
template <typename Loop>
void AlongAxes(const Dims& axes, const Dims& shape, void* keys, Loop loop) {
  const Dims strides = DenseStrides(shape);
  for (const int64_t axis : axes) {
    if (shape[axis] > 1) loop(keys, NumElements(shape), strides[axis], shape[axis]);
  }
}

// A rank past the last, which only damage gives, counts as the last.
void LookUpRanks(const std::vector<int64_t>& table, const uint16_t* ranks, int count, int key_size,
                 void* keys) {
  VisitSize(key_size, [&, entries = table.data(), last = table.size() - 1](auto zero) {
    auto* to = static_cast<decltype(zero)*>(keys);
    TE_UNROLL(4)
    for (int i = 0; i < count; ++i) to[i] = entries[std::min<size_t>(ranks[i], last)];
  });
}

}  // namespace

Result<const void*> NarrowKeys::Read(int64_t begin, int count) {
  if (same_bits_) return blocks_.access().Read(begin, count);
  TE_ASSIGN_OR_RETURN(const void* keys, blocks_.Read(begin, count));
  if (format_.narrowest == format_.key_type()) return keys;
  void* narrow = narrow_.Get<int16_t>(count);
  ConvertIntegers(DType::kInt32, keys, count, format_.narrowest, narrow, kInt32Range);
  return static_cast<const void*>(narrow);
}

Status NarrowKeys::Commit(int64_t begin, int count) {
  if (same_bits_) return blocks_.access().Commit(begin, count), Status();
  const void* narrow = narrow_.Get<int64_t>(count);
  ConvertIntegers(format_.narrowest, narrow, count, format_.key_type(), blocks_.Room(begin),
                  {INT64_MIN, INT64_MAX});
  return blocks_.Commit(begin, count);
}

// A probe that fails is a mispredicted branch, so the table is nearly empty.
RankMap::RankMap(const std::vector<int64_t>& keys)
    : shift_(61 - CeilLog2(keys.size())), cells_(size_t{1} << (64 - shift_)) {
  for (size_t rank = 0; rank < keys.size(); ++rank) {
    size_t place = (keys[rank] * kGoldenRatio) >> shift_;
    // Only keys made to collide are left out. They then have no rank, which costs no time.
    for (int probes = 0; cells_[place].rank >= 0 && probes < 64; ++probes)
      place = (place + 1) % cells_.size();
    if (cells_[place].rank < 0) cells_[place] = {keys[rank], static_cast<int16_t>(rank)};
  }
}

bool RankMap::Find(const void* keys, int key_size, int count, int16_t* ranks) const {
  return VisitSize(
      key_size, [&, cells = cells_.data(), mask = cells_.size() - 1, shift = shift_](auto zero) {
        const auto* from = static_cast<const std::make_signed_t<decltype(zero)>*>(keys);
        int16_t all = 0;
        for (int i = 0; i < count; ++i) {
          const int64_t key = from[i];
          size_t place = (key * kGoldenRatio) >> shift;
          while (TE_UNLIKELY(cells[place].key != key) && cells[place].rank >= 0)
            place = (place + 1) & mask;
          all |= ranks[i] = cells[place].rank;
        }
        return all >= 0;
      });
}

OrderedKeys::OrderedKeys(const View& values, const View* base, const KeyFormat& format,
                         const RankMap* ranks, bool orders)
    : format_(format),
      values_(values, format),
      ranks_(ranks),
      floats_(orders && HasFloatKeys(format)) {
  if (base) base_.emplace(*base, format);
}

Result<bool> OrderedKeys::Read(int64_t begin, int count, void* keys) {
  const KeyLoops& loops = KeyLoopsOf(SizeOf(format_.type));
  TE_ASSIGN_OR_RETURN(const void* own, values_.Read(begin, count));
  if (base_) {
    TE_ASSIGN_OR_RETURN(const void* base, base_->Read(begin, count));
    return loops.subtract(own, base, count, floats_, keys), true;
  }
  void* ordered = ranks_ ? unranked_.Get<int64_t>(count) : keys;
  loops.order(own, count, floats_, ordered);
  return !ranks_ || ranks_->Find(ordered, SizeOf(format_.type), count, static_cast<int16_t*>(keys));
}

Result<bool> Predict(const View& values, const OptionalView& base, const KeyFormat& format,
                     const Prediction& prediction, const RankMap* ranks, void* residuals) {
  if (prediction.interpolation)
    return Interpolate(values, prediction, static_cast<int32_t*>(residuals)), true;
  OrderedKeys keys(values, prediction.uses_base ? &*base : nullptr, format, ranks,
                   !prediction.empty());
  for (int64_t begin = 0, size = values.size(); begin < size; begin += kBlockSize) {
    TE_ASSIGN_OR_RETURN(const bool ranked,
                        keys.Read(begin, BlockCount(begin, size),
                                  static_cast<char*>(residuals) + begin * keys.size()));
    if (!ranked) return false;
  }
  AlongAxes(prediction.axes, values.shape, residuals, KeyLoopsOf(keys.size()).difference);
  return true;
}

Status Restore(void* residuals, const OptionalView& base, const KeyFormat& format,
               const Prediction& prediction, const View& values) {
  if (prediction.interpolation)
    return RestoreInterpolated(static_cast<int32_t*>(residuals), prediction, values), Status();
  const int key_size = SizeOf(format.type), residual_size = prediction.ranks.empty() ? key_size : 2;
  AlongAxes(prediction.axes, values.shape, residuals, KeyLoopsOf(residual_size).accumulate);
  const KeyLoops& loops = KeyLoopsOf(key_size);
  const bool floats = HasFloatKeys(format);
  if (residuals == values.data && !floats && prediction.ranks.empty()) return {};
  NarrowKeys keys(values, format);
  std::optional<NarrowKeys> bases;
  if (prediction.uses_base) bases.emplace(*base, format);
  for (int64_t begin = 0, size = values.size(); begin < size; begin += kBlockSize) {
    const int count = BlockCount(begin, size);
    const void* ordered = static_cast<char*>(residuals) + begin * residual_size;
    TE_ASSIGN_OR_RETURN(const void* own_base, bases ? bases->Read(begin, count) : nullptr);
    TE_RETURN_IF_ERROR(keys.Write(begin, count, [&](void* room) {
      if (bases) return loops.add(ordered, own_base, count, floats, room);
      if (prediction.ranks.empty()) return loops.order(ordered, count, floats, room);
      LookUpRanks(prediction.ranks, static_cast<const uint16_t*>(ordered), count, key_size, room);
      if (floats) loops.order(room, count, floats, room);
    }));
  }
  return {};
}

}  // namespace tf_entropy
