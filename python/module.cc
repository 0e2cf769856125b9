// The native half of the Python package. _core.pyi has its types.

#include "cli/files.h"
#include "cli/json.h"
#include "cli/operations.h"
#include "cli/options.h"
#include "passes/diff.h"
#include "passes/io.h"
#include "python/bridge.h"

namespace quantize::python {
namespace {

using cli::Arguments;

template <class Range, class Convert>
py::list ToList(const Range& items, const Convert& convert) {
  py::list list;
  for (const auto& item : items) list.append(convert(item));
  return list;
}

py::object OrNone(std::optional<double> value) { return value ? py::object(py::float_(*value)) : py::none(); }

// An instance of a class of quantize.results.
template <class... Fields>
py::object Make(const char* type, Fields&&... fields) {
  return py::module_::import("quantize.results").attr(type)(std::forward<Fields>(fields)...);
}

py::object ToVerification(const Verification& verification) {
  const py::list comparisons = ToList(verification.comparisons, [](const Comparison& one) {
    return Make("Comparison", ToText(one.name), OrNone(one.sqnr_db), OrNone(one.agreement), ToText(one.unverified));
  });
  const Comparison* worst = verification.Worst();
  py::object top1 = py::none();
  if (const auto& scores = verification.top1)
    top1 = py::make_tuple(scores->reference_percent, scores->candidate_percent);
  return Make("Verification", verification.samples, ToText(verification.source), comparisons,
              OrNone(worst != nullptr ? worst->sqnr_db : std::nullopt), top1);
}

py::object ToEndpoint(const TensorReport& tensor) {
  const Shape& shape = tensor.type.shape;
  const py::object dims = shape.has_rank() ? py::object(ToList(shape.dims(), std::identity())) : py::none();
  return Make("Endpoint", ToText(tensor.name), ToString(tensor.type.dtype), dims);
}

py::object ToLayer(const NodeReport& layer) {
  return Make("Layer", ToText(layer.name), ToText(layer.op), layer.precision != NodeReport::Precision::kFloat,
              ToText(layer.reason));
}

py::object ToResult(const Quantized& result) {
  const Report& report = result.report;
  return Make("Result", py::bytes(result.bytes), ToList(report.inputs, ToEndpoint), ToList(report.outputs, ToEndpoint),
              ToList(report.layers, ToLayer), ToList(report.notes, ToText), ToVerification(report.verification));
}

py::dict ToOption(const cli::OptionDescription& option) {
  using py::literals::operator""_a;
  return py::dict("flag"_a = option.flag, "help"_a = option.help, "type"_a = option.type,
                  "choices"_a = ToList(option.choices, ToText), "is_switch"_a = option.is_switch,
                  "repeats"_a = option.repeats);
}

// Calls an operation that takes a model and the arguments.
template <class Operation>
auto Perform(const Operation& operation, const Model& model, py::handle request) {
  return Call(request, &model).Run([&](const Arguments& arguments) { return operation(model, arguments); });
}

py::object Convert(const Model& model, py::handle request) { return ToResult(Perform(cli::Convert, model, request)); }

py::object RunPasses(const Model& model, py::handle request) {
  return ToResult(Perform(cli::ApplyPasses, model, request));
}

py::object Qat(const Model& model, py::handle request) {
  const QatResult result = Perform(cli::RewriteForTraining, model, request);
  return Make("TrainingResult", result.weight_quantizers, result.activation_quantizers, ToText(result.checkpoint_name),
              ToList(result.notes, ToText));
}

py::dict Run(const Model& model, py::handle request) {
  py::dict arrays;
  for (const auto& [name, tensor] : Perform(cli::Run, model, request)) {
    arrays[ToText(name)] = py::bytes(ValueOrRaise(SerializeNpy(tensor)));
  }
  return arrays;
}

py::object VerifyAgainst(const Model& model, const Model& against, py::handle request) {
  return ToVerification(Call(request).Run([&](const Arguments& arguments) -> absl::StatusOr<Verification> {
    ASSIGN_OR_RETURN(const QuantizeOptions options, cli::LoadOptions(arguments));
    ASSIGN_OR_RETURN(Verification verification, Verify(model, against, options));
    RETURN_IF_ERROR(Judge(verification, options));
    return verification;
  }));
}

std::string InspectAsJson(const Model& model, py::handle request) {
  return cli::JsonOf(
      Call(request).Run([&](const Arguments& arguments) { return Inspect(model, arguments.options.inference); }));
}

std::string BenchAsJson(const Model& model, py::handle request) {
  return cli::JsonOf(Perform(cli::Bench, model, request));
}

py::str Diff(const Model& before, const Model& after, py::handle request) {
  return ToText(FormatDiff(
      Call(request).Run([&](const Arguments& arguments) { return DiffModels(before, after, arguments.diff); })));
}

py::str CompareGolden(const std::string& bytes, const std::string& golden, py::handle update, py::handle request) {
  const bool updates = update.is_none() ? GoldenUpdateRequested() : update.cast<bool>();
  return ToText(Call(request).Run(
      [&](const Arguments& arguments) { return CompareWithGolden(bytes, golden, {arguments.diff, updates}); }));
}

absl::string_view View(const py::bytes& bytes) {
  const std::string_view view = bytes;
  return {view.data(), view.size()};
}

}  // namespace

PYBIND11_MODULE(_core, module) {
  module.attr("version") = QUANTIZE_VERSION;
  const py::class_<Model> model_class(module, "Model", py::module_local());
  module.def("describe_options", [](const std::string& name) { return ToList(cli::DescribeOptions(name), ToOption); });
  module.def("read_model",
             [](const std::string& path) { return ValueOrRaise(WithoutGil([&] { return ReadModel(path); })); });
  module.def("parse_model", [](const py::bytes& data) {
    return ValueOrRaise(WithoutGil([bytes = View(data)] { return ParseModel(bytes); }));
  });
  module.def("save", [](const py::bytes& data, const std::string& path) {
    RaiseIfFailed(WithoutGil([bytes = View(data), &path] { return Save(bytes, path); }));
  });
  module.def("convert", Convert);
  module.def("transform", RunPasses);
  module.def("qat", Qat);
  module.def("run", Run);
  module.def("verify", VerifyAgainst);
  module.def("inspect", InspectAsJson);
  module.def("bench", BenchAsJson);
  module.def("diff", Diff);
  module.def("compare_with_golden", CompareGolden);
}

}  // namespace quantize::python
