#include "kernels/portable/resample.h"

#include <algorithm>
#include <vector>

#include "kernels/base/platform.h"
#include "kernels/portable/loops.h"
#include "kernels/portable/offsets.h"
#include "kernels/tensor/strided_copy.h"

namespace tf_entropy::portable {
namespace {

constexpr int64_t kMostOutputs = 1024;   // In a piece.
constexpr int64_t kMostGathered = 8192;  // Values that a piece reads, if it can keep to that.
constexpr int64_t kGrain = 1 << 15;      // Values that are worth another thread.

// x is [lines, length, width], and y is [lines, places, width]. A task makes one piece of one line,
// and what a piece reads is worked out once for all the lines.
template <typename T>
class Resampler {
 public:
  Resampler(std::string_view function, const View& x, const View& picks, const View& factors,
            int axis, const View& y)
      : x_(DataOf<T>(x)),
        factors_(DataOf<T>(factors)),
        y_(DataOf<T>(y)),
        picks_(DataOf<int64_t>(picks)),
        span_(picks.shape[1]),
        width_(y.strides[axis]),
        x_line_(x.shape[axis] * width_),
        y_line_(y.shape[axis] * width_),
        lines_(y.size() / y_line_),
        gathers_(width_ < kWidestVector),
        piece_size_(gathers_ ? std::clamp<int64_t>(kMostGathered / span_, 1, kMostOutputs)
                             : kMostOutputs),
        divisor_(function == "mean" ? span_ : 1),
        fold_(loops_.folds[static_cast<int>(function == "maximum" ? Fold::kMaximum : Fold::kSum)]),
        divide_(function == "quotient" ? FindFunction<T>("divide") : nullptr),
        interpolate_(function == "interpolate" ? FindFunction<T>(function) : nullptr) {}

  void Run(const Executor& executor) const {
    const int64_t grain = kGrain / (std::min(piece_size_, y_line_) * span_);
    std::vector<Piece> pieces(executor.workers());
    executor.ForRanges(
        DivideUp(y_line_, piece_size_) * lines_, grain,
        [&](int64_t begin, int64_t end, int worker) { RunTasks(begin, end, pieces[worker]); });
  }

 private:
  struct Piece {
    Range outputs = {-1, 0};
    std::vector<int64_t> offsets;  // Of each value to gather, tap by tap.
    std::vector<T> gathered, factors;
    std::vector<const T*> rows;
  };

  void RunTasks(int64_t begin, int64_t end, Piece& piece) const {
    piece.rows.resize(span_);
    piece.factors.resize(piece_size_);
    piece.offsets.resize(gathers_ ? span_ * std::min(piece_size_, y_line_) : 0);
    piece.gathered.resize(piece.offsets.size());
    for (int64_t task = begin; task < end; ++task) {
      const int64_t line = task % lines_, start = task / lines_ * piece_size_;
      if (start != piece.outputs.begin) {
        piece.outputs = {start, std::min(piece_size_, y_line_ - start)};
        Prepare(piece);
      }
      Make(piece, x_ + line * x_line_, y_ + line * y_line_ + start);
    }
  }

  // Calls each(done, place, column, size) for the part of `outputs` at each place.
  template <typename Each>
  void ForEachPlace(Range outputs, Each each) const {
    int64_t place = outputs.begin / width_, column = outputs.begin % width_;
    for (int64_t done = 0, size; done < outputs.size; done += size, ++place, column = 0) {
      size = std::min(width_ - column, outputs.size - done);
      each(done, place, column, size);
    }
  }

  void Prepare(Piece& piece) const {
    ForEachPlace(piece.outputs, [&](int64_t done, int64_t place, int64_t column, int64_t size) {
      if (divide_ || interpolate_)
        copy_(&piece.factors[done], factors_ + place, {1, 0, 0}, {size, 1, 0});
      for (int64_t tap = 0; gathers_ && tap < span_; ++tap) {
        const int64_t first = std::max<int64_t>(picks_[place * span_ + tap], -1) * width_ + column;
        int64_t* const offsets = &piece.offsets[tap * piece.outputs.size + done];
        for (int64_t i = 0; i < size; ++i) offsets[i] = first + i;
      }
    });
  }

  void Make(Piece& piece, const T* x, T* y) const {
    static constexpr T kZeros[kMostOutputs] = {};
    const int64_t count = piece.outputs.size;
    const auto combine = [&](int64_t done, int64_t size) {
      if (!interpolate_) return fold_.rows(piece.rows.data(), span_, size, divisor_, y + done);
      const T* const inputs[] = {piece.rows[0], piece.rows[1], &piece.factors[done]};
      interpolate_->apply(inputs, size, y + done);
    };
    if (gathers_) {
      T* const gathered = piece.gathered.data();
      const int64_t* const offsets = piece.offsets.data();
      TE_UNROLL(4)
      for (int64_t i = 0, all = span_ * count; i < all; ++i) {
        gathered[i] = offsets[i] < 0 ? 0 : x[offsets[i]];
      }
      for (int64_t tap = 0; tap < span_; ++tap) piece.rows[tap] = gathered + tap * count;
      combine(0, count);
    } else {
      ForEachPlace(piece.outputs, [&](int64_t done, int64_t place, int64_t column, int64_t size) {
        for (int64_t tap = 0; tap < span_; ++tap) {
          const int64_t pick = picks_[place * span_ + tap];
          piece.rows[tap] = pick < 0 ? kZeros : x + pick * width_ + column;
        }
        combine(done, size);
      });
    }
    const T* const quotient[] = {y, piece.factors.data()};
    if (divide_) divide_->apply(quotient, count, y);
  }

  const TypedLoops<T>& loops_ = ActiveLoopsOf<T>();
  const decltype(Writer::block) copy_ = Overwriting(sizeof(T)).block;
  const T *const x_, *const factors_;
  T* const y_;
  const int64_t* const picks_;
  const int64_t span_, width_, x_line_, y_line_, lines_;
  const bool gathers_;  // Whether a place has too few values to fill a vector.
  const int64_t piece_size_, divisor_;
  const FoldLoops<T>& fold_;
  const Function<T>*const divide_, *const interpolate_;
};

}  // namespace

Result<Dims> ResampledShape(const Dims& x, const Dims& picks, int64_t axis) {
  if (axis < 0 || axis >= static_cast<int64_t>(x.size())) {
    return InvalidArgument("x has no axis ", axis, ", since its shape is ", FormatDims(x));
  }
  if (picks.size() != 2 || picks[1] == 0) {
    return InvalidArgument("picks must be a matrix with columns, not ", FormatDims(picks));
  }
  Dims shape = x;
  shape[axis] = picks[0];
  return shape;
}

Status Resample(std::string_view function, const View& x, const View& picks, const View& factors,
                int axis, const View& y, const Executor& executor) {
  const bool scales = function == "quotient" || (function == "interpolate" && picks.shape[1] == 2);
  if (!scales && function != "maximum" && function != "mean") {
    return InvalidArgument("there is no function '", function, "' of ", picks.shape[1], " picks");
  }
  if (scales && factors.size() != picks.shape[0]) {
    return InvalidArgument("factors has ", factors.size(), " numbers, but picks has ",
                           picks.shape[0], " rows");
  }
  if (y.size() == 0) return {};
  const int64_t* const first = DataOf<int64_t>(picks);
  if (const int64_t last = *std::max_element(first, first + picks.size()); last >= x.shape[axis]) {
    return InvalidArgument("picks holds ", last, ", but x has ", x.shape[axis], " places");
  }
  VisitReal(y, [&](auto zero) {
    Resampler<decltype(zero)>(function, x, picks, factors, axis, y).Run(executor);
  });
  return {};
}

}  // namespace tf_entropy::portable
