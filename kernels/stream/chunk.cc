#include "kernels/stream/chunk.h"

#include <algorithm>
#include <cstring>

#include "kernels/base/checksum.h"
#include "kernels/base/cpu.h"
#include "kernels/coders/key_coder.h"
#include "kernels/stream/v1/chunk.h"

namespace tf_entropy {
namespace {

// A head is kind + kKinds * the number of side bytes. Any other kind is log2 of the lanes.
constexpr int kKinds = 8, kStored = 7;
constexpr int kCheckSize = 4;

uint32_t ChunkCheck(ChunkId id, Bytes message, uint32_t blocks_digest) {
  const uint32_t crc = Crc32c(message.data(), message.size(), id.header_check);
  const uint32_t rest[] = {static_cast<uint32_t>(id.number), static_cast<uint32_t>(id.number >> 32),
                           blocks_digest};
  return Seal(Crc32c(rest, sizeof(rest), crc));
}

// The size of a head and its side bytes.
int64_t HeadSize(int64_t side_bytes) { return VarintSize(kKinds * side_bytes) + side_bytes; }

// These three return the new first byte.
uint8_t* PrependHead(int kind, const std::string& reversed_side_bytes, uint8_t* first) {
  std::string head;
  AppendVarint(head, kind + kKinds * reversed_side_bytes.size());
  first -= head.size() + reversed_side_bytes.size();
  std::reverse_copy(reversed_side_bytes.begin(), reversed_side_bytes.end(),
                    std::copy(head.begin(), head.end(), first));
  return first;
}

uint8_t* PrependCheck(uint32_t check, uint8_t* first) {
  return static_cast<uint8_t*>(std::memcpy(first - kCheckSize, &check, kCheckSize));
}

// Chunks have even sizes, so that the words of each lie at even places.
uint8_t* PrependPadding(int64_t size_without, uint8_t* first) {
  if (size_without % 2 == 1) *--first = 0;
  return first;
}

// From runs at places spread by the golden ratio, so that no channel is favoured.
Result<int64_t> EstimateBytes(const TableSet& tables, OperandBlocks& blocks) {
  constexpr int kRun = 16, kValuesPerRun = 256, kMostRuns = 64;
  if (blocks.size() < kValuesPerRun) return 0;
  const int64_t runs = std::min<int64_t>(blocks.size() / kValuesPerRun + 1, kMostRuns);
  int64_t cost = 0;  // In 1/256 bit.
  for (int64_t run = 0; run < runs; ++run) {
    const int64_t begin = MultiplyHigh(run * kGoldenRatio, blocks.size() - kRun);
    TE_ASSIGN_OR_RETURN(const BlockInfo block, blocks.Open(begin, kRun));
    TE_ASSIGN_OR_RETURN(const void* keys, blocks.Keys());
    for (int i = 0; i < block.count; ++i) {
      const int table = block.TableOf(i);
      const uint32_t count = tables.EntryOfValue(table, static_cast<const int32_t*>(keys)[i]).count;
      // The logarithm, linear between powers of two, rounded so that a near-certain value is free.
      const int whole = FloorLog2(count);
      cost +=
          256 * (tables[table].precision - whole + 1) - ((256 * count + (1 << whole) - 1) >> whole);
    }
  }
  return cost * blocks.size() / (runs * kRun * 256 * 8);
}

// The keys of a stored chunk, in the same manner as KeyDecoder.
class StoredKeys {
 public:
  StoredKeys(const KeyFormat& format, Bytes bytes) : format_(format), reader_(bytes) {}

  void Take(const BlockInfo& block, void* keys) {
    const Bytes stored = reader_.Take(block.count * SizeOf(format_.narrowest));
    const bool widens = format_.narrowest != format_.key_type();
    auto* aligned = widens ? narrow_.Get<uint8_t>(stored.size()) : static_cast<uint8_t*>(keys);
    std::copy(stored.begin(), stored.end(), aligned);
    if (!widens || failed()) return;
    ConvertIntegers(format_.narrowest, aligned, block.count, DType::kInt32, keys,
                    {INT32_MIN, INT32_MAX});
  }

  bool TakeBytes(const BlockInfo& block, DType, uint8_t* keys) {
    const Bytes stored = reader_.Take(block.count);
    std::copy(stored.begin(), stored.end(), keys);
    return true;
  }

  bool failed() const { return !reader_.ok(); }
  // A byte of padding may remain.
  bool AtEnd() const {
    return reader_.rest().empty() || (reader_.rest().size() == 1 && reader_.rest()[0] == 0);
  }

 private:
  const KeyFormat& format_;
  ByteReader reader_;
  Scratch narrow_;
};

template <typename Source>
Status DecodeBlocks(ChunkId id, Bytes chunk, Source&& source, OperandBlocks& blocks) {
  uint32_t digest = 0;
  // Held back, since in a damaged chunk a value that does not fit is not the cause.
  Status fits;
  for (int64_t number = 0; number < blocks.blocks(); ++number) {
    TE_ASSIGN_OR_RETURN(const BlockInfo block, blocks.OpenForwards(number));
    digest += DigestTerm(number, blocks.checksum());
    const bool written = blocks.WriteBytes(
        [&](DType type, uint8_t* room) { return source.TakeBytes(block, type, room); });
    if (!written) source.Take(block, blocks.Room());
    if (source.failed()) return blocks.Mismatch(id.number);
    if (!written && fits.ok()) fits = blocks.Commit();
  }
  if (!source.AtEnd() || CheckOf(chunk) != ChunkCheck(id, chunk.subspan(kCheckSize), digest)) {
    return blocks.Mismatch(id.number);
  }
  return fits;
}

Result<std::shared_ptr<const Codebook>> ParseCodebook(const Header& header) {
  if (header.version == 1) {
    TE_ASSIGN_OR_RETURN(SharedTables tables, TableSet::Parse(header.carried, TableSet::kCarried));
    return std::make_shared<const Codebook>(std::move(tables));
  }
  TE_ASSIGN_OR_RETURN(const BinTables bins,
                      ParseBins(header.carried, SizeOf(header.type) == 8 ? 64 : 32));
  return std::make_shared<const Codebook>(bins);
}

}  // namespace

Result<ChunkCoder> ChunkCoder::ForStream(const Header& header, SharedTables tables,
                                         CodebookCache* cache) {
  const ScopedIeeeArithmetic ieee;
  if (header.codebook == Header::kGiven) {
    if (tables == nullptr) {
      return InvalidArgument("tables is missing: pass the ones that the stream was encoded with");
    }
    if (tables->fingerprint() != header.fingerprint) {
      return InvalidArgument("tables are not the ones that the stream was encoded with")
          .Because(Status::kTablesDiffer);
    }
    return ChunkCoder(header, KeyFormat::ForTables(header.type),
                      std::make_shared<Codebook>(std::move(tables)));
  }
  if (tables != nullptr) {
    return InvalidArgument("the stream carries its own tables; leave tables out")
        .Because(Status::kTablesDiffer);
  }
  KeyFormat format = header.version == 1 ? KeyFormat::ForTables(header.type)
                                         : KeyFormat::Of(header.type, header.tolerance);
  if (header.codebook == Header::kNone) return ChunkCoder(header, std::move(format), nullptr);
  const auto parse = [&] { return ParseCodebook(header); };
  TE_ASSIGN_OR_RETURN(auto codebook, cache ? cache->Get(AsText(header.bytes), parse) : parse());
  return ChunkCoder(header, std::move(format), std::move(codebook));
}

int64_t ChunkCoder::StoredSize(const KeyFormat& format, int64_t values) {
  return kCheckSize + ((1 + values * SizeOf(format.narrowest) + 1) & -2);
}

ChunkRun ChunkCoder::NewRun(int64_t chunks, int64_t values) const {
  constexpr int kMostFraming = kCheckSize + 10 + 4 * kMaxLanes;
  // Coding gives up only after the block that outgrows the stored size.
  const int64_t spare =
      KeyEncoder::kMostBytesPerKey * BlockCount(0, values) + kMostFraming + kWordSlack;
  const uint64_t room = chunks * StoredSize(format_, values) + spare;
  if (room > PTRDIFF_MAX) throw std::bad_alloc();
  return ChunkRun(room);
}

Result<int> ChunkCoder::LanesFor(OperandBlocks& blocks) const {
  const TableSet& tables = codebook_->tables();
  int64_t bytes = codebook_->expected_bits() * blocks.size() / 8;
  if (format_.for_tables) {
    TE_ASSIGN_OR_RETURN(bytes, EstimateBytes(tables, blocks));
  }
  // A masked tensor is one of several passes, which share what may be spent on lanes.
  if (blocks.masked()) bytes /= 2;
  return ChooseLanes(blocks.size(), bytes, tables.size() == 1);
}

Result<uint8_t*> ChunkCoder::Code(OperandBlocks& blocks, uint8_t* end, uint32_t& digest) const {
  TE_ASSIGN_OR_RETURN(const int lanes, LanesFor(blocks));
  KeyEncoder encoder(*codebook_, format_.wide(), blocks.size(), lanes, end);
  const std::string& side_bytes = encoder.reversed_side_bytes();
  const int64_t most = StoredSize(format_, blocks.size()) - kCheckSize - 4 * lanes;
  for (int64_t number = blocks.blocks() - 1; number >= 0; --number) {
    TE_ASSIGN_OR_RETURN(const BlockInfo block, blocks.OpenBackwards(number));
    TE_ASSIGN_OR_RETURN(const void* keys, blocks.Keys());
    digest += DigestTerm(number, blocks.checksum());
    encoder.Put(block, keys);
    if (HeadSize(side_bytes.size()) + (end - encoder.rans().words()) > most) return nullptr;
  }
  uint8_t* first = PrependPadding(HeadSize(side_bytes.size()), encoder.rans().Finish());
  return PrependHead(FloorLog2(lanes), side_bytes, first);
}

Result<uint8_t*> ChunkCoder::Store(OperandBlocks& blocks, uint8_t* end, uint32_t& digest) const {
  const int key_size = SizeOf(format_.narrowest);
  // Only keys of one byte can make an odd size, and those are never left out.
  uint8_t* first = PrependPadding(1 + blocks.size() * key_size, end);
  Scratch narrow;
  for (int64_t number = blocks.blocks() - 1; number >= 0; --number) {
    TE_ASSIGN_OR_RETURN(const BlockInfo block, blocks.OpenBackwards(number));
    TE_ASSIGN_OR_RETURN(const void* keys, blocks.Keys());
    digest += DigestTerm(number, blocks.checksum());
    if (format_.narrowest != format_.key_type()) {
      void* narrowed = narrow.Get<int16_t>(block.count);
      ConvertIntegers(DType::kInt32, keys, block.count, format_.narrowest, narrowed,
                      {INT32_MIN, INT32_MAX});
      keys = narrowed;
    }
    first -= block.count * key_size;
    std::memcpy(first, keys, block.count * key_size);
  }
  return PrependHead(kStored, {}, first);
}

Status ChunkCoder::Encode(int64_t number, const Operands& operands, ChunkRun& run) const {
  const ChunkId id = {header_check_, number};
  OperandBlocks blocks(operands, format_, codebook_.get());
  uint8_t *const end = run.first_, *first = nullptr;
  uint32_t digest = 0;
  if (codebook_ != nullptr) {
    TE_ASSIGN_OR_RETURN(first, Code(blocks, end, digest));
  }
  if (first == nullptr) {
    TE_ASSIGN_OR_RETURN(first, Store(blocks, end, digest = 0));
  }
  run.first_ = PrependCheck(ChunkCheck(id, {first, end - first}, digest), first);
  return {};
}

Status ChunkCoder::Decode(int64_t number, Bytes chunk, const Operands& operands) const {
  const ChunkId id = {header_check_, number};
  OperandBlocks blocks(operands, format_, codebook_.get());
  if (version_ == 1) return v1::DecodeChunk(id, codebook_->tables(), blocks, chunk);
  ByteReader reader(chunk);
  reader.Take(kCheckSize);
  const int64_t head = reader.Varint();
  const Bytes side_bytes = reader.Take(head / kKinds);
  if (!reader.ok() || chunk.size() % 2 == 1) return blocks.Mismatch(number);
  if (head == kStored) return DecodeBlocks(id, chunk, StoredKeys(format_, reader.rest()), blocks);
  const bool zero_padding = reader.Fixed(reader.rest().size() % 2) == 0;
  if (codebook_ == nullptr || !zero_padding) return blocks.Mismatch(number);
  const int lanes = 1 << (head % kKinds);
  return DecodeBlocks(
      id, chunk,
      KeyDecoder(*codebook_, format_.wide(), blocks.size(), lanes, side_bytes, reader.rest()),
      blocks);
}

}  // namespace tf_entropy
