#include "cli/files.h"

#include "passes/io.h"
#include "passes/samples/labels.h"

namespace quantize::cli {

absl::StatusOr<QuantizeOptions> LoadOptions(const Arguments& arguments) {
  QuantizeOptions options = arguments.options;
  options.target = arguments.target.value_or(TargetFor(arguments.out));
  options.write.encoding = EncodingFor(arguments.out);
  if (!arguments.calibration.empty())
    options.calibration = DataFromPath(arguments.calibration, arguments.preprocessing);
  if (!arguments.data.empty()) options.validation = DataFromPath(arguments.data, arguments.preprocessing);
  if (!arguments.labels.empty()) {
    ASSIGN_OR_RETURN(options.labels, ReadLabels(arguments.labels));
  }
  if (!arguments.ranges.empty()) {
    ASSIGN_OR_RETURN(options.fit.pinned_ranges, ReadRanges(arguments.ranges));
  }
  return options;
}

}  // namespace quantize::cli
