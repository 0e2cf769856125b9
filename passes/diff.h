#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "rewriter/formats/model.h"

namespace quantize {

struct DiffOptions {
  // Real numbers agree if |after - before| <= atol + rtol * |before|. NaN agrees with NaN.
  double atol = 0;
  double rtol = 0;
  // By how much the elements of eight-bit and quantized tensors may differ.
  int64_t code_tolerance = 0;
  // Only the names of Placeholders and of nodes that nothing reads count.
  bool ignore_names = false;
  // Shell patterns. A node's device counts as its attribute "device".
  std::vector<std::string> ignore_attributes;
  // Spelled-out default attributes and recorded `_output_shapes` count too.
  bool strict = false;
};

struct Change {
  enum class Kind { kChanged, kAdded, kRemoved, kRenamed };

  Kind kind = Kind::kChanged;
  // The library function that it concerns; empty for the graph itself.
  std::string function;
  // Empty if it concerns no single node, as with a signature or a whole function.
  std::string node;
  // Each starts with '-' for the first graph, '+' for the second, or ' ' for context.
  std::vector<std::string> lines;
};

struct GraphDiff {
  bool empty() const { return changes.empty(); }

  // Producers first. Their order does not depend on that of the nodes in the files.
  std::vector<Change> changes;
  int unchanged_nodes = 0;
  // What could not be compared, one sentence each.
  std::vector<std::string> notes;
};

// Pairs nodes by name, and the rest by their place in the graph; then compares ops, edges, attributes and functions.
GraphDiff DiffGraphs(const Graph& before, const Graph& after, const DiffOptions& options = {});

// Also compares signatures, and the values of variables if a checkpoint lies beside each model.
absl::StatusOr<GraphDiff> DiffModels(const Model& before, const Model& after, const DiffOptions& options = {});

// Each is anything that ReadModel() reads, or a listing: the text of PrintModel() in a file that ends in ".txt".
// A listing shows large tensors by their first values, range and mean, so only those are compared with it.
absl::StatusOr<GraphDiff> DiffFiles(const std::filesystem::path& before, const std::filesystem::path& after,
                                    const DiffOptions& options = {});

struct DiffStyle {
  std::string before_label = "before";
  std::string after_label = "after";
  // Further changes are only counted.
  size_t most_changes = 50;
  // With a terminal's escape sequences.
  bool color = false;
};

// Reads like a unified diff and ends with the counts. Empty if nothing differs.
std::string FormatDiff(const GraphDiff& diff, const DiffStyle& style = {});

// Whether the environment has UPDATE_GOLDENS set to something other than "" or "0".
bool GoldenUpdateRequested();

struct GoldenOptions {
  DiffOptions diff;
  // Writes a golden file that is missing or does not match, instead of failing. One that matches is left as it is.
  bool update = GoldenUpdateRequested();
};

// These compare a result with a golden file. They return "" if it matches or was updated, and else the text for a
// failing test; an error means that a file could not be read or written.
// A golden file that ends in ".txt" is a listing, one in ".pbtxt" a text graph; any other holds the result's bytes.
absl::StatusOr<std::string> CompareWithGolden(absl::string_view model_bytes, const std::filesystem::path& golden,
                                              const GoldenOptions& options = {});
absl::StatusOr<std::string> CompareWithGolden(const Graph& graph, const std::filesystem::path& golden,
                                              const GoldenOptions& options = {});
// Lines that describe no node, such as comments, must be equal.
absl::StatusOr<std::string> CompareListingWithGolden(absl::string_view listing, const std::filesystem::path& golden,
                                                     const GoldenOptions& options = {});

}  // namespace quantize
