#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "passes/samples/range.h"

namespace quantize {

struct Computation;

enum class Target {
  kEightbit,
  // The per-tensor vocabulary of TensorFlow's graph_transforms.
  kClassic,
  kTflite,
  kOnnx,
  // The float graph with FakeQuant nodes that eightbit is made from.
  kFakeQuant,
  // The frozen and simplified graph.
  kFloat,
};

// What a target can express. Placement, calibration and training read nothing else about it.
struct TargetTraits {
  absl::string_view name;
  // It cannot find a range at run time.
  bool needs_fixed_ranges = false;
  // No sum leaves a layer's accumulator unrounded, be it for a residual addition, a float op or an output.
  bool rounds_every_result = false;
  // Yet a dense layer has an integer kernel whose result is float.
  bool dense_gives_float = false;
  // Any layer may leave its result unrounded, on a slower kernel. Before a logarithm that is worth it.
  bool may_spare_result = false;
  // It can add a skip connection to a layer's unrounded sum.
  bool adds_to_accumulator = true;
  // One asymmetric range for all the weights of a layer, instead of a symmetric one for each channel.
  bool per_tensor_weights = false;
  // The result must lie on the grid of the operands.
  bool concat_keeps_grid = false;
  bool average_pool_keeps_grid = false;
  // Only where its windows reach into padding; other pools can be written as a mean or a depthwise layer.
  bool padded_pool_keeps_grid = false;
  bool unrolls_loops = false;
  // What it lacks stays in float.
  bool (*has_integer_form)(const Computation&) = [](const Computation&) { return true; };
  // The range that the integer form dictates for its result, whatever the data.
  std::optional<Range> (*fixed_range)(const Computation&) = [](const Computation&) { return std::optional<Range>(); };
};

const TargetTraits& TraitsOf(Target target);

const std::map<std::string, Target>& TargetNames();

// By the file's extension; eightbit for any but ".tflite" and ".onnx".
Target TargetFor(const std::filesystem::path& path);

}  // namespace quantize
