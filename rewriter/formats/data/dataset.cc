#include "rewriter/formats/dataset.h"

#include <algorithm>
#include <array>
#include <mutex>
#include <set>

#include "absl/strings/ascii.h"
#include "rewriter/formats/batch_dataset.h"
#include "rewriter/formats/byte_source.h"
#include "rewriter/formats/data/sample_file.h"

namespace quantize {
namespace {

namespace fs = std::filesystem;

absl::Status CheckRange(const Dataset& dataset, int64_t first, int64_t count) {
  if (first >= 0 && count > 0 && count <= dataset.size() - first) return absl::OkStatus();
  return InvalidArgument("cannot read %d samples from number %d on, of %d", count, first, dataset.size());
}

class TensorDataset : public Dataset {
 public:
  explicit TensorDataset(std::vector<Tensor> tensors) : tensors_(std::move(tensors)) {}

  int64_t size() const override { return tensors_.empty() ? 1 : tensors_.front().dim(0); }

  absl::StatusOr<std::vector<Tensor>> Read(int64_t first, int64_t count) const override {
    RETURN_IF_ERROR(CheckRange(*this, first, count));
    std::vector<Tensor> rows;
    for (const Tensor& tensor : tensors_) rows.push_back(tensor.Rows(first, count));
    return rows;
  }

 private:
  std::vector<Tensor> tensors_;
};

enum Kind { kArrays, kImage, kWav, kStray };

Kind KindByName(const fs::path& path) {
  const std::string extension = absl::AsciiStrToLower(path.extension().string());
  if (extension == ".npy" || extension == ".npz") return kArrays;
  for (const char* known : {".jpg", ".jpeg", ".jfif", ".png", ".bmp"}) {
    if (extension == known) return kImage;
  }
  return extension == ".wav" ? kWav : kStray;
}

Kind KindByContent(const fs::path& path) {
  const absl::StatusOr<std::unique_ptr<ByteSource>> file = OpenFile(path);
  const std::string head = file.ok() ? (*file)->Read(0, 12).value_or("") : "";
  if (head.starts_with("\x93NUMPY") || head.starts_with("PK\3\4")) return kArrays;
  if (head.starts_with("\x89PNG") || head.starts_with("\xff\xd8\xff")) return kImage;
  return head.ends_with("WAVE") ? kWav : kStray;
}

bool IsNamedLikeLabels(const fs::path& path) {
  const std::string stem = absl::AsciiStrToLower(path.stem().string());
  return stem == "y" || stem == "label" || stem == "labels" || stem == "targets" || stem.starts_with("y_") ||
         stem.ends_with("_labels");
}

using FilesByKind = std::array<std::vector<fs::path>, kStray + 1>;

// Links to folders are followed, but no folder is listed twice.
absl::StatusOr<FilesByKind> ListFiles(const fs::path& root) {
  FilesByKind by_kind;
  std::set<fs::path> listed;
  for (std::set<fs::path> pending = {root}; !pending.empty();) {
    const fs::path folder = std::move(pending.extract(pending.begin()).value());
    std::error_code error, ignored;
    if (!listed.insert(fs::canonical(folder, error)).second) continue;
    for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
      const fs::path& path = entry->path();
      if (path.filename().string().starts_with('.')) continue;
      if (entry->is_directory(ignored)) {
        pending.insert(path);
      } else {
        by_kind[path.has_extension() ? KindByName(path) : KindByContent(path)].push_back(path);
      }
    }
    if (error) return InvalidArgument("cannot list %s: %s", folder.string(), error.message());
  }
  return by_kind;
}

// The files of the commonest kind, so that a plot among arrays is passed over.
absl::StatusOr<std::vector<fs::path>> ListSamples(const fs::path& folder) {
  ASSIGN_OR_RETURN(FilesByKind by_kind, ListFiles(folder));
  by_kind[kStray].clear();
  std::vector<fs::path>& arrays = by_kind[kArrays];
  if (!std::all_of(arrays.begin(), arrays.end(), IsNamedLikeLabels)) std::erase_if(arrays, IsNamedLikeLabels);
  std::vector<fs::path>& files = *std::max_element(by_kind.rbegin(), by_kind.rend(),
                                                   [](const auto& a, const auto& b) { return a.size() < b.size(); });
  std::sort(files.begin(), files.end());
  return std::move(files);
}

OpenedFile OpenSampleFile(const fs::path& path, const std::vector<DataInput>& inputs,
                          const Preprocessing& preprocessing) {
  const Kind content = KindByContent(path);
  const Kind kind = content != kStray ? content : KindByName(path);
  if (kind != kImage && kind != kWav) return OpenArrays(path, inputs, preprocessing);
  if (inputs.size() > 1) {
    return InvalidArgument(
        "it can feed one input, but the model has %d; give a .npz file keyed by input name, or fix "
        "the others with --set",
        inputs.size());
  }
  const DataInput& input = inputs.front();
  if (input.type.dtype == DType::kString) return OpenEncoded(path, input);
  return kind == kImage ? OpenImage(path, input, preprocessing) : OpenWav(path, input, preprocessing);
}

// A file, or a batch in memory that stands for one.
struct SamplePart {
  // For messages.
  std::string place;
  std::function<OpenedFile()> open;
};

// The samples of several files, one after another. Only the file that was read last stays open.
class FileDataset : public Dataset {
 public:
  explicit FileDataset(size_t input_count) : input_count_(input_count) {}

  absl::Status Append(SamplePart part) {
    parts_.push_back(std::move(part));
    ASSIGN_OR_RETURN(const std::shared_ptr<const SampleFile> file, FileAt(parts_.size() - 1));
    if (parts_.size() == 1) first_dims_ = file->sample_dims();
    is_uniform_ &= file->sample_dims() == first_dims_;
    starts_.push_back(size() + file->size());
    return absl::OkStatus();
  }

  int64_t size() const override { return starts_.back(); }
  bool is_uniform() const override { return is_uniform_; }

  absl::StatusOr<std::vector<Tensor>> Read(int64_t first, int64_t count) const override {
    RETURN_IF_ERROR(CheckRange(*this, first, count));
    std::vector<std::vector<Tensor>> parts(input_count_);
    std::optional<std::vector<Dims>> dims;
    for (const int64_t end = first + count; first < end;) {
      const size_t index = std::upper_bound(starts_.begin(), starts_.end(), first) - starts_.begin() - 1;
      const std::string& place = parts_[index].place;
      ASSIGN_OR_RETURN(const std::shared_ptr<const SampleFile> file, FileAt(index));
      if (dims && file->sample_dims() != *dims) {
        return InvalidArgument(
            "%s: its shape differs from that of the sample before it, so they make no batch; give "
            "them one size, pictures with --resize",
            place);
      }
      dims = file->sample_dims();
      const int64_t taken = std::min(end, starts_[index + 1]) - first;
      ASSIGN_OR_RETURN(std::vector<Tensor> tensors, At(place, file->Read(first - starts_[index], taken)));
      if (taken == count) return tensors;
      for (size_t i = 0; i < tensors.size(); ++i) parts[i].push_back(std::move(tensors[i]));
      first += taken;
    }
    std::vector<Tensor> joined;
    for (std::vector<Tensor>& rows : parts) {
      for (Tensor& part : rows) part = part.CastTo(rows.front().dtype());
      joined.push_back(JoinRows(rows));
    }
    return joined;
  }

 private:
  absl::StatusOr<std::shared_ptr<const SampleFile>> FileAt(size_t index) const {
    const std::lock_guard lock(mutex_);
    if (open_file_ == nullptr || open_index_ != index) {
      ASSIGN_OR_RETURN(open_file_, At(parts_[index].place, parts_[index].open()));
      open_index_ = index;
    }
    return open_file_;
  }

  size_t input_count_;
  std::vector<SamplePart> parts_;
  // The number of each file's first sample, and the number of all.
  std::vector<int64_t> starts_ = {0};
  std::vector<Dims> first_dims_;
  bool is_uniform_ = true;

  mutable std::mutex mutex_;
  mutable std::shared_ptr<const SampleFile> open_file_;
  mutable size_t open_index_ = 0;
};

}  // namespace

std::unique_ptr<Dataset> InMemoryDataset(std::vector<Tensor> tensors) {
  return std::make_unique<TensorDataset>(std::move(tensors));
}

absl::StatusOr<std::vector<fs::path>> FilesOfDataset(const fs::path& path) {
  std::error_code error;
  if (fs::is_directory(path, error)) return At(path.string(), ListSamples(path));
  return std::vector{path};
}

absl::StatusOr<std::unique_ptr<Dataset>> OpenDataset(const fs::path& path, const std::vector<DataInput>& inputs,
                                                     const Preprocessing& preprocessing) {
  if (inputs.empty())
    return InvalidArgument("%s: the model has no input to feed; name one with --inputs", path.string());
  ASSIGN_OR_RETURN(const std::vector<fs::path> files, FilesOfDataset(path));
  auto dataset = std::make_unique<FileDataset>(inputs.size());
  for (const fs::path& file : files) {
    RETURN_IF_ERROR(dataset->Append({file.string(), [=] { return OpenSampleFile(file, inputs, preprocessing); }}));
  }
  if (dataset->size() == 0) {
    return InvalidArgument("%s: it holds no samples; give .npy, .npz, JPEG, PNG or wav files", path.string());
  }
  return std::unique_ptr<Dataset>(std::move(dataset));
}

absl::StatusOr<std::unique_ptr<Dataset>> OpenBatches(int64_t count, BatchReader read,
                                                     const std::vector<DataInput>& inputs,
                                                     const Preprocessing& preprocessing) {
  if (inputs.empty()) return InvalidArgument("the model has no input to feed; name one with --inputs");
  const auto reader = std::make_shared<const BatchReader>(std::move(read));
  auto dataset = std::make_unique<FileDataset>(inputs.size());
  for (int64_t index = 0; index < count; ++index) {
    const auto open = [=]() -> OpenedFile {
      ASSIGN_OR_RETURN(const NamedTensors tensors, (*reader)(index));
      return OpenTensors(tensors, inputs, preprocessing);
    };
    RETURN_IF_ERROR(dataset->Append({count == 1 ? "the samples" : absl::StrCat("batch ", index), open}));
  }
  if (dataset->size() == 0) return InvalidArgument("the data holds no samples");
  return std::unique_ptr<Dataset>(std::move(dataset));
}

}  // namespace quantize
