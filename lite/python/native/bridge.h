// Python objects as the structs of the C API, and its results as Python objects.
//
// The module keeps to Python 3.10's stable ABI, so that one build serves every later version. That
// ABI has no buffer protocol, so arrays are read through NumPy's own, which also knows ml_dtypes.

#ifndef TF_ENTROPY_LITE_PYTHON_NATIVE_BRIDGE_H_
#define TF_ENTROPY_LITE_PYTHON_NATIVE_BRIDGE_H_

#define Py_LIMITED_API 0x030a0000
#include <Python.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <thread>

#include "lite/include/tf_entropy.h"

namespace tf_entropy::python {

// Thrown once Python's error has been set.
struct Raised {};

template <typename... Values>
[[noreturn]] void Raise(PyObject* type, const char* format, Values... values) {
  PyErr_Format(type, format, values...);
  throw Raised();
}

struct Release {
  void operator()(PyObject* object) const { Py_DecRef(object); }
};
using Object = std::unique_ptr<PyObject, Release>;

// Takes over the result of a Python function, or passes on its error.
inline Object Own(PyObject* object) {
  if (object == nullptr) throw Raised();
  return Object(object);
}

inline Object None() { return Object(Py_NewRef(Py_None)); }

// Imports no NumPy. That waits for the first array, as the command line needs none.
void Initialize();

const char* NameOf(te_type type);
int SizeOf(te_type type);
te_type TypeNamed(PyObject* name);

// ---- Arguments. Errors call one `name`. ----

int64_t IntegerOf(PyObject* object, const char* name, int64_t least, int64_t greatest);
double RealOf(PyObject* object);
bool FlagOf(PyObject* object);
te_type TypeOf(PyObject* dtype, const char* name);  // None is TE_STORED_TYPE.
te_bytes BytesOf(PyObject* object);                 // Of bytes or a row-major array.
te_shape ShapeOf(PyObject* object);                 // Of None, or the bytes of int64 sizes.

// Of a row-major array of T.
template <typename T>
struct Elements {
  explicit Elements(te_bytes bytes)
      : data(static_cast<const T*>(bytes.data)), count(bytes.size / sizeof(T)) {}
  const T* data;
  size_t count;
};

// Of None, or anything that `as_array` takes.
class Tensor {
 public:
  Tensor(PyObject* object, const char* name);
  Tensor(const Tensor&) = delete;

  const te_tensor* get() const { return tensor_ ? &*tensor_ : nullptr; }
  int64_t size() const { return size_; }

 private:
  static constexpr int kMaxRank = 64;  // NumPy's.

  Object converted_;
  int64_t size_ = 0;
  std::optional<te_tensor> tensor_;
  int64_t shape_[kMaxRank], strides_[kMaxRank];
};

// ---- Results ----

// Has a call write straight into a new Python object.
class Output {
 public:
  enum Kind { kBytes, kArray };

  explicit Output(Kind kind);
  Output(const Output&) = delete;

  te_output* get() { return &output_; }
  Object Take() { return std::move(object_); }

  // Raises what kept the object from being made, if anything did.
  void RaiseFailure();

 private:
  static void* Allocate(const te_output* output);
  void* MakeObject();

  const Kind kind_;
  Object object_, failure_;
  te_output output_;
};

// ---- Calls ----

// A context for one call, which runs without the GIL, and ends early if a signal's handler raises.
class Context {
 public:
  // `threads` is None for one on each core.
  explicit Context(PyObject* threads);
  explicit Context(int threads);
  Context(const Context&) = delete;
  ~Context();

  // Ends the threads of the contexts that are not in use.
  static void FreeIdle();

  // For a call of a few microseconds, which handing the GIL over and back would only delay.
  void KeepGil() { keeps_gil_ = true; }

  template <typename... Parameters, typename... Arguments>
  void Run(te_status (*function)(te_context*, Parameters...), Arguments... arguments) {
    Check(WithoutGil(function, arguments...));
  }

  // For a function whose last parameter is its output.
  template <typename... Parameters, typename... Arguments>
  Object Return(Output::Kind kind, te_status (*function)(te_context*, Parameters...),
                Arguments... arguments) {
    Output output(kind);
    const te_status status = WithoutGil(function, arguments..., output.get());
    output.RaiseFailure();
    Check(status);
    return output.Take();
  }

 private:
  template <typename Function, typename... Arguments>
  te_status WithoutGil(Function function, Arguments... arguments) {
    te_context_set_interrupt(context_, keeps_gil_ ? nullptr : HandleSignals, this);
    if (keeps_gil_) return function(context_, arguments...);
    PyThreadState* const thread = PyEval_SaveThread();
    const te_status status = function(context_, arguments...);
    Resume(thread);
    if (interrupted_) throw Raised();
    return status;
  }

  static bool HandleSignals(void* context);
  static void Resume(PyThreadState* thread);
  void Check(te_status status) const;

  int threads_;
  bool keeps_gil_ = false;
  te_context* context_;
  const std::thread::id caller_ = std::this_thread::get_id();
  std::optional<std::chrono::steady_clock::time_point> signals_due_;
  std::atomic<bool> interrupted_{false};
};

}  // namespace tf_entropy::python

#endif  // TF_ENTROPY_LITE_PYTHON_NATIVE_BRIDGE_H_
