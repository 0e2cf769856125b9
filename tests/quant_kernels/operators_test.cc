#include "quant_kernels/operators.h"

#include <atomic>
#include <cstdlib>
#include <thread>

#include "tests/quant_kernels/fixture.h"

namespace quantize::kernels {
namespace {

using OperatorsTest = KernelTest;

constexpr Matrices kShapes[] = {{1, 1, 1}, {2, 5, 3}, {3, 7, 67}, {2, 9000, 3}, {2, 190, 300}};
constexpr CodeRange kRange = {101, 3, 250};

float FactorAt(const std::vector<float>& values, Factors factors, Matrices shape, int64_t group, int64_t column) {
  return values[(factors.by_group ? group * (factors.by_column ? shape.columns : 1) : 0) + factors.by_column * column];
}

TEST_F(OperatorsTest, QuantizesWithEveryKindOfFactor) {
  for (const Matrices& shape : kShapes) {
    for (int kind = 0; kind < 4; ++kind) {
      std::vector<float> values = Random<float>(shape.elements(), -300, 300, 0.5f);
      values.front() = -1e30f;
      values.back() = 1e30f;
      const std::vector<float> scales = Random<float>(shape.groups * shape.columns, -3, 3);
      const Factors factors = {scales.data(), kind % 2 == 1, kind / 2 == 1};
      std::vector<uint8_t> expected;
      for (int64_t i = 0; i < shape.elements(); ++i) {
        const float scale = FactorAt(scales, factors, shape, i / shape.columns / shape.rows, i % shape.columns);
        expected.push_back(Code(values[i] * scale, kRange));
      }
      const Fenced input(values);
      ExpectEverywhere(expected,
                       [&](Context& c, uint8_t* out) { QuantizeFloats(c, input.data(), shape, factors, kRange, out); });
    }
  }
}

TEST_F(OperatorsTest, DequantizesAndMapsCodes) {
  const CodeTable table = RescalingTable({7, 0.5f}, 3, kRange);
  for (const Matrices& shape : kShapes) {
    const Fenced input(RandomCodes(shape.elements()));
    const int64_t rows = shape.groups * shape.rows;
    std::vector<float> values;
    std::vector<uint8_t> spread(rows * (shape.columns + 2));
    for (int64_t i = 0; i < shape.elements(); ++i) {
      values.push_back(static_cast<float>(input.data()[i] - 7) * 0.5f);
      spread[i + (i / shape.columns + 1) * 2] = Code(values.back() * 3, kRange);
    }
    ExpectEverywhere(
        values, [&](Context& c, float* out) { DequantizeCodes(c, input.data(), shape.elements(), {7, 0.5f}, out); });
    ExpectEverywhere(spread, [&](Context& c, uint8_t* out) {
      MapCodes(c, input.data(), rows, shape.columns, &table, out + 2, shape.columns + 2);
    });
  }
}

TEST_F(OperatorsTest, ReducesRows) {
  for (const Matrices& shape : kShapes) {
    const Fenced codes(RandomCodes(shape.elements()));
    const Fenced values(Random<float>(shape.elements(), -90000, 50000));
    const float factor = 1.0f / static_cast<float>(shape.rows);
    std::vector<float> sums(shape.groups * shape.columns), peaks(sums.size(), 2), magnitudes = peaks;
    for (int64_t i = 0; i < shape.elements(); ++i) {
      const int64_t at = i / shape.columns / shape.rows * shape.columns + i % shape.columns;
      sums[at] += static_cast<float>(codes.data()[i] - 120);
      peaks[at] = std::max(peaks[at], values.data()[i]);
      magnitudes[at] = std::max(magnitudes[at], std::abs(values.data()[i]));
    }
    std::vector<uint8_t> means;
    for (const float sum : sums) means.push_back(Code(sum * factor, kRange));
    ExpectEverywhere(means,
                     [&](Context& c, uint8_t* out) { SumRows(c, codes.data(), 120, shape, {&factor}, kRange, out); });
    ExpectEverywhere(peaks, [&](Context& c, float* out) { FindPeaks(c, values.data(), shape, false, 2, out); });
    ExpectEverywhere(magnitudes, [&](Context& c, float* out) { FindPeaks(c, values.data(), shape, true, 2, out); });
  }
}

TEST_F(OperatorsTest, AddsAndMultipliesUnderEveryBroadcast) {
  using Dims = std::array<int64_t, 3>;
  const Dims full = {3, 170, 75};
  const auto shape_of = [&](int kept) {
    return Dims{kept & 1 ? full[0] : 1, kept & 2 ? full[1] : 1, kept & 4 ? full[2] : 1};
  };
  const auto index = [&](const Dims& s, int64_t i) {
    return (i / full[2] / full[1] % s[0] * s[1] + i / full[2] % full[1] % s[1]) * s[2] + i % full[2] % s[2];
  };
  for (const auto& [kept_a, kept_b] : {std::pair{7, 7}, {7, 5}, {5, 7}, {7, 3}, {0, 7}, {7, 4}, {5, 2}, {3, 6}}) {
    const Dims shape_a = shape_of(kept_a), shape_b = shape_of(kept_b);
    const Fenced codes_a(RandomCodes(shape_a[0] * shape_a[1] * shape_a[2]));
    const Fenced codes_b(RandomCodes(shape_b[0] * shape_b[1] * shape_b[2]));
    const Operand a = {codes_a.data(), shape_a, {130, 0.75f}}, b = {codes_b.data(), shape_b, {20, 0.25f}};
    std::vector<uint8_t> sums, products;
    for (int64_t i = 0; i < full[0] * full[1] * full[2]; ++i) {
      const auto x = static_cast<float>(a.codes[index(shape_a, i)] - 130);
      const auto y = static_cast<float>(b.codes[index(shape_b, i)] - 20);
      sums.push_back(Code(x * 0.75f + y * 0.25f, kRange));
      products.push_back(Code(x * y * 0.01f, kRange));
    }
    ExpectEverywhere(sums, [&](Context& c, uint8_t* out) { AddCodes(c, a, b, kRange, out); });
    ExpectEverywhere(products, [&](Context& c, uint8_t* out) { MultiplyCodes(c, a, b, 0.01f, kRange, out); });
  }
}

TEST_F(OperatorsTest, PoolsAndPads) {
  const ImageShape shape = {2, 21, 18, 70};
  const Window window = {{3, 2, 1, 1, 1}, {2, 1, 1, 0, 3}};
  const Fenced input(RandomCodes(shape.elements()));
  const ImageShape wide = {2, 23, 21, 70}, pooled = window.OutputShape(shape, 70);
  std::vector<uint8_t> padded(wide.elements(), 200), largest(pooled.elements());
  for (int64_t row = 0; row < 2 * 21; ++row) {
    std::copy_n(input.data() + row * 18 * 70, 18 * 70, &padded[(row / 21 * 23 + row % 21 + 1) * 21 * 70]);
  }
  for (int64_t i = 0; i < pooled.elements(); ++i) {
    const int64_t row = i / 70 / pooled.width, x = i / 70 % pooled.width;
    const int64_t top = row / pooled.height * 23 + row % pooled.height * 2;
    for (int tap = 0; tap < 6; ++tap)
      largest[i] = std::max(largest[i], padded[((top + tap / 2) * 21 + x + tap % 2) * 70 + i % 70]);
  }
  ExpectEverywhere(padded, [&](Context& c, uint8_t* out) { PadImages(c, input.data(), shape, window, 200, out); });
  ExpectEverywhere(largest, [&](Context& c, uint8_t* out) { MaxPool(c, input.data(), shape, window, 200, out); });
}

TEST_F(OperatorsTest, SoftmaxHasTheBitsOfTheLibrarysExponential) {
  for (const int64_t columns : {1, 7, 16, 10007}) {
    constexpr int64_t kRows = 11;
    std::vector<float> values = Random<float>(kRows * columns, -1000000, 1000000, columns > 16 ? 1.1e-5f : 7e-5f);
    if (columns > 1) values[1] = -INFINITY;
    std::vector<float> expected = values;
    for (auto row = expected.begin(); row != expected.end(); row += columns) {
      const float peak = *std::max_element(row, row + columns);
      double sum = 0;
      for (float& x : std::span(row, columns)) sum += x = std::exp(x - peak);
      for (float& x : std::span(row, columns)) x /= static_cast<float>(sum);
    }
    const Fenced input(values);
    ExpectEverywhere(expected, [&](Context& c, float* out) { Softmax(c, input.data(), kRows, columns, out); });
  }
}

TEST_F(OperatorsTest, BoundsColumnsAndNoticesWhatIsNotFinite) {
  constexpr int64_t kRows = 7, kColumns = 19;
  const std::vector<float> values = Random<float>(kRows * kColumns, -1000, 1000, 0.01f);
  std::vector<float> expected(2 * kColumns);
  for (size_t i = 0; i < values.size(); ++i) {
    expected[i % kColumns] = std::min(expected[i % kColumns], values[i]);
    expected[kColumns + i % kColumns] = std::max(expected[kColumns + i % kColumns], values[i]);
  }
  for (const KernelSet* kernels : SupportedKernelSets()) {
    SCOPED_TRACE(kernels->name);
    std::vector<float> bounds(2 * kColumns);
    const auto bound = [&](const std::vector<float>& input) {
      return kernels->bound_columns(Fenced(input).data(), kRows, kColumns, bounds.data(), &bounds[kColumns]);
    };
    EXPECT_TRUE(bound(values));
    EXPECT_EQ(bounds, expected);
    for (const float broken : {NAN, INFINITY, -INFINITY}) {
      std::vector<float> input = values;
      input.back() = broken;
      EXPECT_FALSE(bound(input));
    }
  }
}

TEST_F(OperatorsTest, SoftmaxSpreadsNanOverItsRow) {
  for (const KernelSet* kernels : SupportedKernelSets()) {
    Context context(*kernels);
    std::vector<float> input(4 * 20), output(input.size());
    input[0] = input[25] = NAN;
    input[59] = INFINITY;
    Softmax(context, input.data(), 4, 20, output.data());
    for (size_t i = 0; i < output.size(); ++i) EXPECT_EQ(std::isnan(output[i]), i < 60) << kernels->name << " " << i;
  }
}

TEST(DispatchTest, FindsSetsByName) {
  EXPECT_EQ(*FindKernelSet(""), SupportedKernelSets().front());
  EXPECT_EQ(*FindKernelSet("scalar"), SupportedKernelSets().back());
  EXPECT_EQ(FindKernelSet("mmx").status().code(), absl::StatusCode::kInvalidArgument);
}

TEST(DispatchTest, ChoosesTheSetThatTheEmulatedProcessorHas) {
  const char* expected = std::getenv("EXPECTED_BEST_ISA");
  if (expected == nullptr) GTEST_SKIP() << "EXPECTED_BEST_ISA is not set";
  EXPECT_STREQ(SupportedKernelSets().front()->name, expected);
}

TEST(ThreadPoolTest, RunsEveryTaskOnceEvenWhenNested) {
  ThreadPool pool(2);
  std::vector<std::atomic<int>> calls(35);
  pool.ParallelFor(5, [&](int64_t i) { pool.ParallelFor(7, [&](int64_t j) { ++calls[i * 7 + j]; }); });
  for (const std::atomic<int>& count : calls) EXPECT_EQ(count, 1);
}

TEST(ThreadPoolTest, SharesEveryPartOnceWhetherWorkersWakeOrSleep) {
  ThreadPool pool(3);
  std::vector<int> calls(3);
  for (int round = 0; round < 3; ++round) {
    for (int i = 0; i < 20000; ++i) pool.Share(2 + i % 2, [&](int64_t part) { ++calls[part]; });
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  EXPECT_EQ(calls, (std::vector{60000, 60000, 30000}));
}

TEST(ThreadPoolTest, HandsAFailureOnAnyThreadToTheCaller) {
  ThreadPool pool(2);
  const auto fail_second = [](int64_t part) {
    if (part == 1) throw std::bad_alloc();
  };
  EXPECT_THROW(pool.Share(2, fail_second), std::bad_alloc);
  EXPECT_NO_THROW(pool.Share(2, [](int64_t) {}));
}

}  // namespace
}  // namespace quantize::kernels
