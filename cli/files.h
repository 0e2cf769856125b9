#pragma once

#include <string>

#include "cli/arguments.h"

namespace quantize::cli {

// The options with the data, labels and ranges that the flags name.
absl::StatusOr<QuantizeOptions> LoadOptions(const Arguments& arguments);

}  // namespace quantize::cli
