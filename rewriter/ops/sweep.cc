#include "rewriter/ops/sweep.h"

#include "rewriter/ops/gemm.h"
#include "rewriter/ops/shapes.h"
#include "rewriter/ops/strided.h"

namespace quantize::ops {
namespace {

// Patches are gathered in blocks of about this many floats, which stay in the cache.
constexpr int64_t kPatchBlock = 1 << 18;
constexpr int64_t kMinPatchRows = 64;

}  // namespace

Dims Sweep::OutputDims(int64_t output_channels) const {
  Dims dims = {batch};
  for (int axis = 3 - spatial_rank; axis < 3; ++axis) dims.push_back(axes[axis].output);
  dims.push_back(output_channels);
  return dims;
}

Shape Sweep::OutputShape(int64_t output_channels) const {
  Dims dims = OutputDims(output_channels);
  if (layout == Layout::kNchw) std::rotate(dims.begin() + 1, dims.end() - 1, dims.end());
  return dims;
}

Tensor Sweep::ToChannelsLast(const Tensor& x) const {
  if (layout == Layout::kNhwc) return x;
  return Transpose(x, spatial_rank == 2 ? Ints{0, 2, 3, 1} : Ints{0, 2, 3, 4, 1});
}

Tensor Sweep::FromChannelsLast(const Tensor& x) const {
  if (layout == Layout::kNhwc) return x;
  return Transpose(x, spatial_rank == 2 ? Ints{0, 3, 1, 2} : Ints{0, 4, 1, 2, 3});
}

int64_t Sweep::Locate(int64_t pixel, std::array<Span, 3>& spans) const {
  for (int i = 2; i >= 0; --i) {
    const Axis& axis = axes[i];
    const auto taps_within = [&](int64_t distance) {
      if (distance <= 0) return int64_t{0};
      return std::min(axis.size, axis.dilation == 1 ? distance : (distance + axis.dilation - 1) / axis.dilation);
    };
    const int64_t origin = pixel % axis.output * axis.stride - axis.pad_before;
    spans[i] = {origin, taps_within(-origin), taps_within(axis.input - origin)};
    pixel /= axis.output;
  }
  return pixel;
}

Tensor AlongChannels(const Tensor& vector, Layout layout, int rank) {
  Dims dims(layout == Layout::kNchw && rank > 2 ? rank - 1 : 1, 1);
  dims[0] = vector.size();
  return vector.Reshaped(dims);
}

template <class Sum>
Tensor Convolve(const Sweep& sweep, const Tensor& x, const Tensor& filter) {
  const int64_t group_inputs = filter.dim(-2);
  const int64_t outputs = filter.dim(-1);
  Tensor out(DTypeOf<Sum>(), sweep.OutputDims(outputs));
  if (x.size() == 0 || out.size() == 0) return out;
  const int64_t groups = sweep.channels / group_inputs;
  const int64_t group_outputs = outputs / groups;
  const int64_t depth = sweep.taps() * group_inputs;
  const int64_t block = std::max(kMinPatchRows, kPatchBlock / depth);
  std::vector<float> patches;
  for (int64_t first = 0; first < sweep.output_pixels(); first += block) {
    const int64_t rows = std::min(block, sweep.output_pixels() - first);
    for (int64_t group = 0; group < groups; ++group) {
      patches.assign(rows * depth, 0);
      for (int64_t row = 0; row < rows; ++row) {
        sweep.ForEachTap(first + row, [&](int64_t tap, int64_t pixel) {
          std::copy_n(x.data<float>() + pixel * sweep.channels + group * group_inputs, group_inputs,
                      &patches[row * depth + tap * group_inputs]);
        });
      }
      MultiplyAdd({patches.data(), rows, depth},
                  {filter.data<float>() + group * group_outputs, depth, group_outputs, outputs},
                  MatrixView<Sum>{out.mutable_data<Sum>() + first * outputs + group * group_outputs, rows,
                                  group_outputs, outputs});
    }
  }
  return out;
}

template Tensor Convolve<float>(const Sweep&, const Tensor&, const Tensor&);
template Tensor Convolve<int32_t>(const Sweep&, const Tensor&, const Tensor&);

}  // namespace quantize::ops
