#pragma once

#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "rewriter/formats/imported_graph.h"
#include "rewriter/formats/onnx/file.h"

namespace quantize::onnx {

// What an ONNX tensor has become.
struct Imported {
  // Null for a constant until something reads it as a value.
  Value value;
  DType dtype = DType::kFloat;
  // The tensor is NCHW, and `value` the same in NHWC.
  bool is_nhwc = false;
  // The elements of a constant.
  std::optional<Tensor> stored;
  // With `stored`, those are codes and the tensor is what they stand for, with a scale for each index of `grid_axis`.
  // Without, the tensor holds codes and `value` is what they stand for.
  std::optional<ImportedGrid> grid;
  int64_t grid_axis = 0;

  bool HoldsCodesOf(const ImportedGrid& other) const {
    return !stored && grid && grid->scales == other.scales && grid->zero_points == other.zero_points;
  }
};

// Reads one operation's inputs and defines its outputs. The inputs have been checked to exist.
class Importer : public ImportedGraph {
 public:
  bool Knows(const Name& name) const { return tensors_.contains(name); }
  DType TypeOf(const Name& name) const { return tensors_.at(name).dtype; }
  void Define(const Name& name, Imported tensor) { tensors_[name] = std::move(tensor); }
  void Begin(const Operation& operation);

  const Operation& operation() const { return *operation_; }
  int num_inputs() const { return static_cast<int>(operation_->inputs.size()); }
  bool Has(int index) const { return index < num_inputs() && !operation_->inputs[index].empty(); }
  const Imported& input(int index) const { return tensors_.at(operation_->inputs[index]); }
  // Null unless the input is a constant as it is stored.
  const Tensor* constant(int index) const;
  absl::StatusOr<Ints> ConstantInts(int index) const;

  // A tensor in its own order of axes, or one of rank 4 in NHWC.
  Value Plain(const Name& name);
  Value Plain(int index) { return Plain(operation_->inputs[index]); }
  Value Nhwc(int index);
  // Whichever of the two needs no transpose, as input(index).is_nhwc says.
  Value AsHeld(int index) { return input(index).is_nhwc ? Nhwc(index) : Plain(index); }
  // What a tensor of codes stands for on a grid, whose scales run along the last axis.
  Value Dequantized(const Name& name, const ImportedGrid& grid);
  // Where an axis of an input lies in AsHeld().
  int64_t HeldAxis(int index, int64_t axis) const;
  Value Int32(Value x, DType from);
  Value Axis(int64_t axis) { return Const(Tensor::Scalar(axis).CastTo(DType::kInt32)); }
  Value Transposed(Value x, DType dtype, const Ints& permutation);

  // The op in the type of input 0.
  Value Apply(absl::string_view op, std::vector<Value> inputs, Attrs attrs = {});

  // These define output 0, and return OK to end a reading with. The type is that of input 0 unless it is given.
  absl::Status Yield(Imported result);
  absl::Status Yield(Value value, bool is_nhwc = false) { return Yield({value, input(0).dtype, is_nhwc}); }

 private:
  Value Materialize(const Imported& tensor);

  const Operation* operation_ = nullptr;
  absl::flat_hash_map<Name, Imported> tensors_;
};

// The real values of a constant, which may be held as codes.
Tensor StoredValues(const Imported& constant);

struct OpReading {
  // Separated by spaces.
  absl::string_view ops;
  // How many inputs it needs.
  int inputs;
  absl::Status (*read)(Importer& in);
};

std::vector<OpReading> LayerReadings();
std::vector<OpReading> MathReadings();
std::vector<OpReading> ArrayReadings();

}  // namespace quantize::onnx
