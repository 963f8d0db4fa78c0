#include "backends/cpu/loops/vector_builder.h"

#include <algorithm>

namespace rushlight::cpu {

using enum VectorType;

Lanes Lanes::as(VectorType other) const {
  Lanes lanes = *this;
  lanes.type = other;
  return lanes;
}

Lanes Lanes::part(int index) const { return {builder, type, uniform, 1, {(*this)[index]}}; }

Lanes Lanes::number(double value) const {
  if (!is_float(type)) return with_bits(static_cast<int64_t>(value));
  return with_bits(type == Float32 ? to_bits(static_cast<float>(value)) : to_bits(value));
}

Lanes Lanes::with_bits(Bits bits) const { return builder->constant(type, bits); }

size_t VectorBuilder::Hash::operator()(const VectorInstruction& instruction) const {
  size_t hash = static_cast<size_t>(instruction.op) + (static_cast<size_t>(instruction.stream) << 8);
  for (const ValueId operand : instruction.operands) hash = hash * 1000003 + operand;
  return hash;
}

void VectorBuilder::enter(Block block, int vectors) {
  block_ = block;
  vectors_ = vectors;
}

ValueId VectorBuilder::add_value(const VectorValue& value) {
  program_.values.push_back(value);
  return static_cast<ValueId>(program_.values.size() - 1);
}

Lanes VectorBuilder::constant(VectorType type, Bits bits) {
  VectorConstant lanes;
  for (size_t lane = 0; lane < lanes.size(); ++lane) {
    lanes[lane] = static_cast<uint32_t>(is_wide(type) && lane % 2 == 1 ? bits >> 32 : bits);
  }
  return uniform(type, table(type, lanes)[0]);
}

Lanes VectorBuilder::table(VectorType type, const VectorConstant& lanes) {
  auto& constants = program_.constants;
  const auto same = [&](const VectorConstant& other) { return other[0] == lanes[0] && other == lanes; };
  const auto index = std::ranges::find_if(constants, same) - constants.begin();
  if (index == std::ssize(constants)) {
    constants.push_back(lanes);
    constant_values_.push_back(add_value({.constant = static_cast<int32_t>(index)}));
  }
  return {this, type, false, 1, {constant_values_[index]}};
}

const uint32_t* VectorBuilder::constant_bits(const Lanes& lanes) const {
  const int32_t index = program_.values[lanes[0]].constant;
  return lanes.uniform && index >= 0 ? program_.constants[index].data() : nullptr;
}

Lanes VectorBuilder::variable(VectorType type) {
  return {this, type, false, 1, {add_value({.block = Block::RowEnd, .is_variable = true})}};
}

ValueId VectorBuilder::emit(Block block, VectorInstruction instruction) {
  ValueId* shared = nullptr;
  if (block <= Block::RowStart) {
    const auto [entry, is_new] = hoisted_.try_emplace(instruction);
    if (!is_new) return entry->second;
    shared = &entry->second;
  }
  if (!has_effect(instruction.op)) instruction.result = add_value({block, is_mask(instruction.type)});
  if (shared) *shared = instruction.result;
  program_[block].push_back(instruction);
  return instruction.result;
}

ValueId VectorBuilder::compute(const VectorInstruction& instruction) {
  Block block = Block::Entry;
  for (const ValueId operand : instruction.operands) {
    if (operand != kNoValue) block = std::max(block, program_.values[operand].block);
  }
  return emit(block > Block::RowStart ? block_ : block, instruction);
}

Lanes VectorBuilder::map(VectorInstruction instruction, const Lanes& a, const Lanes& b, const Lanes& c) {
  Lanes result{this, instruction.type, a.uniform && (!b || b.uniform) && (!c || c.uniform),
               std::max({a.count, b.count, c.count})};
  instruction.source = a.type;
  for (int part = 0; part < result.count; ++part) {
    instruction.operands = {a[part], b[part], c[part]};
    result.parts[part] = compute(instruction);
  }
  return result;
}

Lanes VectorBuilder::widen(const Lanes& x, VectorType type) {
  Lanes result{this, type, x.uniform, x.uniform ? 1 : 2 * x.count};
  for (int part = 0; part < result.count; ++part) {
    const VectorInstruction half{.op = VectorOp::Widen, .type = type, .immediate = part % 2};
    result.parts[part] = map(half, x.part(part / 2))[0];
  }
  return result;
}

Lanes VectorBuilder::narrow(const Lanes& x, VectorType type) {
  Lanes result{this, type, x.uniform, x.uniform ? 1 : x.count / 2};
  for (int part = 0; part < result.count; ++part) {
    result.parts[part] = map({VectorOp::Narrow, type}, x.part(2 * part), x.part(2 * part + 1))[0];
  }
  return result;
}

void VectorBuilder::remove_unused() {
  std::vector<char> used(program_.values.size());
  for (auto block = program_.blocks.rbegin(); block != program_.blocks.rend(); ++block) {
    const auto unused = [&](const VectorInstruction& instruction) {
      return !has_effect(instruction.op) && !used[instruction.result];
    };
    for (auto instruction = block->rbegin(); instruction != block->rend(); ++instruction) {
      if (unused(*instruction)) continue;
      for (const ValueId operand : instruction->operands) {
        if (operand != kNoValue) used[operand] = true;
      }
    }
    std::erase_if(*block, unused);
  }
}

Lanes apply(VectorOp op, const Lanes& a, const Lanes& b, const Lanes& c) {
  return a.builder->map({op, a.type}, a, b, c);
}

Lanes compare(ScalarOp op, const Lanes& a, const Lanes& b) {
  const VectorType mask = is_wide(a.type) ? Mask64 : Mask32;
  return a.builder->map({.op = VectorOp::Compare, .type = mask, .scalar_op = op}, a, b);
}

Lanes select(const Lanes& mask, const Lanes& chosen, const Lanes& otherwise) {
  VectorBuilder& builder = *mask.builder;
  if (is_wide(mask.type) != is_wide(chosen.type)) {
    const Lanes fitted = is_wide(mask.type) ? builder.narrow(mask, Mask32) : builder.widen(mask, Mask64);
    return select(fitted, chosen, otherwise);
  }
  if (is_mask(chosen.type)) return (mask & chosen) | apply(VectorOp::AndNot, mask, otherwise);
  if (builder.target().mask_registers == 0) {
    const auto is_zero = [&](const Lanes& x) {
      const uint32_t* bits = builder.constant_bits(x);
      return bits && bits[0] == 0 && bits[1] == 0;
    };
    if (is_zero(otherwise)) return mask.as(chosen.type) & chosen;
    if (is_zero(chosen)) return apply(VectorOp::AndNot, mask.as(chosen.type), otherwise);
  }
  return builder.map({VectorOp::Select, chosen.type}, mask, chosen, otherwise);
}

Lanes round_to_whole(ScalarOp op, const Lanes& x) {
  return x.builder->map({.op = VectorOp::Round, .type = x.type, .scalar_op = op}, x);
}

Lanes convert_lanes(const Lanes& x, VectorType type) {
  if (x.type == type) return x;
  if (is_wide(x.type) == is_wide(type)) return x.builder->map({VectorOp::Convert, type}, x);
  return is_wide(type) ? x.builder->widen(x, type) : x.builder->narrow(x, type);
}

Lanes evaluate_slowly(ScalarOp op, DType result, const Lanes& a, const Lanes& b, const Lanes& needed) {
  const bool uniform = a.uniform && (!b || b.uniform);
  const int lanes = uniform ? 1 : a.builder->lane_count(a.type);
  return a.builder->map(
      {.op = VectorOp::Evaluate, .type = a.type, .scalar_op = op, .dtype = result, .immediate = lanes}, a, b,
      needed);
}

Lanes operator*(const Lanes& a, const Lanes& b) {
  if (a.type != Int64) return apply(VectorOp::Mul, a, b);
  const Lanes crossed = apply(VectorOp::MulLow, a >> 32, b) + apply(VectorOp::MulLow, a, b >> 32);
  return apply(VectorOp::MulLow, a, b) + (crossed << 32);
}

Lanes operator-(const Lanes& x) { return is_float(x.type) ? x ^ x.number(-0.0) : x.number(0) - x; }

Lanes absolute(const Lanes& x) {
  if (is_float(x.type)) return apply(VectorOp::AndNot, x.number(-0.0), x);
  return x.type == Int32 ? apply(VectorOp::Larger, x, -x) : select(x < 0, -x, x);
}

Lanes sign_bit(const Lanes& x) { return x & x.number(-0.0); }

}  // namespace rushlight::cpu
