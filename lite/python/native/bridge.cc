#include "lite/python/native/bridge.h"

#define NPY_NO_DEPRECATED_API NPY_1_22_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <chrono>
#include <climits>
#include <thread>
#include <vector>

#include "kernels/tensor/dtype.h"

namespace tf_entropy::python {
namespace {

struct IdleContext {
  int threads;
  te_context* context;
};
constexpr size_t kMaxIdleContexts = 16;

// The GIL guards these.
PyArray_Descr* dtypes[TE_FLOAT64 + 1];  // Each is null until it is needed.
PyObject *dtype_named, *data_loss_error;
int default_threads;
std::vector<IdleContext> idle_contexts;  // The oldest first.

// Once Python is exiting, it ends a daemon thread that asks for the GIL by unwinding its stack,
// which C++ frames do not survive. Such a thread waits here for the process to end instead.
template <typename Function>
auto TakeGil(Function take) {
  try {
    return take();
  } catch (...) {
    while (true) std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

void ImportNumpy() {
  if (PyArray_API == nullptr && _import_array() < 0) throw Raised();
}

PyArray_Descr* DtypeOf(te_type type) {
  if (dtypes[type] == nullptr) {
    ImportNumpy();
    Object dtype = Own(PyObject_CallFunction(dtype_named, "s", NameOf(type)));
    dtypes[type] = reinterpret_cast<PyArray_Descr*>(dtype.release());
  }
  return dtypes[type];
}

// TE_STORED_TYPE if there is none.
te_type FindType(PyObject* name) {
  for (te_type type = TE_INT8; PyUnicode_Check(name) && type <= TE_FLOAT64; ++type) {
    if (PyUnicode_CompareWithASCIIString(name, NameOf(type)) == 0) return type;
  }
  return TE_STORED_TYPE;
}

te_type TypeOf(PyArray_Descr* dtype, const char* name) {
  for (te_type type = TE_INT8; type <= TE_FLOAT64; ++type) {
    if (dtypes[type] == dtype) return type;
  }
  const te_type type =
      FindType(Own(PyObject_GetAttrString(reinterpret_cast<PyObject*>(dtype), "name")).get());
  if (type != TE_STORED_TYPE && PyArray_EquivTypes(DtypeOf(type), dtype)) return type;
  Raise(PyExc_TypeError, "%s has the type %S, which cannot be coded", name, dtype);
}

PyArrayObject* ArrayOf(PyObject* object) {
  ImportNumpy();
  PyArrayObject* const array = reinterpret_cast<PyArrayObject*>(object);
  if (PyArray_Check(object) && PyArray_ISBEHAVED_RO(array)) return array;
  Raise(PyExc_TypeError, "expected an aligned array in native byte order");
}

}  // namespace

void Initialize() {
  const Object calls = Own(PyImport_ImportModule("tf_entropy_lite._calls"));
  dtype_named = Own(PyObject_GetAttrString(calls.get(), "dtype_named")).release();
  data_loss_error = Own(PyObject_GetAttrString(calls.get(), "DataLossError")).release();
  const Object cores = Own(PyObject_CallMethod(calls.get(), "usable_cores", nullptr));
  default_threads = std::min<long>(PyLong_AsLong(cores.get()), TE_MAX_THREADS);
  idle_contexts.reserve(kMaxIdleContexts);
}

const char* NameOf(te_type type) { return NameOf(static_cast<DType>(type - TE_INT8)); }
int SizeOf(te_type type) { return SizeOf(static_cast<DType>(type - TE_INT8)); }

te_type TypeNamed(PyObject* name) {
  if (const te_type type = FindType(name); type != TE_STORED_TYPE) return type;
  Raise(PyExc_TypeError, "%R names no type that can be coded", name);
}

int64_t IntegerOf(PyObject* object, const char* name, int64_t least, int64_t greatest) {
  const Object integer(PyBool_Check(object) ? nullptr : PyNumber_Index(object));
  if (integer == nullptr) {
    PyErr_Clear();
    Raise(PyExc_TypeError, "%s must be an integer, not %R", name, object);
  }
  int overflows = 0;
  const long long value = PyLong_AsLongLongAndOverflow(integer.get(), &overflows);
  if (overflows || value < least || value > greatest) {
    Raise(PyExc_ValueError, "%s must be from %lld to %lld, not %S", name,
          static_cast<long long>(least), static_cast<long long>(greatest), integer.get());
  }
  return value;
}

double RealOf(PyObject* object) {
  const double value = PyFloat_AsDouble(object);
  if (PyErr_Occurred()) throw Raised();
  return value;
}

bool FlagOf(PyObject* object) {
  const int truth = PyObject_IsTrue(object);
  if (truth < 0) throw Raised();
  return truth;
}

te_type TypeOf(PyObject* dtype, const char* name) {
  if (dtype == Py_None) return TE_STORED_TYPE;
  ImportNumpy();
  if (!PyArray_DescrCheck(dtype)) Raise(PyExc_TypeError, "%s must be a NumPy type", name);
  return TypeOf(reinterpret_cast<PyArray_Descr*>(dtype), name);
}

te_bytes BytesOf(PyObject* object) {
  if (PyBytes_Check(object)) {
    return {PyBytes_AsString(object), static_cast<size_t>(PyBytes_Size(object))};
  }
  PyArrayObject* const array = ArrayOf(object);
  if (!PyArray_IS_C_CONTIGUOUS(array)) Raise(PyExc_TypeError, "expected a row-major array");
  return {PyArray_DATA(array), static_cast<size_t>(PyArray_NBYTES(array))};
}

te_shape ShapeOf(PyObject* object) {
  if (object == Py_None) return {};
  const Elements<int64_t> sizes(BytesOf(object));
  return {static_cast<int>(std::min<size_t>(sizes.count, INT_MAX)), sizes.data};
}

Tensor::Tensor(PyObject* object, const char* name) {
  static_assert(kMaxRank >= NPY_MAXDIMS);
  if (object == Py_None) return;
  ImportNumpy();
  if (!PyArray_CheckExact(object) ||
      !PyArray_ISBEHAVED_RO(reinterpret_cast<PyArrayObject*>(object))) {
    const Object convert = Own(PyImport_ImportModule("tf_entropy_lite._convert"));
    converted_ = Own(PyObject_CallMethod(convert.get(), "as_array", "Os", object, name));
    object = converted_.get();
  }
  PyArrayObject* const array = ArrayOf(object);
  size_ = PyArray_SIZE(array);
  const int rank = PyArray_NDIM(array);
  tensor_ = {PyArray_DATA(array), TypeOf(PyArray_DESCR(array), name), rank, shape_, nullptr};
  std::copy_n(PyArray_DIMS(array), rank, shape_);
  if (PyArray_IS_C_CONTIGUOUS(array)) return;
  for (int axis = 0; axis < rank; ++axis) {
    strides_[axis] = PyArray_STRIDE(array, axis) / PyArray_ITEMSIZE(array);
  }
  tensor_->strides = strides_;
}

Output::Output(Kind kind) : kind_(kind) {
  output_.allocate = Allocate;
  output_.user = this;
}

void* Output::Allocate(const te_output* output) {
  Output& self = *static_cast<Output*>(output->user);
  const PyGILState_STATE gil = TakeGil(PyGILState_Ensure);
  void* const data = self.MakeObject();
  if (data == nullptr) {  // This may not be the thread that has to raise the error.
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    self.failure_.reset(error);
    Py_DecRef(type);
    Py_DecRef(traceback);
  }
  PyGILState_Release(gil);
  return data;
}

void* Output::MakeObject() try {
  if (kind_ == kBytes) {
    object_ = Own(PyBytes_FromStringAndSize(nullptr, output_.size));
    return PyBytes_AsString(object_.get());
  }
  npy_intp shape[TE_MAX_RANK];
  std::copy_n(output_.shape, output_.rank, shape);
  PyArray_Descr* const dtype = DtypeOf(output_.type);
  Py_IncRef(reinterpret_cast<PyObject*>(dtype));
  object_ = Own(PyArray_Empty(output_.rank, shape, dtype, /*fortran=*/0));
  return PyArray_DATA(reinterpret_cast<PyArrayObject*>(object_.get()));
} catch (const Raised&) {
  return nullptr;
}

void Output::RaiseFailure() {
  if (failure_ == nullptr) return;
  PyErr_SetObject(reinterpret_cast<PyObject*>(Py_TYPE(failure_.get())), failure_.get());
  throw Raised();
}

Context::Context(PyObject* threads)
    : Context(threads == Py_None
                  ? default_threads
                  : static_cast<int>(IntegerOf(threads, "threads", 1, TE_MAX_THREADS))) {}

Context::Context(int threads) : threads_(threads) {
  for (auto idle = idle_contexts.end(); idle != idle_contexts.begin();) {
    if ((--idle)->threads != threads_) continue;
    context_ = idle->context;
    idle_contexts.erase(idle);
    return;
  }
  context_ = te_context_new(threads_);
  if (context_ == nullptr) throw std::bad_alloc();
}

Context::~Context() {
  if (idle_contexts.size() == kMaxIdleContexts) {
    te_context_free(idle_contexts.front().context);
    idle_contexts.erase(idle_contexts.begin());
  }
  idle_contexts.push_back({threads_, context_});
}

void Context::FreeIdle() {
  for (const IdleContext& idle : idle_contexts) te_context_free(idle.context);
  idle_contexts.clear();
}

// Python runs a handler only when asked to. Asking takes the GIL, for which a busy thread makes it
// wait 5 ms, so it is done seldom.
bool Context::HandleSignals(void* context) {
  constexpr std::chrono::milliseconds kInterval{100};
  Context& self = *static_cast<Context*>(context);
  if (self.interrupted_ || std::this_thread::get_id() != self.caller_) return self.interrupted_;
  const auto now = std::chrono::steady_clock::now();
  if (self.signals_due_ && now < *self.signals_due_) return false;
  if (self.signals_due_) {
    const PyGILState_STATE gil = TakeGil(PyGILState_Ensure);
    self.interrupted_ = PyErr_CheckSignals() < 0;
    PyGILState_Release(gil);
  }
  self.signals_due_ = now + kInterval;
  return self.interrupted_;
}

void Context::Resume(PyThreadState* thread) {
  TakeGil([thread] { PyEval_RestoreThread(thread); });
}

void Context::Check(te_status status) const {
  if (status == TE_OK) return;
  PyObject* const type = status == TE_DATA_LOSS       ? data_loss_error
                         : status == TE_OUT_OF_MEMORY ? PyExc_MemoryError
                                                      : PyExc_ValueError;
  Raise(type, "%s", te_context_message(context_));
}

}  // namespace tf_entropy::python
