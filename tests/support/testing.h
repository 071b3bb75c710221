// A test harness small enough to cross-compile anywhere.

#ifndef TF_ENTROPY_TESTS_SUPPORT_TESTING_H_
#define TF_ENTROPY_TESTS_SUPPORT_TESTING_H_

#include <cstdint>
#include <functional>
#include <string>

#include "kernels/base/executor.h"
#include "kernels/base/span.h"
#include "kernels/base/status.h"

namespace tf_entropy::testing {

bool Register(const char* name, void (*body)());

// Ends the running test.
[[noreturn]] void Fail(const char* file, int line, const std::string& message);

inline const Status& StatusOf(const Status& status) { return status; }
template <typename T>
const Status& StatusOf(const Result<T>& result) {
  return result.status();
}

// Runs `body` once under each instruction set that this CPU has, the plain one first.
void ForEachIsa(const std::function<void()>& body);

// An executor with real threads.
Executor Threads(int count);

// SplitMix64: the same numbers with every standard library.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}
  uint64_t Next();
  int64_t Between(int64_t low, int64_t high);  // Both included.
  double Uniform();                            // In [0, 1).

 private:
  uint64_t state_;
};

// FNV-1a, for golden values.
uint64_t Hash(const void* data, int64_t size);
template <typename Container>
uint64_t Hash(const Container& values) {
  return Hash(values.data(), values.size() * sizeof(*values.data()));
}

}  // namespace tf_entropy::testing

#define TEST(name)                                        \
  static void name##Test();                               \
  [[maybe_unused]] static const bool name##Registered =   \
      ::tf_entropy::testing::Register(#name, name##Test); \
  static void name##Test()

#define TE_TEST_FAIL(...) \
  ::tf_entropy::testing::Fail(__FILE__, __LINE__, ::tf_entropy::Concat(__VA_ARGS__))

#define EXPECT(...)                                 \
  do {                                              \
    if (!(__VA_ARGS__)) TE_TEST_FAIL(#__VA_ARGS__); \
  } while (false)

// For numbers and strings.
#define EXPECT_EQ(actual, expected)                                   \
  do {                                                                \
    const auto te_actual = (actual);                                  \
    const auto te_expected = (expected);                              \
    if (!(te_actual == te_expected))                                  \
      TE_TEST_FAIL(#actual " is ", te_actual, ", not ", te_expected); \
  } while (false)

#define EXPECT_OK(...)                                                                    \
  do {                                                                                    \
    const ::tf_entropy::Status te_outcome = ::tf_entropy::testing::StatusOf(__VA_ARGS__); \
    if (!te_outcome.ok()) TE_TEST_FAIL(te_outcome.message());                             \
  } while (false)

// The Status or Result must be an error whose message contains `text`.
#define EXPECT_ERROR(outcome, text)                                                          \
  do {                                                                                       \
    const ::tf_entropy::Status te_outcome = ::tf_entropy::testing::StatusOf(outcome);        \
    if (te_outcome.ok() || te_outcome.message().find(text) == std::string::npos) {           \
      TE_TEST_FAIL("expected an error with '", text, "', got '", te_outcome.message(), "'"); \
    }                                                                                        \
  } while (false)

#endif  // TF_ENTROPY_TESTS_SUPPORT_TESTING_H_
