#include "rewriter/formats/sniff.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "rewriter/formats/checkpoint/table.h"
#include "rewriter/formats/mistaken_files.h"
#include "rewriter/formats/schema/meta_graph.pb.h"
#include "rewriter/formats/tflite/read_tflite.h"

namespace quantize {
namespace {

using google::protobuf::internal::WireFormatLite;

absl::Status RefuseOtherFormats(absl::string_view bytes) {
  constexpr absl::string_view kExport =
      "export it first: python -c \"import keras; keras.models.load_model('FILE').export('saved_model')\"";
  const auto has = [&](size_t offset, absl::string_view magic) {
    return bytes.size() >= offset && absl::StartsWith(bytes.substr(offset), magic);
  };

  if (has(0, "\x89HDF")) return InvalidArgument("it is a Keras HDF5 file; %s", kExport);
  if (has(0, "PK\3\4") && absl::StrContains(bytes, "config.json")) {
    return InvalidArgument("it is a Keras archive; %s", kExport);
  }
  if (has(0, "PK\3\4") && absl::StrContains(bytes, "/data.pkl")) {
    return InvalidArgument("it is a PyTorch file, which holds no TensorFlow graph");
  }
  RETURN_IF_ERROR(RefuseMistakenFile(bytes));

  if (absl::EndsWith(bytes, "\x57\xfb\x80\x8b\x24\x75\x47\xdb") || has(0, "model_checkpoint_path:")) {
    return InvalidArgument("it belongs to a checkpoint, which holds no graph; name the .meta or .pbtxt file beside it");
  }
  return absl::OkStatus();
}

// A binary graph has the tag of its first `op`, a control character, near the start.
bool IsText(absl::string_view bytes) {
  const absl::string_view head = bytes.substr(0, 4096);
  return std::none_of(head.begin(), head.end(),
                      [](char c) { return absl::ascii_iscntrl(c) && !absl::ascii_isspace(c); });
}

// The message that has the field with which `line` starts.
std::optional<Container> ContainerOpenedBy(absl::string_view line) {
  line = absl::StripLeadingAsciiWhitespace(line);
  const std::string field(line.substr(0, line.find_first_of(" \t\r:{<")));
  const absl::string_view rest = absl::StripLeadingAsciiWhitespace(line.substr(field.size()));
  if (!rest.empty() && !absl::StrContains(":{<#", rest.front())) return std::nullopt;
  if (schema::GraphDef::descriptor()->FindFieldByName(field) != nullptr) return Container::kGraphDef;
  if (schema::MetaGraphDef::descriptor()->FindFieldByName(field) != nullptr) return Container::kMetaGraphDef;
  if (schema::SavedModel::descriptor()->FindFieldByName(field) != nullptr) return Container::kSavedModel;
  return std::nullopt;
}

// A title is whatever stands above the first field and has no braces: with one, it may be a piece of a graph.
Outline SniffText(absl::string_view text) {
  int lines = 0;
  bool has_title = false;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    if (const std::optional<Container> container = ContainerOpenedBy(line)) {
      if (!has_title) return {Encoding::kText, *container, text};
      return {Encoding::kText, *container, text.substr(line.data() - text.data()), lines};
    }
    const absl::string_view content = absl::StripAsciiWhitespace(line.substr(0, line.find('#')));
    if (content.find_first_of("{}") != absl::string_view::npos) break;
    has_title |= !content.empty();
    ++lines;
  }
  return {Encoding::kText, Container::kGraphDef, text};
}

bool IsNode(absl::string_view bytes) {
  schema::NodeDef node;
  return node.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) && !node.op().empty() &&
         absl::ascii_isgraph(node.op().front());
}

// Field 1 is a SavedModel's version, a GraphDef's node or a MetaGraphDef's MetaInfoDef.
Container ContainerOfBinary(absl::string_view bytes, absl::string_view first_field, int messages_in_field_one) {
  if (bytes.front() == '\x08') return Container::kSavedModel;
  if (messages_in_field_one > 1) return Container::kGraphDef;
  return IsNode(first_field) ? Container::kGraphDef : Container::kMetaGraphDef;
}

// Tells a SavedModel that states no version from a MetaGraphDef without a MetaInfoDef, whose field 2 is a GraphDef.
bool IsMetaGraph(absl::string_view bytes) {
  uint64_t length = 0;
  return absl::ConsumePrefix(&bytes, "\n") && ConsumeVarint(bytes, length) && !IsNode(bytes.substr(0, length));
}

absl::StatusOr<Outline> SniffBinary(absl::string_view bytes) {
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()),
                                                static_cast<int>(bytes.size()));
  absl::string_view first_field;
  absl::string_view second_field;
  int messages_in_field_one = 0;
  bool has_onnx_graph = false;
  while (const uint32_t tag = stream.ReadTag()) {
    if (WireFormatLite::GetTagWireType(tag) != WireFormatLite::WIRETYPE_LENGTH_DELIMITED) {
      if (!WireFormatLite::SkipField(&stream, tag)) break;
      continue;
    }
    int length = 0;
    const bool has_length = stream.ReadVarintSizeAsInt(&length);
    const int start = stream.CurrentPosition();
    if (!has_length || !stream.Skip(length)) {
      return InvalidArgument(
          "it is truncated or no TensorFlow graph: it ends after %d bytes, inside a field that "
          "starts at byte %d; copy or export it again",
          bytes.size(), start);
    }
    if (WireFormatLite::GetTagFieldNumber(tag) == 1 && ++messages_in_field_one == 1) {
      first_field = bytes.substr(start, length);
    }
    if (WireFormatLite::GetTagFieldNumber(tag) == 2) second_field = bytes.substr(start, length);
    has_onnx_graph |= WireFormatLite::GetTagFieldNumber(tag) == 7;
  }
  // An ONNX model starts with a version as a SavedModel does, which has no field 7.
  if (has_onnx_graph && bytes.front() == '\x08') return Outline{Encoding::kBinary, Container::kOnnx, bytes};
  if (messages_in_field_one == 0 && IsMetaGraph(second_field))
    return Outline{Encoding::kBinary, Container::kSavedModel, bytes};
  return Outline{Encoding::kBinary, ContainerOfBinary(bytes, first_field, messages_in_field_one), bytes};
}

}  // namespace

absl::StatusOr<Outline> Sniff(absl::string_view bytes) {
  if (IsTflite(bytes)) return Outline{Encoding::kBinary, Container::kTflite, bytes};
  RETURN_IF_ERROR(RefuseOtherFormats(bytes));
  if (!IsText(bytes)) return SniffBinary(bytes);
  const absl::string_view text = WithoutByteOrderMark(bytes);
  if (absl::StartsWith(absl::StripLeadingAsciiWhitespace(text), "{")) {
    return InvalidArgument(
        "it is JSON, as TensorFlow.js and Keras write it; name the graph or SavedModel that it was made from");
  }
  return SniffText(text);
}

}  // namespace quantize
