// What the WebAssembly module holds beside the C API.

#include <cstddef>
#include <string>

#include "kernels/base/status.h"
#include "lite/c/call.h"

// native.ts lays out the other structs as rows of 32-bit words, and these two by number.
static_assert(offsetof(te_output, data) == 8 && offsetof(te_output, size) == 16 &&
              offsetof(te_output, type) == 20 && offsetof(te_output, rank) == 24 &&
              offsetof(te_output, shape) == 32 && sizeof(te_output) == 2064);
static_assert(offsetof(te_info, chunks) == 16 && offsetof(te_info, shape) == 24 &&
              offsetof(te_info, chunk_shape) == 2056 && sizeof(te_info) == 4088);

extern "C" {

// JavaScript cannot take the address of a function itself.
TE_API decltype(te_output::allocate) te_js_allocator() { return te_output_malloc; }

// From native.ts. Writes at most 32 characters, and returns how many.
int te_js_format_number(double value, bool is_float32, char* digits);
}

// These stand in for base/format_number.cc: JavaScript can print numbers already, and the tables
// with which the C++ library does it would double the module.
namespace tf_entropy {
namespace {

std::string Format(double value, bool is_float32) {
  char digits[32];
  return std::string(digits, te_js_format_number(value, is_float32, digits));
}

}  // namespace

std::string FormatNumber(float value) { return Format(value, true); }
std::string FormatNumber(double value) { return Format(value, false); }

// And these for thread_pool.cc. The module has one thread, so no work is ever scheduled.
class lite::ThreadPool::Workers {};
lite::ThreadPool::ThreadPool(int size) : size_(size) {}
lite::ThreadPool::~ThreadPool() = default;
void lite::ThreadPool::Schedule(std::function<void()>) {}

}  // namespace tf_entropy
