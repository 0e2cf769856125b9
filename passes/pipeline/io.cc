#include "passes/io.h"

#include <mutex>

#include "rewriter/formats/files.h"
#include "rewriter/formats/sniff.h"

namespace quantize {

DataSource DataFromPath(std::filesystem::path path, Preprocessing preprocessing) {
  return [path = std::move(path), preprocessing = std::move(preprocessing)](const std::vector<DataInput>& inputs) {
    return OpenDataset(path, inputs, preprocessing);
  };
}

DataSource DataFromTensors(NamedTensors tensors, Preprocessing preprocessing) {
  return DataFromCallback(1, [tensors = std::move(tensors)](int64_t) { return tensors; }, std::move(preprocessing));
}

DataSource DataFromCallback(int64_t count, BatchReader read, Preprocessing preprocessing) {
  // A source may be opened more than once, and its datasets be read side by side.
  const BatchReader in_turn = [read = std::make_shared<BatchReader>(std::move(read)),
                               mutex = std::make_shared<std::mutex>()](int64_t index) {
    const std::lock_guard lock(*mutex);
    return (*read)(index);
  };
  return [count, in_turn, preprocessing = std::move(preprocessing)](const std::vector<DataInput>& inputs) {
    return OpenBatches(count, in_turn, inputs, preprocessing);
  };
}

absl::Status Save(absl::string_view bytes, const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const Outline outline, At("the result", Sniff(bytes)));
  const Target named = TargetFor(path);
  const bool wants_text = EncodingFor(path) == Encoding::kText;
  if ((named == Target::kTflite && outline.container != Container::kTflite) ||
      (named == Target::kOnnx && outline.container != Container::kOnnx) ||
      (wants_text && IsImported(outline.container))) {
    return InvalidArgument("%s: the result has another format; convert with the matching --target, or rename the file",
                           path.string());
  }
  if (!wants_text || outline.encoding == Encoding::kText) return WriteFile(path, bytes);
  ASSIGN_OR_RETURN(const MetaGraph parsed, At("the result", ParseMetaGraph(bytes)));
  ASSIGN_OR_RETURN(const std::string text, parsed.container == Container::kGraphDef
                                               ? SerializeGraph(parsed.graph, Encoding::kText)
                                               : SerializeMetaGraph(parsed.graph, parsed.meta, Encoding::kText));
  return WriteFile(path, text);
}

}  // namespace quantize
