#include "rewriter/formats/data/npy_array.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "rewriter/formats/file_tensors.h"
#include "rewriter/formats/mistaken_files.h"
#include "rewriter/formats/npy.h"

namespace quantize {
namespace {

constexpr absl::string_view kMagic = "\x93NUMPY";

struct TypeCode {
  absl::string_view code;
  DType dtype;
};
constexpr std::array<TypeCode, 14> kTypeCodes = {{{"b1", DType::kBool},
                                                  {"i1", DType::kInt8},
                                                  {"i2", DType::kInt16},
                                                  {"i4", DType::kInt32},
                                                  {"i8", DType::kInt64},
                                                  {"u1", DType::kUint8},
                                                  {"u2", DType::kUint16},
                                                  {"u4", DType::kUint32},
                                                  {"u8", DType::kUint64},
                                                  {"f2", DType::kHalf},
                                                  {"f4", DType::kFloat},
                                                  {"f8", DType::kDouble},
                                                  {"c8", DType::kComplex64},
                                                  {"c16", DType::kComplex128}}};

// The text that follows `key` in the header, which is a Python dictionary.
absl::string_view ValueOf(absl::string_view header, absl::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  return colon == absl::string_view::npos ? "" : absl::StripLeadingAsciiWhitespace(header.substr(colon + 1));
}

std::string Utf8Of(absl::string_view utf32) {
  std::string text;
  for (size_t i = 0; i < utf32.size(); i += 4) {
    uint32_t code = 0;
    std::memcpy(&code, utf32.data() + i, 4);
    const int trailing = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    text += static_cast<char>((trailing == 0 ? 0 : 0xff80 >> trailing) | (code >> (6 * trailing)));
    for (int k = trailing - 1; k >= 0; --k) text += static_cast<char>(0x80 | ((code >> (6 * k)) & 0x3f));
  }
  return text;
}

std::string Header(absl::string_view code, const Dims& dims) {
  constexpr size_t kAlignment = 64;
  std::string text = absl::StrFormat("{'descr': '<%s', 'fortran_order': False, 'shape': (%s%s), }", code,
                                     absl::StrJoin(dims, ", "), dims.size() == 1 ? "," : "");
  text.append(kAlignment - 1 - (kMagic.size() + 4 + text.size()) % kAlignment, ' ') += '\n';
  const std::string version_and_size = {1, 0, static_cast<char>(text.size()), static_cast<char>(text.size() >> 8)};
  return absl::StrCat(kMagic, version_and_size, text);
}

}  // namespace

absl::StatusOr<NpyArray> NpyArray::Open(std::unique_ptr<ByteSource> source) {
  ASSIGN_OR_RETURN(const std::string head, source->Read(0, std::min<int64_t>(source->size(), kFileHeadBytes)));
  const std::string start = head.substr(0, kMagic.size() + 2);
  if (!absl::StartsWith(start, kMagic)) {
    RETURN_IF_ERROR(RefuseMistakenFile(head));
    return InvalidArgument("it is no NumPy array; save it with numpy.save");
  }
  RETURN_IF_ERROR(source->CheckRange(0, kMagic.size() + 2));
  const int version = static_cast<uint8_t>(start[kMagic.size()]);
  if (version < 1 || version > 3) return Unsupported("it has version %d of NumPy's format; we read 1 to 3", version);
  const int64_t length_bytes = version == 1 ? 2 : 4;
  uint32_t length = 0;
  RETURN_IF_ERROR(source->Read(start.size(), length_bytes, reinterpret_cast<char*>(&length)));
  ASSIGN_OR_RETURN(const std::string header, source->Read(start.size() + length_bytes, length));

  NpyArray array;
  RETURN_IF_ERROR(array.ParseHeader(header));
  array.data_offset_ = static_cast<int64_t>(start.size()) + length_bytes + length;
  const int64_t byte_size = NumElements({NumElements(array.dims_), array.item_size_});
  if (byte_size < 0) return InvalidArgument("its shape %s is impossible", ToString(array.dims_));
  RETURN_IF_ERROR(source->CheckRange(array.data_offset_, byte_size));
  if (source->Read(array.data_offset_ + byte_size, kMagic.size()).value_or("") == kMagic) {
    return InvalidArgument("it holds several arrays, one after another; join them, or save each in a file of its own");
  }
  array.source_ = std::move(source);
  if (array.is_fortran_ && byte_size > 0) RETURN_IF_ERROR(array.CopyInRowOrder());
  return array;
}

absl::Status NpyArray::ParseHeader(absl::string_view header) {
  const absl::Status damaged = InvalidArgument("its header is damaged; save it again with numpy.save");
  absl::string_view shape = ValueOf(header, "shape");
  const absl::string_view descr = ValueOf(header, "descr");
  if (descr.empty() || !absl::ConsumePrefix(&shape, "(")) return damaged;
  for (absl::string_view size : absl::StrSplit(shape.substr(0, shape.find(')')), ',', absl::SkipWhitespace())) {
    // Python 2 wrote "3L".
    if (!absl::SimpleAtoi(absl::StripSuffix(size, "L"), &dims_.emplace_back()) || dims_.back() < 0) return damaged;
  }
  is_fortran_ = absl::StartsWith(ValueOf(header, "fortran_order"), "True") && dims_.size() > 1;
  return ParseType(descr.substr(1, descr.find_first_of("'\"", 1) - 1));
}

absl::Status NpyArray::ParseType(absl::string_view descr) {
  is_big_endian_ = absl::StartsWith(descr, ">");
  const absl::string_view code = descr.substr(std::min(descr.find_first_not_of("<>|="), descr.size()));
  is_unicode_ = absl::StartsWith(code, "U");
  if (int length = 0; (is_unicode_ || absl::StartsWith(code, "S")) && absl::SimpleAtoi(code.substr(1), &length)) {
    dtype_ = DType::kString;
    item_size_ = int64_t{length} * (is_unicode_ ? 4 : 1);
  }
  for (const TypeCode& type : kTypeCodes) {
    if (type.code == code) std::tie(dtype_, item_size_) = std::pair(type.dtype, SizeOf(type.dtype));
  }
  if (item_size_ > 0) return absl::OkStatus();
  return InvalidArgument(
      "it holds Python objects, records or another type than numbers and strings; save an array of "
      "one shape with .astype('float32'), or a folder with a file for each sample");
}

absl::StatusOr<Tensor> NpyArray::ReadAll() const { return Read(0, dims_); }

absl::StatusOr<Tensor> NpyArray::ReadRows(int64_t first, int64_t count) const {
  Dims dims = dims_;
  dims[0] = count;
  return Read(first, dims);
}

// The first axis varies fastest in the file, so each position within a row is a run of its own.
absl::Status NpyArray::ReadFortranRows(int64_t first, const Dims& dims, char* into) const {
  const int64_t rows = dims[0];
  const int64_t row_size = NumElements(dims) / rows;
  std::string run(rows * item_size_, '\0');
  for (int64_t in_file = 0; in_file < row_size; ++in_file) {
    int64_t in_row = 0;
    for (int64_t axis = 1, rest = in_file; axis < std::ssize(dims); rest /= dims[axis++]) {
      in_row = in_row * dims[axis] + rest % dims[axis];
    }
    RETURN_IF_ERROR(source_->Read(data_offset_ + (in_file * dims_[0] + first) * item_size_, run.size(), run.data()));
    for (int64_t row = 0; row < rows; ++row) {
      std::memcpy(into + (row * row_size + in_row) * item_size_, &run[row * item_size_], item_size_);
    }
  }
  return absl::OkStatus();
}

// Once and in large blocks, since one row alone takes a read for each of its elements.
absl::Status NpyArray::CopyInRowOrder() {
  constexpr int64_t kBlockBytes = 32 << 20;
  Dims block = dims_;
  block[0] = 1;
  ASSIGN_OR_RETURN(FileHandle file, CreateScratchFile());
  RETURN_IF_ERROR(CheckedByteSize(dtype_, block).status());
  const int64_t row_bytes = NumElements(block) * item_size_;
  std::string rows;
  for (int64_t first = 0; first < dims_[0]; first += block[0]) {
    block[0] = std::clamp<int64_t>(kBlockBytes / row_bytes, 1, dims_[0] - first);
    rows.resize(block[0] * row_bytes);
    RETURN_IF_ERROR(ReadFortranRows(first, block, rows.data()));
    if (std::fwrite(rows.data(), rows.size(), 1, file.get()) != 1)
      return SystemError("reorder it in a temporary file (set TMPDIR)");
  }
  ASSIGN_OR_RETURN(source_, SourceOfFile(std::move(file)));
  data_offset_ = 0;
  return absl::OkStatus();
}

absl::StatusOr<Tensor> NpyArray::Read(int64_t first, const Dims& dims) const {
  RETURN_IF_ERROR(CheckedByteSize(dtype_, dims).status());
  Tensor tensor = Tensor::Uninitialized(dtype_, dims);
  if (tensor.size() == 0) return tensor;
  const bool is_string = dtype_ == DType::kString;
  const int64_t byte_size = tensor.size() * item_size_;
  std::string padded_strings(is_string ? byte_size : 0, '\0');
  char* bytes = is_string ? padded_strings.data() : tensor.mutable_data<char>();
  const int64_t row_bytes = dims.empty() ? 0 : byte_size / dims[0];
  RETURN_IF_ERROR(source_->Read(data_offset_ + first * row_bytes, byte_size, bytes));
  if (is_big_endian_) {
    const bool is_complex = dtype_ == DType::kComplex64 || dtype_ == DType::kComplex128;
    const int64_t word = is_string ? (is_unicode_ ? 4 : 1) : item_size_ / (is_complex ? 2 : 1);
    for (char* at = bytes; at < bytes + byte_size; at += word) std::reverse(at, at + word);
  }
  for (int64_t i = 0; is_string && i < tensor.size(); ++i) {
    const absl::string_view item(bytes + i * item_size_, item_size_);
    std::string& value = tensor.mutable_data<std::string>()[i] = is_unicode_ ? Utf8Of(item) : std::string(item);
    value.erase(value.find_last_not_of('\0') + 1);
  }
  NormalizeBools(tensor);
  return tensor;
}

absl::StatusOr<std::string> SerializeNpy(const Tensor& tensor) {
  if (tensor.dtype() == DType::kString) {
    size_t width = 1;
    for (const std::string& value : tensor.values<std::string>()) width = std::max(width, value.size());
    std::string bytes = Header(absl::StrCat("S", width), tensor.dims());
    for (const std::string& value : tensor.values<std::string>())
      bytes.append(value).append(width - value.size(), '\0');
    return bytes;
  }
  const Tensor plain = tensor.dtype() == DType::kBfloat16 ? tensor.CastTo(DType::kFloat) : tensor;
  for (const TypeCode& type : kTypeCodes) {
    if (type.dtype == StorageOf(plain.dtype())) return absl::StrCat(Header(type.code, plain.dims()), plain.bytes());
  }
  return Unsupported("NumPy has no type for %s", ToString(tensor.dtype()));
}

}  // namespace quantize
