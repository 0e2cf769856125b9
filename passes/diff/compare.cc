#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "absl/strings/str_join.h"
#include "passes/diff/pairing.h"
#include "passes/diff/subject.h"
#include "passes/diff/values.h"
#include "rewriter/graph/printer.h"
#include "rewriter/ops/default_attributes.h"

namespace quantize::diff {
namespace {

using Kind = Change::Kind;
using Lines = std::vector<std::string>;

void CompareFacts(const Subject& before, const Subject& after, GraphDiff& diff) {
  const std::set<std::string> a(before.facts.begin(), before.facts.end());
  const std::set<std::string> b(after.facts.begin(), after.facts.end());
  Change change;
  for (const std::string& fact : a) {
    if (!b.contains(fact)) change.lines.push_back("-" + fact);
  }
  for (const std::string& fact : b) {
    if (!a.contains(fact)) change.lines.push_back("+" + fact);
  }
  if (!change.lines.empty()) diff.changes.push_back(std::move(change));
}

class NodeComparer {
 public:
  NodeComparer(const Subject& before, const Subject& after, const FunctionNames& function_names,
               const DiffOptions& options)
      : before_(before),
        after_(after),
        function_names_(function_names),
        options_(options),
        pairing_(PairNodes(before.graph, after.graph, options.ignore_names)) {}

  // Follows the second graph. A removed node stands before the first paired node that follows it in the first.
  void Run(GraphDiff& diff) const {
    NodeMap<std::vector<const Node*>> removed_before(after_.graph);
    std::vector<const Node*> removed;
    for (const Node* a : CanonicalOrder(before_.graph)) {
      const Node* b = pairing_.after_of[*a];
      if (b == nullptr) removed.push_back(a);
      if (b != nullptr) removed_before[*b] = std::exchange(removed, {});
    }
    const auto add_removed = [&](const std::vector<const Node*>& nodes) {
      for (const Node* a : nodes) diff.changes.push_back({Kind::kRemoved, "", a->name(), {"-" + Line(*a)}});
    };
    for (const Node* b : CanonicalOrder(after_.graph)) {
      add_removed(removed_before[*b]);
      const Node* a = pairing_.before_of[*b];
      Change change = a != nullptr ? Compare(*a, *b) : Change{Kind::kAdded, "", b->name(), {"+" + Line(*b)}};
      if (change.lines.empty()) {
        ++diff.unchanged_nodes;
      } else {
        diff.changes.push_back(std::move(change));
      }
    }
    add_removed(removed);
  }

 private:
  std::string Line(const Node& node) const { return after_.is_printed ? node.info().extra_fields : PrintNode(node); }

  std::string Show(const Attr& value) const {
    return after_.is_printed ? std::get<std::string>(value) : ToString(value);
  }

  // `name = Op(inputs)`
  static std::string Head(const Node& node) {
    Lines inputs;
    for (const Value input : node.inputs()) inputs.push_back(input.name());
    return absl::StrCat(node.name(), " = ", node.op(), "(", absl::StrJoin(inputs, ", "), ")");
  }

  Change Compare(const Node& a, const Node& b) const {
    const auto same_value = [&](Value x, Value y) { return pairing_.after_of[*x.node] == y.node && x.port == y.port; };
    const bool is_rewired = a.op() != b.op() || !std::equal(a.inputs().begin(), a.inputs().end(), b.inputs().begin(),
                                                            b.inputs().end(), same_value);
    const bool names_count = !options_.ignore_names || IsEndpoint(a) || IsEndpoint(b);
    const bool is_renamed = names_count && a.name() != b.name();
    Lines details = CompareControlInputs(a, b);
    CompareAttributes(a, b, details);
    Change change{is_rewired || !details.empty() ? Kind::kChanged : Kind::kRenamed, "", b.name()};
    if (is_rewired || is_renamed) {
      change.lines = {"-" + Head(a), "+" + Head(b)};
    } else if (!details.empty()) {
      change.lines = {" " + Head(b)};
    }
    change.lines.append_range(details);
    return change;
  }

  Lines CompareControlInputs(const Node& a, const Node& b) const {
    std::set<const Node*> gained(b.control_inputs().begin(), b.control_inputs().end());
    Lines lines;
    for (const Node* control : a.control_inputs()) {
      if (gained.erase(pairing_.after_of[*control]) == 0) lines.push_back("-    ^" + control->name());
    }
    for (const Node* control : gained) lines.push_back("+    ^" + control->name());
    std::sort(lines.begin(), lines.end(),
              [](const std::string& x, const std::string& y) { return x[0] != y[0] ? x[0] == '-' : x < y; });
    return lines;
  }

  // With the defaults spelled out and the device as one of them, and without those that do not count.
  Attrs AttrsThatCount(const Node& node, const Node& counterpart) const {
    Attrs attrs = node.attrs();
    if (!node.info().device.empty()) attrs["device"] = node.info().device;
    if (!options_.strict) {
      attrs.erase("_output_shapes");
      for (const DefaultAttr& implied : DefaultAttrsOf(node.op())) {
        if (!counterpart.attrs().contains(implied.name)) continue;
        attrs.emplace(implied.name, after_.is_printed ? Attr(ToString(implied.value)) : implied.value);
      }
    }
    for (const std::string& pattern : options_.ignore_attributes) {
      std::erase_if(attrs, [&](const auto& entry) { return fnmatch(pattern.c_str(), entry.first.c_str(), 0) == 0; });
    }
    return attrs;
  }

  // Functions and colocated nodes are referred to by name; this gives the names that they have in the second graph.
  Attr Translated(const std::string& name, Attr value) const {
    const auto translate = [&](FunctionRef& function) {
      const auto found = function_names_.find(function.name);
      if (found != function_names_.end()) function.name = found->second;
    };
    if (auto* function = std::get_if<FunctionRef>(&value)) translate(*function);
    if (auto* functions = std::get_if<std::vector<FunctionRef>>(&value)) {
      std::for_each(functions->begin(), functions->end(), translate);
    }
    if (auto* places = std::get_if<std::vector<std::string>>(&value); places != nullptr && name == "_class") {
      constexpr absl::string_view kPrefix = "loc:@";
      for (std::string& place : *places) {
        const Node* node = before_.graph.Find(absl::ClippedSubstr(place, kPrefix.size()));
        const Node* counterpart = node != nullptr ? pairing_.after_of[*node] : nullptr;
        if (counterpart != nullptr) place = absl::StrCat(kPrefix, counterpart->name());
      }
    }
    return value;
  }

  std::optional<std::string> Difference(const std::string& name, const Attr& a, const Attr& b) const {
    if (!after_.is_printed)
      return a == b && name == "_class" ? std::nullopt : CompareAttrs(Translated(name, a), b, options_);
    return PrintedAttrsAgree(Show(a), Show(b), options_) ? std::nullopt : std::optional<std::string>("");
  }

  void CompareAttributes(const Node& a, const Node& b, Lines& lines) const {
    const Attrs first = AttrsThatCount(a, b);
    const Attrs second = AttrsThatCount(b, a);
    Attrs all = first;
    all.insert(second.begin(), second.end());
    for (const auto& [name, unused] : all) {
      const bool in_both = first.contains(name) && second.contains(name);
      const std::optional<std::string> difference = in_both ? Difference(name, first.at(name), second.at(name)) : "";
      if (!difference) continue;
      if (first.contains(name)) lines.push_back(absl::StrCat("-    ", name, " = ", Show(first.at(name))));
      if (second.contains(name)) lines.push_back(absl::StrCat("+    ", name, " = ", Show(second.at(name))));
      if (!difference->empty()) lines.push_back("     # " + *difference);
    }
  }

  const Subject& before_;
  const Subject& after_;
  const FunctionNames& function_names_;
  const DiffOptions& options_;
  const Pairing pairing_;
};

}  // namespace

void CompareSubjects(const Subject& before, const Subject& after, const FunctionNames& function_names,
                     const DiffOptions& options, GraphDiff& diff) {
  CompareFacts(before, after, diff);
  NodeComparer(before, after, function_names, options).Run(diff);
}

}  // namespace quantize::diff
