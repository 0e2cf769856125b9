// Call(f, x)             =>  the nodes of f
// If(p, f, g, x)         =>  Merge(g(Switch(x, p):0), f(Switch(x, p):1)), and Case alike
// While(cond, body, x)   =>  m = Merge(Enter(x), NextIteration(body(s:1))), s = Switch(m, LoopCond(cond(m))), Exit(s:0)
//
// A loop variable that the body returns unchanged enters as a constant instead, so that weights stay recognizable.
#include <deque>
#include <map>

#include "absl/strings/match.h"
#include "passes/inference/call_growth.h"
#include "passes/inference/data_flow.h"
#include "passes/inference/function_body.h"
#include "passes/inference/steps.h"
#include "rewriter/graph/limits.h"
#include "rewriter/ops/ops.h"

namespace quantize::inference {
namespace {

enum class Kind { kNone, kCall, kIf, kCase, kWhile };

Kind KindOf(const Graph& graph, const Node& node) {
  if (node.IsAnyOf({"If", "StatelessIf"})) return Kind::kIf;
  if (node.IsAnyOf({"Case", "StatelessCase"})) return Kind::kCase;
  if (node.IsAnyOf({"While", "StatelessWhile"})) return Kind::kWhile;
  const bool is_call = node.IsAnyOf({"PartitionedCall", "StatefulPartitionedCall"}) ||
                       (!TraitsOf(node).known && graph.FindFunction(node.op()) != nullptr);
  return is_call ? Kind::kCall : Kind::kNone;
}

// Branches are in the order of the values that choose them; a loop has its condition, then its body.
std::vector<std::string> CalleeNames(const Node& node, Kind kind) {
  const auto name = [&](absl::string_view attr) { return node.attr<FunctionRef>(attr).name; };
  if (kind == Kind::kIf) return {name("else_branch"), name("then_branch")};
  if (kind == Kind::kWhile) return {name("cond"), name("body")};
  if (kind == Kind::kCall) return {node.op().ends_with("PartitionedCall") ? name("f") : node.op()};
  std::vector<std::string> names;
  for (const FunctionRef& branch : node.attr<std::vector<FunctionRef>>("branches")) names.push_back(branch.name);
  return names;
}

// TensorFlow names a call after its op, which says nothing: "dense/PartitionedCall_1" gives "dense/".
std::string PrefixFor(const Node& call) {
  const size_t leaf = call.name().rfind('/') + 1;
  const bool is_anonymous = absl::StrContains(call.name().substr(leaf), "PartitionedCall");
  return is_anonymous ? call.name().substr(0, leaf) : call.name() + "/";
}

using Callees = std::vector<const FunctionBody*>;

class Inliner {
 public:
  explicit Inliner(Graph& graph) : graph_(graph), growth_(graph) {}

  // Expands the calls among `nodes`, and those that they bring in.
  bool Run(const std::vector<const Node*>& nodes, bool has_scopes) {
    size_t next = sites_.size();
    for (const Node* node : nodes) {
      if (KindOf(graph_, *node) == Kind::kNone) continue;
      const absl::StatusOr<int64_t> growth = growth_.Of(*node);
      if (!growth.ok() || planned_nodes_ + *growth > limits::kInlinedNodes) continue;
      planned_nodes_ += *growth;
      sites_.push_back({node, has_scopes});
    }
    bool changed = false;
    for (; next < sites_.size(); ++next) {
      const Site& site = sites_[next];
      const absl::StatusOr<Callees> callees = CalleesOf(*site.node);
      if (!callees.ok()) continue;
      Expand(site, *callees);
      changed = true;
    }
    return changed;
  }

  absl::StatusOr<Callees> CalleesOf(const Node& node) {
    const Kind kind = KindOf(graph_, node);
    const int arguments = node.num_inputs() - (kind == Kind::kIf || kind == Kind::kCase ? 1 : 0);
    Callees callees;
    for (const std::string& name : CalleeNames(node, kind)) {
      ASSIGN_OR_RETURN(const FunctionBody* body, BodyOf(name));
      const size_t results = kind == Kind::kWhile ? (callees.empty() ? 1 : arguments)
                                                  : (callees.empty() ? body : callees[0])->function().results.size();
      if (static_cast<int>(body->function().arguments.size()) != arguments ||
          body->function().results.size() != results || (kind == Kind::kWhile && arguments == 0)) {
        return InvalidArgument("the arguments or results of function '%s' do not fit; export the model again", name);
      }
      callees.push_back(body);
    }
    if (callees.empty()) return InvalidArgument("it has no branch; export the model again");
    for (const Use& use : node.uses()) {
      if (const Value read = use.reader->input(use.index); read.port >= callees.back()->function().results.size()) {
        return InvalidArgument("%s reads its output %d, which does not exist", use.reader->label(), read.port);
      }
    }
    return callees;
  }

 private:
  struct Site {
    const Node* node;

    // It may lie in a branch or loop, where even constants need an edge that places them.
    bool scoped;
  };

  absl::StatusOr<const FunctionBody*> BodyOf(const std::string& name) {
    auto found = bodies_.find(name);
    if (found == bodies_.end()) {
      const Function* function = graph_.FindFunction(name);
      if (function == nullptr) {
        return InvalidArgument("function '%s' is not in the graph's library; export the whole graph", name);
      }
      ASSIGN_OR_RETURN(FunctionBody body, FunctionBody::Resolve(*function, graph_));
      found = bodies_.emplace(name, std::move(body)).first;
    }
    return &found->second;
  }

  void Expand(const Site& site, const Callees& callees) {
    const Node& node = *site.node;
    const Kind kind = KindOf(graph_, node);
    const Node* entry = site.scoped ? &AddEntry(node, callees[0]->function(), kind) : nullptr;
    const std::vector<Value> results = kind == Kind::kCall    ? Copy(*callees[0], PrefixFor(node), node.inputs(), entry)
                                       : kind == Kind::kWhile ? LowerLoop(node, *callees[0], *callees[1], entry)
                                                              : LowerBranches(node, callees, entry);
    std::vector<DType> dtypes;
    for (const Function::Argument& result : callees.back()->function().results) dtypes.push_back(result.dtype);
    graph_.Redefine(node, results.empty() ? "NoOp" : "IdentityN", results.empty() ? Attrs() : Attrs{{"T", dtypes}},
                    results);
    if (entry != nullptr) graph_.AddControlEdge(*entry, node);
  }

  // A node that runs exactly where `node` does.
  const Node& AddEntry(const Node& node, const Function& function, Kind kind) {
    const Node& entry = graph_.Add({node.name() + "/entry", "NoOp"});
    for (const Node* control : node.control_inputs()) graph_.AddControlEdge(*control, entry);
    const int first_argument = kind == Kind::kIf || kind == Kind::kCase ? 1 : 0;
    for (int i = 0; i < node.num_inputs(); ++i) {
      const DType dtype = i < first_argument ? SelectorType(node) : function.arguments[i - first_argument].dtype;
      graph_.AddControlEdge(*Add(node, "input", "Identity", dtype, {node.input(i)}, nullptr).node, entry);
    }
    return entry;
  }

  const Node& AddEntry(const Node& owner, Value pivot) {
    const Node& entry = graph_.Add({owner.name() + "/entry", "NoOp"});
    graph_.AddControlEdge(*pivot.node, entry);
    return entry;
  }

  DType SelectorType(const Node& node) const {
    return KindOf(graph_, node) == Kind::kCase ? DType::kInt32 : node.attr<DType>("Tcond", DType::kBool);
  }

  Value Add(const Node& owner, absl::string_view name, std::string op, DType dtype, std::vector<Value> inputs,
            const Node* entry, Attrs attrs = {}) {
    attrs["T"] = dtype;
    const Value value =
        AddOp(graph_, absl::StrCat(owner.name(), "/", name), std::move(op), std::move(inputs), std::move(attrs));
    if (entry != nullptr) graph_.AddControlEdge(*entry, *value.node);
    return value;
  }

  Value AddMerge(const Node& owner, DType dtype, const std::vector<Value>& inputs) {
    return Add(owner, "Merge", "Merge", dtype, inputs, nullptr, {{"N", static_cast<int64_t>(inputs.size())}});
  }

  // The entry of the branch that is taken when `predicate` equals `port`.
  const Node& AddBranchEntry(const Node& owner, Value predicate, int port, const Node* entry) {
    const Value gate = Add(owner, "Switch", "Switch", DType::kBool, {predicate, predicate}, entry);
    return AddEntry(owner, Add(owner, "pivot", "Identity", DType::kBool, {gate.node->output(port)}, nullptr));
  }

  std::vector<Value> Copy(const FunctionBody& body, const std::string& prefix, const std::vector<Value>& arguments,
                          const Node* entry) {
    FunctionBody::Instance instance = body.CopyInto(graph_, prefix, arguments, entry);
    for (const Node* node : instance.nodes) {
      if (KindOf(graph_, *node) != Kind::kNone) sites_.push_back({node, entry != nullptr});
    }
    return std::move(instance.results);
  }

  Value AsBool(const Node& owner, Value value, DType dtype) {
    return dtype == DType::kBool ? value : AddCast(graph_, owner.name() + "/condition", value, dtype, DType::kBool);
  }

  // An index that is out of range chooses the last branch.
  Value ChoosesBranch(const Node& node, int branch, int branches, const Node* entry) {
    const auto compare = [&](std::string op, int32_t bound) {
      const Node& constant = graph_.AddConst(node.name() + "/index", Tensor::Scalar(bound));
      if (entry != nullptr) graph_.AddControlEdge(*entry, constant);
      return Add(node, "chosen", std::move(op), DType::kInt32, {node.input(0), constant.output()}, nullptr);
    };
    if (branch + 1 < branches) return compare("Equal", branch);
    return AddOp(graph_, node.name() + "/default", "LogicalOr", {compare("Less", 0), compare("GreaterEqual", branch)},
                 {});
  }

  std::vector<Value> LowerBranches(const Node& node, const Callees& branches, const Node* entry) {
    const Function& signature = branches[0]->function();
    const Value condition =
        KindOf(graph_, node) == Kind::kIf ? AsBool(node, node.input(0), SelectorType(node)) : Value();
    std::vector<std::vector<Value>> sides(signature.results.size());
    for (int branch = 0; branch < branches.size(); ++branch) {
      const Value predicate = condition ? condition : ChoosesBranch(node, branch, branches.size(), entry);
      const int port = condition ? branch : 1;
      std::vector<Value> arguments;
      for (int i = 0; i < signature.arguments.size(); ++i) {
        const Value gate =
            Add(node, "Switch", "Switch", signature.arguments[i].dtype, {node.input(i + 1), predicate}, entry);
        arguments.push_back(gate.node->output(port));
      }
      const std::vector<Value> results =
          Copy(*branches[branch], node.name() + "/", arguments, &AddBranchEntry(node, predicate, port, entry));
      for (size_t i = 0; i < results.size(); ++i) sides[i].push_back(results[i]);
    }
    std::vector<Value> merged;
    for (size_t i = 0; i < sides.size(); ++i) merged.push_back(AddMerge(node, signature.results[i].dtype, sides[i]));
    return merged;
  }

  std::vector<Value> LowerLoop(const Node& node, const FunctionBody& cond, const FunctionBody& body,
                               const Node* entry) {
    const auto dtype = [&](int i) { return body.function().arguments[i].dtype; };
    std::vector<int> varying;
    for (int i = 0; i < node.num_inputs(); ++i) {
      if (!body.PassesThrough(i)) varying.push_back(i);
    }
    if (varying.empty()) varying.push_back(0);

    std::vector<Value> current;
    for (int i = 0; i < node.num_inputs(); ++i) {
      const bool varies = std::binary_search(varying.begin(), varying.end(), i);
      const Value entered = Add(node, "Enter", "Enter", dtype(i), {node.input(i)}, entry,
                                {{"frame_name", node.name()},
                                 {"is_constant", !varies},
                                 {"parallel_iterations", node.attr<int64_t>("parallel_iterations", 10)}});
      current.push_back(varies ? AddMerge(node, dtype(i), {entered, entered}) : entered);
    }
    const Node& cond_entry = AddEntry(node, current[varying[0]]);
    const Value holds = Copy(cond, node.name() + "/", current, &cond_entry)[0];
    const Value predicate = AddOp(graph_, node.name() + "/LoopCond", "LoopCond",
                                  {AsBool(node, holds, cond.function().results[0].dtype)}, {});

    std::vector<Value> arguments = current;
    std::vector<Value> results = node.inputs();
    for (const int i : varying) {
      const Node& gate = *Add(node, "Switch", "Switch", dtype(i), {current[i], predicate}, nullptr).node;
      results[i] = Add(node, "Exit", "Exit", dtype(i), {gate.output(0)}, nullptr);
      arguments[i] = Add(node, "Identity", "Identity", dtype(i), {gate.output(1)}, nullptr);
    }
    const Node& body_entry = AddEntry(node, arguments[varying[0]]);
    const std::vector<Value> next = Copy(body, node.name() + "/", arguments, &body_entry);
    for (const int i : varying) {
      graph_.SetInput(*current[i].node, 1,
                      Add(node, "NextIteration", "NextIteration", dtype(i), {next[i]}, &body_entry));
    }
    return results;
  }

  Graph& graph_;
  std::map<std::string, FunctionBody> bodies_;
  std::deque<Site> sites_;
  const CallGrowth growth_;
  int64_t planned_nodes_ = 0;
};

}  // namespace

bool InlineCalls(Graph& graph, const std::vector<const Node*>& wanted) {
  const bool has_scopes = !NodesWhere(graph, [](const Node& node) { return node.Is("Switch"); }).empty();
  const NodeSet needed = Ancestors(graph, wanted);
  const std::vector<const Node*> first = NodesWhere(graph, [&](const Node& node) { return needed[node]; });
  const std::vector<const Node*> others = NodesWhere(graph, [&](const Node& node) { return !needed[node]; });
  Inliner inliner(graph);
  const bool changed = inliner.Run(first, has_scopes);
  return inliner.Run(others, has_scopes) || changed;
}

absl::Status CheckNoCallsRemain(const Graph& graph) {
  for (const Node* node : graph.nodes()) {
    if (KindOf(graph, *node) == Kind::kNone) continue;
    Graph library;
    library.header() = graph.header();
    RETURN_IF_ERROR(At(node->label(), Inliner(library).CalleesOf(*node).status()));
    RETURN_IF_ERROR(At(node->label() + " cannot be inlined", CallGrowth(graph).Of(*node).status()));
    return Unsupported("%s cannot be inlined: the calls together expand beyond the limit of %d nodes", node->label(),
                       limits::kInlinedNodes);
  }
  return absl::OkStatus();
}

bool BypassIdentityN(Graph& graph) {
  bool changed = false;
  for (const Node* node : TopologicalOrder(graph)) {
    const auto* dtypes = node->find_attr<std::vector<DType>>("T");
    if (!node->Is("IdentityN") || dtypes == nullptr || dtypes->size() != node->inputs().size()) continue;
    std::vector<Value> copies = node->inputs();
    for (size_t i = 0; i < copies.size() && !node->control_inputs().empty(); ++i) {
      copies[i] = AddOp(graph, node->name() + "/output", "Identity", {copies[i]}, {{"T", (*dtypes)[i]}});
      for (const Node* control : node->control_inputs()) graph.AddControlEdge(*control, *copies[i].node);
    }
    changed |= !node->uses().empty() || node->is_graph_output();
    for (int i = 0; i < node->num_inputs(); ++i) graph.ReplaceUses(node->output(i), copies[i]);
  }
  return changed;
}

}  // namespace quantize::inference
