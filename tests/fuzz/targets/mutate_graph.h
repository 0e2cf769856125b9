#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"

namespace quantize {

// Changes an op, attribute or edge of a serialized graph, which changing bytes seldom achieves without breaking the
// file. Nothing if the bytes are no graph.
std::optional<std::string> MutateGraph(absl::string_view bytes, uint32_t seed);

}  // namespace quantize
