#include "quant_kernels/layer.h"

#include "tests/quant_kernels/fixture.h"

namespace quantize::kernels {
namespace {

struct Geometry {
  bool depthwise;
  ImageShape input;
  Window window;
  int64_t channels;
};

// A random layer with its data, and the formula of layer.h in plain loops.
class LayerTest : public KernelTest {
 protected:
  Geometry RandomGeometry(bool depthwise) {
    Geometry g = {depthwise};
    const auto axis = [&](int64_t& size) {
      const WindowAxis window = {Between(1, depthwise ? 6 : 3), Between(0, 1) ? 1 : Between(2, 3),
                                 Between(0, 3) ? 1 : 2, Between(0, 1) * Between(0, 3), Between(0, 1) * Between(0, 3)};
      size = std::max<int64_t>(Between(1, depthwise ? 17 : 9), window.extent() - window.pad_before - window.pad_after);
      return window;
    };
    g.window = {axis(g.input.height), axis(g.input.width)};
    g.input.batch = Between(1, 2);
    g.input.channels = depthwise ? Between(1, 85) : Between(1, 9);
    g.channels = depthwise ? g.input.channels * (Between(0, 4) ? 1 : 2) : Between(1, 85);
    return g;
  }

  void Prepare(const Geometry& g) {
    geometry_ = g;
    output_ = g.window.OutputShape(g.input, g.channels);
    taps_ = g.window.rows.size * g.window.columns.size * (g.depthwise ? 1 : g.input.channels);
    spec_ = {.filter_height = g.window.rows.size,
             .filter_width = g.window.columns.size,
             .input_channels = g.input.channels,
             .output_channels = g.channels,
             .row_stride = g.window.rows.stride,
             .column_stride = g.window.columns.stride,
             .row_dilation = g.window.rows.dilation,
             .column_dilation = g.window.columns.dilation};
  }

  // Calls term(input index, weight index) over the window of output element `index`.
  template <class Term>
  void ForEachTap(int64_t index, const Term& term) const {
    const auto& [depthwise, in, window, channels] = geometry_;
    const int64_t c = index % channels, pixel = index / channels;
    const int64_t image = pixel / output_.width / output_.height;
    const int64_t depth = depthwise ? 1 : in.channels;
    const int64_t first = depthwise ? c / (channels / in.channels) : 0;
    for (int64_t tap = 0; tap < taps_ / depth; ++tap) {
      const int64_t y = pixel / output_.width % output_.height * window.rows.stride - window.rows.pad_before +
                        tap / window.columns.size * window.rows.dilation;
      const int64_t x = pixel % output_.width * window.columns.stride - window.columns.pad_before +
                        tap % window.columns.size * window.columns.dilation;
      if (y < 0 || y >= in.height || x < 0 || x >= in.width) continue;
      for (int64_t k = 0; k < depth; ++k) {
        term(((image * in.height + y) * in.width + x) * in.channels + first + k, (tap * depth + k) * channels + c);
      }
    }
  }

  template <class In, class Out>
  void ExpectLayer(const std::vector<In>& input, const std::vector<Out>& residual, LayerCall call,
                   const std::vector<Out>& expected) {
    const Fenced fenced_input(input);
    const Fenced fenced_residual(residual);
    call.input_shape = geometry_.input;
    call.window = geometry_.window;
    call.input = fenced_input.data();
    call.residual = residual.empty() ? nullptr : fenced_residual.data();
    ExpectEverywhere(expected, [&](Context& context, Out* output) {
      WeightStore store;
      call.output = output;
      (geometry_.depthwise ? PackDepthwise : PackConvolution)(context.kernels(), spec_, store)->Run(context, call);
    });
  }

  // Gives the layer random weights and extra scales, and returns its values before the residual.
  std::vector<float> RandomIntegerLayer(LayerCall& call) {
    input_ = RandomCodes(geometry_.input.elements());
    spec_.weights = weights_ = RandomCodes(taps_ * output_.channels);
    spec_.weight_zero_point = std::array{128, 128, 128, 0, 255, Between(0, 255)}[Between(0, 5)];
    spec_.input_zero_point = Between(0, 255);
    spec_.bias = bias_ = Random<int32_t>(output_.channels, -9000, 9000);
    // Few significant bits make many ties; a huge scale overflows int32.
    spec_.scale = scale_ =
        Random<float>(output_.channels, Between(0, 2) ? 0 : -4, 4, Between(0, 9) ? 0x1p-11f : 0x1p20f);
    const int extra = Between(0, 5);
    const bool by_pixel = extra == 0, by_channel = extra == 1 && geometry_.depthwise;
    extra_scale_ = Random<float>(std::max(output_.pixels(), output_.batch * output_.channels), 1, 9, 0.3f);
    if (by_pixel) call.pixel_scale = extra_scale_.data();
    if (by_channel) call.channel_scale = extra_scale_.data();

    std::vector<float> values(output_.elements());
    for (int64_t i = 0; i < output_.elements(); ++i) {
      const int64_t c = i % output_.channels, image = i / (output_.elements() / output_.batch);
      int32_t sum = bias_[c];
      ForEachTap(i, [&](int64_t x, int64_t w) {
        sum += (input_[x] - spec_.input_zero_point) * (weights_[w] - spec_.weight_zero_point);
      });
      const float more = by_pixel     ? extra_scale_[i / output_.channels]
                         : by_channel ? extra_scale_[image * output_.channels + c]
                                      : 1;
      values[i] = static_cast<float>(sum) * (more * scale_[c]);
    }
    return values;
  }

  void CheckCodes(const Geometry& g) {
    Prepare(g);
    LayerCall call = {.output_pixel_stride = g.channels + (Between(0, 3) ? 0 : 5)};
    const std::vector<float> values = RandomIntegerLayer(call);
    spec_.codes = Between(0, 1) ? CodeRange{} : CodeRange{Between(0, 255), Between(0, 40), Between(200, 255)};
    spec_.residual_scale = {Between(0, 255), static_cast<float>(Between(1, 1 << 15)) * 0x1p-15f};
    if (Between(0, 3) == 0) std::copy_n(RandomCodes(256).begin(), 256, spec_.table.emplace().begin());
    const std::vector<uint8_t> residual = RandomCodes(Between(0, 2) ? 0 : output_.elements());
    std::vector<uint8_t> expected((output_.pixels() - 1) * call.output_pixel_stride + g.channels);
    for (int64_t i = 0; i < output_.elements(); ++i) {
      const int skip = residual.empty() ? 0 : residual[i] - spec_.residual_scale.zero_point;
      const uint8_t code = Code(values[i] + static_cast<float>(skip) * spec_.residual_scale.scale, *spec_.codes);
      expected[i / g.channels * call.output_pixel_stride + i % g.channels] = spec_.table ? (*spec_.table)[code] : code;
    }
    ExpectLayer(input_, residual, call, expected);
  }

  void CheckFloatResult(const Geometry& g) {
    Prepare(g);
    LayerCall call;
    std::vector<float> expected = RandomIntegerLayer(call);
    const std::vector<float> offset = Random<float>(g.channels, -99, 99, 0.1f);
    spec_.offset = offset;
    spec_.clamp = {-50, 60};
    for (size_t i = 0; i < expected.size(); ++i)
      expected[i] = std::clamp(expected[i] + offset[i % g.channels], -50.f, 60.f);
    ExpectLayer(input_, {}, call, expected);
  }

  void CheckFloatLayer(const Geometry& g) {
    Prepare(g);
    const std::vector<float> input = Random<float>(g.input.elements(), -99, 99, 0.01f);
    const std::vector<float> weights = Random<float>(taps_ * g.channels, -99, 99, 0.01f);
    const std::vector<float> bias = Random<float>(g.channels, -99, 99, 0.01f);
    const std::vector<float> residual = Random<float>(Between(0, 1) * output_.elements(), -99, 99, 0.01f);
    spec_.float_weights = weights;
    spec_.offset = bias;
    spec_.clamp = {-1, 2};
    std::vector<float> expected(output_.elements());
    for (int64_t i = 0; i < output_.elements(); ++i) {
      float sum = bias[i % g.channels];
      ForEachTap(i, [&](int64_t x, int64_t w) { sum = std::fma(input[x], weights[w], sum); });
      expected[i] = std::clamp(sum + (residual.empty() ? 0 : residual[i]), -1.0f, 2.0f);
    }
    ExpectLayer(input, residual, {}, expected);
  }

  // Shapes that take several bands, chunks and threads; random small ones; 3x3 depthwise; every count of dense rows.
  std::vector<Geometry> Geometries(int random_count) {
    const WindowAxis same = {3, 1, 1, 1, 1}, halving = {3, 2, 1, 0, 1};
    std::vector<Geometry> all = {{false, {1, 45, 46, 3}, {halving, halving}, 32},
                                 {false, {2, 23, 21, 16}, {}, 24},
                                 {false, {1, 3, 3, 100}, {same, same}, 128},
                                 {true, {2, 9, 75, 64}, {same, same}, 64},
                                 {true, {1, 12, 90, 48}, {halving, halving}, 48}};
    for (int i = 0; i < random_count; ++i) all.push_back(RandomGeometry(i % 2 == 0));
    for (int i = 0; i < random_count / 2; ++i) {
      Geometry& g = all.emplace_back(RandomGeometry(true));
      for (WindowAxis* axis : {&g.window.rows, &g.window.columns})
        *axis = {3, 1 + i % 2, 1, Between(1, 3), Between(1, 3)};
    }
    for (int64_t rows = 1; rows < 34; ++rows) all.push_back({false, {rows, 1, 1, 4}, {}, 112});
    // Overlapped tiles of every width.
    for (int i = 0; i < random_count / 3; ++i) {
      all.push_back({false, {Between(6, 60), 1, 1, Between(9, 20)}, {}, Between(1, 70)});
    }
    // Winograd's method, and strides that rule it out.
    all.push_back({false, {1, 3, 79, 32}, {same, same}, 32});
    all.push_back({false, {1, 4, 5, 32}, {same, halving}, 32});
    all.push_back({false, {1, 4, 5, 32}, {halving, same}, 32});
    for (int i = 0; i < random_count / 20; ++i) {
      const auto axis = [&] { return WindowAxis{3, 1, 1, Between(0, 2), Between(0, 2)}; };
      all.push_back(
          {false, {1 + i % 2, Between(3, 5), Between(3, 5), 32 + i % 3 / 2 * 16}, {axis(), axis()}, Between(32, 49)});
    }
    return all;
  }

 private:
  Geometry geometry_;
  ImageShape output_;
  int64_t taps_;
  LayerSpec spec_;
  std::vector<uint8_t> input_, weights_;
  std::vector<int32_t> bias_;
  std::vector<float> scale_, extra_scale_;
};

TEST_F(LayerTest, CodesFollowTheFormula) {
  for (const Geometry& geometry : Geometries(300)) ASSERT_NO_FATAL_FAILURE(CheckCodes(geometry));
}

// Four times the sum fits int32 with 912 channels, and not with 928.
TEST_F(LayerTest, TheLargestSumsAreExact) {
  for (const int64_t depth : {912, 928}) {
    const std::vector<uint8_t> input(9 * depth, 255), weights(9 * depth * 32, 255);
    const std::vector<float> scale(32, 1);
    const LayerSpec spec = {.filter_height = 3,
                            .filter_width = 3,
                            .input_channels = depth,
                            .output_channels = 32,
                            .weights = weights,
                            .weight_zero_point = 0,
                            .scale = scale};
    ExpectEverywhere(std::vector(32, static_cast<float>(9 * depth * 255 * 255)), [&](Context& context, float* output) {
      WeightStore store;
      PackConvolution(context.kernels(), spec, store)
          ->Run(context, {{1, 3, 3, depth}, {{3}, {3}}, input.data(), output});
    });
  }
}

// Sums on both sides of zero and of 2^23, with scales that do and do not saturate them or overflow.
TEST_F(LayerTest, PlainCodesHoldForSumsOfAnySize) {
  const std::vector<uint8_t> input = {0, 1, 2, 255}, weights = {255};
  for (const int32_t bias : {-(1 << 30), -(1 << 24), -200, (1 << 23) - 200, 3 << 23, 20 << 23, 1 << 30}) {
    for (const float scale : {0.0f, 1e-40f, 7e-6f, 2.9e-5f, 3.1e-5f, 0.3f, 50.0f, 300.0f, -0.3f}) {
      std::vector<uint8_t> expected;
      expected.reserve(input.size());
      for (const int code : input) expected.push_back(Code(static_cast<float>(bias + code * 127) * scale, {}));
      const LayerSpec spec = {.weights = weights, .bias = {&bias, 1}, .scale = {&scale, 1}, .codes = CodeRange{}};
      ExpectEverywhere(expected, [&](Context& context, uint8_t* output) {
        WeightStore store;
        PackConvolution(context.kernels(), spec, store)->Run(context, {{4, 1, 1, 1}, {}, input.data(), output});
      });
    }
  }
}

TEST_F(LayerTest, FloatResultsFollowTheFormula) {
  for (const Geometry& geometry : Geometries(60)) ASSERT_NO_FATAL_FAILURE(CheckFloatResult(geometry));
}

TEST_F(LayerTest, FloatLayersFollowTheFormula) {
  for (const Geometry& geometry : Geometries(60)) ASSERT_NO_FATAL_FAILURE(CheckFloatLayer(geometry));
}

}  // namespace
}  // namespace quantize::kernels
