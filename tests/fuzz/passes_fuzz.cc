// Guarded chunks, and the sections of a stream of passes. The input is a recipe for latents, which
// must survive a round trip, and then edits to their stream, which must do no harm.

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <vector>

#include "kernels/base/byte_io.h"
#include "kernels/base/checksum.h"
#include "kernels/base/cpu.h"
#include "kernels/base/half.h"
#include "kernels/stepwise/stepwise.h"
#include "kernels/stream/stream.h"

namespace tf_entropy {
namespace {

using Floats = std::vector<float>;

enum Kind { kWholeStream, kTablePasses, kMixturePasses, kBoundedPasses };
enum Option { kWithStep = 4, kWithMask = 8, kLong = 16, kAtEdges = 32 };

void Require(bool holds) {
  if (!holds) std::abort();
}

const ScaleLadder kLadder = *ScaleLadder::Between(0.5f, 8);

const SharedTables& Tables() {
  static const SharedTables kTables =
      *TableSet::Parse(AsBytes(*kLadder.Tables(Distribution::kLaplace, {})));
  return kTables;
}

struct Frame {
  explicit Frame(ByteReader& reader) : options(reader.Fixed(1)), kind(options % 4) {
    const int size = reader.Fixed(1) * (options & kLong ? 19 : 1);
    // Each kind of number is a usual one, or else one that the input gives.
    const auto fill = [&](Floats& numbers, int salt, float least, float spread) {
      const int rarity = reader.Fixed(1);
      const float given = BitCast<float>(static_cast<uint32_t>(reader.Fixed(4)));
      for (int i = 0; i < size; ++i) {
        const uint32_t random = DigestTerm(i, salt + 4 * rarity);
        numbers.push_back(
            rarity < 128 && i % (rarity + 1) == 0 ? given : least + spread * (random * 0x1p-32f));
      }
    };
    fill(y, 0, -4, 8), fill(scale, 1, 0.4f, 9), fill(loc, 2, -1, 2), fill(step, 3, 0.5f, 1);
    for (int i = 0; i < size; ++i) {
      where.push_back(DigestTerm(i, size) % 3 != 0);
      if (options & kAtEdges) scale[i] = BitCast<float>(BitCast<uint32_t>(scale[i]) & ~0x1FFFu);
    }
  }

  int64_t size() const { return y.size(); }

  static View Part(const Floats& all, int64_t begin, Dims shape) {
    return View::Dense(DType::kFloat32, all.data() + begin, std::move(shape));
  }
  Operands Of(const Floats& values, int64_t begin, int64_t count) const {
    Latents latents = {kLadder, Part(scale, begin, {count}), Part(loc, begin, {count})};
    if (options & kWithStep) latents.step = Part(step, begin, {count});
    if (options & kWithMask)
      latents.where = View::Dense(DType::kBool, where.data() + begin, {count});
    return {Part(values, begin, {count}), {}, latents};
  }
  MixtureModel Mixtures(int64_t begin, int64_t count) const {
    const View scales = Part(scale, begin, {count, 1});
    const Latents latents = *Of(y, begin, count).latents;
    MixtureModel model = {scales, Part(loc, begin, {count, 1}), scales, 0.11f, 256};
    model.step = latents.step, model.where = latents.where;
    if (kind == kBoundedPasses) model.value_range = {-4, 4};
    return model;
  }

  Result<std::string> Encode(int64_t pass) const {
    std::string stream;
    const auto allocate = [&](int64_t bytes) { return stream.resize(bytes), stream.data(); };
    if (kind == kWholeStream) {
      TE_RETURN_IF_ERROR(EncodeStream(Of(y, 0, size()), {Tables()}, allocate, {}));
      return stream;
    }
    StepEncoder encoder = *StepEncoder::Create({});
    const Floats y_hat(size());
    std::vector<int32_t> values(size());
    for (int64_t begin = 0; begin < size(); begin += pass) {
      const int64_t count = std::min(pass, size() - begin);
      TE_RETURN_IF_ERROR(kind == kTablePasses
                             ? encoder.Put(TablePass{Of(y, begin, count), Tables()},
                                           Part(y_hat, begin, {count}), {})
                             : encoder.Put(Part(y, begin, {count}), Mixtures(begin, count),
                                           {&values[begin], count}, {}));
    }
    return encoder.Finish(0);
  }

  Result<Floats> Decode(const std::string& stream, int64_t pass) const {
    const Bytes bytes = AsBytes(stream);
    Floats y_hat(size());
    if (kind == kWholeStream) {
      TE_ASSIGN_OR_RETURN(const StreamReader reader, StreamReader::Open(bytes));
      if (reader.grid().shape() != Dims{size()}) return DataLoss("another shape");
      TE_RETURN_IF_ERROR(DecodeStream(reader, {Tables()}, Of(y_hat, 0, size()), {}));
      return y_hat;
    }
    TE_ASSIGN_OR_RETURN(StepDecoder decoder, StepDecoder::Create({&bytes, 1}, {}));
    std::vector<int32_t> values(size());
    for (int64_t begin = 0; begin < size(); begin += pass) {
      const int64_t count = std::min(pass, size() - begin);
      TE_RETURN_IF_ERROR(
          kind == kTablePasses
              ? decoder.Get(TablePass{Of(y_hat, begin, count), Tables()}, {})
              : decoder.Get(Mixtures(begin, count), {count}, {&values[begin], count}, {}));
    }
    TE_RETURN_IF_ERROR(decoder.Finish());
    return kind == kTablePasses ? y_hat : Floats(values.begin(), values.end());
  }

  Floats Rounded() const {
    Floats rounded(size());
    for (int64_t i = 0; i < size(); ++i) {
      if (options & kWithMask && !where[i]) continue;
      const float width = options & kWithStep ? step[i] : 1;
      rounded[i] = kind >= kMixturePasses ? std::nearbyint(y[i] / width)
                                          : std::nearbyint((y[i] - loc[i]) / width) * width +
                                                (std::isnormal(loc[i]) ? loc[i] : 0);
    }
    return rounded;
  }

  int options, kind;
  Floats y, scale, loc, step;
  std::vector<uint8_t> where;
};

void Check(Bytes input) {
  ByteReader reader(input);
  Frame frame(reader);
  const int64_t put = 16 * reader.Fixed(1) + 7, get = 16 * reader.Fixed(1) + 5;
  SetIsaForTesting(SupportedIsas().back());
  Result<std::string> stream = frame.Encode(put);
  if (!stream.ok()) return;

  const Floats rounded = frame.Rounded();
  for (float& scale : frame.scale) {
    const bool drifts = frame.kind < kMixturePasses && scale > 1e-30f && scale < 1e30f;
    if (drifts) scale *= BitCast<uint32_t>(scale) % 3 == 0 ? 1 + 1e-5f : 1 - 1e-5f;
  }
  if (put % 32 == 7) SetIsaForTesting(Isa::kPlain);
  const Result<Floats> decoded = frame.Decode(*stream, get);
  Require(decoded.ok() && *decoded == rounded);

  // An edit replaces some bytes by others, at a place. The checksum of passes is made to match.
  const bool sealed = frame.kind != kWholeStream;
  if (sealed) stream->resize(stream->size() - 5);
  while (reader.ok() && !reader.rest().empty()) {
    const size_t place = reader.Varint() % (stream->size() + 1), dropped = reader.Varint();
    stream->replace(place, dropped, AsText(reader.Take(reader.Fixed(1))));
  }
  if (sealed) {
    AppendFixed(*stream, Crc32c(stream->data(), stream->size()), 4);
    stream->push_back(stream->front());
  }
  (void)frame.Decode(*stream, get);
}

}  // namespace
}  // namespace tf_entropy

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tf_entropy::Check({data, static_cast<int64_t>(size)});
  return 0;
}
