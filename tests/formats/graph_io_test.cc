#include "rewriter/formats/graph_io.h"

#include "absl/strings/str_replace.h"
#include "rewriter/formats/model.h"
#include "tests/formats/fixture.h"

namespace quantize {
namespace {

using std::string_literals::operator""s;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr absl::string_view kGraph = R"pb(node { name: "a" op: "Mystery" device: "/job:ps" }
                                          node {
                                            name: "b"
                                            op: "Mystery"
                                            input: "a:1"
                                            input: "^a"
                                            attr {
                                              key: "empty"
                                              value { list {} }
                                            }
                                            attr {
                                              key: "f"
                                              value {
                                                func {
                                                  name: "g"
                                                  attr {
                                                    key: "T"
                                                    value { type: DT_HALF }
                                                  }
                                                }
                                              }
                                            }
                                            attr {
                                              key: "hole"
                                              value { placeholder: "T" }
                                            }
                                            attr {
                                              key: "mixed"
                                              value { list { i: 1 f: 2 } }
                                            }
                                            attr {
                                              key: "shapes"
                                              value {
                                                list {
                                                  shape { unknown_rank: true }
                                                  shape { dim { size: -1 } }
                                                  shape {}
                                                }
                                              }
                                            }
                                            attr {
                                              key: "text"
                                              value { s: "\377\000" }
                                            }
                                            attr {
                                              key: "variant"
                                              value {
                                                tensor {
                                                  dtype: DT_VARIANT
                                                  variant_val { type_name: "list" }
                                                }
                                              }
                                            }
                                            experimental_debug_info { original_node_names: "old" }
                                          }
                                          library {
                                            function {
                                              signature {
                                                name: "g"
                                                input_arg { name: "x" type: DT_FLOAT }
                                                output_arg { name: "y" type: DT_FLOAT }
                                              }
                                              node_def { name: "n" op: "Neg" input: "x" }
                                              ret { key: "y" value: "n:y:0" }
                                            }
                                            gradient { function_name: "g" gradient_func: "dg" }
                                          }
                                          versions { producer: 38 min_consumer: 12 }
)pb";

std::string WithoutSpace(absl::string_view text) { return absl::StrReplaceAll(text, {{" ", ""}, {"\n", ""}}); }

std::string ConstNode(absl::string_view tensor) {
  return absl::StrCat("node { name: 'c' op: 'Const' attr { key: 'value' value { tensor { ", tensor, " } } } }");
}

TEST(GraphIo, LosesNothingThroughEitherEncoding) {
  ASSERT_OK_AND_ASSIGN(const Graph graph, ParseGraph(kGraph));
  EXPECT_EQ(graph.FindFunction("g")->returned.at("y"), "n:y:0");
  ASSERT_OK_AND_ASSIGN(const Graph again, ParseGraph(*SerializeGraph(graph)));
  EXPECT_EQ(WithoutSpace(*SerializeGraph(again, Encoding::kText)), WithoutSpace(kGraph));
}

TEST(GraphIo, KeepsBinaryFieldsFromANewerTensorFlow) {
  const std::string bytes = "\x0a\x09\x0a\1a\x12\1B\x98\6\1\x98\6\2"s;
  ASSERT_OK_AND_ASSIGN(const Graph graph, ParseGraph(bytes));
  EXPECT_EQ(*SerializeGraph(graph), bytes);
}

TEST(GraphIo, ReadsEverySpellingOfATensor) {
  const std::pair<absl::string_view, Tensor> cases[] = {
      {"dtype: DT_FLOAT float_val: [1, 2]", Tensor::Vector<float>({1, 2, 2})},
      {"dtype: DT_INT64", Tensor::Vector<int64_t>({0, 0, 0})},
      {"dtype: DT_QINT8 int_val: -3", Tensor::Vector<int8_t>({-3, -3, -3}).Bitcast(DType::kQint8)},
      {"dtype: DT_HALF half_val: 15360", Tensor::Vector<float>({1, 1, 1}).CastTo(DType::kHalf)},
      {"dtype: DT_BOOL tensor_content: '\\000\\007\\001'", Tensor::Vector<bool>({false, true, true})},
      {"dtype: DT_STRING string_val: ['a', 'b']", Tensor::Vector<std::string>({"a", "b", "b"})}};
  for (const auto& [text, expected] : cases) {
    ASSERT_OK_AND_ASSIGN(const Graph graph,
                         ParseGraph(ConstNode(absl::StrCat(text, " tensor_shape { dim { size: 3 } }"))));
    EXPECT_TRUE(*graph.Find("c")->output().constant() == expected) << text;
  }
}

TEST(GraphIo, WritesRepeatedValuesOnceForEveryType) {
  for (int number = 1; number <= static_cast<int>(DType::kUint64); ++number) {
    const auto dtype = static_cast<DType>(number);
    if (SizeOf(dtype) == 0) continue;
    const std::string bytes(1000 * SizeOf(dtype), dtype == DType::kBool ? '\1' : '\xbb');
    Graph graph;
    const Tensor tensor = Tensor::FromBytes(dtype, {1000}, bytes.data());
    graph.AddConst("c", tensor);
    ASSERT_OK_AND_ASSIGN(const std::string written, SerializeGraph(graph));
    EXPECT_LT(written.size(), 100);
    EXPECT_TRUE(*ParseGraph(written)->Find("c")->output().constant() == tensor) << ToString(dtype);
  }
}

TEST(GraphIo, TakesTextAsPeopleSaveIt) {
  const std::string clean = *SerializeGraph(*ParseGraph(kGraph));
  const std::pair<std::string, std::vector<std::string>> cases[] = {
      {absl::StrCat("\xef\xbb\xbf# a comment {\r\n", absl::StrReplaceAll(kGraph, {{"\n", "\r\n"}})), {}},
      {absl::StrCat("My model: final\n\n", kGraph), {"Skipped the title above line 3."}},
      {absl::StrCat("version: 0\nnovelty { x: 1 }\n", kGraph), {"Skipped the unknown field 'novelty' in line 2."}}};
  for (const auto& [text, notes] : cases) {
    ASSERT_OK_AND_ASSIGN(const MetaGraph parsed, ParseMetaGraph(text));
    EXPECT_EQ(*SerializeGraph(parsed.graph), clean);
    EXPECT_EQ(parsed.notes, notes);
  }
}

using ModelTest = FolderTest;

TEST_F(ModelTest, NamesTheFileAndTheCauseOfBadInput) {
  std::string deep = "node { name: 'a' op: 'A' ";
  for (int i = 0; i < 10000; ++i) deep += "attr { value { func { ";
  const std::pair<std::string, std::string> cases[] = {
      {"", "empty"},
      {"title\nnode {\n  name: 3\n}\n", "line 3, column 9"},
      {std::string(kGraph.substr(0, 200)), "truncated"},
      {SerializeGraph(*ParseGraph(kGraph))->substr(0, 60), "truncated"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "git lfs pull"},
      {"\x89HDF\r\n", "keras.models.load_model"},
      {"PK\3\4config.json", "keras.models.load_model"},
      {"\xff\xfen\0o\0"s, "UTF-16"},
      {"<!DOCTYPE html>", "web page"},
      {*ReadFile(kTestData / "v2/model.ckpt.index"), "checkpoint"},
      {"versions { producer: 1 }", "no nodes"},
      {deep, "too deep"},
      {ConstNode("dtype: DT_FLOAT tensor_shape { dim { size: 99999999999 } }"), "limit"},
      {ConstNode("dtype: DT_FLOAT tensor_content: 'abc'"), "node 'c': a float tensor of shape [] needs 4 bytes"},
      {ConstNode("dtype: DT_COMPLEX64 scomplex_val: [1, 2, 3]"), "lists 3 values"}};
  for (const auto& [bytes, cause] : cases) {
    EXPECT_THAT(ErrorOf(ReadModel(Put("model.pb", bytes))), testing::AllOf(HasSubstr("model.pb: "), HasSubstr(cause)));
  }
  EXPECT_THAT(ErrorOf(ReadModel(folder_ / "absent.pb")), HasSubstr("absent.pb: cannot open it"));
  EXPECT_THAT(ErrorOf(ReadModel(folder_)), HasSubstr("no saved_model.pb"));
}

TEST_F(ModelTest, TellsAMetaGraphByItsContentInEitherEncoding) {
  ASSERT_OK_AND_ASSIGN(const Model model, ReadModel(kTestData / "v2/model.ckpt.meta"));
  EXPECT_EQ(model.meta.collections.at("variables").variables.at(2).variable_name, "counter:0");
  const std::string binary = *SerializeMetaGraph(model.graph, model.meta);
  for (const Encoding encoding : {Encoding::kBinary, Encoding::kText}) {
    ASSERT_OK_AND_ASSIGN(const Model again,
                         ReadModel(Put("x", *SerializeMetaGraph(model.graph, model.meta, encoding))));
    EXPECT_EQ(again.container, Container::kMetaGraphDef);
    EXPECT_TRUE(*SerializeMetaGraph(again.graph, again.meta) == binary);
  }
}

TEST_F(ModelTest, FollowsTheSaverToRenamedAndPartitionedVariables) {
  ASSERT_OK_AND_ASSIGN(const Model model, ReadModel(kTestData / "v2/model.ckpt.meta"));
  ASSERT_OK_AND_ASSIGN(const auto checkpoint, Checkpoint::Open(kTestData / "v2/model.ckpt"));
  EXPECT_THAT(ReadVariable(model, *checkpoint, *model.graph.Find("counter"))->ToInts(), ElementsAre(7));
  ASSERT_OK_AND_ASSIGN(const Tensor part, ReadVariable(model, *checkpoint, *model.graph.Find("parts/part_1")));
  EXPECT_EQ(part.dims(), Dims({2, 75}));
  EXPECT_EQ(part.floats()[0], 75);
  EXPECT_EQ(part.floats()[75], 225);
}

TEST_F(ModelTest, RefusesTheCheckpointOfAnotherModel) {
  ASSERT_OK_AND_ASSIGN(const Model model, ReadModel(kTestData / "v2/model.ckpt.meta"));
  ASSERT_OK(WriteCheckpoint(folder_ / "other", {{"step", Counting({3})}}));
  ASSERT_OK_AND_ASSIGN(const auto other, Checkpoint::Open(folder_ / "other"));
  EXPECT_THAT(ErrorOf(ReadVariable(model, *other, *model.graph.Find("counter"))), HasSubstr("it is float[3], but"));
  EXPECT_THAT(ErrorOf(ReadVariable(model, *other, *model.graph.Find("words"))), HasSubstr("another model"));
}

TEST_F(ModelTest, BindsTheCapturesOfASavedModel) {
  ASSERT_OK_AND_ASSIGN(const Model model, ReadModel(kTestData / "saved_model"));
  ASSERT_EQ(model.meta.signatures.size(), 1);
  const Signature& signature = model.meta.signatures.at("serving_default");
  EXPECT_EQ(ToString(signature.inputs.at(0).type), "float[?,2]");
  const Node& call = *model.graph.FindValue(signature.outputs.at(0).tensor_name)->node;
  ASSERT_OK_AND_ASSIGN(const auto checkpoint, Checkpoint::Open(**FindCheckpoint(model.path)));
  EXPECT_THAT(ReadVariable(model, *checkpoint, *call.input(1).node)->ToFloats(), ElementsAre(2, 3));
  EXPECT_THAT(ReadVariable(model, *checkpoint, *call.input(2).node)->ToFloats(), ElementsAre(5, 7));
}

}  // namespace
}  // namespace quantize
