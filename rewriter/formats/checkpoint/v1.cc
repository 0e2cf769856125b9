#include <algorithm>

#include "absl/strings/ascii.h"
#include "rewriter/formats/checkpoint/slice.h"
#include "rewriter/formats/checkpoint/table.h"
#include "rewriter/formats/checkpoint/versions.h"
#include "rewriter/formats/schema/checkpoint.pb.h"
#include "rewriter/formats/tensor_proto.h"

namespace quantize {
namespace {

namespace fs = std::filesystem;

// A checkpoint lists every value, where a graph may leave out the last ones.
absl::StatusOr<Tensor> DecodeListedInFull(const schema::TensorProto& proto, DType dtype, const Dims& dims) {
  const int64_t listed = int64_t{proto.float_val_size()} + proto.double_val_size() + proto.half_val_size() +
                         proto.int_val_size() + proto.int64_val_size() + proto.uint32_val_size() +
                         proto.uint64_val_size() + proto.bool_val_size() + proto.string_val_size() +
                         (proto.scomplex_val_size() + proto.dcomplex_val_size()) / 2;
  if (listed == NumElements(dims)) return DecodeTensor(proto, dtype, dims);
  return InvalidArgument("a part of shape %s has %d values, so it is damaged; save it again", ToString(dims), listed);
}

class V1Checkpoint : public Checkpoint {
 public:
  explicit V1Checkpoint(const fs::path& prefix) : Checkpoint(prefix) {}

  absl::Status AddShard(const fs::path& path) {
    ASSIGN_OR_RETURN(const std::unique_ptr<ByteSource> file, OpenFile(path));
    ASSIGN_OR_RETURN(Table table, ReadTable(*file));
    for (; !table.empty(); table.erase(table.begin())) {
      schema::SavedTensorSlices record;
      if (!record.ParseFromString(table.begin()->second)) return InvalidArgument("it is damaged; copy it again");
      RETURN_IF_ERROR(CheckCheckpointVersion(record.meta().versions()));
      for (const schema::SavedSliceMeta& tensor : record.meta().tensor()) {
        entries_[tensor.name()] = {static_cast<DType>(tensor.type()), DecodeShape(tensor.shape())};
      }
      if (record.has_data()) parts_[record.data().name()].emplace_back().Swap(record.mutable_data());
    }
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<Tensor> ReadWhole(const std::string& key) const override {
    const TensorType& type = entries_.at(key);
    const auto found = parts_.find(key);
    if (found == parts_.end()) return InvalidArgument("it is listed but has no values; a shard may be missing");
    const std::vector<schema::SavedSlice>& parts = found->second;
    std::vector<Slice> slices;
    for (const schema::SavedSlice& part : parts) {
      ASSIGN_OR_RETURN(slices.emplace_back(), DecodeSlice(part.slice(), type.shape.dims()));
    }
    return JoinSlices(type.dtype, type.shape.dims(), slices,
                      [&](int i) { return DecodeListedInFull(parts[i].data(), type.dtype, slices[i].size); });
  }

  std::map<std::string, std::vector<schema::SavedSlice>> parts_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Checkpoint>> OpenV1Checkpoint(const fs::path& prefix) {
  auto checkpoint = std::make_unique<V1Checkpoint>(prefix);
  for (const fs::path& shard : V1Files(prefix)) RETURN_IF_ERROR(At(shard.string(), checkpoint->AddShard(shard)));
  return std::unique_ptr<Checkpoint>(std::move(checkpoint));
}

std::vector<fs::path> V1Files(const fs::path& prefix) {
  std::error_code error;
  if (fs::is_regular_file(prefix, error)) return {prefix};
  std::vector<fs::path> shards;
  for (fs::directory_iterator entry(fs::absolute(prefix, error).parent_path(), error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    if (name != prefix.filename() && WithoutShardSuffix(name) == prefix.filename().string()) {
      shards.push_back(prefix.parent_path() / name);
    }
  }
  std::sort(shards.begin(), shards.end());
  return shards;
}

absl::string_view WithoutShardSuffix(absl::string_view name) {
  constexpr absl::string_view kPattern = "-#####-of-#####";
  if (name.size() <= kPattern.size()) return name;
  // An old "checkpoint" file spells the first number with question marks too.
  const bool is_shard = std::equal(kPattern.rbegin(), kPattern.rend(), name.rbegin(), [](char wanted, char found) {
    return wanted == '#' ? absl::ascii_isdigit(found) || found == '?' : wanted == found;
  });
  return is_shard ? name.substr(0, name.size() - kPattern.size()) : name;
}

}  // namespace quantize
