#include "base/permutation.h"
#include "compiler/passes/passes.h"

namespace rushlight {
namespace {

int64_t real_rank(ShapeSpan shape) {
  return std::count_if(shape.begin(), shape.end(), [](Size size) { return !size.is_constant(1); });
}

}  // namespace

std::vector<Layout> choose_layouts(const Program& program) {
  const Graph& graph = *program.graph;
  std::vector<Layout> layouts(graph.size());
  // The first wish wins, and outputs wish first.
  const auto wish = [&](Value value, const Layout& layout) {
    Layout& chosen = layouts[value->id];
    if (chosen.order.empty() && chosen.like_input == kNoBuffer) chosen = layout;
  };
  for (const Program::Output& output : program.outputs) {
    wish(output.value, output.destination == Program::kFresh
                           ? Layout{output.order.empty() ? row_major(output.value.rank()) : output.order}
                           : Layout{.like_input = output.destination});
  }

  for (size_t id = graph.size(); id-- > 0;) {
    const Value node = graph[id];
    const Layout& layout = layouts[id];
    switch (node->primitive) {
      case Primitive::Alias:
      case Primitive::Scatter:
      case Primitive::Overwrite: wish(node->inputs[0], layout); break;
      case Primitive::Permute: {
        Dims order;
        for (const int64_t dim : layout.order) order.push_back(node->attribute(dim));
        wish(node->inputs[0], {order});
        break;
      }
      case Primitive::Reshape: {
        const Value x = node->inputs[0];
        const bool merges = real_rank(x->shape) > real_rank(node->shape);
        const bool stays_row_major =
            !layout.order.empty() && std::is_sorted(layout.order.begin(), layout.order.end());
        if (merges || stays_row_major) wish(x, {row_major(x.rank())});
        break;
      }
      default: break;
    }
  }
  return layouts;
}

}  // namespace rushlight
