#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <tuple>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "rewriter/formats/checkpoint/table.h"
#include "rewriter/formats/checkpoint/versions.h"
#include "rewriter/formats/files.h"
#include "rewriter/formats/mistaken_files.h"
#include "rewriter/formats/schema/checkpoint.pb.h"

namespace quantize {
namespace {

namespace fs = std::filesystem;
using Prefix = std::optional<fs::path>;

// The prefix of the checkpoint that `path` is, or is a file of.
Prefix PrefixOf(const fs::path& path) {
  const std::string name = path.filename().string();
  const absl::string_view whole = WithoutShardSuffix(name);
  for (const absl::string_view stem : {whole, absl::StripSuffix(whole, ".index"), absl::StripSuffix(whole, ".data"),
                                       whole.substr(0, whole.rfind(".meta"))}) {
    const fs::path prefix = path.parent_path() / std::string(stem);
    std::error_code error;
    if (fs::is_regular_file(IndexOf(prefix), error)) return prefix;
    if (absl::EndsWith(stem, ".index")) continue;
    const std::vector<fs::path> files = V1Files(prefix);
    if (files.empty()) continue;
    if (const auto file = OpenFile(files.front()); file.ok() && HasTableMagic(**file)) return prefix;
  }
  // Opening it then says that the index is missing.
  std::error_code error;
  if (absl::EndsWith(whole, ".data") && whole != name && fs::exists(path, error))
    return path.parent_path() / std::string(absl::StripSuffix(whole, ".data"));
  return std::nullopt;
}

struct IgnoreErrors : google::protobuf::io::ErrorCollector {
  void AddError(int /*line*/, int /*column*/, const std::string& /*message*/) override {}
};

// The file names a path on the machine that trained the model. Only its tail is trusted, and only inside `folder`.
Prefix NamedByStateFile(const fs::path& folder) {
  const std::string text = ReadFile(folder / "checkpoint", limits::kSideFileBytes).value_or("");
  // A backslash is a Windows separator, unless it escapes an apostrophe or a byte outside ASCII.
  const std::string portable = absl::StrReplaceAll(
      WithoutByteOrderMark(text), {{"\\\\", "/"}, {"\\2", "\\2"}, {"\\3", "\\3"}, {"\\'", "'"}, {"\\", "/"}});
  schema::CheckpointState state;
  IgnoreErrors errors;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&errors);
  // The fields before an error are kept, and ours comes first.
  parser.ParseFromString(portable, &state);

  const fs::path named = fs::path(state.model_checkpoint_path()).lexically_normal();
  const bool stays_inside = named.is_relative() && !named.empty() && *named.begin() != "..";
  if (Prefix prefix = stays_inside ? PrefixOf(folder / named) : std::nullopt) return prefix;
  return named.has_filename() ? PrefixOf(folder / named.filename()) : std::nullopt;
}

// By the step in its name, since copying a folder changes the times.
Prefix Newest(const fs::path& folder) {
  std::vector<std::tuple<int64_t, fs::file_time_type, fs::path>> found;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    if (name.starts_with('.')) continue;
    if (!name.ends_with(".index")) {
      if (const auto file = OpenFile(entry->path()); !file.ok() || !HasTableMagic(**file)) continue;
    }
    const absl::string_view stem = absl::StripSuffix(WithoutShardSuffix(name), ".index");
    int64_t step = 0;
    if (!absl::SimpleAtoi(stem.substr(stem.rfind('-') + 1), &step)) step = -1;
    std::error_code ignored;
    found.emplace_back(step, entry->last_write_time(ignored), folder / std::string(stem));
  }
  if (found.empty()) return std::nullopt;
  return std::get<fs::path>(*std::max_element(found.begin(), found.end()));
}

// A checkpoint that was copied without its index.
Prefix OfLoneShard(const fs::path& folder) {
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    if (!name.starts_with('.') && absl::StrContains(name, ".data-00000-of-")) return PrefixOf(entry->path());
  }
  return std::nullopt;
}

Prefix SearchFolder(const fs::path& folder) {
  if (Prefix prefix = NamedByStateFile(folder)) return prefix;
  if (Prefix prefix = Newest(folder)) return prefix;
  return OfLoneShard(folder);
}

fs::path FolderOf(const fs::path& file) { return file.has_parent_path() ? file.parent_path() : "."; }

// What is nearest to a file or folder.
Prefix Search(const fs::path& path, bool looks_beside) {
  std::error_code error;
  const bool is_folder = fs::is_directory(path, error);
  const fs::path folder = is_folder ? path : FolderOf(path);
  if (is_folder || path.stem() == "saved_model") {
    if (Prefix prefix = PrefixOf(folder / "variables" / "variables")) return prefix;
  }
  if (Prefix prefix = is_folder ? std::nullopt : PrefixOf(path)) return prefix;
  if (is_folder || looks_beside || path.filename() == "checkpoint") return SearchFolder(folder);
  return std::nullopt;
}

}  // namespace

std::vector<fs::path> FilesOfCheckpoint(const fs::path& prefix) {
  const std::string stem = prefix.filename().string();
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator entry(FolderOf(prefix), error), end; !error && entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    const absl::string_view whole = WithoutShardSuffix(name);
    if (name == "checkpoint" || whole == stem || whole == stem + ".index" || whole == stem + ".data" ||
        whole == stem + ".meta")
      files.push_back(entry->path());
  }
  return files;
}

absl::StatusOr<Prefix> FindCheckpoint(const fs::path& model, const fs::path& given) {
  // A model that came from memory must not get the weights that happen to lie in the current folder.
  std::error_code error;
  const bool has_place = model.has_parent_path() || fs::exists(model, error);
  if (given.empty()) return has_place ? Search(model, /*looks_beside=*/true) : Prefix();
  if (Prefix prefix = Search(given, /*looks_beside=*/false)) return prefix;
  const Prefix nearby = Newest(FolderOf(given));
  return absl::NotFoundError(
      absl::StrFormat("%s: there is no checkpoint; give --checkpoint a folder, or the name of a .index file%s",
                      given.string(), nearby ? ", such as " + IndexOf(*nearby).string() : ""));
}

}  // namespace quantize
