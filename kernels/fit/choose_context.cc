#include "kernels/fit/choose_context.h"

#include <algorithm>
#include <numeric>

#include "kernels/base/ieee_math.h"
#include "kernels/base/vector_loop.h"
#include "kernels/fit/choose_bins.h"
#include "kernels/fit/classes.h"
#include "kernels/fit/estimates.h"
#include "kernels/fit/prediction.h"

namespace tf_entropy {
namespace {

// An axis this short gets a table for each place.
constexpr int64_t kShortAxis = 32;
// A table pays for its description only with this many values.
constexpr int64_t kValuesPerTable = 2048;
// With the groups' own table, a vector decoder holds these in registers. Neighbours say less, and
// each threshold of theirs takes time.
constexpr int kMostSignalClasses = 15, kMostNeighbourClasses = 10;
// Blocks of fewer neighbours spend their time starting and ending.
constexpr int64_t kShortestBlock = 64;

using Symbols = std::vector<uint32_t>;
using Classes = std::vector<uint16_t>;

// Thresholds in equal ratios, since a signal measures a scale.
struct Ladder {
  // Spans nearly all the signals. Where most are the least, it spans the others.
  template <typename Signals>
  Ladder(const Signals& signals, int classes) {
    constexpr size_t kPicks = 256;
    std::vector<int64_t> picks;
    const int64_t least = *std::min_element(signals.begin(), signals.end());
    for (size_t i = 0, step = 1; i < signals.size(); i += step) {
      if (signals[i] > least) picks.push_back(signals[i]), step = (signals.size() / kPicks) | 1;
    }
    low = high = least;
    if (picks.empty()) return;
    std::sort(picks.begin(), picks.end());
    if (picks.size() > 0.95 * std::min(signals.size(), kPicks)) low = picks[picks.size() / 100];
    high = picks[picks.size() - 1 - picks.size() / 200];
    ratio = ieee::Exp(ieee::Log((high + 2.0) / (low + 1.0)) / classes);
  }

  std::vector<int32_t> Thresholds() const {
    // The ratio may be that of other signals, and so near 1 that these would take billions of
    // steps.
    constexpr int kMostSteps = 1024;
    std::vector<int32_t> thresholds;
    double next = (low + 1.0) * ratio;
    for (int step = 0; ratio > 1 && step < kMostSteps; ++step, next *= ratio) {
      if (next >= high + 1 || thresholds.size() + 1 == kMostClasses / 2) break;
      const int32_t threshold = std::min<double>(next, INT32_MAX);
      if (thresholds.empty() || threshold > thresholds.back()) thresholds.push_back(threshold);
    }
    return thresholds;
  }

  int64_t low, high;
  double ratio = 1;
};

// The symbols of a sample of the residuals, and the classes that a context gives them.
class SymbolSample {
 public:
  SymbolSample(const Subject& subject, const View& residuals, Split split, int64_t wanted)
      : sample(residuals.size(), wanted),
        subject_(subject),
        residuals_(residuals),
        split_(split),
        symbols(Back(0)) {}

  Symbols Back(int64_t distance) {
    Symbols found(sample.size());
    void* const keys = keys_.Get<int64_t>(sample.size());
    sample.Gather(residuals_, distance, keys);
    FindSymbols(keys, SizeOf(residuals_.type), sample.size(), split_, found.data());
    return found;
  }

  static std::vector<int64_t> GroupSignals(const Symbols& of) {
    std::vector<int64_t> signals;
    for (size_t i = 0; i < of.size(); i += kGroupSize)
      signals.push_back(GroupSignal(&of[i], of.size() - i));
    return signals;
  }

  // For neighbours or the base.
  std::vector<uint16_t> Signals(const Context& context) {
    const int size = sample.size();
    std::vector<uint16_t> signals(size);
    if (context.signal == Context::kBase) {
      const DType type = subject_.base->type;
      sample.Gather(*subject_.base, 0, keys_.Get<int64_t>(size));
      KeyLoopsOf(SizeOf(type))
          .exponents(keys_.Get<int64_t>(size), size, FractionBits(type), signals.data());
      return signals;
    }
    std::vector<uint8_t> bytes(4 * size);
    const uint8_t* lists[4];
    for (int i = 0; i < 4; ++i) {
      ActivePlanLoops().clamp_to_bytes(Back(context.Distances()[i]).data(), size, &bytes[i * size]);
      lists[i] = &bytes[i * size];
    }
    ActivePlanLoops().add_four(lists, size, signals.data());
    return signals;
  }

  // Gives a context that has none yet the thresholds for this many classes.
  Classes ClassesOf(Context& context, int wanted = 0) {
    Classes classes(sample.size());
    if (context.by_index) {
      const View indexes =
          View::Dense(subject_.indexes->type, keys_.Get<int64_t>(sample.size()), {sample.size()});
      sample.Gather(*subject_.indexes, 0, indexes.data);
      (void)ForIndexBlocks(indexes, context.place_classes.size(),
                           [&](int64_t begin, const uint16_t* block, int count) {
                             ClassesOfIndexes(context, block, count, &classes[begin]);
                           });
    } else if (!context.place_classes.empty()) {
      sample.ForPlaces(DenseStrides(residuals_.shape)[context.place_axis],
                       context.place_classes.size(),
                       [&](int i, int64_t place) { classes[i] = context.place_classes[place]; });
    }
    if (context.signal == Context::kGroup) {
      const std::vector<int64_t> signals = GroupSignals(symbols);
      if (wanted > 0) context.thresholds = Ladder(signals, wanted).Thresholds();
      for (int i = 0; i < sample.size(); i += kGroupSize) {
        VectorLoop(std::min(kGroupSize, sample.size() - i),
                   [to = &classes[i], own = ClassOf(context, signals[i / kGroupSize])](int64_t j) {
                     to[j] += own;
                   });
      }
    } else if (context.signal != Context::kNone) {
      const std::vector<uint16_t> signals = Signals(context);
      if (wanted > 0) context.thresholds = Ladder(signals, wanted).Thresholds();
      ActivePlanLoops().classify(signals.data(), sample.size(), context.thresholds.data(),
                                 context.thresholds.size(), classes.data());
    }
    return classes;
  }

  // How often each step from one group's class to the next occurs.
  Census GroupSteps(const Context& context) {
    const std::vector<int64_t> own = GroupSignals(symbols), before = GroupSignals(Back(kGroupSize));
    int64_t counts[2 * kMostClasses] = {};
    for (size_t i = 0; i < own.size(); ++i)
      ++counts[kMostClasses + ClassOf(context, own[i]) - ClassOf(context, before[i])];
    Census census = {
        {}, static_cast<int64_t>(own.size()), (sample.population() + kGroupSize - 1) / kGroupSize};
    for (int i = 0; i < 2 * kMostClasses; ++i) {
      if (counts[i] > 0) census.rows.push_back({i - kMostClasses, counts[i]});
    }
    return census;
  }

  const Sample sample;

 private:
  const Subject& subject_;
  const View& residuals_;
  const Split split_;
  Scratch keys_;

 public:
  const Symbols symbols;
};

// Measures what contexts save, on symbols that are merged into a few buckets.
class Judge {
 public:
  explicit Judge(SymbolSample& sample) : sample_(sample), buckets_(sample.symbols.size()) {
    const Symbols& symbols = sample.symbols;
    const SymbolWindow window(symbols.data(), symbols.size());
    std::vector<int> counts(window.size + 1);
    for (const uint32_t symbol : symbols) ++counts[window.PlaceOf(symbol)];
    // Each bucket takes an equal share of what is left, so that rare symbols are told apart too.
    const int buckets = std::clamp<int>(symbols.size() / 128, 8, kBuckets);
    int bucket = 0, left = symbols.size(), own = 0;
    for (int& count : counts) {
      if (own > 0 && count > 0 && bucket + 1 < buckets &&
          own + count / 2 > left / (buckets - bucket))
        left -= own, own = 0, ++bucket;
      own += std::exchange(count, bucket);
    }
    for (size_t i = 0; i < symbols.size(); ++i) buckets_[i] = counts[window.PlaceOf(symbols[i])];
    alone_ = Bits(Classes(symbols.size()));
  }

  // Bits a value. Sets the context's thresholds if `classes` is not 0.
  double Saved(Context& context, int classes) {
    double bits = Bits(sample_.ClassesOf(context, classes)) +
                  5.0 * context.place_classes.size() * sample_.sample.share();
    if (context.signal == Context::kGroup) {
      const Census steps = sample_.GroupSteps(context);
      bits += TimesLog2(steps.counted);
      for (const Census::Row row : steps.rows) bits -= TimesLog2(row.count);
    }
    return (alone_ - bits) / buckets_.size();
  }

 private:
  static constexpr int kBuckets = 24;

  double Bits(const Classes& classes) const {
    int counts[kMostClasses][kBuckets] = {};
    for (size_t i = 0; i < classes.size(); ++i) ++counts[classes[i]][buckets_[i]];
    // A bucket stands for a few bins. The other term is the bias of an entropy from a sample.
    const double share = sample_.sample.share(),
                 for_each_cell = 3 * kBitsPerBin * share + kLog2E / 2;
    double bits = 0;
    for (const auto& own : counts) {
      const int total = std::accumulate(own, own + kBuckets, 0);
      for (int i = 0; total > 0 && i < kBuckets; ++i)
        bits += (own[i] > 0) * for_each_cell - TimesLog2(own[i]);
      bits += TimesLog2(total);
    }
    return bits;
  }

  SymbolSample& sample_;
  std::vector<uint8_t> buckets_;
  double alone_;
};

// For each place on an inner axis, the mean signal that a group of its values would have, from
// about `wanted` of them.
std::vector<int64_t> PlaceSignals(const View& residuals, Split split, int axis, int64_t wanted) {
  const int64_t stride = DenseStrides(residuals.shape)[axis], size = residuals.shape[axis],
                span = stride * size, spans = residuals.size() / span;
  const int64_t rows = std::clamp<int64_t>(wanted / stride, 1, spans), stretch = spans / rows;
  BlockAccess access(residuals);
  std::vector<uint32_t> sums(span);
  uint32_t symbols[kBlockSize];
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t first = (row * stretch + Scattered(row, stretch)) * span;
    for (int64_t begin = 0; begin < span; begin += kBlockSize) {
      const int count = BlockCount(begin, span);
      FindSymbols(access.Read(first + begin, count), SizeOf(residuals.type), count, split, symbols);
      VectorLoop(count, [&symbols, to = &sums[begin]](int64_t i) { to[i] += symbols[i]; });
    }
  }
  std::vector<int64_t> signals(size);
  for (int64_t place = 0; place < size; ++place) {
    signals[place] =
        std::accumulate(&sums[place * stride], &sums[place * stride] + stride, int64_t{0}) *
        kGroupSize / (rows * stride);
  }
  return signals;
}

struct Candidate {
  Context context;
  double saved = 0;
};

Candidate BestContext(const Subject& subject, const View& residuals, const Plan& plan, Split split,
                      int64_t wanted) {
  const Dims &shape = residuals.shape, strides = DenseStrides(shape),
             chunk_strides = DenseStrides(subject.chunk_shape);
  const int64_t tables = residuals.size() / kValuesPerTable;
  const int classes = std::min<int64_t>({tables, wanted / 128, kMostSignalClasses});
  SymbolSample sample(subject, residuals, split, wanted);
  Judge judge(sample);
  Candidate best;
  // `price` is the share of its saving that a slower context gives up.
  const auto consider = [&](Context context, int own_classes, double price = 0) {
    const double saved = judge.Saved(context, own_classes) * (1 - price);
    if (saved > best.saved) best = {context, saved};
    return Candidate{std::move(context), saved};
  };
  const auto by = [](Context::Signal signal) {
    Context context;
    return context.signal = signal, context;
  };
  const Candidate groups = plan.split ? consider(by(Context::kGroup), classes) : Candidate();
  for (int axis = shape.size() - 1, tried = 0; axis >= 0 && tried < 3; --axis) {
    Context places;
    places.place_axis = axis;
    if (shape[axis] > 1 && shape[axis] <= std::min(kShortAxis, tables)) {
      places.place_classes.resize(shape[axis]);
      std::iota(places.place_classes.begin(), places.place_classes.end(), 0);
      consider(places, 0), ++tried;
    }
    // Groups tell the places of outer axes apart.
    if (!plan.split || shape[axis] == 1 || strides[axis] >= kGroupSize ||
        shape[axis] > std::min<int64_t>(kMostPlaces, residuals.size() / 64))
      continue;
    const std::vector<int64_t> signals =
        PlaceSignals(residuals, split, axis, std::max(wanted / 128, wanted / shape[axis]));
    places.place_classes = ClassesOfPlaces(signals, classes, 1);
    const double saved = consider(places, 0).saved;
    if (std::min(saved, groups.saved) < best.saved / 8) continue;
    Context both = groups.context;
    both.place_axis = axis;
    both.place_classes = ClassesOfPlaces(
        signals, classes, Ladder(SymbolSample::GroupSignals(sample.symbols), classes).ratio);
    consider(std::move(both), 0, 0.05);
  }
  if (!plan.split) return best;
  if (plan.prediction.uses_base && HasFloatKeys(subject.format))
    consider(by(Context::kBase), classes);
  const auto is_large = [](uint32_t symbol) { return symbol > UINT8_MAX; };
  if (plan.prediction.interpolation || std::count_if(sample.symbols.begin(), sample.symbols.end(),
                                                     is_large) > sample.sample.size() / 4)
    return best;
  // The sample has the tensor's strides, and the coder those of a chunk.
  for (int axis = shape.size() - 2, tried = 0, inner = axis + 1; axis >= 0 && tried < 2; --axis) {
    if (subject.chunk_shape[axis + 1] > 1) inner = axis + 1;
    if (subject.chunk_shape[axis] < 4 ||
        chunk_strides[axis] - chunk_strides[inner] < kShortestBlock || strides[axis] > INT32_MAX)
      continue;
    Context neighbours = by(Context::kNeighbours);
    neighbours.row = strides[axis], neighbours.column = strides[inner];
    const double before = best.saved;
    consider(std::move(neighbours), std::min(classes, kMostNeighbourClasses), 0.1), ++tried;
    if (best.saved > before)
      best.context.row = chunk_strides[axis], best.context.column = chunk_strides[inner];
  }
  return best;
}

// Whether a symbol that a sample lacks lies among rare ones. An escape would cost it far more.
bool MissedByChance(const int32_t* counts, int size, int place) {
  constexpr int kReach = 3;
  const int near = std::accumulate(counts + std::max(place - kReach, 0),
                                   counts + std::min(place + kReach + 1, size), 0);
  return near >= 2 && near <= 4 * kReach;
}

// The context with the strides of the whole tensor.
Context AsSampled(Context context, const Subject& subject) {
  const Dims strides = DenseStrides(subject.values.shape),
             chunk_strides = DenseStrides(subject.chunk_shape);
  for (int64_t* stride : {&context.row, &context.column}) {
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      if (subject.chunk_shape[axis] > 1 && chunk_strides[axis] == *stride) {
        *stride = strides[axis];
        break;
      }
    }
  }
  return context;
}

}  // namespace

Classes ClassesOfPlaces(const std::vector<int64_t>& signals, int classes, double ratio) {
  Ladder ladder(signals, classes);
  if (ratio > 1) ladder.ratio = ratio;
  Context scale;
  scale.thresholds = ladder.Thresholds();
  Classes found(signals.size());
  for (size_t place = 0; place < signals.size(); ++place)
    found[place] = ClassOf(scale, signals[place]);
  return found;
}

Context ChooseContext(const Subject& subject, const View& residuals, const Plan& plan,
                      const Survey& survey, double least_saved) {
  if (residuals.size() < kFewestForContext) return {};
  const Split split = plan.split.value_or(survey.fine_split());
  const bool low_rate = survey.bits() < kLowRate;
  // A glance is enough to rule out most tensors that have no prediction either.
  if (!low_rate && plan.prediction.empty() &&
      BestContext(subject, residuals, plan, split, kGlance).saved < least_saved / 2)
    return {};
  Candidate best = BestContext(subject, residuals, plan, split, (low_rate ? 4 : 2) * kLook);
  return best.saved > least_saved ? std::move(best.context) : Context();
}

FittedBins FitSymbolTables(const Subject& subject, const View& residuals, const Plan& plan,
                           const Survey& survey) {
  const int64_t population = residuals.size();
  // Each probability that is learnt from a sample costs most of a bit for each time that the sample
  // fits into the tensor. This many values keep that to a few thousandths of the size.
  const int64_t learnt = std::min(survey.cells(), 160) *
                         (1 + plan.context.thresholds.size() +
                          std::min<size_t>(plan.context.place_classes.size(), kMostSignalClasses));
  const int64_t wanted = std::clamp<int64_t>(
      std::min<double>(200 * learnt / (survey.bits() + 0.01), population / 8), 4 * kLook, 1 << 18);
  SymbolSample sample(subject, residuals, *plan.split, wanted);
  Context context = AsSampled(plan.context, subject);
  const Classes classes = sample.ClassesOf(context);
  const Symbols& symbols = sample.symbols;
  const auto [first, width] = SymbolWindow(symbols.data(), symbols.size());
  const int tables = *std::max_element(classes.begin(), classes.end()) + 1;
  std::vector<int32_t> counts(tables * (width + 1));
  for (size_t i = 0; i < symbols.size(); ++i)
    ++counts[classes[i] * (width + 1) + std::min(symbols[i] - first, width)];

  FittedBins fitted = {{}, population * plan.split->plain_bits / 8.0};
  const auto add = [&](const Census& census) {
    BinChoice choice = census.rows.empty() ? BinChoice{{}, 0} : ChooseSingleKeys(census);
    choice.table.index = fitted.tables.size();
    fitted.tables.push_back(std::move(choice.table));
    fitted.bytes += choice.bits * census.population / 8;
  };
  if (context.signal == Context::kGroup) add(sample.GroupSteps(context));
  for (int table = 0; table < tables; ++table) {
    const int32_t* const own = &counts[table * (width + 1)];
    Census census = {{}, 0, 0};
    double other_bits = own[width] * 8.0 * (SizeOf(residuals.type) + 2);
    for (uint32_t i = 0; i < width; ++i) {
      const int count =
          own[i] > 0 ? own[i] : sample.sample.share() < 1 && MissedByChance(own, width, i);
      if (count == 0) continue;
      census.rows.push_back({static_cast<int32_t>(first + i), count});
      census.counted += count;
      other_bits += own[i] * plan.split->RawBitsOf(first + i);
    }
    std::sort(census.rows.begin(), census.rows.end(), [](auto a, auto b) { return a.key < b.key; });
    census.population = std::max<int64_t>(
        std::accumulate(own, own + width, 0) / sample.sample.share(), census.counted);
    add(census);
    fitted.bytes += other_bits / sample.sample.share() / 8;
  }
  return fitted;
}

}  // namespace tf_entropy
