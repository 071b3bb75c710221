// Resolves arbitrary subscripts against arbitrary shapes. Checks that the result stays within each
// axis, that hiding facts never changes what stays known, and that the copy loops agree.

#include <cstdlib>
#include <numeric>

#include "kernels/base/byte_io.h"
#include "kernels/tensor/strided_copy.h"
#include "kernels/tensor/strided_slice.h"

namespace tf_entropy {
namespace {

void Require(bool holds) {
  if (!holds) std::abort();
}

// Mostly small, and sometimes next to either end of int64.
int64_t ReadNumber(ByteReader& reader) {
  const int8_t code = reader.Fixed(1);
  return code > 120 ? INT64_MAX - (127 - code) : code < -120 ? INT64_MIN + (code + 128) : code;
}

void CheckAxes(const ResolvedSlice& slice) {
  for (size_t axis = 0; axis < slice.input_shape.size(); ++axis) {
    const int64_t dim = slice.input_shape[axis], size = slice.dense_shape[axis];
    const __int128 begin = *slice.begin[axis], end = *slice.end[axis];
    const __int128 stride = *slice.strides[axis], last = begin + (size - 1) * stride;
    Require(size >= 0 && size <= dim && stride != 0);
    if (size > 0) Require(begin >= 0 && begin < dim && last >= 0 && last < dim);
    Require(stride > 0 ? last < end && last + stride >= end : last > end && last + stride <= end);
    const int output = slice.input_to_output[axis];
    if (output == kNoAxis) {
      Require(size == 1);
    } else {
      Require(slice.output_shape[output] == size);
      Require(slice.output_to_input[output] == static_cast<int>(axis));
    }
  }
}

void CheckWithFactsHidden(const ResolvedSlice& slice, Subscript subscript, uint64_t hidden) {
  const auto hide = [&hidden] { return (hidden = hidden >> 1 | hidden << 63) & 1; };
  Dims shape = slice.input_shape;
  for (int64_t& size : shape) size = hide() ? kUnknownDim : size;
  for (std::vector<Bound>* bounds : {&subscript.begin, &subscript.end, &subscript.strides}) {
    for (Bound& bound : *bounds) bound = hide() ? Bound() : bound;
  }
  const Result<ResolvedSlice> partial = ResolveSlice(shape, subscript);
  Require(partial.ok() && partial->output_shape.size() == slice.output_shape.size());
  for (size_t axis = 0; axis < slice.output_shape.size(); ++axis) {
    const int64_t size = partial->output_shape[axis];
    Require(size == kUnknownDim || size == slice.output_shape[axis]);
  }
  Require(partial->is_identity <= slice.is_identity);
  Require(partial->has_unit_strides <= slice.has_unit_strides);
  Require(partial->cuts_first_axis_only <= slice.cuts_first_axis_only);
  Require(AlignValue(*partial, slice.output_shape).ok());
}

// Adding a slice's own elements back must double those, and only those.
void CheckLoops(const ResolvedSlice& slice) {
  std::vector<uint32_t> x(NumElements(slice.input_shape)), y(x.size());
  std::vector<uint32_t> part(NumElements(slice.dense_shape));
  std::iota(x.begin(), x.end(), 1);
  const View part_view = View::Dense(DType::kUint32, part.data(), slice.dense_shape);
  WriteView(part_view, SliceView(View::Dense(DType::kUint32, x.data(), slice.input_shape), slice),
            Overwriting(4));
  if (slice.is_identity) Require(part == x);
  UpdateSlice(slice, x.data(), part_view, Adding<uint32_t>(), y.data(), {});
  for (const uint32_t element : part) x.at(element - 1) += element;
  Require(x == y);
}

void Check(ByteReader reader) {
  Dims shape(reader.Fixed(1) % 12);
  for (int64_t& size : shape) size = ReadNumber(reader) & INT64_MAX;
  Subscript subscript;
  for (int length = reader.Fixed(1) % 70; length > 0; --length) {
    subscript.begin.push_back(ReadNumber(reader));
    subscript.end.push_back(ReadNumber(reader));
    subscript.strides.push_back(ReadNumber(reader));
  }
  SliceMasks& masks = subscript.masks;
  for (int64_t* mask :
       {&masks.begin, &masks.end, &masks.ellipsis, &masks.new_axis, &masks.shrink_axis}) {
    *mask = UnZigZag(reader.Varint());
  }
  const Result<ResolvedSlice> slice = ResolveSlice(shape, subscript);
  if (!slice.ok()) return;
  CheckAxes(*slice);
  CheckWithFactsHidden(*slice, subscript, reader.Fixed(8));
  const Result<int64_t> count = CheckedNumElements(shape, "shape");
  if (count.ok() && *count <= 100'000) CheckLoops(*slice);
}

}  // namespace
}  // namespace tf_entropy

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tf_entropy::Check(tf_entropy::ByteReader({data, static_cast<int64_t>(size)}));
  return 0;
}
