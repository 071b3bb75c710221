// Bins are aligned intervals, so they are the leaves of a binary tree over the keys' bits. Each
// node of that tree becomes one bin, is escaped, or splits in two, whichever takes the fewest bits,
// with the description of a bin counted against it. Costs are in bits for the values that were
// counted.

#include "kernels/fit/choose_bins.h"

#include <algorithm>
#include <functional>
#include <limits>

#include "kernels/base/byte_io.h"
#include "kernels/fit/estimates.h"
#include "kernels/tables/pmf_quantizer.h"

namespace tf_entropy {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();

// The share of the size that may be spent on speed: on look-ups that stay in the cache, on bins of
// one key, which need no second pass, and on so few of those that a decoder holds them in
// registers.
constexpr double kForLowPrecision = 0.002, kForSingleKeys = 0.0025, kForFewBins = 0.001;
constexpr size_t kFewBins = 15;
// Among several tables, one with raw bits makes the encoder search for the bin of every value.
constexpr double kForSingleKeysOfSeveral = 0.025;
// The same for bins with raw bits, where the limit is that of AVX-512.
constexpr double kForFewWideBins = 0.0005;
constexpr size_t kFewWideBins = 127;
// More bins than this are a dictionary, which no small price would shrink to so few.
constexpr size_t kMostBinsToWeed = 8 * kFewWideBins;
// Choosing among keys takes about as long for each as coding this many values.
constexpr double kValuesThatARowCosts = 32;
// Bits a value that are not worth any time.
constexpr double kNegligible = 0.0004;

// Fewer values than this say too little about the shape of a node, or about its low bits.
constexpr int64_t kFewestToTrust = 8;

// Bits a value that a 32-bit state loses at this precision, roughly.
double StateLoss(int precision) { return precision == 16 ? 0.004 : precision == 15 ? 0.001 : 0; }

struct Leaf {
  int64_t first;
  uint64_t count : 48, low : 8, high : 8;  // A dictionary has many.
};

struct Candidate {
  BinTable table;
  double bits = kNever;
  // The part of `bits` that a higher precision might save.
  double rounding_bits = kNever;
};

class Chooser {
 public:
  Chooser(const Census& census, int key_bits, int64_t tables)
      : rows_(census.rows),
        key_bits_(key_bits),
        most_bins_(std::min(kMaxBins / tables, kMaxTableWidth)),
        several_(tables > 1),
        grain_(census.grain),
        share_(static_cast<double>(census.counted) / census.population) {
    uint64_t used_bits = 0;
    Census::Row likeliest = rows_[0];
    before_.reserve(rows_.size() + 1);
    before_.push_back(0);
    for (const Census::Row row : rows_) {
      before_.push_back(before_.back() + row.count);
      used_bits |= row.key;
      if (row.count > likeliest.count) likeliest = row;
    }
    leaves_.reserve(rows_.size());
    total_ = before_.back(), log_total_ = Log2(total_);
    likeliest_key_ = likeliest.key;
    common_low_ = used_bits == 0 ? 0 : std::min(CountTrailingZeros(used_bits), key_bits - 1);
  }

  BinChoice Choose() {
    Candidate best = AtBestPrecision(&Chooser::PlantTree);
    const size_t bins = best.table.bins.size();
    // Quicker coding must pay for the time of choosing.
    const bool seeks_speed = total_ / share_ > kValuesThatARowCosts * rows_.size();
    if (seeks_speed && bins > kFewWideBins && bins <= kMostBinsToWeed) PreferFewWideBins(best);
    const double for_single_keys = several_      ? kForSingleKeysOfSeveral
                                   : seeks_speed ? kForSingleKeys
                                                 : 0;
    if (grain_ == 0 && LeastForSingleKeys() < (1 + for_single_keys) * best.bits + kBitsPerBin) {
      Candidate singles = AtBestPrecision(&Chooser::PlantSingleKeys);
      if (seeks_speed && singles.table.bins.size() > kFewBins) PreferFewBins(singles);
      if (singles.bits <= (1 + for_single_keys) * best.bits) best = std::move(singles);
    }
    return {std::move(best.table), best.bits / total_};
  }

  BinChoice ChooseSingleKeys() {
    Candidate best = AtBestPrecision(&Chooser::PlantSingleKeys);
    return {std::move(best.table), best.bits / total_};
  }

  // Of the narrowest bin that the rows call for beyond doubt.
  int LeastHigh() {
    constexpr double kBeyondDoubt = 8;
    extra_bits_per_bin_ = kBeyondDoubt;
    PlantTree();
    int least = key_bits_;
    for (const Leaf& leaf : leaves_) least = std::min<int>(least, leaf.high);
    return leaves_.empty() ? 0 : least;
  }

  static double Entropy(const std::vector<Census::Row>& rows) {
    double total = 0, bits = 0;
    for (const Census::Row row : rows) {
      total += row.count;
      bits -= TimesLog2(row.count);
    }
    return bits + total * Log2(total);
  }

 private:
  // Each key's probability must be learnt and described. So must its distance from the key before,
  // which a key that is seen once would take as an escape too.
  double LeastForSingleKeys() const {
    constexpr double kLeastBitsPerBin = 3;
    double bits =
        Entropy(rows_) + (rows_.size() - 1) * (Overfit(share_) + kLeastBitsPerBin * share_);
    for (size_t i = 1; i < rows_.size(); ++i) {
      const uint64_t distance = static_cast<uint64_t>(rows_[i].key) - rows_[i - 1].key;
      const uint64_t gap = (distance >> common_low_) - 1;
      bits += (BitWidth(gap) + (gap > 0)) * (rows_[i].count == 1 ? 1 : share_);
    }
    return bits;
  }

  Candidate AtBestPrecision(void (Chooser::*plant)()) {
    Candidate best;
    for (precision_ = kMinTablePrecision; precision_ <= kMaxTablePrecision; ++precision_) {
      leaves_.clear();
      (this->*plant)();
      const int64_t size = leaves_.size();
      if (size > most_bins_ && most_bins_ < (1 << precision_)) {
        KeepLikeliest(most_bins_ - most_bins_ / 16);  // Spare slots are for the common keys.
      } else if (size >= (1 << precision_)) {
        precision_ = std::min(FloorLog2(size), kMaxTablePrecision - 1);
        continue;
      } else if (4 * size > (1 << precision_) && total_ > 32 << precision_ &&
                 precision_ < kMaxTablePrecision - 1) {
        // So many values would surely pay for more slots.
        precision_ = std::min(FloorLog2(4 * size), kMaxTablePrecision - 2);
        continue;
      }
      Candidate candidate = Evaluate();
      const bool close =
          candidate.rounding_bits < kForLowPrecision * candidate.bits + kNegligible * total_;
      if (candidate.bits < best.bits) best = std::move(candidate);
      if (close) break;
    }
    return best;
  }

  // The other leaves' keys are escaped.
  void KeepLikeliest(size_t count) {
    if (leaves_.size() <= count) return;
    std::vector<uint64_t> counts(leaves_.size());
    std::transform(leaves_.begin(), leaves_.end(), counts.begin(),
                   [](Leaf leaf) -> uint64_t { return leaf.count; });
    std::nth_element(counts.begin(), counts.begin() + count, counts.end(), std::greater());
    const uint64_t least = counts[count];
    int64_t ties = std::count(counts.begin(), counts.begin() + count, least), kept = 0;
    for (const Leaf leaf : leaves_) {
      if (leaf.count > least || (leaf.count == least && ties-- > 0)) leaves_[kept++] = leaf;
    }
    leaves_.resize(kept);
  }

  void PreferFewBins(Candidate& singles) {
    // In registers more slots cost no time, once enough values pay for preparing the other
    // look-ups.
    constexpr double kEnoughForMoreSlots = 1 << 20;
    precision_ = kMinTablePrecision + (total_ >= kEnoughForMoreSlots * share_);
    leaves_.clear();
    PlantSingleKeys();
    KeepLikeliest(kFewBins);
    Candidate few = Evaluate();
    if (few.bits <= (1 + kForFewBins) * singles.bits) singles = std::move(few);
  }

  // Raises the price of a bin until few are left. That also weeds out splits that chance suggested.
  void PreferFewWideBins(Candidate& tree) {
    precision_ = tree.table.precision;
    const double most_bits = (1 + kForFewWideBins) * tree.bits;
    for (extra_bits_per_bin_ = 1;; extra_bits_per_bin_ *= 2) {
      leaves_.clear();
      PlantTree();
      Candidate few = Evaluate();
      if (few.bits > most_bits) break;
      tree = std::move(few);
      if (leaves_.size() <= kFewWideBins) break;
    }
    extra_bits_per_bin_ = 0;
  }

  double EscapeBytes(int64_t key, int64_t anchor) const {
    const uint64_t distance = static_cast<uint64_t>(key) - anchor;
    return std::min(VarintSize(ZigZag(distance) | (uint64_t{1} << grain_)), key_bits_ / 8 + 1);
  }

  // Escapes are rare, so their symbol has about two slots.
  double EscapeBits(int64_t key) const {
    return precision_ - 1 + 8 * EscapeBytes(key, likeliest_key_);
  }

  // For a bin of `count` values, without its stored bits. A rare one takes a whole slot all the
  // same, which the others pay for.
  double BinBits(int64_t count) const {
    const double per_slot = total_ * (1 << (kMaxTablePrecision - precision_)) * 0x1p-16;
    const double symbols = count >= per_slot ? count * log_total_ - TimesLog2(count)
                                             : count * precision_ + kLog2E * (per_slot - count);
    return symbols + kBitsPerBin * share_ + Overfit(share_) + extra_bits_per_bin_;
  }

  void AddLeaf(int64_t key, int low, int high, int64_t count) {
    const auto first = static_cast<int64_t>(static_cast<uint64_t>(key >> high) << high);
    leaves_.push_back({first, static_cast<uint64_t>(count), static_cast<uint8_t>(low),
                       static_cast<uint8_t>(high)});
  }

  void PlantSingleKeys() {
    for (const Census::Row row : rows_) {
      if (BinBits(row.count) > row.count * EscapeBits(row.key)) continue;
      AddLeaf(row.key, common_low_, common_low_, row.count);
    }
  }

  void PlantTree() {
    const auto is_negative = [](Census::Row row) { return row.key < 0; };
    const size_t zero =
        std::partition_point(rows_.begin(), rows_.end(), is_negative) - rows_.begin();
    uint64_t used_bits = 0;
    if (zero > 0) PlantNode(0, zero, key_bits_ - 1, used_bits);
    if (zero < rows_.size()) PlantNode(zero, rows_.size(), key_bits_ - 1, used_bits);
  }

  // Adds the best leaves for these rows, whose keys agree from bit `level` up, and returns their
  // cost. Sets in `used_bits` each bit that one of the keys has.
  double PlantNode(size_t begin, size_t end, int level, uint64_t& used_bits) {
    const int64_t count = before_[end] - before_[begin];
    const int64_t key = rows_[begin].key, last_key = rows_[end - 1].key;
    const int tight = std::max({BitWidth(key ^ last_key), common_low_, grain_});
    // Leaving out the empty part of the node takes a longer description, and bets that the sample
    // missed nothing there.
    const double shrinking =
        tight == level ? 0 : (level - tight) * share_ + (precision_ + level) * (1 - share_);
    const size_t leaves_before = leaves_.size();
    uint64_t own_bits = 0;
    double split = kNever;
    const bool repeats_known = share_ == 1 && count > static_cast<int64_t>(end - begin);
    if (key != last_key && (count >= kFewestToTrust || repeats_known)) {
      const auto in_lower_half = [&](Census::Row row) {
        return ((row.key >> (tight - 1)) & 1) == 0;
      };
      const size_t middle =
          std::partition_point(&rows_[begin], &rows_[end - 1], in_lower_half) - rows_.data();
      split = shrinking + PlantNode(begin, middle, tight - 1, own_bits);
      split += PlantNode(middle, end, tight - 1, own_bits);
    } else {
      for (size_t i = begin; i < end; ++i) own_bits |= rows_[i].key;
    }
    used_bits |= own_bits;

    const bool shows_low_bits = count >= kFewestToTrust && (key != last_key || grain_ > 0);
    const int low =
        shows_low_bits ? CountTrailingZeros(own_bits | (uint64_t{1} << tight)) : common_low_;
    const double bin = BinBits(count);
    const double whole = bin + count * (level - low),
                 shrunk = bin + count * (tight - low) + shrinking;
    const double escaped = count * std::max(EscapeBits(key), EscapeBits(last_key));
    const double least = std::min({whole, shrunk, escaped});
    if (split < least) return split;
    leaves_.resize(leaves_before);
    if (least != escaped) AddLeaf(key, low, least == shrunk ? tight : level, count);
    return least;
  }

  // Gives the leaves their slots, and counts what the table would take.
  Candidate Evaluate() const {
    const int64_t slots = 1 << precision_, size = leaves_.size();
    if (size >= slots || size > most_bins_) return {};
    // What is seen only once measures what was not seen at all.
    double unseen = 0, escaped = 0, escape_bits = 0;
    auto leaf = leaves_.begin();
    for (const Census::Row row : rows_) {
      while (leaf != leaves_.end() && (row.key >> leaf->high) > (leaf->first >> leaf->high)) ++leaf;
      const bool covered = leaf != leaves_.end() && row.key >= leaf->first;
      if (covered && leaf->count > 1) continue;
      const double bits = 8 * EscapeBytes(row.key, size > 0 ? likeliest_key_ : 0);
      const double weight = covered ? 1 - share_ : row.count;
      (covered ? unseen : escaped) += weight;
      escape_bits += weight * bits;
    }
    std::vector<double> weights(size + 1, escaped + unseen);
    for (int64_t i = 0; i < size; ++i) weights[i + 1] = leaves_[i].count;
    std::vector<int32_t> counts(weights.size());
    if (2 * (total_ + unseen) <= slots) {
      // Every value has two slots or more, so plain rounding loses next to nothing.
      const double scale = (slots - 1) / (total_ + unseen);
      double sum = 0;
      int32_t left = slots;
      for (int64_t i = size; i > 0; --i)
        left -= counts[i] = static_cast<int32_t>((sum += weights[i]) * scale) - (slots - left);
      counts[0] = left;
    } else if (!QuantizeWeights(weights, precision_, /*keep_zeros=*/false, counts).ok()) {
      return {};
    }

    Candidate candidate = {{0, size == 0 ? kMinTablePrecision : precision_, {}}, 0, 0};
    candidate.table.bins.reserve(size);
    const double log_total = Log2(total_ + unseen);
    double symbol_bits = 0, ideal_bits = 0, stored_bits = 0;
    for (int64_t i = 0; i <= size; ++i) {
      if (weights[i] == 0) continue;
      symbol_bits += weights[i] * (precision_ - Log2(counts[i]));
      ideal_bits += weights[i] * log_total -
                    (i == 0 ? weights[i] * Log2(weights[i]) : TimesLog2(leaves_[i - 1].count));
      if (i == 0) continue;
      const Leaf leaf = leaves_[i - 1];
      candidate.table.bins.push_back({leaf.first, static_cast<uint8_t>(leaf.low),
                                      static_cast<uint8_t>(leaf.high),
                                      static_cast<uint16_t>(counts[i])});
      stored_bits += weights[i] * (leaf.high - leaf.low);
    }
    candidate.bits = symbol_bits + stored_bits + escape_bits + size * Overfit(share_) +
                     StateLoss(precision_) * total_ + DescriptionBits(candidate.table) * share_;
    // More slots would give some of the escaped keys bins, but not to those that are seen once.
    const bool may_gain_bins = total_ > slots;
    candidate.rounding_bits = symbol_bits - ideal_bits + (may_gain_bins ? escape_bits / 2 : 0);
    return candidate;
  }

  const std::vector<Census::Row>& rows_;
  const int key_bits_;
  const int64_t most_bins_;
  const bool several_;
  const int grain_;
  const double share_;           // Of the population that was counted.
  std::vector<int64_t> before_;  // The count of all rows before each.
  double total_, log_total_;
  int64_t likeliest_key_;
  int common_low_;  // How many low bits are zero in every key.

  int precision_ = kMinTablePrecision;
  double extra_bits_per_bin_ = 0;
  std::vector<Leaf> leaves_;
};

}  // namespace

BinChoice ChooseBins(const Census& census, int key_bits, int64_t tables) {
  return Chooser(census, key_bits, tables).Choose();
}

BinChoice ChooseSingleKeys(const Census& census) {
  return Chooser(census, 32, 1).ChooseSingleKeys();
}

int UsefulGrain(const Census& pilot, int key_bits) {
  // Fewer keys are quick to count as they are. A larger sample may split each bin this much more.
  constexpr size_t kFewKeys = 512;
  constexpr int kFinerBy = 3;
  if (pilot.exact() || pilot.rows.size() < kFewKeys) return 0;
  return std::max(Chooser(pilot, key_bits, 1).LeastHigh() - kFinerBy, 0);
}

// A large dictionary takes long to build, so it must serve many values, or save much on each. One
// that has room for only half of the keys still saves enough.
int64_t MostKeysToCount(int64_t population, const BinChoice& choice) {
  constexpr int64_t kSmallDictionary = 1 << 13;
  constexpr double kBitsOfHashes = 28;  // More than smooth float32 values take.
  const int64_t values_per_key = choice.bits > kBitsOfHashes ? 2 : 8;
  return std::clamp(population / values_per_key, kSmallDictionary, 2 * kMaxTableWidth);
}

bool WorthCountingAll(const Census& sample, int key_bits, const BinChoice& choice) {
  if (sample.exact()) return false;
  double once = 0, twice = 0;
  for (const Census::Row row : sample.rows) {
    once += row.count == 1;
    twice += row.count == 2;
  }
  // Chao's estimate of how many different keys there are. Each would need a slot.
  const double seen = sample.rows.size(), keys = seen + once * once / (2 * (twice + 1));
  if (keys > 1.25 * MostKeysToCount(sample.population, choice)) return false;
  // A sample's entropy is too low, by less than a bit for each key. Those seen once are rarer than
  // they seem besides, by Good and Turing's factor. Half a bit more covers a bell's tails.
  const double rarer = std::max(Log2((once + 1) / (2 * (twice + 1))) + 0.5, 1.0);
  const double entropy = (Chooser::Entropy(sample.rows) + seen + once * rarer) / sample.counted;
  // Wide keys are so dear to escape that one in the sample may stand for too many.
  return choice.bits > 1.005 * entropy + (key_bits == 64 ? 0.002 : 0.01);
}

}  // namespace tf_entropy
