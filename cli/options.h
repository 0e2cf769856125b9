#pragma once

#include <string>
#include <vector>

#include "cli/arguments.h"

// A command's flags for a caller that brings its own models and does its own printing, as the Python package does.
// The conversion is the command "".
namespace quantize::cli {

struct OptionDescription {
  // Without dashes in front.
  std::string flag;
  std::string help;
  // The word that stands for the value in --help.
  std::string type;
  std::vector<std::string> choices;
  bool is_switch = false;
  bool repeats = false;
};

std::vector<OptionDescription> DescribeOptions(const std::string& command);

absl::StatusOr<Arguments> ParseOptions(const std::string& command, std::vector<std::string> words);

}  // namespace quantize::cli
