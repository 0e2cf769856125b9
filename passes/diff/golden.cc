#include <cstdlib>

#include "passes/diff/subject.h"
#include "rewriter/formats/files.h"

namespace quantize {
namespace {

namespace fs = std::filesystem;

bool NamesListing(const fs::path& path) { return path.extension() == ".txt"; }

// A model, or else a listing.
struct DiffOperand {
  absl::StatusOr<std::string> AsListing() const {
    return model ? At(model->path.string(), diff::ListingOf(model->graph)) : listing;
  }

  std::optional<Model> model;
  std::string listing;
};

// A text graph may end in ".txt" too, so the content decides.
absl::StatusOr<DiffOperand> ReadOperand(const fs::path& path) {
  if (NamesListing(path)) {
    ASSIGN_OR_RETURN(std::string text, ReadFile(path));
    const absl::StatusOr<diff::Subject> subject = diff::ParseListing(text);
    if (subject.ok() && subject->graph.size() > 0) return DiffOperand{.listing = std::move(text)};
    if (!ParseGraph(text).ok()) RETURN_IF_ERROR(At(path.string(), subject.status()));
  }
  ASSIGN_OR_RETURN(Model model, ReadModel(path));
  return DiffOperand{std::move(model)};
}

absl::StatusOr<GraphDiff> DiffOperands(const DiffOperand& before, const DiffOperand& after,
                                       const DiffOptions& options) {
  if (before.model && after.model) return DiffModels(*before.model, *after.model, options);
  ASSIGN_OR_RETURN(const std::string first, before.AsListing());
  ASSIGN_OR_RETURN(const std::string second, after.AsListing());
  return diff::DiffListings(first, second, options);
}

// `record` is what the golden file would hold for `actual`.
absl::StatusOr<std::string> CompareOrUpdate(const DiffOperand& actual, absl::string_view record, const fs::path& golden,
                                            const GoldenOptions& options) {
  std::error_code error;
  if (!options.update && !fs::exists(golden, error)) {
    return golden.string() + " does not exist. To record it, run with UPDATE_GOLDENS=1.\n";
  }
  const absl::StatusOr<DiffOperand> expected = ReadOperand(golden);
  if (expected.ok()) {
    ASSIGN_OR_RETURN(const GraphDiff diff, DiffOperands(*expected, actual, options.diff));
    if (diff.empty()) return "";
    if (!options.update) {
      return FormatDiff(diff, {golden.string(), "actual"}) + "If this is intended, run with UPDATE_GOLDENS=1.\n";
    }
  }
  if (!options.update) return expected.status();
  fs::create_directories(golden.parent_path(), error);
  RETURN_IF_ERROR(WriteFile(golden, record));
  return "";
}

}  // namespace

absl::StatusOr<GraphDiff> DiffFiles(const fs::path& before, const fs::path& after, const DiffOptions& options) {
  ASSIGN_OR_RETURN(const DiffOperand first, ReadOperand(before));
  ASSIGN_OR_RETURN(const DiffOperand second, ReadOperand(after));
  return DiffOperands(first, second, options);
}

bool GoldenUpdateRequested() {
  const absl::string_view value = absl::NullSafeStringView(std::getenv("UPDATE_GOLDENS"));
  return !value.empty() && value != "0";
}

absl::StatusOr<std::string> CompareWithGolden(absl::string_view model_bytes, const fs::path& golden,
                                              const GoldenOptions& options) {
  ASSIGN_OR_RETURN(MetaGraph parsed, At("the result", ParseMetaGraph(model_bytes)));
  if (NamesListing(golden)) return CompareWithGolden(parsed.graph, golden, options);
  std::string text;
  if (options.update && EncodingFor(golden) == Encoding::kText) {
    ASSIGN_OR_RETURN(text, parsed.container == Container::kGraphDef
                               ? SerializeGraph(parsed.graph, Encoding::kText)
                               : SerializeMetaGraph(parsed.graph, parsed.meta, Encoding::kText));
  }
  const DiffOperand actual{
      Model{.container = parsed.container, .graph = std::move(parsed.graph), .meta = std::move(parsed.meta)}};
  return CompareOrUpdate(actual, text.empty() ? model_bytes : text, golden, options);
}

absl::StatusOr<std::string> CompareWithGolden(const Graph& graph, const fs::path& golden,
                                              const GoldenOptions& options) {
  if (NamesListing(golden)) {
    ASSIGN_OR_RETURN(const std::string listing, At("the result", diff::ListingOf(graph)));
    return CompareListingWithGolden(listing, golden, options);
  }
  ASSIGN_OR_RETURN(const std::string bytes, SerializeGraph(graph));
  return CompareWithGolden(bytes, golden, options);
}

absl::StatusOr<std::string> CompareListingWithGolden(absl::string_view listing, const fs::path& golden,
                                                     const GoldenOptions& options) {
  if (!NamesListing(golden))
    return InvalidArgument("%s: the golden file of a listing must end in .txt", golden.string());
  return CompareOrUpdate({.listing = std::string(listing)}, listing, golden, options);
}

}  // namespace quantize
