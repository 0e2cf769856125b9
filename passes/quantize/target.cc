#include "passes/quantize/target.h"

#include <array>

#include "absl/strings/ascii.h"
#include "passes/quantize/computation.h"

namespace quantize {
namespace {

// In the order of Target.
constexpr std::array<TargetTraits, 6> kTargets = {{
    {.name = "eightbit"},

    {.name = "classic", .needs_fixed_ranges = true, .rounds_every_result = true, .per_tensor_weights = true},

    {.name = "tflite",
     .needs_fixed_ranges = true,
     .rounds_every_result = true,
     .concat_keeps_grid = true,
     .average_pool_keeps_grid = true,
     .unrolls_loops = true},

    {.name = "onnx",
     .needs_fixed_ranges = true,
     .rounds_every_result = true,
     .dense_gives_float = true,
     .unrolls_loops = true},

    {.name = "fake-quant"},
    {.name = "float"},
}};

}  // namespace

const TargetTraits& TraitsOf(Target target) { return kTargets.at(static_cast<size_t>(target)); }

const std::map<std::string, Target>& TargetNames() {
  static const auto& names = *new auto([] {
    std::map<std::string, Target> all;
    for (size_t i = 0; i < kTargets.size(); ++i) all.emplace(kTargets[i].name, static_cast<Target>(i));
    return all;
  }());
  return names;
}

Target TargetFor(const std::filesystem::path& path) {
  const std::string extension = absl::AsciiStrToLower(path.extension().string());
  return extension == ".tflite" ? Target::kTflite : extension == ".onnx" ? Target::kOnnx : Target::kEightbit;
}

}  // namespace quantize
