// Takes the input as a program of calls to the C API, with any options and layouts. Results feed
// later calls, perhaps damaged, so that those get past the checksums. What is encoded must decode.

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "lite/include/tf_entropy.h"

namespace {

constexpr int64_t kMaxElements = 1 << 12;
constexpr int kSizes[] = {1, 1, 1, 2, 2, 4, 4, 8, 8, 1, 1, 1, 2, 2, 4, 8, 1};  // By te_type.

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

void Require(bool holds) {
  if (!holds) std::abort();
}

class Program {
 public:
  Program(const uint8_t* data, size_t size) : next_(data), end_(data + size) {}

  void Run() {
    static constexpr void (Program::* kCalls[])() = {
        &Program::Encode,      &Program::Decode, &Program::Access, &Program::MakeTables,
        &Program::Conditional, &Program::Pack,   &Program::Step,   &Program::Quantize,
        &Program::Damage,      &Program::Passes};
    for (int calls = 0; calls < 6 && next_ < end_; ++calls)
      (this->*kCalls[Below(std::size(kCalls))])();
  }

 private:
  // ---- Arguments ----

  int Below(int limit) { return next_ < end_ ? *next_++ % limit : 0; }
  bool Rarely() { return Below(16) == 15; }

  int64_t Number() {
    static constexpr int64_t kEdges[] = {
        INT64_MIN, INT64_MIN + 1, -(int64_t{1} << 32), -1,       255,
        1 << 16,   INT32_MAX,     int64_t{1} << 32,    INT64_MAX};
    return Rarely() ? kEdges[Below(std::size(kEdges))] : Below(14) - 2;
  }

  double Real() {
    static constexpr double kReals[] = {1,      0.11,  0.01, 3,     40,       0,  -1,
                                        1e-320, 1e-40, 1e38, 1e308, INFINITY, NAN};
    return kReals[Below(std::size(kReals))];
  }

  // Room of exactly this size, so that ASan sees any access beyond it.
  template <typename T>
  T* Keep(size_t count) {
    return reinterpret_cast<T*>(kept_.emplace_back(new char[count * sizeof(T)]()).get());
  }

  te_shape Shape() {
    if (Below(2) == 0) return {};
    const int rank = Below(4);
    int64_t* const sizes = Keep<int64_t>(rank);
    std::generate_n(sizes, rank, [&] { return Number(); });
    return {rank, sizes};
  }

  // Mostly of the type asked for, with a shape that broadcasts to `like`, and with tame values.
  const te_tensor* Tensor(te_type type, const te_tensor* like = nullptr) {
    if (Rarely()) type = Below(std::size(kSizes));
    if (Rarely()) like = nullptr;
    const int rank = like ? Below(like->rank + 1) : Below(4);
    int64_t *const shape = Keep<int64_t>(rank), *const strides = Keep<int64_t>(rank);
    int64_t lowest = 0, highest = 0, dense = 1;
    const bool strided = Below(2);
    for (int axis = rank - 1; axis >= 0; --axis) {
      shape[axis] = like ? like->shape[like->rank - rank + axis] : Below(axis == 0 ? 40 : 10);
      strides[axis] = strided ? Below(41) - 20 : dense;
      dense *= shape[axis];
      (strides[axis] < 0 ? lowest : highest) +=
          strides[axis] * std::max<int64_t>(shape[axis] - 1, 0);
    }
    const int size = kSizes[type];
    const int64_t count = highest - lowest + 1;
    uint8_t* const data = Keep<uint8_t>(count * size);
    const int period = 1 + Below(32), largest = 1 + Below(256);
    const bool wild = Below(4) == 3 && type != TE_BOOL;
    for (int64_t i = 0; i < count; ++i) {
      uint8_t* const value = data + i * size;
      if (i >= period) {
        std::memcpy(value, data + (i * i / 7 % period) * size, size);
      } else if (wild) {
        std::generate_n(value, size, [&] { return Below(256); });
      } else if (type == TE_FLOAT32) {
        *reinterpret_cast<float*>(value) = (1 + Below(largest)) / 8.0f;
      } else if (type == TE_FLOAT64) {
        *reinterpret_cast<double*>(value) = (1 + Below(largest)) / 8.0;
      } else {
        *value = Below(type == TE_BOOL ? 2 : largest);
      }
    }
    return &tensors_.emplace_back(
        te_tensor{data - lowest * size, type, rank, shape, strided ? strides : nullptr});
  }

  const te_tensor* Maybe(te_type type, const te_tensor* like) {
    return Below(2) ? Tensor(type, like) : nullptr;
  }
  te_type AnyInteger() { return TE_INT8 + Below(8); }
  te_type AnyReal() { return TE_FLOAT32 + Below(2); }
  const te_tables* MaybeTables() { return Below(2) ? tables_.get() : nullptr; }

  te_bytes Copy(const void* data, size_t size) {
    char* const copy = Keep<char>(size);
    std::copy_n(static_cast<const char*>(data), size, copy);
    return {copy, size};
  }

  te_output* Output() {
    te_output& output = outputs_.emplace_back();
    output.user = this;
    output.allocate = [](const te_output* asked) -> void* {
      return asked->size > (1 << 20) ? nullptr
                                     : static_cast<Program*>(asked->user)->Keep<char>(asked->size);
    };
    return &output;
  }

  bool Done(te_status status) {
    Require((status == TE_OK) == (*te_context_message(context_.get()) == '\0'));
    return status == TE_OK;
  }

  bool Wrote(te_status status) {
    if (Done(status)) last_ = {outputs_.back().data, outputs_.back().size};
    return status == TE_OK;
  }

  // ---- Calls ----

  static void RequireSame(const te_tensor& given, const te_output& decoded) {
    const int size = kSizes[given.type];
    Require(decoded.type == given.type && decoded.rank == given.rank);
    for (size_t flat = 0; flat < decoded.size / size; ++flat) {
      int64_t offset = given.strides ? 0 : flat;
      for (int64_t axis = given.rank - 1, rest = flat; given.strides && axis >= 0;
           rest /= given.shape[axis--]) {
        offset += rest % given.shape[axis] * given.strides[axis];
      }
      Require(std::memcmp(static_cast<const char*>(given.data) + offset * size,
                          static_cast<char*>(decoded.data) + flat * size, size) == 0);
    }
  }

  void Encode() {
    const te_tensor* const values = Tensor(TE_INT8 + Below(TE_FLOAT64));
    const double tolerance = Real();
    const te_encode_options options = {
        MaybeTables(), Maybe(AnyInteger(), values),
        Shape(),       Below(4) == 3 ? &tolerance : nullptr,
        Below(4) == 3, Below(4) == 3 ? Tensor(values->type, values) : nullptr};
    if (!Wrote(te_encode(context_.get(), values, &options, Output()))) return;
    decoding_ = {options.tables, options.indexes, values->type, {values->rank, values->shape},
                 &kMaxElements,  options.bare,    options.base};
    Require(Done(te_decode(context_.get(), last_, &decoding_, Output())));
    if (options.tolerance == nullptr) RequireSame(*values, outputs_.back());
  }

  te_decode_options Decoding() {
    if (Below(2) == 0) return decoding_;
    return {MaybeTables(),
            Maybe(AnyInteger(), nullptr),
            Below(std::size(kSizes)),
            Shape(),
            &kMaxElements,
            Below(4) == 3,
            nullptr};
  }

  void Decode() {
    const te_decode_options options = Decoding();
    te_info info;
    Done(te_stream_info(context_.get(), last_, &info));
    if (!Done(te_decode(context_.get(), last_, &options, Output()))) return;
    const te_output& decoded = outputs_.back();
    const te_tensor target = {Keep<char>(decoded.size), decoded.type, decoded.rank, decoded.shape,
                              nullptr};
    Require(Done(te_decode_into(context_.get(), last_, &options, &target)));
    RequireSame(target, decoded);
  }

  void Access() {
    const te_decode_options options = Decoding();
    te_compressed* opened;
    if (!Done(te_compressed_open(context_.get(), last_, &options, &opened))) return;
    const Owned<te_compressed> compressed(opened, te_compressed_free);
    const int count = Below(4);
    te_range* const ranges = Keep<te_range>(count);
    std::generate_n(ranges, count, [&] { return te_range{Number(), Number(), Number()}; });
    const te_tensor* const rows = Tensor(AnyInteger());
    Done(te_compressed_gather(context_.get(), opened, rows, Output()));
    if (!Done(te_compressed_slice(context_.get(), opened, ranges, count, Output()))) return;
    const te_output& slice = outputs_.back();
    const te_tensor like = {nullptr, slice.type, slice.rank, slice.shape, nullptr};
    if (slice.rank > 3 || slice.size == 0) return;
    const te_tensor* const values = Tensor(slice.type, &like);
    Wrote(te_compressed_set(context_.get(), opened, ranges, count, values, Output()));
  }

  void MakeTables() {
    te_tables* made = nullptr;
    const int rows = Below(4), way = Below(4);
    if (way == 0) {
      float* const scales = Keep<float>(rows);
      // The widest tables take too long to build.
      std::generate_n(scales, rows, [&] { return std::min(Real(), 40.0); });
      Done(te_tables_from_scales(context_.get(), Below(4), scales, rows, &made));
    } else if (way == 1) {
      int64_t* const lengths = Keep<int64_t>(rows);
      int32_t* const offsets = Keep<int32_t>(rows);
      int total = 0;
      std::generate_n(lengths, rows, [&] { return Below(10) - 1; });
      for (int row = 0; row < rows; ++row) total += std::max<int>(lengths[row], 0);
      std::generate_n(offsets, rows, [&] { return static_cast<int32_t>(Number()); });
      double* const pmf = Keep<double>(total);
      std::generate_n(pmf, total, [&] { return Real(); });
      Done(te_tables_from_pmf(context_.get(), pmf, lengths, Below(2) ? offsets : nullptr, rows,
                              &made));
    } else if (way == 2) {
      const te_tensor* const values = Tensor(AnyInteger());
      Done(te_tables_from_data(context_.get(), values, Maybe(TE_UINT8, values), &made));
    } else {
      Done(te_tables_parse(context_.get(), last_, &made));
    }
    if (made == nullptr) return;
    decoding_.tables = nullptr;
    tables_.reset(made);
    last_ = Copy(te_tables_data(made).data, te_tables_data(made).size);
  }

  void Conditional() {
    te_conditional* made;
    const double least = Real();
    if (!Done(te_conditional_new(context_.get(), Below(4), least, least * (1 + Below(2)), &made)))
      return;
    const Owned<te_conditional> model(made, te_conditional_free);
    const te_type type = AnyReal();
    const te_tensor* const y = Tensor(type);
    const te_conditions conditions = {Tensor(type, y), Maybe(type, y), Maybe(type, y),
                                      Maybe(TE_BOOL, y), Below(4) == 3};
    if (Below(2) == 0)
      Wrote(te_conditional_compress(context_.get(), made, y, &conditions, Output()));
    const te_shape shape = Below(2) ? Shape() : te_shape{y->rank, y->shape};
    Done(te_conditional_decompress(context_.get(), made, last_, &conditions, shape, &kMaxElements,
                                   Output()));
  }

  void Pack() {
    const te_bytes strings[] = {last_, {nullptr, 0}, last_}, tag = Copy("tag", Below(4));
    const int count = Below(4);
    const bool fresh = Below(2) && Wrote(te_pack(context_.get(), strings, count, tag, Output()));
    if (!Done(te_unpack(context_.get(), last_, tag, Output()))) return Require(!fresh);
    const auto* const places = static_cast<const int64_t*>(outputs_.back().data);
    for (int64_t i = 0; i < outputs_.back().shape[0]; ++i) {
      Require(places[2 * i] >= 0 &&
              places[2 * i] + places[2 * i + 1] <= static_cast<int64_t>(last_.size));
    }
  }

  void Step() {
    const te_tensor* const pmf = Tensor(AnyReal());
    const te_tensor rows = {nullptr, TE_INT32, std::max(pmf->rank - 1, 0), pmf->shape, nullptr};
    te_step_encoder* encoder;
    te_step_decoder* decoder;
    Require(Done(te_step_encoder_new(context_.get(), &encoder)));
    const bool fresh =
        Done(te_step_encoder_put(context_.get(), encoder, Tensor(TE_INT32, &rows), pmf)) &&
        Wrote(te_step_encoder_finish(context_.get(), encoder, Output()));
    te_step_encoder_free(encoder);
    const bool read = Done(te_step_decoder_new(context_.get(), last_, &decoder)) &&
                      Done(te_step_decoder_get(context_.get(), decoder, pmf, Output())) &&
                      Done(te_step_decoder_finish(context_.get(), decoder));
    te_step_decoder_free(decoder);
    Require(read || !fresh);
  }

  void Passes() {
    te_context* const context = context_.get();
    const te_type type = AnyReal();
    const double range[] = {-Real(), Real()};
    te_conditional* model;
    te_mixture* mixture;
    te_step_encoder* encoder;
    te_step_decoder* decoder;
    const bool own = tables_ != nullptr && Below(2);
    Require(Done(own ? te_conditional_from_tables(context, tables_.get(), &model)
                     : te_conditional_new(context, TE_LAPLACE, 1, 2, &model)));
    Done(te_mixture_new(context, Below(4), 0.1, 9, Below(2) ? range : nullptr, type, &mixture));
    const te_tensor* const y = Tensor(type);
    const te_conditions conditions = {Tensor(own ? TE_UINT8 : type, y), Maybe(type, y),
                                      Maybe(type, y), Maybe(TE_BOOL, y), Rarely()};
    int64_t sizes[4];
    *std::copy_n(y->shape, y->rank, sizes) = 2;
    const te_tensor rows = {nullptr, TE_FLOAT32, y->rank + 1, sizes, nullptr};
    const te_components components = {Tensor(TE_FLOAT32, &rows), Tensor(TE_FLOAT32, &rows),
                                      Tensor(TE_FLOAT32, &rows), Maybe(type, y), Maybe(TE_BOOL, y)};
    const te_shape shape = Below(2) ? Shape() : te_shape{y->rank, y->shape};
    if (Below(2)) Wrote(te_mixture_compress(context, mixture, y, &components, Output()));
    Done(te_mixture_decompress(context, mixture, last_, &components, shape, &kMaxElements,
                               Output()));
    Require(Done(te_step_encoder_new(context, &encoder)));
    Done(te_conditional_put(context, model, encoder, y, &conditions, Output()));
    Done(te_mixture_put(context, mixture, encoder, y, &components, Output()));
    if (Below(4) < 3) Wrote(te_step_encoder_finish(context, encoder, Output()));
    Done(te_step_decoder_new(context, last_, &decoder));
    Done(te_conditional_get(context, model, decoder, &conditions, shape, Output()));
    Done(te_mixture_get(context, mixture, decoder, &components, shape, Output()));
    te_step_decoder_free(decoder);
    te_step_encoder_free(encoder);
    te_mixture_free(mixture);
    te_conditional_free(model);
  }

  void Quantize() {
    const te_quantize_options options = {Below(2) == 1, Below(2) == 1};
    const te_tensor* const pmf = Tensor(TE_FLOAT16 + Below(4));
    const int precision = Below(27) - 1;
    Done(te_pmf_to_quantized_cdf(context_.get(), pmf, precision, &options, Output()));
  }

  // Cuts the last result, or adds to it, and then overwrites a part.
  void Damage() {
    std::string bytes(static_cast<const char*>(last_.data), last_.size);
    bytes.resize(Below(2) ? Below(256) : bytes.size());
    size_t place = Below(2) ? Below(256) : bytes.size() - Below(256);
    for (int count = 1 + Below(64); count > 0 && place < bytes.size(); --count)
      bytes[place++] = Below(256);
    last_ = Copy(bytes.data(), bytes.size());
  }

  const uint8_t *next_, *const end_;
  const Owned<te_context> context_{te_context_new(Rarely() ? 2 : 1), te_context_free};
  Owned<te_tables> tables_{nullptr, te_tables_free};
  std::deque<std::unique_ptr<char[]>> kept_;
  std::deque<te_tensor> tensors_;
  std::deque<te_output> outputs_;
  te_bytes last_ = {"", 0};  // The latest string that a call wrote.
  te_decode_options decoding_ = {nullptr,       nullptr, TE_STORED_TYPE, {},
                                 &kMaxElements, false,   nullptr};  // What fits the latest stream.
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Program(data, size).Run();
  return 0;
}
