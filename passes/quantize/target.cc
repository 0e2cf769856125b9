#include "passes/quantize/target.h"

#include <array>
#include <utility>

#include "absl/strings/ascii.h"
#include "passes/quantize/tflite_forms.h"

namespace quantize {
namespace {

// QuantizedAdd and QuantizedMul repeat the smaller operand end to end, which is broadcasting only along leading axes.
// An unknown size could be 1 in one operand alone. That is common for a gate; for a sum with several channels it is
// rare, and TensorFlow then fails instead of giving a wrong result.
bool BroadcastsByRepeating(const Computation& computation) {
  const Shape &a = computation.operands[0].shape(), &b = computation.operands[1].shape();
  const int64_t channels = a.dim(-1);
  if (channels <= 0 || channels != b.dim(-1) || a.rank() != b.rank()) return false;
  if (a.num_elements() == channels || b.num_elements() == channels) return true;
  const bool knows_sample = NumElements({a.dims().begin() + 1, a.dims().end()}) > 0;
  return a == b && (knows_sample || (computation.kind == Computation::Kind::kAdd && channels > 1));
}

bool HasClassicForm(const Computation& computation) {
  using enum Computation::Kind;
  if (computation.gain != 1) return false;
  if (computation.kind == kAdd || computation.kind == kMul) return BroadcastsByRepeating(computation);
  // QuantizedAvgPool is left out: it rounds down, or to even under oneDNN.
  return computation.kind == kLayer || computation.kind == kConcat || computation.kind == kSelection;
}

// In the order of Target.
constexpr std::array<TargetTraits, 6> kTargets = {{
    {.name = "eightbit"},

    {.name = "classic",
     .needs_fixed_ranges = true,
     .adds_to_accumulator = false,
     .per_tensor_weights = true,
     .has_integer_form = HasClassicForm},

    {.name = "tflite",
     .needs_fixed_ranges = true,
     .rounds_every_result = true,
     .concat_keeps_grid = true,
     .padded_pool_keeps_grid = true,
     .unrolls_loops = true,
     .has_integer_form = HasTfliteForm,
     .fixed_range = TfliteFixedRange},

    {.name = "onnx",
     .needs_fixed_ranges = true,
     .rounds_every_result = true,
     .dense_gives_float = true,
     .may_spare_result = true,
     .unrolls_loops = true},

    {.name = "fake-quant"},
    {.name = "float"},
}};

}  // namespace

const TargetTraits& TraitsOf(Target target) { return kTargets.at(std::to_underlying(target)); }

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
