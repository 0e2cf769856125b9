#include "rewriter/runtime/fused/layer_step.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace quantize::fused {
namespace {

bool AddMargins(const View& amounts, Margins& margins) {
  if (amounts.dims != Dims{2, 2}) return false;
  for (int i = 0; i < 4; ++i) {
    const int32_t amount = reinterpret_cast<const int32_t*>(amounts.data)[i];
    if (!IsModest(amount, 0)) return false;
    margins[i / 2][i % 2] += amount;
  }
  return true;
}

}  // namespace

std::string LayerStep::kind() const {
  const Window& window = sliding.window;
  const int64_t stride = window.strides[0] * sliding.subsampling[0];
  std::string text = weights.dtype() == DType::kFloat ? "float " : "";
  if (form == Form::kDense) {
    absl::StrAppend(&text, "dense");
  } else {
    absl::StrAppend(&text, form == Form::kDepthwise ? "depthwise " : "conv ", window.size[0], "x", window.size[1],
                    stride > 1 ? absl::StrCat("/", stride) : "");
  }
  return absl::StrCat(text, residual ? "+add" : "", spec.table ? "+table" : "");
}

int LayerStep::AddInput(Value value) {
  inputs.push_back(value);
  return static_cast<int>(inputs.size()) - 1;
}

std::optional<kernels::Window> LayerStep::Place(Views in) const {
  Sliding placed = sliding;
  if (block_margins &&
      !(AddMargins(*in[*block_margins], placed.margins) && AddMargins(*in[*block_crops], placed.crops))) {
    return std::nullopt;
  }
  return placed.Place(AsImages(in[0]->dims));
}

bool LayerStep::IsPerSample(Views in) const {
  return !in[0]->constant && !(residual && in[*residual]->constant) && !(peak && in[*peak]->constant);
}

bool LayerStep::PeakFits(const View& peaks, int64_t batch) const {
  if (peaks.rank() != rank() || peaks.dims[0] != batch) return false;
  return peaks.size() == batch ||
         (form == Form::kDepthwise && peaks.dims.back() == channels() && peaks.size() == batch * channels());
}

std::optional<Dims> LayerStep::Infer(Views in) const {
  if (in[0]->rank() != rank() || in[0]->dims.back() != spec.input_channels) return std::nullopt;
  const kernels::ImageShape image = AsImages(in[0]->dims);
  const std::optional<kernels::Window> window = Place(in);
  if (!window) return std::nullopt;
  const kernels::ImageShape out = window->OutputShape(image, channels());
  const Dims dims = rank() == 2 ? Dims{out.batch, out.channels} : Dims{out.batch, out.height, out.width, out.channels};
  if ((residual && in[*residual]->dims != dims) || (peak && !PeakFits(*in[*peak], out.batch)) ||
      (scale_map && scale_map->dims() != Dims{1, out.height, out.width, 1})) {
    return std::nullopt;
  }
  return dims;
}

int64_t LayerStep::MultiplyAdds(Views /*in*/, const View& out) const {
  return out.size() / channels() * weights.size();
}

void LayerStep::Prepare(const kernels::KernelSet& kernels, kernels::WeightStore& store) {
  const Window& window = sliding.window;
  spec.filter_height = window.size[0];
  spec.filter_width = window.size[1];
  spec.row_stride = window.strides[0] * sliding.subsampling[0];
  spec.column_stride = window.strides[1] * sliding.subsampling[1];
  spec.row_dilation = window.dilations[0];
  spec.column_dilation = window.dilations[1];
  if (weights.dtype() == DType::kFloat) {
    spec.float_weights = weights.floats();
  } else {
    spec.weights = weights.values<uint8_t>();
  }
  spec.bias = bias;
  spec.scale = scale;
  spec.offset = offset;
  packed_ = (form == Form::kDepthwise ? kernels::PackDepthwise : kernels::PackConvolution)(kernels, spec, store);
}

void LayerStep::Run(kernels::Context& context, Views in, const View& out) const {
  const kernels::ImageShape image = AsImages(in[0]->dims);
  kernels::LayerCall call = {.input_shape = image,
                             .window = *Place(in),
                             .input = in[0]->data,
                             .output = out.data,
                             .output_pixel_stride = out.row_stride,
                             .residual = residual ? in[*residual]->data : nullptr};
  std::vector<float> pixel_scales;
  if (peak && in[*peak]->size() > image.batch) {
    call.channel_scale = in[*peak]->floats();
  } else if (peak || scale_map) {
    for (int64_t n = 0; n < image.batch; ++n) {
      if (peak) pixel_scales.insert(pixel_scales.end(), out.Count(1, rank() - 1), in[*peak]->floats()[n]);
      if (scale_map) pixel_scales.append_range(scale_map->floats());
    }
    call.pixel_scale = pixel_scales.data();
  }
  packed_->Run(context, call);
}

}  // namespace quantize::fused
