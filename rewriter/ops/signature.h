#pragma once

#include <vector>

#include "rewriter/ops/call.h"

namespace quantize::ops {

// The inputs that an op takes, written as one word for each, such as "real:4 index:1" or "T... index:0".
//
//   T, number, real   The node's main type, the same for all such inputs. Evaluation takes any elements for T,
//                     integers, reals and bools for number, and only reals for real.
//   float             Any real type.
//   index             Any integer type.
//   code              A quantized type.
//   bool, string, complex, resource, variant, any
//
// ":k" demands rank k, and "..." lets one word stand for any number of inputs.
class Signature {
 public:
  explicit Signature(absl::string_view text);

  // Checks the count, types and ranks of a call's inputs, and fills in those that inference did not know.
  absl::Status Apply(Call& call) const;
  // Whether evaluation handles this type as an input.
  bool Evaluates(int index, int count, DType dtype) const;
  // Whether an input may have this type at all.
  bool Accepts(int index, int count, DType dtype) const;
  bool HasMainType(int index, int count) const;

 private:
  enum class Kind { kT, kNumber, kReal, kFloat, kIndex, kCode, kBool, kString, kComplex, kResource, kVariant, kAny };
  struct Parameter {
    Kind kind = Kind::kAny;
    int rank = -1;
  };

  Parameter ParameterAt(int index, int count) const;
  absl::Status ApplyMainType(Call& call) const;

  std::vector<Parameter> parameters_;
  // The position of the word with "...", or -1.
  int repeated_ = -1;
};

}  // namespace quantize::ops
