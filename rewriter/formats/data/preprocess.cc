#include "rewriter/formats/data/preprocess.h"

#include <algorithm>
#include <cmath>

#include "rewriter/formats/data/sample_file.h"
#include "rewriter/formats/file_tensors.h"

namespace quantize {
namespace {

Dims ResizedDims(Dims sample, const Preprocessing& preprocessing) {
  if (!preprocessing.resize) return sample;
  const auto [height, width] = *preprocessing.resize;
  if (width != 0) return {height, width, sample[2]};
  const double ratio = static_cast<double>(height) / static_cast<double>(std::min(sample[0], sample[1]));
  return {std::llround(sample[0] * ratio), std::llround(sample[1] * ratio), sample[2]};
}

// The two source pixels that a resized one lies between.
struct Between {
  int64_t low;
  int64_t high;
  float weight_of_high;
};

// For the `kept` pixels in the middle of an axis resized `from` one length `to` another, with half-pixel centres.
std::vector<Between> SampleAxis(int64_t from, int64_t to, int64_t kept) {
  std::vector<Between> pixels;
  const double step = static_cast<double>(from) / static_cast<double>(to);
  for (int64_t i = (to - kept) / 2; std::ssize(pixels) < kept; ++i) {
    const double at = std::clamp((static_cast<double>(i) + 0.5) * step - 0.5, 0.0, static_cast<double>(from - 1));
    const auto low = static_cast<int64_t>(at);
    pixels.push_back({low, std::min(low + 1, from - 1), static_cast<float>(at - static_cast<double>(low))});
  }
  return pixels;
}

template <class Pixel>
Tensor ResizeAndCrop(const Tensor& images, const Dims& resized, const Dims& cropped) {
  const std::vector<Between> rows = SampleAxis(images.dim(1), resized[0], cropped[0]);
  const std::vector<Between> columns = SampleAxis(images.dim(2), resized[1], cropped[1]);
  const int64_t width = images.dim(2);
  const int64_t channels = images.dim(3);
  const auto mix = [](float low, float high, float weight) { return low + (high - low) * weight; };
  Tensor result = Tensor::Uninitialized(DType::kFloat, WithBatch(images.dim(0), cropped));
  float* out = result.mutable_data<float>();
  for (int64_t image = 0; image < images.dim(0); ++image) {
    const Pixel* pixels = images.Rows(image, 1).data<Pixel>();
    const auto along = [&](int64_t row, const Between& x, int64_t c) {
      return mix(pixels[(row * width + x.low) * channels + c], pixels[(row * width + x.high) * channels + c],
                 x.weight_of_high);
    };
    for (const Between& y : rows) {
      for (const Between& x : columns) {
        for (int64_t c = 0; c < channels; ++c) *out++ = mix(along(y.low, x, c), along(y.high, x, c), y.weight_of_high);
      }
    }
  }
  return result;
}

Tensor Normalize(const Tensor& batch, int64_t channels, const Preprocessing& preprocessing) {
  const auto of_channel = [](const std::vector<float>& values, int64_t channel, float fallback) {
    return values.empty() ? fallback : values[channel % values.size()];
  };
  Tensor result = Tensor::Uninitialized(DType::kFloat, batch.dims());
  for (int64_t c = 0; c < channels; ++c) {
    const float mean = of_channel(preprocessing.mean, c, 0);
    const float scale = of_channel(preprocessing.scale, c, 1);
    const int64_t source = preprocessing.bgr && channels >= 3 && c < 3 ? 2 - c : c;
    for (int64_t pixel = 0; pixel < batch.size(); pixel += channels) {
      result.mutable_data<float>()[pixel + c] = (batch.data<float>()[pixel + source] - mean) * scale;
    }
  }
  return result;
}

}  // namespace

bool IsStated(const Preprocessing& preprocessing) {
  return preprocessing.resize || preprocessing.crop || preprocessing.bgr || !preprocessing.mean.empty() ||
         !preprocessing.scale.empty();
}

absl::StatusOr<Dims> PreprocessedDims(const Dims& sample, const Preprocessing& preprocessing) {
  const int64_t channels = sample.empty() ? 1 : sample.back();
  for (const size_t count : {preprocessing.mean.size(), preprocessing.scale.size()}) {
    if (count > 1 && count != channels) {
      return InvalidArgument("--mean and --scale take 1 or %d values for these samples, not %d", channels, count);
    }
  }
  if (!preprocessing.resize && !preprocessing.crop) return sample;
  if (sample.size() != 3 || NumElements(sample) <= 0) {
    return InvalidArgument("--resize and --crop need samples of height, width and channels, not %s", ToString(sample));
  }
  const Dims resized = ResizedDims(sample, preprocessing);
  Dims cropped = resized;
  if (const auto& crop = preprocessing.crop)
    cropped = {crop->height, crop->width == 0 ? crop->height : crop->width, channels};
  if (std::min(cropped[0], cropped[1]) <= 0) return InvalidArgument("--resize and --crop take positive sizes");
  if (cropped[0] > resized[0] || cropped[1] > resized[1]) {
    return InvalidArgument("a picture of %dx%d is too small to crop %dx%d from; enlarge it with --resize", resized[0],
                           resized[1], cropped[0], cropped[1]);
  }
  RETURN_IF_ERROR(CheckedByteSize(DType::kFloat, cropped).status());
  return cropped;
}

absl::StatusOr<Tensor> Preprocess(const Tensor& batch, const Preprocessing& preprocessing) {
  if (!IsStated(preprocessing)) return batch;
  const Dims sample(batch.dims().begin() + 1, batch.dims().end());
  ASSIGN_OR_RETURN(const Dims cropped, PreprocessedDims(sample, preprocessing));
  const int64_t channels = sample.empty() ? 1 : sample.back();
  if (!preprocessing.resize && !preprocessing.crop)
    return Normalize(batch.CastTo(DType::kFloat), channels, preprocessing);
  const Dims resized = ResizedDims(sample, preprocessing);
  // A photograph is far larger than what is sampled from it, so it is not converted whole.
  return Normalize(batch.dtype() == DType::kUint8 ? ResizeAndCrop<uint8_t>(batch, resized, cropped)
                                                  : ResizeAndCrop<float>(batch.CastTo(DType::kFloat), resized, cropped),
                   channels, preprocessing);
}

}  // namespace quantize
