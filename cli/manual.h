#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace quantize::cli {

struct FlagManual {
  // With their dashes.
  std::vector<std::string> names;
  std::string summary;
  bool takes_value = false;
  bool takes_path = false;
  std::vector<std::string> choices;
};

// What the parser knows of a command.
struct CommandManual {
  // Empty for the conversion, which is what no command means.
  std::string name;
  std::string summary;
  std::vector<FlagManual> flags;
  // Those without a flag. They have no names.
  std::vector<FlagManual> operands;
};

// The end of a command's --help.
std::string ExamplesOf(absl::string_view command);

// These take the conversion first, then the other commands.
std::string BashCompletion(const std::vector<CommandManual>& commands);
std::string ZshCompletion(const std::vector<CommandManual>& commands);
std::string FishCompletion(const std::vector<CommandManual>& commands);

}  // namespace quantize::cli
