#include "passes/pipeline/transform_graph/calls.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

namespace quantize::transform_graph {
namespace {

// A backslash that continues a line stays in the text if the shell's quotes are single ones.
constexpr absl::string_view kGaps = " \t\r\n\\,";

absl::string_view Take(absl::string_view& text, size_t length) {
  const absl::string_view head = text.substr(0, length);
  text.remove_prefix(head.size());
  return head;
}

void SkipGaps(absl::string_view& text) { Take(text, text.find_first_not_of(kGaps)); }

absl::Status Expected(absl::string_view what, absl::string_view rest) {
  if (rest.empty()) return InvalidArgument("expected %s, but the text ends", what);
  return InvalidArgument("expected %s at '%s'", what, rest.substr(0, 40));
}

absl::StatusOr<std::string> TakeName(absl::string_view& text, absl::string_view what) {
  const auto* end = std::find_if(text.begin(), text.end(), [](char c) { return !absl::ascii_isalnum(c) && c != '_'; });
  if (end == text.begin()) return Expected(what, text);
  return std::string(Take(text, end - text.begin()));
}

absl::StatusOr<std::string> TakeValue(absl::string_view& text) {
  if (!absl::ConsumePrefix(&text, "\"")) {
    const absl::string_view value = Take(text, text.find_first_of(" \t\r\n,()\"'"));
    if (value.empty()) return Expected("a value", text);
    return std::string(value);
  }
  size_t end = 0;
  while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
  if (end >= text.size()) return Expected("a closing quote", "");
  return std::string(Take(text, end + 1).substr(0, end));
}

absl::Status TakeArguments(absl::string_view& text, TransformCall& call) {
  for (SkipGaps(text); !absl::ConsumePrefix(&text, ")"); SkipGaps(text)) {
    ASSIGN_OR_RETURN(std::string key, TakeName(text, "an argument or ')'"));
    if (!absl::ConsumePrefix(&text, "=")) {
      return InvalidArgument("expected '=' after '%s'; a value with commas needs double quotes", key);
    }
    ASSIGN_OR_RETURN(std::string value, TakeValue(text));
    call.arguments.emplace_back(std::move(key), std::move(value));
    Take(text, text.find_first_not_of("\"'"));
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<std::string> TransformCall::All(absl::string_view key) const {
  std::vector<std::string> values;
  for (const auto& [other, value] : arguments) {
    if (other == key) values.push_back(value);
  }
  return values;
}

absl::StatusOr<std::string> TransformCall::Text(absl::string_view key, std::optional<std::string> fallback) const {
  const std::vector<std::string> values = All(key);
  if (values.size() > 1) return InvalidArgument("%s is given %d times; give it once", key, values.size());
  if (values.empty() && !fallback) return InvalidArgument("it needs the argument %s", key);
  return values.empty() ? *std::move(fallback) : values[0];
}

absl::StatusOr<bool> TransformCall::Flag(absl::string_view key, bool fallback) const {
  ASSIGN_OR_RETURN(const std::string text, Text(key, fallback ? "true" : "false"));
  if (bool flag = false; absl::SimpleAtob(text, &flag)) return flag;
  return InvalidArgument("%s is '%s', but must be true or false", key, text);
}

absl::StatusOr<int64_t> TransformCall::Integer(absl::string_view key, int64_t fallback) const {
  ASSIGN_OR_RETURN(const std::string text, Text(key, absl::StrCat(fallback)));
  if (int64_t number = 0; absl::SimpleAtoi(text, &number)) return number;
  return InvalidArgument("%s is '%s', but must be an integer", key, text);
}

absl::StatusOr<float> TransformCall::Real(absl::string_view key, std::optional<float> fallback) const {
  if (fallback && !Has(key)) return *fallback;
  ASSIGN_OR_RETURN(const std::string text, Text(key));
  if (float number = 0; absl::SimpleAtof(text, &number) && std::isfinite(number)) return number;
  return InvalidArgument("%s is '%s', but must be a number", key, text);
}

absl::StatusOr<std::vector<TransformCall>> ParseCalls(absl::string_view text) {
  std::vector<TransformCall> calls;
  for (SkipGaps(text); !text.empty(); SkipGaps(text)) {
    TransformCall& call = calls.emplace_back();
    ASSIGN_OR_RETURN(call.name, TakeName(text, "the name of a transform"));
    if (absl::ConsumePrefix(&text, "(")) RETURN_IF_ERROR(At(call.name, TakeArguments(text, call)));
  }
  if (calls.empty()) return Expected("the name of a transform", text);
  return calls;
}

}  // namespace quantize::transform_graph
