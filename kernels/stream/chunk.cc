#include "kernels/stream/chunk.h"

#include <algorithm>
#include <cstring>

#include "kernels/base/checksum.h"
#include "kernels/base/cpu.h"
#include "kernels/coders/key_coder.h"
#include "kernels/fit/classes.h"
#include "kernels/fit/prediction.h"
#include "kernels/stream/split_coder.h"
#include "kernels/stream/stream.h"
#include "kernels/stream/v1/chunk.h"

namespace tf_entropy {
namespace {

// A head is kind + kKinds * the number of side bytes. Any other kind is log2 of the lanes.
constexpr int kKinds = 8, kStored = 7;
// The head of a chunk that holds a stream of its own.
constexpr int kNested = kStored + kKinds;
constexpr int kCheckSize = 4;

uint32_t ChunkCheck(ChunkId id, Bytes message, uint32_t blocks_digest) {
  const uint32_t crc = Crc32c(message.data(), message.size(), id.header_check);
  const uint32_t rest[] = {static_cast<uint32_t>(id.number), static_cast<uint32_t>(id.number >> 32),
                           blocks_digest};
  return Seal(Crc32c(rest, sizeof(rest), crc));
}

uint32_t ChecksumOf(const OptionalView& base) {
  if (!base) return 0;
  BlockAccess access(*base);
  uint32_t crc = 0;
  for (int64_t begin = 0; begin < access.size(); begin += kBlockSize) {
    const int count = BlockCount(begin, access.size());
    crc = Crc32c(access.Read(begin, count), count * SizeOf(base->type), crc);
  }
  return crc;
}

bool Matches(ChunkId id, StoredChunk chunk, uint32_t blocks_digest) {
  return chunk.check == ChunkCheck(id, chunk.bytes.subspan(kCheckSize), blocks_digest);
}

// The size of a head and its side bytes.
int64_t HeadSize(int64_t side_bytes) { return VarintSize(kKinds * side_bytes) + side_bytes; }

// These three return the new first byte.

// Chunks have even sizes, so that the words of each lie at even places.
uint8_t* PrependPadding(int64_t size_without, uint8_t* first) {
  if (size_without % 2 == 1) *--first = 0;
  return first;
}

// With the padding that goes between it and the bytes from `first` to `end`.
uint8_t* PrependHead(int kind, const std::string& reversed_side_bytes, uint8_t* first,
                     uint8_t* end) {
  first = PrependPadding(HeadSize(reversed_side_bytes.size()) + (end - first), first);
  first -= HeadSize(reversed_side_bytes.size());
  uint8_t* next = PutVarint(kind + kKinds * reversed_side_bytes.size(), first);
  size_t left = reversed_side_bytes.size();
  for (uint64_t word; left >= 8; next += 8) {
    std::memcpy(&word, &reversed_side_bytes[left -= 8], 8);
    word = ByteSwap(word);
    std::memcpy(next, &word, 8);
  }
  std::reverse_copy(reversed_side_bytes.begin(), reversed_side_bytes.begin() + left, next);
  return first;
}

uint8_t* PrependCheck(uint32_t check, uint8_t* first) {
  return static_cast<uint8_t*>(std::memcpy(first - kCheckSize, &check, kCheckSize));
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
      cost += tables.RoughCost(block.TableOf(i), static_cast<const int32_t*>(keys)[i]);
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
  SmallScratch narrow_;
};

template <typename Source>
Status DecodeBlocks(ChunkId id, StoredChunk chunk, uint32_t digest, Source&& source,
                    OperandBlocks& blocks) {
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
  if (!source.AtEnd() || !Matches(id, chunk, digest)) return blocks.Mismatch(id.number);
  return fits.ok() ? blocks.CheckGuard() : fits;
}

}  // namespace

ChunkCoder::ChunkCoder(const Header& header, KeyFormat format, Carried carried,
                       double expected_bits)
    : version_(header.version),
      header_check_(header.check),
      format_(std::move(format)),
      codebook_(std::move(carried.codebook)),
      expected_bits_(expected_bits),
      guarded_(header.guarded),
      lone_(header.grid.size() == 1),
      plan_(std::move(carried.plan)) {
  if (!codes_residuals()) return;
  residual_format_ = KeyFormat::Of(plan_->ResidualType(header.type), std::nullopt);
  if (!plan_->context.place_classes.empty() && !by_index())
    grid_ = std::make_shared<const ChunkGrid>(header.grid);
}

Result<ChunkCoder> ChunkCoder::ForStream(const Header& header, const DecodeOptions& options) {
  const SharedTables& tables = options.tables;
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
                      {nullptr, std::make_shared<Codebook>(tables)});
  }
  if (tables != nullptr) {
    return InvalidArgument("the stream carries its own tables; leave tables out")
        .Because(Status::kTablesDiffer);
  }
  KeyFormat format = header.version == 1
                         ? KeyFormat::ForTables(header.type)
                         : KeyFormat::Of(header.type, header.tolerance, options.likely_grid);
  if (header.codebook == Header::kNone) return ChunkCoder(header, std::move(format), {});
  const auto parse = [&] { return ParseCarried(header); };
  TE_ASSIGN_OR_RETURN(const auto carried,
                      options.cache ? options.cache->Get(AsText(header.bytes), parse) : parse());
  ChunkCoder coder(header, std::move(format), *carried);
  coder.nested_ = options.nested;
  return coder;
}

Status ChunkCoder::CheckOperands(const OptionalView& indexes, const OptionalView& base) const {
  if (by_index() && !indexes) return MissingIndexes(plan_->context.place_classes.size());
  if (indexes && plan_ && !by_index() && (plan_->split || !plan_->context.empty())) {
    return InvalidArgument("the stream was encoded without indexes; leave indexes out");
  }
  if (!plan_ || !plan_->has_base)
    return base ? InvalidArgument("the stream was encoded without a base; leave base out")
                : Status();
  if (!base)
    return InvalidArgument("base is missing: pass the one that the stream was encoded against");
  if (base->type == format_.type) return {};
  return InvalidArgument("base holds ", NameOf(base->type), ", but the stream was encoded from ",
                         NameOf(format_.type));
}

Result<uint32_t> ChunkCoder::FirstDigest(const Operands& operands) const {
  uint32_t crc = ChecksumOf(operands.base);
  if (!by_index()) return crc;
  const auto add = [&](int64_t, const uint16_t* block, int count) {
    crc = Crc32c(block, 2 * count, crc);
  };
  TE_RETURN_IF_ERROR(ForIndexBlocks(*operands.indexes, plan_->context.place_classes.size(), add));
  return crc;
}

OptionalView ChunkCoder::PlacesOf(int64_t number, const Operands& operands) const {
  if (by_index()) return operands.indexes;
  return grid_ ? PlaceClasses(plan_->context, grid_->BoxOf(number)) : std::nullopt;
}

OperandBlocks ChunkCoder::BlocksOf(int64_t number, const Operands& operands) const {
  const bool splits = plan_ && plan_->split;
  if (!splits && !grid_) return {operands, coded_format(), codebook_.get()};
  if (splits) return {{operands.values}, coded_format(), nullptr};
  return {{operands.values, PlacesOf(number, operands)}, coded_format(), codebook_.get()};
}

int64_t ChunkCoder::StoredSize(const KeyFormat& format, int64_t values) {
  return kCheckSize + ((1 + values * SizeOf(format.narrowest) + 1) & -2);
}

int64_t ChunkCoder::RoomFor(int64_t chunks, int64_t values) const {
  constexpr int kMostFraming = kCheckSize + 10 + 4 * kMaxLanes, kMostRawBytes = 8;
  // Coding gives up only after the block that outgrows the stored size.
  const int64_t spare = (KeyEncoder::kMostBytesPerKey + kMostRawBytes) * BlockCount(0, values) +
                        kMostFraming + kWordSlack;
  const uint64_t room = chunks * (StoredSize(coded_format(), values) +
                                  (guarded_ ? (Guard::MostBytes(values) + 10) & -2 : 0)) +
                        spare;
  if (room > PTRDIFF_MAX) throw std::bad_alloc();
  return room;
}

// A plan has saved far more than lanes cost, so it can afford more of them.
int ChunkCoder::LanesOfPlan(int64_t count) const {
  constexpr int kMoreLanes = 4;
  const double bits = expected_bits_ > 0 ? expected_bits_
                                         : codebook_->expected_bits() +
                                               (plan_->split ? plan_->split->plain_bits : 0);
  // A short chunk's lanes serve only its symbols.
  if (count < kBlockSize && plan_->split)
    return ChooseLanes(count, (bits - plan_->split->plain_bits) * count / 8, true);
  const bool saved = count >= kBlockSize && (!plan_->prediction.empty() || !plan_->context.empty());
  return ChooseLanes(count, bits * count / 8 * (saved ? kMoreLanes : 1),
                     codebook_->tables().size() == 1);
}

Result<int> ChunkCoder::LanesFor(OperandBlocks& blocks) const {
  if (codes_residuals()) return LanesOfPlan(blocks.size());
  const TableSet& tables = codebook_->tables();
  int64_t bytes = codebook_->expected_bits() * blocks.size() / 8;
  if (format_.for_tables) {
    TE_ASSIGN_OR_RETURN(bytes, EstimateBytes(tables, blocks));
  }
  // So short a stream spends its time on its own table, and eight lanes would add over 2% to it.
  constexpr int kFewValuesOrBytes = 1024;
  if (lone_ && !format_.for_tables && std::max(blocks.size(), bytes) <= kFewValuesOrBytes)
    bytes = 0;
  // A masked tensor is one of several passes, which share what may be spent on lanes.
  if (blocks.masked()) bytes /= 2;
  return ChooseLanes(blocks.size(), bytes, tables.size() == 1);
}

uint8_t* ChunkCoder::CodeSplit(int64_t number, const Operands& operands, uint8_t* end) const {
  const int64_t count = operands.values.size();
  const int lanes = plan_->tree ? 1 : LanesOfPlan(count);
  const int64_t most = StoredSize(coded_format(), count) - kCheckSize;
  const std::optional<SplitMessage> message = EncodeSplit(
      {*plan_, codebook_.get(), operands.values, PlacesOf(number, operands), operands.base}, lanes,
      end, most);
  if (!message) return nullptr;
  const int64_t head = HeadSize(message->reversed_side_bytes.size());
  if (head + (end - message->first) > most) return nullptr;
  return PrependHead(FloorLog2(lanes), message->reversed_side_bytes, message->first, end);
}

// A chunk's guard comes first among its side bytes.
std::string ChunkCoder::WithGuard(std::string reversed_side_bytes, OperandBlocks& blocks) const {
  if (!guarded_) return reversed_side_bytes;
  const std::string guard = blocks.TakeGuard().Serialize();
  return std::move(reversed_side_bytes.append(guard.rbegin(), guard.rend()));
}

Result<uint8_t*> ChunkCoder::Code(OperandBlocks& blocks, uint8_t* end, uint32_t& digest) const {
  TE_ASSIGN_OR_RETURN(const int lanes, LanesFor(blocks));
  blocks.StartGuard();
  KeyEncoder encoder(*codebook_, coded_format().wide(), blocks.size(), lanes, end);
  std::string& side_bytes = encoder.reversed_side_bytes();
  const int64_t most = StoredSize(coded_format(), blocks.size()) - kCheckSize - 4 * lanes;
  for (int64_t number = blocks.blocks() - 1; number >= 0; --number) {
    TE_ASSIGN_OR_RETURN(const BlockInfo block, blocks.OpenBackwards(number));
    digest += DigestTerm(number, blocks.checksum());
    if (!blocks.ReadBytes(
            [&](DType type, auto keys) { return encoder.PutBytes(block, type, keys); })) {
      TE_ASSIGN_OR_RETURN(const void* keys, blocks.Keys());
      encoder.Put(block, keys);
    }
    if (HeadSize(side_bytes.size()) + (end - encoder.rans().words()) > most) return nullptr;
    // Growing by steps would leave as much again behind. The last block may be short.
    if (number + 2 == blocks.blocks())
      side_bytes.reserve(std::min<int64_t>(side_bytes.size() * (number + 1), most / 2));
  }
  return PrependHead(FloorLog2(lanes), WithGuard(std::move(side_bytes), blocks),
                     encoder.rans().Finish(), end);
}

Result<uint8_t*> ChunkCoder::Store(OperandBlocks& blocks, uint8_t* end, uint32_t& digest) const {
  const int key_size = SizeOf(coded_format().narrowest);
  // Only keys of one byte can make an odd size, and those are never left out.
  uint8_t* first = PrependPadding(!guarded_ + blocks.size() * key_size, end);
  blocks.StartGuard();
  SmallScratch narrow;
  for (int64_t number = blocks.blocks() - 1; number >= 0; --number) {
    TE_ASSIGN_OR_RETURN(const BlockInfo block, blocks.OpenBackwards(number));
    TE_ASSIGN_OR_RETURN(const void* keys, blocks.Keys());
    digest += DigestTerm(number, blocks.checksum());
    if (coded_format().narrowest != coded_format().key_type()) {
      void* narrowed = narrow.Get<int16_t>(block.count);
      ConvertIntegers(DType::kInt32, keys, block.count, coded_format().narrowest, narrowed,
                      {INT32_MIN, INT32_MAX});
      keys = narrowed;
    }
    first -= block.count * key_size;
    std::memcpy(first, keys, block.count * key_size);
  }
  return guarded_ ? PrependHead(kStored, WithGuard({}, blocks), first, end) : &(*--first = kStored);
}

Status ChunkCoder::Encode(int64_t number, const Operands& operands, ChunkRun& run) const {
  const bool splits = plan_ && plan_->split;
  OperandBlocks blocks = BlocksOf(number, operands);
  TE_ASSIGN_OR_RETURN(const uint32_t first_digest, FirstDigest(operands));
  uint8_t *const end = run.first_, *first = nullptr;
  uint32_t digest = first_digest;
  if (splits && (codebook_ || plan_->tree)) {
    first = CodeSplit(number, operands, end);
  } else if (codebook_ != nullptr) {
    TE_ASSIGN_OR_RETURN(first, Code(blocks, end, digest));
  }
  if (first == nullptr) {
    TE_ASSIGN_OR_RETURN(first, Store(blocks, end, digest = first_digest));
  }
  run.first_ =
      PrependCheck(ChunkCheck({header_check_, number}, {first, end - first}, digest), first);
  return {};
}

Result<std::string> ChunkCoder::Recode(int64_t number, const Operands& operands) const {
  const ScopedIeeeArithmetic ieee;
  Operands coded = operands;
  Scratch memory;
  if (codes_residuals()) {
    const Prediction& prediction = plan_->prediction;
    // Interpolating again would move the values that were not assigned.
    if (prediction.interpolation) return Nest(number, operands.values);
    std::optional<RankMap> ranks;
    if (!prediction.ranks.empty()) ranks.emplace(prediction.ranks);
    const DType type = coded_format().type;
    coded.values = View::Dense(type, memory.Get<char>(SizeInBytes(type, coded.values.shape)),
                               coded.values.shape);
    TE_ASSIGN_OR_RETURN(const bool ranked,
                        Predict(operands.values, operands.base, format_, prediction,
                                ranks ? &*ranks : nullptr, coded.values.data));
    if (!ranked) return Nest(number, operands.values);
  }
  Scratch bytes;
  const int64_t room = RoomFor(1, coded.values.size());
  ChunkRun run(bytes.Get<uint8_t>(room) + room);
  TE_RETURN_IF_ERROR(Encode(number, coded, run));
  return std::string(AsText(run.bytes()));
}

Result<std::string> ChunkCoder::Nest(int64_t number, const View& values) const {
  const KeyFormat exact = KeyFormat::Of(format_.type, std::nullopt);
  Scratch memory;
  const View typed = View::Dense(
      exact.type, memory.Get<char>(SizeInBytes(exact.type, values.shape)), values.shape);
  TE_RETURN_IF_ERROR(Predict(values, {}, exact, {}, nullptr, typed.data).status());
  std::string chunk(kCheckSize, 0);
  chunk.push_back(kNested);
  const auto allocate = [&](int64_t size) {
    return chunk.resize(kCheckSize + ((1 + size + 1) & -2)), &chunk[kCheckSize + 1];
  };
  TE_RETURN_IF_ERROR(EncodeStream({typed}, {}, allocate, {}));
  const uint32_t check = ChunkCheck({header_check_, number}, AsBytes(chunk).subspan(kCheckSize), 0);
  std::memcpy(chunk.data(), &check, kCheckSize);
  return chunk;
}

Status ChunkCoder::Decode(int64_t number, StoredChunk chunk, const Operands& operands) const {
  if (!plan_) return DecodeCoded(number, chunk, operands);
  const Status status = DecodePlanned(number, chunk, operands);
  if (status.cause() != Status::kChunkMismatch) return status;
  return DataLoss("chunk ", number, " of the stream is damaged or cut short",
                  operands.base ? ", or base differs from the one it was encoded against" : "",
                  operands.indexes ? ", or indexes differs from the one it was encoded with" : "")
      .Because(Status::kChunkMismatch);
}

Status ChunkCoder::DecodePlanned(int64_t number, StoredChunk chunk,
                                 const Operands& operands) const {
  if (!codes_residuals()) return DecodeCoded(number, chunk, operands);
  const View& values = operands.values;
  const Prediction& prediction = plan_->prediction;
  const bool may_nest = !nested_ && (prediction.interpolation || !prediction.ranks.empty());
  if (may_nest && chunk.bytes.size() > kCheckSize && chunk.bytes[kCheckSize] == kNested)
    return DecodeNested(number, chunk, values);
  const DType type = coded_format().type;
  Operands coded = operands;
  coded.values = values.As(type);
  if (AreResiduals(values, format_, prediction)) return DecodeCoded(number, chunk, coded);
  // The values may lie where the base does.
  Scratch memory;
  if (!NarrowKeys::SameBits(values, format_) || SizeOf(type) != SizeOf(values.type) ||
      !values.contiguous() || operands.base) {
    coded.values =
        View::Dense(type, memory.Get<char>(SizeInBytes(type, values.shape)), values.shape);
  }
  TE_RETURN_IF_ERROR(DecodeCoded(number, chunk, coded));
  return Restore(coded.values.data, operands.base, format_, prediction, values);
}

Status ChunkCoder::DecodeNested(int64_t number, StoredChunk chunk, const View& values) const {
  const Status mismatch = DataLoss().Because(Status::kChunkMismatch);
  Bytes bytes = chunk.bytes.subspan(kCheckSize + 1);
  if (!Matches({header_check_, number}, chunk, 0) || bytes.size() % 2 == 0) return mismatch;
  const Result<StreamReader> stream =
      StreamReader::Open(bytes.subspan(0, bytes.size() - (bytes.back() == 0)));
  if (!stream.ok() || stream->header().type != format_.type ||
      stream->grid().shape() != values.shape)
    return mismatch;
  return DecodeStream(*stream, {nullptr, nullptr, /*nested=*/true}, {values}, {});
}

Status ChunkCoder::DecodeCoded(int64_t number, StoredChunk chunk, const Operands& operands) const {
  const ChunkId id = {header_check_, number};
  const bool splits = plan_ && plan_->split;
  const KeyFormat& format = coded_format();
  OperandBlocks blocks = BlocksOf(number, operands);
  if (version_ == 1) return v1::DecodeChunk(id, codebook_->tables(), blocks, chunk.bytes);
  ByteReader reader(chunk.bytes);
  reader.Take(kCheckSize);
  const int64_t head = reader.Varint();
  ByteReader side(reader.Take(head / kKinds));
  std::optional<Guard> guard;
  if (guarded_) guard = Guard::Read(side, blocks.size());
  if (!reader.ok() || chunk.bytes.size() % 2 == 1 || guarded_ != guard.has_value())
    return blocks.Mismatch(number);
  if (guard) blocks.UseGuard(std::move(*guard));
  const Bytes side_bytes = side.rest();
  TE_ASSIGN_OR_RETURN(const uint32_t first_digest, FirstDigest(operands));
  // Without a guard, the padding of a stored chunk follows its keys.
  const bool zero_padding = head == kStored || reader.Fixed(reader.rest().size() % 2) == 0;
  if (head % kKinds == kStored && zero_padding && side_bytes.empty()) {
    return DecodeBlocks(id, chunk, first_digest, StoredKeys(format, reader.rest()), blocks);
  }
  if (!zero_padding || (codebook_ == nullptr && !(splits && plan_->tree)))
    return blocks.Mismatch(number);
  const int lanes = 1 << (head % kKinds);
  if (!splits) {
    return DecodeBlocks(
        id, chunk, first_digest,
        KeyDecoder(*codebook_, format.wide(), blocks.size(), lanes, side_bytes, reader.rest()),
        blocks);
  }
  const SplitChunk split = {*plan_, codebook_.get(), operands.values, PlacesOf(number, operands),
                            operands.base};
  const bool sound =
      Matches(id, chunk, first_digest) && DecodeSplit(split, lanes, side_bytes, reader.rest());
  return sound ? Status() : blocks.Mismatch(number);
}

}  // namespace tf_entropy
