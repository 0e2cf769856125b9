#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "rewriter/formats/byte_source.h"

namespace quantize {

// The sorted table, in LevelDB's format, that is a V2 checkpoint's index and the whole of a V1 checkpoint.
using Table = std::map<std::string, std::string>;

bool HasTableMagic(const ByteSource& file);
absl::StatusOr<Table> ReadTable(const ByteSource& file);
std::string SerializeTable(const Table& table);

// CRC-32C, rotated and offset as tables and bundles store it.
class Checksum {
 public:
  Checksum& Add(absl::string_view bytes);
  uint32_t masked() const;

 private:
  uint32_t state_ = ~uint32_t{0};
};

// Both consume what they read, and return false at the end of `bytes`.
bool ConsumeVarint(absl::string_view& bytes, uint64_t& value);
bool ConsumeFixed32(absl::string_view& bytes, uint32_t& value);
void AppendVarint(uint64_t value, std::string& bytes);
std::string Fixed32(uint32_t value);

}  // namespace quantize
