#include "passes/verify/compare.h"

#include <algorithm>
#include <cmath>

#include "passes/samples/labels.h"

namespace quantize {
namespace {

// Below this share of its power, a reference's variation is lost in the error that passes for good.
constexpr double kLeastVariation = 1e-4;

Energies Measure(std::span<const Tensor> expected, std::span<const Tensor> actual) {
  Energies energies;
  for (size_t batch = 0; batch < actual.size(); ++batch) energies.Add(expected[batch], actual[batch]);
  return energies;
}

double TypicalDb(std::span<const Tensor> expected, std::span<const Tensor> actual) {
  std::vector<double> each;
  for (size_t batch = 0; batch < actual.size(); ++batch)
    each.push_back(Measure(expected.subspan(batch, 1), actual.subspan(batch, 1)).Db());
  std::sort(each.begin(), each.end());
  return (each[(each.size() - 1) / 2] + each[each.size() / 2]) / 2;
}

// Whether the samples' results differ from the first one's by next to nothing.
bool HardlyVaries(std::span<const Tensor> batches) {
  std::vector<Tensor> samples(batches.begin(), batches.end());
  if (samples.size() == 1 && samples[0].rank() > 0) {
    samples.clear();
    for (int64_t row = 0; row < batches[0].dim(0); ++row) samples.push_back(batches[0].Rows(row, 1));
  }
  if (samples.size() < 2) return false;
  std::erase_if(samples, [size = samples[0].size()](const Tensor& sample) { return sample.size() != size; });
  const Energies spread = Measure(samples, std::vector(samples.size(), samples[0]));
  return samples.size() > 1 && spread.noise <= kLeastVariation * spread.signal;
}

double ShareEqual(std::span<const Tensor> expected, std::span<const Tensor> actual) {
  int64_t equal = 0, total = 0;
  for (size_t batch = 0; batch < actual.size(); ++batch) {
    const int64_t size = actual[batch].size();
    const Tensor wanted = expected[batch].Reshaped({size}), got = actual[batch].Reshaped({size});
    for (int64_t i = 0; i < size; ++i) equal += wanted.Rows(i, 1) == got.Rows(i, 1) ? 1 : 0;
    total += size;
  }
  return total > 0 ? static_cast<double>(equal) / static_cast<double>(total) : 1;
}

}  // namespace

void Energies::Add(const Tensor& expected, const Tensor& actual) {
  const Tensor wanted = expected.CastTo(DType::kFloat), got = actual.CastTo(DType::kFloat);
  for (int64_t i = 0; i < wanted.size(); ++i) {
    const double value = wanted.floats()[i], error = value - got.floats()[i];
    reference_is_finite &= !std::isnan(value);
    if (!std::isfinite(value)) continue;
    signal += value * value;
    noise += error * error;
  }
}

double Energies::Db() const {
  const double db = noise == 0 ? kIdenticalDb : 10 * std::log10(signal / noise);
  return std::isnan(db) ? -kIdenticalDb : std::clamp(db, -kIdenticalDb, kIdenticalDb);
}

Comparison Compare(std::string name, std::span<const Tensor> expected, std::span<const Tensor> actual) {
  Comparison comparison{std::move(name)};
  for (size_t batch = 0; batch < actual.size(); ++batch) {
    if (expected[batch].size() == actual[batch].size()) continue;
    comparison.sqnr_db = -kIdenticalDb;
    comparison.unverified =
        absl::StrCat("its shape is ", ToString(actual[batch].dims()), " instead of ", ToString(expected[batch].dims()));
    return comparison;
  }
  if (!IsFloating(expected[0].dtype())) {
    comparison.agreement = ShareEqual(expected, actual);
    return comparison;
  }
  const Energies energies = Measure(expected, actual);
  if (!energies.reference_is_finite) {
    comparison.unverified = "the float graph gives NaN on these samples";
  } else if (energies.signal == 0) {
    comparison.unverified = "the float graph gives only zeros on these samples";
  } else {
    comparison.sqnr_db = energies.Db();
    comparison.typical_db = TypicalDb(expected, actual);
    if (HardlyVaries(expected)) comparison.unverified = "it hardly varies across these samples";
  }
  return comparison;
}

absl::StatusOr<double> Top1Percent(std::span<const Tensor> batches, std::span<const int64_t> labels) {
  std::vector<int64_t> classes;
  for (const Tensor& batch : batches) {
    const std::vector<int64_t> predicted = ClassesOf(batch);
    classes.append_range(predicted);
  }
  if (classes.size() != labels.size()) {
    return InvalidArgument("there are %d labels for %d predictions; give one label per validation sample",
                           labels.size(), classes.size());
  }
  int64_t right = 0;
  for (size_t i = 0; i < labels.size(); ++i) right += classes[i] == labels[i] ? 1 : 0;
  return 100.0 * static_cast<double>(right) / static_cast<double>(labels.size());
}

}  // namespace quantize
