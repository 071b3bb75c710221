// A convolution is a product whose left factor has a row for each output pixel, and a column for
// each tap and input channel. A transposed one is a plain one for each phase of its stride: only
// some taps reach the outputs of a phase, and they meet the inputs in reverse.

#include "kernels/portable/conv.h"

#include <array>
#include <cstring>
#include <numeric>
#include <vector>

#include "kernels/portable/loops.h"
#include "kernels/portable/product.h"
#include "kernels/tensor/strided_copy.h"

namespace tf_entropy::portable {
namespace {

// These keep all index arithmetic within int64.
constexpr int64_t kMostStep = int64_t{1} << 20;
constexpr int64_t kMostPadding = int64_t{1} << 40;

constexpr int kAxes = 3;                      // Images with fewer get leading axes of one pixel.
constexpr int64_t kDepthwiseGrain = 1 << 17;  // Multiply-adds.
constexpr int64_t kDepthwiseRun = 256;        // Outputs that are made together.
constexpr int64_t kCopiedRun = 64;            // Pixels whose windows the nearest cache holds.

// Tap t of output o reads input o * stride + t * dilation + origin.
struct Slide {
  Axis input = {1, 0}, taps = {1, 0}, output = {1, 0};
  int64_t stride = 1, dilation = 1, origin = 0;
};
using Slides = std::array<Slide, kAxes>;
using Place = std::array<int64_t, kAxes>;

template <typename T>
class Convolution {
 public:
  // The matrices lack only the image axes, which this adds to their rows.
  Convolution(const Slides& slides, const T* x, int64_t image_stride, Axis group_inputs,
              Matrices<T> filters, Matrices<T> y)
      : slides_(slides),
        x_(x),
        image_stride_(image_stride),
        channels_(group_inputs.size),
        filters_(filters),
        y_(y) {
    for (const Slide& slide : slides) {
      taps_.Append(slide.taps.size, slide.taps.stride);
      y_.rows.Append(slide.output.size, slide.output.stride);
    }
    filters_.rows = Offsets(taps_).Append(group_inputs.size, group_inputs.stride);
  }

  void Run(const Executor& executor) const {
    if (channels_ == 1 && y_.columns.count() == 1 && taps_.count() <= kBlockTerms) {
      return RunDepthwise(executor);
    }
    const auto copy = [this](int64_t group, Range pixels, Range terms, T* to) {
      CopyWindows(group, pixels, terms, to);
    };
    Multiply<T>(copy, filters_, y_, executor);
  }

 private:
  // How far tap number `tap` lies from the first.
  Place TapPlace(int64_t tap) const {
    Place place;
    for (int axis = kAxes; axis-- > 0; tap /= slides_[axis].taps.size) {
      place[axis] = (tap % slides_[axis].taps.size) * slides_[axis].dilation;
    }
    return place;
  }

  // Outputs that are neighbours along the last image axis.
  struct Pixels {
    const T* image;
    Place first;  // What the first tap of the first one reads.
    int64_t count;
  };

  // Terms that lie side by side in the input, from a channel of a tap on.
  struct Terms {
    Place tap;
    int64_t channel, count;
  };

  // Calls each(done, pixels) with at most `most` pixels at a time.
  template <typename Each>
  void ForEachRun(Range pixels, int64_t most, Each each) const {
    Place output;
    int64_t image = pixels.begin;
    for (int axis = kAxes; axis-- > 0; image /= slides_[axis].output.size) {
      output[axis] = image % slides_[axis].output.size;
    }
    for (int64_t done = 0; done < pixels.size;) {
      Pixels run = {x_ + image * image_stride_, {}, 0};
      run.count = std::min({most, pixels.size - done, slides_.back().output.size - output.back()});
      for (int axis = 0; axis < kAxes; ++axis) {
        run.first[axis] = output[axis] * slides_[axis].stride + slides_[axis].origin;
      }
      each(done, run);
      done += run.count;
      output.back() += run.count - 1;
      int axis = kAxes;
      while (axis-- > 0 && ++output[axis] == slides_[axis].output.size) output[axis] = 0;
      image += axis < 0;
    }
  }

  // The line of the input that a tap reads for these pixels, or null if that is beyond the edge.
  const T* LineOf(const Pixels& pixels, const Place& tap) const {
    const T* line = pixels.image;
    for (int axis = 0; axis < kAxes - 1; ++axis) {
      const int64_t pixel = pixels.first[axis] + tap[axis];
      if (pixel < 0 || pixel >= slides_[axis].input.size) return nullptr;
      line += pixel * slides_[axis].input.stride;
    }
    return line;
  }

  // Writes the terms of each pixel, `stride` apart.
  void CopyTerms(const Pixels& pixels, const Terms& terms, T* to, int64_t stride) const {
    const Slide& slide = slides_.back();
    const T* const line = LineOf(pixels, terms.tap);
    const int64_t length = line == nullptr ? 0 : slide.input.size * slide.input.stride;
    const auto start = [&](int64_t i) {
      const int64_t pixel = pixels.first.back() + terms.tap.back() + i * slide.stride;
      return std::clamp<int64_t>(pixel, -kBlockTerms - 1, slide.input.size) * slide.input.stride +
             terms.channel;
    };
    const auto copied_at_edge = [&](int64_t i) {
      const int64_t first = start(i);
      if (first >= 0 && first + terms.count <= length) return false;
      std::memset(to + i * stride, 0, terms.count * sizeof(T));
      const int64_t low = std::max<int64_t>(first, 0), high = std::min(first + terms.count, length);
      if (low < high) std::copy(line + low, line + high, to + i * stride + (low - first));
      return true;
    };
    int64_t begin = 0, end = pixels.count;
    while (begin < end && copied_at_edge(begin)) ++begin;
    while (begin < end && copied_at_edge(end - 1)) --end;
    if (begin == end) return;
    copy_(to + begin * stride, line + start(begin),
          {end - begin, stride, slide.stride * slide.input.stride}, {terms.count, 1, 1});
  }

  void CopyWindows(int64_t group, Range pixels, Range terms, T* to) const {
    const Slide& slide = slides_.back();
    const bool taps_touch = slide.dilation == 1 && slide.input.stride == channels_;
    const int64_t together = taps_touch ? slide.taps.size * channels_ : channels_;
    Terms pieces[kBlockTerms];
    int count = 0;
    for (int64_t done = 0; done < terms.size; done += pieces[count++].count) {
      const int64_t term = terms.begin + done;
      pieces[count] = {TapPlace(term / channels_), group * channels_ + term % channels_,
                       std::min(together - term % together, terms.size - done)};
    }
    ForEachRun(pixels, kCopiedRun, [&](int64_t done, const Pixels& run) {
      T* column = to + done * kBlockTerms;
      for (const Terms& piece : Span(pieces, count)) {
        CopyTerms(run, piece, column, kBlockTerms);
        column += piece.count;
      }
    });
  }

  // The same sums as the product's, with vectors across the groups of neighbouring pixels.
  void RunDepthwise(const Executor& executor) const {
    const Slide& slide = slides_.back();
    const int64_t taps = taps_.count(), groups = y_.items.count();
    const bool alone = slide.output.stride != groups || (slide.stride > 1 && groups >= 32);
    const int64_t most =
        alone ? 1 : std::clamp<int64_t>(kDepthwiseRun / groups, 1, slide.output.size);
    const int64_t width = most * groups;
    const auto multiply = ActiveLoopsOf<T>().multiply_channels;
    std::vector<T> repeated(taps * width);
    const std::vector<T> zeros(width);
    Place places[kBlockTerms];
    const T* weights[kBlockTerms];
    for (int64_t tap = 0; tap < taps; ++tap) {
      places[tap] = TapPlace(tap);
      weights[tap] = &repeated[tap * width];
      copy_(&repeated[tap * width], filters_.data + taps_[tap], {most, groups, 0}, {groups, 1, 1});
    }
    const int64_t grain = kDepthwiseGrain / (taps * groups);
    executor.ForRanges(y_.rows.count(), grain, [&](int64_t begin, int64_t end, int) {
      std::vector<T> copies(most > 1 ? taps * width : 0);
      ForEachRun({begin, end - begin}, most, [&](int64_t done, const Pixels& run) {
        const T* inputs[kBlockTerms];
        for (int64_t tap = 0; tap < taps; ++tap) {
          const T* const line = LineOf(run, places[tap]);
          const int64_t first = run.first.back() + places[tap].back();
          const int64_t last = first + (run.count - 1) * slide.stride;
          if (line == nullptr || last < 0 || first >= slide.input.size) {
            inputs[tap] = zeros.data();
          } else if (first >= 0 && last < slide.input.size && last - first < run.count) {
            inputs[tap] = line + first * groups;
          } else {
            inputs[tap] = &copies[tap * width];
            CopyTerms(run, {places[tap], 0, groups}, &copies[tap * width], groups);
          }
        }
        multiply(inputs, weights, taps, run.count * groups, y_.data + y_.rows[begin + done]);
      });
    });
  }

  const decltype(Writer::block) copy_ = Overwriting(sizeof(T)).block;
  const Slides slides_;
  const T* const x_;
  const int64_t image_stride_;
  const int64_t channels_;  // Of the input, in each group.
  Matrices<T> filters_, y_;
  Offsets taps_;
};

// The part of a transposed convolution that writes the pixels `phase`, `phase + stride` and so on.
struct Phase {
  Slide slide;
  int64_t filters_offset, y_offset;
};

// Leaves out the phases that no tap reaches.
std::vector<Phase> Phases(const Slide& whole) {
  const int64_t common = std::gcd(whole.stride, whole.dilation), tap_step = whole.stride / common;
  std::vector<Phase> phases;
  for (int64_t tap = 0; tap < std::min(tap_step, whole.taps.size); ++tap) {
    const int64_t pixel = tap * whole.dilation + whole.origin;  // Where input 0 lands.
    const int64_t phase = ((pixel % whole.stride) + whole.stride) % whole.stride;
    if (phase >= whole.output.size) continue;
    const Axis taps = {DivideUp(whole.taps.size - tap, tap_step), whole.taps.stride * tap_step};
    const Axis output = {DivideUp(whole.output.size - phase, whole.stride),
                         whole.output.stride * whole.stride};
    phases.push_back(
        {{whole.input, taps, output, 1, -whole.dilation / common, (phase - pixel) / whole.stride},
         tap * whole.taps.stride,
         phase * whole.output.stride});
  }
  return phases;
}

template <typename T>
void ConvolveAs(const ConvOptions& options, const View& x, const View& filters, const View& y,
                const Executor& executor) {
  const auto axis_of = [](const View& view, int axis) {
    return Axis{view.shape[axis], view.strides[axis]};
  };
  const int rank = options.strides.size();
  std::array<std::vector<Phase>, kAxes> phases;
  bool all_reached = true;
  for (int axis = -(kAxes - rank); axis < rank; ++axis) {
    const Slide slide = axis < 0 ? Slide() : Slide{axis_of(x, axis + 1),    axis_of(filters, axis),
                                                   axis_of(y, axis + 1),    options.strides[axis],
                                                   options.dilations[axis], -options.padding[axis]};
    std::vector<Phase>& list = phases[axis + kAxes - rank];
    list = options.transposed ? Phases(slide) : std::vector<Phase>{{slide, 0, 0}};
    const int64_t wanted = options.transposed ? std::min(slide.stride, slide.output.size) : 1;
    all_reached &= static_cast<int64_t>(list.size()) == wanted;
  }
  if (!all_reached) std::memset(y.data, 0, y.size() * sizeof(T));

  const int64_t groups = (options.transposed ? y : x).shape.back() / filters.shape[rank];
  const Axis of_pixels = axis_of(filters, rank), of_windows = {filters.shape.back() / groups, 1};
  const Axis inputs = options.transposed ? of_windows : of_pixels;
  const Axis outputs = options.transposed ? of_pixels : of_windows;
  Matrices<T> right = {}, output = {};
  right.items.Append(groups, of_windows.size);
  right.columns.Append(outputs.size, outputs.stride);
  output.items.Append(groups, outputs.size);
  output.rows.Append(y.shape[0], y.strides[0]);
  output.columns.Append(outputs.size, 1);
  for (const Phase& a : phases[0]) {
    for (const Phase& b : phases[1]) {
      for (const Phase& c : phases[2]) {
        right.data = DataOf<T>(filters) + a.filters_offset + b.filters_offset + c.filters_offset;
        output.data = DataOf<T>(y) + a.y_offset + b.y_offset + c.y_offset;
        Convolution<T>({a.slide, b.slide, c.slide}, DataOf<T>(x), x.strides[0], inputs, right,
                       output)
            .Run(executor);
      }
    }
  }
}

Status CheckNumbers(const Dims& numbers, const char* name, size_t count, int64_t least,
                    int64_t most) {
  const auto valid = [&](int64_t number) { return least <= number && number <= most; };
  if (numbers.size() == count && std::all_of(numbers.begin(), numbers.end(), valid)) return {};
  return InvalidArgument(name, " must be ", count, " numbers from ", least, " to ", most, ", not ",
                         FormatDims(numbers));
}

}  // namespace

Status CheckConv(const ConvOptions& options, const Dims& x, const Dims& filters, const Dims& y) {
  const auto mismatch = [&] {
    return InvalidArgument("filters of shape ", FormatDims(filters), " cannot turn x of shape ",
                           FormatDims(x), " into an output of shape ", FormatDims(y));
  };
  if (x.size() < 3 || x.size() > kAxes + 2) {
    return InvalidArgument("x must have 3 to 5 dimensions, not ", FormatDims(x));
  }
  if (filters.size() != x.size() || y.size() != x.size() || y[0] != x[0]) return mismatch();
  const size_t rank = x.size() - 2;
  TE_RETURN_IF_ERROR(CheckNumbers(options.strides, "strides", rank, 1, kMostStep));
  TE_RETURN_IF_ERROR(CheckNumbers(options.dilations, "dilations", rank, 1, kMostStep));
  TE_RETURN_IF_ERROR(CheckNumbers(options.padding, "padding", rank, -kMostPadding, kMostPadding));
  const int64_t of_pixels = (options.transposed ? y : x).back();
  const int64_t of_windows = (options.transposed ? x : y).back();
  if (of_windows != filters.back()) return mismatch();
  if (of_pixels == filters[rank]) return {};
  const int64_t groups = filters[rank] > 0 ? of_pixels / filters[rank] : 0;
  const bool grouped = groups > 0 && of_pixels % filters[rank] == 0 && of_windows % groups == 0;
  return grouped ? Status() : mismatch();
}

void Convolve(const ConvOptions& options, const View& x, const View& filters, const View& y,
              const Executor& executor) {
  if (y.size() == 0) return;
  if (filters.size() == 0) {
    std::memset(y.data, 0, y.size() * SizeOf(y.type));
    return;
  }
  VisitReal(y, [&](auto zero) { ConvolveAs<decltype(zero)>(options, x, filters, y, executor); });
}

}  // namespace tf_entropy::portable
