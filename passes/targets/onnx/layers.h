#pragma once

#include "passes/quantize/computation.h"
#include "passes/targets/onnx/translation.h"

namespace quantize::onnx {

// A scale and an offset for each channel of an image on a grid, as the depthwise convolution that runtimes have an
// integer kernel for. Nothing if they are not finite.
std::optional<Held> AffineAsLayer(Translation& out, const ChannelAffine& affine);

// The rows of a quantized embedding table, which are dequantized after they are picked.
absl::Status TranslateEmbedding(Translation& out, const Node& gather, const Weights& table);

}  // namespace quantize::onnx
