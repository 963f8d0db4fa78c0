// Makes a script from one real call. The function runs as under `compile`, with real values, while every
// size and number carries a formula.
#pragma once

#include <unordered_map>

#include "jit/replay.h"
#include "tensor/record_formulas.h"
#include "tensor/tracer.h"

namespace rushlight::jit {

/// What a trace asks of the language that the function is written in.
class Frontend {
 public:
  virtual ~Frontend() = default;
  /// The user's line that is running.
  virtual std::string place() = 0;
  /// Throws: the code needs the value of this formula, which depends on data.
  virtual void refuse_value(const std::string& formula) = 0;
  /// The message of the exception being handled, if it is the language's own. It is then handled.
  virtual std::optional<std::string> take_exception() = 0;
};

/// What the user has said of one dimension of an argument.
struct DimensionMark {
  enum class Kind : uint8_t { Dynamic, Static, Unbacked };
  Kind kind = Kind::Dynamic;
  Range range;
};

class Trace : public Tracer {
 public:
  explicit Trace(std::unique_ptr<Frontend> frontend);

  /// It starts suspended. Meanwhile this thread runs as if there were no trace.
  void resume();
  void suspend() { is_closed = true; }
  /// Ends it for good, finished or not.
  void close();
  /// Has `close` undo the call's writes to tensors from before it.
  void undo_writes_on_close() { undoes_writes_ = true; }

  /// Whether the call has used this tensor from before it.
  bool has_met(const TensorImpl& tensor) const { return input_numbers_.contains(&tensor); }

  /// The function gets `stand_in`, a twin of `original`, so that its other uses of that tensor stay apart.
  void add_argument(const Tensor& stand_in, const Tensor& original, const std::string& name,
                    std::span<const DimensionMark> marks);
  Size add_number(int64_t bits, const std::string& name);

  /// Makes sure of a condition in every call: by a guard, or else by an assertion that raises `error`.
  void require(const Condition& condition, const Error& error);
  /// Each symbol that depends on data, and the line that read it.
  const std::vector<std::pair<std::string, std::string>>& data_sources() const { return data_sources_; }
  /// Whether records are only noted, not run, and what is read from their results is made up.
  bool is_dry() const { return dry_depth_ > 0; }

  // For work on the host. What it gave in this call, it made while the trace was suspended.

  Slot slot_of(Size size) { return formulas_.slot_of(current(size)); }
  /// The open record runs first if it must.
  TensorForm form_of(const Tensor& tensor);
  /// Gives a dense tensor a cell, and formulas for its sizes.
  TensorForm adopt(const Tensor& tensor, ShapeSpan shape);
  std::pair<Size, Slot> add_unbacked(int64_t hint, Range range);
  void add_host_step(std::function<void(Frame&)> run) { append(HostStep{std::move(run)}); }
  /// Random bits that only an exported program draws.
  Size add_key();

  using Body = std::function<Tensors(const Tensors&)>;
  /// Traces both bodies, and runs the one that `predicate`, 0 or 1, picks. They take no tensors.
  Tensors branch(Size predicate, const Body& when_true, const Body& when_false);
  /// Traces the test and the body once each. `run_whole` runs the loop for this call, outside the trace.
  Tensors loop(const Tensors& initial, const std::function<Size(const Tensors&)>& test, const Body& body,
               const Body& run_whole);

  /// Completes the script, and leaves the trace suspended. `call` is then this call after its steps, and
  /// `slots` says where each of `numbers` is.
  std::shared_ptr<Script> finish(const Tensors& results, ShapeSpan numbers, SlotList& slots, Call& call);
  /// Whether a tensor of the call is still held. A replay would not renew it.
  bool has_lasting_tensors() const;

  void note_new(TensorImpl& tensor) override;
  void note_allocated(Storage& storage) override;
  void note_input(TensorImpl& tensor) override;
  bool is_input(const TensorImpl& tensor) override { return input_of(tensor).has_value(); }
  void note_grad(TensorImpl& tensor, bool is_assigned) override;
  void note_rebound(TensorImpl& tensor) override;
  bool add_run(const Record& record, const RecordFormulas& formulas) override;
  Size read(const Tensor& tensor, Size position, Range range) override;
  Tensor transfer(const Tensor& source, Device* device, bool waits) override;
  void require_constant(const Tensor& tensor, const char* reason) override;
  bool confirm_unbacked(const Condition& fact) override;
  int64_t value_now(Size size) override;
  void note_guard() override { guard_places_.push_back(frontend_->place()); }

 private:
  /// An input while it is traced.
  struct Use {
    Tensor tensor, original;  // They differ for an argument.
    Ref<Storage> storage;
    Edge history;
    bool is_grad_assigned = false, is_rebound = false;
  };
  struct Side;

  // trace.cpp
  Cell new_cell(Storage& storage);
  bool has_cell(const Storage& storage) const {
    return storage.cell.record == id_ && storage.cell.index != kNoCell;
  }
  Cell use_cell(Storage& storage);
  bool is_constant(const Storage& storage) const;
  void keep_original(Storage& storage);
  Slot add_given(Size symbol);
  void append(decltype(Step::work) work);
  void add_assertion(const Condition& condition, const Error& error);
  void flush_formulas() { append(std::monostate()); }

  // trace_inputs.cpp
  void add_input(Input input, const Tensor& tensor, const Tensor& original,
                 std::span<const DimensionMark> marks);
  Size add_symbol(int64_t hint, Range range, const std::string& name, bool is_unbacked = false);
  std::optional<size_t> input_of(const TensorImpl& tensor);
  void note_attribute(size_t input, const char* attribute);
  void note_changed(Cell cell);
  void add_assignments();
  void release_inputs();

  // control_flow.cpp
  Block trace_block(bool is_dry, const std::function<void()>& body);
  Tensors merge_sides(Size predicate, const Body& when_true, const Body& when_false);

  // finish.cpp
  void trace_derivative(const Tensors& outputs);
  Derivative::Pass trace_pass(const std::function<Tensors()>& backward, Cell first_own_cell);
  void add_guards();
  void fill_first_call(Call& call);

  std::unique_ptr<Frontend> frontend_;
  uint64_t id_;
  std::shared_ptr<Script> script_ = std::make_shared<Script>();
  SizeProgramBuilder formulas_ = SizeProgramBuilder::in_parts(env);
  std::vector<std::string> guard_places_;
  std::vector<std::pair<std::string, std::string>> data_sources_;

  std::vector<Use> uses_;  // For each input.
  std::unordered_map<const TensorImpl*, size_t> input_numbers_;
  std::unordered_map<const TensorImpl*, size_t> argument_originals_;
  size_t argument_count_ = 0;
  std::unordered_map<Cell, std::shared_ptr<Constant>> constants_;
  bool undoes_writes_ = false;
  std::vector<std::pair<Ref<Storage>, Ref<Storage>>> originals_;  // What is written, and a copy from before.
  std::vector<bool> is_changed_;                                  // For each cell.
  std::vector<int64_t> last_uses_;                                // For each cell, a step of the script.
  std::vector<Cell> used_cells_;                                  // Since the last such step.

  Block* block_ = &script_->steps;
  Slot first_waiting_ = 0;  // The slots from here belong to no step yet.
  size_t block_first_atom_ = 0;
  int dry_depth_ = 0;
};

/// This thread's trace.
inline Trace* open_trace() { return static_cast<Trace*>(tracer()); }

}  // namespace rushlight::jit
