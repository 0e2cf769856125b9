#include "passes/samples/labels.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "rewriter/formats/files.h"
#include "rewriter/formats/npy.h"

namespace quantize {

std::vector<int64_t> ClassesOf(const Tensor& scores) {
  const int64_t width = scores.rank() > 1 && scores.size() > 0 ? scores.size() / scores.dim(0) : 1;
  const std::vector<float> values = scores.ToFloats();
  std::vector<int64_t> classes;
  for (auto row = values.begin(); row < values.end(); row += width) {
    classes.push_back(width > 1 ? std::max_element(row, row + width) - row : std::lround(*row));
  }
  return classes;
}

absl::StatusOr<std::vector<int64_t>> ReadLabels(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path, limits::kSideFileBytes));
  if (bytes.starts_with("\x93NUMPY")) {
    ASSIGN_OR_RETURN(const Tensor array, At(path.string(), ParseNpy(bytes)));
    if (array.dtype() == DType::kString)
      return InvalidArgument("%s: it holds names; give class numbers", path.string());
    return ClassesOf(array);
  }
  std::vector<int64_t> labels;
  int line_number = 0;
  for (const absl::string_view line : absl::StrSplit(absl::StripPrefix(bytes, "\xEF\xBB\xBF"), '\n')) {
    ++line_number;
    double label = 0;
    if (absl::StripAsciiWhitespace(line).empty()) continue;
    if (!absl::SimpleAtod(line, &label) || label != std::floor(label) || std::abs(label) > 1e9) {
      return InvalidArgument("%s:%d: this is not a class number; give one per line, or a .npy file", path.string(),
                             line_number);
    }
    labels.push_back(static_cast<int64_t>(label));
  }
  if (labels.empty()) return InvalidArgument("%s: it holds no labels; give one class number per line", path.string());
  return labels;
}

}  // namespace quantize
