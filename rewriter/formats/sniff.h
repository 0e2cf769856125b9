#pragma once

#include "rewriter/formats/graph_io.h"

namespace quantize {

// What a file holds, as far as its outline tells.
struct Outline {
  Encoding encoding = Encoding::kBinary;
  Container container = Container::kGraphDef;
  // The bytes without a byte-order mark or title.
  absl::string_view body;
  int title_lines = 0;
};

// Fails, naming the cause, on a truncated binary file and on the files that are commonly mistaken for a graph.
absl::StatusOr<Outline> Sniff(absl::string_view bytes);

}  // namespace quantize
