// Codes a sequence of values, a block at a time, as one rANS message with its escapes.

#ifndef TF_ENTROPY_KERNELS_CODERS_RANS_H_
#define TF_ENTROPY_KERNELS_CODERS_RANS_H_

#include <cstdint>
#include <memory>
#include <string>

#include "kernels/base/byte_io.h"
#include "kernels/coders/table_set.h"

namespace tf_entropy {

inline constexpr int kBlockSize = 4096;

// Every block but the message's last has kBlockSize values.
struct BlockInfo {
  int count;
  // All below the number of tables. Null when there is one table.
  const uint16_t* indexes;
  // See LaneBlock. Any address will do.
  const void* upcoming[2];
};

// Roughly what a value costs, in 1/256 bit.
int EstimateCost(const TableSet& tables, int index, int32_t value);

// More lanes are faster, and each costs about three bytes.
int ChooseLanes(int64_t count, int64_t estimated_bytes);

class RansEncoder {
 public:
  RansEncoder(const TableSet& tables, int64_t count, int lanes);

  // Takes the blocks last to first.
  void Prepend(const BlockInfo& block, const int32_t* values);

  void AppendMessageTo(std::string& out) const;

 private:
  const TableSet& tables_;
  const int lanes_;
  uint32_t states_[kMaxLanes];
  // Sized for the worst case, but only the pages in use are ever touched.
  std::unique_ptr<uint8_t[]> buffer_;
  uint8_t* words_;
  const uint8_t* words_end_;
  std::string reversed_escapes_;
};

// Safe on any bytes. Its methods return false on a message that no encoder wrote.
class RansDecoder {
 public:
  explicit RansDecoder(const TableSet& tables) : tables_(tables) {}

  bool Start(Bytes message);
  bool Next(const BlockInfo& block, int32_t* values);
  bool AtEnd() const;

 private:
  void KeepReadsInBounds(int count);

  const TableSet& tables_;
  int lanes_ = 0;
  uint32_t states_[kMaxLanes];
  ByteReader escapes_{{}};
  const uint8_t* words_ = nullptr;
  const uint8_t* words_end_ = nullptr;
  // The last words, then zeros, so that the inner loops need no bounds check.
  bool in_tail_ = false;
  uint8_t tail_[2 * (2 * kBlockSize + kWordSlack)];
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_CODERS_RANS_H_
