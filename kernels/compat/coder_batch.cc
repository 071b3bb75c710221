#include "kernels/compat/coder_batch.h"

#include <algorithm>

#include "kernels/base/platform.h"

namespace tf_entropy::compat {
namespace {

constexpr int64_t kValuesPerTask = 1 << 13;

// Runs code(coder, begin, end) for each coder's share of `count` values.
Status ForEachShare(int64_t coders, int64_t count, const Executor& executor,
                    const std::function<Status(int64_t, int64_t, int64_t)>& code) {
  if (count == 0) return {};
  const int64_t share = count / coders;
  return executor.TryRanges(coders, kValuesPerTask / share, [&](int64_t first, int64_t end, int) {
    for (int64_t coder = first; coder < end; ++coder) {
      TE_RETURN_IF_ERROR(code(coder, coder * share, (coder + 1) * share));
    }
    return Status();
  });
}

// The table of each value in turn: the one that `index` names, or else the next.
class TableSelector {
 public:
  TableSelector(const int32_t* index, int64_t tables) : index_(index), tables_(tables) {}

  int64_t TableOf(int64_t element) {
    if (index_ != nullptr) return index_[element];
    if (next_ == tables_) next_ = 0;
    return next_++;
  }

  bool Exists(int64_t table) const { return static_cast<uint64_t>(table) < tables_; }

 private:
  const int32_t* const index_;
  const uint64_t tables_;
  uint64_t next_ = 0;
};

TE_COLD Status BadValue(int32_t value, const LookupTable& table, int64_t number, int64_t element,
                        const Dims& dims) {
  const std::string cause =
      value >= 0 && value < table.symbols
          ? "gives that symbol no width"
          : Concat("has the symbols 0 to ", table.symbols - 1, " and no escape");
  return InvalidArgument("value", FormatPlace(element, dims), " is ", value, ", but table ", number,
                         " ", cause);
}

// After the escape symbol: the distance from the table in Elias's gamma code, then the side.
void PutEscaped(RangeEncoder::Cursor& cursor, int64_t value, int64_t direct_values) {
  const uint32_t distance = value < 0 ? -value : value - direct_values + 1;
  const int length = FloorLog2(distance) + 1;
  const uint64_t code = (uint64_t{distance} << 1) | (value < 0);
  for (int bit = 2 * length - 1; bit >= 0; --bit) cursor.PutRaw((code >> bit) & 1, 1);
}

// Returns a number outside int32 if the stream holds none inside.
int64_t GetEscaped(RangeDecoder& decoder, int64_t direct_values) {
  int zeros = 0;
  while (decoder.GetRaw(1) == 0) {
    if (++zeros == 32) return INT64_MAX;
  }
  int64_t distance = 1;
  for (; zeros > 0; --zeros) distance = (distance << 1) | decoder.GetRaw(1);
  return decoder.GetRaw(1) ? -distance : distance + direct_values - 1;
}

Status EncodeShare(RangeEncoder::Cursor& cursor, Span<const LookupTable> tables,
                   TableSelector selector, const int32_t* values, int64_t begin, int64_t end,
                   const Dims& dims) {
  for (int64_t i = begin; i < end; ++i) {
    const int64_t number = selector.TableOf(i);
    if (!selector.Exists(number)) return BadIndex(number, tables.size(), i, dims);
    const LookupTable& table = tables[number];
    const int32_t* bounds = table.bounds;
    const int32_t value = values[i] - table.first_value;
    if (TE_LIKELY(static_cast<uint32_t>(value) < uint32_t(table.direct_values))) {
      if (bounds[value] == bounds[value + 1]) return BadValue(value, table, number, i, dims);
      cursor.Put(bounds[value], bounds[value + 1], table.precision);
    } else {
      if (!table.has_escape()) return BadValue(value, table, number, i, dims);
      cursor.Put(bounds[table.direct_values], bounds[table.symbols], table.precision);
      PutEscaped(cursor, value, table.direct_values);
    }
  }
  return {};
}

TE_FLATTEN Status DecodeShare(RangeDecoder& state, Span<const LookupTable> tables,
                              const CdfIndex& search, TableSelector selector, int32_t* values,
                              int64_t begin, int64_t end, const Dims& dims) {
  RangeDecoder decoder = state;
  for (int64_t i = begin; i < end; ++i) {
    const int64_t number = selector.TableOf(i);
    if (!selector.Exists(number)) return BadIndex(number, tables.size(), i, dims);
    // These CDFs are full, so there always is a symbol.
    int64_t value = search.Decode(decoder, number);
    if (TE_UNLIKELY(value == tables[number].direct_values)) {
      value = GetEscaped(decoder, value);
      if (value != static_cast<int32_t>(value)) return NoSymbolError(i, dims);
    }
    values[i] = static_cast<uint32_t>(value) + tables[number].first_value;
  }
  state = decoder;
  return {};
}

}  // namespace

TE_COLD Status BadIndex(int32_t index, int64_t tables, int64_t element, const Dims& dims) {
  return InvalidArgument("index", FormatPlace(element, dims), " is ", index,
                         ", but the number of tables is ", tables);
}

Status CheckBeginsWithHandle(const PartialShape& handle, const PartialShape& values,
                             std::string_view name) {
  if (!handle || !values) return {};
  if (handle->size() <= values->size() &&
      std::equal(handle->begin(), handle->end(), values->begin(), MayBeEqual)) {
    return {};
  }
  return InvalidArgument(name, " has shape ", FormatDims(*values),
                         ", which must begin with the handle's, ", FormatDims(*handle));
}

Status CheckIndexShape(const PartialShape& index, const PartialShape& values,
                       std::string_view name) {
  if (!index || !values ||
      std::equal(index->begin(), index->end(), values->begin(), values->end(), MayBeEqual)) {
    return {};
  }
  return InvalidArgument("index has shape ", FormatDims(*index), ", but must have that of ", name,
                         ", ", FormatDims(*values));
}

Status EncoderBatch::Encode(Span<const int32_t> values, const int32_t* index, const Dims& dims,
                            const SinkOfCoder& sink_of, const Executor& executor) {
  const TableSelector selector(index, tables_.size());
  const auto encode = [&](int64_t coder, int64_t begin, int64_t end) {
    return coders_[coder].Write(sink_of(coder), [&](RangeEncoder::Cursor& cursor) {
      return EncodeShare(cursor, tables_, selector, values.data(), begin, end, dims);
    });
  };
  return ForEachShare(size(), values.size(), executor, encode);
}

void EncoderBatch::Finish(const SinkOfCoder& sink_of) {
  for (int64_t coder = 0; coder < size(); ++coder) coders_[coder].Finish(sink_of(coder));
}

DecoderBatch::DecoderBatch(std::vector<LookupTable> tables, std::vector<RangeDecoder> coders)
    : tables_(std::move(tables)),
      search_(std::vector<Cdf>(tables_.begin(), tables_.end())),
      coders_(std::move(coders)) {}

Status DecoderBatch::Decode(Span<int32_t> values, const int32_t* index, const Dims& dims,
                            const Executor& executor) {
  const TableSelector selector(index, tables_.size());
  const auto decode = [&](int64_t coder, int64_t begin, int64_t end) {
    return DecodeShare(coders_[coder], tables_, search_, selector, values.data(), begin, end, dims);
  };
  return ForEachShare(size(), values.size(), executor, decode);
}

}  // namespace tf_entropy::compat
