#include "kernels/fit/choose_prediction.h"

#include <algorithm>

#include "kernels/base/vector_loop.h"
#include "kernels/fit/census.h"
#include "kernels/fit/estimates.h"
#include "kernels/fit/interpolation.h"
#include "kernels/fit/prediction.h"

namespace tf_entropy {
namespace {

// Each step of a prediction takes time, so it must save this share, and a few bytes.
constexpr double kLeastSaving = 0.015, kLeastSavedBits = 48;
// On an axis this short, the first place, which has no neighbour, counts.
constexpr int64_t kShortAxis = 16;
constexpr int kMostAxesTried = 6;
// With fewer values, the estimates are too rough.
constexpr int64_t kFewestToPredict = 128;

bool Saves(double bits, double without, int64_t population) {
  return bits < (1 - kLeastSaving) * without - kLeastSavedBits / population;
}

struct Candidate {
  Prediction prediction;
  double bits;
};

// Tries differences on one sample of one kind of keys. Rows are taken to run on into each other.
class Trial {
 public:
  Trial(const Subject& subject, int64_t wanted, Prediction prediction)
      : subject_(subject),
        sample_(subject.values.size(), wanted),
        strides_(DenseStrides(subject.values.shape)),
        prediction_(std::move(prediction)) {
    if (!prediction_.ranks.empty()) ranks_.emplace(prediction_.ranks);
    key_size_ = ranks_ ? 2 : SizeOf(subject.format.type);
    Gather(0, Room(current_));
  }

  // With the axes so far.
  double Bits(Survey::Kind kind = Survey::kResiduals) {
    return Survey(Room(current_), key_size_, kind, sample_).bits();
  }

  // With each axis more that could be added.
  std::vector<std::pair<double, int>> BitsByAxis() {
    std::vector<std::pair<double, int>> found;
    const Dims& axes = prediction_.axes;
    for (int axis = strides_.size() - 1;
         axis >= 0 && !subject_.indexes && found.size() < kMostAxesTried; --axis) {
      const int64_t size = subject_.chunk_shape[axis];
      if (size == 1 || (size < kShortAxis && std::count(axes.begin(), axes.end(), axis) > 0))
        continue;
      Subtract(axes.size(), axis, 0, Room(current_), Room(next_));
      found.push_back({Survey(Room(next_), key_size_, Survey::kResiduals, sample_).bits(), axis});
    }
    return found;
  }

  // Adds the best axis for as long as that saves bits.
  Candidate Search(double bits) {
    while (prediction_.axes.size() < kMostPredictedAxes - 1) {
      const auto found = BitsByAxis();
      const auto best = std::min_element(found.begin(), found.end());
      if (best == found.end() || !Saves(best->first, bits, sample_.population())) break;
      std::swap(current_, before_);
      Subtract(prediction_.axes.size(), best->second, 0, Room(before_), Room(current_));
      prediction_.axes.push_back(best->second);
      bits = best->first;
    }
    if (prediction_.axes.empty() && !prediction_.uses_base) return {{}, 8.0 * sizeof(int64_t) + 1};
    Survey survey(Room(current_), key_size_, Survey::kResiduals, sample_);
    if (survey.CheckSmooth() || prediction_.axes.size() < 2) return {prediction_, survey.bits()};
    // The search went by sizes. Among multiples of some unit, smaller ones may yet be more various.
    Survey shorter(Room(before_), key_size_, Survey::kResiduals, sample_);
    if (shorter.CheckSmooth() || survey.bits() <= shorter.bits())
      return {prediction_, survey.bits()};
    prediction_.axes.pop_back();
    return {prediction_, shorter.bits()};
  }

 private:
  void* Room(Scratch& scratch) const { return scratch.Get<int64_t>(sample_.size()); }

  void Gather(int64_t distance, void* keys) {
    const auto gathered = [&](const View& view, Scratch& scratch) {
      sample_.Gather(view, distance, Room(scratch));
      return View::Dense(view.type, Room(scratch), {sample_.size()});
    };
    const OptionalView base =
        prediction_.uses_base ? OptionalView(gathered(*subject_.base, base_)) : std::nullopt;
    // Only the zeros before the first value can lack a rank.
    OrderedKeys ordered(gathered(subject_.values, values_), base ? &*base : nullptr,
                        subject_.format, ranks_ ? &*ranks_ : nullptr);
    for (int begin = 0; begin < sample_.size(); begin += kBlockSize) {
      (void)ordered.Read(begin, BlockCount(begin, sample_.size()),
                         static_cast<char*>(keys) + begin * key_size_);
    }
  }

  // The residuals of the first `depth` axes, `distance` back.
  void Residuals(int depth, int64_t distance, void* residuals) {
    if (depth == 0) return Gather(distance, residuals);
    Residuals(depth - 1, distance, residuals);
    Subtract(depth - 1, prediction_.axes[depth - 1], distance, residuals, residuals);
  }

  // From those, the residuals with `axis` too.
  void Subtract(int depth, int axis, int64_t distance, const void* own, void* residuals) {
    void* const neighbours = Room(neighbours_[depth]);
    Residuals(depth, distance + strides_[axis], neighbours);
    if (const int64_t chunk = subject_.chunk_shape[axis], size = subject_.values.shape[axis];
        chunk < kShortAxis) {
      VisitSize(key_size_, [&](auto zero) {
        sample_.ForPlaces(strides_[axis], size, [&](int i, int64_t place) {
          static_cast<decltype(zero)*>(neighbours)[i] *=
              (chunk == size ? place : place % chunk) != 0;
        });
      });
    }
    KeyLoopsOf(key_size_).subtract(own, neighbours, sample_.size(), /*floats=*/false, residuals);
  }

  const Subject& subject_;
  const Sample sample_;
  const Dims strides_;
  Prediction prediction_;
  std::optional<RankMap> ranks_;
  int key_size_;
  Scratch values_, base_, before_, current_, next_, neighbours_[kMostPredictedAxes];
};

// The keys that occur, in order, if they are few and leave gaps.
std::vector<int64_t> FewKeys(const Subject& subject) {
  const int key_size = SizeOf(subject.format.type);
  if (key_size == 1 || subject.tolerance || subject.base) return {};
  const int64_t most_keys = std::min<int64_t>(kMostRanks, subject.values.size() / 8);
  if (most_keys > kLook) {
    const Census pilot = CountPilot(subject.values, subject.format);
    const auto is_rare = [](Census::Row row) { return row.count == 1; };
    if (std::count_if(pilot.rows.begin(), pilot.rows.end(), is_rare) > pilot.counted / 4) return {};
  }
  const std::optional<Census> all = CountAll(subject.values, subject.format, most_keys);
  if (!all) return {};
  std::vector<int64_t> keys;
  for (const Census::Row row : all->rows) {
    const int unused = 64 - 8 * key_size;
    const int64_t key = static_cast<int64_t>(static_cast<uint64_t>(row.key) << unused) >> unused;
    keys.push_back(key < 0 && HasFloatKeys(subject.format) ? key ^ (INT64_MAX >> unused) : key);
  }
  std::sort(keys.begin(), keys.end());
  return keys;
}

// Compares the two on a few boxes, since an interpolation cannot be tried on runs.
bool InterpolationSaves(const Subject& subject, const Prediction& interpolation,
                        const Prediction& differences) {
  constexpr int kBoxes = 3;
  constexpr int64_t kSides[] = {0, 16385, 129, 33, 13};
  const Dims& shape = subject.values.shape;
  Box box = {Dims(shape.size()), Dims(shape.size(), 1)};
  for (const int64_t axis : differences.axes)
    box.shape[axis] = std::min<int64_t>(subject.chunk_shape[axis], 4);
  for (const int64_t axis : interpolation.axes)
    box.shape[axis] = std::min(subject.chunk_shape[axis], kSides[interpolation.axes.size()]);
  const int64_t size = NumElements(box.shape),
                boxes = std::min<int64_t>(kBoxes, subject.values.size() / size);
  const auto bits_of = [&](const Prediction& prediction, int key_size) {
    Scratch memory;
    char* const residuals = memory.Get<char>(boxes * size * key_size);
    for (int64_t number = 0; number < boxes; ++number) {
      for (size_t axis = 0; axis < shape.size(); ++axis)
        box.origin[axis] = Scattered(number * kMaxRank + axis, shape[axis] - box.shape[axis] + 1);
      (void)Predict(subject.values.Crop(box), {}, subject.format, prediction, nullptr,
                    residuals + number * size * key_size);
    }
    return Survey(residuals, key_size, Survey::kResiduals, Sample(boxes * size, boxes * size))
        .bits();
  };
  return Saves(bits_of(interpolation, 4), bits_of(differences, SizeOf(subject.format.type)),
               subject.values.size());
}

}  // namespace

Survey::Kind KindOfKeys(const KeyFormat& format) {
  if (HasFloatKeys(format)) return Survey::kFloats;
  return format.grid ||
                 IntegerRange::Of(IsInteger(format.type) ? format.type : DType::kUint8).low < 0
             ? Survey::kSigned
             : Survey::kUnsigned;
}

Prediction ChoosePrediction(const Subject& subject, double plain_bits, bool smooth) {
  constexpr double kMostBitsToInterpolate = 7;
  const int64_t population = subject.values.size();
  if (population < kFewestToPredict && !subject.base) return {};
  // Most tensors of weights have no such structure, and a glance shows it.
  Trial glance(subject, plain_bits < kLowRate ? kGlance : Glance(population), {});
  const double smooth_bits =
      smooth ? plain_bits
             : glance.Bits(KindOfKeys(subject.format) == Survey::kUnsigned ? Survey::kUnsigned
                                                                           : Survey::kSigned);
  Dims helpful;
  double least_bits = plain_bits;
  for (const auto& [bits, axis] : glance.BitsByAxis()) {
    if (Saves(bits, smooth_bits, population)) helpful.push_back(axis);
    least_bits = std::min(least_bits, bits);
  }
  if (helpful.empty() && !subject.base) return {};

  const int64_t wanted = least_bits < kLowRate ? 4 * kLook : kLook;
  Candidate best = {{}, plain_bits};
  const auto consider = [&](Candidate candidate) {
    if (Saves(candidate.bits, best.bits, population)) best = std::move(candidate);
  };
  if (!helpful.empty()) {
    consider(Trial(subject, wanted, {}).Search(smooth_bits));
    Prediction ranked;
    if (!smooth) ranked.ranks = FewKeys(subject);
    if (const size_t keys = ranked.ranks.size(); keys > 0) {
      Trial trial(subject, wanted, std::move(ranked));
      Candidate candidate = trial.Search(trial.Bits(Survey::kUnsigned));
      candidate.bits += 4.0 * SizeOf(subject.format.type) * keys / population;
      consider(std::move(candidate));
    }
  }
  if (subject.base) {
    Prediction against_base;
    against_base.uses_base = true;
    Trial trial(subject, 2 * kLook, std::move(against_base));
    consider(trial.Search(trial.Bits()));
  }
  if (!subject.tolerance || !subject.may_interpolate || subject.base || best.prediction.empty() ||
      best.bits > kMostBitsToInterpolate)
    return best.prediction;

  Prediction interpolation;
  std::sort(helpful.begin(), helpful.end());
  for (const int64_t axis : helpful) {
    if (subject.chunk_shape[axis] >= kShortAxis / 2 &&
        interpolation.axes.size() < kMostPredictedAxes)
      interpolation.axes.push_back(axis);
  }
  if (!interpolation.axes.empty())
    interpolation.interpolation = InterpolationFor(subject.values, *subject.tolerance);
  return interpolation.interpolation && InterpolationSaves(subject, interpolation, best.prediction)
             ? interpolation
             : best.prediction;
}

}  // namespace tf_entropy
