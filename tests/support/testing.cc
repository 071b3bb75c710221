// Usage: cc_tests [part of a test's name]

#include "tests/support/testing.h"

#include <cstdio>
#include <cstring>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <utility>
#include <vector>

#include "kernels/base/cpu.h"

namespace tf_entropy::testing {
namespace {

std::vector<std::pair<const char*, void (*)()>>& Tests() {
  static std::vector<std::pair<const char*, void (*)()>> tests;
  return tests;
}

struct JoinedThreads {
  ~JoinedThreads() {
    for (std::thread& thread : threads) thread.join();
  }
  std::mutex mutex;
  std::vector<std::thread> threads;
};

}  // namespace

bool Register(const char* name, void (*body)()) {
  Tests().emplace_back(name, body);
  return true;
}

void Fail(const char* file, int line, const std::string& message) {
  throw std::runtime_error(Concat(file, ":", line, " (", IsaName(ActiveIsa()), "): ", message));
}

void ForEachIsa(const std::function<void()>& body) {
  for (Isa isa : SupportedIsas()) {
    SetIsaForTesting(isa);
    body();
  }
}

Executor Threads(int count) {
  return Executor(count, [pool = std::make_shared<JoinedThreads>()](std::function<void()> work) {
    const std::lock_guard<std::mutex> lock(pool->mutex);
    pool->threads.emplace_back(std::move(work));
  });
}

uint64_t Random::Next() {
  uint64_t bits = state_ += 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

int64_t Random::Between(int64_t low, int64_t high) { return low + Next() % (high - low + 1); }

double Random::Uniform() { return (Next() >> 11) * 0x1p-53; }

uint64_t Hash(const void* data, int64_t size) {
  uint64_t hash = 0xCBF29CE484222325;
  for (uint8_t byte : Bytes(static_cast<const uint8_t*>(data), size)) {
    hash = (hash ^ byte) * 0x100000001B3;
  }
  return hash;
}

}  // namespace tf_entropy::testing

int main(int argc, char** argv) {
  int passed = 0, failed = 0;
  for (const auto& [name, body] : tf_entropy::testing::Tests()) {
    if (argc > 1 && std::strstr(name, argv[1]) == nullptr) continue;
    tf_entropy::SetIsaForTesting(tf_entropy::SupportedIsas().back());
    try {
      body();
      ++passed;
    } catch (const std::exception& error) {
      std::printf("FAILED %s: %s\n", name, error.what());
      ++failed;
    }
  }
  std::printf("%d passed, %d failed\n", passed, failed);
  return failed > 0 || passed == 0;
}
