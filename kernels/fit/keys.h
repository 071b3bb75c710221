// Whatever a tensor's type, its values are coded as integers, their keys: a value's bits, or with a
// tolerance the number of its cell. Types of eight bytes have int64 keys, and the others int32.

#ifndef TF_ENTROPY_KERNELS_FIT_KEYS_H_
#define TF_ENTROPY_KERNELS_FIT_KEYS_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "kernels/fit/tolerance.h"
#include "kernels/tensor/blocks.h"

namespace tf_entropy {

using SharedGrid = std::shared_ptr<const ToleranceGrid>;

struct KeyFormat {
  // For a stream that carries its codebook. Takes `likely_grid` if that is the right one.
  static KeyFormat Of(DType type, std::optional<double> tolerance,
                      SharedGrid likely_grid = nullptr);
  // Tables code integers that fit int32, so there the key is the value.
  static KeyFormat ForTables(DType type);

  bool wide() const { return SizeOf(narrowest) == 8; }
  DType key_type() const { return wide() ? DType::kInt64 : DType::kInt32; }

  DType type;
  DType narrowest;  // The integer type that just holds the keys.
  bool for_tables;
  SharedGrid grid;
};

// A view's keys, as BlockAccess gives its elements. Keeps a reference to the format.
class KeyBlocks {
 public:
  // The view has the format's type, or else both are integers. With a tolerance, integers of the
  // narrowest type are read as the keys that they are.
  KeyBlocks(const View& view, const KeyFormat& format) : access_(view), format_(format) {}

  BlockAccess& access() { return access_; }

  // Fails on a value that the format has no key for.
  Result<const void*> Read(int64_t begin, int count);

  // Whether the view holds integers of one byte, just as they were encoded.
  bool plain_bytes() const {
    return access_.type() == format_.type && IsInteger(format_.type) && SizeOf(format_.type) == 1;
  }

  void* Room(int64_t begin);
  // Fails on a key that the view's type has no value for.
  Status Commit(int64_t begin, int count);

 private:
  // The type of integer that a key is, once it has been decoded.
  DType decoded_type() const;
  bool decodes_in_place() const;
  void* OwnKeys() {
    return keys_.Get<char>(BlockCount(0, access_.size()) * SizeOf(format_.key_type()));
  }

  BlockAccess access_;
  const KeyFormat& format_;
  SmallScratch keys_;
  Scratch converted_;
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_FIT_KEYS_H_
