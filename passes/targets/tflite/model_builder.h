#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "rewriter/formats/schema/tflite_generated.h"
#include "rewriter/graph/attr.h"
#include "rewriter/graph/status.h"
#include "rewriter/graph/tensor.h"
#include "rewriter/ops/grid.h"

namespace quantize::tflite {

using Op = lite::BuiltinOperator;
using TensorId = int32_t;
using TensorIds = std::vector<TensorId>;

// The shape of a tensor, and its sizes while the free axes of the inputs are 1.
struct Extent {
  static Extent Fixed(const Dims& dims) { return {dims, dims}; }

  Shape shape;
  Dims initial;
};

struct TensorSpec {
  DType dtype = DType::kFloat;
  Extent extent;
  // Of an int8 activation or scalar. Its codes run from 0 to 255, like those of every Grid; the file's are 128 less.
  std::optional<Grid> grid;
  // Of weights and biases, whose zero points are 0.
  std::vector<float> channel_scales;
  int channel_axis = 0;
  std::optional<Tensor> constant;
  std::string name;
};

// The table of an operator's options, and the first version of the operator that understands them.
struct Options {
  Options() = default;
  template <class Table>
  Options(flatbuffers::Offset<Table> table, int version = 1)
      : type(lite::BuiltinOptionsTraits<Table>::enum_value), table(table.Union()), version(version) {}

  lite::BuiltinOptions type = lite::BuiltinOptions::NONE;
  flatbuffers::Offset<void> table;
  int version = 1;
};

struct Operation {
  Op op;
  TensorIds inputs;
  TensorIds outputs;
  Options options;
};

// Nothing for a type that the format lacks.
std::optional<lite::TensorType> FileType(DType dtype);

// Gathers tensors and operators, in the order of execution, and serializes those that the outputs need.
class ModelBuilder {
 public:
  // For making Options.
  flatbuffers::FlatBufferBuilder& file() { return file_; }
  // Later tensors take this name.
  void SetScope(std::string name) { scope_ = std::move(name); }

  TensorId AddTensor(TensorSpec spec);
  TensorId Constant(Tensor value);
  TensorId Scalar(float value) { return Constant(Tensor::Scalar(value)); }
  // An int32 vector.
  TensorId Indices(const Ints& values);
  // The reference stays valid.
  TensorSpec& spec(TensorId id) { return tensors_[id]; }

  void AddOperation(Operation operation) { operations_.push_back(std::move(operation)); }
  // An operator with one new output.
  TensorId Apply(Op op, TensorIds inputs, TensorSpec output, Options options = {});

  // The signature takes its names from the tensors.
  absl::StatusOr<std::string> Serialize(const TensorIds& inputs, const TensorIds& outputs) &&;

 private:
  flatbuffers::FlatBufferBuilder file_;
  std::string scope_;
  std::deque<TensorSpec> tensors_;
  std::vector<Operation> operations_;
};

}  // namespace quantize::tflite
