#include "rewriter/ops/arithmetic.h"
#include "rewriter/ops/registry.h"
#include "rewriter/ops/sweep.h"

namespace quantize::ops {
namespace {

// (x - mean) * scale / sqrt(variance + epsilon) + offset, with vectors of one value for each channel.
Tensor Normalize(const Tensor& x, Layout layout, const Tensor& scale, const Tensor& offset, const Tensor& mean,
                 const Tensor& variance, float epsilon) {
  const auto spread = [&](const Tensor& vector) { return AlongChannels(vector, layout, x.rank()); };
  const Tensor factor =
      Combine<float>(variance, scale, [=](float v, float s) { return 1 / std::sqrt(v + epsilon) * s; });
  return Add(Multiply(Subtract(x, spread(mean)), spread(factor)), spread(offset));
}

// The size that the channel axis of x and the given vector inputs share.
absl::StatusOr<int64_t> ChannelCount(const Call& call, int axis, int last_vector) {
  int64_t channels = call.dim(0, axis);
  for (int i = 1; i <= last_vector; ++i) {
    REQUIRE(Compatible(call.shape(i).rank(), 1) && Compatible(channels, call.dim(i, 0)),
            "input %d has shape %s, which does not fit the channels of %s", i, ToString(call.shape(i)),
            ToString(call.shape(0)));
    channels = std::max(channels, call.dim(i, 0));
  }
  return channels;
}

// The result, the statistics to keep (with the unbiased variance), and those that were used.
std::vector<Tensor> NormalizeByBatch(const Call& call, Layout layout, float epsilon, float weight) {
  const Tensor x = call.floats(0);
  const int64_t channels = call.dim(1, 0);
  const Dims kept = WithDim(Dims(x.rank(), 1), layout == Layout::kNchw ? 1 : -1, channels).dims();
  const Tensor mean = MeanTo(x, kept).Reshaped({channels});
  const Tensor centered = Subtract(x, mean.Reshaped(kept));
  const Tensor variance = MeanTo(Multiply(centered, centered), kept).Reshaped({channels});
  const float count = static_cast<float>(x.size()) / static_cast<float>(channels);
  const Tensor unbiased = Multiply(variance, Tensor::Scalar(count / std::max(count - 1, 1.0f)));
  const auto blend = [&](const Tensor& fresh, int old) {
    if (weight == 1) return fresh;
    return Combine<float>(fresh, call.input(old), [=](float a, float b) { return weight * a + (1 - weight) * b; });
  };
  return {Normalize(x, layout, call.floats(1), call.floats(2), mean, variance, epsilon), blend(mean, 3),
          blend(unbiased, 4), mean, variance};
}

absl::Status FusedBatchNorm(Call& call) {
  ASSIGN_OR_RETURN(const Layout layout, ParseLayout(call.node()));
  const bool training = call.attr<bool>("is_training", true);
  const auto epsilon = call.attr<float>("epsilon", 1e-4f);
  const auto weight = call.attr<float>("exponential_avg_factor", 1);
  const int rank = call.attr<std::string>("data_format").size() == 5 ? 5 : 4;
  ASSIGN_OR_RETURN(const Shape x, SameShape(call.shape(0), Shape::OfRank(rank)));
  const int axis = layout == Layout::kNchw ? 1 : -1;
  ASSIGN_OR_RETURN(const int64_t channels, ChannelCount(call, axis, training && weight == 1 ? 2 : 4));
  std::vector<TensorType> types(5, {call.type_attr("U", call.dtype(1)), {channels}});
  types[0] = {call.dtype(0), WithDim(x, axis, channels)};
  RETURN_IF_ERROR(call.YieldAll(types, [&]() -> std::vector<Tensor> {
    if (training) return NormalizeByBatch(call, layout, epsilon, weight);
    const Tensor mean = call.floats(3), variance = call.floats(4);
    return {Normalize(call.floats(0), layout, call.floats(1), call.floats(2), mean, variance, epsilon), mean, variance,
            mean, variance};
  }));
  if (!call.node().Is("FusedBatchNormV3")) return absl::OkStatus();
  return call.Yield(types[1].dtype, Shape(), [] { return Tensor::Scalar(0.0f); });
}

// The inputs are x, the mean, the variance, the offset and the scale.
absl::Status BatchNormWithGlobalNormalization(Call& call) {
  ASSIGN_OR_RETURN(const int64_t channels, ChannelCount(call, -1, 4));
  return call.Yield(call.dtype(0), WithDim(call.shape(0), -1, channels), [&] {
    const Tensor scale = call.attr<bool>("scale_after_normalization") ? call.floats(4) : Tensor::Scalar(1.0f);
    return Normalize(call.floats(0), Layout::kNhwc, scale, call.floats(3), call.floats(1), call.floats(2),
                     call.attr<float>("variance_epsilon"));
  });
}

absl::Status LocalResponseNormalization(Call& call) {
  const auto radius = call.attr<int64_t>("depth_radius", 5);
  const auto bias = call.attr<float>("bias", 1), alpha = call.attr<float>("alpha", 1),
             beta = call.attr<float>("beta", 0.5f);
  REQUIRE(radius >= 0, "depth_radius is negative");
  return call.Yield(call.dtype(0), call.shape(0), [&] {
    const Tensor x = call.floats(0);
    const int64_t channels = x.dim(-1);
    Tensor out = Tensor::Uninitialized(DType::kFloat, x.dims());
    for (int64_t i = 0; i < x.size(); ++i) {
      const int64_t c = i % channels;
      float sum = 0;
      for (int64_t j = i - std::min(radius, c); j <= i + std::min(radius, channels - 1 - c); ++j) {
        sum += x.floats()[j] * x.floats()[j];
      }
      out.mutable_floats()[i] = x.floats()[i] * std::pow(bias + alpha * sum, -beta);
    }
    return out;
  });
}

}  // namespace

OpTable NormalizationOps() {
  return {
      {"FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", "real float:1 float:1 float float", FusedBatchNorm},
      {"BatchNormWithGlobalNormalization", "real:4 real:1 real:1 real:1 real:1", BatchNormWithGlobalNormalization},
      {"LRN", "real:4", LocalResponseNormalization},
  };
}

}  // namespace quantize::ops
