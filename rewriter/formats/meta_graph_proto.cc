#include "rewriter/formats/meta_graph_proto.h"

#include <algorithm>
#include <array>
#include <utility>

#include "rewriter/formats/tensor_proto.h"

namespace quantize {
namespace {

// A list of bytes does not say what it holds. TensorFlow registers VariableDef for these keys.
bool HoldsVariables(absl::string_view key) {
  constexpr std::array kKeys = {"variables",        "trainable_variables",      "local_variables", "model_variables",
                                "metric_variables", "moving_average_variables", "global_step"};
  return std::ranges::contains(kKeys, key);
}

std::string Take(std::string* field) { return std::exchange(*field, {}); }

std::optional<VariableInfo> DecodeVariable(const std::string& bytes) {
  schema::VariableDef proto;
  if (!proto.ParseFromString(bytes)) return std::nullopt;
  VariableInfo variable{Take(proto.mutable_variable_name()),
                        Take(proto.mutable_initial_value_name()),
                        Take(proto.mutable_initializer_name()),
                        Take(proto.mutable_snapshot_name()),
                        proto.is_resource(),
                        proto.trainable()};
  proto.clear_is_resource();
  proto.clear_trainable();
  variable.extra_fields = proto.SerializeAsString();
  return variable;
}

std::string EncodeVariable(const VariableInfo& variable) {
  schema::VariableDef proto;
  proto.ParseFromString(variable.extra_fields);
  proto.set_variable_name(variable.variable_name);
  proto.set_initial_value_name(variable.initial_value_name);
  proto.set_initializer_name(variable.initializer_name);
  proto.set_snapshot_name(variable.snapshot_name);
  proto.set_is_resource(variable.is_resource);
  proto.set_trainable(variable.trainable);
  return proto.SerializeAsString();
}

Collection DecodeCollection(const std::string& key, const schema::CollectionDef& proto) {
  if (proto.has_node_list()) return {.names = {proto.node_list().value().begin(), proto.node_list().value().end()}};
  if (!proto.has_bytes_list() || !HoldsVariables(key)) return {.opaque = proto.SerializeAsString()};
  Collection collection;
  for (const std::string& bytes : proto.bytes_list().value()) {
    std::optional<VariableInfo> variable = DecodeVariable(bytes);
    if (!variable) return {.opaque = proto.SerializeAsString()};
    collection.variables.push_back(*std::move(variable));
  }
  return collection;
}

void EncodeCollection(const Collection& collection, schema::CollectionDef& proto) {
  proto.ParseFromString(collection.opaque);
  for (const std::string& name : collection.names) proto.mutable_node_list()->add_value(name);
  for (const VariableInfo& variable : collection.variables) {
    proto.mutable_bytes_list()->add_value(EncodeVariable(variable));
  }
}

std::vector<Signature::Entry> DecodeEntries(const google::protobuf::RepeatedPtrField<schema::TensorInfoEntry>& protos) {
  std::vector<Signature::Entry> entries;
  for (const schema::TensorInfoEntry& proto : protos) {
    const schema::TensorInfo& info = proto.value();
    const Shape shape = info.has_tensor_shape() ? DecodeShape(info.tensor_shape()) : Shape();
    entries.push_back({proto.key(), info.name(), {WithoutRef(static_cast<DType>(info.dtype())), shape}});
  }
  std::stable_sort(entries.begin(), entries.end(), [](const auto& a, const auto& b) { return a.key < b.key; });
  return entries;
}

}  // namespace

MetaInfo DecodeMetaInfo(schema::MetaGraphDef& proto) {
  MetaInfo meta;
  for (const schema::CollectionEntry& entry : proto.collection_def()) {
    meta.collections[entry.key()] = DecodeCollection(entry.key(), entry.value());
  }
  for (const schema::SignatureEntry& entry : proto.signature_def()) {
    if (entry.key().starts_with("__saved_model_")) continue;
    meta.signatures[entry.key()] = {DecodeEntries(entry.value().inputs()), DecodeEntries(entry.value().outputs())};
  }
  if (proto.has_saver_def()) {
    schema::SaverDef& saver = *proto.mutable_saver_def();
    meta.saver = {Take(saver.mutable_filename_tensor_name()), Take(saver.mutable_save_tensor_name()),
                  Take(saver.mutable_restore_op_name()), saver.SerializeAsString()};
  }
  proto.clear_graph_def();
  proto.clear_collection_def();
  proto.clear_saver_def();
  meta.extra_fields = proto.SerializeAsString();
  return meta;
}

void EncodeMetaInfo(const MetaInfo& meta, schema::MetaGraphDef& proto) {
  proto.ParseFromString(meta.extra_fields);
  for (const auto& [key, collection] : meta.collections) {
    schema::CollectionEntry& entry = *proto.add_collection_def();
    entry.set_key(key);
    EncodeCollection(collection, *entry.mutable_value());
  }
  if (!meta.saver) return;
  schema::SaverDef& saver = *proto.mutable_saver_def();
  saver.ParseFromString(meta.saver->extra_fields);
  if (meta.saver->extra_fields.empty()) saver.set_version(schema::V2);
  saver.set_filename_tensor_name(meta.saver->filename_tensor_name);
  saver.set_save_tensor_name(meta.saver->save_tensor_name);
  saver.set_restore_op_name(meta.saver->restore_op_name);
}

}  // namespace quantize
