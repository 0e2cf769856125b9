#include "python/bridge.h"

#include "cli/options.h"
#include "passes/io.h"
#include "passes/samples/labels.h"

namespace quantize::python {
namespace {

DType DTypeNamed(const std::string& name) {
  for (int number = 0; number <= static_cast<int>(DType::kUint64); ++number) {
    if (ToString(static_cast<DType>(number)) == name) return static_cast<DType>(number);
  }
  throw py::type_error("samples cannot be of type " + name);
}

// Takes a _core.Array. Numbers stay where they are, so the array must outlive the tensor.
Tensor ToTensor(const py::tuple& array) {
  const DType dtype = DTypeNamed(array[0].cast<std::string>());
  Dims dims;
  for (const py::handle dim : array[1]) dims.push_back(dim.cast<int64_t>());
  if (dtype != DType::kString) {
    void* elements = array[2].cast<py::buffer>().request().ptr;
    return {dtype, std::move(dims), std::shared_ptr<void>(std::shared_ptr<void>(), elements)};
  }
  std::vector<std::string> strings;
  for (const py::handle item : array[2]) strings.push_back(item.cast<std::string>());
  return Tensor::Of(std::move(dims), strings);
}

DataSource ToDataSource(py::handle batches, const Preprocessing& preprocessing) {
  const auto all = std::make_shared<std::vector<NamedTensors>>();
  for (const py::handle batch : batches) {
    NamedTensors& tensors = all->emplace_back();
    for (const py::handle named : batch) {
      const auto pair = named.cast<py::tuple>();
      tensors.emplace_back(py::str(pair[0]), ToTensor(pair[1]));
    }
  }
  return DataFromCallback(
      static_cast<int64_t>(all->size()), [all](int64_t index) { return (*all)[index]; }, preprocessing);
}

// A graph that has been through a file has lost its inputs and outputs.
absl::Status TakeInterface(const Graph& from, Graph& to) {
  std::vector<const Node*> inputs;
  for (const Node* input : from.inputs()) {
    ASSIGN_OR_RETURN(const Value value, At("an input is gone", to.FindValue(input->name())));
    inputs.push_back(value.node);
  }
  std::vector<Output> outputs;
  for (const Output& output : from.outputs()) {
    ASSIGN_OR_RETURN(const Value value, At("an output is gone", to.FindValue(output.value.name())));
    outputs.push_back({output.name, value});
  }
  to.SetInputs(std::move(inputs));
  to.SetOutputs(std::move(outputs));
  return absl::OkStatus();
}

}  // namespace

py::str ToText(absl::string_view text) {
  return py::bytes(text.data(), text.size()).attr("decode")("utf-8", "backslashreplace");
}

void RaiseIfFailed(const absl::Status& status) {
  if (status.ok()) return;
  const py::object error = py::module_::import("quantize.errors")
                               .attr("_from_status")(absl::StatusCodeToString(status.code()), ToText(status.message()));
  PyErr_SetObject(py::type::handle_of(error).ptr(), error.ptr());
  throw py::error_already_set();
}

Call::Call(py::handle request, const Model* model) {
  std::vector<std::string> words;
  for (const py::handle word : request.attr("words")) words.push_back(word.cast<std::string>());
  arguments_ = ValueOrRaise(cli::ParseOptions(request.attr("command").cast<std::string>(), words));
  // So that no output replaces a file of the model.
  if (model != nullptr) arguments_.in = model->path;

  QuantizeOptions& options = arguments_.options;
  for (const auto [name, batches] : request.attr("samples").cast<py::dict>()) {
    DataSource& source = name.cast<std::string>() == "calibration" ? options.calibration : options.validation;
    source = ToDataSource(batches, arguments_.preprocessing);
  }
  if (const py::object labels = request.attr("labels"); !labels.is_none()) {
    const Tensor tensor = ToTensor(labels);
    if (tensor.dtype() == DType::kString || tensor.size() == 0) throw py::type_error("labels must be class numbers");
    options.labels = ClassesOf(tensor);
  }
  for (const auto entry : request.attr("user_passes").cast<py::dict>()) {
    options.user_passes.push_back({entry.first.cast<std::string>(), [this, entry](Graph& graph, PassContext&) {
                                     return RunUserPass(entry.second, graph);
                                   }});
  }
  if (const py::object progress = request.attr("progress"); !progress.is_none()) {
    options.fit.run.progress = [this, report = py::handle(progress)](absl::string_view task, int64_t done,
                                                                     int64_t total) {
      InPython([&] { report(ToText(task), done, total); });
    };
  }
  options.fit.run.should_stop = [this] { return ShouldStop(); };
}

void Call::InPython(absl::FunctionRef<void()> body) {
  if (stopped_) return;
  const py::gil_scoped_acquire acquire;
  try {
    body();
  } catch (const std::exception&) {
    raised_ = std::current_exception();
    stopped_ = true;
  }
}

bool Call::ShouldStop() {
  // Taking the GIL from a busy thread costs 5 ms, so it is done seldom.
  constexpr std::chrono::milliseconds kInterval(100);
  const auto now = std::chrono::steady_clock::now();
  if (std::this_thread::get_id() == caller_ && now >= next_signal_check_) {
    next_signal_check_ = now + kInterval;
    InPython([] {
      if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    });
  }
  return stopped_;
}

absl::StatusOr<bool> Call::RunUserPass(py::handle function, Graph& graph) {
  ASSIGN_OR_RETURN(const std::string before, SerializeGraph(graph));
  std::optional<std::string> after;
  InPython([&] {
    if (const py::object result = function(py::bytes(before)); !result.is_none()) after = result.cast<std::string>();
  });
  if (stopped_) return absl::CancelledError();
  if (!after || *after == before) return false;
  ASSIGN_OR_RETURN(Graph changed, ParseGraph(*after));
  RETURN_IF_ERROR(TakeInterface(graph, changed));
  graph = std::move(changed);
  return true;
}

}  // namespace quantize::python
