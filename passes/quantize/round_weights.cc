#include "passes/quantize/round_weights.h"

#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <numeric>

#include "passes/quantize/histogram_ranges.h"

namespace quantize {
namespace {

using Matrix = Eigen::MatrixXf;
using RowMatrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Row = Eigen::Array<float, 1, Eigen::Dynamic>;

// Weights that are rounded together: some rows of some columns, and the input that each of those rows multiplies.
struct Group {
  std::vector<int64_t> rows;
  std::vector<int64_t> inputs;
  int64_t first_column;
  int64_t columns;
};

// Neighbouring pixels of one channel are the most alike, so a group takes whole windows.
std::vector<Group> FormGroups(const Layer& layer, int64_t group_size) {
  const bool is_depthwise = layer.kind == Layer::Kind::kDepthwise;
  const int64_t channels = layer.input_channels();
  const int64_t taps = is_depthwise ? layer.depth() : layer.depth() / channels;
  const int64_t columns = layer.weights.dims.back();
  const int64_t size = group_size < taps ? group_size : group_size / taps * taps;
  std::vector<Group> groups;
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      if (groups.empty() || static_cast<int64_t>(groups.back().rows.size()) == size || (is_depthwise && tap == 0)) {
        groups.push_back({.first_column = is_depthwise ? channel * columns : 0, .columns = columns});
      }
      groups.back().rows.push_back(is_depthwise ? tap : tap * channels + channel);
      groups.back().inputs.push_back(tap * channels + channel);
    }
  }
  return groups;
}

constexpr int kUnclippedBits = 7;

// Each column's grid, in steps from zero.
struct ColumnGrids {
  ColumnGrids(const std::vector<Range>& ranges, Eigen::Index columns, WeightFormat format) : step(columns) {
    for (Eigen::Index i = 0; i < columns; ++i) step[i] = format.GridOf(ranges[i % ranges.size()]).scale;
    const Grid grid = format.GridOf(ranges[0]);
    lowest = static_cast<float>(grid.min_code - grid.zero_point);
    highest = static_cast<float>(grid.max_code - grid.zero_point);
  }

  Row step;
  float lowest;
  float highest;
};

// Rounding to nearest is left to the FakeQuant node, so only its mean error needs finding, and no copy of the weights.
std::vector<float> BiasForNearest(const Layer& layer, const InputRows& inputs, const std::vector<float>& gains,
                                  WeightFormat format) {
  const Eigen::Map<const RowMatrix> weights(layer.weights.stored->data<float>(), layer.depth(),
                                            layer.output_channels());
  const Row means = Eigen::Map<const RowMatrix>(inputs.values().data(), inputs.size(), inputs.width()).colwise().mean();
  const Row step = ColumnGrids(format.FullRanges(*layer.weights.stored, weights.cols()), weights.cols(), format).step;
  const Row inverse_step = step.inverse();
  std::vector<float> bias = layer.Bias();
  for (Eigen::Index i = 0; i < weights.rows(); ++i) {
    const float mean = means[i] * (gains.empty() ? 1 : gains[i % gains.size()]);
    const auto exact = weights.row(i).array();
    Eigen::Map<Row>(bias.data(), weights.cols()) += mean * (exact - (exact * inverse_step).rint() * step);
  }
  return bias;
}

// With few bits, clipping a channel's largest weights can gain more in step size than it loses.
void ClipChannels(const Eigen::Map<const RowMatrix>& weights, WeightFormat format, std::vector<Range>& ranges) {
  const std::vector<Range> full = ranges;
  const ColumnGrids grids(full, weights.cols(), format);
  Row least = Row::Constant(weights.cols(), std::numeric_limits<float>::infinity());
  for (int percent = 100; percent >= 50; percent -= 5) {
    const float share = static_cast<float>(percent) / 100;
    const Row step = grids.step * share;
    Row error = Row::Zero(weights.cols());
    for (const auto& row : weights.rowwise()) {
      error += (row.array() - (row.array() / step).rint().min(grids.highest).max(grids.lowest) * step).abs().pow(2.4f);
    }
    for (Eigen::Index column = 0; column < weights.cols(); ++column) {
      if (!(error[column] < least[column])) continue;
      least[column] = error[column];
      ranges[column] = {full[column].min * share, full[column].max * share};
    }
  }
}

Range ClipTensor(const Tensor& weights, int bits, Range full) {
  Histogram histogram{full};
  histogram.Add(weights);
  return RangeOnGrid(LeastSquaresRange(histogram, 1 << bits), bits);
}

class Rounder {
 public:
  Rounder(const Layer& layer, const InputRows& inputs, const std::vector<float>& input_gains,
          const RoundingOptions& options)
      : weights_(layer.weights.stored->data<float>(), layer.depth(), layer.output_channels()),
        inputs_(Eigen::Map<const RowMatrix>(inputs.values().data(), inputs.size(), inputs.width())),
        result_{Tensor::Uninitialized(DType::kFloat, layer.weights.dims),
                options.format.FullRanges(*layer.weights.stored, weights_.cols())} {
    for (Eigen::Index i = 0; !input_gains.empty() && i < inputs_.cols(); ++i)
      inputs_.col(i) *= input_gains[i % input_gains.size()];
    const WeightFormat format = options.format;
    std::vector<Range>& ranges = result_.ranges;
    if (format.bits < kUnclippedBits && format.per_tensor) {
      ranges[0] = ClipTensor(*layer.weights.stored, format.bits, ranges[0]);
    } else if (format.bits < kUnclippedBits) {
      ClipChannels(weights_, format, ranges);
    }
    grids_.emplace(ranges, weights_.cols(), format);
    means_ = inputs_.colwise().mean();
    if (!options.correct_bias) return;
    inputs_.rowwise() -= means_.matrix();
    result_.bias = layer.Bias();
  }

  // The output error is e' C e for weight errors e and the inputs' covariance C = U' U. As U is triangular, going from
  // the last weight to the first, each can be aimed to cancel what those before it left in its row of U.
  void Round(Group group) {
    const auto size = static_cast<Eigen::Index>(group.rows.size());
    const Matrix upper = Factor(group);
    const Row step = grids_->step.segment(group.first_column, group.columns);
    const Row inverse_step = step.inverse();
    Eigen::Map<RowMatrix> rounded(result_.weights.mutable_data<float>(), weights_.rows(), weights_.cols());
    RowMatrix errors(size, group.columns);
    // What the finished weights ask of the next few is one matrix product, which is far quicker than row by row.
    constexpr Eigen::Index kPanel = 32;
    for (Eigen::Index end = size; end > 0; end -= kPanel) {
      const Eigen::Index first = std::max<Eigen::Index>(end - kPanel, 0);
      errors.middleRows(first, end - first).noalias() =
          upper.block(first, end, end - first, size - end) * errors.bottomRows(size - end);
      for (Eigen::Index i = end - 1; i >= first; --i) {
        const auto exact = weights_.row(group.rows[i]).segment(group.first_column, group.columns).array();
        auto chosen = rounded.row(group.rows[i]).segment(group.first_column, group.columns).array();
        errors.row(i).noalias() += upper.row(i).segment(i + 1, end - i - 1) * errors.middleRows(i + 1, end - i - 1);
        chosen = ((exact + errors.row(i).array() / upper(i, i)) * inverse_step)
                     .min(grids_->highest)
                     .max(grids_->lowest)
                     .rint() *
                 step;
        errors.row(i) = exact - chosen;
        if (result_.bias.empty()) continue;
        Eigen::Map<Row>(result_.bias.data() + group.first_column, group.columns) +=
            means_[group.inputs[i]] * errors.row(i).array();
      }
    }
  }

  FittedWeights Finish() && { return std::move(result_); }

 private:
  // Sorts the group so that the loudest inputs are rounded first, while most others can still make up for them.
  Matrix Factor(Group& group) const {
    const auto size = static_cast<Eigen::Index>(group.rows.size());
    std::vector<std::tuple<float, int64_t, int64_t>> by_energy;
    for (Eigen::Index i = 0; i < size; ++i)
      by_energy.emplace_back(inputs_.col(group.inputs[i]).squaredNorm(), group.rows[i], group.inputs[i]);
    std::sort(by_energy.begin(), by_energy.end());
    for (Eigen::Index i = 0; i < size; ++i) std::tie(std::ignore, group.rows[i], group.inputs[i]) = by_energy[i];

    const Matrix samples = inputs_(Eigen::all, group.inputs);
    Matrix covariance = Matrix::Zero(size, size);
    covariance.selfadjointView<Eigen::Lower>().rankUpdate(samples.transpose());
    // Correlations from few samples are partly chance, so they are trusted less.
    const auto doubt = static_cast<float>(size) / static_cast<float>(inputs_.rows());
    const float floor = 0.003f * covariance.diagonal().mean();
    covariance.diagonal() = covariance.diagonal().array() * (1 + doubt) + floor;
    const Eigen::LLT<Matrix> cholesky(covariance);
    if (cholesky.info() != Eigen::Success || !(floor > 0) || !std::isfinite(floor)) return Matrix::Identity(size, size);
    return cholesky.matrixU();
  }

  const Eigen::Map<const RowMatrix> weights_;
  Matrix inputs_;
  Row means_;
  FittedWeights result_;
  std::optional<ColumnGrids> grids_;
};

}  // namespace

FittedWeights RoundWeights(const Layer& layer, const InputRows& inputs, const std::vector<float>& input_gains,
                           const RoundingOptions& options) {
  if (options.group_size == 1 && options.format.bits >= kUnclippedBits && layer.kind != Layer::Kind::kDepthwise) {
    return {.bias = options.correct_bias ? BiasForNearest(layer, inputs, input_gains, options.format)
                                         : std::vector<float>()};
  }
  Rounder rounder(layer, inputs, input_gains, options);
  for (Group& group : FormGroups(layer, options.group_size)) rounder.Round(std::move(group));
  return std::move(rounder).Finish();
}

}  // namespace quantize
