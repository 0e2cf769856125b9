#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/json.h"
#include "cli/summary.h"

namespace quantize::cli {
namespace {

using Json = nlohmann::ordered_json;

Json ToJson(const std::vector<TensorReport>& tensors) {
  Json list = Json::array();
  for (const auto& [name, type] : tensors) {
    list.push_back({{"name", name},
                    {"dtype", ToString(type.dtype)},
                    {"shape", type.shape.has_rank() ? Json(type.shape.dims()) : Json()}});
  }
  return list;
}

// Most frequent first, wrapped.
std::vector<std::string> OpRows(const std::map<std::string, int>& counts) {
  constexpr size_t kWidth = 100;
  std::vector<std::pair<std::string, int>> sorted(counts.begin(), counts.end());
  std::stable_sort(sorted.begin(), sorted.end(), [](const auto& a, const auto& b) { return a.second > b.second; });
  std::vector<std::string> rows;
  for (const auto& [op, count] : sorted) {
    if (!rows.empty()) rows.back() += ",";
    if (rows.empty() || rows.back().size() + op.size() > kWidth) rows.emplace_back();
    absl::StrAppend(&rows.back(), rows.back().empty() ? "" : " ", count, " ", op);
  }
  return rows;
}

void PrintText(const Inspection& model) {
  PrintRows("format", {absl::StrFormat("%s with %d nodes, %d variables and %d functions", model.format, model.nodes,
                                       model.variables, model.functions)});
  if (model.problem.empty()) {
    PrintTensors("inputs", model.inputs);
    PrintTensors("outputs", model.outputs);
    PrintRows("layers", {absl::StrFormat("%d in integers, %d in float; %d FakeQuant nodes", model.integer_layers,
                                         model.float_layers, model.fake_quant_nodes)});
    PrintRows("size",
              {absl::StrFormat("%s of constants, %.2f million multiply-adds per sample",
                               HumanBytes(model.constant_bytes), static_cast<double>(model.multiply_adds) / 1e6)});
    PrintRows("unknown", OpRows(model.unknown_ops));
  } else {
    PrintRows("problem", {model.problem});
  }
  PrintRows("ops", OpRows(model.ops));
}

}  // namespace

std::string JsonOf(const Inspection& model) {
  const Json json = {{"format", model.format},
                     {"nodes", model.nodes},
                     {"functions", model.functions},
                     {"variables", model.variables},
                     {"problem", model.problem.empty() ? Json() : Json(model.problem)},
                     {"inputs", ToJson(model.inputs)},
                     {"outputs", ToJson(model.outputs)},
                     {"integer_layers", model.integer_layers},
                     {"float_layers", model.float_layers},
                     {"fake_quant_nodes", model.fake_quant_nodes},
                     {"constant_bytes", model.constant_bytes},
                     {"multiply_adds", model.multiply_adds},
                     {"unknown_ops", model.unknown_ops},
                     {"ops", model.ops}};
  return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

absl::Status InspectCommand(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const Model model, ReadModel(arguments.in));
  if (arguments.graph) {
    ASSIGN_OR_RETURN(const std::string text, PrintModel(model));
    absl::PrintF("%s", text);
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const Inspection inspection, Inspect(model, arguments.options.inference));
  if (!arguments.quiet && !arguments.json) PrintNotes(inspection.notes);
  if (arguments.json) {
    absl::PrintF("%s\n", JsonOf(inspection));
  } else {
    PrintText(inspection);
  }
  return absl::OkStatus();
}

}  // namespace quantize::cli
