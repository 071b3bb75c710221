// What a sample of residuals would cost, and how they are best split.

#ifndef TF_ENTROPY_KERNELS_FIT_SURVEY_H_
#define TF_ENTROPY_KERNELS_FIT_SURVEY_H_

#include <optional>
#include <vector>

#include "kernels/fit/sample.h"

namespace tf_entropy {

// The symbols of residuals that lie side by side.
void FindSymbols(const void* residuals, int key_size, int count, Split split, uint32_t* symbols);

// The symbols that are near enough to the bulk to be counted in an array. The others are outliers.
struct SymbolWindow {
  static constexpr uint32_t kReach = 2048;

  SymbolWindow() = default;
  SymbolWindow(const uint32_t* symbols, int count);

  // `size` for an outlier.
  uint32_t PlaceOf(uint32_t symbol) const { return std::min(symbol - first, size); }

  uint32_t first = 0, size = 0;
};

// A histogram of a sample, fine enough to follow any smooth density.
class Survey {
 public:
  enum Kind {
    kResiduals,  // They lie around zero.
    kSigned,     // The values themselves, as are the other two.
    kUnsigned,
    kFloats,
  };

  // There is a residual for each value of the sample, with `key_size` bytes.
  Survey(const void* residuals, int key_size, Kind kind, const Sample& sample);

  // Expected for each value, with the table's description.
  double bits() const { return bits_; }
  int cells() const { return cells_.size(); }
  // Its own split, whose symbols are the finest.
  Split fine_split() const { return fine_; }

  // Whether the bits that a split would store as they are look random. If not, as in a dictionary
  // or among rounded numbers, this lowers bits(), and bins do better than any split.
  bool CheckSmooth();
  // After that: no code of each value alone takes fewer bits than this.
  double least_bits() const { return std::min(least_bits_, bound_on_least_); }

  // The quickest split that costs next to nothing more than the best.
  Split BestSplit() const;

  // Where residuals are not smooth: the split that keeps them whole as symbols, if they are small.
  std::optional<Split> WholeSplit() const;

  // What the best split takes.
  double best_bits() const;

 private:
  // The folded residuals that differ from `first` only in their lowest `width` bits.
  struct Cell {
    uint64_t first;
    int width, count;
  };

  // A key that comes more than once, by its first and last places in the sample.
  struct Repeated {
    int first, last, count;
  };

  void ChooseFineSplit(Kind kind);
  uint64_t Folded(int i) const;
  // Calls visit(cell) on the cells of a split with this many plain bits.
  template <typename Visit>
  void ForCells(int plain_bits, Visit visit) const;
  double BitsWith(int plain_bits) const;
  std::vector<Repeated> FindRepeats(const std::vector<int>& runs) const;
  bool AreUneven(const std::vector<Repeated>& rows, double negligible) const;
  void TakeAsDictionary(const std::vector<Repeated>& rows);

  const int key_size_, count_;
  const double share_;
  Scratch memory_;
  const char* folded_;
  const uint32_t* symbols_;
  Split fine_;
  double bound_on_least_ = 64;
  bool around_zero_;
  std::vector<Cell> cells_;
  SymbolWindow window_;
  std::vector<int> counts_;  // For each of its symbols, and then the outliers.
  double bits_, least_bits_ = 0;
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_FIT_SURVEY_H_
