#pragma once

#include "rewriter/graph/status.h"

namespace quantize {

// How much of a file RefuseMistakenFile() needs to see.
inline constexpr int kFileHeadBytes = 512;

// Fails, naming the cause, on what people give in place of any file: a failed download, an archive, a pickle, UTF-16.
absl::Status RefuseMistakenFile(absl::string_view head);

// Without a UTF-8 byte-order mark.
absl::string_view WithoutByteOrderMark(absl::string_view text);

}  // namespace quantize
