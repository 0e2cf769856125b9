#pragma once

#include <optional>
#include <vector>

#include "rewriter/graph/node.h"

// Small questions that several passes ask about nodes.
namespace quantize::simplify {

// A value of which shape inference knows every element.
std::optional<Tensor> KnownTensor(Value value);
// The elements of an integer constant.
std::optional<Ints> ConstantInts(Value value);
// The value of a float constant that has one element and broadcasts against `other` without changing its rank.
std::optional<float> ConstantScalar(Value value, Value other);
// Constant axes of a tensor of the given rank, counted from the front.
std::optional<Ints> ConstantAxes(Value axes, int rank);
// The same for axes from an attribute. Nothing if one is out of range.
std::optional<Ints> NormalizeAxes(Ints axes, int rank);
// The constant permutation, if the value is the result of a Transpose.
std::optional<Ints> PermutationOf(Value value);
bool IsIdentityPermutation(const Ints& permutation);
bool AllEqual(const std::optional<Ints>& values, int64_t expected);
// For two tensors with equally many elements, where a single unknown size follows from the others.
bool HaveSameShape(Value a, Value b);

// The ports that are read or fetched, in ascending order.
std::vector<int> UsedPorts(const Node& node);
// The one reader of a value, if it takes the value as input 0.
const Node* NextInChain(Value value);

// Conv2D, DepthwiseConv2dNative or MatMul on floats.
bool IsLayer(const Node& node);
bool IsBatchNorm(const Node& node);
bool IsFakeQuant(const Node& node);
bool IsPerTensorFakeQuant(const Node& node);
bool IsQuantizeAndDequantize(const Node& node);
bool IsReshaping(const Node& node);
bool IsSwitch(const Node& node);
bool IsEnter(const Node& node);
bool IsChannelsLast(const Node& node);
// Its results depend on its inputs alone, and computing them has no other effect.
bool IsPure(const Node& node);

struct Clamp {
  Value input;
  float low;
  float high;
};

// Relu, Relu6, or ClipByValue, Maximum or Minimum with scalar bounds, on floats. A missing bound is infinite.
std::optional<Clamp> MatchClamp(const Node& node);

}  // namespace quantize::simplify
