#pragma once

#include <vector>

#include "rewriter/graph/attr.h"

namespace quantize {

// The value that TensorFlow assumes where a node leaves an attribute out.
struct DefaultAttr {
  absl::string_view name;
  Attr value;
  // TensorFlow 1.14 has the op, but rejects this attribute.
  bool is_recent = false;
};

// Covers the ops that we know, and common ones of training and input pipelines. Empty for any other.
const std::vector<DefaultAttr>& DefaultAttrsOf(absl::string_view op);

}  // namespace quantize
