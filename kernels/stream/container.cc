#include "kernels/stream/container.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "kernels/base/checksum.h"
#include "kernels/base/pages.h"

namespace tf_entropy {
namespace {

// A check, a head and one byte of a key.
constexpr int64_t kSmallestChunk = 6;

int IndexWidth(uint64_t largest) { return FloorLog2(largest | 1) / 8 + 1; }

// Version 1 has neither the digest nor the padding that starts the chunks at an even place.
bool HasDigestAndPadding(int version) { return version >= 2; }

}  // namespace

char* WriteAroundChunks(std::string_view header, std::string_view index, int64_t size,
                        const StringAllocator& allocate) {
  const int64_t start = (header.size() + index.size() + 1) & -2;
  char* const out = allocate(start + size + 1);
  PreferLargePages(out, size);
  out[start - 1] = 0;
  index.copy(out + header.copy(out, header.size()), index.size());
  out[start + size] = static_cast<char>(kStreamTag);
  return out + start;
}

void StreamParts::AddRun(Bytes run) {
  if (!runs.empty() && runs.back().end() == run.begin()) {
    runs.back() = {runs.back().data(), runs.back().size() + run.size()};
  } else {
    runs.push_back(run);
  }
}

void StreamParts::Write(const StringAllocator& allocate, const Executor& executor) const {
  constexpr int64_t kBytesPerTask = 1 << 19;
  const int64_t total = std::accumulate(chunk_sizes.begin(), chunk_sizes.end(), int64_t{0});
  std::string index;
  if (chunk_sizes.size() > 1) {
    AppendFixed(index, digest, 4);
    const int width = IndexWidth(total);
    AppendFixed(index, width, 1);
    int64_t end = 0;
    for (int64_t size : chunk_sizes) AppendFixed(index, end += size, width);
  }
  char* out = WriteAroundChunks(AsText(header), index, total, allocate);
  Dims starts = {0};
  for (Bytes run : runs) starts.push_back(starts.back() + run.size());
  const auto copy = [&](int64_t begin, int64_t end, int) {
    for (int64_t i = begin; i < end; ++i) AsText(runs[i]).copy(out + starts[i], runs[i].size());
  };
  total < kBytesPerTask
      ? copy(0, runs.size(), 0)
      : executor.ForRanges(runs.size(), runs.size() / (1 + total / kBytesPerTask), copy);
  for (size_t i = 0; checks.size() > 1 && i < checks.size(); out += chunk_sizes[i++]) {
    const uint32_t stored = checks[i] ^ digest;
    std::memcpy(out, &stored, std::min<int64_t>(chunk_sizes[i], 4));
  }
}

Result<StreamReader> StreamReader::Open(Bytes stream, Recent<Header>* recent) {
  const auto starts_with = [&](const Header& known) {
    const int64_t size = known.bytes.size();
    // The check comes last, and tells most headers apart at once.
    return size <= stream.size() && stream[size - 1] == known.bytes.back() &&
           AsText(stream.subspan(0, size)) == AsText(known.bytes);
  };
  Recent<Header> none;
  const auto read = [&] { return Header::Read(stream); };
  TE_ASSIGN_OR_RETURN(
      auto header, (recent ? *recent : none).Get(/*likely=*/recent != nullptr, starts_with, read));
  StreamReader reader(std::move(header));
  TE_RETURN_IF_ERROR(reader.ReadIndex(stream));
  return reader;
}

Status StreamReader::ReadIndex(Bytes stream) {
  const int64_t count = grid().size(), after_header = stream.size() - 1 - header_->bytes.size();
  if (after_header < 0 || stream.back() != kStreamTag || count > after_header / kSmallestChunk) {
    return WrongLength();
  }
  ByteReader reader(stream.subspan(header_->bytes.size(), after_header));
  const bool current = HasDigestAndPadding(header_->version);
  if (count > 1) {
    if (current) digest_ = reader.Fixed(4);
    index_width_ = reader.Fixed(1);
    if (index_width_ < 1 || index_width_ > 8) return WrongLength();
    index_ = reader.Take(count * index_width_);
  }
  const int64_t place = stream.size() - 1 - reader.rest().size();
  const uint64_t padding = current ? reader.Fixed(place % 2) : 0;
  if (!reader.ok() || padding != 0) return WrongLength();
  chunks_ = reader.rest();
  const uint64_t size = chunks_.size();
  if (count <= 1) {
    digest_ = count == 0 ? header_->check : CheckOf(chunks_);
    return count == 0 && size > 0 ? WrongLength() : Status();
  }
  return ChunkEnd(count - 1) == size && index_width_ == IndexWidth(size) ? Status() : WrongLength();
}

uint64_t StreamReader::ChunkEnd(int64_t number) const {
  return ByteReader(index_.subspan(number * index_width_)).Fixed(index_width_);
}

Result<StoredChunk> StreamReader::Chunk(int64_t number) const {
  if (index_.empty()) return StoredChunk{chunks_, CheckOf(chunks_)};
  const uint64_t begin = number == 0 ? 0 : ChunkEnd(number - 1), end = ChunkEnd(number);
  if (begin > end || end > static_cast<uint64_t>(chunks_.size())) {
    return DataLoss("the stream's chunk index is damaged");
  }
  const Bytes bytes = chunks_.subspan(begin, end - begin);
  return StoredChunk{bytes, CheckOf(bytes) ^ (header_->version >= 3 ? digest_ : 0)};
}

Status StreamReader::CheckDigest() const {
  if (index_.empty() || !HasDigestAndPadding(header_->version)) return {};
  uint32_t digest = 0;
  for (int64_t number = 0, count = grid().size(); number < count; ++number) {
    TE_ASSIGN_OR_RETURN(const StoredChunk chunk, Chunk(number));
    digest += DigestTerm(number, chunk.check);
  }
  if (digest == digest_) return {};
  return DataLoss(
      "the stream is damaged: its chunks do not belong together, as after an interrupted "
      "overwrite");
}

}  // namespace tf_entropy
