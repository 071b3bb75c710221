#include "kernels/stream/envelope.h"

#include "kernels/base/byte_io.h"
#include "kernels/base/checksum.h"
#include "kernels/tensor/dims.h"

namespace tf_entropy {

std::string StartEnvelope(const EnvelopeFormat& format) {
  return {static_cast<char>(format.tag), static_cast<char>(format.version)};
}

void SealEnvelope(std::string& stream, uint32_t content_check) {
  AppendFixed(stream, content_check, 4);
  AppendFixed(stream, Crc32c(stream.data(), stream.size()), 4);
  // The tag again, since NumPy's string arrays drop trailing zeros.
  stream.push_back(stream.front());
}

Result<Envelope> OpenEnvelope(const EnvelopeFormat& format, Bytes stream) {
  if (stream.empty()) return DataLoss("is empty");
  ByteReader reader(stream);
  if (reader.Fixed(1) != format.tag) {
    return DataLoss("was not written by ", format.writer, ", or is damaged");
  }
  const int version = reader.Fixed(1);
  const Bytes body = reader.Take(stream.size() - kOpeningSize - kSealSize);
  const uint32_t content_check = reader.Fixed(4), byte_check = reader.Fixed(4);
  if (!reader.ok()) return DataLoss("is cut short");
  if (version == 0 || version > format.version) {
    return DataLoss("has format version ", version, ", but this tf-entropy reads up to ",
                    format.version, ": it needs a newer release, or is damaged");
  }
  const int64_t checked = kOpeningSize + body.size() + sizeof(content_check);
  if (byte_check != Crc32c(stream.data(), checked) || stream.back() != format.tag) {
    return DataLoss("is damaged or cut short: its checksum does not match");
  }
  return Envelope{version, body, content_check};
}

Status AboutStream(const Status& status, int64_t index, Span<const int64_t> batch_shape) {
  if (status.ok()) return status;
  return status.Reworded(Concat("data", FormatPlace(index, batch_shape), " ", status.message()));
}

}  // namespace tf_entropy
