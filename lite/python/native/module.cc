// tf_entropy_lite._native: a function for each of the C API's. _native.pyi names their arguments,
// and the package's modules convert them first. Objects of the C API travel in capsules.

#include <algorithm>
#include <climits>
#include <new>
#include <vector>

#include "lite/python/native/bridge.h"

namespace tf_entropy::python {
namespace {

template <typename T>
constexpr const char* kCapsuleName = nullptr;
template <>
constexpr const char* kCapsuleName<te_tables> = "te_tables";
template <>
constexpr const char* kCapsuleName<te_compressed> = "te_compressed";
template <>
constexpr const char* kCapsuleName<te_conditional> = "te_conditional";
template <>
constexpr const char* kCapsuleName<te_mixture> = "te_mixture";
template <>
constexpr const char* kCapsuleName<te_step_encoder> = "te_step_encoder";
template <>
constexpr const char* kCapsuleName<te_step_decoder> = "te_step_decoder";

// NULL for None.
template <typename T>
T* Unwrap(PyObject* capsule) {
  if (capsule == Py_None) return nullptr;
  void* const object = PyCapsule_GetPointer(capsule, kCapsuleName<T>);
  if (object == nullptr) throw Raised();
  return static_cast<T*>(object);
}

// Runs a function whose last parameter receives a new object, which `kFree` will free.
template <typename T, void (*kFree)(T*), typename Threads, typename Function, typename... Arguments>
Object Make(Threads threads, Function function, Arguments... arguments) {
  T* object = nullptr;
  Context(threads).Run(function, arguments..., &object);
  PyObject* const capsule =
      PyCapsule_New(object, kCapsuleName<T>, [](PyObject* dying) { kFree(Unwrap<T>(dying)); });
  if (capsule == nullptr) kFree(object);
  return Own(capsule);
}

template <typename... Arguments>
Object MakeTables(Arguments... arguments) {
  return Make<te_tables, te_tables_free>(arguments...);
}

constexpr int64_t kFewValues = 1024;

int64_t MaxElementsOf(PyObject* object) { return IntegerOf(object, "max_elements", 0, INT64_MAX); }

te_distribution DistributionOf(PyObject* object) {
  return IntegerOf(object, "distribution", TE_GAUSSIAN, TE_LOGISTIC);
}

Object TupleOf(const int64_t* sizes, int count) {
  Object tuple = Own(PyTuple_New(count));
  for (int i = 0; i < count; ++i) {
    PyTuple_SetItem(tuple.get(), i, Own(PyLong_FromLongLong(sizes[i])).release());
  }
  return tuple;
}

// ---- Streams ----

Object Encode(PyObject* values, PyObject* tables, PyObject* indexes, PyObject* base,
              PyObject* chunk_shape, PyObject* tolerance, PyObject* bare, PyObject* threads) {
  if (values == Py_None) Raise(PyExc_TypeError, "values must be an array, not None");
  const Tensor tensor(values, "values"), picks(indexes, "indexes"), earlier(base, "base");
  const double distance = tolerance == Py_None ? 0 : RealOf(tolerance);
  const te_encode_options options{Unwrap<te_tables>(tables),
                                  picks.get(),
                                  ShapeOf(chunk_shape),
                                  tolerance == Py_None ? nullptr : &distance,
                                  FlagOf(bare),
                                  earlier.get()};
  // With one chunk no other thread takes part, so none needs the GIL to allocate the result.
  Context context(threads);
  if (options.tables && chunk_shape == Py_None && tensor.size() <= kFewValues) context.KeepGil();
  return context.Return(Output::kBytes, te_encode, tensor.get(), &options);
}

class Decoding {
 public:
  Decoding(PyObject* tables, PyObject* indexes, PyObject* base, PyObject* dtype, PyObject* shape,
           PyObject* max_elements, bool bare)
      : indexes_(indexes, "indexes"),
        base_(base, "base"),
        limit_(MaxElementsOf(max_elements)),
        all_{Unwrap<te_tables>(tables),
             indexes_.get(),
             TypeOf(dtype, "dtype"),
             ShapeOf(shape),
             &limit_,
             bare,
             base_.get()} {}

  const te_decode_options* get() const { return &all_; }

 private:
  const Tensor indexes_, base_;
  const int64_t limit_;
  const te_decode_options all_;
};

Object Decode(PyObject* data, PyObject* tables, PyObject* indexes, PyObject* base, PyObject* dtype,
              PyObject* shape, PyObject* max_elements, PyObject* bare, PyObject* out,
              PyObject* threads) {
  const Decoding options(tables, indexes, base, dtype, shape, max_elements, FlagOf(bare));
  Context context(threads);
  if (out == Py_None)
    return context.Return(Output::kArray, te_decode, BytesOf(data), options.get());
  context.Run(te_decode_into, BytesOf(data), options.get(), Tensor(out, "out").get());
  return Object(Py_NewRef(out));
}

// This and the next work on bytes, on one thread, and so without NumPy.
Object EncodeRaw(PyObject* values, PyObject* type_name, PyObject* shape, PyObject* chunk_shape) {
  const te_bytes bytes = BytesOf(values);
  const te_shape sizes = ShapeOf(shape);
  const te_tensor tensor{bytes.data, TypeNamed(type_name), sizes.rank, sizes.sizes, nullptr};
  double needed = SizeOf(tensor.type);  // Exact for any size that memory can hold.
  for (int axis = 0; axis < sizes.rank; ++axis) needed *= sizes.sizes[axis];
  if (needed != bytes.size) Raise(PyExc_ValueError, "values does not have the size of its shape");
  const te_encode_options options{nullptr, nullptr, ShapeOf(chunk_shape), nullptr, false, nullptr};
  return Context(1).Return(Output::kBytes, te_encode, &tensor, &options);
}

Object DecodeRaw(PyObject* data, PyObject* max_elements) {
  const int64_t limit = MaxElementsOf(max_elements);
  const te_decode_options options{nullptr, nullptr, TE_STORED_TYPE, {}, &limit, false, nullptr};
  return Context(1).Return(Output::kBytes, te_decode, BytesOf(data), &options);
}

Object StreamInfo(PyObject* data) {
  te_info info;
  Context(1).Run(te_stream_info, BytesOf(data), &info);
  return Own(Py_BuildValue("OsiLOI", TupleOf(info.shape, info.rank).get(), NameOf(info.type),
                           info.version, static_cast<long long>(info.chunks),
                           TupleOf(info.chunk_shape, info.rank).get(), info.digest));
}

Object StreamChunks(PyObject* data) {
  return Context(1).Return(Output::kArray, te_stream_chunks, BytesOf(data));
}

Object Pack(PyObject* strings, PyObject* tag) {
  if (!PyTuple_Check(strings)) Raise(PyExc_TypeError, "expected a tuple");
  std::vector<te_bytes> each(PyTuple_Size(strings));
  for (size_t i = 0; i < each.size(); ++i) each[i] = BytesOf(PyTuple_GetItem(strings, i));
  return Context(1).Return(Output::kBytes, te_pack, each.data(), each.size(), BytesOf(tag));
}

Object Unpack(PyObject* data, PyObject* tag) {
  return Context(1).Return(Output::kArray, te_unpack, BytesOf(data), BytesOf(tag));
}

// ---- Random access ----

Object CompressedOpen(PyObject* data, PyObject* tables, PyObject* indexes, PyObject* base,
                      PyObject* dtype, PyObject* shape, PyObject* max_elements, PyObject* threads) {
  const Decoding options(tables, indexes, base, dtype, shape, max_elements, /*bare=*/false);
  return Make<te_compressed, te_compressed_free>(threads, te_compressed_open, BytesOf(data),
                                                 options.get());
}

Object CompressedSlice(PyObject* compressed, PyObject* ranges, PyObject* threads) {
  const Elements<te_range> all(BytesOf(ranges));
  return Context(threads).Return(Output::kArray, te_compressed_slice,
                                 Unwrap<te_compressed>(compressed), all.data, all.count);
}

Object CompressedGather(PyObject* compressed, PyObject* rows, PyObject* threads) {
  return Context(threads).Return(Output::kArray, te_compressed_gather,
                                 Unwrap<te_compressed>(compressed), Tensor(rows, "rows").get());
}

// ---- Tables ----

Object TablesFromScales(PyObject* distribution, PyObject* scales, PyObject* threads) {
  const Elements<float> all(BytesOf(scales));
  return MakeTables(threads, te_tables_from_scales, DistributionOf(distribution), all.data,
                    all.count);
}

Object TablesFromPmf(PyObject* pmf, PyObject* lengths, PyObject* offsets, PyObject* threads) {
  const Elements<int64_t> rows(BytesOf(lengths));
  return MakeTables(threads, te_tables_from_pmf, Elements<double>(BytesOf(pmf)).data, rows.data,
                    Elements<int32_t>(BytesOf(offsets)).data, rows.count);
}

Object TablesFromData(PyObject* values, PyObject* indexes, PyObject* threads) {
  return MakeTables(threads, te_tables_from_data, Tensor(values, "values").get(),
                    Tensor(indexes, "indexes").get());
}

Object TablesParse(PyObject* data) { return MakeTables(1, te_tables_parse, BytesOf(data)); }

Object TablesData(PyObject* tables) {
  const te_bytes bytes = te_tables_data(Unwrap<te_tables>(tables));
  return Own(PyBytes_FromStringAndSize(static_cast<const char*>(bytes.data), bytes.size));
}

// ---- Conditional models and mixtures ----

// Whether the tensors broadcast to so few values that one thread codes them at once.
bool AreFew(std::initializer_list<const te_tensor*> tensors) {
  int rank = 0;
  for (const te_tensor* tensor : tensors) rank = std::max(rank, tensor ? tensor->rank : 0);
  double count = 1;
  for (int back = 1; back <= rank; ++back) {
    int64_t size = 1;
    for (const te_tensor* tensor : tensors) {
      if (tensor && back <= tensor->rank) size = std::max(size, tensor->shape[tensor->rank - back]);
    }
    count *= size;
  }
  return count <= kFewValues;
}

PyObject* ItemOf(PyObject* tuple, int place) {
  PyObject* const item = PyTuple_GetItem(tuple, place);
  if (item == nullptr) throw Raised();
  return item;
}

// Each of these two reads a tuple of its struct's fields, and names the functions that take it.
struct Conditions {
  using Model = te_conditional;
  static constexpr auto kCompress = te_conditional_compress;
  static constexpr auto kDecompress = te_conditional_decompress;
  static constexpr auto kPut = te_conditional_put;
  static constexpr auto kGet = te_conditional_get;

  explicit Conditions(PyObject* fields)
      : scale(ItemOf(fields, 0), "scale"),
        loc(ItemOf(fields, 1), "loc"),
        step(ItemOf(fields, 2), "step"),
        where(ItemOf(fields, 3), "where"),
        all{scale.get(), loc.get(), step.get(), where.get(), FlagOf(ItemOf(fields, 4))} {}

  bool AreFewWith(const te_tensor* y) const {
    return AreFew({y, all.scale, all.loc, all.step, all.where});
  }

  const Tensor scale, loc, step, where;
  const te_conditions all;
};

struct Components {
  using Model = te_mixture;
  static constexpr auto kCompress = te_mixture_compress;
  static constexpr auto kDecompress = te_mixture_decompress;
  static constexpr auto kPut = te_mixture_put;
  static constexpr auto kGet = te_mixture_get;

  explicit Components(PyObject* fields)
      : scale(ItemOf(fields, 0), "scale"),
        loc(ItemOf(fields, 1), "loc"),
        weights(ItemOf(fields, 2), "weights"),
        step(ItemOf(fields, 3), "step"),
        where(ItemOf(fields, 4), "where"),
        all{scale.get(), loc.get(), weights.get(), step.get(), where.get()} {}

  // Even a short pass of mixtures takes long enough to repay releasing the GIL.
  bool AreFewWith(const te_tensor*) const { return false; }

  const Tensor scale, loc, weights, step, where;
  const te_components all;
};

Object ConditionalNew(PyObject* distribution, PyObject* least, PyObject* greatest,
                      PyObject* threads) {
  return Make<te_conditional, te_conditional_free>(
      threads, te_conditional_new, DistributionOf(distribution), RealOf(least), RealOf(greatest));
}

Object ConditionalFromTables(PyObject* tables) {
  return Make<te_conditional, te_conditional_free>(1, te_conditional_from_tables,
                                                   Unwrap<te_tables>(tables));
}

Object MixtureNew(PyObject* distribution, PyObject* least, PyObject* greatest,
                  PyObject* value_range, PyObject* dtype) {
  const bool bounded = value_range != Py_None;
  const double ends[] = {bounded ? RealOf(ItemOf(value_range, 0)) : 0,
                         bounded ? RealOf(ItemOf(value_range, 1)) : 0};
  return Make<te_mixture, te_mixture_free>(1, te_mixture_new, DistributionOf(distribution),
                                           RealOf(least), RealOf(greatest),
                                           bounded ? ends : nullptr, TypeOf(dtype, "dtype"));
}

template <typename Parameters>
Object Compress(PyObject* model, PyObject* y, PyObject* fields, PyObject* threads) {
  const Parameters parameters(fields);
  return Context(threads).Return(Output::kBytes, Parameters::kCompress,
                                 Unwrap<typename Parameters::Model>(model), Tensor(y, "y").get(),
                                 &parameters.all);
}

template <typename Parameters>
Object Decompress(PyObject* model, PyObject* data, PyObject* fields, PyObject* shape,
                  PyObject* max_elements, PyObject* threads) {
  const Parameters parameters(fields);
  const int64_t limit = MaxElementsOf(max_elements);
  return Context(threads).Return(Output::kArray, Parameters::kDecompress,
                                 Unwrap<typename Parameters::Model>(model), BytesOf(data),
                                 &parameters.all, ShapeOf(shape), &limit);
}

template <typename Parameters>
Object Put(PyObject* encoder, PyObject* model, PyObject* y, PyObject* fields, PyObject* threads) {
  const Parameters parameters(fields);
  const Tensor values(y, "y");
  Context context(threads);
  if (parameters.AreFewWith(values.get())) context.KeepGil();
  return context.Return(Output::kArray, Parameters::kPut, Unwrap<typename Parameters::Model>(model),
                        Unwrap<te_step_encoder>(encoder), values.get(), &parameters.all);
}

template <typename Parameters>
Object Get(PyObject* decoder, PyObject* model, PyObject* shape, PyObject* fields,
           PyObject* threads) {
  const Parameters parameters(fields);
  const te_shape sizes = ShapeOf(shape);
  const te_tensor result{nullptr, TE_STORED_TYPE, sizes.rank, sizes.sizes, nullptr};
  Context context(threads);
  if (parameters.AreFewWith(&result)) context.KeepGil();
  return context.Return(Output::kArray, Parameters::kGet, Unwrap<typename Parameters::Model>(model),
                        Unwrap<te_step_decoder>(decoder), &parameters.all, sizes);
}

// ---- Stepwise coding and the quantizer ----

Object StepEncoderNew() {
  return Make<te_step_encoder, te_step_encoder_free>(1, te_step_encoder_new);
}

Object StepEncoderPut(PyObject* encoder, PyObject* symbols, PyObject* pmf, PyObject* threads) {
  Context(threads).Run(te_step_encoder_put, Unwrap<te_step_encoder>(encoder),
                       Tensor(symbols, "symbols").get(), Tensor(pmf, "pmf").get());
  return None();
}

Object StepEncoderFinish(PyObject* encoder, PyObject* threads) {
  return Context(threads).Return(Output::kBytes, te_step_encoder_finish,
                                 Unwrap<te_step_encoder>(encoder));
}

Object StepDecoderNew(PyObject* data) {
  return Make<te_step_decoder, te_step_decoder_free>(1, te_step_decoder_new, BytesOf(data));
}

Object StepDecoderGet(PyObject* decoder, PyObject* pmf) {
  return Context(1).Return(Output::kArray, te_step_decoder_get, Unwrap<te_step_decoder>(decoder),
                           Tensor(pmf, "pmf").get());
}

Object StepDecoderRemaining(PyObject* decoder) {
  return Own(PyLong_FromLongLong(te_step_decoder_remaining(Unwrap<te_step_decoder>(decoder))));
}

Object StepDecoderFinish(PyObject* decoder) {
  Context(1).Run(te_step_decoder_finish, Unwrap<te_step_decoder>(decoder));
  return None();
}

Object PmfToQuantizedCdf(PyObject* pmf, PyObject* precision, PyObject* normalize,
                         PyObject* keep_zeros, PyObject* threads) {
  const te_quantize_options options{FlagOf(normalize), FlagOf(keep_zeros)};
  return Context(threads).Return(Output::kArray, te_pmf_to_quantized_cdf, Tensor(pmf, "pmf").get(),
                                 IntegerOf(precision, "precision", INT_MIN, INT_MAX), &options);
}

// ---- The module ----

Object Version() { return Own(PyUnicode_FromString(te_version())); }

Object EndIdleThreads() {
  Context::FreeIdle();
  return None();
}

template <typename... Parameters>
constexpr size_t Arity(Object (*)(Parameters...)) {
  return sizeof...(Parameters);
}

template <auto kFunction, size_t... kPlaces>
PyObject* Invoke(PyObject*, [[maybe_unused]] PyObject* const* arguments, Py_ssize_t count) {
  try {
    if (count != sizeof...(kPlaces)) Raise(PyExc_TypeError, "wrong number of arguments");
    return kFunction(arguments[kPlaces]...).release();
  } catch (const Raised&) {
    return nullptr;
  } catch (const std::bad_alloc&) {
    return PyErr_NoMemory();
  }
}

template <auto kFunction, size_t... kPlaces>
PyMethodDef Method(const char* name, std::index_sequence<kPlaces...>) {
  const auto invoke = reinterpret_cast<void (*)()>(Invoke<kFunction, kPlaces...>);
  return {name, reinterpret_cast<PyCFunction>(invoke), METH_FASTCALL, nullptr};
}

template <auto kFunction>
PyMethodDef Method(const char* name) {
  return Method<kFunction>(name, std::make_index_sequence<Arity(kFunction)>());
}

PyMethodDef methods[] = {
    Method<Encode>("encode"),
    Method<Decode>("decode"),
    Method<EncodeRaw>("encode_raw"),
    Method<DecodeRaw>("decode_raw"),
    Method<StreamInfo>("stream_info"),
    Method<StreamChunks>("stream_chunks"),
    Method<Pack>("pack"),
    Method<Unpack>("unpack"),
    Method<CompressedOpen>("compressed_open"),
    Method<CompressedSlice>("compressed_slice"),
    Method<CompressedGather>("compressed_gather"),
    Method<TablesFromScales>("tables_from_scales"),
    Method<TablesFromPmf>("tables_from_pmf"),
    Method<TablesFromData>("tables_from_data"),
    Method<TablesParse>("tables_parse"),
    Method<TablesData>("tables_data"),
    Method<ConditionalNew>("conditional_new"),
    Method<ConditionalFromTables>("conditional_from_tables"),
    Method<MixtureNew>("mixture_new"),
    Method<Compress<Conditions>>("conditional_compress"),
    Method<Decompress<Conditions>>("conditional_decompress"),
    Method<Put<Conditions>>("conditional_put"),
    Method<Get<Conditions>>("conditional_get"),
    Method<Compress<Components>>("mixture_compress"),
    Method<Decompress<Components>>("mixture_decompress"),
    Method<Put<Components>>("mixture_put"),
    Method<Get<Components>>("mixture_get"),
    Method<StepEncoderNew>("step_encoder_new"),
    Method<StepEncoderPut>("step_encoder_put"),
    Method<StepEncoderFinish>("step_encoder_finish"),
    Method<StepDecoderNew>("step_decoder_new"),
    Method<StepDecoderGet>("step_decoder_get"),
    Method<StepDecoderRemaining>("step_decoder_remaining"),
    Method<StepDecoderFinish>("step_decoder_finish"),
    Method<PmfToQuantizedCdf>("pmf_to_quantized_cdf"),
    Method<Version>("version"),
    Method<EndIdleThreads>("end_idle_threads"),
    {},
};

PyModuleDef module = {PyModuleDef_HEAD_INIT,
                      "tf_entropy_lite._native",
                      nullptr,
                      -1,
                      methods,
                      nullptr,
                      nullptr,
                      nullptr,
                      nullptr};

}  // namespace
}  // namespace tf_entropy::python

PyMODINIT_FUNC PyInit__native() {
  using namespace tf_entropy::python;
  try {
    Initialize();
    return PyModule_Create(&module);
  } catch (const Raised&) {
    return nullptr;
  } catch (const std::bad_alloc&) {
    return PyErr_NoMemory();
  }
}
