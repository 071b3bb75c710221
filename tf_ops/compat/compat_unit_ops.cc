// The ops behind our entropy models. Each codes a whole batch of coding units, one string a unit.

#include "kernels/compat/dither.h"
#include "kernels/compat/table_numbers.h"
#include "tf_ops/compat/compat_support.h"

namespace tf_entropy::compat {
namespace {

constexpr int64_t kValuesPerTask = 1 << 14;

// The axes of `bottleneck` before its units.
Result<PartialShape> BatchShape(const PartialShape& bottleneck, int64_t coding_rank) {
  if (!bottleneck) return bottleneck;
  if (coding_rank > static_cast<int64_t>(bottleneck->size())) {
    return InvalidArgument("bottleneck has shape ", FormatDims(*bottleneck),
                           ", with fewer axes than coding_rank=", coding_rank);
  }
  return PartialShape(Dims(bottleneck->begin(), bottleneck->end() - coding_rank));
}

Status InferEncodeUnits(InferenceContext* context) {
  TE_ASSIGN_OR_RETURN(const int64_t coding_rank, AttrOf<int64_t>(context, "coding_rank"));
  TE_ASSIGN_OR_RETURN(const PartialShape batch,
                      BatchShape(InputShape(context, "bottleneck"), coding_rank));
  SetOutputShape(context, 0, batch);
  return {};
}

Status InferDecodeUnits(InferenceContext* context) {
  TE_ASSIGN_OR_RETURN(const PartialShape unit, ShapeArgument(context));
  TE_ASSIGN_OR_RETURN(const PartialShape shape, DecodedShape(InputShape(context, "strings"), unit));
  SetOutputShape(context, 0, shape);
  return {};
}

Status InferTableNumbers(InferenceContext* context) {
  TE_ASSIGN_OR_RETURN(const auto ranges, AttrOf<std::vector<int32_t>>(context, "index_ranges"));
  TE_ASSIGN_OR_RETURN(const PartialShape shape,
                      TableNumbersShape(InputShape(context, "indexes"), ranges));
  SetOutputShape(context, 0, shape);
  return {};
}

Status InferDither(InferenceContext* context) {
  TE_ASSIGN_OR_RETURN(const PartialShape shape, ShapeArgument(context));
  SetOutputShape(context, 0, shape);
  SetOutputShape(context, 1, shape);
  return CheckDitherShapes(shape, InputShape(context, "tables"),
                           InputShape(context, "level_offsets"));
}

REGISTER_OP("TfEntropy>RangeEncodeUnits")
    .Input("bottleneck: int32")
    .Input("lookup: int32")
    .Input("cdf_offset: int32")
    .Input("index: has_index * int32")
    .Output("strings: string")
    .Attr("coding_rank: int >= 0")
    .Attr("has_index: int >= 0")
    .SetShapeFn(ShapeFn<InferEncodeUnits>)
    .Doc(R"(Range-codes the last `coding_rank` axes as one string, as the handle ops would.

cdf_offset: For each table of `lookup`, the value that its symbol 0 stands for.
index: Each value's table. Without it, the last axes must be those of `cdf_offset`.
)");

REGISTER_OP("TfEntropy>RangeDecodeUnits")
    .Input("strings: string")
    .Input("shape: int32")
    .Input("lookup: int32")
    .Input("cdf_offset: int32")
    .Input("index: has_index * int32")
    .Output("bottleneck: int32")
    .Attr("check_end: bool")
    .Attr("has_index: int >= 0")
    .SetShapeFn(ShapeFn<InferDecodeUnits>)
    .Doc("Reverses RangeEncodeUnits, given the `shape` of a unit.");

REGISTER_OP("TfEntropy>RunLengthEncodeUnits")
    .Input("bottleneck: int32")
    .Output("strings: string")
    .Attr("coding_rank: int >= 0")
    .Attr("run_length_code: int")
    .Attr("magnitude_code: int")
    .Attr("use_run_length_for_non_zeros: bool")
    .SetShapeFn(ShapeFn<InferEncodeUnits>)
    .Doc("RunLengthEncode of the last `coding_rank` axes, for each place on the others.");

REGISTER_OP("TfEntropy>RunLengthDecodeUnits")
    .Input("strings: string")
    .Input("shape: int32")
    .Output("bottleneck: int32")
    .Attr("run_length_code: int")
    .Attr("magnitude_code: int")
    .Attr("use_run_length_for_non_zeros: bool")
    .SetShapeFn(ShapeFn<InferDecodeUnits>)
    .Doc("Reverses RunLengthEncodeUnits. A string that goes on after its last value is an error.");

REGISTER_OP("TfEntropy>TableNumbers")
    .Input("indexes: T")
    .Output("index: int32")
    .Attr("index_ranges: list(int) >= 1")
    .Attr("T: {float, double}")
    .SetShapeFn(ShapeFn<InferTableNumbers>)
    .Doc("Clamps and rounds down the indexes on the last axis, and reads them as digits.");

REGISTER_OP("TfEntropy>Dither")
    .Input("shape: int32")
    .Input("tables: int32")
    .Input("level_offsets: T")
    .Output("offsets: T")
    .Output("index: int32")
    .Attr("tables_per_level: int >= 0")
    .Attr("T: {half, bfloat16, float, double}")
    .SetShapeFn(ShapeFn<InferDither>)
    .Doc(R"(Draws the level of the universal models' dither for each value of a tensor of `shape`.

tables: Each value's table within its level. Its axes are the last ones of `shape`.
index: `level * tables_per_level + tables`.
)");

// The tables for the values of one call, and each value's number among them, or null.
struct Model {
  std::vector<LookupTable> tables;
  const int32_t* index;
};

Result<Model> ModelOf(OpKernelContext* context, const Dims& dims, size_t coding_rank) {
  TE_ASSIGN_OR_RETURN(auto tables, TablesOf(Input(context, "lookup")));
  const Span<const int32_t> firsts = Values<int32_t>(Input(context, "cdf_offset"));
  if (firsts.size() != static_cast<int64_t>(tables.size())) {
    return InvalidArgument("cdf_offset has ", firsts.size(), " entries, for ", tables.size(),
                           " tables");
  }
  for (int64_t i = 0; i < firsts.size(); ++i) tables[i].first_value = firsts[i];
  TE_ASSIGN_OR_RETURN(const Tensor* index, OptionalInput(context, "index"));
  if (index != nullptr) {
    TE_RETURN_IF_ERROR(CheckIndexShape(DimsOf(*index), dims, "bottleneck"));
    return Model{std::move(tables), Values<int32_t>(*index).data()};
  }
  const Dims prior = DimsOf(Input(context, "cdf_offset"));
  if (prior.size() > coding_rank ||
      !std::equal(prior.begin(), prior.end(), dims.end() - prior.size())) {
    return InvalidArgument("bottleneck has shape ", FormatDims(dims),
                           ", whose coding units must end with the prior's, ", FormatDims(prior));
  }
  return Model{std::move(tables), nullptr};
}

// Runs code(unit, its values) for each of `units` equal parts of `values`.
template <typename T, typename Code>
Status ForEachUnit(OpKernelContext* context, int64_t units, Span<T> values, const Code& code) {
  if (units == 0) return {};
  const int64_t size = values.size() / units;
  const auto task = [&](int64_t first, int64_t end, int) {
    for (int64_t i = first; i < end; ++i) {
      TE_RETURN_IF_ERROR(code(i, Span<T>(values.data() + i * size, size)));
    }
    return Status();
  };
  return PoolOf(context).TryRanges(units, 1 + kValuesPerTask / (1 + size), task);
}

class EncodeUnitsOp : public Op {
 public:
  explicit EncodeUnitsOp(OpKernelConstruction* context)
      : Op(context), coding_rank_(Attr<int64_t>(context, "coding_rank")) {}

 protected:
  Result<Tensor*> Strings(OpKernelContext* context) const {
    TE_ASSIGN_OR_RETURN(const PartialShape batch,
                        BatchShape(DimsOf(Input(context, "bottleneck")), coding_rank_));
    return AllocateOutput(context, 0, *batch);
  }

  const int64_t coding_rank_;
};

Result<Tensor*> DecodedUnits(OpKernelContext* context) {
  TE_ASSIGN_OR_RETURN(const Dims unit, ShapeArgument(context));
  TE_ASSIGN_OR_RETURN(const PartialShape dims,
                      DecodedShape(DimsOf(Input(context, "strings")), unit));
  return AllocateOutput(context, 0, *dims);
}

class RangeEncodeUnitsOp : public EncodeUnitsOp {
 public:
  using EncodeUnitsOp::EncodeUnitsOp;

  Status Run(OpKernelContext* context) override {
    const Tensor& values = Input(context, "bottleneck");
    TE_ASSIGN_OR_RETURN(Tensor * strings, Strings(context));
    TE_RETURN_IF_ERROR(CheckCoderCount(strings->NumElements(), "bottleneck"));
    TE_ASSIGN_OR_RETURN(Model model, ModelOf(context, DimsOf(values), coding_rank_));
    EncoderBatch batch(std::move(model.tables), strings->NumElements());
    TE_RETURN_IF_ERROR(batch.Encode(Values<int32_t>(values), model.index, DimsOf(values),
                                    SinksInto(*strings, values.NumElements()), PoolOf(context)));
    batch.Finish(SinksInto(*strings, 0));
    return {};
  }
};

class RangeDecodeUnitsOp : public Op {
 public:
  explicit RangeDecodeUnitsOp(OpKernelConstruction* context)
      : Op(context), check_end_(Attr<bool>(context, "check_end")) {}

  Status Run(OpKernelContext* context) override {
    const Tensor& strings = Input(context, "strings");
    TE_RETURN_IF_ERROR(CheckCoderCount(strings.NumElements(), "strings"));
    TE_ASSIGN_OR_RETURN(Tensor * values, DecodedUnits(context));
    const Dims dims = DimsOf(*values);
    TE_ASSIGN_OR_RETURN(Model model, ModelOf(context, dims, dims.size() - strings.dims()));
    std::vector<RangeDecoder> decoders;
    decoders.reserve(strings.NumElements());
    for (const tstring& text : Values<tstring>(strings)) decoders.emplace_back(BytesOf(text));
    DecoderBatch batch(std::move(model.tables), std::move(decoders));
    TE_RETURN_IF_ERROR(
        batch.Decode(MutableValues<int32_t>(*values), model.index, dims, PoolOf(context)));
    for (int64_t i = 0; check_end_ && i < batch.size(); ++i) {
      if (!batch.EndsExactly(i)) {
        return InvalidArgument("Sanity check failed: strings", FormatPlace(i, DimsOf(strings)),
                               " is damaged, or was made with other tables, indexes or shapes");
      }
    }
    return {};
  }

 private:
  const bool check_end_;
};

class RunLengthEncodeUnitsOp : public EncodeUnitsOp {
 public:
  explicit RunLengthEncodeUnitsOp(OpKernelConstruction* context)
      : EncodeUnitsOp(context), code_(OrFail(context, RunLengthCodeOf<true>(context))) {}

  Status Run(OpKernelContext* context) override {
    const Span<const int32_t> values = Values<int32_t>(Input(context, "bottleneck"));
    TE_RETURN_IF_ERROR(code_.CheckSize(values));
    TE_ASSIGN_OR_RETURN(Tensor * output, Strings(context));
    const Span<tstring> strings = MutableValues<tstring>(*output);
    return ForEachUnit(context, strings.size(), values, [&](int64_t i, Span<const int32_t> unit) {
      return code_.Encode(unit, SinkInto(strings[i], unit.size()));
    });
  }

 private:
  const RunLengthCode code_;
};

class RunLengthDecodeUnitsOp : public Op {
 public:
  explicit RunLengthDecodeUnitsOp(OpKernelConstruction* context)
      : Op(context), code_(OrFail(context, RunLengthCodeOf<true>(context))) {}

  Status Run(OpKernelContext* context) override {
    const Span<const tstring> strings = Values<tstring>(Input(context, "strings"));
    TE_ASSIGN_OR_RETURN(Tensor * values, DecodedUnits(context));
    return ForEachUnit(context, strings.size(), MutableValues<int32_t>(*values),
                       [&](int64_t i, Span<int32_t> unit) {
                         return code_.Decode(BytesOf(strings[i]), unit, /*check_end=*/true);
                       });
  }

 private:
  const RunLengthCode code_;
};

class TableNumbersOp : public Op {
 public:
  explicit TableNumbersOp(OpKernelConstruction* context)
      : Op(context), ranges_(Attr<std::vector<int32_t>>(context, "index_ranges")) {}

  Status Run(OpKernelContext* context) override {
    const Tensor& indexes = Input(context, "indexes");
    TE_ASSIGN_OR_RETURN(const PartialShape dims, TableNumbersShape(DimsOf(indexes), ranges_));
    TE_ASSIGN_OR_RETURN(Span<int32_t> numbers, Output<int32_t>(context, 0, *dims));
    return indexes.dtype() == tensorflow::DT_FLOAT
               ? TableNumbers(Values<float>(indexes), ranges_, numbers)
               : TableNumbers(Values<double>(indexes), ranges_, numbers);
  }

 private:
  const std::vector<int32_t> ranges_;
};

class DitherOp : public Op {
 public:
  explicit DitherOp(OpKernelConstruction* context)
      : Op(context), tables_per_level_(Attr<int32_t>(context, "tables_per_level")) {}

  Status Run(OpKernelContext* context) override {
    const Tensor &tables = Input(context, "tables"), &levels = Input(context, "level_offsets");
    TE_ASSIGN_OR_RETURN(const Dims shape, ShapeArgument(context));
    TE_RETURN_IF_ERROR(CheckDitherShapes(shape, DimsOf(tables), DimsOf(levels)));
    TE_ASSIGN_OR_RETURN(Tensor * offsets, AllocateOutput(context, 0, shape));
    TE_ASSIGN_OR_RETURN(Span<int32_t> index, Output<int32_t>(context, 1, shape));
    const auto dither = [&](auto bits) {
      using Bits = decltype(bits);
      Dither(Values<Bits>(levels), Values<int32_t>(tables), tables_per_level_,
             MutableValues<Bits>(*offsets), index, PoolOf(context));
    };
    const int size = tensorflow::DataTypeSize(levels.dtype());
    size == 2 ? dither(uint16_t()) : size == 4 ? dither(uint32_t()) : dither(uint64_t());
    return {};
  }

 private:
  const int32_t tables_per_level_;
};

using tensorflow::DEVICE_CPU;
REGISTER_KERNEL_BUILDER(Name("TfEntropy>Dither").Device(DEVICE_CPU), DitherOp);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>RangeEncodeUnits").Device(DEVICE_CPU), RangeEncodeUnitsOp);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>RangeDecodeUnits").Device(DEVICE_CPU), RangeDecodeUnitsOp);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>RunLengthEncodeUnits").Device(DEVICE_CPU),
                        RunLengthEncodeUnitsOp);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>RunLengthDecodeUnits").Device(DEVICE_CPU),
                        RunLengthDecodeUnitsOp);
REGISTER_KERNEL_BUILDER(Name("TfEntropy>TableNumbers").Device(DEVICE_CPU), TableNumbersOp);

}  // namespace
}  // namespace tf_entropy::compat
