#include <algorithm>
#include <bit>

#include "absl/strings/str_replace.h"
#include "rewriter/formats/checkpoint/slice.h"
#include "rewriter/formats/checkpoint/table.h"
#include "rewriter/formats/checkpoint/versions.h"
#include "rewriter/formats/file_tensors.h"
#include "rewriter/formats/schema/checkpoint.pb.h"
#include "rewriter/formats/tensor_proto.h"

namespace quantize {
namespace {

namespace fs = std::filesystem;

constexpr int kBundleVersion = 1;

fs::path ShardOf(const fs::path& prefix, int shard, int shards) {
  return absl::StrFormat("%s.data-%05d-of-%05d", prefix.string(), shard, shards);
}

// TensorFlow's order-preserving code for numbers from -1 up: n bytes, big-endian, that start with n one-bits.
std::string OrderedNumber(int64_t value) {
  if (value < 0) return "\x7f";
  const int length = static_cast<int>(std::bit_width(static_cast<uint64_t>(value))) / 7 + 1;
  std::string code(length, '\0');
  for (int i = length - 1; i >= 0; --i, value >>= 8) code[i] = static_cast<char>(value);
  for (int bit = 0; bit < length; ++bit) code[bit / 8] |= static_cast<char>(0x80 >> (bit % 8));
  return code;
}

// The index lists each part of a partitioned variable under such a key.
std::string SliceKey(const std::string& name, const schema::TensorSliceProto& slice) {
  using std::string_literals::operator""s;
  std::string key = "\0"s + absl::StrReplaceAll(name, {{"\0"s, "\0\xff"s}, {"\xff", "\xff\0"s}}) + "\0\1"s;
  key += slice.extent().empty() ? "\0"s : "\1"s + static_cast<char>(slice.extent_size());
  for (const schema::Extent& extent : slice.extent()) {
    absl::StrAppend(&key, OrderedNumber(extent.start()), OrderedNumber(extent.has_length() ? extent.length() : -1));
  }
  return key;
}

absl::Status BadChecksum() { return InvalidArgument("its checksum does not match, so it is damaged; copy it again"); }

// Strings are stored as their lengths, a checksum of these, and their bytes. Checksums see each length as 32 bits.
absl::Status DecodeStrings(absl::string_view bytes, uint32_t expected, Tensor& tensor) {
  Checksum checksum;
  std::vector<uint64_t> lengths(tensor.size());
  for (uint64_t& length : lengths) {
    if (!ConsumeVarint(bytes, length)) return BadChecksum();
    checksum.Add(Fixed32(length));
  }
  uint32_t of_lengths = 0;
  if (checksum.Add(bytes).masked() != expected || !ConsumeFixed32(bytes, of_lengths)) return BadChecksum();
  for (size_t i = 0; i < lengths.size(); ++i) {
    if (lengths[i] > bytes.size()) return BadChecksum();
    tensor.mutable_data<std::string>()[i] = std::string(bytes.substr(0, lengths[i]));
    bytes.remove_prefix(lengths[i]);
  }
  return absl::OkStatus();
}

// Returns the checksum.
uint32_t AppendTensor(const Tensor& tensor, std::string& data) {
  Checksum checksum;
  if (tensor.dtype() != DType::kString) {
    absl::StrAppend(&data, tensor.bytes());
    return checksum.Add(tensor.bytes()).masked();
  }
  for (const std::string& value : tensor.values<std::string>()) {
    AppendVarint(value.size(), data);
    checksum.Add(Fixed32(value.size()));
  }
  const size_t end_of_lengths = data.size();
  data += Fixed32(checksum.masked());
  for (const std::string& value : tensor.values<std::string>()) data += value;
  return checksum.Add(absl::string_view(data).substr(end_of_lengths)).masked();
}

absl::StatusOr<Tensor> ReadFromShard(const fs::path& shard, const schema::BundleEntryProto& entry, DType dtype,
                                     const Dims& dims) {
  ASSIGN_OR_RETURN(const int64_t byte_size, CheckedByteSize(dtype, dims));
  const bool is_string = dtype == DType::kString;
  if (is_string ? entry.size() < NumElements(dims) : entry.size() != byte_size) {
    return InvalidArgument("%d bytes do not fit the shape %s; the index is damaged", entry.size(), ToString(dims));
  }
  ASSIGN_OR_RETURN(const std::unique_ptr<ByteSource> file, OpenFile(shard));
  RETURN_IF_ERROR(file->CheckRange(entry.offset(), entry.size()));
  Tensor tensor = Tensor::Uninitialized(dtype, dims);
  if (is_string) {
    ASSIGN_OR_RETURN(const std::string bytes, file->Read(entry.offset(), entry.size()));
    RETURN_IF_ERROR(DecodeStrings(bytes, entry.crc32c(), tensor));
    return tensor;
  }
  RETURN_IF_ERROR(file->Read(entry.offset(), byte_size, tensor.mutable_data<char>()));
  if (Checksum().Add(tensor.bytes()).masked() != entry.crc32c()) return BadChecksum();
  NormalizeBools(tensor);
  return tensor;
}

class Bundle : public Checkpoint {
 public:
  explicit Bundle(const fs::path& prefix) : Checkpoint(prefix) {}

  absl::Status ReadIndex() {
    ASSIGN_OR_RETURN(const std::unique_ptr<ByteSource> file, OpenFile(IndexOf(prefix())));
    ASSIGN_OR_RETURN(index_, ReadTable(*file));
    schema::BundleHeaderProto header;
    if (!index_.contains("") || !header.ParseFromString(index_[""])) return InvalidArgument("its header is damaged");
    if (header.endianness() != schema::LITTLE) return Unsupported("it was saved on a big-endian machine");
    RETURN_IF_ERROR(CheckCheckpointVersion(header.version()));
    shards_ = header.num_shards();
    for (const auto& record : index_) {
      if (record.first.empty() || record.first.front() == '\0') continue;
      ASSIGN_OR_RETURN(const schema::BundleEntryProto entry, FindEntry(record.first));
      entries_[record.first] = {static_cast<DType>(entry.dtype()), DecodeShape(entry.shape())};
    }
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<Tensor> ReadWhole(const std::string& key) const override {
    ASSIGN_OR_RETURN(const schema::BundleEntryProto entry, FindEntry(key));
    const TensorType& type = entries_.at(key);
    if (entry.slices().empty()) return ReadEntry(entry, type.dtype, type.shape.dims());
    std::vector<Slice> slices;
    for (const schema::TensorSliceProto& slice : entry.slices()) {
      ASSIGN_OR_RETURN(slices.emplace_back(), DecodeSlice(slice, type.shape.dims()));
    }
    return JoinSlices(type.dtype, type.shape.dims(), slices, [&](int i) -> absl::StatusOr<Tensor> {
      ASSIGN_OR_RETURN(const schema::BundleEntryProto part, FindEntry(SliceKey(key, entry.slices(i))));
      return ReadEntry(part, type.dtype, slices[i].size);
    });
  }

  absl::StatusOr<schema::BundleEntryProto> FindEntry(const std::string& key) const {
    const auto found = index_.find(key);
    schema::BundleEntryProto entry;
    if (found != index_.end() && entry.ParseFromString(found->second)) return entry;
    return InvalidArgument("an entry of the index is missing or damaged; copy it again");
  }

  absl::StatusOr<Tensor> ReadEntry(const schema::BundleEntryProto& entry, DType dtype, const Dims& dims) const {
    const fs::path shard = ShardOf(prefix(), entry.shard_id(), shards_);
    return At(shard.filename().string(), ReadFromShard(shard, entry, dtype, dims));
  }

  Table index_;
  int shards_ = 0;
};

}  // namespace

absl::Status CheckCheckpointVersion(const schema::VersionDef& version) {
  const auto& excluded = version.bad_consumers();
  if (version.min_consumer() <= kBundleVersion && std::count(excluded.begin(), excluded.end(), kBundleVersion) == 0)
    return absl::OkStatus();
  return Unsupported("its format is newer than we can read");
}

absl::StatusOr<std::unique_ptr<Checkpoint>> OpenBundle(const fs::path& prefix) {
  auto bundle = std::make_unique<Bundle>(prefix);
  RETURN_IF_ERROR(At(IndexOf(prefix).string(), bundle->ReadIndex()));
  return std::unique_ptr<Checkpoint>(std::move(bundle));
}

absl::StatusOr<FileSet> SerializeBundle(const std::string& name, const std::map<std::string, Tensor>& tensors) {
  schema::BundleHeaderProto header;
  header.set_num_shards(1);
  header.mutable_version()->set_producer(kBundleVersion);
  Table index = {{"", header.SerializeAsString()}};
  std::string data;
  for (const auto& [key, tensor] : tensors) {
    if (key.empty()) return InvalidArgument("a tensor in a checkpoint needs a name");
    RETURN_IF_ERROR(At(key, CheckedByteSize(tensor.dtype(), tensor.dims()).status()));
    schema::BundleEntryProto entry;
    entry.set_dtype(static_cast<schema::DataType>(tensor.dtype()));
    EncodeShape(tensor.dims(), *entry.mutable_shape());
    entry.set_offset(static_cast<int64_t>(data.size()));
    entry.set_crc32c(AppendTensor(tensor, data));
    entry.set_size(static_cast<int64_t>(data.size()) - entry.offset());
    index[key] = entry.SerializeAsString();
  }
  FileSet files;
  files[ShardOf(name, 0, 1)] = std::move(data);
  files[IndexOf(name)] = SerializeTable(index);
  return files;
}

}  // namespace quantize
