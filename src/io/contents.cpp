#include "io/contents.h"

#include "io/fields.h"

namespace rushlight::io {
namespace {

template <class Items, class Show>
std::string joined(const Items& items, const Show& show) {
  std::string text;
  for (const auto& item : items) text += (&item == &*std::begin(items) ? "" : ", ") + show(item);
  return text;
}

/// Prints one trace of verified contents.
class Lister {
 public:
  Lister(const Contents& contents, const Trace& trace, std::string& text)
      : contents_(contents), trace_(trace), text_(text) {}

  void list_trace() {
    for (const Guard& guard : trace_.guards) line("requires {}", guard.text);
    list(trace_.steps);
    line("return {}",
         joined(trace_.results, [](const Result& result) { return fmt::format("b{}", result.buffer); }));
  }

  void operator()(const Segment& segment) {
    line("segment:");
    next_tensor_ = 0;
    ++depth_;
    for (const Node& node : segment.nodes) std::visit(*this, node);
    for (const Placement& placement : segment.placements) {
      if (placement.buffer != kNothing) line("b{} = t{}", placement.buffer, placement.tensor);
    }
    --depth_;
  }
  void operator()(const Compute& step) {
    if (!step.message.empty()) line("assert: {}", step.message);
  }
  void operator()(const Fetch& step) {
    line("b{} = {}", step.buffer,
         std::ranges::find(contents_.tensors, step.weight, &NamedTensor::weight)->name);
  }
  void operator()(const Read& step) {
    line("s{} = b{}[{}]", step.result, step.buffer, formula(step.position));
  }
  void operator()(const Draw& step) { line("s{} = random key", step.result); }
  void operator()(const Move& step) { line("b{} = b{}", step.to, step.from); }
  void operator()(const Assign& step) { line("s{} = {}", step.to, formula(step.from)); }
  void operator()(const Release&) {}
  void operator()(const Branch& step) {
    block("if " + formula(step.predicate), step.when_true);
    block("else", step.when_false);
  }
  void operator()(const Loop& step) {
    block("loop", step.test);
    block("while " + formula(step.predicate), step.body);
  }

  void operator()(const Load& load) {
    line("t{} = b{} as {}[{}]", next_tensor_++, load.buffer, load.dtype, formulas(load.sizes));
  }
  void operator()(const Call& call) {
    line("{} = {}({})", joined(call.results, [&](TensorType) { return fmt::format("t{}", next_tensor_++); }),
         call.name,
         joined(call.arguments, [&](const NamedArgument& each) { return each.name + "=" + value_of(each); }));
  }
  void operator()(const View& view) {
    line("t{} = {}(t{}, {}, [{}])", next_tensor_++, word_for(view.kind), view.source,
         Ints(IntSpan(view.structure)), formulas(view.sizes));
  }
  void operator()(const Write& write) { line("t{}[...] = t{}", write.destination, write.value); }

 private:
  template <class... Args>
  void line(fmt::format_string<const Args&...> format, const Args&... args) {
    text_ +=
        std::string(size_t{2} * depth_, ' ') + fmt::vformat(format, fmt::make_format_args(args...)) + "\n";
  }

  void list(const Steps& steps) {
    for (const Step& step : steps) std::visit(*this, step.work);
  }

  void block(const std::string& title, const Steps& steps) {
    line("{}:", title);
    ++depth_;
    list(steps);
    --depth_;
  }

  /// Formulas are shared, so written out in full they could grow exponentially.
  std::string formula(SlotId slot, int levels_left = 4) const {
    using Op = SizeProgram::Op;
    if (slot < std::ssize(contents_.sizes)) return contents_.sizes[slot].name;
    const Formula& it = trace_.formulas[slot];
    if (it.op == Op::Constant) return std::to_string(it.value);
    if (it.op == Op::Given || levels_left == 0) return fmt::format("s{}", slot);
    const std::string a = formula(it.a, levels_left - 1), b = formula(it.b, levels_left - 1);
    if (it.op != Op::Real && it.op != Op::Min && it.op != Op::Max)
      return fmt::format("({} {} {})", a, word_for(it.op), b);
    if (it.op == Op::Real && is_unary(it.real)) return fmt::format("{}({})", word_for(it.real), a);
    return fmt::format("{}({}, {})", it.op == Op::Real ? word_for(it.real) : word_for(it.op), a, b);
  }

  std::string formulas(const Numbers& slots) const {
    return joined(slots, [&](SlotId slot) { return formula(slot); });
  }

  std::string value_of(const NamedArgument& argument) const {
    using Kind = NamedArgument::Kind;
    if (argument.kind == Kind::None) return "None";
    if (argument.kind == Kind::Text) return "'" + argument.text + "'";
    if (argument.kind == Kind::DType) return std::string(name_of(argument.dtype));
    const std::string text = joined(argument.values, [&](int64_t value) {
      if (argument.kind == Kind::Tensors) return fmt::format("t{}", value);
      if (argument.kind == Kind::Number || argument.kind == Kind::Sizes) {
        if (trace_.formulas[value].op != SizeProgram::Op::Constant) return formula(value);
        value = trace_.formulas[value].value;
      }
      const bool is_real = argument.kind == Kind::Real || argument.dtype == DType::Float64;
      return is_real ? fmt::format("{}", std::bit_cast<double>(value)) : std::to_string(value);
    });
    return argument.values.size() == 1 ? text : "[" + text + "]";
  }

  const Contents& contents_;
  const Trace& trace_;
  std::string& text_;
  int depth_ = 1;
  TensorId next_tensor_ = 0;
};

}  // namespace

std::optional<int64_t> bytes_spanned(IntSpan sizes, IntSpan strides, DType dtype) {
  const auto is_negative = [](int64_t number) { return number < 0; };
  if (std::ranges::any_of(sizes, is_negative) || std::ranges::any_of(strides, is_negative))
    return std::nullopt;
  if (std::ranges::count(sizes, 0) > 0) return 0;
  int64_t count = 1;
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    int64_t reach = 0;
    if (__builtin_mul_overflow(sizes[dim] - 1, strides.empty() ? count : strides[dim], &reach) ||
        __builtin_add_overflow(count, reach, &count))
      return std::nullopt;
  }
  return __builtin_mul_overflow(count, item_size(dtype), &count) ? std::nullopt : std::optional(count);
}

std::string text_of(const Extent& extent, const Contents& contents) {
  if (extent.size == kNothing) return std::to_string(extent.offset);
  return (extent.scale == 1 ? "" : fmt::format("{}*", extent.scale)) + contents.sizes[extent.size].name +
         (extent.offset == 0 ? ""
                             : fmt::format(" {} {}", extent.offset < 0 ? '-' : '+', std::abs(extent.offset)));
}

std::string range_of(const NamedSize& size) {
  return size.high == INT64_MAX ? fmt::format("at least {}", size.low)
                                : fmt::format("from {} to {}", size.low, size.high);
}

std::string listing_of(const Contents& contents) {
  std::string text;
  for (const NamedSize& size : contents.sizes)
    text += fmt::format("size {}: {}\n", size.name, range_of(size));
  for (const Input& input : contents.inputs) {
    text += fmt::format("input b{}, {}: {}[{}]{}\n", &input - contents.inputs.data(), input.name, input.dtype,
                        joined(input.shape, [&](const Extent& extent) { return text_of(extent, contents); }),
                        input.is_written ? ", written" : "");
  }
  for (const Output& output : contents.outputs)
    text += fmt::format("output {}: {}, {}-d\n", output.name, output.type.dtype, output.type.rank);
  for (const Trace& trace : contents.traces) {
    text += fmt::format("trace {}:\n", &trace - contents.traces.data());
    Lister(contents, trace, text).list_trace();
  }
  return text;
}

}  // namespace rushlight::io
