// The passes of layers that code with tables. They share the chunks' loops and their guard.

#ifndef TF_ENTROPY_KERNELS_STEPWISE_TABLE_SECTION_H_
#define TF_ENTROPY_KERNELS_STEPWISE_TABLE_SECTION_H_

#include <memory>
#include <vector>

#include "kernels/coders/rans.h"
#include "kernels/stepwise/section.h"
#include "kernels/stream/operands.h"

namespace tf_entropy {

// A pass over the latents of a batch.
struct TablePass {
  Operands operands;  // With latents. The values are y, or when decoding y_hat.
  SharedTables tables;
};

// rANS codes last to first, so this holds six bytes of each value until the end. In both classes
// the operands have been broadcast, and a stream has the `count` values from `first` on.
class TableWriter {
 public:
  // One pass, to append to a stream's writer. It also writes `y_hat`.
  static Result<TableWriter> Of(const TablePass& pass, const View& y_hat, int64_t first,
                                int64_t count, const TableWriter& before, const Executor& executor);
  void Append(TableWriter&& pass);

  int64_t size() const { return pieces_.empty() ? 0 : pieces_.back().end(); }
  void WriteTo(std::string& out, const Executor& executor) const;

 private:
  // At most a block of values.
  struct Piece {
    int64_t end() const { return begin + symbols.size(); }

    int64_t begin;
    SharedTables tables;
    bool scaled;
    std::vector<uint16_t> marks;  // Or indexes, unless it is scaled.
    std::vector<int32_t> symbols;
    std::vector<uint8_t> where;  // Empty if all are coded.
  };
  struct Part;

  std::string WriteSegment(int64_t begin, int64_t size) const;

  std::vector<Piece> pieces_;
  Sketch sketch_;
};

struct TableCursor {
  static std::optional<TableCursor> Open(Bytes segment, int64_t size);

  std::shared_ptr<const ScaleShifts> shifts;
  uint32_t expected_check;
  Bytes escapes, words;
  RansPlace place;
  uint32_t of_indexes = 0, of_tables = 0;  // The check so far is their sum.
  Sketch tally = {};
};

using TableReader = SectionReader<TableCursor>;

Status TakePass(TableReader& reader, const TablePass& pass, int64_t first, int64_t count,
                const Executor& executor);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_STEPWISE_TABLE_SECTION_H_
