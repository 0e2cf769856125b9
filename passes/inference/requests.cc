#include "passes/inference/requests.h"

#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "rewriter/graph/suggestions.h"

namespace quantize::inference {
namespace {

// Empty if the model has no signature, or the user's own names make one needless.
absl::StatusOr<std::string> ChooseSignature(const Model& model, const InferenceOptions& options) {
  const std::map<std::string, Signature>& signatures = model.meta.signatures;
  const std::string keys =
      absl::StrJoin(signatures, ", ", [](std::string* out, const auto& entry) { *out += entry.first; });
  if (!options.signature.empty()) {
    if (signatures.contains(options.signature)) return options.signature;
    return InvalidArgument("the model has no signature '%s'; %s", options.signature,
                           keys.empty() ? "it has none, so leave out --signature" : "it has " + keys);
  }
  for (const char* usual : {"serving_default", "serve"}) {
    if (signatures.contains(usual)) return usual;
  }
  if (signatures.size() == 1) return signatures.begin()->first;
  if (signatures.empty() && model.container == Container::kSavedModel && options.outputs.empty() &&
      !model.graph.header().functions.empty()) {
    return InvalidArgument("the SavedModel has no signature; export it with tf.saved_model.save(..., signatures=...)");
  }
  if (signatures.empty() || !options.outputs.empty()) return "";
  return InvalidArgument("the model has the signatures %s; choose one with --signature", keys);
}

// A key may hold characters that TensorFlow refuses in the name of a node.
std::string NodeNameFor(const std::string& key) {
  std::string name = key.ends_with(":0") ? key.substr(0, key.size() - 2) : key;
  for (char& c : name) {
    if (!absl::ascii_isalnum(c) && c != '.' && c != '/' && c != '-') c = '_';
  }
  return !name.empty() && (absl::ascii_isalnum(name[0]) || name[0] == '.') ? name : "x" + name;
}

const Signature::Entry* FindEntry(const std::vector<Signature::Entry>& entries, const std::string& name) {
  const auto found = std::find_if(entries.begin(), entries.end(), [&](const Signature::Entry& entry) {
    return entry.key == name || NodeNameFor(entry.key) == name;
  });
  return found == entries.end() ? nullptr : &*found;
}

absl::StatusOr<std::vector<Endpoint>> EndpointsFor(std::vector<std::string> names,
                                                   const std::vector<Signature::Entry>& entries, bool are_inputs) {
  if (names.empty()) {
    for (const Signature::Entry& entry : entries) names.push_back(entry.key);
  }
  std::vector<Endpoint> endpoints;
  std::set<std::string> seen;
  for (const std::string& name : names) {
    if (!seen.insert(name).second) return InvalidArgument("'%s' is named twice; name it once", name);
    const Signature::Entry* entry = FindEntry(entries, name);
    if (entry != nullptr && entry->tensor_name.empty()) {
      return Unsupported(
          "the signature's '%s' is a sparse or ragged tensor; name its parts with --inputs and --outputs", name);
    }
    endpoints.push_back(entry != nullptr ? Endpoint{NodeNameFor(entry->key), entry->tensor_name}
                                         : Endpoint{are_inputs ? "" : name, name});
  }
  return endpoints;
}

}  // namespace

absl::StatusOr<Requests> Requests::For(const Model& model, const InferenceOptions& options, Notes& notes) {
  Requests requests;
  ASSIGN_OR_RETURN(const std::string key, ChooseSignature(model, options));
  if (!key.empty()) {
    requests.signature_ = model.meta.signatures.at(key);
    notes.push_back(absl::StrFormat("Used the signature '%s'.", key));
  }
  ASSIGN_OR_RETURN(requests.inputs_, EndpointsFor(options.inputs, requests.signature_.inputs, true));
  ASSIGN_OR_RETURN(requests.outputs_, EndpointsFor(options.outputs, requests.signature_.outputs, false));
  return requests;
}

std::string Requests::InputTensor(const std::string& name) const {
  const Signature::Entry* entry = FindEntry(signature_.inputs, name);
  return entry != nullptr ? entry->tensor_name : name;
}

absl::StatusOr<Value> Requests::FindValue(const Graph& graph, const std::string& name) const {
  absl::StatusOr<Value> value = graph.FindValue(name);
  if (value.ok()) return value;
  std::vector<std::string> keys;
  for (const Signature::Entry& entry : signature_.inputs) keys.push_back(entry.key);
  for (const Signature::Entry& entry : signature_.outputs) keys.push_back(entry.key);
  const std::string suggestion = DidYouMean(name, keys, "");
  if (suggestion.empty()) return value;
  return absl::NotFoundError(absl::StrFormat("the model has no node or signature key '%s'; %s", name, suggestion));
}

std::vector<Value> MarkedOutputs(const Graph& graph) {
  std::multimap<int64_t, Value> by_position;
  for (const Node* node : graph.nodes()) {
    const Ints marks = node->attr<Ints>(kGraphOutputAttr);
    for (size_t i = 0; i + 1 < marks.size(); i += 2) {
      if (marks[i + 1] >= 0 && marks[i + 1] < 1 << 20)
        by_position.emplace(marks[i], node->output(static_cast<int>(marks[i + 1])));
    }
  }
  std::vector<Value> outputs;
  for (const auto& [position, value] : by_position) outputs.push_back(value);
  return outputs;
}

}  // namespace quantize::inference
