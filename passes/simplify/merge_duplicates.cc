// a = Op(x, y), b = Op(x, y)  =>  a
//
// for pure nodes, constants among them, with the same attributes and control inputs.

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/hash/hash.h"
#include "passes/simplify/passes.h"
#include "passes/simplify/queries.h"
#include "rewriter/graph/printer.h"

namespace quantize::simplify {
namespace {

size_t Fingerprint(const Node& node) {
  size_t hash = absl::HashOf(node.op(), node.inputs(), node.control_inputs());
  for (const auto& [name, value] : node.attrs()) {
    if (name.starts_with('_')) continue;
    const Tensor* tensor = std::get_if<Tensor>(&value);
    const bool has_bytes = tensor != nullptr && SizeOf(tensor->dtype()) > 0;
    hash = has_bytes ? absl::HashOf(hash, tensor->dims(), tensor->bytes()) : absl::HashOf(hash, ToString(value));
  }
  return hash;
}

// Attributes that start with an underscore are annotations.
Attrs MeaningfulAttrs(const Node& node) {
  Attrs attrs = node.attrs();
  std::erase_if(attrs, [](const auto& entry) { return entry.first.starts_with('_'); });
  return attrs;
}

bool ComputeTheSame(const Node& a, const Node& b) {
  return a.op() == b.op() && a.inputs() == b.inputs() && a.control_inputs() == b.control_inputs() &&
         MeaningfulAttrs(a) == MeaningfulAttrs(b);
}

}  // namespace

absl::StatusOr<bool> MergeDuplicates(Graph& graph, PassContext& context) {
  absl::flat_hash_map<size_t, std::vector<const Node*>> seen;
  return ApplyRule(graph, context, [&](const Node& node, Patch& patch) {
    if (!IsPure(node) || node.output_types().empty()) return Outcome::NoMatch();
    std::vector<const Node*>& similar = seen[Fingerprint(node)];
    const auto twin = std::find_if(similar.begin(), similar.end(), [&](const Node* other) {
      return !other->is_removed() && ComputeTheSame(node, *other);
    });
    if (twin == similar.end()) {
      similar.push_back(&node);
      return Outcome::NoMatch();
    }
    for (int port = 0; port < std::ssize(node.output_types()); ++port) {
      patch.Replace(node.output(port), (*twin)->output(port));
    }
    return Outcome::Rewritten();
  });
}

}  // namespace quantize::simplify
