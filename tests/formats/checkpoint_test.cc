#include "rewriter/formats/checkpoint.h"

#include "rewriter/formats/checkpoint/table.h"
#include "tests/formats/fixture.h"

namespace quantize {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

class CheckpointTest : public FolderTest {
 protected:
  void Save(const std::string& name) {
    fs::create_directories((folder_ / name).parent_path());
    EXPECT_OK(WriteCheckpoint(folder_ / name, {{"w", Counting({2, 3})}}));
  }

  std::string Find(const std::string& model, const std::string& given = "") {
    const auto found = FindCheckpoint(folder_ / model, given.empty() ? "" : folder_ / given);
    if (!found.ok()) return ErrorOf(found);
    return found->has_value() ? (*found)->lexically_relative(folder_).string() : "none";
  }
};

absl::StatusOr<std::map<std::string, Tensor>> ReadAll(const fs::path& prefix) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Checkpoint> checkpoint, Checkpoint::Open(prefix));
  std::map<std::string, Tensor> tensors;
  for (const auto& entry : checkpoint->entries()) {
    ASSIGN_OR_RETURN(tensors[entry.first], checkpoint->Read(entry.first));
  }
  return tensors;
}

TEST_F(CheckpointTest, ReadsTensorFlowsShardedFormatsAndItsOwn) {
  const std::map<std::string, Tensor> expected = {{"parts", Counting({2, 150})},
                                                  {"step", Tensor::Scalar<int64_t>(7)},
                                                  {"words", Tensor::Vector<std::string>({"", "seven"})}};
  ASSERT_OK(WriteCheckpoint(folder_ / "own", expected));
  for (const fs::path& folder : {kTestData / "v1", kTestData / "v2", folder_}) {
    ASSERT_OK_AND_ASSIGN(const std::optional<fs::path> prefix, FindCheckpoint(folder / "graph.pbtxt"));
    ASSERT_OK_AND_ASSIGN(const auto tensors, ReadAll(prefix.value_or("")));
    EXPECT_TRUE(tensors == expected) << folder;
  }
}

TEST_F(CheckpointTest, ReadsSnappyBlocks) {
  const auto framed = [](const std::string& block) { return block + Fixed32(Checksum().Add(block).masked()); };
  const std::string no_restarts = Fixed32(0);
  // A length of 9, one literal of 9 bytes, and the mark of compression.
  const std::string data = framed(std::string{9, 8 << 2, 0, 1, 1, 'k', 'v'} + no_restarts + '\1');
  const std::string index = framed(std::string{0, 1, 2, 'k', 0, 11} + no_restarts + '\0');
  std::string footer = {0, 0, static_cast<char>(data.size()), 10};
  footer.resize(40);
  const std::string empty = SerializeTable({});
  const std::string file = data + index + footer + empty.substr(empty.size() - 8);
  ASSERT_OK_AND_ASSIGN(const Table table, ReadTable(*SourceOfBytes(file)));
  EXPECT_EQ(table, (Table{{"k", "v"}}));
}

TEST_F(CheckpointTest, NamesDamage) {
  const std::string data = "m.data-00000-of-00001";
  for (const std::string& name : {data, std::string("m.index")}) {
    Save("m");
    std::string bytes = *ReadFile(folder_ / name);
    Put(name, bytes.substr(0, bytes.size() - 1));
    EXPECT_THAT(ErrorOf(ReadAll(folder_ / "m")), HasSubstr(name + ": it is truncated"));
    bytes[5] ^= 1;
    Put(name, bytes);
    EXPECT_THAT(ErrorOf(ReadAll(folder_ / "m")), HasSubstr("checksum does not match"));
  }
  Save("m");
  fs::remove(folder_ / data);
  EXPECT_THAT(ErrorOf(ReadAll(folder_ / "m")), HasSubstr(data + ": cannot open it"));
}

TEST_F(CheckpointTest, IsFoundBesideTheModel) {
  for (const char* name : {"run/m-9", "run/m-10", "run/best", "run/sub/inner", "outside"}) Save(name);
  EXPECT_EQ(Find("run/m-9.meta"), "run/m-9");
  EXPECT_EQ(Find("run/graph.pbtxt"), "run/best");
  const std::pair<std::string, std::string> cases[] = {
      {"/gone/m-9", "run/m-9"},           {R"(C:\\Users\\me\\2020\\m-9)", "run/m-9"},
      {R"(C:\Users\new\m-9)", "run/m-9"}, {"sub/inner", "run/sub/inner"},
      {"deleted-11", "run/m-10"},         {"../outside", "run/m-10"},
      {folder_ / "outside", "run/m-10"}};
  for (const auto& [named, expected] : cases) {
    Put("run/checkpoint", "model_checkpoint_path: \"" + named + "\"\r\n");
    EXPECT_EQ(Find("run/graph.pbtxt"), expected) << named;
  }
  EXPECT_EQ(Find("empty/graph.pbtxt"), "none");
}

TEST_F(CheckpointTest, IsNamedByAnyOfItsFiles) {
  Save("run/m-9");
  for (const char* given :
       {"run", "run/checkpoint", "run/m-9", "run/m-9.index", "run/m-9.meta", "run/m-9.data-00000-of-00001"}) {
    EXPECT_EQ(Find("graph.pbtxt", given), "run/m-9") << given;
  }
  EXPECT_THAT(Find("graph.pbtxt", "run/m-8"), testing::AllOf(HasSubstr("no checkpoint"), HasSubstr("m-9.index")));
}

// Records in protobuf's wire format, which no writer of TensorFlow's produces.
TEST_F(CheckpointTest, RefusesWhatTensorFlowsReadersRefuse) {
  using std::string_literals::operator""s;
  const auto error_of = [&](const std::string& name, const Table& table) {
    Put(name, SerializeTable(table));
    return ErrorOf(ReadAll(folder_ / fs::path(name).stem()));
  };
  const std::string three_floats = "\x0a\x0d\x0a\x0b\x0a\x01w\x12\x04\x12\x02\x08\x03\x18\x01";
  const std::string one_value = "\x12\x0e\x0a\x01w\x12\x02\x0a\0\x1a\x05\x2d\0\0\0\0"s;
  EXPECT_THAT(error_of("short", {{"", three_floats}, {"w", one_value}}), HasSubstr("[3] has 1 values"));
  EXPECT_THAT(error_of("min_consumer", {{"", "\x0a\x04\x12\x02\x10\x02"}}), HasSubstr("newer"));
  EXPECT_THAT(error_of("bad_consumers.index", {{"", "\x1a\x02\x18\x01"}}), HasSubstr("newer"));
  EXPECT_THAT(error_of("long.index", {{"", ""}, {std::string(4097, 'w'), ""}}), HasSubstr("limit of 4096"));
}

using FilesTest = FolderTest;

TEST_F(FilesTest, AFolderIsReplacedWholeOrNotAtAll) {
  Put("out/old", "1");
  Put("out/notes/mine", "2");
  const std::vector<FileContent> files = {{"old", "3"}, {"no/such/folder", "4"}};
  EXPECT_THAT(ErrorOf(WriteFolder(folder_ / "out/", files)), HasSubstr("cannot write"));
  EXPECT_EQ(*ReadFile(folder_ / "out/old"), "1");
  ASSERT_OK(WriteFolder(folder_ / "out/", std::span(files).first(1)));
  EXPECT_EQ(*ReadFile(folder_ / "out/old"), "3");
  EXPECT_EQ(*ReadFile(folder_ / "out/notes/mine"), "2");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_), {}), 1);
}

TEST_F(FilesTest, AFileIsWrittenThroughALinkAndNeverOverAFolder) {
  fs::create_symlink(Put("real", "1"), folder_ / "link");
  Put("link", "2");
  EXPECT_EQ(*ReadFile(folder_ / "real"), "2");
  EXPECT_TRUE(IsSameFile(folder_ / "link", folder_ / "real"));
  EXPECT_THAT(ErrorOf(WriteFile(Put("sub/x", "").parent_path(), "3")), HasSubstr("is a folder"));
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_), {}), 3);
}

}  // namespace
}  // namespace quantize
