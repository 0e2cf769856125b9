#pragma once

#include <optional>
#include <string>

#include "passes/diff.h"

namespace quantize::diff {

// Nothing if they agree within the tolerances. Otherwise a sentence on how they differ, which is empty if the two
// values, printed, say it all.
std::optional<std::string> CompareAttrs(const Attr& before, const Attr& after, const DiffOptions& options);

// The same for attributes as a listing prints them.
bool PrintedAttrsAgree(absl::string_view before, absl::string_view after, const DiffOptions& options);

}  // namespace quantize::diff
