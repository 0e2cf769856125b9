#include <algorithm>
#include <cmath>
#include <queue>

#include "rewriter/ops/registry.h"
#include "rewriter/ops/shapes.h"
#include "rewriter/ops/strided.h"

namespace quantize::ops {
namespace {

// Of two boxes, each given by any two opposite corners.
float IntersectionOverUnion(const float* a, const float* b) {
  float area_a = 1, area_b = 1, shared = 1;
  for (int axis = 0; axis < 2; ++axis) {
    const auto [a_low, a_high] = std::minmax(a[axis], a[axis + 2]);
    const auto [b_low, b_high] = std::minmax(b[axis], b[axis + 2]);
    area_a *= a_high - a_low;
    area_b *= b_high - b_low;
    shared *= std::max(std::min(a_high, b_high) - std::max(a_low, b_low), 0.0f);
  }
  return area_a <= 0 || area_b <= 0 ? 0 : shared / (area_a + area_b - shared);
}

struct Candidate {
  // A lower score, or a later box of the same score.
  bool operator<(const Candidate& other) const { return score != other.score ? score < other.score : box > other.box; }

  int64_t box;
  float score;
  // The selected boxes that it has been compared with.
  size_t compared = 0;
};

struct Suppression {
  // Best first.
  std::vector<Candidate> Select(const Tensor& boxes, std::span<const float> scores) const {
    std::priority_queue<Candidate> queue;
    for (int64_t box = 0; box < std::ssize(scores); ++box) {
      if (scores[box] > min_score) queue.push({box, scores[box]});
    }
    std::vector<Candidate> selected;
    while (std::ssize(selected) < limit && !queue.empty()) {
      Candidate next = queue.top();
      queue.pop();
      const float before = next.score;
      for (size_t i = selected.size(); i-- > next.compared && next.score > min_score;) {
        const float* corners = boxes.data<float>();
        next.score = Reduced(next.score, IntersectionOverUnion(corners + 4 * next.box, corners + 4 * selected[i].box));
      }
      next.compared = selected.size();
      if (next.score == before) {
        selected.push_back(next);
      } else if (next.score > min_score) {
        queue.push(next);
      }
    }
    return selected;
  }

  float Reduced(float score, float overlap) const {
    if (sigma > 0) return score * std::exp(-0.5f / sigma * overlap * overlap);
    return overlap > max_overlap ? -INFINITY : score;
  }

  int64_t limit;
  float max_overlap;
  float min_score;
  // Positive for soft suppression, which lowers scores rather than dropping boxes.
  float sigma = 0;
};

// Each version adds inputs or outputs to the one before.
template <int kVersion>
absl::Status NonMaxSuppression(Call& call) {
  REQUIRE(Compatible(call.dim(0, 1), 4) && Compatible(call.dim(0, 0), call.dim(1, 0)),
          "the boxes %s do not fit the scores %s", ToString(call.shape(0)), ToString(call.shape(1)));
  ASSIGN_OR_RETURN(const Shape limit, call.AsShape(2));
  const bool pads = call.attr<bool>("pad_to_max_output_size");
  const Shape shape = {pads ? limit.dim(0) : kUnknownDim};
  std::vector<TensorType> types = {{DType::kInt32, shape}};
  if (kVersion == 5) types.push_back({call.dtype(1), shape});
  if (kVersion >= 4) types.push_back({DType::kInt32, Shape::Scalar()});
  return call.YieldAll(types, [&] {
    const Suppression suppression{limit.dim(0), kVersion > 1 ? call.scalar(3) : call.attr<float>("iou_threshold", 0.5f),
                                  kVersion > 2 ? call.scalar(4) : -INFINITY, kVersion > 4 ? call.scalar(5) : 0};
    const std::vector<Candidate> selected = suppression.Select(call.floats(0), call.floats(1).floats());
    Ints boxes(pads ? limit.dim(0) : selected.size());
    std::vector<float> scores(boxes.size());
    for (size_t i = 0; i < selected.size(); ++i) {
      boxes[i] = selected[i].box;
      scores[i] = selected[i].score;
    }
    const Tensor count = Tensor::Scalar<int64_t>(std::ssize(selected));
    return std::vector{Tensor::Vector(boxes), kVersion == 5 ? Tensor::Vector(scores) : count, count};
  });
}

struct Detection {
  const float* corners;
  float score;
  int64_t label;
};

// Best first, from boxes [1 or classes, count, 4] and scores [classes, count].
std::vector<Detection> DetectInImage(const Suppression& suppression, const Tensor& boxes, const Tensor& scores) {
  std::vector<Detection> found;
  for (int64_t label = 0; label < scores.dim(0); ++label) {
    const Tensor own = boxes.Rows(boxes.dim(0) == 1 ? 0 : label, 1);
    for (const Candidate& candidate : suppression.Select(own, scores.Rows(label, 1).floats())) {
      found.push_back({own.data<float>() + 4 * candidate.box, candidate.score, label});
    }
  }
  std::stable_sort(found.begin(), found.end(),
                   [](const Detection& a, const Detection& b) { return a.score > b.score; });
  return found;
}

// Boxes, scores and classes with `slots` places for each image, and how many of them are filled.
std::vector<Tensor> Detect(const Call& call, int64_t slots) {
  const int64_t batch = call.dim(0, 0);
  const Suppression suppression{*call.integer(2), call.scalar(4), call.scalar(5)};
  const Tensor boxes = Transpose(call.floats(0), {0, 2, 1, 3}), scores = Transpose(call.floats(1), {0, 2, 1});
  const auto of_image = [](const Tensor& x, int64_t image) { return x.Rows(image, 1).Reshaped(AxesOf(x.dims(), 1)); };
  const bool clips = call.attr<bool>("clip_boxes", true);
  std::vector<float> corners(batch * slots * 4), best(batch * slots), labels(batch * slots);
  Ints counts;
  for (int64_t image = 0; image < batch; ++image) {
    const std::vector<Detection> found = DetectInImage(suppression, of_image(boxes, image), of_image(scores, image));
    counts.push_back(std::min<int64_t>(std::ssize(found), slots));
    for (int64_t i = 0, slot = image * slots; i < counts.back(); ++i, ++slot) {
      std::transform(found[i].corners, found[i].corners + 4, &corners[4 * slot],
                     [=](float corner) { return clips ? std::clamp(corner, 0.0f, 1.0f) : corner; });
      best[slot] = found[i].score;
      labels[slot] = static_cast<float>(found[i].label);
    }
  }
  return {Tensor::Vector(corners), Tensor::Vector(best), Tensor::Vector(labels), Tensor::Vector(counts)};
}

absl::Status CombinedNonMaxSuppression(Call& call) {
  const int64_t classes = call.dim(1, 2);
  ASSIGN_OR_RETURN(const int64_t batch, SameSize(call.dim(0, 0), call.dim(1, 0)));
  REQUIRE(Compatible(call.dim(0, 1), call.dim(1, 1)) && Compatible(call.dim(0, 3), 4) &&
              (call.dim(0, 2) == 1 || Compatible(call.dim(0, 2), classes)),
          "the boxes %s do not fit the scores %s", ToString(call.shape(0)), ToString(call.shape(1)));
  ASSIGN_OR_RETURN(const Shape per_class, call.AsShape(2));
  ASSIGN_OR_RETURN(const Shape total, call.AsShape(3));
  const int64_t slots =
      call.attr<bool>("pad_per_class") ? std::min(total.dim(0), Times(per_class.dim(0), classes)) : total.dim(0);
  const TensorType per_slot{DType::kFloat, {batch, slots}};
  return call.YieldAll({{DType::kFloat, {batch, slots, 4}}, per_slot, per_slot, {DType::kInt32, {batch}}},
                       [&] { return Detect(call, slots); });
}

}  // namespace

OpTable DetectionOps() {
  return {
      {"NonMaxSuppression", "real:2 real:1 index:0", NonMaxSuppression<1>},
      {"NonMaxSuppressionV2", "real:2 real:1 index:0 float:0", NonMaxSuppression<2>},
      {"NonMaxSuppressionV3", "real:2 real:1 index:0 float:0 float:0", NonMaxSuppression<3>},
      {"NonMaxSuppressionV4", "real:2 real:1 index:0 float:0 float:0", NonMaxSuppression<4>},
      {"NonMaxSuppressionV5", "real:2 real:1 index:0 float:0 float:0 float:0", NonMaxSuppression<5>},
      {"CombinedNonMaxSuppression", "float:4 float:3 index:0 index:0 float:0 float:0", CombinedNonMaxSuppression},
  };
}

}  // namespace quantize::ops
