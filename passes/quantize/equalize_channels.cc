#include "passes/quantize/equalize_channels.h"

#include <algorithm>
#include <cmath>

#include "absl/container/flat_hash_set.h"
#include "passes/pass.h"
#include "passes/quantize/balance_channels.h"
#include "passes/quantize/channel_links.h"

namespace quantize {
namespace {

// How far each channel could grow and still fit the whole range. A channel that calibration hardly saw active may
// be louder elsewhere, so the gain is capped, and one that it never saw is left alone.
std::vector<float> Headroom(const ActivationRange& range) {
  constexpr float kMostGain = 16;
  std::vector<float> gains;
  for (const Range channel : range.channels) {
    float gain = channel.max > channel.min ? kMostGain : 1;
    if (channel.max > 0) gain = std::min(gain, range.whole.max / channel.max);
    if (channel.min < 0) gain = std::min(gain, range.whole.min / channel.min);
    gains.push_back(std::max(gain, 1.0f));
  }
  return gains;
}

// The noise at a layer's output from rounding its input and its weights, if the input's channels grow by `gains`.
// Stretching a channel shrinks its weights, which then drown in the step that the largest weight sets.
double OutputNoise(const Layer& layer, const ActivationRange& range, const std::vector<float>& gains,
                   double weight_noise) {
  // A sample of the output channels will do.
  const int64_t most_columns = std::clamp<int64_t>(8192 / layer.depth(), 4, 32);
  // A channel's root mean square is about this share of its range.
  constexpr double kTypicalLevel = 1.0 / 6;
  const int64_t columns = layer.output_channels();
  const int64_t stride = (columns + most_columns - 1) / most_columns;
  const double input_step = (range.whole.max - range.whole.min) / 255.0;
  double noise = 0;
  for (int64_t column = 0; column < columns; column += stride) {
    double weight_energy = 0, input_energy = 0, peak = 0;
    for (int64_t row = 0; row < layer.depth(); ++row) {
      const size_t channel = layer.InputChannelOf(row, column) % gains.size();
      const double weight = layer.weights.stored->floats()[row * columns + column] / gains[channel];
      const double level = kTypicalLevel * (range.channels[channel].max - range.channels[channel].min) * gains[channel];
      weight_energy += weight * weight;
      input_energy += level * level;
      peak = std::max(peak, std::abs(weight));
    }
    noise += input_step * input_step * weight_energy + weight_noise * std::pow(peak / 127, 2) * input_energy;
  }
  return noise * static_cast<double>(stride);
}

// The headroom raised to the power that leaves the least noise in the layers that read the site.
std::vector<float> BestGains(const ActivationRange& range, const std::vector<const Layer*>& readers,
                             double weight_noise) {
  const std::vector<float> headroom = Headroom(range);
  std::vector<float> best;
  double least = 0;
  for (const float power : {1.0f, 0.75f, 0.5f, 0.25f, 0.0f}) {
    std::vector<float> gains;
    for (const float gain : headroom) gains.push_back(std::pow(gain, power));
    double noise = 0;
    for (const Layer* layer : readers) noise += OutputNoise(*layer, range, gains, weight_noise);
    if (!best.empty() && noise >= least) break;
    std::tie(best, least) = std::pair(std::move(gains), noise);
  }
  return best;
}

// The range that a site's channels may grow to fill.
Range RoomOf(const Site& site, Range whole) {
  // After a swish, every channel reaches the same small minimum. A few more codes below zero let the quiet ones grow.
  constexpr float kShortSide = 0.125f;
  if (site.is_from_float()) return whole.min < 0 ? whole.Union({-kShortSide * whole.max, 0}) : whole;
  // A Relu6 cuts a stretched channel where it cut the plain one, so the channel must stay below that.
  const std::vector<const Node*>& nodes = site.producer.nodes;
  const bool hides_clamp = site.producer.kind == Computation::Kind::kTable &&
                           std::any_of(nodes.begin(), nodes.end(), [](const Node* node) { return node->Is("Relu6"); });
  return whole.ClampedTo(hides_clamp ? Range{} : site.producer.clamp);
}

// Shrinking a channel that a clamp cuts would move the cut.
bool MayBeCut(const Site& site, const ActivationRange& range, size_t channel) {
  if (site.is_from_float() || site.producer.clamp.max == Range::Unbounded().max) return false;
  return range.channels.empty() || range.channels[channel].max >= std::min(range.whole.max, site.producer.clamp.max);
}

class Equalizer {
 public:
  Equalizer(const Graph& graph, const Placement& placement, const ActivationRanges& ranges, WeightFormat format)
      : placement_(placement), links_(graph, placement, /*ends_in_float=*/format.per_tensor) {
    // Compensated rounding takes away most of the noise of the weights.
    const double weight_noise = 0.3 * std::pow(4, 8 - format.bits);
    const std::vector<Range> limits = Limits(ranges, format, weight_noise);
    if (format.per_tensor) {
      gains_ = BalanceChannels(placement, links_, ranges, limits, weight_noise);
    } else {
      for (const Range limit : limits) gains_.push_back(limit.max);
    }
  }

  // Empty if all are 1.
  std::vector<float> GainsOf(Value value) const {
    std::vector<float> gains;
    for (const int strand : links_.StrandsOf(value)) gains.push_back(gains_[strand]);
    if (std::all_of(gains.begin(), gains.end(), [](float gain) { return gain == 1; })) gains.clear();
    return gains;
  }

  bool EndsInFloat(const Layer& layer) const { return links_.EndsInFloat(layer.output()); }

 private:
  // The gains that all sites on a strand allow.
  std::vector<Range> Limits(const ActivationRanges& ranges, WeightFormat format, double weight_noise) const {
    constexpr float kWidest = 256;
    std::vector<Range> limits(links_.strand_count(), format.per_tensor ? Range{1 / kWidest, kWidest} : Range{1, 0});
    auto readers = LayersBySite();
    for (const Site& site : placement_.sites) {
      const std::vector<int>& strands = links_.StrandsOf(site.value);
      const auto found = ranges.find(site.value.name());
      ActivationRange range = found != ranges.end() ? found->second : ActivationRange();
      if (range.channels.size() != strands.size()) range.channels.clear();
      std::vector<float> allowed(strands.size(), 1);
      if (!range.channels.empty()) {
        const ActivationRange room{RoomOf(site, range.whole), range.channels};
        allowed = format.per_tensor ? Headroom(room) : BestGains(room, readers[site.value], weight_noise);
        // A float source needs a Mul of its own, which costs a MobileNet a tenth of its time in TensorFlow Lite.
        constexpr float kLeastGainWorthAMul = 1.2f;
        if (site.is_from_float() && std::ranges::max(allowed) < kLeastGainWorthAMul) std::ranges::fill(allowed, 1);
      }
      for (size_t i = 0; i < strands.size(); ++i) {
        Range& limit = limits[strands[i]];
        limit.max = limit.max == 0 ? allowed[i] : std::min(limit.max, allowed[i]);
        if (found == ranges.end() || MayBeCut(site, range, i)) limit.min = 1;
      }
    }
    for (int strand = 0; strand < links_.strand_count(); ++strand) {
      if (links_.is_fixed(strand) || limits[strand].max == 0) limits[strand] = {1, 1};
    }
    return limits;
  }

  // A depthwise layer has a weight step for each input channel, so any gain is free there.
  absl::flat_hash_map<Value, std::vector<const Layer*>> LayersBySite() const {
    absl::flat_hash_set<Value> sites;
    for (const Site& site : placement_.sites) sites.insert(site.value);
    absl::flat_hash_map<Value, std::vector<const Layer*>> readers;
    for (const Layer& layer : placement_.layers) {
      Value source = layer.input();
      while (source && !sites.contains(source)) source = SelectedFrom(*source.node);
      if (layer.kind != Layer::Kind::kDepthwise) readers[source].push_back(&layer);
    }
    return readers;
  }

  const Placement& placement_;
  const ChannelLinks links_;
  std::vector<float> gains_;
};

Tensor RescaledWeights(const Layer& layer, std::vector<float> input_gains, std::vector<float> output_gains) {
  const int64_t columns = layer.output_channels();
  input_gains.resize(layer.input_channels(), 1);
  output_gains.resize(columns, 1);
  std::vector<float> factors = output_gains;
  const bool is_depthwise = layer.kind == Layer::Kind::kDepthwise;
  for (int64_t column = 0; is_depthwise && column < columns; ++column)
    factors[column] /= input_gains[layer.InputChannelOf(0, column)];
  Tensor weights = Tensor::Uninitialized(DType::kFloat, layer.weights.dims);
  for (int64_t row = 0; row < layer.depth(); ++row) {
    const float shrink = is_depthwise ? 1 : 1 / input_gains[layer.InputChannelOf(row, 0)];
    const float* from = layer.weights.stored->data<float>() + row * columns;
    std::transform(from, from + columns, factors.begin(), weights.mutable_data<float>() + row * columns,
                   [shrink](float weight, float factor) { return weight * (factor * shrink); });
  }
  return weights;
}

Tensor RescaledBias(const Layer& layer, const std::vector<float>& output_gains) {
  std::vector<float> bias = layer.Bias();
  std::transform(bias.begin(), bias.end(), output_gains.begin(), bias.begin(), std::multiplies<>());
  return Tensor::Vector(bias);
}

void ScaleBack(Patch& patch, Value result, std::vector<float> gains) {
  for (float& gain : gains) gain = 1 / gain;
  patch.Replace(result, patch.Float("Mul", {result, patch.Const("channel_scales", Tensor::Vector(gains))}));
}

}  // namespace

absl::StatusOr<InputGains> EqualizeChannels(Graph& graph, const Placement& placement, ActivationRanges& ranges,
                                            WeightFormat format) {
  const Equalizer equalizer(graph, placement, ranges, format);
  InputGains input_gains;
  absl::flat_hash_map<std::pair<Value, Layer::Kind>, Value> rescaled_weights;
  for (const Layer& layer : placement.layers) {
    const std::vector<float> in = equalizer.GainsOf(layer.input()), out = equalizer.GainsOf(layer.output());
    if (in.empty() && out.empty()) continue;
    if (!in.empty()) input_gains[layer.node->name()] = in;
    Value& rescaled = rescaled_weights[{layer.node->input(1), layer.kind}];
    Patch patch(*layer.node);
    patch.SetInput(*layer.node, 1, rescaled ? rescaled : patch.Const("weights", RescaledWeights(layer, in, out)));
    if (layer.bias_add != nullptr && !out.empty())
      patch.SetInput(*layer.bias_add, 1, patch.Const("bias", RescaledBias(layer, out)));
    if (!out.empty() && equalizer.EndsInFloat(layer)) ScaleBack(patch, layer.output(), out);
    RETURN_IF_ERROR(ApplyPatch(graph, std::move(patch)));
    rescaled = layer.node->input(1);
  }
  for (const Site& site : placement.sites) {
    const std::vector<float> gains = equalizer.GainsOf(site.value);
    if (!site.is_from_float() || gains.empty()) continue;
    Patch patch(*site.value.node);
    const Value stretched = patch.Float("Mul", {site.value, patch.Const("channel_gains", Tensor::Vector(gains))});
    for (const Use& use : site.integer_uses) patch.SetInput(*use.reader, use.index, stretched);
    RETURN_IF_ERROR(ApplyPatch(graph, std::move(patch)));
    const ActivationRange& plain = ranges[site.value.name()];
    Range& whole = ranges[stretched.name()].whole = plain.whole;
    for (size_t i = 0; i < plain.channels.size(); ++i)
      whole.min = std::min(whole.min, plain.channels[i].min * gains[i]);
  }
  return input_gains;
}

}  // namespace quantize
