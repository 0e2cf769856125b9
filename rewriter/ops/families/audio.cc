#include <bit>
#include <complex>
#include <numbers>
#include <unsupported/Eigen/FFT>

#include "rewriter/ops/arithmetic.h"
#include "rewriter/ops/gemm.h"
#include "rewriter/ops/registry.h"

namespace quantize::ops {
namespace {

using Complex = std::complex<double>;

class Fourier {
 public:
  std::vector<Complex> operator()(const std::vector<Complex>& signal) {
    // Eigen does not take this length.
    if (signal.size() == 1) return signal;
    std::vector<Complex> spectrum(signal.size());
    fft_.fwd(spectrum.data(), signal.data(), std::ssize(signal));
    return spectrum;
  }

 private:
  Eigen::FFT<double> fft_;
};

struct Wav {
  // [samples, channels]
  Tensor samples;
  int64_t sample_rate = 0;
};

int64_t LittleEndian(absl::string_view bytes, size_t offset, size_t count) {
  int64_t value = 0;
  for (size_t i = count; i-- > 0;) value = value << 8 | static_cast<uint8_t>(bytes[offset + i]);
  return value;
}

// Like TensorFlow, it takes 16-bit PCM only.
absl::StatusOr<Wav> ParseWav(absl::string_view bytes) {
  REQUIRE(bytes.size() >= 36 && bytes.substr(0, 4) == "RIFF" && bytes.substr(8, 8) == "WAVEfmt ",
          "its input is no wav file");
  const int64_t channels = LittleEndian(bytes, 22, 2);
  REQUIRE(LittleEndian(bytes, 20, 2) == 1 && LittleEndian(bytes, 34, 2) == 16 && channels > 0,
          "its input must be 16-bit PCM");
  size_t chunk = 12;
  while (chunk + 8 <= bytes.size() && bytes.substr(chunk, 4) != "data") chunk += 8 + LittleEndian(bytes, chunk + 4, 4);
  REQUIRE(chunk + 8 <= bytes.size() && chunk + 8 + LittleEndian(bytes, chunk + 4, 4) <= bytes.size(),
          "its input is cut short");
  const Dims dims = {LittleEndian(bytes, chunk + 4, 4) / 2 / channels, channels};
  const Tensor pcm = Tensor::FromBytes(DType::kInt16, dims, bytes.data() + chunk + 8);
  return Wav{Map<float>(pcm, [](float sample) { return sample / 32768; }), LittleEndian(bytes, 24, 4)};
}

absl::Status DecodeWav(Call& call) {
  const auto wanted = [&](const char* name) { return std::max(call.attr<int64_t>(name, kUnknownDim), kUnknownDim); };
  const Shape shape = {wanted("desired_samples"), wanted("desired_channels")};
  return call.YieldAll({{DType::kFloat, shape}, {DType::kInt32, Shape::Scalar()}}, [&]() -> Results {
    ASSIGN_OR_RETURN(const Wav wav, ParseWav(call.input(0).data<std::string>()[0]));
    const int64_t samples = wav.samples.dim(0), channels = wav.samples.dim(1);
    // Missing samples are silent, and missing channels repeat the last.
    Ints sources(shape.dim(1) == kUnknownDim ? channels : shape.dim(1));
    for (int64_t c = 0; c < std::ssize(sources); ++c) sources[c] = std::min(c, channels - 1);
    Tensor out(DType::kFloat, {shape.dim(0) == kUnknownDim ? samples : shape.dim(0), std::ssize(sources)});
    const Tensor kept = Take(wav.samples.Rows(0, std::min(samples, out.dim(0))), 1, sources);
    CopyElements(kept, 0, out, 0, kept.size());
    return std::vector{out, Tensor::Scalar(wav.sample_rate)};
  });
}

// From [samples, channels] to [channels, frames, bins], under a periodic Hann window.
absl::Status AudioSpectrogram(Call& call) {
  const auto window = call.attr<int64_t>("window_size"), stride = call.attr<int64_t>("stride");
  REQUIRE(window > 1 && window <= 1 << 24 && stride > 0, "window_size or stride is out of range");
  const auto length = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(window)));
  const int64_t samples = call.dim(0, 0), channels = call.dim(0, 1), bins = length / 2 + 1;
  const int64_t frames =
      samples == kUnknownDim ? kUnknownDim : (samples < window ? 0 : 1 + (samples - window) / stride);
  return call.Yield(DType::kFloat, {channels, frames, bins}, [&] {
    const Tensor x = call.floats(0);
    const bool squared = call.attr<bool>("magnitude_squared");
    std::vector<double> hann(window);
    for (int64_t i = 0; i < window; ++i) hann[i] = 0.5 - 0.5 * std::cos(2 * std::numbers::pi * i / window);
    Fourier transform;
    std::vector<Complex> frame(length);
    std::vector<float> out;
    for (int64_t line = 0; line < channels * frames; ++line) {
      const float* first = x.data<float>() + line % frames * stride * channels + line / frames;
      for (int64_t i = 0; i < window; ++i) frame[i] = first[i * channels] * hann[i];
      const std::vector<Complex> spectrum = transform(frame);
      for (int64_t bin = 0; bin < bins; ++bin) {
        const double power = spectrum[bin].real() * spectrum[bin].real() + spectrum[bin].imag() * spectrum[bin].imag();
        out.push_back(static_cast<float>(squared ? power : std::sqrt(power)));
      }
    }
    return Tensor::Vector(out);
  });
}

double Mel(double hertz) { return 1127 * std::log1p(hertz / 700); }

// [bins, bands]: overlapping triangles, evenly spaced in mels.
Result MelFilters(const Call& call, int64_t bins, int64_t bands) {
  const double low = call.attr<float>("lower_frequency_limit", 20),
               high = call.attr<float>("upper_frequency_limit", 4000);
  const double bin_width = 0.5 * static_cast<double>(*call.integer(1)) / static_cast<double>(bins - 1);
  REQUIRE(bins > 1 && bin_width > 0 && low >= 0 && high > low && high / bin_width < bins,
          "the frequencies from %g to %g Hz do not lie in its spectrogram", low, high);
  const double spacing = (Mel(high) - Mel(low)) / static_cast<double>(bands + 1);
  Tensor filters(DType::kDouble, {bins, bands});
  const int64_t first = static_cast<int64_t>(std::floor(1.5 + low / bin_width));
  for (int64_t bin = first; bin <= static_cast<int64_t>(high / bin_width); ++bin) {
    const double position = (Mel(bin * bin_width) - Mel(low)) / spacing;
    for (int64_t band = 0; band < bands; ++band) {
      filters.mutable_data<double>()[bin * bands + band] = std::max(1 - std::abs(position - 1 - band), 0.0);
    }
  }
  return filters;
}

// [bands, count]
Tensor CosineBasis(int64_t bands, int64_t count) {
  std::vector<double> basis;
  for (int64_t band = 0; band < bands; ++band) {
    for (int64_t i = 0; i < count; ++i)
      basis.push_back(std::sqrt(2.0 / bands) * std::cos(std::numbers::pi / bands * i * (band + 0.5)));
  }
  return Tensor::Of({bands, count}, basis);
}

absl::Status Mfcc(Call& call) {
  const auto bands = call.attr<int64_t>("filterbank_channel_count", 40),
             count = call.attr<int64_t>("dct_coefficient_count", 13);
  REQUIRE(count > 0 && count <= bands && bands <= 1 << 12, "it cannot take %d coefficients from %d bands", count,
          bands);
  return call.Yield(DType::kFloat, WithDim(call.shape(0), -1, count), [&]() -> Result {
    ASSIGN_OR_RETURN(const Tensor filters, MelFilters(call, call.dim(0, -1), bands));
    const Tensor energies =
        MatrixProduct(Map<double>(call.input(0), [](double power) { return std::sqrt(power); }), filters);
    const Tensor logs = Map<double>(energies, [](double energy) { return std::log(std::max(energy, 1e-12)); });
    return MatrixProduct(logs, CosineBasis(bands, count));
  });
}

// Input 1, which each row of input 0 is cut or padded to.
absl::StatusOr<int64_t> TransformLength(const Call& call) {
  ASSIGN_OR_RETURN(const Shape length, call.AsShape(1));
  REQUIRE(call.shape(0).rank() != 0 && Compatible(length.rank(), 1) && length.dim(0) != 0,
          "it takes rows and one positive length");
  return length.dim(0);
}

absl::Status RealFft(Call& call) {
  ASSIGN_OR_RETURN(const int64_t length, TransformLength(call));
  const int64_t bins = length == kUnknownDim ? kUnknownDim : length / 2 + 1;
  const DType dtype = call.type_attr("Tcomplex", DType::kComplex64);
  const Shape shape = WithDim(call.shape(0), -1, bins);
  return call.Yield(dtype, shape, [&]() -> Result {
    if (dtype != DType::kComplex64) return Unsupported("it cannot be evaluated on %s", ToString(dtype));
    const Tensor x = call.floats(0);
    Tensor out(dtype, shape.dims());
    Fourier transform;
    std::vector<Complex> signal(length);
    for (int64_t row = 0; row < out.size() / bins; ++row) {
      std::copy_n(x.data<float>() + row * x.dim(-1), std::min(length, x.dim(-1)), signal.begin());
      std::copy_n(transform(signal).begin(), bins, out.mutable_data<std::complex<float>>() + row * bins);
    }
    return out;
  });
}

absl::Status InverseRealFft(Call& call) {
  ASSIGN_OR_RETURN(const int64_t length, TransformLength(call));
  const Shape shape = WithDim(call.shape(0), -1, length);
  return call.Yield(call.type_attr("Treal", DType::kFloat), shape, [&] {
    const Tensor& x = call.input(0);
    Fourier transform;
    std::vector<Complex> conjugate(length);
    std::vector<double> out;
    for (int64_t row = 0; row < shape.num_elements() / length; ++row) {
      for (int64_t bin = 0; bin < std::min(length / 2 + 1, x.dim(-1)); ++bin) {
        const Complex value = x.data<std::complex<float>>()[row * x.dim(-1) + bin];
        conjugate[(length - bin) % length] = value;
        conjugate[bin] = std::conj(value);
      }
      for (const Complex& sample : transform(conjugate)) out.push_back(sample.real() / static_cast<double>(length));
    }
    return Tensor::Vector(out);
  });
}

template <float (*kPart)(float real, float imaginary)>
absl::Status PartOfComplex(Call& call) {
  return call.Yield(call.type_attr("Tout", DType::kFloat), call.shape(0), [&] {
    std::vector<float> parts;
    for (const auto& value : call.input(0).values<std::complex<float>>())
      parts.push_back(kPart(value.real(), value.imag()));
    return Tensor::Vector(parts);
  });
}

float RealPart(float real, float) { return real; }
float ImaginaryPart(float, float imaginary) { return imaginary; }
float Magnitude(float real, float imaginary) { return std::hypot(real, imaginary); }
float Angle(float real, float imaginary) { return std::atan2(imaginary, real); }

absl::Status MakeComplex(Call& call) {
  ASSIGN_OR_RETURN(const Shape shape, Broadcast(call.shape(0), call.shape(1)));
  const DType dtype = call.type_attr("Tout", DType::kComplex64);
  return call.Yield(dtype, shape, [&]() -> Result {
    if (dtype != DType::kComplex64) return Unsupported("it cannot be evaluated on %s", ToString(dtype));
    const auto column = [&](int i) {
      return BroadcastTo(call.floats(i), shape.dims()).Reshaped({shape.num_elements(), 1});
    };
    return Tensor::FromBytes(dtype, shape.dims(), Concat(std::array{column(0), column(1)}, 1).data<float>());
  });
}

}  // namespace

OpTable AudioOps() {
  return {
      {"DecodeWav", "string:0", DecodeWav},
      {"AudioSpectrogram", "float:2", AudioSpectrogram},
      {"Mfcc", "float:3 index:0", Mfcc},
      {"RFFT", "real index:1", RealFft},
      {"IRFFT", "complex index:1", InverseRealFft},
      {"ComplexAbs", "complex", PartOfComplex<Magnitude>},
      {"Angle", "complex", PartOfComplex<Angle>},
      {"Real", "complex", PartOfComplex<RealPart>},
      {"Imag", "complex", PartOfComplex<ImaginaryPart>},
      {"Complex", "real real", MakeComplex},
  };
}

}  // namespace quantize::ops
