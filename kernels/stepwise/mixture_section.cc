#include "kernels/stepwise/mixture_section.h"

#include <mutex>

#include "kernels/base/checksum.h"

namespace tf_entropy {

void MixtureTally::Add(const MixtureReader& reader, int64_t place, const int32_t* values,
                       const int32_t* starts) {
  const CodedPositions& coded = reader.coded();
  const float* const steps = reader.steps();
  uint32_t terms = 0;
  for (int i = 0; i < coded.count; ++i) {
    const uint64_t at = place + coded.At(i) - coded.begin;
    const uint64_t code =
        uint64_t{static_cast<uint32_t>(values[i])} << 32 | static_cast<uint32_t>(starts[i]);
    const uint64_t mixed =
        (code + kGoldenRatio * (at << 32 | BitCast<uint32_t>(steps[i]))) * kGoldenRatio;
    terms += ((mixed ^ mixed >> 32) * kGoldenRatio) >> 32;
  }
  sum += terms;
}

Result<MixtureWriter> MixtureWriter::Of(const MixturePass& pass, const View& y, int64_t first,
                                        int64_t count, const MixtureWriter& before,
                                        const Executor& executor) {
  constexpr int64_t kValuesPerTask = 128 * kMixtureBlockSize;
  MixtureWriter staged;
  staged.codes_.resize(count);
  std::mutex mutex;
  const auto stage = [&](int64_t begin, int64_t end, int) -> Status {
    const auto finder = std::make_unique<CodeFinder>(y, pass.model, pass.shape);
    const CodedPositions& coded = finder->reader().coded();
    MixtureTally tally;
    for (; begin < end; begin += kMixtureBlockSize) {
      TE_RETURN_IF_ERROR(
          finder->Load(first + begin, std::min<int64_t>(kMixtureBlockSize, end - begin)));
      for (int i = 0; i < coded.count; ++i) staged.codes_[coded.At(i) - first] = finder->Code(i);
      int32_t* const out = &pass.values[coded.begin];
      coded.all() ? void(std::copy_n(finder->values(), coded.size, out))
                  : coded.Spread(finder->values(), out);
      tally.Add(finder->reader(), before.size() + begin, finder->values(), finder->starts());
    }
    const std::lock_guard lock(mutex);
    staged.tally_.Add(tally);
    return {};
  };
  TE_RETURN_IF_ERROR(executor.TryRanges(count, kValuesPerTask, stage));
  return staged;
}

void MixtureWriter::Append(MixtureWriter&& pass) {
  if (codes_.empty()) codes_.swap(pass.codes_);
  codes_.insert(codes_.end(), pass.codes_.begin(), pass.codes_.end());
  tally_.Add(pass.tally_);
}

void MixtureWriter::WriteTo(std::string& out, const Executor& executor) const {
  const int64_t stride = size() / 2048 * 2 + 1;
  double bits = 0;
  for (int64_t i = 0; i < size(); i += stride) {
    const uint32_t count = codes_[i].count;
    // The logarithm, linear between powers of two.
    if (count > 0)
      bits +=
          FloorLog2(kMixtureTotal) + 1 - FloorLog2(count) - 1.0 * count / (1u << FloorLog2(count));
  }
  const MixtureLayout layout = MixtureLayout::Choose(size(), bits * stride / 8);
  AppendSection(
      out, {size(), layout.chunk_size, tally_.sum}, executor, [&](int64_t begin, int64_t count) {
        std::vector<IntervalEncoder> lanes(layout.lanes);
        int turn = 0;
        for (int64_t done = 0; done < count; done += kMixtureBlockSize) {
          const int64_t block = std::min<int64_t>(kMixtureBlockSize, count - done);
          for (IntervalEncoder& lane : lanes)
            lane.Reserve(MixtureCode::kMostIntervals * (block / layout.lanes + 1));
          for (const MixtureCode& code : Span<const MixtureCode>(&codes_[begin + done], block)) {
            if (code.count == 0) continue;
            code.PutTo(lanes[turn]);
            turn = (turn + 1) & (layout.lanes - 1);
          }
        }
        std::string segment, codes;
        AppendVarint(segment, layout.lanes);
        for (const IntervalEncoder& lane : lanes) AppendVarint(segment, lane.AppendTo(codes));
        return segment + codes;
      });
}

std::optional<MixtureCursor> MixtureCursor::Open(Bytes segment, int64_t) {
  ByteReader reader(segment);
  const int64_t lanes = reader.Varint();
  if (lanes == 0 || lanes > kMaxMixtureLanes || (lanes & (lanes - 1)) != 0) return std::nullopt;
  std::vector<int64_t> sizes(lanes);
  for (int64_t& size : sizes) size = reader.Varint();
  MixtureCursor cursor;
  for (int64_t size : sizes) cursor.lanes.emplace_back(reader.Take(size));
  if (!reader.ok() || !reader.rest().empty()) return std::nullopt;
  return cursor;
}

Status TakePass(MixtureSectionReader& reader, const MixturePass& pass, int64_t first, int64_t count,
                const Executor& executor) {
  const auto take = [&](MixtureCursor& cursor,
                        const MixtureSectionReader::Stretch& stretch) -> Status {
    const auto mixtures = std::make_unique<MixtureReader>(pass.model, pass.shape);
    const CodedPositions& coded = mixtures->coded();
    std::vector<IntervalDecoder>& lanes = cursor.lanes;
    int32_t taken[kMixtureBlockSize], starts[kMixtureBlockSize];
    for (int64_t done = 0; done < stretch.size; done += kMixtureBlockSize) {
      TE_RETURN_IF_ERROR(mixtures->Load(first + stretch.in_pass + done,
                                        std::min<int64_t>(kMixtureBlockSize, stretch.size - done)));
      int32_t *const out = &pass.values[coded.begin], *const values = coded.all() ? out : taken;
      TakeCodes(*mixtures, lanes, values, starts);
      if (!coded.all()) coded.Spread(taken, out);
      if (lanes.front().PastEnd()) return OtherMixtures();
      std::rotate(lanes.begin(), lanes.begin() + coded.count % lanes.size(), lanes.end());
      cursor.tally.Add(*mixtures, stretch.in_section + done, values, starts);
    }
    const auto at_end = [](const IntervalDecoder& lane) { return lane.AtEnd(); };
    return !stretch.ends_segment || std::all_of(lanes.begin(), lanes.end(), at_end)
               ? Status()
               : OtherMixtures();
  };
  TE_RETURN_IF_ERROR(reader.Advance(count, executor, take));
  return reader.remaining() > 0 || reader.tally().sum == reader.head().summary ? Status()
                                                                               : OtherMixtures();
}

}  // namespace tf_entropy
