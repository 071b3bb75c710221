#include <atomic>
#include <cmath>
#include <new>
#include <vector>

#include "kernels/base/checksum.h"
#include "kernels/base/ieee_math.h"
#include "kernels/tensor/dims.h"
#include "tests/support/testing.h"

namespace tf_entropy::testing {

TEST(ExecutorRunsEachIndexOnceWhenNested) {
  const Executor executor = Threads(4);
  std::vector<std::atomic<int>> runs(1000);
  executor.ForEach(10, [&](int64_t outer, int) {
    executor.ForRanges(100, 7, [&](int64_t begin, int64_t end, int) {
      for (int64_t inner = begin; inner < end; ++inner) ++runs[outer * 100 + inner];
    });
  });
  for (const auto& count : runs) EXPECT_EQ(count.load(), 1);
}

TEST(ExecutorReportsTheLowestFailure) {
  const auto task = [](int64_t i, int) { return i < 37 ? Status() : InvalidArgument("at ", i); };
  for (int threads : {1, 2, 8}) EXPECT_ERROR(Threads(threads).TryEach(300, task), "at 37");
}

TEST(ExecutorRethrowsToTheCaller) {
  bool caught = false;
  try {
    Threads(3).ForEach(50, [](int64_t, int) { throw std::bad_alloc(); });
  } catch (const std::bad_alloc&) {
    caught = true;
  }
  EXPECT(caught);
}

TEST(IeeeMathAgreesWithLibm) {
  const auto error = [](double ours, double libm) { return std::abs(ours / libm - 1); };
  Random random(1);
  for (int i = 0; i < 20000; ++i) {
    const double x = (random.Uniform() - 0.5) * (i % 2 ? 1400 : 6);
    EXPECT(error(ieee::Exp(x), std::exp(x)) < 1e-14);
    EXPECT(error(ieee::Log(std::exp(x)), std::log(std::exp(x))) < 1e-14);
    EXPECT(error(ieee::Log1p(std::exp(x)), std::log1p(std::exp(x))) < 1e-14);
    const double z = i % 2 ? x / 20 : x;
    EXPECT(error(ieee::NormalTail(z), std::erfc(z / std::sqrt(2.0)) / 2) < 1e-12);
  }
  EXPECT(error(ieee::Log(5e-324), std::log(5e-324)) < 1e-14);
}

TEST(Crc32cAgreesWithItsDefinition) {
  Random random(2);
  std::vector<uint8_t> data(10000);
  for (uint8_t& byte : data) byte = random.Next();
  ForEachIsa([&] {
    EXPECT_EQ(Crc32c("123456789", 9), 0xE3069283);
    uint32_t bitwise = ~0u;
    for (int size = 1; size <= 10000; ++size) {
      bitwise ^= data[size - 1];
      for (int bit = 0; bit < 8; ++bit) bitwise = bitwise >> 1 ^ (bitwise & 1 ? 0x82F63B78 : 0);
      if (size % 13 == 0) EXPECT_EQ(Crc32c(&data[5], size - 5, Crc32c(data.data(), 5)), ~bitwise);
    }
  });
}

TEST(ShapesFromOutsideAreChecked) {
  EXPECT_EQ(*CheckedNumElements(Dims{2, 0, 3}, "shape"), 0);
  EXPECT_ERROR(CheckedNumElements(Dims{2, -3}, "shape"), "shape[1] is -3");
  EXPECT_ERROR(CheckedNumElements(Dims{0, int64_t{1} << 40, int64_t{1} << 40}, "shape"),
               "too many");
  EXPECT_EQ(FormatPlace(77, Dims{4, 20}), "[3, 17]");
}

}  // namespace tf_entropy::testing
