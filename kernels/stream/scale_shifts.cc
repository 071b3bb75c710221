#include "kernels/stream/scale_shifts.h"

#include <algorithm>

#include "kernels/base/bit_io.h"
#include "kernels/base/byte_io.h"
#include "kernels/stream/latent_loops.h"

namespace tf_entropy {
namespace {

constexpr int kShiftBits = 5, kNoShift = 16;

// 16, 24, 32, 48 and so on. A mark rules out at most one shift, so the shortest always has some.
constexpr int64_t LengthOf(int grade) { return int64_t{16 + grade % 2 * 8} << (grade / 2); }
constexpr int kTopGrade = 26;
static_assert(LengthOf(kTopGrade) == ScaleShifts::kWindow);

// The one nearest to none, which suits the tables best.
int BestShift(uint32_t safe) {
  for (int turn = 0;; ++turn) {
    const int shift = UnZigZag(turn);
    if ((safe >> (kNoShift + shift)) & 1) return shift;
  }
}

}  // namespace

std::optional<ScaleShifts> ScaleShifts::Parse(Bytes bytes, int64_t size) {
  ScaleShifts shifts;
  BitReader in(bytes);
  int grade = kTopGrade;
  // A run takes at least six bits, of which some are ones.
  for (int64_t end = 0;
       in.left() >= 8 || (in.left() > 0 && bytes.back() >> (8 - in.left()) != 0);) {
    const int shift = in.Bits(kShiftBits) - kNoShift;
    grade += UnZigZag(in.UpTo(2 * kTopGrade));
    if (!in.ok() || grade < 0 || grade > kTopGrade || end == size) return std::nullopt;
    end += std::min({LengthOf(grade), kWindow - end % kWindow, size - end});
    shifts.runs_.push_back({end, static_cast<int8_t>(grade), static_cast<int8_t>(shift)});
  }
  return shifts;
}

std::string ScaleShifts::Serialize() const {
  const auto last =
      std::find_if(runs_.rbegin(), runs_.rend(), [](Run run) { return run.shift != 0; });
  std::string bytes;
  BitWriter out(&bytes);
  int grade = kTopGrade;
  for (auto run = runs_.begin(); run != last.base(); grade = run++->grade) {
    out.Bits(run->shift + kNoShift, kShiftBits);
    out.Number(ZigZag(run->grade - grade), 0);
  }
  return bytes;
}

void ScaleShifts::Choose(int64_t begin, Span<const uint16_t> marks) {
  const LatentLoops& loops = ActiveLatentLoops();
  decltype(runs_) runs;
  for (int64_t first = 0; first < marks.size(); first = runs.back().end - begin) {
    uint32_t safe = UINT32_MAX;
    int64_t end = first;
    int grade = -1;
    for (; end < marks.size(); ++grade) {
      const int64_t further = std::min(first + LengthOf(grade + 1), marks.size());
      const uint32_t still_safe = safe & ~loops.unsafe_shifts(&marks[end], further - end);
      if (still_safe == 0) break;
      safe = still_safe, end = further;
    }
    // Any longer grade ends the window too, and the last one's is the shortest to write.
    if (end == marks.size())
      grade = std::max<int>(grade, runs.empty() ? kTopGrade : runs.back().grade);
    runs.push_back({begin + end, static_cast<int8_t>(grade), static_cast<int8_t>(BestShift(safe))});
  }
  const auto place =
      std::partition_point(runs_.begin(), runs_.end(), [&](Run run) { return run.end <= begin; });
  runs_.insert(place, runs.begin(), runs.end());
}

void ScaleShifts::Apply(int64_t begin, Span<uint16_t> marks, int last) const {
  auto run =
      std::partition_point(runs_.begin(), runs_.end(), [&](Run each) { return each.end <= begin; });
  for (int64_t done = 0; done < marks.size(); ++run) {
    const bool has_run = run != runs_.end();
    const int64_t end = has_run ? std::min(run->end - begin, marks.size()) : marks.size();
    ActiveLatentLoops().to_indexes(&marks[done], end - done, has_run ? run->shift : 0, last);
    if (!has_run) return;
    done = end;
  }
}

}  // namespace tf_entropy
