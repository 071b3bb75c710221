// Codes blocks of keys with a codebook, into a rANS message and some side bytes
// (docs/spec/streams.md).
//
// A block's symbols go through the lanes first, and then its raw bits, sixteen at a time. The side
// bytes hold, for each block, the lowest raw bit that any of its keys uses, and its escaped keys.

#ifndef TF_ENTROPY_KERNELS_CODERS_KEY_CODER_H_
#define TF_ENTROPY_KERNELS_CODERS_KEY_CODER_H_

#include <cstdint>
#include <string>

#include "kernels/base/byte_io.h"
#include "kernels/base/scratch.h"
#include "kernels/coders/codebook.h"

namespace tf_entropy {

class KeyEncoder {
 public:
  // One block adds at most this many bytes of words for each of its keys.
  static constexpr int kMostBytesPerKey = 10;

  // See RansEncoder. `wide` keys are int64, and others int32.
  template <typename LanesOrPlace>
  KeyEncoder(const Codebook& codebook, bool wide, int64_t values, const LanesOrPlace& lanes,
             uint8_t* end)
      : codebook_(codebook),
        wide_(wide),
        values_(values),
        rans_(codebook.tables(), values, lanes, end) {}

  // Takes the blocks last to first.
  void Put(const BlockInfo& block, const void* keys) {
    wide_ ? Put(block, static_cast<const int64_t*>(keys))
          : Put(block, static_cast<const int32_t*>(keys));
  }

  // A short cut for keys of a type of one byte. Returns whether it was taken.
  bool PutBytes(const BlockInfo& block, DType type, const uint8_t* keys);

  RansEncoder& rans() { return rans_; }
  std::string& reversed_side_bytes() { return reversed_side_bytes_; }

 private:
  template <typename Key>
  void Put(const BlockInfo& block, const Key* keys);
  template <typename Key>
  void PutEscapes(const BlockInfo& block, const Escapes& escapes, const Key* keys);
  void PutRaw(int count, int floor, const int32_t* keys, uint32_t* fields);
  void PutRaw(int count, int floor, const int64_t* keys, uint32_t* fields);

  const Codebook& codebook_;
  const bool wide_;
  const int64_t values_;
  RansEncoder rans_;
  std::string reversed_side_bytes_;
  SmallScratch symbols_;
  Scratch halves_;
};

// Safe on any bytes, as RansDecoder is.
class KeyDecoder {
 public:
  template <typename LanesOrPlace>
  KeyDecoder(const Codebook& codebook, bool wide, int64_t values, const LanesOrPlace& lanes,
             Bytes side_bytes, Bytes message)
      : codebook_(codebook),
        wide_(wide),
        side_bytes_(side_bytes),
        rans_(codebook.tables(), values, lanes, message) {}

  void Take(const BlockInfo& block, void* keys) {
    wide_ ? Take(block, static_cast<int64_t*>(keys)) : Take(block, static_cast<int32_t*>(keys));
  }

  // A short cut for keys that must all fit a type of one byte. Returns whether it was taken.
  bool TakeBytes(const BlockInfo& block, DType type, uint8_t* keys);

  RansDecoder& rans() { return rans_; }
  Bytes side_bytes_left() const { return side_bytes_.rest(); }
  bool failed() const { return misfit_ || rans_.failed() || !side_bytes_.ok(); }
  bool AtEnd() const { return rans_.AtEnd() && side_bytes_.ok() && side_bytes_.rest().empty(); }

 private:
  template <typename Key>
  void Take(const BlockInfo& block, Key* keys);
  // Calls store(i, key) for each.
  template <typename Store>
  void TakeEscapes(const BlockInfo& block, const Escapes& escapes, Store store);
  void TakeRaw(int count, int floor, int32_t* keys, uint32_t* fields);
  void TakeRaw(int count, int floor, int64_t* keys, uint32_t* fields);

  const Codebook& codebook_;
  const bool wide_;
  bool misfit_ = false;
  ByteReader side_bytes_;
  SmallScratch fields_;
  Scratch symbols_, halves_;
  RansDecoder rans_;
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_CODERS_KEY_CODER_H_
