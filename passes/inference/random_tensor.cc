#include "passes/inference/random_tensor.h"

#include <cmath>
#include <numbers>
#include <random>

namespace quantize::inference {
namespace {

double Unit(std::mt19937_64& generator) { return static_cast<double>(generator() >> 11) * 0x1p-53; }

}  // namespace

Tensor RandomUniformTensor(const Dims& dims, double low, double high, uint64_t seed) {
  std::mt19937_64 generator(seed);
  Tensor tensor = Tensor::Uninitialized(DType::kFloat, dims);
  for (float& element : tensor.mutable_floats()) element = static_cast<float>(low + (high - low) * Unit(generator));
  return tensor;
}

Tensor RandomNormalTensor(const Dims& dims, double limit, uint64_t seed) {
  std::mt19937_64 generator(seed);
  Tensor tensor = Tensor::Uninitialized(DType::kFloat, dims);
  for (float& element : tensor.mutable_floats()) {
    do {
      const double radius = std::sqrt(-2 * std::log(1 - Unit(generator)));
      element = static_cast<float>(radius * std::cos(2 * std::numbers::pi * Unit(generator)));
    } while (std::abs(element) > limit);
  }
  return tensor;
}

}  // namespace quantize::inference
