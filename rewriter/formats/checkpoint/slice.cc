#include "rewriter/formats/checkpoint/slice.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "rewriter/formats/file_tensors.h"
#include "rewriter/formats/schema/checkpoint.pb.h"

namespace quantize {
namespace {

// Calls `copy` with the offsets, in the whole and in the part, of each run of adjacent elements, and its length.
void ForEachRun(const Dims& whole, const Slice& slice, absl::FunctionRef<void(int64_t, int64_t, int64_t)> copy) {
  const int64_t run = whole.empty() ? 1 : slice.size.back();
  for (int64_t in_part = 0, end = NumElements(slice.size); in_part < end; in_part += run) {
    int64_t in_whole = 0;
    int64_t rest = in_part;
    int64_t stride = 1;
    for (int axis = static_cast<int>(whole.size()) - 1; axis >= 0; --axis) {
      in_whole += (slice.start[axis] + rest % slice.size[axis]) * stride;
      rest /= slice.size[axis];
      stride *= whole[axis];
    }
    copy(in_whole, in_part, run);
  }
}

void CopyRun(const Tensor& from, int64_t from_offset, Tensor& to, int64_t to_offset, int64_t count) {
  const Tensor source = from.Reshaped({from.size()}).Rows(from_offset, count);
  Tensor target = to.Reshaped({to.size()}).Rows(to_offset, count);
  if (from.dtype() == DType::kString) {
    std::copy_n(source.data<std::string>(), count, target.mutable_data<std::string>());
  } else {
    std::copy_n(source.data<char>(), source.byte_size(), target.mutable_data<char>());
  }
}

}  // namespace

absl::StatusOr<Slice> ParseSlice(absl::string_view text, const Dims& whole) {
  if (text.empty()) return Slice{Dims(whole.size()), whole};
  const size_t space = std::min(text.rfind(' '), text.size() - 1);
  if (text.substr(0, space) != absl::StrJoin(whole, " ")) {
    return InvalidArgument("it has shape %s, but the graph asks for '%s' of it", ToString(whole), text);
  }
  schema::TensorSliceProto proto;
  for (const absl::string_view axis : absl::StrSplit(text.substr(space + 1), ':')) {
    schema::Extent& extent = *proto.add_extent();
    if (axis == "-") continue;
    const std::pair<absl::string_view, absl::string_view> numbers = absl::StrSplit(axis, ',');
    int64_t start = 0, length = 0;
    if (!absl::SimpleAtoi(numbers.first, &start) || !absl::SimpleAtoi(numbers.second, &length)) {
      return InvalidArgument("'%s' is no shape and slice", text);
    }
    extent.set_start(start);
    extent.set_length(length);
  }
  return DecodeSlice(proto, whole);
}

absl::StatusOr<Slice> DecodeSlice(const schema::TensorSliceProto& proto, const Dims& whole) {
  Slice slice;
  bool fits = proto.extent_size() == whole.size();
  for (int axis = 0; fits && axis < proto.extent_size(); ++axis) {
    const schema::Extent& extent = proto.extent(axis);
    const int64_t start = slice.start.emplace_back(extent.start());
    const int64_t size = slice.size.emplace_back(extent.has_length() ? extent.length() : whole[axis]);
    fits = start >= 0 && size >= 0 && size <= whole[axis] && start <= whole[axis] - size;
  }
  if (!fits) return InvalidArgument("one of its parts lies outside its shape %s", ToString(whole));
  return slice;
}

Tensor CutSlice(const Tensor& whole, const Slice& slice) {
  if (slice.size == whole.dims()) return whole;
  Tensor part = Tensor::Uninitialized(whole.dtype(), slice.size);
  ForEachRun(whole.dims(), slice,
             [&](int64_t in_whole, int64_t in_part, int64_t count) { CopyRun(whole, in_whole, part, in_part, count); });
  return part;
}

absl::StatusOr<Tensor> JoinSlices(DType dtype, const Dims& whole, std::span<const Slice> slices,
                                  absl::FunctionRef<absl::StatusOr<Tensor>(int)> read) {
  RETURN_IF_ERROR(CheckedByteSize(dtype, whole).status());
  int64_t covered = 0;
  for (const Slice& slice : slices) covered += NumElements(slice.size);
  if (covered != NumElements(whole)) {
    return InvalidArgument("its parts hold %d of %d elements; a shard may be missing", covered, NumElements(whole));
  }
  if (slices.size() == 1) return read(0);
  Tensor joined(dtype, whole);
  for (int i = 0; i < static_cast<int>(slices.size()); ++i) {
    ASSIGN_OR_RETURN(const Tensor part, read(i));
    ForEachRun(whole, slices[i], [&](int64_t in_whole, int64_t in_part, int64_t count) {
      CopyRun(part, in_part, joined, in_whole, count);
    });
  }
  return joined;
}

}  // namespace quantize
