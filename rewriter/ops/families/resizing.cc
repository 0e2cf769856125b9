#include <numbers>

#include "rewriter/ops/arithmetic.h"
#include "rewriter/ops/codes.h"
#include "rewriter/ops/registry.h"

namespace quantize::ops {
namespace {

struct Tap {
  int64_t index;
  float weight;
};

// The pixels along one axis that make an output pixel. Their weights add up to 1, unless there are none.
using Taps = std::vector<Tap>;

// Each pixel is its first tap plus weighted differences, so a flat area keeps its value exactly.
Tensor Resample(const Tensor& x, int axis, const std::vector<Taps>& pixels, float outside = 0) {
  const AxisSplit split(x.dims(), axis);
  Tensor out = Tensor::Uninitialized(DType::kFloat, WithDim(x.dims(), axis, std::ssize(pixels)).dims());
  float* result = out.mutable_data<float>();
  for (int64_t outer = 0; outer < split.outer; ++outer) {
    const auto line = [&](const Tap& tap) { return x.data<float>() + (outer * split.size + tap.index) * split.inner; };
    for (const Taps& taps : pixels) {
      if (taps.empty()) {
        std::fill_n(result, split.inner, outside);
      } else {
        std::copy_n(line(taps[0]), split.inner, result);
      }
      for (size_t t = 1; t < taps.size(); ++t) {
        const float *base = line(taps[0]), *other = line(taps[t]), weight = taps[t].weight;
        for (int64_t i = 0; i < split.inner; ++i) result[i] += (other[i] - base[i]) * weight;
      }
      result += split.inner;
    }
  }
  return out;
}

Taps Normalized(Taps taps) {
  float sum = 0;
  for (const Tap& tap : taps) sum += tap.weight;
  if (sum == 0) return {};
  for (Tap& tap : taps) tap.weight /= sum;
  return taps;
}

// How the pixels of one axis map to the input's.
struct Scaling {
  Scaling(const Call& call, int axis)
      : input(call.dim(0, axis)),
        output((*call.ints(1))[axis - 1]),
        align_corners(call.attr<bool>("align_corners")),
        half_pixel(call.attr<bool>("half_pixel_centers")) {
    const int64_t ends = align_corners && output > 1 ? 1 : 0;
    scale = static_cast<float>(input - ends) / static_cast<float>(output - ends);
  }

  float Position(float pixel) const { return half_pixel ? (pixel + 0.5f) * scale - 0.5f : pixel * scale; }
  int64_t Inside(float index) const { return std::clamp<int64_t>(SaturateToInteger(index), 0, input - 1); }

  int64_t input;
  int64_t output;
  bool align_corners;
  bool half_pixel;
  float scale;
};

Taps LinearTaps(const Scaling& scaling, float pixel) {
  const float position = scaling.Position(pixel), fraction = position - std::floor(position);
  return {{scaling.Inside(std::floor(position)), 1 - fraction}, {scaling.Inside(std::ceil(position)), fraction}};
}

float Cubic(float x, float a) {
  if (x >= 2) return 0;
  return x <= 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : ((a * x - 5 * a) * x + 8 * a) * x - 4 * a;
}

Taps CubicTaps(const Scaling& scaling, float pixel) {
  // TensorFlow looks the weights up in a table of this many steps.
  constexpr float kSteps = 1024;
  const float position = scaling.Position(pixel), whole = std::floor(position);
  const float fraction = std::rint((position - whole) * kSteps) / kSteps;
  Taps taps;
  for (const float offset : {-1.0f, 0.0f, 1.0f, 2.0f}) {
    const int64_t index = scaling.Inside(whole + offset);
    if (scaling.half_pixel && static_cast<float>(index) != whole + offset) continue;
    taps.push_back({index, Cubic(std::abs(offset - fraction), scaling.half_pixel ? -0.5f : -0.75f)});
  }
  return Normalized(std::move(taps));
}

Taps AreaTaps(const Scaling& scaling, float pixel) {
  const float begin = pixel * scaling.scale, end = (pixel + 1) * scaling.scale;
  Taps taps;
  for (int64_t index = SaturateToInteger(begin); index < SaturateToInteger(std::ceil(end)); ++index) {
    const auto edge = static_cast<float>(index);
    taps.push_back({scaling.Inside(edge), std::min(edge + 1, end) - std::max(edge, begin)});
  }
  return Normalized(std::move(taps));
}

// The size is in input `size_input`.
absl::StatusOr<Shape> ResizedShape(const Call& call, int size_input, int64_t batch) {
  ASSIGN_OR_RETURN(const Shape size, call.AsShape(size_input));
  REQUIRE(Compatible(size.rank(), 2) && size.dim(0) != 0 && size.dim(1) != 0, "its size must be two positive numbers");
  REQUIRE(call.dim(0, 1) != 0 && call.dim(0, 2) != 0, "its images %s are empty", ToString(call.shape(0)));
  return Shape{batch, size.dim(0), size.dim(1), call.dim(0, 3)};
}

absl::Status YieldResampled(
    Call& call, DType dtype, absl::FunctionRef<Taps(int axis, const Scaling&, float pixel)> taps,
    absl::FunctionRef<Tensor(Tensor)> finish = [](Tensor x) { return x; }) {
  ASSIGN_OR_RETURN(const Shape shape, ResizedShape(call, 1, call.dim(0, 0)));
  return call.Yield(dtype, shape, [&] {
    Tensor x = call.floats(0);
    for (const int axis : {2, 1}) {
      const Scaling scaling(call, axis);
      std::vector<Taps> pixels;
      for (int64_t pixel = 0; pixel < scaling.output; ++pixel)
        pixels.push_back(taps(axis, scaling, static_cast<float>(pixel)));
      x = Resample(x, axis, pixels);
    }
    return finish(x);
  });
}

template <Taps (*kTaps)(const Scaling&, float)>
absl::Status Resize(Call& call) {
  return YieldResampled(call, DType::kFloat,
                        [](int, const Scaling& scaling, float pixel) { return kTaps(scaling, pixel); });
}

// TensorFlow interpolates in 7-bit fixed point, and can be three codes from this.
absl::Status QuantizedResizeBilinear(Call& call) {
  RETURN_IF_ERROR(YieldResampled(
      call, call.dtype(0), [](int, const Scaling& scaling, float pixel) { return LinearTaps(scaling, pixel); },
      [&](Tensor x) {
        return IsFloating(call.dtype(0)) ? x : Map<float>(x, [](float code) { return std::round(code); });
      }));
  return ForwardRange(call, 2);
}

absl::Status ResizeNearest(Call& call) {
  ASSIGN_OR_RETURN(const Shape shape, ResizedShape(call, 1, call.dim(0, 0)));
  return call.Yield(call.dtype(0), shape, [&] {
    Tensor x = call.input(0);
    for (const int axis : {2, 1}) {
      const Scaling scaling(call, axis);
      Ints sources;
      for (int64_t pixel = 0; pixel < scaling.output; ++pixel) {
        const float position = (static_cast<float>(pixel) + (scaling.half_pixel ? 0.5f : 0)) * scaling.scale;
        sources.push_back(scaling.Inside(scaling.align_corners ? std::round(position) : std::floor(position)));
      }
      x = Take(x, axis, sources);
    }
    return x;
  });
}

template <int kRadius>
float Lanczos(float x) {
  const float angle = std::numbers::pi_v<float> * x;
  if (x > kRadius) return 0;
  return x <= 1e-3f ? 1 : kRadius * std::sin(angle) * std::sin(angle / kRadius) / (angle * angle);
}

float Mitchell(float x) {
  if (x >= 2) return 0;
  return x >= 1 ? ((-7.0f / 18 * x + 2) * x - 10.0f / 3) * x + 16.0f / 9 : (7.0f / 6 * x - 2) * x * x + 8.0f / 9;
}

struct SamplingKernel {
  const char* name;
  float radius;
  float (*weight)(float distance);
};

constexpr SamplingKernel kSamplingKernels[] = {
    {"lanczos1", 1, Lanczos<1>},
    {"lanczos3", 3, Lanczos<3>},
    {"lanczos5", 5, Lanczos<5>},
    {"gaussian", 1.5f, [](float x) { return x >= 1.5f ? 0 : std::exp(-2 * x * x); }},
    {"box", 1, [](float x) { return x < 0.5f ? 1 : (x == 0.5f ? 0.5f : 0); }},
    {"triangle", 1, [](float x) { return std::max(1 - x, 0.0f); }},
    {"keyscubic", 2, [](float x) { return Cubic(x, -0.5f); }},
    {"mitchellcubic", 2, Mitchell},
};

absl::Status ScaleAndTranslate(Call& call) {
  const auto name = call.attr<std::string>("kernel_type", "lanczos3");
  const auto* kernel = std::find_if(std::begin(kSamplingKernels), std::end(kSamplingKernels),
                                    [&](const SamplingKernel& candidate) { return name == candidate.name; });
  REQUIRE(kernel != std::end(kSamplingKernels), "there is no kernel_type '%s'", name);
  REQUIRE(Compatible(call.dim(2, 0), 2) && Compatible(call.dim(3, 0), 2), "it takes two scales and two shifts");
  return YieldResampled(call, DType::kFloat, [&](int axis, const Scaling& scaling, float pixel) {
    const float step = 1 / call.floats(2).floats()[axis - 1];
    const float center = (pixel + 0.5f) * step - step * call.floats(3).floats()[axis - 1];
    const float stretch = call.attr<bool>("antialias", true) ? std::max(step, 1.0f) : 1;
    if (!(center >= 0 && center <= static_cast<float>(scaling.input))) return Taps();
    Taps taps;
    const int64_t last = scaling.Inside(std::floor(center + kernel->radius * stretch - 0.5f));
    for (int64_t index = scaling.Inside(std::ceil(center - kernel->radius * stretch - 0.5f)); index <= last; ++index) {
      taps.push_back({index, kernel->weight(std::abs(static_cast<float>(index) + 0.5f - center) / stretch)});
    }
    return Normalized(std::move(taps));
  });
}

// `begin` and `end` are fractions of the axis.
std::vector<Taps> CropTaps(float begin, float end, int64_t input, int64_t output, bool nearest) {
  const auto last = static_cast<float>(input - 1);
  const float step = output > 1 ? (end - begin) * last / static_cast<float>(output - 1) : 0;
  std::vector<Taps> pixels(output);
  for (int64_t pixel = 0; pixel < output; ++pixel) {
    float position = output > 1 ? begin * last + static_cast<float>(pixel) * step : 0.5f * (begin + end) * last;
    if (!(position >= 0 && position <= last)) continue;
    if (nearest) position = std::round(position);
    const int64_t below = std::min(SaturateToInteger(position), input - 1);
    const float fraction = position - static_cast<float>(below);
    pixels[pixel] = {{below, 1 - fraction}, {std::min(below + 1, input - 1), fraction}};
  }
  return pixels;
}

// The inputs are the images, the boxes, the image of each box, and the size.
absl::Status CropAndResize(Call& call) {
  ASSIGN_OR_RETURN(const int64_t count, SameSize(call.dim(1, 0), call.dim(2, 0)));
  REQUIRE(Compatible(call.dim(1, 1), 4), "a box must have four coordinates");
  ASSIGN_OR_RETURN(const Shape shape, ResizedShape(call, 3, count));
  return call.Yield(DType::kFloat, shape, [&]() -> Result {
    const Tensor images = call.floats(0), boxes = call.floats(1);
    const bool nearest = call.attr<std::string>("method") == "nearest";
    std::vector<Tensor> crops;
    for (const int64_t image : call.input(2).ToInts()) {
      REQUIRE(image >= 0 && image < images.dim(0), "there is no image %d", image);
      const float* box = boxes.data<float>() + 4 * crops.size();
      Tensor crop = images.Rows(image, 1);
      for (const int axis : {1, 2}) {
        crop = Resample(crop, axis, CropTaps(box[axis - 1], box[axis + 1], images.dim(axis), shape.dim(axis), nearest),
                        call.attr<float>("extrapolation_value"));
      }
      crops.push_back(crop);
    }
    return JoinRows(crops);
  });
}

}  // namespace

OpTable ResizingOps() {
  return {
      {"ResizeNearestNeighbor", "T:4 index:1", ResizeNearest, QuantRole::kMovement},
      {"ResizeBilinear", "number:4 index:1", Resize<LinearTaps>},
      {"ResizeBicubic", "number:4 index:1", Resize<CubicTaps>},
      {"ResizeArea", "number:4 index:1", Resize<AreaTaps>},
      {"QuantizedResizeBilinear", "number:4 index:1 float:0 float:0", QuantizedResizeBilinear},
      {"ScaleAndTranslate", "number:4 index:1 float:1 float:1", ScaleAndTranslate},
      {"CropAndResize", "number:4 float:2 index:1 index:1", CropAndResize},
  };
}

}  // namespace quantize::ops
