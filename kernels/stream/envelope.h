// What stepwise and mixture streams share: a tag and a version, a body, two checksums and the tag.

#ifndef TF_ENTROPY_KERNELS_STREAM_ENVELOPE_H_
#define TF_ENTROPY_KERNELS_STREAM_ENVELOPE_H_

#include <cstdint>
#include <string>

#include "kernels/base/span.h"
#include "kernels/base/status.h"

namespace tf_entropy {

struct EnvelopeFormat {
  uint8_t tag;
  uint8_t version;     // That is written. Those before it are read too.
  const char* writer;  // Named in errors.
};

struct Envelope {
  int version;
  Bytes body;
  uint32_t content_check;  // Of what was coded, to expose a decoder with another model.
};

// The bytes before the body, and those after it.
inline constexpr int kOpeningSize = 2, kSealSize = 9;

// Append the body between these two calls.
std::string StartEnvelope(const EnvelopeFormat& format);
void SealEnvelope(std::string& stream, uint32_t content_check);

// Checks the tag, the version and the checksum of the bytes. Messages lack their subject: pass them
// through AboutStream.
Result<Envelope> OpenEnvelope(const EnvelopeFormat& format, Bytes stream);

// Puts "data[2] " before the message of an error.
Status AboutStream(const Status& status, int64_t index, Span<const int64_t> batch_shape);

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_STREAM_ENVELOPE_H_
