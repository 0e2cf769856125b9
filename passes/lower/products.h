#pragma once

#include "passes/quantize/layer.h"
#include "rewriter/graph/patch.h"
#include "rewriter/ops/window.h"

// How a layer is fitted to QuantizedConv2D or QuantizedMatMul, whatever the ranges of its operands mean.
namespace quantize {

// That of a 1x1 convolution for a dense layer.
Window WindowOf(const Layer& layer);

// The strides and padding attributes; explicit padding must have been applied to the input.
Attrs SlidingAttrs(const Window& window);

// The second input of a Pad that stands in for explicit padding.
Value ExplicitPaddings(Patch& patch, const Window& window);

// QuantizedConv2D takes only equal strides and no dilation, and misplaces its windows when too many pixels are left
// over after the last one.
bool QuantizedConvFits(const Window& window, const Layer& layer);

// Lays each window of a float input out along the channels. What remains is a 1x1 convolution, which `window` and
// `weight_dims` are changed to describe.
Value ExtractWindows(Patch& patch, Value input, Window& window, Dims& weight_dims);

// The operands are the input, the weights, and the minimum and maximum of each.
Value QuantizedProduct(Patch& patch, const Layer& layer, const Window& window, std::vector<Value> operands);

// The rows that `gather` picks, but from a table of another type.
Value GatherFrom(Patch& patch, const Node& gather, Value table);

}  // namespace quantize
