#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "rewriter/graph/tensor_type.h"

namespace quantize {

// An entry of a collection of variables. Names of tensors carry their port, as in "dense/kernel:0".
struct VariableInfo {
  std::string variable_name;
  std::string initial_value_name;
  std::string initializer_name;
  std::string snapshot_name;
  bool is_resource = false;
  bool trainable = false;
  // The rest of the VariableDef, serialized.
  std::string extra_fields;
};

// One of the lists is in use.
struct Collection {
  // Nodes or tensors.
  std::vector<std::string> names;
  std::vector<VariableInfo> variables;
  // The serialized CollectionDef, for any other kind.
  std::string opaque;
};

struct Saver {
  std::string filename_tensor_name;
  std::string save_tensor_name;
  std::string restore_op_name;
  // The rest of the SaverDef, serialized.
  std::string extra_fields;
};

struct Signature {
  struct Entry {
    std::string key;
    // "node:port"; empty for a sparse or composite tensor.
    std::string tensor_name;
    TensorType type;
  };

  // Sorted by key.
  std::vector<Entry> inputs;
  std::vector<Entry> outputs;
};

// What a MetaGraphDef holds beside its graph.
struct MetaInfo {
  std::map<std::string, Collection> collections;
  std::optional<Saver> saver;
  // Without TensorFlow's internal ones, such as "__saved_model_init_op". They are only read, and are written back from
  // `extra_fields`.
  std::map<std::string, Signature> signatures;
  // The rest of the MetaGraphDef, serialized.
  std::string extra_fields;
};

}  // namespace quantize
