#include "cli/files.h"

#include "passes/samples/labels.h"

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

}  // namespace quantize::cli
