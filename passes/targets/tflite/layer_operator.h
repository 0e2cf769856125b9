#pragma once

#include "passes/quantize/layer.h"
#include "passes/targets/tflite/translation.h"
#include "rewriter/ops/window.h"

namespace quantize::tflite {

// The operator for a layer, be it in float or int8.
struct LayerOperator {
  static absl::StatusOr<LayerOperator> For(const Node& layer);

  Op op() const;
  TensorId PadInput(Translation& out, TensorId x) const;
  // Takes weights in TensorFlow's order of axes.
  TensorId Arrange(Translation& out, TensorId weights) const;
  Options OptionsWith(Translation& out, Activation activation) const;

  Layer::Kind kind;
  Window window;
  int depth_multiplier = 1;
  // Before and after each of the four axes, if an operator of its own must pad.
  Ints paddings;
};

// Fails for the layouts and paddings that TensorFlow Lite lacks.
absl::StatusOr<Window> ParseWindow(const Node& node);

Options PoolOptions(Translation& out, const Window& window);

}  // namespace quantize::tflite
