// Each rounding adds noise at the graph's outputs: its step squared, times how much the outputs depend on what it
// rounds. Every such term is a product of sums and maxima of powers of the gains, so the total is convex in their
// logarithms. Each round moves a gain towards where the terms that grow with it balance those that shrink.

#include "passes/quantize/balance_channels.h"

#include <Eigen/Core>
#include <ranges>

namespace quantize {
namespace {

using Channels = Eigen::ArrayXd;

Channels FromFloats(const std::vector<float>& values) {
  return Eigen::Map<const Eigen::ArrayXf>(values.data(), static_cast<Eigen::Index>(values.size())).cast<double>();
}

// How much of a maximum each element accounts for. Those near it get a share too, or they would take turns at the top.
Channels SharesOfMaximum(const Channels& values) {
  const double largest = values.maxCoeff();
  if (!(largest > 0)) return Channels::Zero(values.size());
  const Channels weights = (values.max(0) / largest).square().square().square();
  return weights / weights.sum();
}

// A layer with its taps merged.
struct LayerModel {
  const Layer* layer;
  // The strand of each channel; -1 for one that has none.
  std::vector<int> inputs, outputs;
  // [output, input], or [output, 1] for a depthwise layer, whose `inputs` has an entry for each output.
  Eigen::ArrayXXf magnitudes;
  // Of each input channel, summed over the taps.
  Channels energy;
  // Of the graph's outputs to each output channel.
  Channels sensitivity;
  // The range of the rounded result, if the bias is added after a rounding of its own.
  double result_width = 0;

  bool is_depthwise() const { return layer->kind == Layer::Kind::kDepthwise; }
};

class Balancer {
 public:
  Balancer(const Placement& placement, const ChannelLinks& links, const ActivationRanges& ranges)
      : links_(links),
        gains_(Channels::Ones(links.strand_count())),
        sensitivity_(Channels::Zero(links.strand_count())),
        squared_steps_(sensitivity_) {
    absl::flat_hash_map<const Node*, double> result_widths;
    for (const Site& site : placement.sites) {
      const auto range = ranges.find(site.value.name());
      if (range == ranges.end()) continue;
      ranges_[site.value] = &range->second;
      const double width = range->second.whole.max - range->second.whole.min;
      for (const int strand : links.StrandsOf(site.value)) squared_steps_[strand] += Step(width) * Step(width);
      if (site.producer.kind == Computation::Kind::kLayer) result_widths[site.producer.nodes.front()] = width;
    }
    for (const Layer& layer : std::views::reverse(placement.layers)) {
      if (links.StrandsOf(layer.output()).empty()) continue;
      LayerModel& model = layers_.emplace_back(ModelOf(layer));
      if (!model.is_depthwise()) model.result_width = result_widths[layer.node];
    }
  }

  void Improve(const std::vector<Range>& limits, double weight_noise) {
    rise_ = squared_steps_ * sensitivity_ / gains_.square();
    fall_ = Channels::Zero(gains_.size());
    for (const LayerModel& model : layers_) {
      WeighWeights(model, weight_noise);
      if (model.result_width > 0) WeighBias(model);
    }
    for (Eigen::Index i = 0; i < gains_.size(); ++i) {
      if (!(rise_[i] + fall_[i] > 0) || !std::isfinite(rise_[i] + fall_[i])) continue;
      // A share of a maximum goes with the eighth power, and a layer's two sides move at once.
      const double move = std::clamp(std::pow(rise_[i] / fall_[i], 1.0 / 16), 0.5, 2.0);
      gains_[i] = std::clamp<double>(gains_[i] * move, limits[i].min, limits[i].max);
    }
  }

  std::vector<float> gains() const { return {gains_.begin(), gains_.end()}; }

 private:
  static double Step(double width) { return width / 255; }

  static Channels Gather(const Channels& by_strand, const std::vector<int>& strands, double otherwise) {
    Channels values(strands.size());
    for (Eigen::Index i = 0; i < values.size(); ++i) values[i] = strands[i] < 0 ? otherwise : by_strand[strands[i]];
    return values;
  }

  static void Scatter(const Channels& values, const std::vector<int>& strands, Channels& by_strand) {
    for (Eigen::Index i = 0; i < values.size(); ++i) {
      if (strands[i] >= 0) by_strand[strands[i]] += values[i];
    }
  }

  // A channel's root mean square is about a sixth of its range.
  double InputEnergy(const ActivationRange* range, int64_t channel) const {
    if (range == nullptr) return 1;
    const Range own = range->channels.empty() ? range->whole : range->channels[channel % range->channels.size()];
    const double level = std::max<double>(own.max - own.min, Step(range->whole.max - range->whole.min)) / 6;
    return level * level;
  }

  const ActivationRange* RangeOf(Value value) const {
    while (value && !ranges_.contains(value)) value = SelectedFrom(*value.node);
    return value ? ranges_.at(value) : nullptr;
  }

  // Readers come first, so that the sensitivity of the layer's result is complete and can be handed back to its input.
  LayerModel ModelOf(const Layer& layer) {
    LayerModel model{.layer = &layer, .outputs = links_.StrandsOf(layer.output())};
    const int64_t columns = layer.output_channels();
    const int64_t inputs = model.is_depthwise() ? 1 : layer.input_channels(), taps = layer.depth() / inputs;
    const std::vector<int>& strands = links_.StrandsOf(layer.input());
    const ActivationRange* range = RangeOf(layer.input());
    model.energy.resize(model.is_depthwise() ? columns : inputs);
    for (int64_t i = 0; i < model.energy.size(); ++i) {
      const int64_t channel = layer.InputChannelOf(i, i);
      model.inputs.push_back(strands.empty() ? -1 : strands[channel]);
      model.energy[i] = InputEnergy(range, channel);
    }
    model.magnitudes = Eigen::ArrayXXf::Zero(columns, inputs);
    Eigen::ArrayXXf squares = model.magnitudes;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const Eigen::Map<const Eigen::ArrayXXf> weights(layer.weights.stored->data<float>() + tap * inputs * columns,
                                                      columns, inputs);
      model.magnitudes = model.magnitudes.max(weights.abs());
      squares += weights.square();
    }
    const Eigen::MatrixXd transfer = squares.cast<double>();
    model.sensitivity = Gather(sensitivity_, model.outputs, 0);
    if (!(model.sensitivity.sum() > 0)) {
      // Where no strand leads on, noise counts by its share of the layer's result.
      const double signal =
          model.is_depthwise() ? transfer.col(0).dot(model.energy.matrix()) : (transfer * model.energy.matrix()).sum();
      model.sensitivity.setConstant(signal > 0 ? 1 / signal : 0);
    }
    // A rectifier passes about half of the noise.
    model.sensitivity *= 0.5;
    Scatter(model.is_depthwise() ? Channels(transfer.col(0).array() * model.sensitivity)
                                 : Channels(transfer.transpose() * model.sensitivity.matrix()),
            model.inputs, sensitivity_);
    model.energy *= static_cast<double>(taps);
    return model;
  }

  void WeighWeights(const LayerModel& model, double weight_noise) {
    const Channels in = Gather(gains_, model.inputs, 1), out = Gather(gains_, model.outputs, 1);
    Channels by_input = model.energy * in.square(), by_output = model.sensitivity / out.square();
    Channels input_peaks, output_peaks;
    if (model.is_depthwise()) {
      by_input = by_output *= by_input;
      input_peaks = output_peaks = model.magnitudes.col(0).cast<double>() * out / in;
    } else {
      const double energy = by_input.sum();
      by_input *= by_output.sum();
      by_output *= energy;
      const Eigen::ArrayXf stretch = out.cast<float>();
      Eigen::ArrayXf peaks = Eigen::ArrayXf::Zero(out.size());
      input_peaks.resize(in.size());
      for (Eigen::Index i = 0; i < in.size(); ++i) {
        const auto weights = model.magnitudes.col(i) * stretch * static_cast<float>(1 / in[i]);
        input_peaks[i] = weights.maxCoeff();
        peaks = peaks.max(weights);
      }
      output_peaks = peaks.cast<double>();
    }
    const double step = Step(2 * output_peaks.maxCoeff()), power = weight_noise * step * step;
    const double noise = power * by_output.sum();
    Scatter(power * by_output, model.outputs, rise_);
    Scatter(noise * SharesOfMaximum(output_peaks), model.outputs, fall_);
    Scatter(power * by_input, model.inputs, fall_);
    Scatter(noise * SharesOfMaximum(input_peaks), model.inputs, rise_);
  }

  // The sum is rounded before its bias is added, to a range that is wider than the result's by the spread of the bias.
  void WeighBias(const LayerModel& model) {
    const Channels out = Gather(gains_, model.outputs, 1), bias = FromFloats(model.layer->Bias()) * out;
    const double above = std::max(bias.maxCoeff(), 0.0), below = std::max(-bias.minCoeff(), 0.0);
    const double width = model.result_width + above + below;
    const Channels noise = Step(width) * Step(width) * model.sensitivity / out.square();
    Scatter(noise, model.outputs, rise_);
    Scatter(noise.sum() / width * (above * SharesOfMaximum(bias) + below * SharesOfMaximum(-bias)), model.outputs,
            fall_);
  }

  const ChannelLinks& links_;
  absl::flat_hash_map<Value, const ActivationRange*> ranges_;
  std::vector<LayerModel> layers_;
  // All by strand. The last two hold the noise that a higher gain would lessen, and that a lower one would.
  Channels gains_, sensitivity_, squared_steps_, rise_, fall_;
};

}  // namespace

std::vector<float> BalanceChannels(const Placement& placement, const ChannelLinks& links,
                                   const ActivationRanges& ranges, const std::vector<Range>& limits,
                                   double weight_noise) {
  constexpr int kRounds = 32;
  Balancer balancer(placement, links, ranges);
  for (int round = 0; round < kRounds; ++round) balancer.Improve(limits, weight_noise);
  return balancer.gains();
}

}  // namespace quantize
