#include "kernels/stepwise/stepwise.h"

#include <algorithm>

#include "kernels/base/byte_io.h"
#include "kernels/base/checksum.h"
#include "kernels/base/cpu.h"
#include "kernels/stepwise/pmf_row.h"
#include "kernels/stream/envelope.h"
#include "kernels/stream/stream.h"

namespace tf_entropy {
namespace {

constexpr EnvelopeFormat kSymbolsFormat = {0xE6, 1, "StepEncoder"};
constexpr EnvelopeFormat kPassesFormat = {0xEA, 1, "StepEncoder"};

// Rows per task: enough work to be worth waking a thread for.
int64_t RowGrain(const Dims& pmf_shape) {
  constexpr int64_t kMassesPerTask = 1 << 17, kMassesThatARowCosts = 64;
  return kMassesPerTask / (pmf_shape.back() + kMassesThatARowCosts) + 1;
}

// How many symbols a step holds for each stream.
Result<int64_t> SymbolsPerStream(const Dims& pmf_shape, const Dims& batch_shape) {
  TE_RETURN_IF_ERROR(StepShape(pmf_shape).status());
  const size_t batch_rank = batch_shape.size();
  if (pmf_shape.size() <= batch_rank ||
      !std::equal(batch_shape.begin(), batch_shape.end(), pmf_shape.begin())) {
    return InvalidArgument("pmf has shape ", FormatDims(pmf_shape),
                           ", but must start with the batch shape ", FormatDims(batch_shape),
                           " and end with an axis of probabilities");
  }
  if (NumElements(batch_shape) == 0) return int64_t{0};
  return NumElements(
      Span<const int64_t>(pmf_shape).subspan(batch_rank, pmf_shape.size() - batch_rank - 1));
}

// Calls each(index, first, count) for every stream, with its share of a pass of `shape`.
template <typename Each>
Status ForStreams(const Dims& shape, const Dims& batch_shape, const Executor& executor, Each each) {
  if (shape.size() < batch_shape.size() ||
      !std::equal(batch_shape.begin(), batch_shape.end(), shape.begin())) {
    return InvalidArgument("the pass has shape ", FormatDims(shape),
                           ", but must start with the batch shape ", FormatDims(batch_shape));
  }
  if (NumElements(shape) == 0) return {};
  constexpr int64_t kValuesPerTask = 1 << 16, kValuesThatAStreamCosts = 256;
  const int64_t streams = NumElements(batch_shape), count = NumElements(shape) / streams;
  const auto some = [&](int64_t begin, int64_t end, int) -> Status {
    for (int64_t index = begin; index < end; ++index)
      TE_RETURN_IF_ERROR(each(index, index * count, count));
    return {};
  };
  const ScopedIeeeArithmetic ieee;
  return streams == 1 ? some(0, 1, 0)
                      : executor.TryRanges(
                            streams, kValuesPerTask / (count + kValuesThatAStreamCosts) + 1, some);
}

// No writer changes unless all can.
template <typename Writer, typename Pass>
Status PutPass(const Pass& pass, const View& view, const Dims& shape, const Dims& batch_shape,
               std::vector<Writer>& writers, const Executor& executor) {
  writers.resize(NumElements(batch_shape));
  std::vector<std::optional<Writer>> staged(writers.size());
  TE_RETURN_IF_ERROR(ForStreams(
      shape, batch_shape, executor, [&](int64_t index, int64_t first, int64_t count) -> Status {
        TE_ASSIGN_OR_RETURN(staged[index],
                            Writer::Of(pass, view, first, count, writers[index], executor));
        return {};
      }));
  for (size_t i = 0; i < staged.size(); ++i) {
    if (staged[i]) writers[i].Append(std::move(*staged[i]));
  }
  return {};
}

template <typename Reader, typename Pass>
Status GetPass(const Pass& pass, const Dims& shape, const Dims& batch_shape,
               std::vector<Reader>& readers, const Executor& executor) {
  std::vector<Reader> advanced = readers;
  advanced.resize(NumElements(batch_shape));
  TE_RETURN_IF_ERROR(
      ForStreams(shape, batch_shape, executor, [&](int64_t index, int64_t first, int64_t count) {
        const bool too_many = count > advanced[index].remaining();
        const Status status = TakePass(advanced[index], pass, first, count, executor);
        return too_many || status.code() == Status::kDataLoss
                   ? AboutStream(status, index, batch_shape)
                   : status;
      }));
  readers = std::move(advanced);
  return {};
}

Status OtherPmf() {
  return DataLoss("was written with other probabilities, so the symbols read are not to be trusted",
                  "; each pmf must equal the encoder's bit for bit");
}

}  // namespace

Result<PartialShape> StepShape(const PartialShape& pmf, const PartialShape& symbols) {
  if (!pmf) return symbols;
  if (pmf->empty()) {
    return InvalidArgument("pmf must have an axis of probabilities, not be a scalar");
  }
  if (pmf->back() == 0 || pmf->back() > kMaxStepAlphabet) {
    return InvalidArgument("pmf has ", pmf->back(),
                           " symbols on its last axis, but must have 1 to ", kMaxStepAlphabet);
  }
  const Dims shape(pmf->begin(), pmf->end() - 1);
  const auto agree = [](int64_t a, int64_t b) {
    return a == b || a == kUnknownDim || b == kUnknownDim;
  };
  if (symbols && !std::equal(shape.begin(), shape.end(), symbols->begin(), symbols->end(), agree)) {
    return InvalidArgument(
        "pmf must have the shape of symbols and one axis more, but pmf has shape ",
        FormatDims(*pmf), " and symbols ", FormatDims(*symbols));
  }
  return PartialShape(shape);
}

Result<StepEncoder> StepEncoder::Create(const Dims& batch_shape) {
  TE_ASSIGN_OR_RETURN(const int64_t count, CheckedNumElements(batch_shape, "batch_shape"));
  if (count > kMaxStepStreams) {
    return InvalidArgument("batch_shape ", FormatDims(batch_shape), " has more than ",
                           kMaxStepStreams, " streams");
  }
  StepEncoder encoder;
  encoder.batch_shape_ = batch_shape;
  encoder.streams_.resize(count);
  return encoder;
}

template <typename Symbol, typename T>
Status StepEncoder::Put(Span<const Symbol> symbols, Span<const T> pmf, const Dims& pmf_shape,
                        const Executor& executor) {
  TE_ASSIGN_OR_RETURN(const int64_t per_stream, SymbolsPerStream(pmf_shape, batch_shape_));
  std::vector<CodedSymbol> intervals(symbols.size());
  const auto find_intervals = [&](int64_t begin, int64_t end, int) -> Status {
    for (int64_t i = begin; i < end; ++i) {
      const Symbol symbol = symbols[i];
      if (symbol < 0 || symbol >= pmf_shape.back()) {
        return InvalidArgument("symbols", FormatPlace(i, **StepShape(pmf_shape)), " is ", symbol,
                               ", but pmf has the symbols 0 to ", pmf_shape.back() - 1);
      }
      TE_ASSIGN_OR_RETURN(const PmfRow<T>& row, PmfRow<T>::Read(pmf, pmf_shape, i));
      intervals[i] = row.IntervalOf(symbol);
    }
    return {};
  };
  TE_RETURN_IF_ERROR(executor.TryRanges(symbols.size(), RowGrain(pmf_shape), find_intervals));

  for (Stream& stream : streams_) stream.coder.Reserve(per_stream);
  const CodedSymbol* next = intervals.data();
  for (Stream& stream : streams_) {
    stream.check = Crc32c(next, per_stream * sizeof(*next), stream.check);
    for (const CodedSymbol* end = next + per_stream; next < end; ++next) {
      stream.coder.Put(next->start, next->count, next->total);
    }
  }
  written_ += per_stream;
  return {};
}

Status StepEncoder::Put(const TablePass& pass, const View& y_hat, const Executor& executor) {
  TE_RETURN_IF_ERROR(CheckBareTables(pass.tables, pass.operands));
  TE_ASSIGN_OR_RETURN(Operands operands, pass.operands.ForEncoding());
  return pass.operands.ExplainEncoding(PutPass(TablePass{std::move(operands), pass.tables}, y_hat,
                                               y_hat.shape, batch_shape_, tables_, executor));
}

Status StepEncoder::Put(const View& y, const MixtureModel& model, Span<int32_t> values,
                        const Executor& executor) {
  TE_ASSIGN_OR_RETURN(const Dims shape, ShapeToEncode(y, model));
  return PutPass(MixturePass{model, shape, values}, y, Dims(shape.begin(), shape.end() - 1),
                 batch_shape_, mixtures_, executor);
}

std::string StepEncoder::Finish(int64_t index, const Executor& executor) const {
  const auto holds = [&](const auto& writers) {
    return !writers.empty() && writers[index].size() > 0;
  };
  const bool has_passes = holds(tables_) || holds(mixtures_);
  std::string stream = StartEnvelope(has_passes ? kPassesFormat : kSymbolsFormat);
  if (has_passes) {
    holds(tables_) ? tables_[index].WriteTo(stream, executor) : AppendVarint(stream, 0);
    holds(mixtures_) ? mixtures_[index].WriteTo(stream, executor) : AppendVarint(stream, 0);
  }
  AppendVarint(stream, written_);
  streams_[index].coder.AppendTo(stream);
  SealEnvelope(stream, streams_[index].check);
  return stream;
}

Result<StepDecoder> StepDecoder::Create(Span<const Bytes> data, const Dims& batch_shape) {
  StepDecoder decoder;
  decoder.batch_shape_ = batch_shape;
  int64_t size = 0;
  for (Bytes stream : data) size += stream.size();
  decoder.codes_.reset(new uint8_t[size]);
  uint8_t* copy = decoder.codes_.get();
  for (int64_t i = 0; i < data.size(); ++i) {
    const Bytes stream(copy, data[i].size());
    copy = std::copy(data[i].begin(), data[i].end(), copy);
    const bool has_passes = !stream.empty() && stream[0] == kPassesFormat.tag;
    const Result<Envelope> envelope =
        OpenEnvelope(has_passes ? kPassesFormat : kSymbolsFormat, stream);
    TE_RETURN_IF_ERROR(AboutStream(envelope.status(), i, batch_shape));
    ByteReader body(envelope->body);
    const auto read_section = [&](auto& readers) {
      readers.resize(data.size());
      auto section = readers[i].Read(body);
      if (section) readers[i] = std::move(*section);
      return section.has_value();
    };
    const bool sound =
        !has_passes || (read_section(decoder.tables_) && read_section(decoder.mixtures_));
    decoder.expected_.push_back({body.Varint(), envelope->content_check});
    if (!sound || body.rest().empty())
      return AboutStream(DataLoss("has a malformed header"), i, batch_shape);
    decoder.streams_.push_back({IntervalDecoder(body.rest())});
  }
  return decoder;
}

template <typename T>
Status StepDecoder::Get(Span<const T> pmf, const Dims& pmf_shape, Span<int32_t> symbols,
                        const Executor& executor) {
  TE_ASSIGN_OR_RETURN(const int64_t per_stream, SymbolsPerStream(pmf_shape, batch_shape_));
  if (per_stream == 0) return {};
  std::vector<Stream> advanced(streams_.size());
  const auto decode_streams = [&](int64_t begin, int64_t end, int) -> Status {
    std::vector<uint32_t> block_starts;
    for (int64_t index = begin; index < end; ++index) {
      if (per_stream > SymbolsLeft(index)) {
        return AboutStream(
            InvalidArgument("holds ", expected_[index].written,
                            " symbols, but this step would read up to number ", read_ + per_stream),
            index, batch_shape_);
      }
      Stream stream = streams_[index];
      for (int64_t i = index * per_stream; i < (index + 1) * per_stream; ++i) {
        TE_ASSIGN_OR_RETURN(const PmfRow<T>& row, PmfRow<T>::Read(pmf, pmf_shape, i));
        const CodedSymbol found =
            row.Find(stream.coder.Peek(row.Index(block_starts)), block_starts);
        stream.coder.Take(found.start, found.count);
        stream.check = Crc32c(&found, sizeof(found), stream.check);
        symbols[i] = found.symbol;
      }
      // Or a loop that waits for an end symbol could run on for as long as a forged count says.
      if (stream.coder.PastEnd()) return AboutStream(OtherPmf(), index, batch_shape_);
      advanced[index] = stream;
    }
    return {};
  };
  TE_RETURN_IF_ERROR(
      executor.TryRanges(streams_.size(), RowGrain(pmf_shape) / per_stream, decode_streams));
  for (size_t i = 0; i < advanced.size(); ++i) {
    if (per_stream == SymbolsLeft(i)) TE_RETURN_IF_ERROR(CheckEnd(advanced[i], i));
  }
  streams_ = std::move(advanced);
  read_ += per_stream;
  return {};
}

Status StepDecoder::Get(const TablePass& pass, const Executor& executor) {
  TE_RETURN_IF_ERROR(CheckBareTables(pass.tables, pass.operands));
  TE_ASSIGN_OR_RETURN(Operands operands, pass.operands.ForDecoding());
  return pass.operands.ExplainDecoding(GetPass(TablePass{std::move(operands), pass.tables},
                                               pass.operands.values.shape, batch_shape_, tables_,
                                               executor));
}

Status StepDecoder::Get(const MixtureModel& model, const Dims& shape, Span<int32_t> values,
                        const Executor& executor) {
  TE_RETURN_IF_ERROR(CheckShapeToDecode(shape, model, "the pass"));
  TE_ASSIGN_OR_RETURN(Dims with_components, MixtureShape(model, shape));
  return GetPass(MixturePass{model, std::move(with_components), values}, shape, batch_shape_,
                 mixtures_, executor);
}

int64_t StepDecoder::Remaining(int64_t index) const {
  const auto left = [&](const auto& readers) -> uint64_t {
    return readers.empty() ? 0 : readers[index].remaining();
  };
  const uint64_t values = std::min<uint64_t>(left(tables_) + left(mixtures_), INT64_MAX);
  return std::min<uint64_t>(values + SymbolsLeft(index), INT64_MAX);
}

Status StepDecoder::CheckEnd(const Stream& stream, int64_t index) const {
  if (stream.check == expected_[index].check && stream.coder.AtEnd()) return {};
  return AboutStream(OtherPmf(), index, batch_shape_);
}

Status StepDecoder::Finish() const {
  for (size_t i = 0; i < streams_.size(); ++i) {
    if (SymbolsLeft(i) != 0) {
      return AboutStream(InvalidArgument("holds ", expected_[i].written, " symbols, but only ",
                                         read_, " were read"),
                         i, batch_shape_);
    }
    if (Remaining(i) != 0) {
      return AboutStream(InvalidArgument("holds ", Remaining(i), " values that no pass has read"),
                         i, batch_shape_);
    }
    TE_RETURN_IF_ERROR(CheckEnd(streams_[i], i));
  }
  return {};
}

template Status StepEncoder::Put(Span<const int32_t>, Span<const float>, const Dims&,
                                 const Executor&);
template Status StepEncoder::Put(Span<const int32_t>, Span<const double>, const Dims&,
                                 const Executor&);
template Status StepEncoder::Put(Span<const int64_t>, Span<const float>, const Dims&,
                                 const Executor&);
template Status StepEncoder::Put(Span<const int64_t>, Span<const double>, const Dims&,
                                 const Executor&);
template Status StepDecoder::Get(Span<const float>, const Dims&, Span<int32_t>, const Executor&);
template Status StepDecoder::Get(Span<const double>, const Dims&, Span<int32_t>, const Executor&);

}  // namespace tf_entropy
