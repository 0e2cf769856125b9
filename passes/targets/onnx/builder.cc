#include "passes/targets/onnx/builder.h"

#include <algorithm>
#include <ranges>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "rewriter/ops/strided.h"

namespace quantize::onnx {

Builder::Builder(const Names& reserved) {
  for (const Name& name : reserved) taken_[name] = 0;
}

Name Builder::UniqueName(absl::string_view suffix) {
  const Name stem = absl::StrCat(scope_, "/", suffix);
  Name name = stem;
  while (!taken_.emplace(name, 0).second) name = absl::StrCat(stem, "_", ++taken_[stem]);
  return name;
}

Name Builder::Add(absl::string_view op, Names inputs, Attrs attrs) {
  return AddWithOutputs(1, op, std::move(inputs), std::move(attrs))[0];
}

Names Builder::AddWithOutputs(size_t outputs, absl::string_view op, Names inputs, Attrs attrs) {
  Names names;
  while (names.size() < outputs) names.push_back(UniqueName(op));
  operations_.push_back({names[0], std::string(op), std::move(inputs), names, std::move(attrs)});
  return names;
}

Name Builder::Const(const Tensor& value) {
  const size_t hash = absl::HashOf(value.bytes(), value.dims());
  const auto [first, last] = constant_names_.equal_range(hash);
  const auto twin = std::find_if(first, last, [&](const auto& entry) { return constants_.at(entry.second) == value; });
  if (twin != last) return twin->second;
  return constant_names_.emplace(hash, UnsharedConst(value))->second;
}

Name Builder::UnsharedConst(Tensor value) {
  return constants_.emplace(UniqueName("Const"), std::move(value)).first->first;
}

Name Builder::Scalar(double value, DType dtype) { return Const(Tensor::Scalar(value).CastTo(dtype)); }

const Tensor* Builder::FindConstant(const Name& name) const {
  const auto found = constants_.find(name);
  return found == constants_.end() ? nullptr : &found->second;
}

Name Builder::Cast(const Name& x, DType dtype) {
  const Tensor* constant = FindConstant(x);
  return constant != nullptr ? Const(constant->CastTo(dtype)) : Add("Cast", {x}, {{"to", dtype}});
}

Name Builder::Reshape(const Name& x, const Dims& dims) {
  const Tensor* constant = FindConstant(x);
  if (constant != nullptr && constant->size() == NumElements(dims)) return Const(constant->Reshaped(dims));
  // By default a zero copies a size of the input.
  const bool is_empty = std::count(dims.begin(), dims.end(), 0) > 0;
  return Add("Reshape", {x, Indices(dims)}, is_empty ? Attrs{{"allowzero", int64_t{1}}} : Attrs());
}

Name Builder::Transpose(const Name& x, const Ints& permutation) {
  const Tensor* constant = FindConstant(x);
  return constant != nullptr ? Const(ops::Transpose(*constant, permutation))
                             : Add("Transpose", {x}, {{"perm", permutation}});
}

Name Builder::Pick(const Name& x, const Ints& indices) {
  const Tensor* constant = FindConstant(x);
  return constant != nullptr ? Const(ops::Take(*constant, 0, indices)) : Add("Gather", {x, Indices(indices)});
}

Name Builder::Unsqueeze(const Name& x, const Ints& axes) {
  return axes.empty() ? x : Add("Unsqueeze", {x, Indices(axes)});
}

Name Builder::Slice(const Name& x, int64_t axis, int64_t begin, int64_t end, int64_t step) {
  return Add("Slice", {x, Indices({begin}), Indices({end}), Indices({axis}), Indices({step})});
}

void Builder::Finish(const Names& results, File& file) && {
  absl::flat_hash_set<Name> inputs;
  for (const Port& input : file.inputs) inputs.insert(input.name);
  absl::flat_hash_map<Name, Name> renamed;
  absl::flat_hash_set<Name> needed;
  for (size_t i = 0; i < results.size(); ++i) {
    Name result = results[i];
    if (result == file.outputs[i].name) continue;
    if (inputs.contains(result) || constants_.contains(result) || renamed.contains(result)) {
      result = Add("Identity", {result});
    }
    renamed[result] = file.outputs[i].name;
    needed.insert(result);
  }

  const auto is_needed = [&](const Name& name) { return needed.contains(name); };
  for (auto& operation : std::views::reverse(operations_)) {
    if (std::none_of(operation.outputs.begin(), operation.outputs.end(), is_needed)) continue;
    needed.insert(operation.inputs.begin(), operation.inputs.end());
    for (Names* names : {&operation.inputs, &operation.outputs}) {
      for (Name& name : *names) {
        if (const auto found = renamed.find(name); found != renamed.end()) name = found->second;
      }
    }
    file.operations.push_back(std::move(operation));
  }
  std::reverse(file.operations.begin(), file.operations.end());
  for (auto& [name, value] : constants_) {
    if (is_needed(name)) file.initializers.push_back({name, std::move(value)});
  }
  file.opset = kOpset;
}

}  // namespace quantize::onnx
