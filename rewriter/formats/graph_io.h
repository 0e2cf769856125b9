#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "rewriter/formats/meta_graph.h"
#include "rewriter/graph/graph.h"

namespace quantize {

enum class Encoding { kBinary, kText };

// Text for ".pbtxt" and ".txt", else binary.
Encoding EncodingFor(const std::filesystem::path& path);

enum class Container { kGraphDef, kMetaGraphDef, kSavedModel, kTflite, kOnnx };

// Another runtime's format, which is read as TensorFlow ops with FakeQuant nodes on the file's grids.
inline bool IsImported(Container container) { return container == Container::kTflite || container == Container::kOnnx; }

struct MetaGraph {
  Container container = Container::kGraphDef;
  Graph graph;
  // Empty for a GraphDef.
  MetaInfo meta;
  // What was skipped in a text file, for the user: a title, or fields that we do not know.
  std::vector<std::string> notes;
};

// Takes a GraphDef, a MetaGraphDef or a SavedModel message, text or binary. Of a SavedModel it takes the graph that is
// tagged for serving.
absl::StatusOr<MetaGraph> ParseMetaGraph(absl::string_view bytes);

// The same, for callers that need only the graph.
absl::StatusOr<Graph> ParseGraph(absl::string_view bytes);

// Equal graphs give equal bytes. Fails beyond protobuf's limit of 2 GB.
absl::StatusOr<std::string> SerializeGraph(const Graph& graph, Encoding encoding = Encoding::kBinary);
absl::StatusOr<std::string> SerializeMetaGraph(const Graph& graph, const MetaInfo& meta,
                                               Encoding encoding = Encoding::kBinary);

}  // namespace quantize
