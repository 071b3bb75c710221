#include "kernels/mixture/block_coder.h"

#include <algorithm>
#include <type_traits>

#include "kernels/tensor/broadcast.h"

namespace tf_entropy {
namespace {

constexpr int kMostLanesToGuess = 8;

uint32_t TakeUniform(IntervalDecoder& coder, uint32_t total) {
  const uint32_t number = coder.Peek(total);
  coder.Take(number, 1);
  return number;
}

TE_NOINLINE uint32_t TakeDistance(IntervalDecoder& coder) {
  const uint32_t leading_bit = 1u << TakeUniform(coder, kDistanceLengths);
  return leading_bit + TakeUniform(coder, leading_bit) - 1;
}

bool Holds(const MixtureBins& bins, int begin, const int32_t* targets, int size) {
  for (int lane = 0, i = begin; lane < size; ++lane, ++i) {
    if (targets[lane] < bins.start[i] || targets[lane] >= bins.end[i]) return false;
  }
  return true;
}

}  // namespace

Result<Dims> ShapeToEncode(const View& y, const MixtureModel& model) {
  if (model.step && model.step->type != y.type) {
    return InvalidArgument("step is ", NameOf(model.step->type), ", but y is ", NameOf(y.type));
  }
  TE_ASSIGN_OR_RETURN(const Dims shape, MixtureShape(model, y.shape));
  const Dims values(shape.begin(), shape.end() - 1);
  if (NumElements(values) > kMaxMixtureValues) {
    return InvalidArgument("y and the parameters broadcast to ", FormatDims(shape),
                           "; the limit is ", kMaxMixtureValues, " values");
  }
  if (model.where) TE_RETURN_IF_ERROR(CheckBroadcast(model.where->shape, "where", values, "y"));
  return shape;
}

Status CheckShapeToDecode(const Dims& values, const MixtureModel& model, const char* name) {
  TE_ASSIGN_OR_RETURN(const Dims model_shape, MixtureShape(model));
  Dims shape = values;
  shape.push_back(model_shape.back());
  const std::string whole = Concat(name, " with its components");
  TE_RETURN_IF_ERROR(CheckedNumElements(shape, ("the shape of " + whole).c_str()).status());
  TE_RETURN_IF_ERROR(CheckBroadcast(
      model_shape, model.step ? "scale, loc, weights and step" : "scale, loc and weights", shape,
      whole.c_str()));
  // The shape of an empty batch is a guess.
  if (!model.where || (!values.empty() && values.front() == 0)) return {};
  return CheckBroadcast(model.where->shape, "where", values, name);
}

CodeFinder::CodeFinder(const View& y, const MixtureModel& model, const Dims& shape)
    : reader_(model, shape) {
  const Dims values(shape.begin(), shape.end() - 1);
  const auto open = [&](auto& inputs) {
    inputs.emplace(std::decay_t<decltype(*inputs)>{{y, values}});
    if (model.step) inputs->step.emplace(*model.step, values);
  };
  y.type == DType::kFloat32 ? open(narrow_) : open(wide_);
}

Status CodeFinder::Load(int64_t begin, int size) {
  TE_RETURN_IF_ERROR(reader_.Load(begin, size));
  if (reader_.coded().count == 0) return {};
  TE_RETURN_IF_ERROR(narrow_ ? Round(*narrow_) : Round(*wide_));
  reader_.FindValues(values_, bins_);
  return {};
}

template <typename T>
Status CodeFinder::Round(Inputs<T>& inputs) {
  const CodedPositions& coded = reader_.coded();
  const MixtureBlock& block = reader_.block();
  const T* const y = inputs.y.Read(coded);
  const auto misfit = [&](int i, auto... rule) {
    return InvalidArgument("y", inputs.y.PlaceOf(coded.At(i)), " is ", y[i], "; it must ", rule...);
  };
  bool rounded_all = false;
  if constexpr (std::is_same_v<T, float>) rounded_all = reader_.Round(y, values_);
  const T* const step = inputs.step && !rounded_all ? inputs.step->Read(coded) : nullptr;
  for (int i = 0; !rounded_all && i < coded.count; ++i) {
    const T in_steps = step == nullptr ? y[i] : y[i] / step[i];
    // The sum's last bit is worth 1, so adding rounds, ties to even.
    constexpr double kPivot = 0x1.8p52;
    const uint64_t rounded = BitCast<uint64_t>(in_steps + kPivot) - BitCast<uint64_t>(kPivot);
    values_[i] = static_cast<int32_t>(rounded);
    if (static_cast<uint64_t>(int64_t{values_[i]}) != rounded) {
      return misfit(i, "be finite, and fit int32 once ",
                    step == nullptr ? "" : "divided by step and ", "rounded");
    }
  }
  for (int i = 0; block.rows.bounded && i < coded.count; ++i) {
    if (values_[i] < block.lowest[i] || values_[i] > block.highest[i]) {
      return misfit(i, "lie in value_range, from ", block.rows.low, " to ", block.rows.high);
    }
  }
  return {};
}

void TakeCodes(const MixtureReader& reader, Span<IntervalDecoder> coders, int32_t* values,
               int32_t* starts) {
  const int64_t count = reader.coded().count;
  if (count == 0) return;
  // Few lanes leave a search's vectors mostly empty. But they go with low rates, where the
  // likeliest value is nearly always the right one.
  const bool guesses = coders.size() <= kMostLanesToGuess;
  MixtureBins guessed, found;
  if (guesses) reader.FindValues(reader.block().guess, guessed);

  int32_t targets[kMaxMixtureLanes] = {};
  for (int lane = 0; lane < coders.size(); ++lane) targets[lane] = coders[lane].Peek(kMixtureTotal);
  for (int begin = 0; begin < count; begin += coders.size()) {
    const int lanes = std::min(coders.size(), count - begin);
    const bool right = guesses && Holds(guessed, begin, targets, lanes);
    if (!right) reader.FindCounts(targets, begin, lanes, found);
    const MixtureBins& bins = right ? guessed : found;
    for (int lane = 0, i = begin; lane < lanes; ++lane, ++i) {
      const uint32_t start = starts[i] = bins.start[i], end = bins.end[i];
      uint32_t value = reader.block().first_value[i] + bins.bin[i];
      coders[lane].Take(start, end - start);
      if (reader.HasDistance(bins, i)) {
        const uint32_t distance = TakeDistance(coders[lane]);
        value += start == 0 ? -distance : distance;
      }
      values[i] = static_cast<int32_t>(value);
      // Here, the slow division overlaps the next lane's work.
      targets[lane] = coders[lane].Peek(kMixtureTotal);
    }
  }
}

Status OtherMixtures() {
  return DataLoss(
      "does not decode with these parameters. The likely causes, in order: scale, loc or "
      "weights have drifted, as on another machine, though a mixture needs the "
      "encoder's bit for bit, which te.portable gives; they, step, where, scale_range or "
      "value_range are others than the encoder's");
}

}  // namespace tf_entropy
