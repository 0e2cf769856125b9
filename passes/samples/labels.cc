#include "passes/samples/labels.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "rewriter/formats/files.h"
#include "rewriter/formats/mistaken_files.h"
#include "rewriter/formats/npy.h"

namespace quantize {
namespace {

bool IsClassNumber(double value) { return value == std::floor(value) && std::abs(value) <= 1e9; }

absl::StatusOr<std::vector<int64_t>> LabelsOfArray(const Tensor& array) {
  if (array.dtype() == DType::kString) return InvalidArgument("it holds names; give class numbers");
  if (array.size() == 0) return InvalidArgument("it holds no labels; give a class number for each sample");
  const std::vector<float> values = array.ToFloats();
  const bool holds_scores = array.rank() > 1 && array.size() > array.dim(0);
  if (holds_scores || std::all_of(values.begin(), values.end(), IsClassNumber)) return ClassesOf(array);
  return InvalidArgument("it holds fractions; give class numbers, or a row of scores for each sample");
}

// Nothing if the line holds anything else.
std::optional<std::vector<int64_t>> ClassNumbersIn(absl::string_view line) {
  std::vector<int64_t> numbers;
  for (const absl::string_view word :
       absl::StrSplit(line.substr(0, line.find('#')), absl::ByAnyChar(" \t,;\"'[]"), absl::SkipEmpty())) {
    double number = 0;
    if (!absl::SimpleAtod(word, &number) || !IsClassNumber(number)) return std::nullopt;
    numbers.push_back(static_cast<int64_t>(number));
  }
  return numbers;
}

// One column or one row. Lines above the first number are a heading; a label lost that way shows in their count.
absl::StatusOr<std::vector<int64_t>> LabelsOfText(absl::string_view bytes) {
  RETURN_IF_ERROR(RefuseMistakenFile(bytes));
  const std::string text = absl::StrReplaceAll(WithoutByteOrderMark(bytes), {{"\r\n", "\n"}, {"\r", "\n"}});
  std::vector<int64_t> labels;
  int line_number = 0;
  int rows = 0;

  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    ++line_number;
    const std::optional<std::vector<int64_t>> numbers = ClassNumbersIn(line);
    if (!numbers && rows > 0) {
      return InvalidArgument("line %d: this is not a class number; give one per line, or a .npy file", line_number);
    }
    if (!numbers || numbers->empty()) continue;
    labels.insert(labels.end(), numbers->begin(), numbers->end());
    if (++rows > 1 && labels.size() > rows) {
      return InvalidArgument("line %d: the lines hold several numbers; keep only the column of classes", line_number);
    }
  }
  if (labels.empty()) return InvalidArgument("no line holds only a class number; give one per line, or a .npy file");
  return labels;
}

}  // namespace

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
  if (!bytes.starts_with("\x93NUMPY") && !bytes.starts_with("PK\3\4")) return At(path.string(), LabelsOfText(bytes));
  ASSIGN_OR_RETURN(const Tensor array, ReadNpy(path));
  return At(path.string(), LabelsOfArray(array));
}

}  // namespace quantize
