#include <limits>

#include "rewriter/ops/arithmetic.h"
#include "rewriter/ops/codes.h"
#include "rewriter/ops/grid.h"
#include "rewriter/ops/registry.h"

namespace quantize {
namespace ops {
namespace {

struct FakeQuantRanges {
  // `low` and `high` are null for the op that has its range in attributes.
  static absl::StatusOr<FakeQuantRanges> Read(const Node& node, const Tensor* low, const Tensor* high) {
    FakeQuantRanges ranges;
    ranges.lows = low != nullptr ? low->ToFloats() : std::vector{node.attr<float>("min", -6)};
    ranges.highs = high != nullptr ? high->ToFloats() : std::vector{node.attr<float>("max", 6)};
    const auto bits = node.attr<int64_t>("num_bits", 8);
    REQUIRE(bits >= 2 && bits <= 16, "num_bits is %d, but must be from 2 to 16", bits);
    REQUIRE(ranges.lows.size() == ranges.highs.size(), "its lower and upper bounds differ in number");
    for (size_t i = 0; i < ranges.lows.size(); ++i) {
      ranges.grids.push_back(
          NudgedGrid(ranges.lows[i], ranges.highs[i], static_cast<int>(bits), node.attr<bool>("narrow_range")));
    }
    return ranges;
  }

  std::vector<float> lows;
  std::vector<float> highs;
  std::vector<Grid> grids;
};

// For magnitudes below 2^22. Unlike std::floor, it vectorizes on every instruction set.
float SmallFloor(float x) {
  const float nearest = x + 0x1.8p23f - 0x1.8p23f;
  return nearest > x ? nearest - 1 : nearest;
}

// TensorFlow 2's formula, which multiplies by an inverse scale in two of its ops and divides in the third.
Tensor Snap(const Tensor& x, const FakeQuantRanges& ranges, bool divides) {
  // The parameters are repeated along a line of whole pixels, which is long enough to vectorize.
  const int64_t channels = std::ssize(ranges.grids);
  const int64_t line = channels * (1 + 256 / channels);
  std::vector<float> lows, highs, zeros, scales, multipliers, divisors;
  for (int64_t i = 0; i < line; ++i) {
    const int64_t c = i % channels;
    const Grid& grid = ranges.grids[c];
    const bool is_empty = grid.scale == 0;
    lows.push_back(grid.low());
    highs.push_back(grid.high());
    zeros.push_back(static_cast<float>(grid.zero_point - grid.min_code));
    scales.push_back(grid.scale);
    multipliers.push_back(divides || is_empty
                              ? 1
                              : static_cast<float>(grid.max_code - grid.min_code) / (ranges.highs[c] - ranges.lows[c]));
    divisors.push_back(divides && !is_empty ? grid.scale : 1);
  }
  Tensor out = Tensor::Uninitialized(DType::kFloat, x.dims());
  for (int64_t first = 0; first < x.size(); first += line) {
    const float* from = x.data<float>() + first;
    float* to = out.mutable_data<float>() + first;
    const int64_t count = std::min(line, x.size() - first);
    // Two loops, since the compiler gives up on one that reads so many arrays.
    for (int64_t i = 0; i < count; ++i) {
      const float value = from[i], low = lows[i], high = highs[i];
      to[i] = (std::min(std::max(value, low), high) - low) * multipliers[i];
    }
    for (int64_t i = 0; i < count; ++i) to[i] = SmallFloor(to[i] / divisors[i] - zeros[i] + 0.5f) * scales[i];
  }
  return out;
}

absl::Status FakeQuant(Call& call) {
  const bool has_inputs = call.num_inputs() == 3;
  if (call.node().Is("FakeQuantWithMinMaxVarsPerChannel")) {
    REQUIRE(call.shape(0).rank() != 0 && Compatible(call.dim(0, -1), call.dim(1, 0)),
            "its bounds %s do not fit the channels of %s", ToString(call.shape(1)), ToString(call.shape(0)));
  }
  return call.Yield(DType::kFloat, call.shape(0), [&]() -> Result {
    ASSIGN_OR_RETURN(const auto ranges, FakeQuantRanges::Read(call.node(), has_inputs ? &call.input(1) : nullptr,
                                                              has_inputs ? &call.input(2) : nullptr));
    if (ranges.grids.empty()) return call.input(0);
    return Snap(call.input(0), ranges, call.node().Is("FakeQuantWithMinMaxVars"));
  });
}

struct QuantizeAndDequantizeRule {
  // The codes are symmetric about zero, or start at it.
  void Apply(std::span<float> values, float low, float high) const {
    if (!range_given) {
      low = *std::min_element(values.begin(), values.end());
      high = *std::max_element(values.begin(), values.end());
    }
    constexpr float kLargest = std::numeric_limits<float>::max();
    const float low_scale = lowest * low > 0 ? lowest / low : kLargest;
    const float high_scale = highest * high > 0 ? highest / high : kLargest;
    const float scale = std::min(low_scale, high_scale);
    const float step = low_scale < high_scale ? low / lowest : high / highest;
    (low_scale < high_scale ? high : low) = (low_scale < high_scale ? highest : lowest) * step;
    for (float& value : values) {
      const float steps = (range_given ? std::max(std::min(value, high), low) : value) * scale;
      value = (ties_up ? std::floor(steps + 0.5f) : std::rint(steps)) * step;
    }
  }

  float lowest;
  float highest;
  bool range_given;
  bool ties_up;
};

absl::StatusOr<QuantizeAndDequantizeRule> ReadRule(const Call& call) {
  const bool is_v3 = call.num_inputs() == 4;
  const int64_t bits = is_v3 ? *call.integer(3) : call.attr<int64_t>("num_bits", 8);
  REQUIRE(bits >= 1 && bits < 62, "num_bits is out of range");
  const bool is_signed = call.attr<bool>("signed_input", true);
  const int64_t count = int64_t{1} << (is_signed ? bits - 1 : bits);
  const int64_t lowest = is_signed ? (call.attr<bool>("narrow_range") ? 1 : 0) - count : 0;
  return QuantizeAndDequantizeRule{static_cast<float>(lowest), static_cast<float>(count - 1),
                                   call.attr<bool>("range_given", is_v3),
                                   call.attr<std::string>("round_mode") == "HALF_UP"};
}

absl::Status QuantizeAndDequantize(Call& call) {
  return call.Yield(call.dtype(0), call.shape(0), [&]() -> Result {
    ASSIGN_OR_RETURN(const QuantizeAndDequantizeRule rule, ReadRule(call));
    const bool has_inputs = call.num_inputs() > 1;
    const std::vector<float> lows = has_inputs ? call.input(1).ToFloats() : std::vector{call.attr<float>("input_min")};
    const std::vector<float> highs = has_inputs ? call.input(2).ToFloats() : std::vector{call.attr<float>("input_max")};
    ASSIGN_OR_RETURN(const AxisSplit split, SplitForRanges(call));
    REQUIRE(!rule.range_given || (lows.size() == split.size && highs.size() == split.size), "it needs %d ranges",
            split.size);
    Tensor rows = Transpose(call.floats(0).Reshaped({split.outer, split.size, split.inner}), {1, 0, 2}).Clone();
    for (int64_t i = 0; i < split.size; ++i) {
      rule.Apply(rows.Rows(i, 1).mutable_floats(), rule.range_given ? lows[i] : 0, rule.range_given ? highs[i] : 0);
    }
    return Transpose(rows, {1, 0, 2});
  });
}

}  // namespace

OpTable FakeQuantOps() {
  using enum QuantRole;
  return {
      {"FakeQuantWithMinMaxArgs", "float", FakeQuant, kFakeQuant},
      {"FakeQuantWithMinMaxVars", "float float:0 float:0", FakeQuant, kFakeQuant},
      {"FakeQuantWithMinMaxVarsPerChannel", "float float:1 float:1", FakeQuant, kFakeQuant},
      {"QuantizeAndDequantize", "real", QuantizeAndDequantize},
      {"QuantizeAndDequantizeV2 QuantizeAndDequantizeV4", "real real real", QuantizeAndDequantize},
      {"QuantizeAndDequantizeV3", "real real real index:0", QuantizeAndDequantize},
  };
}

}  // namespace ops

absl::StatusOr<std::vector<Grid>> GridsOf(const Node& fake_quant) {
  const Tensor* low = fake_quant.input(1).constant();
  const Tensor* high = fake_quant.input(2).constant();
  REQUIRE(fake_quant.Is("FakeQuantWithMinMaxArgs") || (low != nullptr && high != nullptr),
          "%s: its range is not constant", fake_quant.label());
  ASSIGN_OR_RETURN(auto ranges, At(fake_quant.label(), ops::FakeQuantRanges::Read(fake_quant, low, high)));
  return std::move(ranges.grids);
}

}  // namespace quantize
