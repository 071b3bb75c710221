#include "kernels/fit/plan.h"

#include <algorithm>
#include <utility>

#include "kernels/base/bit_io.h"
#include "kernels/tables/table.h"

namespace tf_entropy {
namespace {

// A list is its size, and then a column of the zigzag of each number less the one before.
template <typename Numbers>
void WriteList(const Numbers& numbers, BitWriter& out) {
  out.Number(numbers.size(), 0);
  if (numbers.empty()) return;
  Column steps(numbers.size());
  uint64_t before = 0, *step = steps.data();
  for (const int64_t number : numbers) *step++ = ZigZag(number - std::exchange(before, number));
  WriteColumn(steps, Zeros::kSpelledOut, out);
}

template <typename Numbers>
bool ReadList(BitReader& in, int64_t most, int64_t low, int64_t high, Numbers& numbers) {
  const int64_t size = in.UpTo(std::min(most, in.left()));
  if (size == 0) return true;
  uint64_t sum = 0;
  for (const uint64_t step : ReadColumn(size, Zeros::kSpelledOut, in)) {
    const int64_t number = sum += UnZigZag(step);
    if (number < low || number > high) return false;
    numbers.push_back(number);
  }
  return true;
}

bool ReadPrediction(BitReader& in, DType type, int rank, bool has_tolerance, Plan& plan) {
  Prediction& prediction = plan.prediction;
  prediction.uses_base = plan.has_base && in.Bits(1);
  const int64_t largest = INT64_MAX >> (64 - 8 * SizeOf(type));
  if (!ReadList(in, kMostRanks, -largest - 1, largest, prediction.ranks) ||
      !ReadList(in, kMostPredictedAxes, 0, rank - 1, prediction.axes)) {
    return false;
  }
  if (!prediction.ranks.empty()) return !plan.has_base && !has_tolerance && SizeOf(type) > 1;
  if (!has_tolerance || !in.Bits(1)) return true;
  const int exponent = UnZigZag(in.UpTo(4096)), radius = in.UpTo(255);
  prediction.interpolation = {exponent, radius};
  return !plan.has_base && !prediction.axes.empty() && Interpolation::Suits(type, exponent);
}

bool ReadContext(BitReader& in, DType type, const Dims& shape, Plan& plan) {
  Context& context = plan.context;
  if (!ReadList(in, kMostPlaces, 0, kMostClasses - 1, context.place_classes)) return false;
  if (const int64_t places = context.place_classes.size(); places > 0) {
    const int64_t rank = shape.size();
    context.place_axis = in.UpTo(plan.split ? rank : rank - 1);
    context.by_index = context.place_axis == rank;
    if (!in.ok() || (context.by_index ? places > kMaxTables : shape[context.place_axis] != places))
      return false;
  }
  context.signal = static_cast<Context::Signal>(plan.split ? in.UpTo(Context::kBase) : 0);
  if (context.signal == Context::kNone) return true;
  if (!ReadList(in, kMostClasses - 1, 1, INT32_MAX, context.thresholds)) return false;
  if (!std::is_sorted(context.thresholds.begin(), context.thresholds.end())) return false;
  if (context.signal == Context::kBase) return plan.has_base && IsFloat(type);
  if (context.signal == Context::kGroup) return true;
  context.row = in.UpTo(INT32_MAX);
  context.column = in.UpTo(context.row - kGroupSize);
  return true;
}

bool ReadPlan(BitReader& in, DType type, const Dims& shape, bool has_tolerance, Plan& plan) {
  plan.has_base = in.Bits(1);
  if (!ReadPrediction(in, type, shape.size(), has_tolerance, plan)) return false;
  if (in.Bits(1)) {
    const int bits = 8 * SizeOf(plan.ResidualType(type));
    const auto fold = static_cast<Split::Fold>(in.UpTo(Split::kRotate));
    const int plain_bits = in.UpTo(bits - 1), most_raw_bits = in.UpTo(bits - 1 - plain_bits);
    plan.split = {fold, plain_bits, most_raw_bits};
    if (!plan.split->Suits(bits)) return false;
    if (most_raw_bits == 0 && in.Bits(1)) {
      const uint32_t first = in.UpTo((int64_t{1} << std::min(bits - plain_bits, 32)) - 1);
      PrefixTree::Lengths lengths;
      if (!ReadList(in, PrefixTree::kMostSymbols, 0, UINT8_MAX, lengths)) return false;
      std::optional<PrefixTree> tree = PrefixTree::Of(std::move(lengths));
      if (tree) plan.tree = {first, std::move(*tree)};
      return tree.has_value();
    }
  }
  return ReadContext(in, type, shape, plan);
}

}  // namespace

Result<Plan> Plan::Parse(Bytes& bytes, DType type, const Dims& shape, bool has_tolerance) {
  BitReader in(bytes);
  Plan plan;
  if (!ReadPlan(in, type, shape, has_tolerance, plan) || in.Bits(in.left() % 8) != 0 || !in.ok()) {
    return DataLoss("the plan that the stream carries is malformed");
  }
  bytes = bytes.subspan(bytes.size() - in.left() / 8);
  return plan;
}

std::string Plan::Serialize(bool has_tolerance) const {
  std::string serialized;
  BitWriter out(&serialized);
  out.Bits(has_base, 1);
  if (has_base) out.Bits(prediction.uses_base, 1);
  WriteList(prediction.ranks, out);
  WriteList(prediction.axes, out);
  if (has_tolerance) out.Bits(prediction.interpolation.has_value(), 1);
  if (prediction.interpolation) {
    out.Number(ZigZag(prediction.interpolation->exponent), 0);
    out.Number(prediction.interpolation->radius, 0);
  }
  out.Bits(split.has_value(), 1);
  if (split) {
    for (const int number : {int{split->fold}, split->plain_bits, split->most_raw_bits})
      out.Number(number, 0);
    if (split->most_raw_bits == 0) out.Bits(tree.has_value(), 1);
  }
  if (tree) {
    out.Number(tree->first, 0);
    WriteList(tree->tree.lengths(), out);
    return serialized;
  }
  WriteList(context.place_classes, out);
  if (!context.place_classes.empty()) out.Number(context.place_axis, 0);
  if (split) out.Number(context.signal, 0);
  if (context.signal != Context::kNone) WriteList(context.thresholds, out);
  if (context.signal == Context::kNeighbours) {
    out.Number(context.row, 0);
    out.Number(context.column, 0);
  }
  return serialized;
}

DType Plan::ResidualType(DType type) const {
  if (prediction.interpolation) return DType::kInt32;
  return prediction.ranks.empty() ? IntegerOfSize(SizeOf(type), /*is_signed=*/true) : DType::kInt16;
}

}  // namespace tf_entropy
