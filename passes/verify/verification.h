#pragma once

#include <optional>
#include <string>
#include <vector>

namespace quantize {

// Signal-to-noise ratios are capped here; it stands for no difference at all.
inline constexpr double kIdenticalDb = 200;

struct Comparison {
  std::string name;
  // For real values.
  std::optional<double> sqnr_db;
  // The median over the samples, which a few outliers do not sway.
  double typical_db = 0;
  // It went through a final Softmax or the like, so that a few close calls make most of its error.
  bool is_squashed = false;
  // For classes, indices and text: the share of equal elements.
  std::optional<double> agreement;
  // Why this proves nothing; empty if it does.
  std::string unverified;
};

struct Top1 {
  double reference_percent = 0;
  double candidate_percent = 0;

  double loss() const { return reference_percent - candidate_percent; }
};

struct Verification {
  int64_t samples = 0;
  // "held-out calibration samples", "synthetic samples", ...
  std::string source;
  std::vector<Comparison> comparisons;
  // If there were labels.
  std::optional<Top1> top1;

  // Null if nothing real was compared.
  const Comparison* Worst() const {
    const Comparison* worst = nullptr;
    for (const Comparison& comparison : comparisons) {
      if (comparison.sqnr_db && (worst == nullptr || *comparison.sqnr_db < *worst->sqnr_db)) worst = &comparison;
    }
    return worst;
  }
  // A figure for ranking two results, steadier on few samples than the worst ratio. Nothing if nothing real was
  // compared.
  std::optional<double> Score() const {
    double sum = 0, count = 0;
    for (const Comparison& comparison : comparisons) {
      if (!comparison.sqnr_db || comparison.is_squashed) continue;
      sum += *comparison.sqnr_db + comparison.typical_db;
      count += 2;
    }
    return count > 0 ? std::optional(sum / count) : std::nullopt;
  }
  double WorstDb() const { return Worst() != nullptr ? *Worst()->sqnr_db : kIdenticalDb; }
};

}  // namespace quantize
