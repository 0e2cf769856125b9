#include "cli/outputs.h"

#include <unistd.h>

#include <filesystem>

#include "rewriter/formats/files.h"

namespace quantize::cli {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

// An input that cannot be found is left for the command to report.
Paths ModelFiles(const fs::path& model, const fs::path& checkpoint) {
  if (model.empty()) return {};
  const fs::path graph = FindGraphFile(model).value_or(model);
  const std::optional<fs::path> prefix = FindCheckpoint(graph, checkpoint).value_or(std::nullopt);
  Paths files = prefix ? FilesOfCheckpoint(*prefix) : Paths();
  files.push_back(graph);
  return files;
}

Paths InputFiles(const Arguments& arguments) {
  Paths files = ModelFiles(arguments.in, arguments.options.inference.checkpoint);
  for (const fs::path data :
       {arguments.calibration, arguments.data, arguments.labels, arguments.ranges, arguments.config}) {
    const Paths parts = FilesOfDataset(data).value_or(Paths());
    files.append_range(parts);
  }
  return files;
}

absl::Status CheckCanCreate(const fs::path& path) {
  if (path.empty()) return InvalidArgument("--out is required; run with --help for more information");
  std::error_code error;
  if (fs::is_other(path, error)) return absl::OkStatus();
  const fs::path folder = fs::absolute(path, error).parent_path();
  if (!fs::is_directory(folder, error)) {
    return InvalidArgument("%s: the folder %s does not exist; create it first", path.string(), folder.string());
  }
  if (access(folder.c_str(), W_OK) == 0) return absl::OkStatus();
  return InvalidArgument("%s: the folder %s is read-only; name another", path.string(), folder.string());
}

absl::Status CheckOutputFile(const std::string& flag, const fs::path& path, const Arguments& arguments) {
  std::error_code error;
  if (fs::is_directory(path, error)) return InvalidArgument("%s: it is a folder; give %s a file", path.string(), flag);
  RETURN_IF_ERROR(CheckCanCreate(path));
  if (!fs::exists(path, error)) return absl::OkStatus();
  for (const fs::path& input : InputFiles(arguments)) {
    if (fs::equivalent(path, input, error)) {
      return InvalidArgument("%s: this is also an input; give %s another path", path.string(), flag);
    }
  }
  return absl::OkStatus();
}

bool LiesWithin(const fs::path& path, const fs::path& folder) {
  std::error_code error;
  for (fs::path at = fs::canonical(path, error); at.has_relative_path(); at = at.parent_path()) {
    if (fs::equivalent(at, folder, error)) return true;
  }
  return false;
}

}  // namespace

absl::Status CheckOutputs(const Arguments& arguments) {
  return arguments.out.empty() ? CheckCanCreate(arguments.out) : CheckNamedOutputs(arguments);
}

absl::Status CheckNamedOutputs(const Arguments& arguments) {
  std::vector<std::pair<std::string, std::string>> outputs = {{"--out", arguments.out},
                                                              {"--save-ranges", arguments.save_ranges}};
  for (const std::string& path : arguments.reports) outputs.emplace_back("--report", path);
  for (auto output = outputs.begin(); output != outputs.end(); ++output) {
    const auto& [flag, path] = *output;
    if (path.empty()) continue;
    RETURN_IF_ERROR(CheckOutputFile(flag, path, arguments));
    for (auto earlier = outputs.begin(); earlier != output; ++earlier) {
      if (IsSameFile(earlier->second, path)) {
        return InvalidArgument("%s: both %s and %s name this file; give each its own", path, earlier->first, flag);
      }
    }
  }
  return absl::OkStatus();
}

absl::Status CheckOutputFolder(const Arguments& arguments) {
  // Without a trailing slash, after which the folder would count as its own parent.
  const fs::path folder = (fs::path(arguments.out) / "").parent_path();
  RETURN_IF_ERROR(CheckCanCreate(folder));
  std::error_code error;
  if (!fs::exists(folder, error)) return absl::OkStatus();
  if (!fs::is_directory(folder, error)) return InvalidArgument("%s: it is a file; give --out a folder", arguments.out);
  // The result has the names of its source's files, so it would replace them.
  for (const fs::path& input : ModelFiles(arguments.in, arguments.options.inference.checkpoint)) {
    if (LiesWithin(input, folder) || IsSameFile(fs::absolute(input, error).parent_path(), folder)) {
      return InvalidArgument("%s: this folder holds the input; give --out another", arguments.out);
    }
  }
  if (LiesWithin(".", folder)) {
    return InvalidArgument(
        "%s: the folder is replaced as a whole, so it cannot hold the working directory; give --out another",
        arguments.out);
  }
  return absl::OkStatus();
}

}  // namespace quantize::cli
