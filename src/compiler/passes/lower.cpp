// Decides which values are stored, and inlines all others.
#include "base/permutation.h"
#include "compiler/passes/access.h"
#include "compiler/passes/demands.h"
#include "compiler/passes/passes.h"

namespace rushlight {
namespace {

using Kind = LoopStep::Kind;

// An inlined expression stays within these, which bounds the work for each node and any nest's size.
constexpr int32_t kMostInlinedSteps = 96;
constexpr int32_t kMostInlinedAccesses = 14;
// Arithmetic up to this cost is cheaper to repeat than to store.
constexpr int32_t kCheapCost = 4;

class Lowering {
 public:
  Lowering(const Program& program, const std::vector<Layout>& layouts, const Target& target)
      : program_(program),
        layouts_(layouts),
        target_(target),
        demands_(find_demands(program)),
        terms_(program.graph->size()),
        pool_(*schedule_.terms) {}

  Schedule run() && {
    for (size_t index = 0; index < program_.inputs.size(); ++index) {
      const auto id = static_cast<int32_t>(index);
      add_buffer(program_.inputs[id].dtype, program_.inputs[id].shape, {.like_input = id});
      schedule_.buffers[id].input = id;
    }
    for (size_t id = 0; id < terms_.size(); ++id) {
      const Value node = (*program_.graph)[id];
      if (demands_[id].is_region) continue;
      node_ = static_cast<int32_t>(id);
      if (!terms_[id]) terms_[id] = lower_node(node);
      if (terms_[id] && should_store(node)) terms_[id] = store(node, layouts_[id]);
      for (const int32_t output : demands_[id].outputs) bind_output(output);
    }
    return std::move(schedule_);
  }

 private:
  const Term* term(Value value) const { return value ? terms_[value->id] : nullptr; }

  const Term* lower_node(Value node) {
    const auto inputs = node->inputs;
    switch (node->primitive) {
      case Primitive::Input: return load_whole(static_cast<int32_t>(node->attribute(0)));
      case Primitive::Constant: return pool_.constant(node->attribute(0), node.dtype());
      case Primitive::SizeValue: return pool_.position({.offset = node->attributes[0]});
      case Primitive::Iota: return pool_.position(normalized({.strides = {1}}, node->shape));
      case Primitive::Pointwise: {
        const auto operand = [&](size_t index) {
          return index < inputs.size() ? term(inputs[index]) : nullptr;
        };
        return pool_.compute(node->op, node.dtype(), operand(0), operand(1), operand(2));
      }
      case Primitive::Alias: return term(inputs[0]);
      case Primitive::Check: return lower_check(node);
      case Primitive::Permute:
      case Primitive::Broadcast:
      case Primitive::Slice:
      case Primitive::Window:
      case Primitive::Strided:
      case Primitive::Reshape: return lower_view(node);
      case Primitive::Reduce: return lower_reduce(node);
      case Primitive::Scan:
        emit_routine("scan", inputs, {node}, {node->attributes[0], static_cast<int64_t>(node->op)});
        return term(node);
      case Primitive::ArgSort: emit_routine("argsort", inputs, {node}, node->attributes); return term(node);
      case Primitive::Concat: return lower_concat(node);
      case Primitive::Overwrite: return lower_overwrite(node);
      case Primitive::Gather: return lower_gather(node);
      case Primitive::Scatter: return lower_scatter(node);
      case Primitive::Call:
        emit_routine(static_cast<const Function*>(node->detail)->name, inputs,
                     program_.graph->results.at(node->id), node->attributes);
        return nullptr;
      case Primitive::Hole:
      case Primitive::StopGradient:
      case Primitive::Result: break;
    }
    fail_internal("every value that is used can be computed");
  }

  bool should_store(Value node) const {
    const Term* value = term(node);
    const Demand& demand = demands_[node->id];
    if (value->is_plain_load() || is_view(node->primitive) || !demand.outputs.empty()) return false;
    if (demand.needs_memory || value->steps > kMostInlinedSteps || value->accesses > kMostInlinedAccesses)
      return true;
    if (demand.uses <= 1 && !demand.is_repeated) return false;
    return value->cost > kCheapCost || (demand.uses > 1 && streams_of(value, node->shape) > 1);
  }

  /// How many arrays as large as the value itself an expression reads; a gather counts twice.
  static int streams_of(const Term* value, ShapeSpan shape) {
    Terms terms;
    collect_terms(value, terms);
    int streams = 0;
    for (const Term* load : terms) {
      if (load->kind != Kind::Load || !load->varies) continue;
      bool is_full = true;
      for (size_t dim = 0; dim < shape.size(); ++dim)
        is_full &= shape[dim].is_constant(1) || !load->strides[dim].is_constant(0);
      streams += load->operands[0] ? 2 : is_full ? 1 : 0;
    }
    return streams;
  }

  // Buffers.

  int32_t add_buffer(Buffer buffer) {
    buffer.memory = static_cast<int32_t>(schedule_.buffers.size());
    buffer.node = node_;
    schedule_.buffers.push_back(std::move(buffer));
    return schedule_.buffers.back().memory;
  }

  int32_t add_buffer(DType dtype, ShapeSpan shape, const Layout& layout = {}) {
    Buffer buffer{.dtype = dtype, .shape = shape};
    if (layout.like_input != kNoBuffer && !program_.inputs[layout.like_input].is_contiguous) {
      buffer.strides = program_.inputs[layout.like_input].strides;
      Size span = 1;
      for (size_t dim = 0; dim < shape.size(); ++dim) span = span + (shape[dim] - 1) * buffer.strides[dim];
      buffer.element_count = max(span, 0);
    } else {
      buffer.order = layout.order.empty() ? row_major(shape.size()) : layout.order;
      buffer.strides = dense_strides(shape, buffer.order);
      buffer.element_count = resolve(product(shape));
    }
    return add_buffer(std::move(buffer));
  }

  const Term* load_whole(int32_t buffer) {
    return pool_.load(schedule_.whole(buffer), schedule_.buffers[buffer].dtype);
  }

  const Term* store(const Term* value, ShapeSpan shape, const Layout& layout) {
    const int32_t buffer = add_buffer(value->dtype, shape, layout);
    schedule_.tasks.push_back(
        make_nest(shape, {{.access = schedule_.whole(buffer), .value = value, .is_whole = true}}));
    return load_whole(buffer);
  }

  const Term* store(Value value, const Layout& layout = {}) {
    const Term* load = store(term(value), value->shape, layout);
    // A mere copy is the work of the node that needs it.
    if (!term(value)->is_plain_load() && term(value)->varies)
      schedule_.buffers[load->buffer].node = static_cast<int32_t>(value->id);
    return load;
  }

  const Term* in_memory(Value value) {
    return term(value)->is_plain_load() ? term(value) : terms_[value->id] = store(value);
  }

  const Term* in_dense_memory(Value value) {
    const Term* load = term(value);
    const Shape strides = dense_strides(value->shape, row_major(value.rank()));
    const bool is_dense =
        load->is_plain_load() && load->is_at(normalized({load->buffer, load->offset, strides}, value->shape));
    return is_dense ? load : store(value);
  }

  /// Whether `value` is all of one buffer, with these strides.
  bool fills_buffer(Value value, const Shape& strides) const {
    const Term* load = term(value);
    return load->is_plain_load() && load->is_at(normalized({load->buffer, 0, strides}, value->shape)) &&
           proves(product(schedule_.buffers[load->buffer].shape) == value.numel());
  }

  void bind_output(int32_t index) {
    const Program::Output& output = program_.outputs[index];
    const Value value = output.value;
    const bool is_fresh = output.destination == Program::kFresh;
    const Shape strides =
        is_fresh ? dense_strides(value->shape, output.order) : program_.inputs[output.destination].strides;
    const Term* load = term(value);
    bool can_claim = fills_buffer(value, strides);
    if (can_claim) {
      const Buffer& buffer = schedule_.buffers[load->buffer];
      can_claim = buffer.input == kNoBuffer && buffer.output == kNoBuffer && buffer.destination == kNoBuffer;
      // A write to an input must not be done ahead of a check that was recorded before it.
      if (!is_fresh)
        can_claim &= load->buffer >= first_buffer_after_check_ && identical(buffer.shape, value->shape);
    }
    if (!can_claim) {
      const bool is_trivial = load->is_plain_load() || load->kind == Kind::Constant;
      load = store(value, is_fresh ? Layout{output.order} : Layout{.like_input = output.destination});
      if (!is_trivial) terms_[value->id] = load;
    }
    Buffer& buffer = schedule_.buffers[load->buffer];
    (is_fresh ? buffer.output : buffer.destination) = is_fresh ? index : output.destination;
  }

  // Primitives that need more than a term.

  const Term* lower_view(Value node) {
    const Value x = node->inputs[0];
    if (const Term* viewed = term_through(node, term(x), pool_)) return viewed;
    const Term* copy = store(x);
    if (!term(x)->is_plain_load()) terms_[x->id] = copy;
    const Term* viewed = term_through(node, copy, pool_);
    return viewed ? viewed : pool_.load(*access_through(node, copy->access(), true), node.dtype());
  }

  Write reduction(ScalarOp op, const Term* value, ShapeSpan domain, uint32_t axes, const Dims& order = {}) {
    Shape shape = domain;
    for (size_t dim = 0; dim < domain.size(); ++dim) {
      if ((axes >> dim) & 1) shape[dim] = 1;
      if (domain[dim].is_constant(1)) axes &= ~(1U << dim);
    }
    const Access access = schedule_.whole(add_buffer(value->dtype, shape, {order}));
    if (axes == 0) return {.access = access, .value = value, .is_whole = true};
    return {.kind = Kind::Reduce, .access = access, .value = value, .op = op, .axes = axes};
  }

  const Term* lower_reduce(Value node) {
    Value x = node->inputs[0];
    auto axes = static_cast<uint32_t>(node->attribute(0));
    // Over the dimensions that were merged, the reduction can join the nest that computes them.
    const std::optional<uint32_t> unmerged =
        x->primitive == Primitive::Reshape ? axes_before_merge(x, axes) : std::nullopt;
    if (unmerged) std::tie(x, axes) = std::pair(x->inputs[0], *unmerged);
    const Dims order = unmerged ? Dims() : layouts_[node->id].order;
    const Write write = reduction(node->op, term(x), x->shape, axes, order);
    schedule_.tasks.push_back(make_nest(x->shape, {write}));
    return pool_.load(normalized({write.access.buffer, 0, dense_strides(node->shape, order)}, node->shape),
                      node.dtype());
  }

  const Term* lower_check(Value node) {
    const Term *subject = term(node->inputs[0]), *ok = term(node->inputs[1]);
    const DType dtype = is_floating(node.dtype()) ? DType::Float64 : DType::Int64;
    const Term* offender =
        pool_.compute(ScalarOp::Select, dtype, ok, pool_.constant(identity_of(ScalarOp::Max, dtype), dtype),
                      pool_.compute(ScalarOp::Cast, dtype, subject));
    const auto all_axes = static_cast<uint32_t>((uint64_t{1} << node.rank()) - 1);
    const Write failed =
        reduction(ScalarOp::Max, pool_.compute(ScalarOp::Not, DType::Bool, ok), node->shape, all_axes);
    const Write witness = reduction(ScalarOp::Max, offender, node->shape, all_axes);
    schedule_.tasks.push_back(make_nest(node->shape, {failed, witness}));
    schedule_.tasks.push_back({.kind = Task::Kind::Check,
                               .inputs = {{{failed.access.buffer}}, {{witness.access.buffer}}},
                               .attributes = node->attributes,
                               .message = static_cast<const CheckMessage*>(node->detail)});
    first_buffer_after_check_ = static_cast<int32_t>(schedule_.buffers.size());
    return subject;
  }

  void emit_routine(std::string_view name, std::span<const Value> inputs, const Values& results,
                    const Shape& attributes) {
    const Routine* routine = target_.find_routine(name, inputs[0].dtype());
    if (!routine)
      fail(ErrorKind::NotImplemented, "Rushlight lacks {} for {} on this device", name, inputs[0].dtype());
    Task task{.kind = Task::Kind::Routine,
              .routine = name,
              .goes_through_host = routine->goes_through_host,
              .attributes = attributes};
    for (const Value input : inputs) {
      if (!input) continue;
      const Term* load = routine->reads_dense ? in_dense_memory(input) : in_memory(input);
      task.inputs.push_back({load->access(), input->shape});
    }
    for (const Value result : results) {
      const Dims& order = layouts_[result->id].order;
      const bool permutes =
          (routine->permutes_outputs && !order.empty() && order.back() == result.rank() - 1) ||
          (routine->writes_channels_last && order == Dims{0, 2, 3, 1});
      const int32_t buffer = add_buffer(result.dtype(), result->shape, {permutes ? order : Dims()});
      task.outputs.push_back({{buffer, 0, schedule_.buffers[buffer].strides}, result->shape});
      terms_[result->id] = load_whole(buffer);
    }
    schedule_.tasks.push_back(std::move(task));
  }

  const Term* lower_concat(Value node) {
    const int64_t dim = node->attribute(0);
    const int32_t buffer = add_buffer(node.dtype(), node->shape, layouts_[node->id]);
    Access place = schedule_.whole(buffer);
    Size start = 0;
    for (const Value part : node->inputs) {
      schedule_.tasks.push_back(
          make_nest(part->shape, {{.access = normalized(place, part->shape), .value = term(part)}}));
      start = resolve(start + part->shape[dim]);
      place.offset = resolve(start * place.strides[dim]);
    }
    return load_whole(buffer);
  }

  /// The buffer that a partial write to `node`'s first input starts from.
  int32_t base_buffer(Value node, const Dims& order) {
    const Value base = node->inputs[0];
    const Term* load = term(base);
    const Layout& layout = layouts_[node->id];
    if (load->is_plain_load()) {
      const Buffer& buffer = schedule_.buffers[load->buffer];
      // Another input's layout may name an element twice, and could not be copied as it is.
      const bool is_usable = buffer.input == kNoBuffer || buffer.input == layout.like_input;
      if (is_usable && identical(buffer.shape, base->shape) && load->is_at(schedule_.whole(load->buffer)))
        return load->buffer;
    }
    return store(base, layout.like_input != kNoBuffer || order.empty() ? layout : Layout{order})->buffer;
  }

  /// Emits `write`, whose access is into the base buffer, as the next version of that buffer.
  const Term* write_into_base(Write write, ShapeSpan domain, uint32_t serial_axes) {
    const int32_t base = write.access.buffer;
    // Whatever reads the base elsewhere than where it writes must be stored first.
    const bool may_read_own = write.kind == Kind::Store && !write.displacement;
    for (const Term** operand : {&write.value, &write.displacement}) {
      Terms terms;
      collect_terms(*operand, terms);
      const bool conflicts = std::any_of(terms.begin(), terms.end(), [&](const Term* load) {
        return load->buffer == base && !(may_read_own && load->is_plain_load() && load->is_at(write.access));
      });
      if (conflicts) *operand = store(*operand, domain, {});
    }
    Buffer next = schedule_.buffers[base];
    next.input = next.output = next.destination = kNoBuffer;
    next.inherits = base;
    const int32_t buffer = add_buffer(std::move(next));
    write.access.buffer = buffer;
    schedule_.tasks.push_back(make_nest(domain, {write}, serial_axes));
    return load_whole(buffer);
  }

  const Term* lower_overwrite(Value node) {
    const Value region = node->inputs[1];
    const auto locate = [&](int32_t buffer) {
      std::optional<Access> access = schedule_.whole(buffer);
      for (const Value view : views_of(region))
        access = access ? access_through(view, *access, true) : access;
      return access;
    };
    const Dims order = hints_of(node->attributes.subspan(1));
    std::optional<Access> place = locate(base_buffer(node, order));
    if (!place) place = locate(store(node->inputs[0], {order})->buffer);
    ensure(place.has_value(), "a region needs no copy in its stated layout");
    const bool adds = node->attribute(0) != 0;
    return write_into_base(
        {.kind = adds ? Kind::AddTo : Kind::Store, .access = *place, .value = term(node->inputs[2])},
        region->shape, adds ? overlapping_axes(region) : 0);
  }

  /// Splits an access by a gather's map into an affine part and a displacement.
  std::pair<Access, const Term*> indexed(const Access& source, ShapeSpan map,
                                         std::span<const Value> indices) {
    const ShapeSpan domain = indices[0]->shape;
    Access access{source.buffer, source.offset, Shape(domain.size())};
    const Term* displacement = pool_.constant(0, DType::Int64);
    for (size_t dim = 0; dim < map.size(); ++dim) {
      const int64_t from = map[dim].hint();
      const Size stride = source.strides[dim];
      if (from >= 0) {
        access.strides[from] = access.strides[from] + stride;
        continue;
      }
      const Term* part = term(indices[by_index(from)]);
      if (stride.is_constant() && !stride.is_constant(1)) {
        part = pool_.compute(ScalarOp::Mul, DType::Int64, part,
                             pool_.constant(to_bits(stride.hint()), DType::Int64));
      } else if (!stride.is_constant()) {
        const Term* factor = pool_.position({.offset = stride, .strides = Shape(domain.size())});
        part = pool_.compute(ScalarOp::Mul, DType::Int64, part, factor);
      }
      const bool is_first = displacement->kind == Kind::Constant && displacement->bits == 0;
      displacement = is_first ? part : pool_.compute(ScalarOp::Add, DType::Int64, displacement, part);
      if (displacement->accesses > kMostInlinedAccesses) displacement = store(displacement, domain, {});
    }
    return {normalized(std::move(access), domain), displacement};
  }

  const Term* lower_gather(Value node) {
    const auto [access, displacement] =
        indexed(in_memory(node->inputs[0])->access(), node->attributes, node->inputs.subspan(1));
    return pool_.load(access, node.dtype(), displacement);
  }

  const Term* lower_scatter(Value node) {
    const Value values = node->inputs[1];
    const ShapeSpan map = node->attributes.subspan(1);
    const auto [access, displacement] =
        indexed(schedule_.whole(base_buffer(node, {})), map, node->inputs.subspan(2));
    uint64_t serial_axes = (uint64_t{1} << values.rank()) - 1;
    for (const Size from : map) {
      if (from.hint() >= 0) serial_axes &= ~(uint64_t{1} << from.hint());
    }
    const Kind kind = node->attribute(0) != 0 ? Kind::AddTo : Kind::Store;
    return write_into_base(
        {.kind = kind, .access = access, .value = term(values), .displacement = displacement}, values->shape,
        static_cast<uint32_t>(serial_axes));
  }

  const Program& program_;
  const std::vector<Layout>& layouts_;
  const Target& target_;
  const std::vector<Demand> demands_;
  std::vector<const Term*> terms_;
  Schedule schedule_;
  TermPool& pool_;
  int32_t first_buffer_after_check_ = 0;
  int32_t node_ = -1;  // The one being lowered.
};

}  // namespace

Schedule lower(const Program& program, const std::vector<Layout>& layouts, const Target& target) {
  return Lowering(program, layouts, target).run();
}

}  // namespace rushlight
