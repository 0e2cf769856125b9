#include "passes/quantize/activation_ranges.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "absl/strings/str_join.h"
#include "rewriter/formats/files.h"
#include "rewriter/formats/mistaken_files.h"

namespace quantize {
namespace {

constexpr int kFormatVersion = 1;

// With float as its number type, a range is written in the fewest digits that read back exactly.
using Json = nlohmann::basic_json<std::map, std::vector, std::string, bool, int64_t, uint64_t, float>;

bool IsValid(Range range) { return std::isfinite(range.min) && std::isfinite(range.max) && range.min <= range.max; }

std::optional<ActivationRange> RangeFromJson(const Json& entry) {
  try {
    ActivationRange range;
    range.whole = {entry.at("min").get<float>(), entry.at("max").get<float>()};
    // By reference: a copy would recurse as deep as the file nests.
    const Json none = Json::array();
    for (const Json& channel : entry.contains("channels") ? entry.at("channels") : none) {
      range.channels.push_back({channel.at(0).get<float>(), channel.at(1).get<float>()});
    }
    if (IsValid(range.whole) && std::all_of(range.channels.begin(), range.channels.end(), IsValid)) return range;
    return std::nullopt;
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

absl::StatusOr<ActivationRanges> FromJson(const Json& file) {
  if (file.at("version") != kFormatVersion)
    return InvalidArgument("its version is not the number %d, the only one that this release reads", kFormatVersion);
  ActivationRanges ranges;
  for (const auto& [name, entry] : file.at("ranges").get_ref<const Json::object_t&>()) {
    std::optional<ActivationRange> range = RangeFromJson(entry);
    if (!range)
      return InvalidArgument(R"(the range of '%s' needs finite numbers with "min" <= "max", and "channels" such pairs)",
                             name);
    ranges[name] = *std::move(range);
  }
  return ranges;
}

}  // namespace

// One tensor per line, with the bounds that people edit first.
std::string SerializeRanges(const ActivationRanges& ranges) {
  std::vector<std::string> lines;
  for (const auto& [name, range] : ranges) {
    Json channels = Json::array();
    for (const Range channel : range.channels) channels.push_back({channel.min, channel.max});
    lines.push_back(absl::StrFormat(R"(    %s: {"min": %s, "max": %s%s})", Json(name).dump(),
                                    Json(range.whole.min).dump(), Json(range.whole.max).dump(),
                                    channels.empty() ? "" : ", \"channels\": " + channels.dump()));
  }
  return absl::StrFormat("{\n  \"version\": %d,\n  \"ranges\": {\n%s\n  }\n}\n", kFormatVersion,
                         absl::StrJoin(lines, ",\n"));
}

absl::StatusOr<ActivationRanges> ParseRanges(absl::string_view text) {
  RETURN_IF_ERROR(RefuseMistakenFile(text));
  try {
    return FromJson(
        Json::parse(text.begin(), text.end(), nullptr, /*allow_exceptions=*/true, /*ignore_comments=*/true));
  } catch (const Json::exception& error) {
    return InvalidArgument("not a ranges file (%s); --save-ranges writes one to start from", error.what());
  }
}

absl::StatusOr<ActivationRanges> ReadRanges(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path, limits::kSideFileBytes));
  return At(path.string(), ParseRanges(text));
}

}  // namespace quantize
