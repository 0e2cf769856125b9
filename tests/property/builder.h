#pragma once

#include <random>
#include <span>
#include <string>
#include <vector>

#include "rewriter/graph/graph.h"

namespace quantize::property {

class Builder;

// Adds some nodes after `x`. Returns a null value if `x` does not suit it.
using Block = Value (*)(Builder& b, Value x);

// The seeded choices and the nodes of one graph. A node that cannot be built is a null value, as is all that reads one.
class Builder {
 public:
  explicit Builder(uint32_t seed) : random_(seed) {}

  // Both bounds are included.
  int64_t Int(int64_t low, int64_t high) { return low + static_cast<int64_t>(random_() % (high - low + 1)); }
  bool OneIn(int64_t count) { return Int(1, count) == 1; }
  float Real(float low, float high) { return low + (high - low) * static_cast<float>(random_() >> 8) / (1 << 24); }
  template <class T>
  T Pick(std::initializer_list<T> options) {
    return options.begin()[Int(0, std::ssize(options) - 1)];
  }
  template <class T>
  T Pick(const std::vector<T>& options) {
    return options[Int(0, std::ssize(options) - 1)];
  }
  Ints Permutation(int count);
  Tensor Uniform(Dims dims, float low, float high);

  Value Op(const std::string& op, std::vector<Value> inputs, Attrs attrs = {});
  Value Const(Tensor value);
  Value Scalar(float value) { return Const(Tensor::Scalar(value)); }
  Value Index(int64_t value) { return Const(Tensor::Scalar(static_cast<int32_t>(value))); }
  Value Indices(const Ints& values) { return Const(Tensor::Vector(values).CastTo(DType::kInt32)); }
  Value Pairs(const Ints& values);
  // At times with dead, tiny or huge channels, or shared with an earlier node.
  Value Parameter(const Dims& dims, float bound = 1);
  // The same, at times computed or rounded by a learned quantizer.
  Value Weights(const Dims& dims);
  // Brings a value from outside into the branch or loop that is being built.
  Value Capture(Value outer);

  bool IsChannelsFirst(Value x) const { return channels_first && x.shape().rank() == 4; }
  int ChannelAxis(Value x) const { return IsChannelsFirst(x) ? 1 : x.shape().rank() - 1; }
  int64_t Channels(Value x) const { return x.shape().dim(ChannelAxis(x)); }
  std::string Format(Value x) const { return IsChannelsFirst(x) ? "NCHW" : "NHWC"; }
  // Strides, windows or dilations in the layout of `x`.
  Ints Spatial(Value x, int64_t rows, int64_t columns) const;

  // Forgets the nodes whose id is `first` or more.
  void RemoveFrom(int first);

  Graph graph;
  bool channels_first = false;
  // The results of earlier blocks, outside any branch or loop.
  std::vector<Value> earlier;
  // A boolean input, if the graph has one.
  Value flag;
  // Inside a branch, the node that its constants wait for; inside a loop, its frame.
  const Node* pivot = nullptr;
  std::string frame;

 private:
  void Degenerate(Tensor& tensor);

  std::mt19937 random_;
};

std::span<const Block> LayerBlocks();
// Each keeps the shape of its input.
std::span<const Block> PointwiseBlocks();
std::span<const Block> MovementBlocks();
std::span<const Block> StructureBlocks();

Value AnyOf(std::span<const Block> blocks, Builder& b, Value x);
// A layer that changes only the number of channels.
Value Project(Builder& b, Value x, int64_t channels);

}  // namespace quantize::property
