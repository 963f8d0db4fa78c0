#pragma once

#include <unordered_map>
#include <vector>

#include "base/arena.h"
#include "graph/primitives.h"
#include "symbolic/size_env.h"

namespace rushlight {

/// Pure SSA: a list of interned nodes in which inputs come before their users.
class Graph {
 public:
  Graph() = default;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  /// Makes a graph the one that this thread's builders add to.
  class Scope {
   public:
    explicit Scope(Graph& graph);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    Graph* outer_;
  };
  static Graph& current();

  /// Raises one of the depths below for a scope.
  class Deeper {
   public:
    explicit Deeper(int& depth) : depth_(++depth) {}
    Deeper(const Deeper&) = delete;
    Deeper& operator=(const Deeper&) = delete;
    ~Deeper() { --depth_; }

   private:
    int& depth_;
  };

  /// The node equal to `node`, added if need be; its spans are copied.
  Value intern(Node node);

  size_t size() const { return nodes_.size(); }
  Value operator[](size_t id) const { return Value(nodes_[id]); }

  /// The Check nodes that must run although nothing may use them.
  std::vector<Value> checks;
  /// The operator being traced, which a failed check names. It must have static storage.
  std::string_view origin;
  /// The results of each Call that `call` made, by its id, so that no definition is traced twice.
  std::unordered_map<uint32_t, Values> results;
  /// How many transforms will be applied to what is being traced. They may look inside its calls.
  int batching_depth = 0, differentiating_depth = 0;
  /// Some definitions unroll a size, which a file may set to anything.
  size_t most_nodes = SIZE_MAX;

  Arena& arena() { return arena_; }

 private:
  Arena arena_;
  std::vector<const Node*> nodes_;
  InternTable<const Node> table_;
};

/// What a Check node's `detail` points to.
struct CheckMessage {
  std::string_view origin;
  const char* format;
  ErrorKind kind;
};

/// An input of the graph, told apart from the others by `index`.
Value input(int64_t index, DType dtype, const Shape& shape, bool is_number = false);
/// A tensor of which only the type is known. It can be traced through but not computed.
Value unknown(DType dtype, const Shape& shape);
/// `x` as a node that nothing else equals: a point to differentiate at, or a place in the order of writes.
Value alias(Value x);

/// `node` with other inputs of the same types, in the current graph.
Value with_inputs(const Node& node, const Values& inputs);

bool is_view(Primitive primitive);
/// The views from `region`'s hole to `region`, in that order, applied to `base` instead.
Value apply_region(Value region, Value base);
/// The chain of views that ends in `region`, first view first.
Values views_of(Value region);

/// The results of a Call node's function and attributes on `inputs`.
Values call_again(Value call_node, const Values& inputs);

/// For each id, whether `roots` depend on it.
std::vector<bool> reachable_from(std::span<const Value> roots);

/// Rebuilds `roots` with some nodes, whose ids are `first` or more, replaced.
Values substitute(const Values& roots, size_t first, std::span<const std::pair<Value, Value>> replacements);

std::string_view name_of(Primitive primitive);
std::string to_string(const Graph& graph);
/// Throws an Internal error unless each node's type follows from its inputs'.
void verify(const Graph& graph);

}  // namespace rushlight
