#include "rewriter/ops/signature.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace quantize::ops {
namespace {

// In the order of Signature::Kind.
constexpr std::array<absl::string_view, 12> kKindNames = {"T",    "number", "real",    "float",    "index",   "code",
                                                          "bool", "string", "complex", "resource", "variant", "any"};

absl::Status ApplyRank(int index, int rank, Shape& shape) {
  if (rank < 0) return absl::OkStatus();
  // Old graphs spell scalars as vectors of one element.
  if (rank == 0 && shape.rank() == 1 && Compatible(shape.dim(0), 1)) return absl::OkStatus();
  if (!shape.has_rank()) shape = Shape::OfRank(rank);
  REQUIRE(shape.rank() == rank, "input %d has shape %s, but must have rank %d", index, ToString(shape), rank);
  return absl::OkStatus();
}

}  // namespace

Signature::Signature(absl::string_view text) {
  for (absl::string_view word : absl::StrSplit(text, ' ', absl::SkipEmpty())) {
    if (absl::ConsumeSuffix(&word, "...")) repeated_ = static_cast<int>(parameters_.size());
    const size_t colon = word.find(':');
    const auto* name = std::find(kKindNames.begin(), kKindNames.end(), word.substr(0, colon));
    assert(name != kKindNames.end());
    parameters_.push_back(
        {static_cast<Kind>(name - kKindNames.begin()), colon == absl::string_view::npos ? -1 : word.back() - '0'});
  }
}

Signature::Parameter Signature::ParameterAt(int index, int count) const {
  const int size = static_cast<int>(parameters_.size());
  if (repeated_ >= 0 && index >= repeated_) index = std::max(repeated_, size - (count - index));
  return index < size ? parameters_[index] : Parameter{};
}

bool Signature::HasMainType(int index, int count) const { return ParameterAt(index, count).kind <= Kind::kReal; }

bool Signature::Accepts(int index, int count, DType dtype) const {
  switch (ParameterAt(index, count).kind) {
    case Kind::kFloat:
      return IsFloating(dtype);
    case Kind::kIndex:
      return IsInteger(dtype);
    case Kind::kCode:
      return IsQuantized(dtype);
    case Kind::kBool:
      return dtype == DType::kBool;
    case Kind::kString:
      return dtype == DType::kString;
    case Kind::kComplex:
      return dtype == DType::kComplex64 || dtype == DType::kComplex128;
    case Kind::kResource:
      return dtype == DType::kResource;
    case Kind::kVariant:
      return dtype == DType::kVariant;
    default:
      return true;
  }
}

bool Signature::Evaluates(int index, int count, DType dtype) const {
  switch (ParameterAt(index, count).kind) {
    case Kind::kT:
      return SizeOf(dtype) > 0 || dtype == DType::kString;
    case Kind::kNumber:
      return IsFloating(dtype) || dtype == DType::kBool || (IsInteger(dtype) && dtype != DType::kUint64);
    case Kind::kReal:
      return IsFloating(dtype);
    case Kind::kComplex:
      return dtype == DType::kComplex64;
    default:
      return Accepts(index, count, dtype);
  }
}

absl::Status Signature::ApplyMainType(Call& call) const {
  const int count = call.num_inputs();
  DType main = DType::kUnknown;
  for (int i = 0; i < count; ++i) {
    if (!HasMainType(i, count) || call.dtype(i) == DType::kUnknown) continue;
    REQUIRE(main == DType::kUnknown || main == call.dtype(i), "input %d is %s, but an earlier one is %s", i,
            ToString(call.dtype(i)), ToString(main));
    main = call.dtype(i);
  }
  if (main == DType::kUnknown) main = call.type_attr("T", call.type_attr("Tparams"));
  for (int i = 0; i < count; ++i) {
    if (HasMainType(i, count)) call.mutable_type(i).dtype = main;
  }
  return absl::OkStatus();
}

absl::Status Signature::Apply(Call& call) const {
  const int count = call.num_inputs();
  const int least = static_cast<int>(parameters_.size()) - (repeated_ >= 0 ? 1 : 0);
  REQUIRE(repeated_ >= 0 ? count >= least : count == least, "it has %d inputs, but takes %s%d", count,
          repeated_ >= 0 ? "at least " : "", least);
  for (int i = 0; i < count; ++i) {
    const Parameter parameter = ParameterAt(i, count);
    const DType dtype = call.dtype(i);
    REQUIRE(dtype == DType::kUnknown ? !call.evaluating() : Accepts(i, count, dtype), "input %d is %s, but must be %s",
            i, ToString(dtype), kKindNames[static_cast<int>(parameter.kind)]);
    if (call.evaluating() && !Evaluates(i, count, dtype)) {
      return Unsupported("it cannot be evaluated on %s", ToString(dtype));
    }
    RETURN_IF_ERROR(ApplyRank(i, parameter.rank, call.mutable_type(i).shape));
  }
  return ApplyMainType(call);
}

}  // namespace quantize::ops
