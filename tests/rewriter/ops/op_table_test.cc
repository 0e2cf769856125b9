#include <cstdlib>

#include "absl/strings/str_replace.h"
#include "rewriter/formats/files.h"
#include "rewriter/ops/registry.h"
#include "tests/support/status_matchers.h"

namespace quantize::ops {
namespace {

const char* Describe(QuantRole role) {
  switch (role) {
    case QuantRole::kFloat:
      return "";
    case QuantRole::kLayer:
      return "layer with weights";
    case QuantRole::kElementwise:
      return "elementwise";
    case QuantRole::kMovement:
      return "moves elements";
    case QuantRole::kConcat:
      return "concatenation";
    case QuantRole::kMaxPool:
      return "max pooling";
    case QuantRole::kAveragePool:
      return "average pooling";
    case QuantRole::kMean:
      return "mean";
    case QuantRole::kFakeQuant:
      return "fixes a grid";
    case QuantRole::kShapeOnly:
      return "reads only the shape";
  }
  return "";
}

// For each family, one row for the ops that agree in both columns.
std::string OpTableInMarkdown() {
  std::string page;
  for (auto op = AllOps().begin(); op != AllOps().end();) {
    const char* family = op->family;
    std::vector<std::pair<std::string, std::string>> rows;
    for (; op != AllOps().end() && op->family == family; ++op) {
      const unsigned flags = op->def.flags;
      const char* runs = (flags & kControlFlow) != 0 ? "executor" : ((flags & kTypesOnly) != 0 ? "no" : "yes");
      const std::string columns = absl::StrCat(runs, " | ", Describe(op->def.role));
      auto row = std::find_if(rows.begin(), rows.end(), [&](const auto& other) { return other.first == columns; });
      if (row == rows.end()) row = rows.insert(row, {columns, ""});
      absl::StrAppend(&row->second, row->second.empty() ? "`" : ", `", op->name, "`");
    }
    absl::StrAppend(&page, "\n### ", family, "\n\n| Ops | Runs | Role |\n| --- | --- | --- |\n");
    for (const auto& [columns, names] : rows) absl::StrAppend(&page, "| ", names, " | ", columns, " |\n");
  }
  return absl::StrReplaceAll(page, {{"|  |", "| |"}});
}

TEST(OpTable, IsCurrentInTheDocs) {
  const std::string path = QUANTIZE_SOURCE_DIR "/docs/ops.md";
  const std::string marker = "<!-- generated -->\n";
  ASSERT_OK_AND_ASSIGN(const std::string page, ReadFile(path));
  ASSERT_NE(page.find(marker), std::string::npos);
  const std::string current = page.substr(0, page.find(marker)) + marker + OpTableInMarkdown();
  if (std::getenv("UPDATE_GOLDENS") != nullptr) {
    ASSERT_OK(WriteFile(path, current));
  } else {
    EXPECT_EQ(page, current) << "Run this test with UPDATE_GOLDENS=1.";
  }
}

TEST(OpTable, DefinesEachOpOnce) {
  for (const RegisteredOp& op : AllOps()) EXPECT_EQ(FindOp(op.name), &op) << op.name;
}

}  // namespace
}  // namespace quantize::ops
