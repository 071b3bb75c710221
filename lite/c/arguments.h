// The structs of the C API as the types of kernels/. Errors call an argument `name`.

#ifndef TF_ENTROPY_LITE_C_ARGUMENTS_H_
#define TF_ENTROPY_LITE_C_ARGUMENTS_H_

#include <initializer_list>
#include <memory>

#include "kernels/stream/batch.h"
#include "kernels/stream/container.h"
#include "kernels/tables/build_tables.h"
#include "kernels/tensor/view.h"
#include "lite/c/call.h"

namespace tf_entropy::lite {

Result<DType> TypeOf(te_type type, const char* name);
te_type PublicType(DType type);

Result<Distribution> DistributionOf(te_distribution distribution);

template <typename T>
Result<Span<const T>> ArrayOf(const T* data, uint64_t count, const char* name) {
  if (count > 0) TE_RETURN_IF_ERROR(Required(data, name));
  if (count > PTRDIFF_MAX / sizeof(T))
    return InvalidArgument(name, " cannot have the size ", count);
  return Span<const T>(data, count);
}

inline Result<Bytes> BytesOf(te_bytes bytes, const char* name) {
  return ArrayOf(static_cast<const uint8_t*>(bytes.data), bytes.size, name);
}

Result<PartialShape> ShapeOf(te_shape shape, const char* name);
Result<View> ViewOf(const te_tensor* tensor, const char* name);
Result<View> ViewOf(const te_tensor* tensor, const char* name,
                    std::initializer_list<DType> allowed);
Result<OptionalView> OptionalViewOf(const te_tensor* tensor, const char* name, DType type);
Result<View> IntegersOf(const te_tensor* tensor, const char* name);
Result<OptionalView> IndexesOf(const te_tensor* indexes);
Result<OptionalView> BaseOf(const te_tensor* base);

// A batch of no axes is one item.
Result<BatchDecoder> OpenItem(Bytes stream, te_shape shape, const int64_t* max_elements, bool bare);

// The shape of a pass to decode: the one given, or else that of its parameters.
Result<Dims> PassShape(te_shape given, Dims of_parameters, const OptionalView& where);

// The type that `options` asks for, or else the stream's own.
Result<DType> DecodedType(Bytes stream, const te_decode_options& options);

inline SharedTables SetOf(const te_tables* tables) {
  return tables != nullptr ? tables->set : nullptr;
}

inline int64_t MaxElements(const int64_t* given) {
  return given != nullptr ? *given : TE_DEFAULT_MAX_ELEMENTS;
}

// A tensor in row-major order, for the kernels that take no strides. Others are copied.
class DenseTensor {
 public:
  explicit DenseTensor(const View& given);

  const View& view() const { return view_; }
  const Dims& shape() const { return view_.shape; }

  template <typename T>
  Span<const T> values() const {
    return {reinterpret_cast<const T*>(view_.data), view_.size()};
  }

 private:
  View view_;
  std::unique_ptr<char[]> copy_;
};

// Hands a result to the caller.
class Output {
 public:
  static Result<Output> To(te_output* output, const char* name);

  // Each throws if there is no room.
  void* Allocate(DType type, Span<const int64_t> shape) const;
  View AllocateView(DType type, const Dims& shape) const;
  Span<int32_t> AllocateInt32(const Dims& shape) const;
  StringAllocator ForString() const;

 private:
  explicit Output(te_output* output) : output_(output) {}

  te_output* output_;
};

}  // namespace tf_entropy::lite

#endif  // TF_ENTROPY_LITE_C_ARGUMENTS_H_
