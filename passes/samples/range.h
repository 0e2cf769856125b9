#pragma once

#include <algorithm>
#include <limits>
#include <map>
#include <string>

namespace quantize {

struct Range {
  float min = 0;
  float max = 0;

  static Range Unbounded() { return {-std::numeric_limits<float>::infinity(), std::numeric_limits<float>::infinity()}; }

  Range Union(const Range& other) const { return {std::min(min, other.min), std::max(max, other.max)}; }
  // Where the values of this range end up when they are clamped to `bounds`.
  Range ClampedTo(const Range& bounds) const {
    return {std::clamp(min, bounds.min, bounds.max), std::clamp(max, bounds.min, bounds.max)};
  }
  bool operator==(const Range&) const = default;
};

// By the name of a value: "node" or "node:port".
using Ranges = std::map<std::string, Range>;

}  // namespace quantize
