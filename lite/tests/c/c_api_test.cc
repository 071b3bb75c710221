// What the vectors cannot show: layouts, outputs, wrong calls, threads and running out of memory.

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>
#include <string>
#include <thread>
#include <vector>

#include "lite/include/tf_entropy.h"
#include "tests/support/testing.h"

namespace {

// When this has counted down to zero, every allocation fails.
std::atomic<int64_t> allocations_left{INT64_MAX};

}  // namespace

TE_NOINLINE void* operator new(size_t size) {
  void* const block = allocations_left-- > 0 ? std::malloc(size > 0 ? size : 1) : nullptr;
  if (block == nullptr) throw std::bad_alloc();
  return block;
}
void* operator new[](size_t size) { return operator new(size); }
void* operator new(size_t size, const std::nothrow_t&) noexcept {
  return allocations_left-- > 0 ? std::malloc(size > 0 ? size : 1) : nullptr;
}
TE_NOINLINE void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t) noexcept { operator delete(block); }
void operator delete[](void* block) noexcept { operator delete(block); }
void operator delete[](void* block, size_t) noexcept { operator delete(block); }

namespace tf_entropy {
namespace {

// Frees an object of the C API.
template <typename T>
struct Owned {
  explicit Owned(void (*free)(T*), T* object = nullptr) : free(free), object(object) {}
  Owned(const Owned&) = delete;
  ~Owned() { free(object); }
  operator T*() const { return object; }

  void (*free)(T*);
  T* object;
};

struct Context : Owned<te_context> {
  explicit Context(int threads = 1) : Owned(te_context_free, te_context_new(threads)) {}
};

struct Output : te_output {
  Output() : te_output(TE_OUTPUT_MALLOC) {}
  Output(const Output&) = delete;
  ~Output() { std::free(data); }
  te_bytes bytes() const { return {data, size}; }
  std::string_view text() const { return {static_cast<const char*>(data), size}; }
};

template <typename T>
std::string_view TextOf(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

template <typename T>
std::vector<T> Noise(int64_t count, int largest) {
  testing::Random random(count);
  std::vector<T> values(count);
  for (T& value : values) value = random.Between(0, random.Between(0, largest));
  return values;
}

#define EXPECT_DONE(call) \
  if ((call) != TE_OK) TE_TEST_FAIL(#call ": ", te_context_message(context))

#define EXPECT_REFUSED(call, words)                                                      \
  if ((call) != TE_INVALID_ARGUMENT || !std::strstr(te_context_message(context), words)) \
  TE_TEST_FAIL(#call " gave '", te_context_message(context), "'")

TEST(StridesOfAnySignCodeAsTheirCopy) {
  const Context context;
  const std::vector<int16_t> matrix = Noise<int16_t>(40 * 30, 99);
  std::vector<int16_t> turned;
  for (int column = 29; column >= 0; --column) {
    for (int row = 0; row < 40; ++row) turned.push_back(matrix[row * 30 + column]);
  }
  const int64_t shape[] = {30, 40}, strides[] = {-1, 30};
  const te_tensor in_place{&matrix[29], TE_INT16, 2, shape, strides};
  const te_tensor copied{turned.data(), TE_INT16, 2, shape, nullptr};
  Output first, second;
  EXPECT_DONE(te_encode(context, &in_place, nullptr, &first));
  EXPECT_DONE(te_encode(context, &copied, nullptr, &second));
  EXPECT(first.text() == second.text());
}

TEST(ABufferThatIsTooSmallLearnsTheSizeAndStaysUntouched) {
  const Context context;
  const std::vector<int32_t> numbers = Noise<int32_t>(100, 9);
  const int64_t count = 100;
  const te_tensor values{numbers.data(), TE_INT32, 1, &count, nullptr};
  Output stream;
  EXPECT_DONE(te_encode(context, &values, nullptr, &stream));
  std::vector<int32_t> room(100, -1);
  te_output output = TE_OUTPUT_BUFFER(room.data(), 399);
  EXPECT(te_decode(context, stream.bytes(), nullptr, &output) == TE_OUTPUT_TOO_SMALL);
  EXPECT(output.size == 400 && room == std::vector<int32_t>(100, -1));
  output.capacity = 400;
  EXPECT_DONE(te_decode(context, stream.bytes(), nullptr, &output));
  EXPECT(room == numbers && *te_context_message(context) == '\0');

  output = TE_OUTPUT_BUFFER(reinterpret_cast<char*>(room.data()) + 1, 400);
  EXPECT_REFUSED(te_decode(context, stream.bytes(), nullptr, &output), "not aligned");
  output.allocate = [](const te_output*) -> void* { return nullptr; };
  EXPECT(te_decode(context, stream.bytes(), nullptr, &output) == TE_OUT_OF_MEMORY);
}

TEST(SlicesAreReadGatheredAndSet) {
  const Context context(2);
  std::vector<uint8_t> matrix = Noise<uint8_t>(6 * 4, 200);
  const int64_t shape[] = {6, 4}, tile[] = {2, -1};
  const te_tensor values{matrix.data(), TE_UINT8, 2, shape, nullptr};
  te_encode_options options{};
  options.chunk_shape = {2, tile};
  Output stream, slice, rows, updated, decoded;
  EXPECT_DONE(te_encode(context, &values, &options, &stream));
  te_info info;
  EXPECT_DONE(te_stream_info(context, stream.bytes(), &info));
  EXPECT(info.type == TE_UINT8 && info.rank == 2 && info.chunks == 3 && info.chunk_shape[1] == 4);

  Owned compressed(te_compressed_free);
  EXPECT_DONE(te_compressed_open(context, stream.bytes(), nullptr, &compressed.object));
  const te_range ranges[] = {{-1, INT64_MIN, -4}, {1, 2, 1}};
  EXPECT_DONE(te_compressed_slice(context, compressed, ranges, 2, &slice));
  EXPECT(slice.text() == TextOf(std::vector{matrix[21], matrix[5]}));

  const int32_t row = 3;
  const te_tensor one_row{&row, TE_INT32, 0, nullptr, nullptr};
  EXPECT_DONE(te_compressed_gather(context, compressed, &one_row, &rows));
  EXPECT(rows.text() == TextOf(matrix).substr(12, 4));

  const uint8_t fresh = matrix[21] = matrix[5] = 255;
  const te_tensor scalar{&fresh, TE_UINT8, 0, nullptr, nullptr};
  EXPECT_DONE(te_compressed_set(context, compressed, ranges, 2, &scalar, &updated));
  EXPECT_DONE(te_decode(context, updated.bytes(), nullptr, &decoded));
  EXPECT(decoded.text() == TextOf(matrix));
}

TEST(WrongCallsNameTheArgument) {
  EXPECT(te_context_new(0) == nullptr && te_context_new(TE_MAX_THREADS + 1) == nullptr);
  const Context context;
  const int32_t numbers[2] = {};
  const int64_t one = 1, negative = -1, huge[] = {INT64_MAX, 4};
  Output output;
  const auto encode = [&](te_tensor values) {
    return te_encode(context, &values, nullptr, &output);
  };
  EXPECT(te_encode(nullptr, nullptr, nullptr, nullptr) == TE_INVALID_ARGUMENT);
  EXPECT_REFUSED(te_encode(context, nullptr, nullptr, &output), "values is NULL");
  EXPECT_REFUSED(encode({nullptr, TE_INT32, 1, &one, nullptr}), "the data of values is NULL");
  EXPECT_REFUSED(encode({numbers, TE_INT32, 1, nullptr, nullptr}), "the shape of values is NULL");
  EXPECT_REFUSED(encode({numbers, 16, 1, &one, nullptr}), "the type of values is 16");
  EXPECT_REFUSED(encode({numbers, TE_INT32, 255, &one, nullptr}), "values has rank 255");
  EXPECT_REFUSED(encode({numbers, TE_INT32, 1, &negative, nullptr}), "values");
  EXPECT_REFUSED(encode({numbers, TE_INT32, 2, huge, nullptr}), "values");
  EXPECT_REFUSED(encode({reinterpret_cast<const char*>(numbers) + 1, TE_INT32, 1, &one, nullptr}),
                 "not aligned");
  EXPECT_REFUSED(te_decode(context, {nullptr, 5}, nullptr, &output), "stream is NULL");
  EXPECT_REFUSED(te_compressed_slice(context, nullptr, nullptr, 0, &output), "compressed is NULL");

  const float scale = 1;
  te_tables* tables = reinterpret_cast<te_tables*>(&output);
  EXPECT_REFUSED(te_tables_from_scales(context, 3, &scale, 1, &tables), "distribution is 3");
  EXPECT(tables == nullptr);
  EXPECT_REFUSED(te_tables_from_scales(context, TE_LAPLACE, &scale, 1, nullptr), "tables is NULL");
}

TEST(ContextsShareTablesAndTheirThreadsChangeNothing) {
  const Context context;
  const float scale = 9;
  Owned tables(te_tables_free);
  EXPECT_DONE(te_tables_from_scales(context, TE_LOGISTIC, &scale, 1, &tables.object));
  const int64_t count = 200000, chunk = 9000;
  const std::vector<int32_t> numbers = Noise<int32_t>(count, 50);
  const te_tensor values{numbers.data(), TE_INT32, 1, &count, nullptr};
  const te_encode_options options{tables, nullptr, {1, &chunk}, nullptr, false, nullptr};
  Output streams[4];
  std::vector<std::thread> callers;
  for (int i = 0; i < 4; ++i) {
    callers.emplace_back([&, i] { te_encode(Context(1 + 3 * i), &values, &options, &streams[i]); });
  }
  for (std::thread& caller : callers) caller.join();
  for (const Output& stream : streams)
    EXPECT(stream.size > 0 && stream.text() == streams[0].text());
}

TEST(ACallStopsBetweenChunksWhenAsked) {
  const int64_t count = 4'000'000, chunk = 100'000, stride = 0;
  const int8_t one = 1;
  const te_tensor values{&one, TE_INT8, 1, &count, &stride};
  const te_encode_options options{nullptr, nullptr, {1, &chunk}, nullptr, false, nullptr};
  for (int threads : {1, 3}) {
    const Context context(threads);
    Output stream, stopped, whole;
    EXPECT_DONE(te_encode(context, &values, &options, &stream));
    std::atomic<int> asked{0};
    const auto from_the_third = [](void* user) {
      return ++*static_cast<std::atomic<int>*>(user) >= 3;
    };
    te_context_set_interrupt(context, from_the_third, &asked);
    EXPECT(te_decode(context, stream.bytes(), nullptr, &stopped) == TE_INTERRUPTED);
    EXPECT(asked <= 2 + threads);
    te_context_set_interrupt(context, nullptr, nullptr);
    EXPECT_DONE(te_decode(context, stream.bytes(), nullptr, &whole));
    EXPECT(whole.text() == std::string(count, 1));
  }
}

TEST(AStreamAgainstABaseIsUpdatedAndDecodedOverThatBase) {
  const Context context;
  const int64_t count = 9000, chunk = 3000;
  std::vector<int32_t> earlier = Noise<int32_t>(count, 1 << 20), later = earlier;
  later[4000] = -1;
  const te_tensor base{earlier.data(), TE_INT32, 1, &count, nullptr};
  const te_tensor values{later.data(), TE_INT32, 1, &count, nullptr};
  const te_encode_options encoding{nullptr, nullptr, {1, &chunk}, nullptr, false, &base};
  Output stream, refused, updated;
  EXPECT_DONE(te_encode(context, &values, &encoding, &stream));
  EXPECT(stream.size < 500);
  EXPECT_REFUSED(te_decode(context, stream.bytes(), nullptr, &refused), "base is missing");

  te_decode_options decoding{};
  decoding.base = &base;
  Owned<te_compressed> compressed(te_compressed_free);
  EXPECT_DONE(te_compressed_open(context, stream.bytes(), &decoding, &compressed.object));
  const te_range first{0, 1, 1};
  later[0] = -2;
  const te_tensor scalar{later.data(), TE_INT32, 0, nullptr, nullptr};
  EXPECT_DONE(te_compressed_set(context, compressed, &first, 1, &scalar, &updated));

  EXPECT_REFUSED(te_decode_into(context, updated.bytes(), &decoding, &scalar), "out holds");
  EXPECT_DONE(te_decode_into(context, updated.bytes(), &decoding, &base));
  EXPECT(earlier == later);
  EXPECT(te_decode_into(context, updated.bytes(), &decoding, &base) == TE_DATA_LOSS);
}

TEST(ASliceNeedsOnlyItsOwnChunks) {
  const Context context;
  const int64_t count = 300, chunk = 100;
  const std::vector<uint8_t> numbers = Noise<uint8_t>(count, 50);
  const te_tensor values{numbers.data(), TE_UINT8, 1, &count, nullptr};
  const te_encode_options options{nullptr, nullptr, {1, &chunk}, nullptr, false, nullptr};
  Output stream, places, slice;
  EXPECT_DONE(te_encode(context, &values, &options, &stream));
  EXPECT_DONE(te_stream_chunks(context, stream.bytes(), &places));
  EXPECT(places.shape[0] == 3 && places.shape[1] == 2);
  const int64_t* const place = static_cast<const int64_t*>(places.data);
  for (int i : {0, 4}) std::memset(static_cast<char*>(stream.data) + place[i], 0, place[i + 1]);
  Owned compressed(te_compressed_free);
  EXPECT_DONE(te_compressed_open(context, stream.bytes(), nullptr, &compressed.object));
  const te_range middle{100, 200, 1};
  EXPECT_DONE(te_compressed_slice(context, compressed, &middle, 1, &slice));
  EXPECT(slice.text() == TextOf(numbers).substr(100, 100));
}

// Makes each kind of call, and returns the first status that is not TE_OK. Allocates nothing
// itself.
te_status CallEverything(te_context* context, const te_tensor& floats, const te_tensor& integers) {
  te_status status = TE_OK;
  const auto done = [&](te_status outcome) { return (status = outcome) == TE_OK; };
  const int64_t tile[] = {4, -1}, pair = 2;
  const float scale = 3, masses[] = {0.25, 0.75};
  const te_tensor one_scale{&scale, TE_FLOAT32, 0, nullptr, nullptr};
  const te_tensor pmf{masses, TE_FLOAT32, 1, &pair, nullptr};
  const int32_t one = 1;
  const te_tensor symbol{&one, TE_INT32, 0, nullptr, nullptr};
  const te_range range{1, 7, 2};
  const te_conditions conditions{&one_scale, &one_scale, &one_scale, nullptr, false};
  const te_bytes tag{"tag", 3};
  const te_encode_options tiled{nullptr, nullptr, {2, tile}, nullptr, false, nullptr};
  te_encode_options with_tables = tiled;
  Owned tables(te_tables_free);
  Owned compressed(te_compressed_free);
  Owned model(te_conditional_free);
  Owned encoder(te_step_encoder_free);
  Owned decoder(te_step_decoder_free);
  Output stream, latents, packed, steps, results[10];
  static_cast<void>(
      done(te_encode(context, &floats, &tiled, &stream)) &&
      done(te_decode(context, stream.bytes(), nullptr, &results[0])) &&
      done(te_stream_chunks(context, stream.bytes(), &results[9])) &&
      done(te_compressed_open(context, stream.bytes(), nullptr, &compressed.object)) &&
      done(te_compressed_slice(context, compressed, &range, 1, &results[1])) &&
      done(te_compressed_gather(context, compressed, &symbol, &results[2])) &&
      done(te_compressed_set(context, compressed, &range, 1, &one_scale, &results[3])) &&
      done(te_tables_from_data(context, &integers, nullptr, &tables.object)) &&
      (with_tables.tables = tables,
       done(te_encode(context, &integers, &with_tables, &results[4]))) &&
      done(te_conditional_new(context, TE_GAUSSIAN, 2, 3, &model.object)) &&
      done(te_conditional_compress(context, model, &floats, &conditions, &latents)) &&
      done(te_conditional_decompress(context, model, latents.bytes(), &conditions, {}, nullptr,
                                     &results[5])) &&
      done(te_pack(context, &tag, 1, tag, &packed)) &&
      done(te_unpack(context, packed.bytes(), tag, &results[6])) &&
      done(te_step_encoder_new(context, &encoder.object)) &&
      done(te_step_encoder_put(context, encoder, &symbol, &pmf)) &&
      done(te_step_encoder_finish(context, encoder, &steps)) &&
      done(te_step_decoder_new(context, steps.bytes(), &decoder.object)) &&
      done(te_step_decoder_get(context, decoder, &pmf, &results[7])) &&
      done(te_pmf_to_quantized_cdf(context, &pmf, 8, nullptr, &results[8])));
  return status;
}

TEST(APassThatRunsOutOfMemoryCanBeRepeated) {
  const Context context;
  const int64_t size = 300;
  const std::vector<float> reals = Noise<float>(size, 9);
  const float half = 0.5;
  const te_tensor y{reals.data(), TE_FLOAT32, 1, &size, nullptr};
  const te_tensor number{&half, TE_FLOAT32, 0, nullptr, nullptr};
  const te_conditions conditions{&y, &y, &number, nullptr, false};
  const te_components components{&number, &number, &number, &number, nullptr};
  Owned model(te_conditional_free);
  Owned mixture(te_mixture_free);
  Owned encoder(te_step_encoder_free);
  Owned decoder(te_step_decoder_free);
  EXPECT_DONE(te_conditional_new(context, TE_GAUSSIAN, 1, 9, &model.object));
  EXPECT_DONE(te_mixture_new(context, TE_LOGISTIC, 1, 9, nullptr, TE_FLOAT32, &mixture.object));
  EXPECT_DONE(te_step_encoder_new(context, &encoder.object));
  const auto insist = [&](auto call, auto... arguments) {
    for (int64_t allowed = 0;; ++allowed) {
      Output y_hat;
      allocations_left = allowed;
      const te_status status = call(context, arguments..., &y_hat);
      allocations_left = INT64_MAX;
      if (status == TE_OUT_OF_MEMORY) continue;
      EXPECT_DONE(status);
      EXPECT(y_hat.text() == TextOf(reals));
      return;
    }
  };
  for (int pass = 0; pass < 3; ++pass) {
    insist(te_conditional_put, model.object, encoder.object, &y, &conditions);
    insist(te_mixture_put, mixture.object, encoder.object, &y, &components);
  }
  Output stream;
  EXPECT_DONE(te_step_encoder_finish(context, encoder, &stream));
  EXPECT_DONE(te_step_decoder_new(context, stream.bytes(), &decoder.object));
  for (int pass = 0; pass < 3; ++pass) {
    insist(te_conditional_get, model.object, decoder.object, &conditions, te_shape{});
    insist(te_mixture_get, mixture.object, decoder.object, &components, te_shape{1, &size});
  }
  EXPECT_DONE(te_step_decoder_finish(context, decoder));
}

TEST(MemoryMayRunOutAtAnyAllocation) {
  const int64_t shape[] = {8, 50};
  const std::vector<float> reals = Noise<float>(400, 9);
  const std::vector<int8_t> whole = Noise<int8_t>(400, 9);
  const te_tensor floats{reals.data(), TE_FLOAT32, 2, shape, nullptr};
  const te_tensor integers{whole.data(), TE_INT8, 2, shape, nullptr};
  for (int threads : {1, 3}) {
    const Context context(threads);
    int64_t allowed = 0;
    for (te_status status = TE_OUT_OF_MEMORY; status != TE_OK; ++allowed) {
      allocations_left = allowed;
      status = CallEverything(context, floats, integers);
      allocations_left = INT64_MAX;
      EXPECT_EQ(std::string(te_context_message(context)), status == TE_OK ? "" : "out of memory");
      EXPECT(status == TE_OK || status == TE_OUT_OF_MEMORY);
    }
    EXPECT(allowed > 20);
  }
}

}  // namespace
}  // namespace tf_entropy
