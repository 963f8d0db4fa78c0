// Turns a body into a vector program: its accesses, its reductions, and the loops that cover a row.
#include "backends/cpu/loops/registers.h"
#include "backends/cpu/loops/variant.h"
#include "backends/cpu/loops/vector_ops.h"

namespace rushlight::cpu {
namespace {

using Kind = LoopStep::Kind;
using enum VectorType;
constexpr int32_t kNone = LoopStep::kNone;

/// Interleaving hides latency and loop overhead, until the loop outgrows the cache of decoded instructions.
constexpr size_t kMaxInterleavedInstructions = 480;

/// Where a step reads or writes.
struct Place {
  int32_t stream;
  DType dtype;
  Walk walk;
  Lanes index;  // Only if it varies along the row.
};

class Vectorizer {
 public:
  Vectorizer(const UnrolledBody& body, VectorProgram& program)
      : steps_(body.steps),
        forms_(body.streams),
        program_(program),
        builder_(program),
        totals_(forms_.size()) {
    for (const AccessForm& form : forms_)
      program.streams.push_back({.changes_by_row = form.walk != Walk::Fixed});
  }

  void run() {
    const VectorTarget& target = program_.target;
    add_loop(Block::Partial, 1);
    const int pressure = register_pressure(program_, Block::Partial);
    for (int vectors = 2; vectors <= kMaxInterleave; vectors *= 2) {
      if (vectors * pressure > target.vector_registers + 1 || goes_by_lanes_) break;
      if (vectors * program_[Block::Partial].size() <= kMaxInterleavedInstructions)
        program_.interleave = vectors;
    }
    if (program_.interleave > 1) add_loop(Block::Interleaved, program_.interleave);
    if (program_.interleave == 1 || !target.masks_every_access) add_loop(Block::Whole, 1);

    builder_.enter(Block::RowEnd, 1);
    for (const LoopStep& step : steps_) {
      if (step.kind == Kind::Reduce && totals_[step.access]) finish_row(step);
    }
    builder_.remove_unused();
  }

 private:
  void add_loop(Block block, int vectors) {
    builder_.enter(block, vectors);
    values_.assign(steps_.size(), {});
    pairs_.assign(forms_.size(), {});
    remaining_ = active_[0] = active_[1] = {};
    bool writing = false;
    for (size_t index = 0; index < steps_.size(); ++index) {
      const LoopStep& step = steps_[index];
      if (step.writes() && !std::exchange(writing, true)) {
        for (size_t earlier = 0; earlier < index; ++earlier) value(earlier);
      }
      if (step.writes()) {
        write(step);
      } else if (step.kind != Kind::Load || step.operands[0] != kNone) {
        value(index);
      }
    }
  }

  /// Plain loads wait for their first use, or the first write, so that they hold no register before.
  const Lanes& value(size_t index) {
    if (!values_[index]) values_[index] = lower(steps_[index]);
    return values_[index];
  }

  Lanes operand(const LoopStep& step, int slot) {
    return step.operands[slot] == kNone ? Lanes{} : value(step.operands[slot]);
  }

  Lanes lower(const LoopStep& step) {
    if (step.kind == Kind::Constant) return constant_lanes(builder_, step.dtype, step.bits);
    if (step.kind == Kind::Position) return position(step);
    if (step.kind == Kind::Load) return load(place_of(step, step.dtype, operand(step, 0)));
    const Lanes a = operand(step, 0), b = operand(step, 1), c = operand(step, 2);
    return apply_scalar_op(step.op, step.dtype, steps_[step.operands[arity(step.op) - 1]].dtype, a, b, c);
  }

  /// Each lane's distance from the iteration's first column.
  Lanes lane_numbers(VectorType type) {
    return builder_.collect(type, [&](int part) {
      VectorConstant words{};
      const int lanes = builder_.lane_count(type);
      for (int lane = 0; lane < lanes; ++lane) words[lane * lane_bytes(type) / 4] = part * lanes + lane;
      return builder_.table(type, words)[0];
    });
  }

  bool is_partial() const { return builder_.block() == Block::Partial; }

  /// How many of the lanes are within the row, or more.
  Lanes remaining() {
    if (!is_partial()) return builder_.constant(Int32, builder_.lane_count(Int32));
    if (!remaining_)
      remaining_ = builder_.uniform(Int32, builder_.emit(Block::Partial, {VectorOp::Remaining}));
    return remaining_;
  }

  /// Marks the lanes within the row; absent if all are.
  Lanes active(VectorType type) {
    if (!is_partial()) return {};
    if (!active_[0]) active_[0] = lane_numbers(Int32) < remaining();
    if (is_wide(type) && !active_[1]) active_[1] = builder_.widen(active_[0], Mask64);
    return active_[is_wide(type)];
  }

  /// Marks the elements that an Alternate walk visits in the first or the second register that it spans.
  ValueId alternate_mask(int half) {
    VectorConstant columns{};
    const int lanes = builder_.lane_count(Int32);
    for (int lane = 0; lane < lanes; ++lane)
      columns[lane] = lane % 2 == 0 ? (half * lanes + lane) / 2 : INT32_MAX;
    return (builder_.table(Int32, columns) < remaining())[0];
  }

  static VectorInstruction on_stream(VectorOp op, VectorType type, int32_t stream, DType dtype = {}) {
    return {.op = op, .type = type, .dtype = dtype, .stream = static_cast<int16_t>(stream)};
  }

  static Block block_of(Walk walk) { return walk == Walk::Fixed ? Block::Entry : Block::RowStart; }

  Lanes position(const LoopStep& step) {
    const VectorType type = lane_type(step.dtype);
    const Walk walk = forms_[step.access].walk;
    const auto read = [&](VectorOp op, Block block) {
      return builder_.uniform(type, builder_.emit(block, on_stream(op, type, step.access)));
    };
    if (walk <= Walk::PerRow) return read(VectorOp::Address, block_of(walk));
    const Lanes offsets = lane_numbers(type) * read(VectorOp::ColumnStride, Block::Entry);
    return read(VectorOp::Address, builder_.block()) + offsets;
  }

  Place place_of(const LoopStep& step, DType dtype, const Lanes& index = {}) {
    Place place{step.access, dtype, forms_[step.access].walk};
    VectorStream& stream = program_.streams[step.access];
    if (index && index.uniform) {
      VectorInstruction move = on_stream(VectorOp::Move, Int64, step.access, dtype);
      move.operands[0] = index[0];
      builder_.emit(Block::RowStart, move);
      stream.is_moved = true;
      place.walk = std::max(place.walk, Walk::PerRow);
    } else if (index) {
      place.walk = Walk::Strided;
      place.index = index;
    }
    if (place.walk == Walk::Adjacent) stream.column_bytes = static_cast<int32_t>(item_size(dtype));
    if (masks_alternate_lanes(place)) stream.column_bytes = 8;
    return place;
  }

  static bool is_paired(const Place& place) {
    return place.walk == Walk::PairStart || place.walk == Walk::PairEnd;
  }

  /// Both streams of a pair, as one of 64-bit elements.
  Place pair_of(const Place& place) {
    const int32_t start = place.stream - (place.walk == Walk::PairEnd);
    program_.streams[start].column_bytes = 8;
    return {start, DType::Int64, Walk::Adjacent};
  }

  Lanes load_from_pair(const Place& place) {
    Lanes& pair = pairs_[pair_of(place).stream];
    if (!pair) pair = load(pair_of(place));
    return builder_.narrow(place.walk == Walk::PairEnd ? pair >> 32 : pair, Int32).as(lane_type(place.dtype));
  }

  void store_into_pair(const Place& place, const Lanes& value) {
    Lanes& start = pairs_[pair_of(place).stream];
    const Lanes wide = builder_.widen(value.bits(), Int64);
    if (place.walk == Walk::PairEnd) return store(pair_of(place), start | wide << 32);
    start = wide & wide.with_bits(0xFFFFFFFF);
  }

  bool takes_whole_registers(const Place& place) const {
    const VectorTarget& target = program_.target;
    const bool maskable = item_size(place.dtype) >= 4 ? target.masks_wide_access : target.masks_every_access;
    return place.walk == Walk::Adjacent && (maskable || !is_partial());
  }

  bool masks_alternate_lanes(const Place& place) const {
    return place.walk == Walk::Alternate && program_.target.masks_wide_access;
  }

  /// Accesses the part'th register's worth of elements.
  ValueId access(VectorOp op, const Place& place, int part, std::array<ValueId, 3> operands) {
    VectorInstruction instruction = on_stream(op, memory_type(place.dtype), place.stream, place.dtype);
    instruction.immediate = part * builder_.lane_count(instruction.type);
    instruction.operands = operands;
    return builder_.emit(builder_.block(), instruction);
  }

  ValueId access_by_lanes(VectorOp op, const Place& place, int part, ValueId stored = kNoValue) {
    goes_by_lanes_ |= place.walk != Walk::Adjacent;
    if (item_size(place.dtype) == 8) return access(op, place, part, {stored, place.index[part], kNoValue});
    return access(op, place, part, {stored, place.index[2 * part], place.index[2 * part + 1]});
  }

  Lanes load_one(const Place& place, Block block) {
    const VectorType type = memory_type(place.dtype);
    const ValueId loaded =
        builder_.emit(block, on_stream(VectorOp::LoadOne, type, place.stream, place.dtype));
    return after_load(builder_.uniform(type, loaded), place.dtype);
  }

  Lanes load(const Place& place) {
    if (place.walk <= Walk::PerRow) return load_one(place, block_of(place.walk));
    if (is_paired(place)) return load_from_pair(place);
    const VectorType type = memory_type(place.dtype);
    if (masks_alternate_lanes(place)) {
      // The elements are the lower halves of 64-bit lanes. The very last upper half may lie past the end.
      const Lanes pairs = builder_.collect(Int64, [&](int part) {
        const bool masked = is_partial() || part == builder_.part_count(Int64) - 1;
        return access(VectorOp::Load, place, part,
                      {masked ? alternate_mask(part % 2) : kNoValue, kNoValue, kNoValue});
      });
      return builder_.narrow(pairs, Int32).as(type);
    }
    const Lanes loaded = builder_.collect(type, [&](int part) {
      if (!takes_whole_registers(place)) return access_by_lanes(VectorOp::LoadLanes, place, part);
      return access(VectorOp::Load, place, part, {active(type)[part], kNoValue, kNoValue});
    });
    return after_load(loaded, place.dtype);
  }

  void store(const Place& place, const Lanes& value) {
    if (is_paired(place)) return store_into_pair(place, value);
    const Lanes stored = before_store(value, place.dtype);
    if (masks_alternate_lanes(place)) {
      const Lanes pairs = builder_.widen(stored.bits(), Int64);
      for (int part = 0; part < builder_.part_count(Int64); ++part) {
        access(VectorOp::Store, place, part, {pairs[part], alternate_mask(part % 2), kNoValue});
      }
      return;
    }
    for (int part = 0; part < builder_.part_count(stored.type); ++part) {
      if (takes_whole_registers(place)) {
        access(VectorOp::Store, place, part, {stored[part], active(stored.type)[part], kNoValue});
      } else {
        access_by_lanes(VectorOp::StoreLanes, place, part, stored[part]);
      }
    }
  }

  static Lanes combine(ScalarOp op, DType dtype, const Lanes& a, const Lanes& b) {
    return apply_scalar_op(op, dtype, dtype, a, b);
  }

  void add_to(const Place& place, const Lanes& term) {
    const bool is_bool = place.dtype == DType::Bool;
    if (place.walk == Walk::Adjacent || place.walk == Walk::Alternate) {
      return store(place, combine(is_bool ? ScalarOp::Or : ScalarOp::Add, place.dtype, load(place), term));
    }
    const Lanes terms = is_bool ? before_store(term, place.dtype) : term;
    for (int part = 0; part < builder_.part_count(terms.type); ++part) {
      access_by_lanes(VectorOp::AddLanes, place, part, terms[part]);
    }
  }

  void write(const LoopStep& step) {
    const Lanes value = operand(step, 0);
    if (step.kind == Kind::Store) return store(place_of(step, step.dtype, operand(step, 1)), value);
    if (step.kind == Kind::AddTo) return add_to(place_of(step, step.dtype, operand(step, 1)), value);
    const AccessForm& form = forms_[step.access];
    if (form.walk <= Walk::PerRow) return reduce_along_row(step, value);
    if (form.accumulates) {
      const Place place = place_of(step, carried_type(step.op, step.dtype));
      return store(place,
                   combine(step.op, place.dtype, load(place), cast_lanes(value, step.dtype, place.dtype)));
    }
    // Sums start from +0, which matters if every term is -0.
    store(place_of(step, step.dtype), step.op == ScalarOp::Add ? value + 0 : value);
  }

  /// Masks cannot be shuffled, so bools are reduced as 0 and 1.
  static DType total_type(const LoopStep& step) {
    return step.dtype == DType::Bool ? DType::Int32 : carried_type(step.op, step.dtype);
  }

  Lanes identity(const LoopStep& step, DType dtype) {
    return constant_lanes(builder_, dtype,
                          evaluate(ScalarOp::Cast, dtype, step.dtype, identity_of(step.op, step.dtype)));
  }

  /// Combines a value's registers pairwise, into one.
  static Lanes fold(ScalarOp op, DType dtype, Lanes terms) {
    for (; terms.count > 1; terms.count /= 2) {
      for (int part = 0; part < terms.count / 2; ++part) {
        terms.parts[part] = combine(op, dtype, terms.part(2 * part), terms.part(2 * part + 1))[0];
      }
    }
    return terms;
  }

  void assign(Block block, const Lanes& variable, const Lanes& value) {
    builder_.emit(
        block, {.op = VectorOp::Assign, .operands = {value[0], kNoValue, kNoValue}, .result = variable[0]});
  }

  /// An iteration's terms are combined among themselves first, so that only one step waits for the last.
  void reduce_along_row(const LoopStep& step, const Lanes& value) {
    const DType carried = total_type(step), dtype = step.dtype == DType::Bool ? carried : step.dtype;
    Lanes& total = totals_[step.access];
    if (!total) {
      total = builder_.variable(lane_type(carried));
      assign(Block::RowStart, total, identity(step, carried));
    }
    const Lanes cast = cast_lanes(value, step.dtype, dtype);
    Lanes terms = builder_.collect(cast.type, [&](int part) { return cast[part]; });
    if (is_partial()) terms = select(active(terms.type), terms, identity(step, dtype));
    terms = fold(step.op, carried, cast_lanes(fold(step.op, dtype, terms), dtype, carried));
    assign(builder_.block(), total, combine(step.op, carried, total, terms));
  }

  void finish_row(const LoopStep& step) {
    const DType carried = total_type(step);
    Lanes total = totals_[step.access];
    for (int bytes = program_.target.lanes * 2; bytes >= lane_bytes(total.type); bytes /= 2) {
      const Lanes swapped =
          builder_.map({.op = VectorOp::Swap, .type = total.type, .immediate = bytes}, total);
      total = combine(step.op, carried, total, swapped);
    }
    total.uniform = true;
    const bool accumulates = forms_[step.access].accumulates;
    const Place place = place_of(step, accumulates ? carried_type(step.op, step.dtype) : step.dtype);
    total = cast_lanes(total, carried, place.dtype);
    if (accumulates) total = combine(step.op, place.dtype, load_one(place, Block::RowEnd), total);
    access(VectorOp::StoreOne, place, 0, {before_store(total, place.dtype)[0], kNoValue, kNoValue});
  }

  const std::vector<LoopStep>& steps_;
  const std::vector<AccessForm>& forms_;
  VectorProgram& program_;
  VectorBuilder builder_;
  std::vector<Lanes> totals_;  // By stream, for reductions along the row.
  bool goes_by_lanes_ = false;

  // These belong to the current loop.
  std::vector<Lanes> values_;
  std::vector<Lanes> pairs_;  // By the stream that starts them.
  Lanes remaining_;
  std::array<Lanes, 2> active_;  // For 32 and 64 bits.
};

}  // namespace

VectorProgram vectorize(const UnrolledBody& body, const VectorTarget& target) {
  VectorProgram program{target};
  Vectorizer(body, program).run();
  return program;
}

}  // namespace rushlight::cpu
