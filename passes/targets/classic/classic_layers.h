#pragma once

#include "passes/lower/codes.h"
#include "passes/quantize/layer.h"
#include "passes/targets/classic/classic_ops.h"

namespace quantize::classic {

// The result of QuantizedConv2D or QuantizedMatMul.
struct Product {
  Sums sums;
  // What each channel can reach, if the input has a grid.
  std::vector<Range> channels;
  // Empty, unless the weights were trained with a scale for each channel. The sums are then yet to be multiplied by
  // these.
  std::vector<float> factors;
};

// Writes layers and tables whose weights have a FakeQuant.
class LayerWriter {
 public:
  explicit LayerWriter(Patch& patch) : patch_(patch), constants_(patch) {}

  absl::StatusOr<Product> Multiply(const Layer& layer, Bytes input);
  Value Real(const Product& product);

  // No classic op convolves depthwise, so the float op reads these.
  absl::StatusOr<Value> RealWeights(const Layer& layer);
  // Gathers eight-bit rows, so that only those are ever converted.
  absl::StatusOr<Value> Gather(const Node& gather, const Weights& table);

  // Requantize, QuantizedBiasAdd, Requantize: no classic op adds a bias to qint32. Fails as Finish() does.
  absl::StatusOr<Bytes> AddBias(const Product& product, std::vector<float> bias, const Destination& to);

 private:
  Value Scaled(Value real, const std::vector<float>& factors, const Dims& dims);

  Patch& patch_;
  CodeWriter constants_;
};

}  // namespace quantize::classic
