#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "rewriter/formats/checkpoint.h"
#include "rewriter/formats/graph_io.h"

namespace quantize {

// Where a checkpoint keeps a variable: the arguments of Checkpoint::Read().
struct VariableSource {
  std::string key;
  std::string slice;

  bool operator==(const VariableSource&) const = default;
};

// A SavedModel of any generation is a plain graph here. A signature names Placeholders and the outputs of a call, whose
// further inputs are the Const and VarHandleOp nodes that the function captured.
struct Model {
  // The file that holds the graph; for a SavedModel, its saved_model.pb.
  std::filesystem::path path;
  Container container = Container::kGraphDef;
  Graph graph;
  MetaInfo meta;
  // By the name of a variable's node: what the graph's savers restore into it, the model's own saver first.
  std::map<std::string, std::vector<VariableSource>> variable_sources;
  // What was skipped in the file, for the user.
  std::vector<std::string> notes;
};

// `path` itself, or for a folder the file in it that holds the graph.
absl::StatusOr<std::filesystem::path> FindGraphFile(const std::filesystem::path& path);

// Takes a GraphDef or MetaGraphDef file, or a SavedModel's folder or saved_model.pb. The content decides which it is.
absl::StatusOr<Model> ReadModel(const std::filesystem::path& path);

// The same for the content of such a file. `path` names the model in messages, and a checkpoint is sought beside it.
absl::StatusOr<Model> ParseModel(absl::string_view bytes, const std::filesystem::path& path = "<memory>");

// Where `checkpoint` keeps a Variable, VariableV2 or VarHandleOp node of the model's graph: where a saver restores it
// from, else under its own name. NotFound if it is in neither place; another error if it has another type or shape.
absl::StatusOr<VariableSource> LocateVariable(const Model& model, const Checkpoint& checkpoint, const Node& variable);

absl::StatusOr<Tensor> ReadVariable(const Model& model, const Checkpoint& checkpoint, const Node& variable);

}  // namespace quantize
