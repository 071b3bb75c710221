// A stream's header and chunk index (docs/format.md).

#ifndef TF_ENTROPY_KERNELS_FORMATS_V1_CONTAINER_H_
#define TF_ENTROPY_KERNELS_FORMATS_V1_CONTAINER_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "kernels/base/executor.h"
#include "kernels/coders/table_set.h"
#include "kernels/formats/chunk_grid.h"

namespace tf_entropy {

inline constexpr int kStreamVersion = 1;

std::string WriteHeader(DType type, const ChunkGrid& grid, const TableSet& tables,
                        bool carry_tables);

// The checksum that ends a header. Each chunk's own checksum covers it.
inline uint32_t HeaderChecksum(Bytes header) { return FingerprintOf(header); }

// Lays out a stream. `runs` hold the chunks back to back, divided anywhere; `chunk_ends` gives the
// end of each chunk, counted from the start of the first. Keeps views of `header` and `runs`.
class StreamWriter {
 public:
  StreamWriter(Bytes header, const std::vector<int64_t>& chunk_ends, std::vector<Bytes> runs);

  int64_t size() const { return starts_.back() + 1; }
  void WriteTo(char* out, const Executor& executor) const;

 private:
  Bytes header_;
  std::string index_;
  std::vector<Bytes> runs_;
  std::vector<int64_t> starts_;
};

// A view of a stream whose header is sound. Nothing here takes time that grows with the chunks.
class StreamReader {
 public:
  static Result<StreamReader> Open(Bytes stream);

  DType type() const { return type_; }
  const ChunkGrid& grid() const { return grid_; }
  Bytes header() const { return header_; }

  // The stream's own tables, or `given` (which may be null) if the stream was made with those.
  Result<std::shared_ptr<const TableSet>> Tables(std::shared_ptr<const TableSet> given) const;

  // A chunk's bytes, not yet verified. `number` is below grid().size().
  Result<Bytes> Chunk(int64_t number) const;

 private:
  explicit StreamReader(ChunkGrid grid) : grid_(std::move(grid)) {}

  Status ReadIndex(Bytes rest);
  uint64_t ChunkEnd(int64_t number) const;

  ChunkGrid grid_;
  DType type_ = DType::kInt32;
  Bytes header_, carried_tables_, index_, chunks_;
  uint32_t fingerprint_ = 0;
  int index_width_ = 0;
};

}  // namespace tf_entropy

#endif  // TF_ENTROPY_KERNELS_FORMATS_V1_CONTAINER_H_
