#include "passes/quantize/tflite_forms.h"

#include "passes/quantize/table_function.h"

namespace quantize {

bool HasTfliteForm(const Computation& computation) {
  if (computation.kind == Computation::Kind::kTable) return RecognizeTable(computation).has_value();
  if (computation.kind == Computation::Kind::kSelection) return TfliteMovesCodes(*computation.core.node);
  return computation.kind != Computation::Kind::kFloat;
}

bool TfliteMovesCodes(const Node& node) {
  return SelectedFrom(node) && !node.IsAnyOf({"ReverseSequence", "Roll", "ExtractImagePatches"});
}

std::optional<Range> TfliteFixedRange(const Computation& computation) {
  Value source = computation.is_bare() ? computation.core : Value();
  while (source && TfliteMovesCodes(*source.node)) source = SelectedFrom(*source.node);
  if (source && source.node->Is("Softmax")) return kTfliteSigmoidRange;
  if (computation.kind != Computation::Kind::kTable) return std::nullopt;
  const std::optional<TableFunction> function = RecognizeTable(computation);
  if (!function || function->gain != 1) return std::nullopt;
  if (function->kind == TableFunction::Kind::kSigmoid) return kTfliteSigmoidRange;
  if (function->kind == TableFunction::Kind::kTanh) return kTfliteTanhRange;
  return std::nullopt;
}

}  // namespace quantize
