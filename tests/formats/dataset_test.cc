#include "rewriter/formats/dataset.h"

#include "rewriter/formats/npy.h"
#include "tests/formats/fixture.h"

namespace quantize {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

DataInput Floats(Shape shape, std::string name = "x") { return {std::move(name), {DType::kFloat, std::move(shape)}}; }

absl::StatusOr<Tensor> ReadSamples(const std::filesystem::path& path, const DataInput& input,
                                   const Preprocessing& preprocessing = {}, int64_t first = 0, int64_t count = 0) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Dataset> data, OpenDataset(path, {input}, preprocessing));
  ASSIGN_OR_RETURN(const std::vector<Tensor> tensors, data->Read(first, count > 0 ? count : data->size()));
  return tensors.front();
}

using DatasetTest = FolderTest;

TEST_F(DatasetTest, ReadsRowsOfEveryTypeAndOrder) {
  ASSERT_OK_AND_ASSIGN(const NamedTensors arrays, ReadNpz(kTestData / "arrays.npz"));
  EXPECT_EQ(arrays.size(), 8);
  for (const auto& [name, tensor] : arrays) {
    EXPECT_TRUE(tensor.CastTo(DType::kFloat) == Counting({4, 2, 3})) << name;
    ASSERT_OK_AND_ASSIGN(const Tensor rows, ReadSamples(kTestData / "arrays.npz", Floats({1, 2, 3}, name), {}, 1, 2));
    EXPECT_TRUE(rows == Counting({4, 2, 3}).Rows(1, 2)) << name;
  }
  EXPECT_TRUE(*ReadNpy(kTestData / "words.npy") == Tensor::Vector<std::string>({"a", "größe€"}));
}

TEST_F(DatasetTest, WritesWhatNumPyWrites) {
  const std::string bytes = *ReadFile(kTestData / "preprocessed.npy");
  EXPECT_EQ(*SerializeNpy(*ParseNpy(bytes)), bytes);
  const NamedTensors tensors = {
      {"a/b:1", Counting({})}, {"none", Counting({0, 2})}, {"s", Tensor::Vector<std::string>({"x", ""})}};
  ASSERT_OK(WriteNpz(folder_ / "out.npz", tensors));
  EXPECT_TRUE(*ReadNpz(folder_ / "out.npz") == tensors);
}

TEST_F(DatasetTest, SuppliesAMissingAxis) {
  const std::filesystem::path file = Put("x.npy", *SerializeNpy(Counting({4, 3})));
  EXPECT_EQ(ReadSamples(file, Floats({-1, 3, 1}))->dims(), Dims({4, 3, 1}));
  EXPECT_EQ(ReadSamples(file, Floats({-1, 4, 3}))->dims(), Dims({1, 4, 3}));
  EXPECT_EQ(ReadSamples(file, Floats({-1, 4, 3, 1}))->dims(), Dims({1, 4, 3, 1}));
  EXPECT_EQ(ReadSamples(file, Floats(Shape()))->dims(), Dims({4, 3}));
}

TEST_F(DatasetTest, NamesWhatDoesNotFit) {
  const std::string bytes = *SerializeNpy(Tensor::Vector<float>({1, 0.5}));
  const std::filesystem::path file = Put("x.npy", bytes);
  EXPECT_THAT(ErrorOf(ReadSamples(file, Floats({-1, 7}))),
              HasSubstr("x.npy: the data has shape [2], but input 'x' takes float[?,7]"));
  EXPECT_THAT(ErrorOf(ReadSamples(file, {"ids", {DType::kInt32}})), HasSubstr("holds 0.5"));
  EXPECT_THAT(ErrorOf(OpenDataset(file, {Floats({-1}), Floats({-1}, "y")})), HasSubstr("numpy.savez"));
  EXPECT_THAT(ErrorOf(ReadSamples(Put("cut.npy", bytes.substr(0, 130)), Floats({-1}))), HasSubstr("truncated"));
  EXPECT_THAT(ErrorOf(ReadSamples(Put("x.csv", "1,2,3,4,5,6"), Floats({-1}))), HasSubstr("no NumPy array"));
  EXPECT_THAT(ErrorOf(ReadSamples(kTestData / "arrays.npz", Floats({-1}))), HasSubstr("'fortran', 'u1'"));
  EXPECT_THAT(ErrorOf(ReadSamples(Put("empty/notes.txt", "").parent_path(), Floats({-1}))), HasSubstr("no samples"));
  ASSERT_OK(WriteNpz(folder_ / "two.npz", {{"x:0", Counting({2})}, {"y", Counting({3})}}));
  EXPECT_THAT(ErrorOf(OpenDataset(folder_ / "two.npz", {Floats({-1}), Floats({-1}, "y")})),
              HasSubstr("2 samples for input 'x' but 3"));
}

TEST_F(DatasetTest, JoinsTheFilesOfAFolderInOrder) {
  const Tensor all = Counting({4, 2});
  Put("b/c.npy", *SerializeNpy(all.Rows(1, 3).CastTo(DType::kDouble)));
  Put("a.npy", *SerializeNpy(all.Rows(0, 1).Reshaped({2})));
  for (const char* stray : {"._a.npy", ".cache/d.npy", "notes.txt", "plot.png"}) Put(stray, "stray");
  ASSERT_OK_AND_ASSIGN(const Tensor samples, ReadSamples(folder_, Floats({-1, 2})));
  EXPECT_TRUE(samples == all);
}

TEST_F(DatasetTest, PreprocessesPicturesAsTensorFlowDoes) {
  const Preprocessing steps = {.resize = {{6, 0}}, .crop = {{4, 4}}, .bgr = true, .mean = {1, 2, 3}, .scale = {0.5}};
  ASSERT_OK_AND_ASSIGN(const Tensor images, ReadSamples(kTestData / "pictures", Floats({-1, 4, 4, 3}), steps));
  ASSERT_EQ(images.dim(0), 3);
  const std::vector<float> expected = ReadNpy(kTestData / "preprocessed.npy")->ToFloats();
  for (const int i : {0, 1})
    EXPECT_THAT(images.Rows(i, 1).ToFloats(), testing::Pointwise(testing::FloatNear(1e-4), expected));
  EXPECT_EQ(images.Rows(2, 1).floats()[2], (100 - 3) * 0.5);
}

TEST_F(DatasetTest, GivesPicturesTheLayoutAndSizeThatTheInputAllows) {
  const std::filesystem::path pictures = kTestData / "pictures";
  const Preprocessing raw = {.scale = {1}};
  EXPECT_THAT(ErrorOf(ReadSamples(pictures, Floats({-1, 4, 6, 3}))), HasSubstr("--scale"));
  EXPECT_THAT(ErrorOf(ReadSamples(pictures, Floats({-1, 4, 6, 3}), raw)), HasSubstr("grey.jpg: the picture is 8 high"));
  EXPECT_THAT(ReadSamples(pictures, Floats({-1, 3, -1, -1}), raw, 0, 1)->floats()[25], 12);
  ASSERT_OK_AND_ASSIGN(const auto data, OpenDataset(pictures, {{"x", {DType::kUint8, {1, -1, -1, 3}}}}));
  EXPECT_FALSE(data->is_uniform());
  EXPECT_EQ(data->Read(2, 1)->front().dims(), Dims({1, 8, 8, 3}));
  EXPECT_THAT(ErrorOf(data->Read(0, 3)), HasSubstr("no batch"));
}

TEST_F(DatasetTest, FeedsAWavFileAsSamplesOrAsBytes) {
  const std::filesystem::path clip = kTestData / "clip.wav";
  EXPECT_THAT(ReadSamples(clip, Floats({-1, 4}))->ToFloats(), ElementsAre(0.5, -0.25, 0.125, 0));
  EXPECT_EQ(ReadSamples(clip, Floats({1, -1, 1}))->dims(), Dims({1, 3, 1}));
  EXPECT_TRUE(*ReadSamples(clip, {"wav", {DType::kString, Shape::Scalar()}}) ==
              Tensor::Vector<std::string>({*ReadFile(clip)}));
  EXPECT_THAT(ErrorOf(ReadSamples(clip, Floats({-1, 49, 10}))), HasSubstr("a wav file gives"));
}

}  // namespace
}  // namespace quantize
