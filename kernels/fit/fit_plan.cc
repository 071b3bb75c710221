#include "kernels/fit/fit_plan.h"

#include <algorithm>
#include <cstring>

#include "kernels/base/pages.h"
#include "kernels/coders/rans.h"
#include "kernels/fit/choose_tree.h"
#include "kernels/fit/classes.h"
#include "kernels/fit/group_indexes.h"
#include "kernels/fit/prediction.h"
#include "kernels/tensor/chunk_grid.h"

namespace tf_entropy {
namespace {

// In shorter chunks, the padding of plain bits costs more than their speed is worth.
constexpr int64_t kShortestQuickChunk = 256;
// The shares of the size that the speed of a tree is worth: for floats of 16 bits, and for the
// rest.
constexpr double kForTreeOfHalves = 0.005, kForTree = 0.002;
// What a context must save where it rules out a tree.
constexpr double kForContextOverTree = 0.02;

Survey SurveyOf(const View& residuals, Survey::Kind kind, int64_t wanted) {
  const Sample sample(residuals.size(), wanted);
  Scratch keys;
  sample.Gather(residuals, 0, keys.Get<int64_t>(sample.size()));
  return {keys.Get<int64_t>(sample.size()), SizeOf(residuals.type), kind, sample};
}

Survey SurveyOfValues(const Subject& subject, int64_t wanted) {
  const Survey::Kind kind = KindOfKeys(subject.format);
  if (NarrowKeys::SameBits(subject.values, subject.format))
    return SurveyOf(subject.values, kind, wanted);
  const Sample sample(subject.values.size(), wanted);
  Scratch values, keys;
  const View view =
      View::Dense(subject.values.type, values.Get<int64_t>(sample.size()), {sample.size()});
  sample.Gather(subject.values, 0, view.data);
  (void)Predict(view, {}, subject.format, {}, nullptr, keys.Get<int64_t>(sample.size()));
  return {keys.Get<int64_t>(sample.size()), SizeOf(view.type), kind, sample};
}

Survey SurveyOfValues(const Subject& subject) {
  // A wide key that repeats saves twice as much, so rarer ones count.
  const int64_t looks = subject.format.wide() ? 2 : 1, look = Look(subject.values.size());
  Survey first = SurveyOfValues(subject, looks * look);
  if (first.bits() < kLowRate && look < kLook) return SurveyOfValues(subject, looks * kLook);
  return first;
}

// Copies from the last, so the dense elements may start where the target does.
void Spread(const void* dense, const View& target) {
  BlockAccess access(target);
  const int64_t size = SizeOf(target.type);
  for (int64_t begin = (access.size() - 1) & -kBlockSize; begin >= 0; begin -= kBlockSize) {
    const int count = BlockCount(begin, access.size());
    std::memcpy(access.Room(begin), static_cast<const char*>(dense) + begin * size, count * size);
    access.Commit(begin, count);
  }
}

// False if a key has no rank.
bool FindResiduals(const Subject& subject, const Executor& executor, Fitted& fitted) {
  const Prediction& prediction = fitted.plan->prediction;
  const DType type = fitted.plan->ResidualType(subject.format.type);
  if (AreResiduals(subject.values, subject.format, prediction))
    return fitted.residuals = subject.values.As(type), true;
  const Dims& shape = subject.values.shape;
  fitted.memory = {executor.spares(), Spares::kResiduals, SizeInBytes(type, shape)};
  fitted.residuals = View::Dense(type, fitted.memory.data(), shape);
  PreferLargePages(fitted.memory.data(), SizeInBytes(type, shape));
  std::optional<RankMap> ranks;
  if (!prediction.ranks.empty()) ranks.emplace(prediction.ranks);
  const ChunkGrid grid(shape, subject.chunk_shape);
  int64_t done = 0;
  const auto predict = [&](int64_t begin, int64_t end, int) -> Status {
    Scratch scratch;
    for (int64_t number = done + begin; number < done + end; ++number) {
      const Box box = grid.BoxOf(number);
      const View target = fitted.residuals->Crop(box);
      void* const dense = target.contiguous() || number == 0
                              ? target.data
                              : scratch.Get<char>(SizeInBytes(type, box.shape));
      const OptionalView base = subject.base ? OptionalView(subject.base->Crop(box)) : std::nullopt;
      TE_ASSIGN_OR_RETURN(const bool ranked, Predict(subject.values.Crop(box), base, subject.format,
                                                     prediction, ranks ? &*ranks : nullptr, dense));
      if (!ranked) return InvalidArgument("a key has no rank");
      if (!target.contiguous()) Spread(dense, target);
    }
    return {};
  };
  const auto predict_next = [&](int64_t most) {
    const int64_t count = std::min(most, grid.size() - done);
    const bool ranked = executor.TryRanges(count, grid.ChunksPerTask(), predict).ok();
    return done += count, ranked;
  };
  if (fitted.residuals->Crop(grid.BoxOf(0)).contiguous()) return predict_next(grid.size());
  // Such a chunk needs room of its own, unless it comes first and alone. The others go a third at a
  // time, so that no number of threads holds most of the tensor twice.
  bool ranked = predict_next(1);
  while (ranked && done < grid.size()) ranked = predict_next(1 + grid.size() / 3);
  return ranked;
}

// Keeps the keys that `tried` holds, if finding them again would take long. With indexes, FitBins
// needs that room for a copy of its own.
Result<Fitted> FitWithoutPlan(const Subject& subject, const Executor& executor,
                              Fitted tried = Fitted()) {
  Fitted fitted(subject.base ? std::make_shared<Plan>() : nullptr);
  if (subject.tolerance && !subject.indexes && tried.residuals)
    fitted.residuals = tried.residuals, fitted.memory = std::move(tried.memory);
  tried.memory = {};
  TE_ASSIGN_OR_RETURN(FittedBins bins, FitBins(fitted.residuals.value_or(subject.values),
                                               subject.indexes, subject.format, executor));
  fitted.tables = std::move(bins.tables), fitted.bytes = bins.bytes;
  if (subject.base) fitted.plan->has_base = true;
  return fitted;
}

void UseTree(TreeChoice tree, Fitted& fitted) {
  fitted.plan->split = tree.split, fitted.plan->tree = std::move(tree.code);
  fitted.bytes = tree.bits * fitted.residuals->size() / 8;
}

// Completes the plan of a short tensor whose residuals have been found, if they are plain noise.
bool FitAtAGlance(const Subject& subject, Survey::Kind kind, Fitted& fitted) {
  const int64_t count = subject.values.size(), chunk_size = NumElements(subject.chunk_shape);
  if (subject.indexes || subject.base || count > kShortChunk ||
      chunk_size < std::min(count, kShortestQuickChunk))
    return false;
  std::optional<TreeChoice> tree = TreeAtAGlance(*fitted.residuals, kind, chunk_size);
  if (tree) UseTree(std::move(*tree), fitted);
  return tree.has_value();
}

// Chooses the rest of a plan whose residuals have been found. False if there is nothing to it.
Result<bool> FitCoding(const Subject& subject, const Survey& survey, bool smooth,
                       const Executor& executor, Fitted& fitted) {
  Plan& plan = *fitted.plan;
  const View& residuals = *fitted.residuals;
  // A split that saves nothing is for the speed of floats. Bins suit small integers as well.
  const bool may_be_alone = !plan.prediction.empty() || HasFloatKeys(subject.format);
  const int64_t chunk_size = NumElements(subject.chunk_shape);
  std::optional<TreeChoice> tree;
  std::optional<FittedBins> bins;
  if (subject.indexes && smooth && residuals.size() >= kFewestToGroup) {
    TE_ASSIGN_OR_RETURN(bins, GroupIndexes(subject, residuals, survey, plan));
  } else if (!subject.indexes) {
    plan.split = smooth                    ? survey.BestSplit()
                 : plan.prediction.empty() ? std::nullopt
                                           : survey.WholeSplit();
    const bool halves = HasFloatKeys(subject.format) && SizeOf(subject.format.type) == 2;
    if (smooth && (may_be_alone || chunk_size <= std::min(kShortChunk, residuals.size() / 2)))
      tree = ChooseTree(residuals, chunk_size, *plan.split, halves ? kForTreeOfHalves : kForTree);
    plan.context = ChooseContext(subject, residuals, plan, survey,
                                 survey.bits() * (tree ? kForContextOverTree : kForContext));
  }
  if (tree && plan.context.empty()) return UseTree(std::move(*tree), fitted), true;
  const bool is_quick = may_be_alone && plan.split && plan.split->most_raw_bits == 0 &&
                        plan.split->plain_bits >= kFewestPlainBits &&
                        chunk_size >= std::min(residuals.size(), kShortestQuickChunk);
  if (plan.prediction.empty() && plan.context.empty() && !is_quick) return false;
  const OptionalView indexes =
      subject.indexes ? subject.indexes
                      : PlaceClasses(plan.context, {Dims(residuals.shape.size()), residuals.shape});
  if (!bins) {
    TE_ASSIGN_OR_RETURN(bins, plan.split ? FitSymbolTables(subject, residuals, plan, survey)
                                         : FitBins(residuals, indexes,
                                                   KeyFormat::Of(residuals.type, {}), executor));
  }
  fitted.tables = std::move(bins->tables);
  fitted.bytes = bins->bytes + plan.Serialize(subject.tolerance.has_value()).size();
  return true;
}

Result<Fitted> Search(const Subject& subject, const Executor& executor) {
  const int64_t count = subject.values.size();
  if (!subject.base && count < (subject.indexes ? kFewestToGroup : kFewValues))
    return FitWithoutPlan(subject, executor);
  Survey plain = SurveyOfValues(subject);
  const bool smooth = plain.CheckSmooth();
  Fitted fitted(std::make_shared<Plan>());
  Plan& plan = *fitted.plan;
  plan.has_base = subject.base.has_value();
  plan.prediction = ChoosePrediction(subject, plain.bits(), smooth);
  if (!FindResiduals(subject, executor, fitted)) return FitWithoutPlan(subject, executor);
  bool planned = true;
  if (plan.prediction.empty()) {
    TE_ASSIGN_OR_RETURN(planned, FitCoding(subject, plain, smooth, executor, fitted));
  } else if (!FitAtAGlance(subject, Survey::kResiduals, fitted)) {
    Survey predicted = SurveyOf(*fitted.residuals, Survey::kResiduals, 2 * kLook);
    TE_ASSIGN_OR_RETURN(planned,
                        FitCoding(subject, predicted, predicted.CheckSmooth(), executor, fitted));
  }
  if (!planned) return FitWithoutPlan(subject, executor, std::move(fitted));
  // A sample can flatter a plan, so one that does not clearly win meets the best that bins can do.
  // Shared tables of indexes have met them already.
  if ((plan.prediction.empty() && (plan.context.empty() || plan.context.by_index)) ||
      8 * fitted.bytes < plain.least_bits() * count)
    return fitted;
  TE_ASSIGN_OR_RETURN(Fitted without, FitWithoutPlan(subject, executor));
  // A sample seldom holds the first value, which has no neighbour and is escaped.
  const bool misses_first = !plan.prediction.axes.empty() && count > kShortChunk;
  const int first_value = misses_first ? 2 * SizeOf(subject.format.type) : 0;
  // Expected sizes leave out the lanes, which only a tree does without.
  const int lanes_spared = plan.tree ? ChooseLanes(count, without.bytes, /*one_table=*/true) : 0;
  return std::move(
      fitted.bytes + first_value < without.bytes + kBytesOfLane * lanes_spared ? fitted : without);
}

}  // namespace

Result<Fitted> Fit(const Subject& subject, const Executor& executor) {
  const int64_t count = subject.values.size();
  if (subject.base || subject.indexes || count > kShortChunk) return Search(subject, executor);
  if (auto bins = count < kFewValues ? BinsAtAGlance(subject.values, subject.format) : std::nullopt)
    return Fitted(FittedBins::Of(std::move(*bins), count));
  Fitted fitted(std::make_shared<Plan>());
  if (FindResiduals(subject, executor, fitted) &&
      FitAtAGlance(subject, KindOfKeys(subject.format), fitted))
    return fitted;
  fitted.memory = {};
  return Search(subject, executor);
}

}  // namespace tf_entropy
