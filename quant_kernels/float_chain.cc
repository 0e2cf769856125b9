#include "quant_kernels/float_chain.h"

#include <algorithm>

namespace quantize::kernels {
namespace {

constexpr int64_t kBlock = 2048;

void ApplyLink(const KernelSet& kernels, const FloatLink& link, const float* input, Range block, float* output) {
  const int64_t columns = link.shape.columns, group_size = link.shape.rows * columns;
  for (int64_t at = block.begin; at < block.end;) {
    const int64_t group = at / group_size, end = std::min(block.end, (group + 1) * group_size);
    const float* row = link.operand + group * columns;
    for (int64_t column = at % columns; at < end; column = 0) {
      const int64_t count = columns == 1 ? end - at : std::min(columns - column, end - at);
      kernels.combine(link.op, input + at, row + column, columns > 1, count, output + at);
      at += count;
    }
  }
}

}  // namespace

void RunFloatChain(Context& context, const float* input, int64_t count, std::span<const FloatLink> links,
                   float* output) {
  context.Split(DivideUp(count, kBlock), count * std::ssize(links) / 8, [&](Range blocks, Scratch&) {
    for (int64_t i = blocks.begin; i < blocks.end; ++i) {
      const float* value = input;
      for (const FloatLink& link : links) {
        ApplyLink(context.kernels(), link, value, {i * kBlock, std::min((i + 1) * kBlock, count)}, output);
        value = output;
      }
    }
  });
}

}  // namespace quantize::kernels
