#include "passes/targets/tflite/integer_steps.h"

#include <algorithm>
#include <cmath>

#include "passes/lower/integer_weights.h"
#include "passes/quantize/table_function.h"
#include "passes/quantize/tflite_forms.h"
#include "passes/targets/tflite/layer_operator.h"

namespace quantize::tflite {
namespace {

using Kind = Computation::Kind;

constexpr int kLargestWeight = 127;
// XNNPACK refuses a result whose step is 256 times finer than that of the sums behind it, and the plain kernels abort
// on far finer ones. That befalls tensors that were always zero in calibration; a wider step loses nothing there.
constexpr double kMostRefinement = 128;

int NearestCode(double value, const Grid& grid) {
  return static_cast<int>(std::clamp(std::round(value / grid.scale) + grid.zero_point, 0.0, 255.0));
}

Grid GridOfRange(Range range) { return NudgedGrid(range.min, range.max); }

// Where a computation ends: clamp(core * gain), on a grid.
struct Destination {
  // The same codes, before they are multiplied by the gain.
  Destination BeforeGain() const {
    const auto low = static_cast<float>(clamp.min / gain), high = static_cast<float>(clamp.max / gain);
    return {value,
            {static_cast<float>(grid.scale / std::abs(gain)), gain > 0 ? grid.zero_point : 255 - grid.zero_point},
            {std::min(low, high), std::max(low, high)}};
  }

  Destination NoFinerThan(double sum_step) const {
    Destination wider = *this;
    if (grid.scale * kMostRefinement >= sum_step) return wider;
    wider.grid.scale = static_cast<float>(sum_step / kMostRefinement);
    wider.clamp = clamp.ClampedTo({grid.low(), grid.high()});
    return wider;
  }

  // Does as much of the clamp as an operator can.
  Activation activation() const {
    if (clamp.min == 0) return clamp.max == 6 ? Activation::RELU6 : Activation::RELU;
    return clamp == Range{-1, 1} ? Activation::RELU_N1_TO_1 : Activation::NONE;
  }

  // Gives the shape.
  Value value;
  Grid grid;
  Range clamp = Range::Unbounded();
  double gain = 1;
};

Destination DestinationOf(const Node& quantizer, Range clamp = Range::Unbounded(), double gain = 1) {
  const Grid own = GridsOf(quantizer)->front();
  const Range all = Range::Unbounded();
  const Range limits = {own.min_code > 0 ? own.low() : all.min, own.max_code < 255 ? own.high() : all.max};
  return {quantizer.output(), FullGridOf(quantizer), clamp.ClampedTo(limits), gain};
}

// Brings the weights of each channel within -127..127 with a positive scale. Returns whether any lost precision.
bool MakeSymmetric(IntegerWeights& weights) {
  const size_t columns = weights.scales.size();
  std::vector<int> peaks(columns);
  for (size_t row = 0; row < weights.steps.size(); row += columns) {
    for (size_t i = 0; i < columns; ++i) peaks[i] = std::max(peaks[i], std::abs(weights.steps[row + i]));
  }
  for (size_t column = 0; column < columns; ++column) {
    const double factor = std::copysign(std::max(1.0, peaks[column] / double{kLargestWeight}), weights.scales[column]);
    if (factor != 1) weights.Rescale(column, factor);
  }
  return weights.requantized || *std::max_element(peaks.begin(), peaks.end()) > kLargestWeight;
}

class StepWriter {
 public:
  StepWriter(Translation& out, const Node& quantizer) : out_(out), quantizer_(quantizer) {}

  absl::StatusOr<TensorId> Compute(const Computation& computation) {
    const Destination to = DestinationOf(quantizer_, computation.clamp, computation.gain);
    const Node& core = *computation.core.node;
    TensorIds operands;
    for (const Value operand : computation.operands) operands.push_back(out_.Held(operand));
    switch (computation.kind) {
      case Kind::kLayer:
        return WeightedLayer(*LayerEndingAt(computation.core), operands[0], to);
      case Kind::kAffine:
        return Affine(*MatchChannelAffine(computation.core), operands[0], to);
      case Kind::kAdd:
        return Arithmetic(Op::ADD, operands[0], operands[1], to);
      case Kind::kMul:
        return Arithmetic(Op::MUL, operands[0], operands[1], to);
      case Kind::kMean:
        return Mean(operands[0], out_.Int32(core.input(1)), core.attr<bool>("keep_dims"), to);
      case Kind::kAveragePool:
        return AveragePool(core, operands[0], to);
      case Kind::kConcat:
        return Concat(core, operands, to);
      default:
        return Table(*RecognizeTable(computation), operands[0]);
    }
  }

  // From reals or from codes.
  TensorId Rescale(TensorId x, const Destination& to) {
    if (to.gain != 1) return Arithmetic(Op::MUL, x, Factor(to.gain), {to.value, to.grid, to.clamp});
    return Clamp(Requantize(x, to.grid), to.clamp);
  }

 private:
  Grid GridOf(TensorId codes) { return *out_.spec(codes).grid; }
  TensorSpec Result(const Destination& to) { return out_.Like(to.value, to.grid); }

  TensorId Requantize(TensorId x, const Grid& grid) {
    if (out_.spec(x).grid == grid) return x;
    return out_.Apply(Op::QUANTIZE, {x}, {DType::kInt8, out_.spec(x).extent, grid});
  }

  // Any number lies exactly on a grid of its own.
  TensorId Factor(double value) {
    return CodeConstant(out_, static_cast<float>(value), {static_cast<float>(std::abs(value) / kLargestWeight), 128});
  }

  TensorId Clamp(TensorId x, Range clamp, Activation done = Activation::NONE) {
    const Grid grid = GridOf(x);
    if (done == Activation::NONE && NearestCode(clamp.min, grid) > 0) {
      x = out_.Compute(Op::MAXIMUM, {x, CodeConstant(out_, clamp.min, grid)});
    }
    if ((done == Activation::NONE || done == Activation::RELU) && NearestCode(clamp.max, grid) < 255) {
      x = out_.Compute(Op::MINIMUM, {x, CodeConstant(out_, clamp.max, grid)});
    }
    return x;
  }

  // For an operator that cannot scale its result. The multiplication that follows changes the scale and no code.
  TensorId WithGain(const Destination& to, absl::FunctionRef<TensorId(const Destination&)> write) {
    if (to.gain == 1) return write(to);
    const TensorId core = write(to.BeforeGain());
    return out_.Apply(Op::MUL, {core, Factor(to.gain)},
                      Result(to.NoFinerThan(GridOf(core).scale * std::abs(to.gain) / kLargestWeight)),
                      out_.ArithmeticOptions(Op::MUL));
  }

  TensorId Arithmetic(Op op, TensorId a, TensorId b, const Destination& destination) {
    const double first = GridOf(a).scale, second = GridOf(b).scale;
    return WithGain(destination, [&](const Destination& wanted) {
      const Destination to = wanted.NoFinerThan(op == Op::MUL ? first * second : std::max(first, second));
      const TensorId result = out_.Apply(op, {a, b}, Result(to), out_.ArithmeticOptions(op, to.activation()));
      return Clamp(result, to.clamp, to.activation());
    });
  }

  // An operator with no fused activation, whose result may lie on any grid.
  TensorId Unfused(Op op, const TensorIds& inputs, Options options, double sum_step, const Destination& destination) {
    return WithGain(destination, [&](const Destination& wanted) {
      const Destination to = wanted.NoFinerThan(sum_step);
      return Clamp(out_.Apply(op, inputs, Result(to), options), to.clamp);
    });
  }

  TensorId Mean(TensorId x, TensorId axes, bool keep_dims, const Destination& to) {
    return Unfused(Op::MEAN, {x, axes}, lite::CreateReducerOptions(out_.file(), keep_dims), GridOf(x).scale, to);
  }

  TensorId Product(const LayerOperator& layer, TensorId x, IntegerWeights weights, std::vector<float> bias,
                   const Destination& destination) {
    for (double& scale : weights.scales) scale *= destination.gain;
    for (float& element : bias) element = static_cast<float>(element * destination.gain);
    const float input_scale = GridOf(x).scale;
    const IntegerBias steps = FitAccumulator(weights, bias, input_scale, INT32_MAX);
    const TensorId filter = layer.Arrange(out_, out_.Constant(weights.Stored(DType::kInt8)));
    const TensorId offsets = out_.Constant(Tensor::Vector(steps.steps));
    out_.spec(filter).channel_axis = layer.kind == Layer::Kind::kDepthwise ? 3 : 0;
    std::vector<float>& sum_steps = out_.spec(offsets).channel_scales;
    for (const double scale : weights.scales) {
      out_.spec(filter).channel_scales.push_back(static_cast<float>(scale));
      sum_steps.push_back(std::max(input_scale * static_cast<float>(scale), std::numeric_limits<float>::min()));
    }
    const Destination to = destination.NoFinerThan(*std::max_element(sum_steps.begin(), sum_steps.end()));
    const TensorId result =
        out_.Apply(layer.op(), {x, filter, offsets}, Result(to), layer.OptionsWith(out_, to.activation()));
    return Clamp(result, to.clamp, to.activation());
  }

  absl::StatusOr<TensorId> WeightedLayer(const Layer& layer, TensorId x, const Destination& to) {
    ASSIGN_OR_RETURN(const LayerOperator form, LayerOperator::For(*layer.node));
    ASSIGN_OR_RETURN(IntegerWeights weights, ToIntegers(layer.weights, layer.output_channels()));
    if (MakeSymmetric(weights)) {
      out_.Remark(*layer.node,
                  "its learned weights are not symmetric, as TensorFlow Lite's must be, so they were rounded again");
    }
    return Product(form, form.PadInput(out_, x), std::move(weights), layer.Bias(), to);
  }

  TensorId Affine(const ChannelAffine& affine, TensorId x, const Destination& to) {
    IntegerWeights weights{{1, 1, std::ssize(affine.scale), 1}};
    for (const float scale : affine.scale) {
      // A channel that is multiplied by nothing still needs fine steps for its offset.
      constexpr float kLeastScale = 1e-12f;
      const bool vanishes = std::abs(scale) < kLeastScale;
      weights.steps.push_back(static_cast<int16_t>(vanishes ? 0 : std::copysign(kLargestWeight, scale)));
      weights.scales.push_back((vanishes ? kLeastScale : std::abs(scale)) / double{kLargestWeight});
    }
    return Product({Layer::Kind::kDepthwise}, x, std::move(weights), affine.offset, to);
  }

  absl::StatusOr<TensorId> AveragePool(const Node& pool, TensorId x, const Destination& to) {
    ASSIGN_OR_RETURN(Window window, ParseWindow(pool));
    if (IsPaddedPool(pool)) {
      return Rescale(out_.Apply(Op::AVERAGE_POOL_2D, {x}, out_.Like(to.value, GridOf(x)), PoolOptions(out_, window)),
                     to);
    }
    window.padding = Padding::kValid;
    const Shape& shape = pool.input(0).shape();
    const auto [height, width] = window.size;
    if (height == shape.dim(1) && width == shape.dim(2)) return Mean(x, out_.Indices({1, 2}), true, to);
    const int64_t channels = shape.dim(3);
    IntegerWeights ones{{height, width, channels, 1},
                        std::vector<int16_t>(height * width * channels, 1),
                        std::vector<double>(channels, 1 / static_cast<double>(height * width))};
    return Product({Layer::Kind::kDepthwise, window}, x, std::move(ones), std::vector<float>(channels), to);
  }

  absl::StatusOr<TensorId> Concat(const Node& concat, TensorIds parts, const Destination& to) {
    ASSIGN_OR_RETURN(const int axis, ConstantAxis(concat.inputs().back()));
    const bool agree =
        std::all_of(parts.begin(), parts.end(), [&](TensorId part) { return GridOf(part) == GridOf(parts[0]); });
    const Grid grid = agree ? GridOf(parts[0]) : to.BeforeGain().grid;
    for (TensorId& part : parts) part = Requantize(part, grid);
    return Rescale(out_.Apply(Op::CONCATENATION, parts, out_.Like(to.value, grid),
                              lite::CreateConcatenationOptions(out_.file(), axis)),
                   to);
  }

  TensorId Squash(Op op, TensorId x) {
    return out_.Apply(
        op, {x},
        {DType::kInt8, out_.spec(x).extent, GridOfRange(op == Op::TANH ? kTfliteTanhRange : kTfliteSigmoidRange)});
  }

  TensorId ExpandedHardSwish(TensorId x, Destination to) {
    const TensorId gate = Arithmetic(Op::ADD, x, Factor(3), {to.value, GridOfRange({0, 6}), {0, 6}});
    to.gain /= 6;
    return Arithmetic(Op::MUL, x, gate, to);
  }

  TensorId Table(const TableFunction& function, TensorId x) {
    using enum TableFunction::Kind;
    const Destination to = DestinationOf(quantizer_, function.clamp, function.gain);
    const auto apply = [&](Op op, Options options = {}) { return Unfused(op, {x}, options, GridOf(x).scale, to); };
    switch (function.kind) {
      case kLinear:
        return function.offset == 0 ? Rescale(x, to)
                                    : Arithmetic(Op::ADD, x, Factor(function.offset / function.gain), to);
      case kSwish:
        return Arithmetic(Op::MUL, x, Squash(Op::LOGISTIC, x), to);
      case kHardSwish:
        return out_.options().expand_hard_swish ? ExpandedHardSwish(x, to) : apply(Op::HARD_SWISH);
      case kLeakyRelu:
        return apply(Op::LEAKY_RELU, lite::CreateLeakyReluOptions(out_.file(), function.slope));
      case kElu:
        return apply(Op::ELU);
      case kGelu:
      case kTanhGelu:
        return apply(Op::GELU, lite::CreateGeluOptions(out_.file(), function.kind == kTanhGelu));
      default:
        break;
    }
    const TensorId squashed = Squash(function.kind == kTanh ? Op::TANH : Op::LOGISTIC, x);
    if (to.gain == 1 && GridOf(squashed) != to.grid) {
      out_.Remark(quantizer_, "TensorFlow Lite fixes the grid of a sigmoid or tanh, so the result is rounded twice");
    }
    return Rescale(squashed, to);
  }

  Translation& out_;
  const Node& quantizer_;
};

}  // namespace

absl::StatusOr<TensorId> ComputeCodes(Translation& out, const Node& quantizer, const Computation& computation) {
  StepWriter writer(out, quantizer);
  if (computation.kind != Kind::kSelection) return writer.Compute(computation);
  return writer.Rescale(out.Held(computation.core), DestinationOf(quantizer, computation.clamp, computation.gain));
}

TensorId RoundToCodes(Translation& out, const Node& quantizer) {
  return StepWriter(out, quantizer).Rescale(out.Held(quantizer.input(0)), DestinationOf(quantizer));
}

TensorId IntegerSoftmax(Translation& out, const Node& softmax) {
  return out.Apply(Op::SOFTMAX, {out.Held(softmax.input(0))},
                   out.Like(softmax.output(), GridOfRange(kTfliteSigmoidRange)),
                   lite::CreateSoftmaxOptions(out.file(), 1));
}

absl::Status LookUpEmbedding(Translation& out, const Node& gather, const Weights& table) {
  ASSIGN_OR_RETURN(IntegerWeights weights, ToIntegers(table, table.dims[1]));
  if (MakeSymmetric(weights)) out.Remark(gather, "its learned table is not symmetric, so it was rounded again");
  const TensorId rows =
      out.Apply(Op::GATHER, {out.Constant(weights.Stored(DType::kInt8)), out.Int32(gather.input(1))},
                {DType::kInt8, out.Like(gather.output()).extent}, lite::CreateGatherOptions(out.file()));
  const TensorId scales = out.Constant(Tensor::Vector(weights.scales).CastTo(DType::kFloat));
  return out.Emit(gather, Op::MUL, {out.Cast(rows, DType::kFloat), scales}, out.ArithmeticOptions(Op::MUL));
}

TensorId CodeConstant(Translation& out, float value, const Grid& grid) {
  const TensorId code = out.Constant(Tensor::Scalar(static_cast<int8_t>(NearestCode(value, grid) - 128)));
  out.spec(code).grid = grid;
  return code;
}

Grid FullGridOf(const Node& quantizer) {
  const Grid own = GridsOf(quantizer)->front();
  return {own.scale, own.zero_point};
}

}  // namespace quantize::tflite
