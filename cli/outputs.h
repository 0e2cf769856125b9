#pragma once

#include "cli/arguments.h"

namespace quantize::cli {

// Refuses, before any work is done, an output that is missing, cannot be written, is also an input, or has the path of
// another output.
absl::Status CheckOutputs(const Arguments& arguments);

// The same where --out may be left out.
absl::Status CheckNamedOutputs(const Arguments& arguments);

// The same for an --out that is a folder.
absl::Status CheckOutputFolder(const Arguments& arguments);

}  // namespace quantize::cli
