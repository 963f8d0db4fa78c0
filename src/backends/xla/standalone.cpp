#include "backends/xla/standalone.h"

#include <map>
#include <numbers>

#include "backends/xla/lowering.h"

namespace rushlight::xla {
namespace {

/// Null unless the size is one atom.
const Atom* lone_atom(Size size) {
  if (size.is_constant()) return nullptr;
  const SizeTerms& terms = size.expr()->terms;
  const bool is_lone = terms.size() == 1 && terms[0].coefficient == 1 && terms[0].factors.size() == 1;
  return is_lone ? &size.expr()->env->atom(terms[0].factors[0]) : nullptr;
}

/// Writes the formulas of both traces as arithmetic on `main`'s parameters.
class Formulas {
 public:
  Formulas(Writer& writer, const Bindings& bindings) : writer_(writer), bindings_(bindings) {
    const SizeEnv& outer = bindings.outer;
    for (uint32_t id = 0; id < outer.atom_count(); ++id) {
      if (outer.atom(id).kind == Atom::Kind::Symbol) names_.emplace(&outer.atom(id), outer.name_of(id));
    }
  }

  /// `size` is the program's own symbol for that dimension.
  void add_dimension(Size size, const Ssa& tensor, int64_t dim) {
    const Atom* own = lone_atom(size);
    const Atom* outer = own ? lone_atom(bindings_.integers[own->input]) : nullptr;
    if (outer && outer->kind == Atom::Kind::Symbol) dimensions_.try_emplace(outer, tensor, dim);
  }

  Ssa integer(Size size) {
    if (size.is_constant()) return writer_.integer(size);
    const SizeEnv& env = *size.expr()->env;
    Ssa sum;
    for (const SizeTerm& term : size.expr()->terms) {
      Ssa product =
          term.coefficient == 1 && !term.factors.empty() ? Ssa() : writer_.integer(term.coefficient);
      for (const uint32_t id : term.factors) {
        const Ssa factor = value_of(env, env.atom(id), DType::Int64);
        product = product ? writer_.apply("multiply", {product, factor}) : factor;
      }
      sum = sum ? writer_.apply("add", {sum, product}) : product;
    }
    return sum;
  }

  Ssa real(Size bits) {
    if (bits.is_constant()) return writer_.constant(bits.hint(), DType::Float64);
    const Atom* atom = lone_atom(bits);
    ensure(atom != nullptr, "only a real's own operations compute with its bits");
    return value_of(*bits.expr()->env, *atom, DType::Float64);
  }

  /// None if it cannot fail.
  Ssa holds(const Condition& guard) {
    constexpr std::string_view kDirections[] = {"EQ", "NE", "GE"};
    if (!varies(guard.difference)) return {};
    return writer_.compare(kDirections[static_cast<int>(guard.relation)], integer(guard.difference),
                           writer_.integer(0));
  }

  std::map<uint32_t, std::pair<Ssa, Standalone::Scalar>> scalars;  // By the symbol's number.

 private:
  /// Parameters have no memory, so what an outer symbol says of that is fixed.
  bool describes_memory(const Atom& symbol) const {
    const std::string& name = names_.at(&symbol);
    return name.ends_with(")") && (name.ends_with(".storage_offset()") || name.ends_with(".nbytes()") ||
                                   name.find(".stride(") != name.npos);
  }

  bool varies(Size size) const {
    if (size.is_constant()) return false;
    const SizeEnv& env = *size.expr()->env;
    const auto atom_varies = [&](uint32_t id) {
      const Atom& atom = env.atom(id);
      if (atom.kind != Atom::Kind::Symbol) return true;
      return &env == &bindings_.outer ? !describes_memory(atom)
                                      : varies(resolve(bindings_.integers[atom.input]));
    };
    return std::ranges::any_of(size.expr()->terms, [&](const SizeTerm& term) {
      return std::ranges::any_of(term.factors, atom_varies);
    });
  }

  /// Atoms are shared, so written out at each use they could grow exponentially.
  Ssa value_of(const SizeEnv& env, const Atom& atom, DType dtype) {
    auto found = known_.find(&atom);
    const Ssa value = found == known_.end() ? compute_atom(env, atom, dtype) : found->second;
    if (writer_.is_outermost()) known_.try_emplace(&atom, value);
    return value.dtype == dtype ? value : compute(writer_, ScalarOp::Bitcast, dtype, {value});
  }

  Ssa compute_atom(const SizeEnv& env, const Atom& atom, DType dtype) {
    if (atom.kind == Atom::Kind::Symbol)
      return &env == &bindings_.outer ? symbol(atom, dtype) : integer(bindings_.integers[atom.input]);
    if (atom.kind == Atom::Kind::Real) return compute_real(atom);
    Ssa a = integer(atom.a);
    if (atom.kind == Atom::Kind::Sum) return a;
    const Ssa b = integer(atom.b);
    if (atom.kind == Atom::Kind::FloorDiv)
      return writer_.apply("divide", {writer_.apply("subtract", {a, floored_remainder(a, b)}), b});
    return writer_.apply(atom.kind == Atom::Kind::Min ? "minimum" : "maximum", {a, b});
  }

  Ssa symbol(const Atom& atom, DType dtype) {
    if (const auto found = dimensions_.find(&atom); found != dimensions_.end()) {
      const auto& [tensor, dim] = found->second;
      return writer_.convert(writer_.op("get_dimension_size", {tensor}, DType::Int32, {},
                                        fmt::format("dimension = {} : i64", dim)),
                             DType::Int64);
    }
    if (describes_memory(atom)) return writer_.integer(atom.hint);
    if (!scalars.contains(atom.input)) {
      scalars[atom.input] = {writer_.new_value(dtype, {}),
                             {names_.at(&atom), dtype, static_cast<Bits>(atom.hint)}};
    }
    return scalars[atom.input].first;
  }

  /// With the divisor's sign, as in Python.
  Ssa floored_remainder(const Ssa& a, const Ssa& b) {
    const Ssa rest = writer_.apply("remainder", {a, b}), zero = writer_.constant(0, a.dtype);
    const Ssa signs = writer_.apply("multiply", {writer_.apply("sign", {rest}), writer_.apply("sign", {b})});
    return writer_.select(writer_.compare("LT", signs, zero), writer_.apply("add", {rest, b}), rest);
  }

  Ssa compute_real(const Atom& atom) {
    using enum RealOp;
    if (atom.op == FromInteger) return writer_.convert(integer(atom.a), DType::Float64);
    const Ssa a = real(atom.a), b = is_unary(atom.op) ? a : real(atom.b);
    const auto unary = [&](ScalarOp op) { return compute(writer_, op, DType::Float64, {a}); };
    const auto binary = [&](ScalarOp op) { return compute(writer_, op, a, b); };
    const auto whole = [&](const Ssa& x) { return writer_.convert(x, DType::Int64); };
    const auto bits = [&](const Ssa& x) { return compute(writer_, ScalarOp::Bitcast, DType::Int64, {x}); };
    switch (atom.op) {
      case Add: return binary(ScalarOp::Add);
      case Subtract: return binary(ScalarOp::Sub);
      case Multiply: return binary(ScalarOp::Mul);
      case Divide: return binary(ScalarOp::Div);
      case FloorDivide: {
        const Ssa multiple = writer_.apply("subtract", {a, floored_remainder(a, b)});
        return writer_.apply("round_nearest_even", {writer_.apply("divide", {multiple, b})});
      }
      case Modulo: return floored_remainder(a, b);
      case Power: return binary(ScalarOp::Pow);
      case Min: return writer_.select(writer_.compare("LT", b, a), b, a);
      case Max: return writer_.select(binary(ScalarOp::Less), b, a);
      case Negate: return unary(ScalarOp::Neg);
      case Abs: return unary(ScalarOp::Abs);
      case Sqrt: return unary(ScalarOp::Sqrt);
      case Exp: return unary(ScalarOp::Exp);
      case Log: return unary(ScalarOp::Log);
      case Log2: return writer_.apply("divide", {unary(ScalarOp::Log), writer_.like(a, std::numbers::ln2)});
      case Sin: return unary(ScalarOp::Sin);
      case Cos: return unary(ScalarOp::Cos);
      case Tan: return unary(ScalarOp::Tan);
      case Tanh: return unary(ScalarOp::Tanh);
      case Floor: return whole(unary(ScalarOp::Floor));
      case Ceil: return whole(unary(ScalarOp::Ceil));
      case Truncate: return whole(a);
      case Round: return whole(unary(ScalarOp::Round));
      case Less: return whole(binary(ScalarOp::Less));
      case LessEqual: return whole(binary(ScalarOp::LessEqual));
      case Equal: return whole(binary(ScalarOp::Equal));
      case FromInteger:
      case SameBits: break;
    }
    return whole(writer_.compare("EQ", bits(a), bits(b)));
  }

  Writer& writer_;
  const Bindings& bindings_;
  std::unordered_map<const Atom*, std::pair<Ssa, int64_t>> dimensions_;
  std::unordered_map<const Atom*, std::string> names_;
  std::unordered_map<const Atom*, Ssa> known_;
};

/// Tells the program which of its symbols are constants, so that types can say so. An input's size of 0 is
/// made one too, since some operations take no empty tensor.
void fix_constant_symbols(const Program& program, SizeEnv& sizes, const Bindings& bindings) {
  for (const Program::Input& input : program.inputs) {
    for (const Size size : input.shape) {
      if (size.hint() == 0) specialize(size);
    }
  }
  for (uint32_t id = 0; id < sizes.atom_count(); ++id) {
    const Atom& atom = sizes.atom(id);
    if (atom.kind == Atom::Kind::Symbol && resolve(bindings.integers[atom.input]).is_constant())
      specialize(sizes.atom_size(id));
  }
}

}  // namespace

Standalone standalone_module(const Program& traced, SizeEnv& sizes, const Bindings& bindings) {
  fix_constant_symbols(traced, sizes, bindings);
  const Program program = prepared(traced, Sizes::Symbolic);
  const Graph& graph = *program.graph;
  for (size_t id = 0; id < graph.size(); ++id) {
    if (!is_foreign_call(graph[id])) continue;
    fail(ErrorKind::NotImplemented,
         "StableHLO has no form of {}, which the device 'xla' runs on the host; compute it outside the "
         "function",
         function_name(graph[id]));
  }

  Writer writer;
  Formulas formulas(writer, bindings);
  writer.size_value = [&](Size size) { return formulas.integer(size); };
  const size_t tensor_count = program.inputs.size() - bindings.numbers.size();
  Ssas tensors(tensor_count);
  for (size_t index = 0; index < tensor_count; ++index) {
    if (bindings.views.contains(index)) continue;
    tensors[index] = writer.parameter(program.inputs[index].dtype, program.inputs[index].shape);
    for (int64_t dim = 0; dim < tensors[index].rank(); ++dim)
      formulas.add_dimension(traced.inputs[index].shape[dim], tensors[index], dim);
  }
  const auto fetch = [&](Value node) {
    const auto index = static_cast<size_t>(node->attribute(0));
    if (const auto view = bindings.views.find(index); view != bindings.views.end()) {
      return read_strided(writer, writer.flatten(tensors[view->second.source]), node.shape(),
                          program.inputs[index].strides, view->second.offset);
    }
    if (index < tensor_count) return tensors[index];
    const Size formula = bindings.numbers[index - tensor_count];
    if (node.dtype() == DType::Float64) return formulas.real(formula);
    return compute(writer, ScalarOp::Cast, node.dtype(), {formulas.integer(formula)});
  };

  Lowering lowering(program, writer, fetch, 0, graph.size());
  Ssas results;
  for (const Program::Output& output : program.outputs) {
    results.push_back(output.destination == Program::kFresh
                          ? lowering.value_of(output.value)
                          : lowering.replacement(output.value, [&] { return tensors[output.destination]; }));
  }
  Ssa is_valid = lowering.is_sound;
  for (const SizeEnv* env : {&bindings.outer, &sizes}) {
    for (const Condition& guard : env->guards()) {
      if (const Ssa holds = formulas.holds(guard))
        is_valid = is_valid ? writer.apply("and", {is_valid, holds}) : holds;
    }
  }
  results.push_back(is_valid ? is_valid : writer.constant(to_bits(true), DType::Bool));

  Standalone module;
  for (const auto& [number, scalar] : formulas.scalars) {
    writer.add_parameter(scalar.first);
    module.scalars.push_back(scalar.second);
  }
  module.text = writer.finish(results);
  return module;
}

}  // namespace rushlight::xla
