#include "kernels/quant/conv_shape.h"

#include <algorithm>

namespace tf_entropy::quant {
namespace {

bool Differ(int64_t a, int64_t b) { return a != kUnknownDim && b != kUnknownDim && a != b; }

Status CheckSteps(const Dims& steps, std::string_view name) {
  const auto valid = [](int64_t step) { return 1 <= step && step <= kMaxWindow; };
  if (steps.size() == 2 && valid(steps[0]) && valid(steps[1])) return {};
  return InvalidArgument(name, " must be two numbers from 1 to ", kMaxWindow, ", not ",
                         FormatDims(steps));
}

// Four dimensions, of which `first_side` and the next lie in [least, most] or are unknown.
Result<Dims> FourDims(const PartialShape& shape, std::string_view name, int first_side,
                      int64_t least, int64_t most) {
  const Dims dims = shape.value_or(Dims(4, kUnknownDim));
  if (dims.size() != 4) {
    return InvalidArgument(name, " must have 4 dimensions, not ", FormatDims(dims));
  }
  for (int64_t side : {dims[first_side], dims[first_side + 1]}) {
    if (side == kUnknownDim || (least <= side && side <= most)) continue;
    return InvalidArgument("the height and width of ", name, " must be from ", least, " to ", most,
                           ", but its shape is ", FormatDims(dims));
  }
  return dims;
}

int64_t Reach(int64_t filter, int64_t dilation) { return (filter - 1) * dilation + 1; }

// How many places the filter takes along `size` pixels.
int64_t CountWindows(const ConvOptions& options, int axis, int64_t size, int64_t filter) {
  const int64_t stride = options.strides[axis];
  if (size == kUnknownDim) return kUnknownDim;
  if (options.same_padding) return (size + stride - 1) / stride;
  if (filter == kUnknownDim) return kUnknownDim;
  return std::max<int64_t>(size - Reach(filter, options.dilations[axis]) + stride, 0) / stride;
}

Result<Dims> ForwardShape(const ConvOptions& options, const Dims& x, const Dims& filters) {
  if (x[3] != kUnknownDim && filters[2] != kUnknownDim && x[3] != filters[2]) {
    const int64_t groups = filters[2] > 0 && x[3] % filters[2] == 0 ? x[3] / filters[2] : 0;
    if (groups == 0 || (filters[3] != kUnknownDim && filters[3] % groups != 0)) {
      return InvalidArgument("x has ", x[3], " channels, which does not suit filters of shape ",
                             FormatDims(filters), " (height, width, input and output channels)");
    }
  }
  Dims output = {x[0], 0, 0, filters[3]};
  for (int axis : {0, 1}) {
    output[axis + 1] = CountWindows(options, axis, x[axis + 1], filters[axis]);
    if (output[axis + 1] == 0 && x[axis + 1] != 0) {
      return InvalidArgument("with VALID padding, x of shape ", FormatDims(x),
                             " is smaller than filters of shape ", FormatDims(filters),
                             " at dilations ", FormatDims(options.dilations));
    }
  }
  return output;
}

Result<Dims> TransposedShape(const ConvOptions& options, const Dims& x, const Dims& filters,
                             const PartialShape& requested) {
  TE_ASSIGN_OR_RETURN(Dims output, FourDims(requested, "output_shape", 1, 0, kMaxImageSide));
  if (Differ(x[3], filters[3])) {
    return InvalidArgument("x has ", x[3], " channels, which does not suit filters of shape ",
                           FormatDims(filters), " (height, width, output and input channels)");
  }
  if (Differ(output[0], x[0]) || Differ(output[3], filters[2]) ||
      Differ(CountWindows(options, 0, output[1], filters[0]), x[1]) ||
      Differ(CountWindows(options, 1, output[2], filters[1]), x[2])) {
    return InvalidArgument("output_shape ", FormatDims(output), " does not suit x of shape ",
                           FormatDims(x), " and filters of shape ", FormatDims(filters),
                           " at strides ", FormatDims(options.strides), " with ",
                           options.same_padding ? "SAME" : "VALID", " padding");
  }
  output[0] = std::max(output[0], x[0]);
  output[3] = std::max(output[3], filters[2]);
  return output;
}

}  // namespace

Result<Dims> ConvOutputShape(const ConvOptions& options, const PartialShape& input,
                             const PartialShape& filters, const PartialShape& requested) {
  TE_RETURN_IF_ERROR(CheckSteps(options.strides, "strides"));
  TE_RETURN_IF_ERROR(CheckSteps(options.dilations, "dilations"));
  TE_ASSIGN_OR_RETURN(const Dims x, FourDims(input, "x", 1, 0, kMaxImageSide));
  TE_ASSIGN_OR_RETURN(const Dims window, FourDims(filters, "filters", 0, 1, kMaxWindow));
  return options.transposed ? TransposedShape(options, x, window, requested)
                            : ForwardShape(options, x, window);
}

Result<ConvGeometry> ResolveConv(const ConvOptions& options, const Dims& input, const Dims& filters,
                                 const Dims& requested) {
  const bool transposed = options.transposed;
  if (transposed) TE_RETURN_IF_ERROR(CheckedNumElements(requested, "output_shape").status());
  TE_ASSIGN_OR_RETURN(const Dims output, ConvOutputShape(options, input, filters, requested));
  const auto resolve_axis = [&](int index) {
    ConvAxis axis = {input[index + 1],       output[index + 1],        filters[index],
                     options.strides[index], options.dilations[index], 0};
    const int64_t windows = transposed ? axis.input : axis.output;
    const int64_t size = transposed ? axis.output : axis.input;
    const int64_t covered = (windows - 1) * axis.stride + Reach(axis.filter, axis.dilation);
    if (options.same_padding) axis.padding = std::max<int64_t>(covered - size, 0) / 2;
    return axis;
  };
  const int64_t group_inputs = filters[transposed ? 3 : 2];
  const int64_t groups = group_inputs == 0 ? 1 : input[3] / group_inputs;
  return ConvGeometry{transposed, input[0],     resolve_axis(0),   resolve_axis(1),
                      groups,     group_inputs, output[3] / groups};
}

}  // namespace tf_entropy::quant
