// A task owns a block of outputs and takes it through all the terms, so how the outputs are split
// among threads never shows in them. For each kBlockTerms terms it copies its part of both factors
// into scratch, which the second-level cache holds, and only the copying knows about layouts.

#include "kernels/portable/product.h"

#include <cstring>
#include <memory>
#include <vector>

#include "kernels/portable/loops.h"

namespace tf_entropy::portable {
namespace {

// Both factors and the sums of the largest block take about 450 KB of float32.
constexpr int64_t kMostRows = 264;
constexpr int64_t kMostColumns = 192;
constexpr int64_t kRowStep = 6;      // Whole tiles,
constexpr int64_t kColumnStep = 64;  // on every instruction set.

// With so few rows, the time goes into reading the right factor, and long runs of it read fastest.
constexpr int64_t kFewRows = 4;
constexpr int64_t kMostColumnsInPlace = 2048;

// Multiply-adds that take about as long as waking a thread.
constexpr int64_t kLeastWork = 1 << 19;
constexpr int64_t kWorkOfReading = 8;  // Of fetching a value from the right factor.

template <typename T>
void CopyBlock(const Matrices<T>& from, int64_t item, Range rows, Range columns, T* to,
               int64_t stride) {
  const T* const data = from.data + from.items[item];
  int64_t row_offsets[kMostRows], column_offsets[kMostColumns];
  const Axis along = from.columns.inner();
  if (along.stride == 1 && along.size >= kWidestVector) {
    from.rows.List(rows, row_offsets);
    from.columns.ForEachRun(columns, [&](int64_t done, int64_t offset, int64_t size) {
      for (int64_t r = 0; r < rows.size; ++r) {
        std::memcpy(to + r * stride + done, data + row_offsets[r] + offset, size * sizeof(T));
      }
    });
    return;
  }
  from.columns.List(columns, column_offsets);
  if (from.rows.inner().stride == 1) {
    from.rows.ForEachRun(rows, [&](int64_t done, int64_t offset, int64_t size) {
      ActiveLoopsOf<T>().transpose(data + offset, size, column_offsets, columns.size,
                                   to + done * stride, stride);
    });
    return;
  }
  from.rows.List(rows, row_offsets);
  for (int64_t r = 0; r < rows.size; ++r) {
    for (int64_t c = 0; c < columns.size; ++c) {
      to[r * stride + c] = data[row_offsets[r] + column_offsets[c]];
    }
  }
}

// One side of the outputs, cut into blocks of nearly one size.
struct Cut {
  Cut(int64_t total, int64_t most, int64_t step)
      : total(total),
        size(std::min(total, DivideUp(DivideUp(total, DivideUp(total, most)), step) * step)) {}

  int64_t count() const { return DivideUp(total, size); }
  Range operator[](int64_t block) const {
    return {block * size, std::min(size, total - block * size)};
  }

  int64_t total, size;
};

template <typename T>
class Product {
 public:
  Product(const CopyLeft<T>& left, const Matrices<T>& right, const Matrices<T>& output, int workers)
      : left_(left),
        right_(right),
        output_(output),
        few_rows_(output.rows.count() <= kFewRows),
        in_place_(few_rows_ && right.columns.consecutive()),
        rows_(output.rows.count(), kMostRows, kRowStep),
        columns_(output.columns.count(),
                 in_place_   ? kMostColumnsInPlace
                 : few_rows_ ? kColumnStep
                             : kMostColumns,
                 kColumnStep),
        scratch_(workers) {
    const auto uneven = [&] { return tasks() < 4 * workers && tasks() % workers != 0; };
    while (uneven() && work_of_task() >= 2 * kLeastWork) {
      if (rows_.size > std::max(columns_.size, 4 * kRowStep)) {
        rows_ = Cut(rows_.total, rows_.size - kRowStep, kRowStep);
      } else if (columns_.size > kColumnStep) {
        columns_ =
            Cut(columns_.total, (columns_.size - 1) / kColumnStep * kColumnStep, kColumnStep);
      } else {
        break;
      }
    }
    // An odd number of cache lines, so that the rows of a panel fall into different sets.
    stride_ = (DivideUp(columns_.size, kWidestVector) | 1) * kWidestVector;
  }

  int64_t tasks() const { return output_.items.count() * rows_.count() * columns_.count(); }

  double work_of_task() const {
    return 1.0 * (rows_.size + kWorkOfReading) * std::max<int64_t>(columns_.size, kWidestVector) *
           right_.rows.count();
  }

  void Run(int64_t task, int worker) {
    const int64_t item = task / (rows_.count() * columns_.count());
    const Range rows = rows_[(task / columns_.count()) % rows_.count()];
    const Range columns = columns_[task % columns_.count()];
    const auto [left, right, sums, more_sums] = ScratchOf(worker);
    for (int64_t begin = 0; begin < right_.rows.count(); begin += kBlockTerms) {
      const Range terms = {begin, std::min<int64_t>(kBlockTerms, right_.rows.count() - begin)};
      const ProductBlock<T> block = {rows.size, columns.size, terms.size, left,
                                     sums,      stride_,      begin == 0};
      int64_t offsets[kBlockTerms];
      left_(item, rows, terms, left);
      if (in_place_) {
        right_.rows.List(terms, offsets);
        loops_.multiply_few(block, right_.data + right_.items[item] + columns.begin, offsets,
                            more_sums);
        continue;
      }
      CopyBlock(right_, item, terms, columns, right, stride_);
      if (few_rows_) {
        Offsets().Append(kBlockTerms, stride_).List({0, terms.size}, offsets);
        loops_.multiply_few(block, right, offsets, more_sums);
      } else {
        loops_.multiply(block, right);
      }
    }
    Write(sums, item, rows, columns);
  }

 private:
  struct Scratch {
    T *left, *right, *sums, *more_sums;
  };
  struct alignas(64) Line {
    T values[kWidestVector];
  };

  Scratch ScratchOf(int worker) {
    const int64_t left = rows_.size * kBlockTerms, sums = rows_.size * stride_;
    const int64_t right =
        in_place_ ? 0 : std::min<int64_t>(kBlockTerms, right_.rows.count()) * stride_;
    std::unique_ptr<Line[]>& lines = scratch_[worker];
    if (lines == nullptr) {
      lines.reset(new Line[(left + right + (few_rows_ ? 2 : 1) * sums) / kWidestVector]);
      // The loops multiply its padding too, and some CPUs are slow with stray denormals.
      std::memset(lines.get(), 0, right * sizeof(T));
    }
    T* const start = reinterpret_cast<T*>(lines.get());
    return {start + right, start, start + right + left, start + right + left + sums};
  }

  void Write(T* sums, int64_t item, Range rows, Range columns) const {
    int64_t offsets[kMostRows];
    output_.rows.List(rows, offsets);
    T* const data = output_.data + output_.items[item];
    const int64_t step = output_.columns.inner().stride;
    for (int64_t r = 0; r < rows.size; ++r, sums += stride_) {
      if (output_.columns.consecutive()) {
        loops_.finish_sums(sums, columns.size, data + offsets[r] + columns.begin);
        continue;
      }
      loops_.finish_sums(sums, columns.size, sums);
      output_.columns.ForEachRun(columns, [&](int64_t done, int64_t offset, int64_t size) {
        for (int64_t c = 0; c < size; ++c) data[offsets[r] + offset + c * step] = sums[done + c];
      });
    }
  }

  const TypedLoops<T>& loops_ = ActiveLoopsOf<T>();
  const CopyLeft<T>& left_;
  const Matrices<T>& right_;
  const Matrices<T>& output_;
  const bool few_rows_;
  const bool in_place_;  // Whether the right factor is read where it lies.
  Cut rows_, columns_;
  int64_t stride_;
  std::vector<std::unique_ptr<Line[]>> scratch_;
};

}  // namespace

template <typename T>
CopyLeft<T> CopyFrom(const Matrices<T>& left) {
  return [left](int64_t item, Range rows, Range terms, T* to) {
    CopyBlock(left, item, rows, terms, to, kBlockTerms);
  };
}

template <typename T>
void Multiply(const CopyLeft<T>& left, const Matrices<T>& right, const Matrices<T>& output,
              const Executor& executor) {
  Product<T> product(left, right, output, executor.workers());
  const auto grain = static_cast<int64_t>(kLeastWork / product.work_of_task());
  executor.ForRanges(product.tasks(), grain, [&](int64_t begin, int64_t end, int worker) {
    for (int64_t task = begin; task < end; ++task) product.Run(task, worker);
  });
}

template CopyLeft<float> CopyFrom(const Matrices<float>&);
template CopyLeft<double> CopyFrom(const Matrices<double>&);
template void Multiply(const CopyLeft<float>&, const Matrices<float>&, const Matrices<float>&,
                       const Executor&);
template void Multiply(const CopyLeft<double>&, const Matrices<double>&, const Matrices<double>&,
                       const Executor&);

}  // namespace tf_entropy::portable
