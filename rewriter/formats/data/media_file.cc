#include <sndfile.h>
#include <stb_image.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "rewriter/formats/byte_source.h"
#include "rewriter/formats/data/preprocess.h"
#include "rewriter/formats/data/sample_file.h"
#include "rewriter/formats/file_tensors.h"

namespace quantize {
namespace {

namespace fs = std::filesystem;

class OneSample : public SampleFile {
 public:
  using Decode = std::function<absl::StatusOr<Tensor>()>;

  OneSample(DataInput input, Dims dims, Decode decode)
      : input_(std::move(input)), dims_(std::move(dims)), decode_(std::move(decode)) {}

  int64_t size() const override { return 1; }
  std::vector<Dims> sample_dims() const override { return {dims_}; }

  absl::StatusOr<std::vector<Tensor>> Read(int64_t /*first*/, int64_t /*count*/) const override {
    ASSIGN_OR_RETURN(const Tensor sample, decode_());
    if (sample.size() != NumElements(dims_)) return InvalidArgument("it changed while it was being read");
    ASSIGN_OR_RETURN(Tensor converted, ConvertFor(input_, sample.Reshaped(WithBatch(1, dims_))));
    return std::vector{std::move(converted)};
  }

 private:
  DataInput input_;
  Dims dims_;
  Decode decode_;
};

std::unique_ptr<SampleFile> MakeSample(const DataInput& input, Dims dims, OneSample::Decode decode) {
  return std::make_unique<OneSample>(input, std::move(dims), std::move(decode));
}

// How an input holds a picture.
struct PixelLayout {
  int channels = 3;
  bool has_channel_axis = true;
  bool is_channels_first = false;
};

PixelLayout LayoutOf(const Shape& shape) {
  const auto is_channels = [](int64_t size) { return size >= 1 && size <= 4; };
  if (shape.rank() == 3) return {.channels = 1, .has_channel_axis = false};
  if (is_channels(shape.dim(3))) return {.channels = static_cast<int>(shape.dim(3))};
  if (is_channels(shape.dim(1))) return {.channels = static_cast<int>(shape.dim(1)), .is_channels_first = true};
  return {};
}

Tensor ChannelsFirst(const Tensor& image) {
  const Tensor floats = image.CastTo(DType::kFloat);
  Tensor planes = Tensor::Uninitialized(DType::kFloat, {image.dim(3), image.dim(1) * image.dim(2)});
  for (int64_t i = 0; i < planes.size(); ++i) {
    planes.mutable_floats()[i % planes.dim(0) * planes.dim(1) + i / planes.dim(0)] = floats.floats()[i];
  }
  return planes;
}

absl::Status BadImage() {
  return InvalidArgument(
      "it is truncated, damaged, beyond the limit of %d pixels, or no JPEG, PNG or BMP; remove or replace it",
      limits::kPicturePixels);
}

// The decoder makes up zeros past the end of a file, so its reads are watched.
struct ImageStream {
  static int Read(void* self, char* into, int count) {
    auto& stream = *static_cast<ImageStream*>(self);
    const size_t read = std::fread(into, 1, count, stream.file.get());
    stream.ran_out |= read == 0 && count > 0;
    return static_cast<int>(read);
  }
  static void Skip(void* self, int count) { std::fseek(static_cast<ImageStream*>(self)->file.get(), count, SEEK_CUR); }
  static int IsAtEnd(void* self) { return std::feof(static_cast<ImageStream*>(self)->file.get()); }
  static constexpr stbi_io_callbacks kCallbacks = {Read, Skip, IsAtEnd};

  FileHandle file;
  bool ran_out = false;
};

absl::StatusOr<Tensor> DecodeImage(const fs::path& path, PixelLayout layout, const Preprocessing& preprocessing,
                                   DType dtype) {
  ImageStream stream{{std::fopen(path.c_str(), "rbe"), std::fclose}};
  if (stream.file == nullptr) return SystemError("open it");
  int width = 0, height = 0, channels_in_file = 0;
  const std::shared_ptr<void> pixels(
      stbi_load_from_callbacks(&ImageStream::kCallbacks, &stream, &width, &height, &channels_in_file, layout.channels),
      stbi_image_free);
  if (pixels == nullptr && absl::NullSafeStringView(stbi_failure_reason()) == "outofmem")
    return absl::ResourceExhaustedError("it does not fit in memory");
  if (pixels == nullptr || stream.ran_out) return BadImage();
  ASSIGN_OR_RETURN(Tensor image,
                   Preprocess(Tensor(DType::kUint8, {1, height, width, layout.channels}, pixels), preprocessing));
  if (IsInteger(dtype) && image.dtype() == DType::kFloat) {
    for (float& value : image.mutable_floats()) value = std::rint(value);
  }
  return layout.is_channels_first ? ChannelsFirst(image) : image;
}

using SoundHandle = std::shared_ptr<SNDFILE>;

// Like DecodeWav, it cuts the clip or pads it with silence, and repeats the last channel if there are too few.
absl::StatusOr<Tensor> DecodeSound(SNDFILE* sound, const SF_INFO& info, int64_t frames, int64_t channels) {
  const int64_t stored = std::min<int64_t>(frames, info.frames);
  std::vector<float> interleaved(stored * info.channels);
  if (sf_seek(sound, 0, SEEK_SET) != 0 || sf_readf_float(sound, interleaved.data(), stored) != stored) {
    return InvalidArgument("it is a damaged wav file; remove or replace it");
  }
  Tensor samples(DType::kFloat, {1, frames, channels});
  for (int64_t i = 0; i < stored * channels; ++i) {
    samples.mutable_floats()[i] =
        interleaved[i / channels * info.channels + std::min<int64_t>(i % channels, info.channels - 1)];
  }
  return samples;
}

absl::StatusOr<SoundHandle> OpenSound(const fs::path& path, SF_INFO& info) {
  SNDFILE* sound = sf_open(path.c_str(), SFM_READ, &info);
  if (sound == nullptr) return InvalidArgument("it is no wav file, or a damaged one; remove or replace it");
  return SoundHandle(sound, sf_close);
}

}  // namespace

OpenedFile OpenImage(const fs::path& path, const DataInput& input, const Preprocessing& preprocessing) {
  if (!IsInteger(input.type.dtype) && preprocessing.mean.empty() && preprocessing.scale.empty()) {
    return InvalidArgument(
        "say how pixels, which run from 0 to 255, become input '%s': as (pixel - mean) * scale, for "
        "example --mean 127.5 --scale 0.00784314 for -1 to 1, or --scale 1 to leave them",
        input.name);
  }
  RETURN_IF_ERROR(OpenFile(path).status());
  int width = 0, height = 0, channels_in_file = 0;
  if (stbi_info(path.c_str(), &width, &height, &channels_in_file) == 0) return BadImage();
  if (int64_t{width} * height > limits::kPicturePixels) {
    return InvalidArgument("it has %dx%d pixels, beyond the limit of %d; shrink or remove it", height, width,
                           limits::kPicturePixels);
  }
  const PixelLayout layout = LayoutOf(input.type.shape);
  ASSIGN_OR_RETURN(Dims dims, PreprocessedDims({height, width, layout.channels}, preprocessing));
  const Dims picture = dims;
  if (layout.is_channels_first) dims = {dims[2], dims[0], dims[1]};
  if (!layout.has_channel_axis) dims.pop_back();
  if (!TakesSample(input, dims)) {
    return InvalidArgument("the picture is %d high and %d wide, but %s; state --resize or --crop", picture[0],
                           picture[1], Describe(input));
  }
  return MakeSample(input, dims, [=] { return DecodeImage(path, layout, preprocessing, input.type.dtype); });
}

OpenedFile OpenWav(const fs::path& path, const DataInput& input, const Preprocessing& preprocessing) {
  RETURN_IF_ERROR(OpenFile(path).status());
  SF_INFO header{};
  RETURN_IF_ERROR(OpenSound(path, header).status());
  const Shape& shape = input.type.shape;
  const int64_t frames = shape.dim(1) == kUnknownDim ? header.frames : shape.dim(1);
  const int64_t channels = shape.dim(2) != kUnknownDim ? shape.dim(2) : shape.rank() == 3 ? header.channels : 1;
  const Dims dims = shape.rank() == 3 ? Dims{frames, channels} : Dims{frames};
  // A size that no clip has tells of features, such as [?,49,10], or of an input without a batch axis.
  const bool holds_sound = channels <= std::max(header.channels, 2) && frames > 1;
  if (!holds_sound || !IsFloating(input.type.dtype) || !TakesSample(input, dims)) {
    return InvalidArgument(
        "a wav file gives float[1,samples] or float[1,samples,channels], but %s; give .npy data, or "
        "choose another input with --inputs",
        Describe(input));
  }
  RETURN_IF_ERROR(CheckedByteSize(DType::kFloat, {frames, std::max<int64_t>(channels, header.channels)}).status());
  return MakeSample(input, dims, [=]() -> absl::StatusOr<Tensor> {
    SF_INFO info{};
    ASSIGN_OR_RETURN(const SoundHandle sound, OpenSound(path, info));
    ASSIGN_OR_RETURN(const Tensor samples, DecodeSound(sound.get(), info, frames, channels));
    return Preprocess(samples, preprocessing);
  });
}

OpenedFile OpenEncoded(const fs::path& path, const DataInput& input) {
  const Dims dims(std::max(input.type.shape.rank() - 1, 0), 1);
  if (!TakesSample(input, dims)) return InvalidArgument("a file gives one string, but %s", Describe(input));
  return MakeSample(input, dims, [path]() -> absl::StatusOr<Tensor> {
    ASSIGN_OR_RETURN(const std::unique_ptr<ByteSource> file, OpenFile(path));
    ASSIGN_OR_RETURN(std::string bytes, file->Read(0, file->size()));
    return Tensor::Scalar(std::move(bytes));
  });
}

}  // namespace quantize
