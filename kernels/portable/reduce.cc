#include "kernels/portable/reduce.h"

#include <algorithm>

#include "kernels/portable/loops.h"
#include "kernels/portable/offsets.h"
#include "kernels/tensor/strided_copy.h"

namespace tf_entropy::portable {
namespace {

constexpr int64_t kWidth = 256;      // Neighbouring outputs that are made together.
constexpr int64_t kGrain = 1 << 15;  // Values that are worth another thread.

// Short rows are transposed so many at a time, into an odd number of cache lines.
constexpr int64_t kShortRowsTogether = 5 * kWidestVector;

Result<int> ResolveAxis(int64_t axis, const Dims& shape) {
  const int rank = shape.size();
  if (-rank <= axis && axis < rank) return static_cast<int>(axis < 0 ? axis + rank : axis);
  return InvalidArgument("x has no axis ", axis, ", since its shape is ", FormatDims(shape));
}

// 1 for each axis that is reduced, and 0 for the others.
Result<Dims> MarkAxes(const Dims& shape, const Dims& axes) {
  Dims marks(shape.size());
  for (int64_t axis : axes) {
    TE_ASSIGN_OR_RETURN(const int resolved, ResolveAxis(axis, shape));
    marks[resolved] = 1;
  }
  return marks;
}

Result<Fold> FoldNamed(std::string_view name) {
  if (name == "sum" || name == "mean") return Fold::kSum;
  if (name == "product") return Fold::kProduct;
  if (name == "maximum") return Fold::kMaximum;
  if (name == "minimum") return Fold::kMinimum;
  return InvalidArgument("there is no reduction '", name, "'");
}

template <typename T>
class Reduction {
 public:
  Reduction(Fold fold, bool mean, const View& x, const Dims& marks)
      : fold_(static_cast<int>(fold)), mean_(mean), x_(DataOf<T>(x)) {
    for (size_t axis = 0; axis < marks.size(); ++axis) {
      (marks[axis] ? reduced_ : kept_).Append(x.shape[axis], x.strides[axis]);
    }
  }

  void Run(T* y, const Executor& executor) const {
    const int64_t count = reduced_.count();
    const bool across = kept_.inner().stride == 1 && kept_.inner().size >= kPartialSums;
    const int64_t grain = std::max<int64_t>(kGrain / (count + 1), across ? kWidestVector * 4 : 1);
    executor.ForRanges(kept_.count(), grain, [&](int64_t begin, int64_t end, int) {
      if (!across && count > 0 && count <= kShortRow) return FoldShort(begin, end, y);
      for (int64_t start = begin; start < end; start += kWidth) {
        const Range outputs = {start, std::min(kWidth, end - start)};
        Elements elements;
        const int used = std::clamp<int64_t>(count, 1, kPartialSums);
        for (int element = 0; element < used; ++element) {
          Fill(kNeutral[fold_], outputs.size, elements[element]);
        }
        if (count > 0) across ? FoldAcross(outputs, elements) : FoldAlong(outputs, elements);
        for (int element = 1; element < used; ++element) {
          ActiveLoopsOf<double>().folds[fold_].across(elements[element], outputs.size, elements[0]);
        }
        for (int64_t i = 0; mean_ && i < outputs.size; ++i) elements[0][i] /= count;
        loops_.round(elements[0], outputs.size, y + start);
      }
    });
  }

 private:
  using Elements = double[kPartialSums][kWidth];

  // Where each output has few values: they are gathered so that a vector holds several outputs.
  void FoldShort(int64_t begin, int64_t end, T* y) const {
    const int64_t count = reduced_.count();
    const int64_t run = reduced_.inner().stride == 1 ? reduced_.inner().size : 1;
    alignas(64) T values[kShortRow][kShortRowsTogether];
    const T* rows[kShortRow];
    int64_t terms[kShortRow], firsts[kShortRowsTogether];
    reduced_.List({0, count}, terms);
    for (int64_t k = 0; k < count; ++k) rows[k] = values[k];
    for (int64_t start = begin; start < end; start += kShortRowsTogether) {
      const int64_t size = std::min(kShortRowsTogether, end - start);
      kept_.List({start, size}, firsts);
      for (int64_t k = 0; k < count; k += run) {
        loops_.transpose(x_ + terms[k], run, firsts, size, values[k], kShortRowsTogether);
      }
      loops_.folds[fold_].rows(rows, count, size, mean_ ? count : 1, y + start);
    }
  }

  // Where neighbouring outputs have neighbouring values.
  void FoldAcross(Range outputs, Elements& elements) const {
    const int64_t step = reduced_.inner().stride;
    kept_.ForEachRun(outputs, [&](int64_t done, int64_t first, int64_t width) {
      reduced_.ForEachRun({0, reduced_.count()}, [&](int64_t index, int64_t offset, int64_t size) {
        for (int64_t i = 0; i < size; ++i) {
          loops_.folds[fold_].across(x_ + first + offset + i * step, width,
                                     elements[(index + i) % kPartialSums] + done);
        }
      });
    });
  }

  // One output after another.
  void FoldAlong(Range outputs, Elements& elements) const {
    const auto along = loops_.folds[fold_].along;
    const int64_t count = reduced_.count();
    alignas(64) double partials[kWidth * kPartialSums];
    int64_t offsets[kWidth];
    Fill(kNeutral[fold_], outputs.size * kPartialSums, partials);
    kept_.List(outputs, offsets);
    for (int64_t i = 0; i < outputs.size; ++i) {
      const T* const x = x_ + offsets[i];
      double* const own = partials + i * kPartialSums;
      if (reduced_.consecutive()) along(x, count, own);
      for (int64_t start = 0; !reduced_.consecutive() && start < count; start += kWidth) {
        T values[kWidth];
        const Range piece = {start, std::min(kWidth, count - start)};
        reduced_.ForEachRun(piece, [&](int64_t done, int64_t offset, int64_t size) {
          Overwriting(sizeof(T)).block(values + done, x + offset, {1, 0, 0},
                                       {size, 1, reduced_.inner().stride});
        });
        along(values, piece.size, own);
      }
      offsets[i] = i * kPartialSums;
    }
    ActiveLoopsOf<double>().transpose(partials, kPartialSums, offsets, outputs.size, elements[0],
                                      kWidth);
  }

  const TypedLoops<T>& loops_ = ActiveLoopsOf<T>();
  const int fold_;
  const bool mean_;
  const T* const x_;
  Offsets kept_, reduced_;
};

// x and y have the shape [any, length, width].
template <typename T>
void ScanAs(Fold fold, const ScanOptions& options, const T* x, int64_t total, int64_t length,
            int64_t width, T* y, const Executor& executor) {
  const TypedLoops<T>& loops = ActiveLoopsOf<T>();
  const double neutral = kNeutral[static_cast<int>(fold)];
  const int64_t step = options.reverse ? -width : width, first = options.reverse ? length - 1 : 0;

  const auto scan_one = [&](int64_t place) {
    double result = neutral;
    for (int64_t i = 0; i < length; ++i, place += step) {
      const double next = fold == Fold::kSum ? result + x[place] : result * x[place];
      const double value = options.exclusive ? result : next;
      y[place] = static_cast<T>(value);
      if (value != value) loops.round(&value, 1, y + place);
      result = next;
    }
  };
  const auto scan_neighbours = [&](int64_t place, int64_t count) {
    double results[kWidth];
    std::fill_n(results, count, neutral);
    for (int64_t i = 0; i < length; ++i, place += step) {
      if (options.exclusive) loops.round(results, count, y + place);
      loops.folds[static_cast<int>(fold)].across(x + place, count, results);
      if (!options.exclusive) loops.round(results, count, y + place);
    }
  };

  const int64_t parts = DivideUp(width, kWidth),
                grain = kGrain / (length * std::min(width, kWidth));
  executor.ForRanges(total / (length * width) * parts, grain, [&](int64_t begin, int64_t end, int) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t column = (task % parts) * kWidth, count = std::min(kWidth, width - column);
      const int64_t place = ((task / parts) * length + first) * width + column;
      count == 1 ? scan_one(place) : scan_neighbours(place, count);
    }
  });
}

template <typename T>
void SoftmaxOfRows(const T* x, int64_t rows, int64_t length, bool log, T* y) {
  const TypedLoops<T>& loops = ActiveLoopsOf<T>();
  if (length > kShortRow || rows < kWidestVector) {
    for (int64_t i = 0; i < rows * length; i += length) loops.softmax(x + i, length, log, y + i);
    return;
  }
  alignas(64) T values[kShortRow * kShortRowsTogether] = {};
  int64_t firsts[kShortRowsTogether], columns[kShortRow];
  Offsets().Append(kShortRowsTogether, length).List({0, kShortRowsTogether}, firsts);
  Offsets().Append(kShortRow, kShortRowsTogether).List({0, kShortRow}, columns);
  for (int64_t start = 0; start < rows; start += kShortRowsTogether) {
    const int64_t size = std::min(kShortRowsTogether, rows - start);
    loops.transpose(x + start * length, length, firsts, size, values, kShortRowsTogether);
    loops.softmax_columns(values, length, kShortRowsTogether, size, log);
    loops.transpose(values, size, columns, length, y + start * length, length);
  }
}

}  // namespace

Result<Dims> ReducedShape(const Dims& x, const Dims& axes, bool keep_dims) {
  TE_ASSIGN_OR_RETURN(const Dims marks, MarkAxes(x, axes));
  Dims shape;
  for (size_t axis = 0; axis < x.size(); ++axis) {
    if (!marks[axis] || keep_dims) shape.push_back(marks[axis] ? 1 : x[axis]);
  }
  return shape;
}

Status Reduce(std::string_view function, const View& x, const Dims& axes, const View& y,
              const Executor& executor) {
  TE_ASSIGN_OR_RETURN(const Fold fold, FoldNamed(function));
  TE_ASSIGN_OR_RETURN(const Dims marks, MarkAxes(x.shape, axes));
  if (y.size() == 0) return {};
  // The other axes of an empty x may be too long to multiply.
  const View values = x.size() > 0 ? x : View::Dense(x.type, x.data, {y.size(), 0});
  VisitReal(y, [&](auto zero) {
    using T = decltype(zero);
    Reduction<T>(fold, function == "mean", values, x.size() > 0 ? marks : Dims{0, 1})
        .Run(DataOf<T>(y), executor);
  });
  return {};
}

Status Scan(std::string_view function, const ScanOptions& options, const View& x, const View& y,
            const Executor& executor) {
  if (function != "sum" && function != "product") {
    return InvalidArgument("there is no scan '", function, "'");
  }
  TE_ASSIGN_OR_RETURN(const int axis, ResolveAxis(options.axis, x.shape));
  if (x.size() == 0) return {};
  VisitReal(y, [&](auto zero) {
    using T = decltype(zero);
    ScanAs(*FoldNamed(function), options, DataOf<T>(x), x.size(), x.shape[axis], x.strides[axis],
           DataOf<T>(y), executor);
  });
  return {};
}

void Softmax(const View& x, bool log, const View& y, const Executor& executor) {
  if (x.size() == 0) return;
  const int64_t length = x.shape.back();
  VisitReal(y, [&](auto zero) {
    using T = decltype(zero);
    executor.ForRanges(x.size() / length, kGrain / length, [&](int64_t begin, int64_t end, int) {
      const int64_t first = begin * length;
      SoftmaxOfRows(DataOf<T>(x) + first, end - begin, length, log, DataOf<T>(y) + first);
    });
  });
}

}  // namespace tf_entropy::portable
