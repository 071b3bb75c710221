#include "kernels/stepwise/stepwise.h"

#include <algorithm>

#include "kernels/base/byte_io.h"
#include "kernels/base/checksum.h"
#include "kernels/stepwise/envelope.h"
#include "kernels/stepwise/pmf_row.h"

namespace tf_entropy {
namespace {

constexpr EnvelopeFormat kFormat = {0xE6, 1, "StepEncoder"};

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
      TE_ASSIGN_OR_RETURN(const PmfRow<T> row, PmfRow<T>::Read(pmf, pmf_shape, i));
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

std::string StepEncoder::Finish(int64_t index) const {
  std::string stream = StartEnvelope(kFormat);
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
    const Result<Envelope> envelope = OpenEnvelope(kFormat, data[i]);
    TE_RETURN_IF_ERROR(AboutStream(envelope.status(), i, batch_shape));
    ByteReader body(envelope->body);
    decoder.expected_.push_back({body.Varint(), envelope->content_check});
    const Bytes code = body.rest();
    if (code.empty()) return AboutStream(DataLoss("has a malformed header"), i, batch_shape);
    std::copy(code.begin(), code.end(), copy);
    decoder.streams_.push_back({IntervalDecoder({copy, code.size()})});
    copy += code.size();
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
      if (per_stream > Remaining(index)) {
        return AboutStream(
            InvalidArgument("holds ", expected_[index].written,
                            " symbols, but this step would read up to number ", read_ + per_stream),
            index, batch_shape_);
      }
      Stream stream = streams_[index];
      for (int64_t i = index * per_stream; i < (index + 1) * per_stream; ++i) {
        TE_ASSIGN_OR_RETURN(const PmfRow<T> row, PmfRow<T>::Read(pmf, pmf_shape, i));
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
    if (per_stream == Remaining(i)) TE_RETURN_IF_ERROR(CheckEnd(advanced[i], i));
  }
  streams_ = std::move(advanced);
  read_ += per_stream;
  return {};
}

Status StepDecoder::CheckEnd(const Stream& stream, int64_t index) const {
  if (stream.check == expected_[index].check && stream.coder.AtEnd()) return {};
  return AboutStream(OtherPmf(), index, batch_shape_);
}

Status StepDecoder::Finish() const {
  for (size_t i = 0; i < streams_.size(); ++i) {
    if (Remaining(i) != 0) {
      return AboutStream(InvalidArgument("holds ", expected_[i].written, " symbols, but only ",
                                         read_, " were read"),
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
