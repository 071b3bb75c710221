#include "kernels/fit/keys.h"

#include "kernels/base/cpu.h"

namespace tf_entropy {
namespace {

// The type that a value's bits are read as, on their way to a key.
DType BitsType(DType type) {
  if (SizeOf(type) >= 4) return IntegerOfSize(SizeOf(type), /*is_signed=*/true);
  return IsInteger(type) ? type : IntegerOfSize(SizeOf(type), /*is_signed=*/false);
}

IntegerRange BitsRange(DType type) {
  return type == DType::kBool ? IntegerRange{0, 1} : IntegerRange::Of(BitsType(type));
}

Status NoSuchValue(DType type) {
  return DataLoss("the stream is malformed: it holds a value that is no ", NameOf(type));
}

}  // namespace

KeyFormat KeyFormat::Of(DType type, std::optional<double> tolerance, SharedGrid grid) {
  if (!tolerance) return {type, BitsType(type), false, nullptr};
  const ScopedIeeeArithmetic ieee;
  if (grid == nullptr || !grid->IsFor(type, *tolerance))
    grid = std::make_shared<ToleranceGrid>(type, *tolerance);
  return {type, IntegerOfSize(SizeOf(type), /*is_signed=*/true), false, std::move(grid)};
}

KeyFormat KeyFormat::ForTables(DType type) {
  return {type, SizeOf(type) < 4 ? type : DType::kInt32, true, nullptr};
}

Result<const void*> KeyBlocks::Read(int64_t begin, int count) {
  const bool are_keys = format_.grid && access_.type() == format_.narrowest;
  const DType type = are_keys ? format_.narrowest : format_.type;
  const void* values = access_.Read(begin, count);
  if (access_.type() != type) {
    void* converted = converted_.Get<int64_t>(count);
    if (!ConvertIntegers(access_.type(), values, count, type, converted, IntegerRange::Of(type))) {
      return InvalidArgument("value would store ",
                             FirstOutside(access_.type(), values, count, IntegerRange::Of(type)),
                             ", but the stream was encoded from ", NameOf(type),
                             "; encode a wider type to make room for it");
    }
    values = converted;
  }
  if (format_.for_tables) {
    const IntegerRange range = {INT32_MIN, INT32_MAX};
    if (type == DType::kInt32) return values;
    if (ConvertIntegers(type, values, count, DType::kInt32, OwnKeys(), range)) return OwnKeys();
    return InvalidArgument("values holds ", FirstOutside(type, values, count, range),
                           ", which does not fit int32, as it must with tables");
  }
  if (SizeOf(type) < 4) {
    auto* keys = static_cast<int32_t*>(OwnKeys());
    if (!ConvertIntegers(BitsType(type), values, count, DType::kInt32, keys, BitsRange(type))) {
      for (int i = 0; i < count; ++i) keys[i] = keys[i] != 0;  // Any byte but 0 is a true bool.
    }
    values = keys;
  }
  if (format_.grid == nullptr || are_keys) return values;
  format_.grid->ToCodes(values, count, OwnKeys());
  return OwnKeys();
}

DType KeyBlocks::decoded_type() const {
  return format_.for_tables || SizeOf(format_.type) < 4 ? DType::kInt32 : format_.type;
}

bool KeyBlocks::decodes_in_place() const { return access_.type() == decoded_type(); }

void* KeyBlocks::Room(int64_t begin) {
  return decodes_in_place() ? access_.Room(begin) : OwnKeys();
}

Status KeyBlocks::Commit(int64_t begin, int count) {
  void* keys = Room(begin);
  if (format_.grid && !format_.grid->ToFloats(keys, count)) return NoSuchValue(format_.type);
  if (!decodes_in_place()) {
    const DType type = access_.type();
    const IntegerRange range = IsInteger(type) ? IntegerRange::Of(type) : BitsRange(type);
    if (!ConvertIntegers(decoded_type(), keys, count, type, access_.Room(begin), range)) {
      if (!IsInteger(type)) return NoSuchValue(type);
      return InvalidArgument("dtype ", NameOf(type), " is too narrow: the stream holds ",
                             FirstOutside(decoded_type(), keys, count, range), "; pass the dtype ",
                             NameOf(format_.type));
    }
  }
  access_.Commit(begin, count);
  return {};
}

}  // namespace tf_entropy
