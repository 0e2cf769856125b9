#include "rewriter/formats/graph_io.h"

#include <google/protobuf/empty.pb.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "rewriter/formats/graph_proto.h"
#include "rewriter/formats/meta_graph_proto.h"
#include "rewriter/formats/onnx/read_onnx.h"
#include "rewriter/formats/sniff.h"
#include "rewriter/formats/tflite/read_tflite.h"
#include "rewriter/graph/limits.h"

namespace quantize {
namespace {

using google::protobuf::Message;
using google::protobuf::TextFormat;

// Keeps the first error, and a note on the first few fields that were skipped.
class TextDiagnostics : public google::protobuf::io::ErrorCollector {
 public:
  TextDiagnostics(const Outline& outline, std::vector<std::string>& notes) : outline_(outline), notes_(notes) {}

  void AddError(int line, int column, const std::string& message) override {
    if (!error_.ok()) return;
    const absl::string_view text = absl::StripTrailingAsciiWhitespace(outline_.body);
    const bool is_at_end = line >= std::count(text.begin(), text.end(), '\n');
    error_ =
        InvalidArgument("line %d, column %d: syntax error: %s %s", Number(line), column + 1, message.substr(0, 200),
                        is_at_end ? "The file may be truncated; copy it again." : "Correct it or export it again.");
  }

  void AddWarning(int line, int /*column*/, const std::string& message) override {
    constexpr size_t kMostNotes = 5;
    // The message reads: Message type "T" has no field named "F".
    const std::vector<absl::string_view> parts = absl::StrSplit(message, '"');
    if (parts.size() < 4 || notes_.size() >= kMostNotes || parts[3] == last_field_) return;
    last_field_ = std::string(parts[3]);
    notes_.push_back(absl::StrFormat("Skipped the unknown field '%s' in line %d.", last_field_, Number(line)));
  }

  const absl::Status& error() const { return error_; }

 private:
  int Number(int line) const { return outline_.title_lines + line + 1; }

  const Outline& outline_;
  std::vector<std::string>& notes_;
  std::string last_field_;
  absl::Status error_;
};

// Text spells out what an Any holds, such as the record of an asset. Its fields are skipped like other unknown ones.
struct SkipAnyContent : TextFormat::Finder {
  const google::protobuf::Descriptor* FindAnyType(const Message& /*message*/, const std::string& /*prefix*/,
                                                  const std::string& /*name*/) const override {
    return google::protobuf::Empty::descriptor();
  }
};

absl::Status ParseMessage(const Outline& outline, Message& message, std::vector<std::string>& notes) {
  google::protobuf::io::ArrayInputStream stream(outline.body.data(), static_cast<int>(outline.body.size()));
  if (outline.encoding == Encoding::kBinary) {
    if (message.ParseFromZeroCopyStream(&stream)) return absl::OkStatus();
    return InvalidArgument(
        "it is damaged, no TensorFlow graph, or nested beyond the limit of %d levels; copy it again in binary mode, or "
        "export it again",
        limits::kMessageNesting);
  }
  if (outline.title_lines > 0)
    notes.push_back(absl::StrCat("Skipped the title above line ", outline.title_lines + 1, "."));
  TextDiagnostics diagnostics(outline, notes);
  TextFormat::Parser parser;
  parser.RecordErrorsTo(&diagnostics);
  parser.AllowUnknownField(true);
  const SkipAnyContent finder;
  parser.SetFinder(&finder);
  parser.SetRecursionLimit(limits::kMessageNesting);
  parser.Parse(&stream, &message);
  return diagnostics.error();
}

// Reads any container as a MetaGraphDef.
absl::Status ParseContainer(const Outline& outline, schema::MetaGraphDef& proto, std::vector<std::string>& notes) {
  if (outline.container == Container::kGraphDef) return ParseMessage(outline, *proto.mutable_graph_def(), notes);
  if (outline.container == Container::kMetaGraphDef) return ParseMessage(outline, proto, notes);
  schema::SavedModel saved;
  RETURN_IF_ERROR(ParseMessage(outline, saved, notes));
  const auto unfitness = [](const schema::MetaGraphDef& graph) {
    const auto& tags = graph.meta_info_def().tags();
    return std::pair(!std::ranges::contains(tags, "serve"), tags.size());
  };
  auto& graphs = *saved.mutable_meta_graphs();
  const auto best = std::min_element(graphs.begin(), graphs.end(),
                                     [&](const auto& a, const auto& b) { return unfitness(a) < unfitness(b); });
  if (best != graphs.end()) proto.Swap(&*best);
  return absl::OkStatus();
}

absl::StatusOr<std::string> Serialize(const Message& message, Encoding encoding) {
  if (message.ByteSizeLong() > limits::kModelFileBytes)
    return InvalidArgument("the graph exceeds protobuf's limit of 2 GiB");
  if (encoding == Encoding::kBinary) return message.SerializeAsString();
  TextFormat::Printer printer;
  // They would be printed by number, which no parser accepts.
  printer.SetHideUnknownFields(true);
  std::string text;
  if (printer.PrintToString(message, &text) && text.size() <= limits::kModelFileBytes) return text;
  return InvalidArgument("as text, the graph exceeds protobuf's limit of 2 GiB; write a binary .pb file");
}

}  // namespace

Encoding EncodingFor(const std::filesystem::path& path) {
  const std::string extension = absl::AsciiStrToLower(path.extension().string());
  return extension == ".pbtxt" || extension == ".txt" ? Encoding::kText : Encoding::kBinary;
}

absl::StatusOr<MetaGraph> ParseMetaGraph(absl::string_view bytes) {
  if (bytes.size() > limits::kModelFileBytes)
    return InvalidArgument("it exceeds protobuf's limit of 2 GiB, so it is no graph");
  ASSIGN_OR_RETURN(const Outline outline, Sniff(bytes));
  if (outline.container == Container::kTflite) return ReadTflite(bytes);
  if (outline.container == Container::kOnnx) return ReadOnnx(bytes);
  MetaGraph result{outline.container};
  schema::MetaGraphDef proto;
  RETURN_IF_ERROR(ParseContainer(outline, proto, result.notes));
  if (proto.graph_def().node().empty()) {
    return InvalidArgument("it holds no nodes; name a GraphDef, a MetaGraphDef or a SavedModel.%s",
                           result.notes.empty() ? "" : " " + result.notes.front());
  }
  ASSIGN_OR_RETURN(result.graph, DecodeGraph(*proto.mutable_graph_def()));
  result.meta = DecodeMetaInfo(proto);
  return result;
}

absl::StatusOr<Graph> ParseGraph(absl::string_view bytes) {
  ASSIGN_OR_RETURN(MetaGraph parsed, ParseMetaGraph(bytes));
  return std::move(parsed.graph);
}

absl::StatusOr<std::string> SerializeGraph(const Graph& graph, Encoding encoding) {
  schema::GraphDef proto;
  EncodeGraph(graph, proto);
  return Serialize(proto, encoding);
}

absl::StatusOr<std::string> SerializeMetaGraph(const Graph& graph, const MetaInfo& meta, Encoding encoding) {
  schema::MetaGraphDef proto;
  EncodeMetaInfo(meta, proto);
  EncodeGraph(graph, *proto.mutable_graph_def());
  return Serialize(proto, encoding);
}

}  // namespace quantize
