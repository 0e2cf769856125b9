#pragma once

#include <optional>
#include <vector>

#include "rewriter/graph/node.h"

namespace quantize::simplify {

// y[i] = x[i] * scale(i) + offset(i) over a tensor in row-major order, where both repeat with one period. Described
// like this, a per-channel step is the same before and after any reshape.
class Affine {
 public:
  Affine() = default;
  Affine(std::vector<double> scales, std::vector<double> offsets);

  int64_t period() const { return std::ssize(scales_); }
  double scale(int64_t index) const { return scales_[index % period()]; }
  double offset(int64_t index) const { return offsets_[index % period()]; }

  // Scales within float rounding of 1, as a product and a later division by the same constant leave, do not count.
  bool scales() const;
  bool shifts() const;
  bool keeps_order() const;

  Affine Then(const Affine& next) const;
  // Elements `first` to `first + count`, as float vectors.
  Tensor Scales(int64_t count, int64_t first = 0) const;
  Tensor Offsets(int64_t count, int64_t first = 0) const;

 private:
  std::vector<double> scales_ = {1};
  std::vector<double> offsets_ = {0};
};

struct AffineStep {
  enum class Extent { kScalar, kLastAxis, kSeveralAxes };

  Value input;
  Affine affine;
  Extent extent = Extent::kScalar;
};

// BatchNorm in inference mode, BiasAdd, Neg, or Mul, RealDiv, Add or Sub with a finite constant that spans trailing
// axes. The node must work on floats with the channels last, and must keep the shape of its input.
std::optional<AffineStep> MatchAffineStep(const Node& node);

// What may trade places with a node that moves, selects or pools the elements of its input 0.
struct Passage {
  bool Admits(const Affine& affine) const {
    return channels % affine.period() == 0 && (!needs_kept_order || affine.keeps_order());
  }
  // What may pass both nodes.
  Passage And(const Passage& other) const;

  // The period of an affine step must divide this; 0 admits any.
  int64_t channels = 0;
  bool needs_kept_order = false;
  bool admits_clamps = true;
};

std::optional<Passage> PassageThrough(const Node& node);

}  // namespace quantize::simplify
