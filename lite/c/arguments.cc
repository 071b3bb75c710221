#include "lite/c/arguments.h"

#include <algorithm>
#include <new>

#include "kernels/base/platform.h"
#include "kernels/tensor/broadcast.h"
#include "kernels/tensor/strided_copy.h"

namespace tf_entropy::lite {
namespace {

static_assert(TE_MAX_RANK == kMaxRank);

static_assert(TE_INT8 + static_cast<int>(DType::kFloat64) == TE_FLOAT64);

Result<Dims> SizesOf(int rank, const int64_t* sizes, const char* name) {
  if (rank < 0 || rank > kMaxRank) {
    return InvalidArgument(name, " has rank ", rank, ", which must be from 0 to ", kMaxRank);
  }
  if (rank > 0 && sizes == nullptr) return InvalidArgument("the shape of ", name, " is NULL");
  return Dims(sizes, sizes + rank);
}

}  // namespace

Result<DType> TypeOf(te_type type, const char* name) {
  if (type < TE_INT8 || type > TE_FLOAT64) {
    return InvalidArgument("the type of ", name, " is ", type, ", which names none");
  }
  return static_cast<DType>(type - TE_INT8);
}

te_type PublicType(DType type) { return static_cast<te_type>(TE_INT8 + static_cast<int>(type)); }

Result<Distribution> DistributionOf(te_distribution distribution) {
  switch (distribution) {
    case TE_GAUSSIAN:
      return Distribution::kGaussian;
    case TE_LAPLACE:
      return Distribution::kLaplace;
    case TE_LOGISTIC:
      return Distribution::kLogistic;
  }
  return InvalidArgument("distribution is ", static_cast<int>(distribution), ", which names none");
}

Result<PartialShape> ShapeOf(te_shape shape, const char* name) {
  if (shape.rank == 0 && shape.sizes == nullptr) return PartialShape();
  TE_ASSIGN_OR_RETURN(Dims sizes, SizesOf(shape.rank, shape.sizes, name));
  return PartialShape(std::move(sizes));
}

Result<View> ViewOf(const te_tensor* tensor, const char* name) {
  TE_RETURN_IF_ERROR(Required(tensor, name));
  TE_ASSIGN_OR_RETURN(const DType type, TypeOf(tensor->type, name));
  TE_ASSIGN_OR_RETURN(Dims shape, SizesOf(tensor->rank, tensor->shape, name));
  TE_ASSIGN_OR_RETURN(const int64_t count, CheckedNumElements(shape, name));
  View view = View::Dense(type, tensor->data, std::move(shape));
  if (count == 0) return view;
  if (tensor->data == nullptr) return InvalidArgument("the data of ", name, " is NULL");
  if (reinterpret_cast<uintptr_t>(tensor->data) % SizeOf(type) != 0) {
    return InvalidArgument("the data of ", name, " is not aligned to its elements");
  }
  if (tensor->strides != nullptr) std::copy_n(tensor->strides, tensor->rank, view.strides.begin());
  return view;
}

Result<View> IntegersOf(const te_tensor* tensor, const char* name) {
  TE_ASSIGN_OR_RETURN(View view, ViewOf(tensor, name));
  if (IsInteger(view.type)) return view;
  return InvalidArgument(name, " must hold integers, not ", NameOf(view.type));
}

Result<View> ViewOf(const te_tensor* tensor, const char* name,
                    std::initializer_list<DType> allowed) {
  TE_ASSIGN_OR_RETURN(View view, ViewOf(tensor, name));
  if (std::count(allowed.begin(), allowed.end(), view.type) > 0) return view;
  std::string names;
  for (DType type : allowed) names += Concat(names.empty() ? "" : " or ", NameOf(type));
  return InvalidArgument(name, " must hold ", names, ", not ", NameOf(view.type));
}

Result<OptionalView> OptionalViewOf(const te_tensor* tensor, const char* name, DType type) {
  if (tensor == nullptr) return OptionalView();
  TE_ASSIGN_OR_RETURN(View view, ViewOf(tensor, name, {type}));
  return OptionalView(std::move(view));
}

Result<OptionalView> IndexesOf(const te_tensor* indexes) {
  if (indexes == nullptr) return OptionalView();
  TE_ASSIGN_OR_RETURN(View view, IntegersOf(indexes, "indexes"));
  return OptionalView(std::move(view));
}

Result<OptionalView> BaseOf(const te_tensor* base) {
  if (base == nullptr) return OptionalView();
  TE_ASSIGN_OR_RETURN(View view, ViewOf(base, "base"));
  return OptionalView(std::move(view));
}

Result<BatchDecoder> OpenItem(Bytes stream, te_shape shape, const int64_t* max_elements,
                              bool bare) {
  TE_ASSIGN_OR_RETURN(PartialShape sizes, ShapeOf(shape, "shape"));
  return BatchDecoder::Open(
      {stream}, {}, {std::move(sizes), /*ragged=*/false, bare, MaxElements(max_elements), {}});
}

Result<Dims> PassShape(te_shape given, Dims of_parameters, const OptionalView& where) {
  // A `where` that does not fit is refused later, by name.
  if (where) of_parameters = BroadcastShapes(of_parameters, where->shape).value_or(of_parameters);
  TE_ASSIGN_OR_RETURN(const PartialShape wanted, ShapeOf(given, "shape"));
  Dims shape = wanted.value_or(of_parameters);
  for (size_t back = 1; back <= std::min(shape.size(), of_parameters.size()); ++back) {
    int64_t& size = shape[shape.size() - back];
    if (size == kUnknownDim) size = of_parameters[of_parameters.size() - back];
  }
  TE_RETURN_IF_ERROR(CheckedNumElements(shape, "shape").status());
  return shape;
}

Result<DType> DecodedType(Bytes stream, const te_decode_options& options) {
  if (options.type != TE_STORED_TYPE) return TypeOf(options.type, "the result");
  if (options.bare) return DType::kInt32;
  TE_ASSIGN_OR_RETURN(const Header header, Header::Read(stream));
  return header.type;
}

DenseTensor::DenseTensor(const View& given)
    : view_(View::Dense(given.type, given.data, given.shape)) {
  if (given.strides == view_.strides) return;
  copy_.reset(new char[SizeInBytes(given.type, given.shape)]);
  view_.data = copy_.get();
  WriteView(view_, given, Overwriting(SizeOf(given.type)));
}

Result<Output> Output::To(te_output* output, const char* name) {
  TE_RETURN_IF_ERROR(Required(output, name));
  return Output(output);
}

View Output::AllocateView(DType type, const Dims& shape) const {
  return View::Dense(type, Allocate(type, shape), shape);
}

Span<int32_t> Output::AllocateInt32(const Dims& shape) const {
  return {static_cast<int32_t*>(Allocate(DType::kInt32, shape)), NumElements(shape)};
}

void* Output::Allocate(DType type, Span<const int64_t> shape) const {
  output_->size = SizeInBytes(type, shape);
  output_->type = PublicType(type);
  output_->rank = shape.size();
  std::copy(shape.begin(), shape.end(), output_->shape);
  if (output_->allocate != nullptr) {
    output_->data = output_->allocate(output_);
    if (output_->data == nullptr) throw std::bad_alloc();
  } else if (const size_t room = output_->data ? output_->capacity : 0; output_->size > room) {
    throw OutputTooSmall{output_->size, room};
  }
  if (reinterpret_cast<uintptr_t>(output_->data) % SizeOf(type) != 0) throw OutputMisaligned();
  return output_->data;
}

StringAllocator Output::ForString() const {
  return [output = *this](int64_t size) {
    return static_cast<char*>(output.Allocate(DType::kUint8, Span<const int64_t>(&size, 1)));
  };
}

}  // namespace tf_entropy::lite
