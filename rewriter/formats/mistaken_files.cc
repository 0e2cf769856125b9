#include "rewriter/formats/mistaken_files.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"

namespace quantize {

absl::Status RefuseMistakenFile(absl::string_view head) {
  const auto starts = [&](std::initializer_list<absl::string_view> magics) {
    return std::any_of(magics.begin(), magics.end(), [&](auto magic) { return absl::StartsWith(head, magic); });
  };
  if (head.empty()) return InvalidArgument("it is empty");
  // The NUL ends the field before the magic, and tells it from a name such as "mustard".
  const bool is_tar = head.size() > 256 && absl::StartsWith(head.substr(256), absl::string_view("\0ustar", 6));
  if (is_tar || starts({"PK\3\4", "\x1f\x8b", "BZh", "\3757zXZ", "\x28\xb5\x2f\xfd", "7z\xbc\xaf", "Rar!"})) {
    return InvalidArgument("it is an archive; unpack it and name the file inside");
  }
  if (starts({"\x80\2", "\x80\3", "\x80\4", "\x80\5"})) {
    return InvalidArgument(
        "it is a Python pickle; load it in Python, and save arrays with numpy.save or a model as a SavedModel");
  }
  if (starts({"\xff\xfe", "\xfe\xff"})) return InvalidArgument("it is UTF-16 text; save it as UTF-8");
  const absl::string_view text = absl::StripLeadingAsciiWhitespace(WithoutByteOrderMark(head));
  for (const absl::string_view tag : {"<!doctype html", "<html", "<?xml"}) {
    if (absl::StartsWithIgnoreCase(text, tag))
      return InvalidArgument("it is a web page; download the raw file instead");
  }
  return absl::OkStatus();
}

absl::string_view WithoutByteOrderMark(absl::string_view text) { return absl::StripPrefix(text, "\xef\xbb\xbf"); }

}  // namespace quantize
