#include "cli/files.h"

#include <filesystem>

#include "passes/samples/labels.h"
#include "rewriter/formats/files.h"

namespace quantize::cli {

DataSource DataAt(const std::string& path, const Arguments& arguments) {
  if (path.empty()) return nullptr;
  return [path, images = arguments.preprocessing](const std::vector<DataInput>& inputs) {
    return OpenDataset(path, inputs, images);
  };
}

absl::StatusOr<QuantizeOptions> LoadOptions(const Arguments& arguments) {
  QuantizeOptions options = arguments.options;
  options.target = arguments.target.value_or(TargetFor(arguments.out));
  options.write.encoding = EncodingFor(arguments.out);
  options.calibration = DataAt(arguments.calibration, arguments);
  options.validation = DataAt(arguments.data, arguments);
  if (!arguments.labels.empty()) {
    ASSIGN_OR_RETURN(options.labels, ReadLabels(arguments.labels));
  }
  if (!arguments.ranges.empty()) {
    ASSIGN_OR_RETURN(options.fit.pinned_ranges, ReadRanges(arguments.ranges));
  }
  return options;
}

absl::Status CheckOutput(const std::string& flag, const std::string& path, const Arguments& arguments) {
  if (path.empty()) return InvalidArgument("%s is required; run with --help for more information", flag);
  std::error_code ignored;
  const std::filesystem::path folder = std::filesystem::absolute(path, ignored).parent_path();
  if (!std::filesystem::is_directory(folder, ignored)) {
    return InvalidArgument("%s: the folder %s does not exist; create it first", path, folder.string());
  }
  for (const std::string& input :
       {arguments.in, arguments.in + "/saved_model.pb", arguments.calibration, arguments.data, arguments.labels}) {
    if (IsSameFile(path, input)) return InvalidArgument("%s: this is also an input; give %s another path", path, flag);
  }
  return absl::OkStatus();
}

}  // namespace quantize::cli
