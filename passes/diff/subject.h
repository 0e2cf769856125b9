#pragma once

#include <map>
#include <string>
#include <vector>

#include "passes/diff.h"

namespace quantize::diff {

// One side of a comparison.
struct Subject {
  Graph graph;
  // Lines that describe no node, and must be equal.
  std::vector<std::string> facts;
  // It was read from a listing. Each attribute is then a string with its printed value, and a node's `extra_fields`
  // hold its line.
  bool is_printed = false;
};

// Reads the text of PrintGraph().
absl::StatusOr<Subject> ParseListing(absl::string_view text);

// The graph with its types, as PrintGraph() shows it.
absl::StatusOr<std::string> ListingOf(const Graph& graph);

// A function's body as a graph, between a node for each argument and each result.
Subject SubjectOf(const Function& function);

// What functions of the first graph are called in the second.
using FunctionNames = std::map<std::string, std::string>;

// Adds the changes of facts and nodes to `diff`. Functions are left to the caller.
void CompareSubjects(const Subject& before, const Subject& after, const FunctionNames& function_names,
                     const DiffOptions& options, GraphDiff& diff);

absl::StatusOr<GraphDiff> DiffListings(absl::string_view before, absl::string_view after, const DiffOptions& options);

}  // namespace quantize::diff
