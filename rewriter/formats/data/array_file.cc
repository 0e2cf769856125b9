#include <algorithm>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "rewriter/formats/data/npy_array.h"
#include "rewriter/formats/data/preprocess.h"
#include "rewriter/formats/data/sample_file.h"

namespace quantize {
namespace {

// An array in a file or in memory.
struct StoredArray {
  DType dtype;
  Dims dims;
  std::function<absl::StatusOr<Tensor>()> read_all;
  std::function<absl::StatusOr<Tensor>(int64_t first, int64_t count)> read_rows;
};

// An array, seen as samples for one input.
struct Column {
  DataInput input;
  StoredArray array;
  Preprocessing preprocessing;
  // The array lacks the axis that counts samples.
  bool is_one_sample = false;
  Dims stored_sample;
  Dims sample;

  int64_t size() const { return is_one_sample ? 1 : array.dims[0]; }
};

// Tries the array as samples and as one sample; then both with a trailing axis of 1.
absl::Status FitShape(Column& column) {
  const Dims& dims = column.array.dims;
  absl::Status preprocessing_error;
  for (const bool adds_axis : {false, true}) {
    for (const bool is_one_sample : {false, true}) {
      if (dims.empty() && !is_one_sample) continue;
      column.is_one_sample = is_one_sample;
      column.stored_sample.assign(dims.begin() + (is_one_sample ? 0 : 1), dims.end());
      if (adds_axis) column.stored_sample.push_back(1);
      const absl::StatusOr<Dims> sample = PreprocessedDims(column.stored_sample, column.preprocessing);
      if (!adds_axis && !is_one_sample) preprocessing_error = sample.status();
      if (!sample.ok() || !TakesSample(column.input, *sample)) continue;
      column.sample = *sample;
      return absl::OkStatus();
    }
  }
  RETURN_IF_ERROR(preprocessing_error);
  return InvalidArgument("the data has shape %s, but %s; reshape the data, with its samples along the first axis",
                         ToString(dims), Describe(column.input));
}

absl::StatusOr<int> FindArray(const std::vector<std::string>& names, const std::vector<DataInput>& inputs,
                              size_t position) {
  const bool is_unnamed = std::all_of(names.begin(), names.end(), [](const std::string& name) { return name.empty(); });
  if (names.size() == inputs.size() && (is_unnamed || names.size() == 1)) return static_cast<int>(position);
  const DataInput& input = inputs[position];
  const auto found = std::find_if(names.begin(), names.end(), [&](const std::string& name) {
    return absl::StripSuffix(name, ":0") == absl::StripSuffix(input.name, ":0");
  });
  if (found != names.end()) return static_cast<int>(found - names.begin());
  if (is_unnamed && names.size() != 1) {
    return InvalidArgument("it holds %d arrays, but the model takes %d; give one per input, and no labels",
                           names.size(), inputs.size());
  }
  const std::string holds = is_unnamed ? "one array" : "the arrays '" + absl::StrJoin(names, "', '") + "'";
  return InvalidArgument(
      "it holds %s, and none for input '%s'; name one for each input, as numpy.savez(file, **{'%s': ...}) does", holds,
      input.name, input.name);
}

class ArrayFile : public SampleFile {
 public:
  explicit ArrayFile(std::vector<Column> columns) : columns_(std::move(columns)) {}

  int64_t size() const override { return columns_.front().size(); }

  std::vector<Dims> sample_dims() const override {
    std::vector<Dims> dims;
    for (const Column& column : columns_) dims.push_back(column.sample);
    return dims;
  }

  absl::StatusOr<std::vector<Tensor>> Read(int64_t first, int64_t count) const override {
    std::vector<Tensor> tensors;
    for (const Column& column : columns_) {
      ASSIGN_OR_RETURN(Tensor rows,
                       column.is_one_sample ? column.array.read_all() : column.array.read_rows(first, count));
      ASSIGN_OR_RETURN(rows, Preprocess(rows.Reshaped(WithBatch(count, column.stored_sample)), column.preprocessing));
      ASSIGN_OR_RETURN(tensors.emplace_back(), ConvertFor(column.input, rows));
    }
    return tensors;
  }

 private:
  std::vector<Column> columns_;
};

OpenedFile OpenColumns(const std::vector<std::string>& names, absl::FunctionRef<absl::StatusOr<StoredArray>(int)> open,
                       const std::vector<DataInput>& inputs, const Preprocessing& preprocessing) {
  std::vector<Column> columns;
  for (const DataInput& input : inputs) {
    ASSIGN_OR_RETURN(const int index, FindArray(names, inputs, columns.size()));
    ASSIGN_OR_RETURN(StoredArray array, open(index));
    if (input.type.dtype != DType::kUnknown &&
        (array.dtype == DType::kString) != (input.type.dtype == DType::kString)) {
      return InvalidArgument("the data is %s, but %s", ToString(array.dtype), Describe(input));
    }
    if (NumElements(array.dims) == 0 && array.dims[0] > 0) {
      return InvalidArgument("the samples of the shape %s are empty; save the data again", ToString(array.dims));
    }
    const bool is_preprocessed = inputs.size() == 1 ? array.dtype != DType::kString : input.type.shape.rank() == 4;
    Column& column =
        columns.emplace_back(Column{input, std::move(array), is_preprocessed ? preprocessing : Preprocessing()});
    RETURN_IF_ERROR(FitShape(column));
    if (column.size() != columns.front().size()) {
      return InvalidArgument("it has %d samples for input '%s' but %d for '%s'; give each input as many",
                             columns.front().size(), inputs.front().name, column.size(), input.name);
    }
  }
  return std::unique_ptr<SampleFile>(std::make_unique<ArrayFile>(std::move(columns)));
}

}  // namespace

OpenedFile OpenArrays(const std::filesystem::path& path, const std::vector<DataInput>& inputs,
                      const Preprocessing& preprocessing) {
  ASSIGN_OR_RETURN(const NpyArchive archive, NpyArchive::Open(path));
  const auto open = [&](int index) -> absl::StatusOr<StoredArray> {
    ASSIGN_OR_RETURN(NpyArray opened, archive.OpenArray(index));
    const auto array = std::make_shared<const NpyArray>(std::move(opened));
    return StoredArray{array->dtype(), array->dims(), [array] { return array->ReadAll(); },
                       [array](int64_t first, int64_t count) { return array->ReadRows(first, count); }};
  };
  return OpenColumns(archive.names(), open, inputs, preprocessing);
}

OpenedFile OpenTensors(const NamedTensors& tensors, const std::vector<DataInput>& inputs,
                       const Preprocessing& preprocessing) {
  std::vector<std::string> names;
  for (const auto& [name, tensor] : tensors) names.push_back(name);
  const auto open = [&](int index) -> absl::StatusOr<StoredArray> {
    const Tensor& tensor = tensors[index].second;
    if (tensor.dtype() == DType::kUnknown) return InvalidArgument("it holds a tensor without a type");
    return StoredArray{tensor.dtype(), tensor.dims(), [tensor] { return tensor; },
                       [tensor](int64_t first, int64_t count) { return tensor.Rows(first, count); }};
  };
  return OpenColumns(names, open, inputs, preprocessing);
}

}  // namespace quantize
