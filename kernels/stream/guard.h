// What a stream of latents holds so that it decodes on another machine, and only to the right
// values.

#ifndef TF_ENTROPY_KERNELS_STREAM_GUARD_H_
#define TF_ENTROPY_KERNELS_STREAM_GUARD_H_

#include <optional>
#include <string>

#include "kernels/base/byte_io.h"
#include "kernels/stream/scale_shifts.h"
#include "kernels/stream/sketch.h"

namespace tf_entropy {

struct Guard {
  // That of `size` values, or null if the bytes are malformed.
  static std::optional<Guard> Read(ByteReader& reader, int64_t size) {
    const int64_t head = reader.Varint();
    const uint64_t summary = reader.Fixed(head % 2 * Sketch::kBytes);
    std::optional<ScaleShifts> shifts = ScaleShifts::Parse(reader.Take(head / 2), size);
    if (!reader.ok() || !shifts) return std::nullopt;
    return Guard{std::move(*shifts), summary};
  }

  std::string Serialize() const {
    const std::string runs = shifts.Serialize();
    std::string bytes;
    AppendVarint(bytes, 2 * runs.size() + (summary != 0));
    AppendFixed(bytes, summary, summary != 0 ? Sketch::kBytes : 0);
    return bytes + runs;
  }

  static int64_t MostBytes(int64_t size) { return 16 + ScaleShifts::MostBytes(size); }

  ScaleShifts shifts;
  uint64_t summary = 0;  // Of a Sketch.
};

// The error of a decoder whose tables were not the encoder's. Passes have a checksum that rules out
// damage, and their message lacks its subject: see OpenEnvelope.
inline Status OtherScales(bool may_be_damaged) {
  return DataLoss(may_be_damaged ? "the stream " : "",
                  "does not decode with these parameters. The likely causes, in order: scale "
                  "has drifted further than the stream allows, as it does under TF32 or half "
                  "precision, which te.portable prevents; "
                  "scale, step or where is another than the encoder's",
                  may_be_damaged ? "; the stream is damaged"
                                 : "; the passes come from other layers, or in another order")
      .Because(Status::kOtherScales);
}

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_STREAM_GUARD_H_
