#include "rewriter/formats/checkpoint/table.h"

#include <isa-l/crc.h>
#include <snappy.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "rewriter/graph/limits.h"

namespace quantize {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors and checksums are copied as they lie in files");

constexpr absl::string_view kTableMagic = "\x57\xfb\x80\x8b\x24\x75\x47\xdb";
constexpr int64_t kFooterBytes = 48;
// The kind of compression, and a checksum.
constexpr int64_t kTrailerBytes = 5;
constexpr char kUncompressed = 0;
constexpr char kSnappy = 1;

absl::Status Damaged(absl::string_view what) { return InvalidArgument("it is damaged (%s); copy it again", what); }

struct BlockHandle {
  uint64_t offset = 0;
  uint64_t size = 0;
};

absl::StatusOr<BlockHandle> ConsumeHandle(absl::string_view& bytes) {
  BlockHandle handle;
  if (ConsumeVarint(bytes, handle.offset) && ConsumeVarint(bytes, handle.size)) return handle;
  return Damaged("a block's address is cut short");
}

absl::StatusOr<std::string> ReadBlock(const ByteSource& file, BlockHandle handle) {
  ASSIGN_OR_RETURN(std::string block, file.Read(handle.offset, handle.size));
  ASSIGN_OR_RETURN(const std::string trailer, file.Read(handle.offset + handle.size, kTrailerBytes));
  if (Fixed32(Checksum().Add(block).Add(trailer.substr(0, 1)).masked()) != trailer.substr(1)) {
    return Damaged("a block's checksum does not match");
  }
  if (trailer[0] == kUncompressed) return block;
  std::string plain;
  if (trailer[0] == kSnappy && snappy::IsValidCompressedBuffer(block.data(), block.size()) &&
      snappy::Uncompress(block.data(), block.size(), &plain)) {
    return plain;
  }
  return Damaged("a block cannot be decompressed");
}

absl::Status ReadEntries(const ByteSource& file, BlockHandle handle, Table& table, int64_t& name_bytes) {
  ASSIGN_OR_RETURN(const std::string block, ReadBlock(file, handle));
  // The block ends with offsets for binary search, and their number.
  absl::string_view tail = absl::string_view(block).substr(block.size() - std::min<size_t>(block.size(), 4));
  uint32_t restarts = 0;
  if (!ConsumeFixed32(tail, restarts) || restarts >= block.size() / 4) return Damaged("a block is cut short");
  absl::string_view entries(block.data(), block.size() - 4 * (size_t{restarts} + 1));
  std::string key;
  while (!entries.empty()) {
    uint64_t shared = 0, added = 0, value_size = 0;
    if (!ConsumeVarint(entries, shared) || !ConsumeVarint(entries, added) || !ConsumeVarint(entries, value_size) ||
        shared > key.size() || added > entries.size() || value_size > entries.size() - added) {
      return Damaged("an entry is cut short");
    }
    name_bytes += static_cast<int64_t>(shared + added);
    if (shared + added > limits::kCheckpointNameBytes || name_bytes > limits::kAllCheckpointNameBytes) {
      return InvalidArgument("its names exceed the limit of %d bytes each or %d MiB together",
                             limits::kCheckpointNameBytes, limits::kAllCheckpointNameBytes >> 20);
    }
    key.replace(shared, std::string::npos, entries.data(), added);
    table[key] = std::string(entries.substr(added, value_size));
    entries.remove_prefix(added + value_size);
  }
  return absl::OkStatus();
}

// Returns the block's handle. Every key is spelled in full, so that readers can search among all of them.
std::string AppendBlock(const Table& entries, std::string& file) {
  std::string block;
  std::string restarts = entries.empty() ? Fixed32(0) : "";
  for (const auto& [key, value] : entries) {
    restarts += Fixed32(block.size());
    for (const size_t number : {size_t{0}, key.size(), value.size()}) AppendVarint(number, block);
    absl::StrAppend(&block, key, value);
  }
  absl::StrAppend(&block, restarts, Fixed32(restarts.size() / 4));
  std::string handle;
  AppendVarint(file.size(), handle);
  AppendVarint(block.size(), handle);
  block += kUncompressed;
  absl::StrAppend(&file, block, Fixed32(Checksum().Add(block).masked()));
  return handle;
}

}  // namespace

bool HasTableMagic(const ByteSource& file) {
  return file.size() >= kFooterBytes &&
         file.Read(file.size() - kTableMagic.size(), kTableMagic.size()).value_or("") == kTableMagic;
}

absl::StatusOr<Table> ReadTable(const ByteSource& file) {
  if (!HasTableMagic(file)) return InvalidArgument("it is truncated or no checkpoint; copy it again");
  ASSIGN_OR_RETURN(const std::string footer, file.Read(file.size() - kFooterBytes, kFooterBytes));
  absl::string_view handles = footer;
  RETURN_IF_ERROR(ConsumeHandle(handles).status());
  ASSIGN_OR_RETURN(const BlockHandle index_handle, ConsumeHandle(handles));
  Table index;
  int64_t name_bytes = 0;
  RETURN_IF_ERROR(ReadEntries(file, index_handle, index, name_bytes));
  Table table;
  uint64_t end_of_previous = 0;
  for (const auto& entry : index) {
    absl::string_view bytes = entry.second;
    ASSIGN_OR_RETURN(const BlockHandle handle, ConsumeHandle(bytes));
    if (handle.offset < end_of_previous) return Damaged("blocks overlap");
    RETURN_IF_ERROR(ReadEntries(file, handle, table, name_bytes));
    end_of_previous = handle.offset + handle.size;
  }
  return table;
}

std::string SerializeTable(const Table& table) {
  std::string file;
  Table index;
  if (!table.empty()) index[table.rbegin()->first] = AppendBlock(table, file);
  std::string footer = AppendBlock({}, file);
  footer += AppendBlock(index, file);
  footer.resize(kFooterBytes - kTableMagic.size());
  return absl::StrCat(file, footer, kTableMagic);
}

Checksum& Checksum::Add(absl::string_view bytes) {
  constexpr size_t kMostAtOnce = 1 << 30;
  for (size_t done = 0; done < bytes.size(); done += kMostAtOnce) {
    auto* start = reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data() + done));
    state_ = crc32_iscsi(start, static_cast<int>(std::min(kMostAtOnce, bytes.size() - done)), state_);
  }
  return *this;
}

uint32_t Checksum::masked() const { return std::rotr(~state_, 15) + 0xa282ead8U; }

bool ConsumeVarint(absl::string_view& bytes, uint64_t& value) {
  value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return true;
  }
  return false;
}

bool ConsumeFixed32(absl::string_view& bytes, uint32_t& value) {
  if (bytes.size() < sizeof(value)) return false;
  std::memcpy(&value, bytes.data(), sizeof(value));
  bytes.remove_prefix(sizeof(value));
  return true;
}

void AppendVarint(uint64_t value, std::string& bytes) {
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  bytes += static_cast<char>(value);
}

std::string Fixed32(uint32_t value) { return {reinterpret_cast<const char*>(&value), sizeof(value)}; }

}  // namespace quantize
