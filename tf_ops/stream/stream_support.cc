#include "tf_ops/stream/stream_support.h"

#include <algorithm>

namespace tf_entropy {
namespace {

constexpr int64_t kCacheBytes = int64_t{256} << 20;

Result<PartialShape> ItemShapeOf(const Tensor& tensor) {
  TE_ASSIGN_OR_RETURN(Dims shape, IntegerVector(tensor, "shape"));
  if (shape.size() > kMaxRank) return InvalidArgument("shape has more than ", kMaxRank, " axes");
  for (int64_t size : shape) {
    if (size < kUnknownDim) return InvalidArgument("shape holds the negative size ", size);
  }
  return PartialShape(shape);
}

// The caches are never destroyed: TensorFlow's threads may outlive static destructors.
Cache<TableSet>& GivenTables() {
  static auto* cache =
      new Cache<TableSet>(kCacheBytes, [](const TableSet& set) { return set.memory(); });
  return *cache;
}

Cache<std::string>& BuiltTables() {
  static auto* cache = new Cache<std::string>(
      int64_t{64} << 20, [](const std::string& tables) -> int64_t { return tables.size(); });
  return *cache;
}

}  // namespace

CodebookCache& CarriedCodebooks() {
  static auto* cache = new CodebookCache(kCacheBytes);
  return *cache;
}

Status CheckValueType(tensorflow::DataType type, const char* name) {
  if (DTypeOf(type) <= DType::kFloat64) return {};
  return InvalidArgument(name, " must be of integers, floats or bools, not ",
                         tensorflow::DataTypeString(type));
}

Result<SharedTables> OptionalTables(OpKernelContext* context) {
  TE_ASSIGN_OR_RETURN(const Tensor* tables, OptionalInput(context, "tables"));
  if (tables == nullptr) return SharedTables();
  TE_RETURN_IF_ERROR(CheckRank(*tables, 0, "tables"));
  const Bytes serialized = BytesOf(Values<tstring>(*tables)[0]);
  return GivenTables().Get(AsText(serialized), [&] { return TableSet::Parse(serialized); });
}

Result<OptionalView> OptionalInputView(OpKernelContext* context, const char* name) {
  TE_ASSIGN_OR_RETURN(const Tensor* input, OptionalInput(context, name));
  return input ? OptionalView(ViewOf(*input)) : std::nullopt;
}

Result<OptionalView> OptionalBase(OpKernelContext* context) {
  TE_ASSIGN_OR_RETURN(const Tensor* base, OptionalInput(context, "base"));
  if (base == nullptr) return OptionalView();
  TE_RETURN_IF_ERROR(CheckValueType(base->dtype(), "base"));
  return OptionalView(ViewOf(*base));
}

Result<PartialShape> OptionalItemShape(OpKernelContext* context) {
  TE_ASSIGN_OR_RETURN(const Tensor* shape, OptionalInput(context, "shape"));
  return shape ? ItemShapeOf(*shape) : PartialShape();
}

Result<PartialShape> OptionalItemShape(InferenceContext* context) {
  TE_ASSIGN_OR_RETURN(const bool given, HasInput(context, "shape"));
  if (!given) return PartialShape();
  TE_RETURN_IF_ERROR(CheckInputRank(context, "shape", 1));
  if (const Tensor* known = InputValue(context, "shape"))
    TE_RETURN_IF_ERROR(ItemShapeOf(*known).status());
  return ShapeFromInputValue(context, InputNumber(context, "shape"));
}

std::vector<Bytes> StringsOf(const Tensor& tensor) {
  const Span<const tstring> strings = Values<tstring>(tensor);
  std::vector<Bytes> views(strings.size());
  std::transform(strings.begin(), strings.end(), views.begin(), BytesOf);
  return views;
}

std::vector<double> AsDoubles(const Tensor& tensor) {
  const auto widen = [](auto values) { return std::vector<double>(values.begin(), values.end()); };
  switch (tensor.dtype()) {
    case tensorflow::DT_HALF:
      return widen(Values<Eigen::half>(tensor));
    case tensorflow::DT_BFLOAT16:
      return widen(Values<tensorflow::bfloat16>(tensor));
    case tensorflow::DT_FLOAT:
      return widen(Values<float>(tensor));
    default:
      return widen(Values<double>(tensor));
  }
}

Result<BatchRequest> ReadBatchRequest(OpKernelContext* context, bool ragged, bool bare) {
  const Tensor& max_elements = Input(context, "max_elements");
  TE_RETURN_IF_ERROR(CheckRank(max_elements, 0, "max_elements"));
  TE_ASSIGN_OR_RETURN(PartialShape item_shape, OptionalItemShape(context));
  return BatchRequest{std::move(item_shape), ragged, bare, Values<int64_t>(max_elements)[0], {}};
}

Status OutputStreams(OpKernelContext* context, const Batch& batch, const Operands& operands,
                     const EncodeOptions& options) {
  TE_ASSIGN_OR_RETURN(const Span<tstring> data, Output<tstring>(context, 0, batch.shape()));
  const auto allocate = [&](int64_t item, int64_t size) { return ResizeString(data[item], size); };
  return EncodeBatch(batch, operands, options, allocate, PoolOf(context));
}

Status OutputTables(OpKernelContext* context, const Result<std::string>& tables) {
  TE_RETURN_IF_ERROR(tables.status());
  TE_ASSIGN_OR_RETURN(Span<tstring> output, Output<tstring>(context, 0, {}));
  SetString(output[0], *tables);
  return {};
}

Status OutputCachedTables(OpKernelContext* context, std::string_view key,
                          const std::function<Result<std::string>()>& build) {
  const auto share = [&]() -> Result<Cache<std::string>::Shared> {
    TE_ASSIGN_OR_RETURN(std::string tables, build());
    return std::make_shared<const std::string>(std::move(tables));
  };
  const std::string whole_key = Concat(context->op_kernel().type_string(), " ", key);
  TE_ASSIGN_OR_RETURN(const auto tables, BuiltTables().Get(whole_key, share));
  return OutputTables(context, *tables);
}

Result<StringAllocator> OutputString(OpKernelContext* context) {
  TE_ASSIGN_OR_RETURN(const Span<tstring> output, Output<tstring>(context, 0, {}));
  return StringAllocator([output](int64_t size) { return ResizeString(output[0], size); });
}

Distribution DistributionOf(OpKernelConstruction* context) {
  const auto name = Attr<std::string>(context, "distribution");
  if (name == "gaussian") return Distribution::kGaussian;
  return name == "laplace" ? Distribution::kLaplace : Distribution::kLogistic;
}

Status WithAdvice(const Status& status) {
  const auto with = [&](const char* advice) { return status.Reworded(status.message() + advice); };
  switch (status.cause()) {
    case Status::kNotAStream:
      return with(" (not from te.encode, or written with bare=True)");
    case Status::kItemShapesDiffer:
      return with("; only with ragged=True may they differ, and only in the first axis");
    default:
      return status;
  }
}

}  // namespace tf_entropy
