#include "passes/diff/subject.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "rewriter/graph/printer.h"
#include "rewriter/graph/verifier.h"
#include "rewriter/ops/ops.h"

namespace quantize::diff {
namespace {

// Takes the items of "(a, b)" or "{a, b}" off the front of `text`. Brackets and quoted strings may lie within an item.
std::vector<absl::string_view> ConsumeItems(absl::string_view& text) {
  std::vector<absl::string_view> items;
  size_t start = 1;
  size_t i = 0;
  bool is_quoted = false;
  for (int depth = 0; i < text.size(); ++i) {
    if (text[i] == '"') is_quoted = !is_quoted;
    if (is_quoted) {
      i += text[i] == '\\' ? 1 : 0;
      continue;
    }
    depth += absl::StrContains("([{", text[i]) ? 1 : absl::StrContains(")]}", text[i]) ? -1 : 0;
    if (depth > 1 || (depth == 1 && text.substr(i, 2) != ", ")) continue;
    if (i > start) items.push_back(text.substr(start, i - start));
    start = i + 2;
    if (depth == 0) break;
  }
  text = absl::StripLeadingAsciiWhitespace(text.substr(std::min(i + 1, text.size())));
  return items;
}

// `name = Op(inputs) {attributes} on device -> types`
std::optional<NodeSpec> ParseNodeLine(absl::string_view line) {
  const size_t equals = line.find(" = ");
  const size_t open = line.find('(', equals);
  if (line.front() == '#' || open == absl::string_view::npos) return std::nullopt;
  NodeSpec spec{{std::string(line.substr(0, equals)), std::string(line.substr(equals + 3, open - equals - 3))}};
  spec.info.extra_fields = std::string(line);
  line.remove_prefix(open);
  for (const absl::string_view item : ConsumeItems(line)) {
    if (spec.info.op == "Const" && item.front() != '^') {
      spec.info.attrs["value"] = std::string(item);
    } else {
      spec.inputs.emplace_back(item);
    }
  }
  if (absl::StartsWith(line, "{")) {
    for (const absl::string_view item : ConsumeItems(line)) {
      const std::pair<std::string, std::string> attr = absl::StrSplit(item, absl::MaxSplits('=', 1));
      spec.info.attrs[attr.first] = attr.second;
    }
  }
  const std::pair<absl::string_view, std::string> rest = absl::StrSplit(line, absl::MaxSplits("-> ", 1));
  spec.info.device = std::string(absl::StripAsciiWhitespace(absl::StripPrefix(rest.first, "on ")));
  if (!rest.second.empty()) spec.info.attrs["output types"] = rest.second;
  return spec;
}

// A body names a value "node:output:index". Edges keep the index; the outputs' names go into an attribute.
NodeSpec WithPlainInputs(NodeSpec spec) {
  std::vector<std::string> outputs;
  for (std::string& input : spec.inputs) {
    const std::vector<std::string> parts = absl::StrSplit(input, ':');
    if (parts.size() == 1) continue;
    outputs.push_back(parts[1]);
    input = parts.size() == 3 ? parts[0] + ":" + parts[2] : parts[0];
  }
  if (!outputs.empty()) spec.info.attrs["reads"] = std::move(outputs);
  return spec;
}

}  // namespace

absl::StatusOr<Subject> ParseListing(absl::string_view text) {
  Subject subject{.is_printed = true};
  std::vector<NodeSpec> specs;
  std::map<std::string, std::string> endpoints;
  for (absl::string_view line : absl::StrSplit(text, '\n', absl::SkipWhitespace())) {
    line = absl::StripTrailingAsciiWhitespace(line);
    const std::string word(line.substr(0, line.find(' ')));
    if (std::optional<NodeSpec> spec = ParseNodeLine(line)) {
      specs.push_back(*std::move(spec));
    } else if (word == "input" || word == "output") {
      // Joined, since their order counts.
      absl::StrAppend(&endpoints[word], line.substr(word.size()));
    } else {
      subject.facts.emplace_back(line);
    }
  }
  for (const auto& [word, names] : endpoints) subject.facts.push_back(absl::StrCat(word, "s", names));
  ASSIGN_OR_RETURN(subject.graph, Graph::FromSpecs(std::move(specs)));
  return subject;
}

absl::StatusOr<std::string> ListingOf(const Graph& graph) {
  Graph typed = graph.Clone();
  RETURN_IF_ERROR(VerifyGraph(typed));
  RETURN_IF_ERROR(InferTypes(typed));
  return PrintGraph(typed);
}

Subject SubjectOf(const Function& function) {
  std::vector<NodeSpec> specs;
  const auto describe = [](const Function::Argument& argument, int64_t index) {
    return Attrs{{"T", argument.dtype}, {"index", index}};
  };
  for (int64_t i = 0; i < std::ssize(function.arguments); ++i) {
    specs.push_back({{function.arguments[i].name, "_Arg", describe(function.arguments[i], i)}});
  }
  for (const NodeSpec& node : function.nodes) specs.push_back(WithPlainInputs(node));
  for (int64_t i = 0; i < std::ssize(function.results); ++i) {
    NodeSpec result{{absl::StrCat("result ", i), "_Retval", describe(function.results[i], i)}};
    const auto returned = function.returned.find(function.results[i].name);
    if (returned != function.returned.end()) result.inputs = {returned->second};
    specs.push_back(WithPlainInputs(std::move(result)));
  }
  NodeSpec& effects = specs.emplace_back(NodeSpec{{"side effects", "NoOp"}});
  for (const std::string& name : function.control_returned) effects.inputs.push_back("^" + name);

  absl::StatusOr<Graph> body = Graph::FromSpecs(std::move(specs));
  if (body.ok()) return {*std::move(body)};
  // Nothing runs such a function, but a change in it is still a change.
  return {.facts = {absl::StrFormat("malformed, with checksum %x: %s", std::hash<std::string>()(function.serialized),
                                    body.status().message())}};
}

}  // namespace quantize::diff
