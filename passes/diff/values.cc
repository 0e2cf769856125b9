#include "passes/diff/values.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace quantize::diff {
namespace {

using Verdict = std::optional<std::string>;

bool RealsAgree(double before, double after, const DiffOptions& options) {
  if (before == after || (std::isnan(before) && std::isnan(after))) return true;
  return std::isfinite(before) && std::abs(after - before) <= options.atol + options.rtol * std::abs(before);
}

bool HoldsCodes(DType dtype) { return IsQuantized(dtype) || dtype == DType::kInt8 || dtype == DType::kUint8; }

std::string Position(const Dims& dims, int64_t offset) {
  Dims index(dims.size());
  for (size_t axis = dims.size(); axis-- > 0; offset /= dims[axis]) index[axis] = offset % dims[axis];
  return ToString(index);
}

// A complex number is two reals along one more axis.
Tensor AsDoubles(const Tensor& tensor) {
  if (tensor.dtype() != DType::kComplex64 && tensor.dtype() != DType::kComplex128) return tensor.CastTo(DType::kDouble);
  Dims dims = tensor.dims();
  dims.push_back(2);
  const DType part = tensor.dtype() == DType::kComplex64 ? DType::kFloat : DType::kDouble;
  return Tensor::FromBytes(part, dims, tensor.bytes().data()).CastTo(DType::kDouble);
}

Verdict CompareNumbers(const Tensor& before, const Tensor& after, const DiffOptions& options) {
  const Tensor first = AsDoubles(before);
  const Tensor second = AsDoubles(after);
  const auto a = first.values<double>();
  const auto b = second.values<double>();
  const size_t width = SizeOf(before.dtype());
  const bool is_exact = IsInteger(before.dtype()) || before.dtype() == DType::kBool;
  const auto agree = [&](size_t i) {
    if (HoldsCodes(before.dtype())) return std::abs(a[i] - b[i]) <= static_cast<double>(options.code_tolerance);
    // A double cannot tell all 64-bit integers apart.
    if (is_exact) return before.bytes().substr(i * width, width) == after.bytes().substr(i * width, width);
    return RealsAgree(a[i], b[i], options);
  };
  const auto gap = [&](size_t i) { return std::isnan(a[i] - b[i]) ? HUGE_VAL : std::abs(a[i] - b[i]); };
  int64_t count = 0;
  size_t worst = 0;
  double signal = 0;
  double noise = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    signal += a[i] * a[i];
    noise += (a[i] - b[i]) * (a[i] - b[i]);
    if (!agree(i) && (++count == 1 || gap(i) > gap(worst))) worst = i;
  }
  if (count == 0) return std::nullopt;
  const std::string values = absl::StrFormat("%.9g became %.9g", a[worst], b[worst]);
  if (a.size() == 1) return is_exact ? "" : values;
  const double decibels = 10 * std::log10(signal / noise);
  return absl::StrFormat("%d of %d values differ, most at %s: %s%s", count, a.size(),
                         Position(first.dims(), static_cast<int64_t>(worst)), values,
                         is_exact || !std::isfinite(decibels) ? "" : absl::StrFormat("; SQNR %.1f dB", decibels));
}

Verdict CompareTensors(const Tensor& before, const Tensor& after, const DiffOptions& options) {
  if (before.dtype() != after.dtype() || before.dims() != after.dims()) return "";
  if (before.dtype() != DType::kString) return CompareNumbers(before, after, options);
  const auto a = before.values<std::string>();
  const auto first = std::mismatch(a.begin(), a.end(), after.values<std::string>().begin()).first;
  return a.size() == 1 ? "" : "they first differ at " + Position(before.dims(), first - a.begin());
}

// Real numbers and lists of them compare as tensors do.
std::optional<Tensor> AsTensor(const Attr& attr) {
  if (const auto* tensor = std::get_if<Tensor>(&attr)) return *tensor;
  if (const auto* real = std::get_if<float>(&attr)) return Tensor::Scalar(*real);
  if (const auto* reals = std::get_if<std::vector<float>>(&attr)) return Tensor::Vector(*reals);
  return std::nullopt;
}

// Passes spell an empty list with its element type, which a file does not keep.
bool IsEmptyList(const Attr& attr) {
  return std::visit(
      []<class T>(const T& value) {
        if constexpr (requires { typename T::allocator_type; } && !std::is_same_v<T, std::string>) return value.empty();
        return false;
      },
      attr);
}

}  // namespace

std::optional<std::string> CompareAttrs(const Attr& before, const Attr& after, const DiffOptions& options) {
  if (before == after || (IsEmptyList(before) && IsEmptyList(after))) return std::nullopt;
  const std::optional<Tensor> a = AsTensor(before);
  const std::optional<Tensor> b = AsTensor(after);
  if (!a || !b || before.index() != after.index()) return "";
  return CompareTensors(*a, *b, options);
}

bool PrintedAttrsAgree(absl::string_view before, absl::string_view after, const DiffOptions& options) {
  if (before == after) return true;
  // A tensor's type and shape stand before its parenthesis. Without one, a point or an exponent marks real numbers.
  const size_t start = before.find('(') + 1;
  const absl::string_view type = before.substr(0, start);
  if (absl::StrContains(before, '"') || !absl::StartsWith(after, type)) return false;
  const auto has_reals = [](absl::string_view text) { return text.find_first_of(".e") != absl::string_view::npos; };
  const bool holds_reals = start == 0 ? has_reals(before) || has_reals(after)
                                      : absl::StrContains(type, "float") || absl::StartsWith(type, "double") ||
                                            absl::StartsWith(type, "half");
  const bool holds_codes = absl::StartsWith(type, "q") || absl::StrContains(type, "int8");
  const std::vector<absl::string_view> a = absl::StrSplit(before.substr(start), absl::ByAnyChar(",=[]) "));
  const std::vector<absl::string_view> b = absl::StrSplit(after.substr(start), absl::ByAnyChar(",=[]) "));
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), [&](absl::string_view x, absl::string_view y) {
    double first = 0;
    double second = 0;
    if (x == y || !absl::SimpleAtod(x, &first) || !absl::SimpleAtod(y, &second)) return x == y;
    if (holds_codes) return std::abs(first - second) <= static_cast<double>(options.code_tolerance);
    return holds_reals && RealsAgree(first, second, options);
  });
}

}  // namespace quantize::diff
