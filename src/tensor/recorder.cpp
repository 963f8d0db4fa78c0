#include "tensor/recorder.h"

#include <pthread.h>

#include <map>

#include "base/stats.h"
#include "ops/schema.h"
#include "tensor/geometry.h"
#include "tensor/late_sizes.h"
#include "tensor/liveness.h"
#include "tensor/meta.h"
#include "tensor/observers.h"
#include "tensor/placement.h"
#include "tensor/plan_cache.h"
#include "tensor/proxy.h"
#include "tensor/view_geometry.h"

namespace rushlight {
namespace {

// A record runs when it has this many entries, so that a long loop needs bounded memory.
constexpr size_t kMostEntries = 16384;

// Each write takes its destination's chain of views again, so a longer chain starts a new record.
constexpr int32_t kMostViewsInChain = 32;

// Fused, a tensor may be larger than memory. From this size it must fit, or a mistake would run for hours.
constexpr int64_t kMostUnstoredBytes = int64_t{1} << 40;

struct ThreadMode {
  int depth = 0;
  CompileOptions options;
};
thread_local ThreadMode thread_mode;

/// A storage that the record uses, and the tensor that all its recorded views derive from.
struct Root {
  Ref<Storage> storage;
  int32_t tensor = 0;
  uint64_t order = 0;
  // For an external: its rank, offset, sizes and strides start here in `geometries`.
  int32_t geometry = -1;
  bool is_written = false;
  bool is_adopted = false;  // It has replaced the data of an older tensor, so it too must survive a failure.
  uint32_t checks_before_write = 0;
  bool is_strided = false;  // Some view depends on its layout.
  // Writes to it cannot be followed as values: it has several externals, or one that overlaps itself.
  bool is_tangled = false;
  DType dtype = DType::Float32;  // Of its tensor. Other externals may see its bytes as another.

  bool is_external() const { return geometry >= 0; }
  bool is_live() const { return !is_external() && storage->references > 1; }
  bool is_output() const { return is_external() ? is_written : is_live(); }
};

/// There is one open record, and it belongs to the thread that added to it last. It is for one device.
class Recorder {
 public:
  /// Makes sure that `tensors` can all join the open record, running it first if not.
  void admit(std::span<TensorImpl* const> tensors) {
    claim();
    if (is_any_device_used) [[unlikely]]
      use_device(device_for(tensors));
    for (const TensorImpl* tensor : tensors) {
      const Storage& storage = *tensor->storage;
      if (storage.failure) [[unlikely]]
        throw Error(*storage.failure);
      if (tensor->mark.record == id_ || storage.mark.record != id_) continue;
      const Root& root = roots_[storage.mark.index];
      if (root.is_written && !is_root_tensor(root, *tensor)) run();
    }
  }

  bool is_busy_elsewhere(const Device* device) const { return entry_count_ > 0 && device != record_.device; }

  void claim() {
    if (wait_for_turn) [[unlikely]]
      wait_for_turn();
    const ThreadMode* thread = &thread_mode;
    if (owner_ != thread || tracer_ != tracer()) [[unlikely]]
      change_owner(thread);
  }

  /// After a fork. A new thread may get a lost one's address, and must not get its errors too.
  void forget_other_threads() {
    if (owner_ != &thread_mode) owner_ = nullptr;
    if (any_tracer && !any_tracer->is_this_threads()) any_tracer = nullptr;
    std::erase_if(waiting_errors_, [](const auto& entry) { return entry.first != &thread_mode; });
  }

  int32_t number_of(TensorImpl& tensor) {
    if (tensor.mark.record != id_) tensor.mark = {id_, add_external(tensor)};
    return tensor.mark.index;
  }

  void add_operator(const Signature& signature, const Operands& operands,
                    const Specialization& specialization, const Tensors& results) {
    Ints numbers;
    for (TensorImpl* tensor : operands.tensors) numbers.push_back(number_of(*tensor));
    count_entry();
    record_.add_operator(signature, operands, results.size(), numbers);
    if (operands.sizes.is_symbolic()) formulas_.add_sizes(record_, operands.sizes);
    if (operands.numbers.is_symbolic()) formulas_.add_numbers(record_, operands.numbers);
    note_entry();
    for (const Tensor& result : results) add_result(result);
    check_count_ += specialization.checks_data ? 1 : 0;
    writes_input_ |= (signature.traits & kHasEffects) != 0;
  }

  void add_result(const Tensor& result) {
    const int32_t number = tensor_count_++;
    has_work_ = true;
    if (!result) return;
    result->storage->device = record_.device;
    result->mark = {id_, number};
    add_root(impl_of(result), number).order =
        result->is_contiguous ? 0 : pack_order(order_of(impl_of(result)));
  }

  void add_view_entry(int32_t source, const ViewStep& step) {
    count_entry();
    record_.add_view(source, step);
    if (step.sizes.is_symbolic()) formulas_.add_sizes(record_, step.sizes);
    note_entry();
  }

  void add_view(TensorImpl& source, const ViewStep& step, TensorImpl& view) {
    Root* root = root_of(*source.storage);
    if (step.kind == ViewStep::Kind::Strided) {
      // Of an external storage it simply becomes another external, when it is used.
      if (!root || root->is_external()) return;
      root->is_strided = true;
      add_view_entry(root->tensor, step);
    } else {
      add_view_entry(number_of(source), step);
    }
    view.mark = {id_, tensor_count_++};
    chain_lengths_.resize(tensor_count_);
    if (step.kind != ViewStep::Kind::Strided) chain_lengths_.back() = chain_length_of(source) + 1;
    if (step.kind == ViewStep::Kind::Reshape || step.kind == ViewStep::Kind::Regroup) {
      reshapes_.emplace_back(view.mark.index, source.storage->mark.index);
    }
  }

  void add_write(TensorImpl& destination, TensorImpl& value) {
    TensorImpl* const both[] = {&destination, &value};
    admit(both);
    if (const Root* root = root_of(*destination.storage)) {
      const bool is_new_external = destination.mark.record != id_ && !is_root_tensor(*root, destination);
      // A plan stores only final values, but an earlier write must stay if a check between the two fails.
      const bool must_stay = root->is_adopted || (root->is_external() && root->is_written);
      const bool spans_check = must_stay && root->checks_before_write != check_count_;
      const bool is_remote = root->is_written && chain_length_of(destination) > kMostViewsInChain;
      if (root->is_tangled || is_new_external || spans_check || is_remote) run();
    }
    const int32_t to = number_of(destination), from = number_of(value);
    count_entry();
    record_.add_write(to, from);
    note_entry();
    Root& root = *root_of(*destination.storage);
    root.is_written = has_work_ = true;
    writes_input_ |= root.is_external();
    touches_exposed_ |= destination.storage->is_exposed;
    root.checks_before_write = check_count_;
  }

  Root* root_of(const Storage& storage) {
    return storage.mark.record == id_ ? &roots_[storage.mark.index] : nullptr;
  }
  bool is_pending(const Storage& storage) {
    const Root* root = root_of(storage);
    return root && (root->is_written || !root->is_external());
  }
  bool must_run() const { return touches_exposed_ || entry_count_ >= kMostEntries; }

  /// Two exposed storages may be the same memory, so what read them must be done before a write.
  bool must_run_before_writing(const Storage& storage) const {
    return must_run() || (tracer_ && storage.is_exposed);
  }

  bool has_checks() const { return check_count_ > 0; }
  bool has_late_sizes() const { return late_ != nullptr; }
  std::optional<Size> add_late_size() {
    // A GPU must be waited for anyway.
    if (writes_input_ || !record_.is_dynamic || record_.device ||
        (late_ && late_->count() == LateSizes::kMost))
      return std::nullopt;
    if (!late_) late_ = std::make_shared<LateSizes>();
    return late_->add();
  }

  Liveness& liveness() { return liveness_; }

  void run() {
    if (liveness_.is_undecided() && has_work_) [[unlikely]]
      return decide_and_run();
    run_as_it_is();
  }

 private:
  void decide_and_run() {
    std::vector<Storage*> results;
    for (const Root& root : roots_) {
      if (!root.is_external()) results.push_back(root.storage.get());
    }
    const ThreadMode* const owner = owner_;
    // Another thread may record while the collector runs.
    const auto run_again = [&] { owner_ == owner ? run_as_it_is() : change_owner(&thread_mode); };
    try {
      liveness_.decide(record_, results, tracer_ != nullptr);
    } catch (...) {
      run_again();
      throw;
    }
    run_again();
  }

  void run_as_it_is() {
    if (entry_count_ == 0) return;
    try {
      if (has_work_) execute();
    } catch (...) {
      if (tracer_) tracer_->is_repeatable = false;
      reset();
      throw;
    }
    reset();
  }

  void use_device(Device* device) {
    if (is_busy_elsewhere(device)) has_work_ ? run_for_library("an operator on another device") : run();
    record_.device = device;
  }

  /// Runs the last owner's record. An error waits for that thread, which meets it at its next step.
  void change_owner(const ThreadMode* thread) {
    try {
      run();
    } catch (const Error& error) {
      waiting_errors_.emplace(owner_, error);
    }
    owner_ = thread;
    tracer_ = tracer();
    if (const auto waiting = waiting_errors_.extract(thread)) throw Error(waiting.mapped());
  }

  int32_t chain_length_of(const TensorImpl& tensor) const {
    const bool is_listed = tensor.mark.record == id_ && tensor.mark.index < std::ssize(chain_lengths_);
    return is_listed ? chain_lengths_[tensor.mark.index] : 0;
  }

  void count_entry() {
    if (entry_count_++ > 0) return;
    is_compiled_ = thread_mode.depth > 0;
    record_.is_dynamic = thread_mode.options.dynamic;
    stream_ = record_.device ? &record_.device->current_stream() : nullptr;
  }

  /// Follows each entry but an external, which shares the line of its first user.
  void note_entry() const {
    if (is_compiled_ && record_observer) record_observer->entry_added(record_, id_);
  }

  Root& add_root(TensorImpl& tensor, int32_t number) {
    tensor.storage->mark = {id_, static_cast<int32_t>(roots_.size())};
    if (tracer_ || late_) formulas_.add_root(tensor);
    return roots_.emplace_back(Root{.storage = tensor.storage, .tensor = number, .dtype = tensor.dtype});
  }

  bool is_root_tensor(const Root& root, const TensorImpl& tensor) const {
    if (!root.is_external() || root.dtype != tensor.dtype) return false;
    if (tracer_) return formulas_.is_root(tensor);
    const int64_t* stored = &geometries_[root.geometry];
    return stored[0] == tensor.rank() && stored[1] == tensor.offset &&
           std::equal(tensor.sizes.begin(), tensor.sizes.end(), stored + 2) &&
           std::equal(tensor.strides.begin(), tensor.strides.end(), stored + 2 + tensor.rank());
  }

  int32_t add_external(TensorImpl& tensor) {
    if (Root* root = root_of(*tensor.storage)) {
      ensure(root->is_external(), "every view of a pending storage is recorded");
      if (is_root_tensor(*root, tensor)) return root->tensor;
      root->is_tangled = true;
    } else {
      prepare_to_use(*tensor.storage);
      Root& added = add_root(tensor, tensor_count_);
      added.geometry = static_cast<int32_t>(geometries_.size());
      geometries_.push_back(tensor.rank());
      geometries_.push_back(tensor.offset);
      for (const int64_t size : tensor.sizes) geometries_.push_back(size);
      for (const int64_t stride : tensor.strides) geometries_.push_back(stride);
      if (!tensor.is_contiguous) {
        added.is_tangled = may_overlap(tensor);
        added.order = pack_order(order_of(tensor));
      }
    }
    count_entry();
    const uint32_t static_dims = is_compiled_ ? tensor.static_dims & ((1U << tensor.rank()) - 1) : 0;
    const bool is_contiguous = tracer_ ? is_surely_dense(tensor) : tensor.is_contiguous;
    record_.add_external(tensor, is_contiguous, static_dims);
    if (tracer_) formulas_.add_external(record_, tensor, is_contiguous, static_dims);
    // No Python runs while a trace is replayed, so nothing outside can write in between.
    touches_exposed_ |= tensor.storage->is_exposed && !tracer_;
    return tensor_count_++;
  }

  /// Notes what became of each storage.
  void close() {
    for (const Root& root : roots_) {
      const bool is_live = root.is_live();
      if (!is_live && !root.is_written && !root.is_strided) continue;
      record_.roots.push_back({root.tensor, is_live, root.is_written, root.order});
      if (root.is_output()) outputs_.push_back(&root);
    }
    for (const auto& [tensor, root] : reshapes_) {
      if (roots_[root].is_written) record_.aliasing_reshapes.push_back(tensor);
    }
    record_.close(is_compiled_);
  }

  void execute() {
    close();
    const StreamScope stream(stream_);
    const Executor* started = nullptr;
    try {
      if (tracer_ || late_) {
        for (const Root* output : outputs_) formulas_.outputs.push_back(output->storage.get());
      }
      if (tracer_ && on_traced_run) on_traced_run(record_, formulas_);
      if (tracer_ && !tracer_->add_run(record_, formulas_)) return;
      if (late_) return late_->run(record_, formulas_, started);
      Executor& executor = executor_for(record_, is_compiled_);
      std::vector<void*>& buffers = record_.buffers;
      for (const Root* output : outputs_) {
        if (!output->is_external()) allocate(*output->storage);
        buffers.push_back(output->storage->data);
      }
      buffers.resize(executor.plan().buffer_count());
      started = &executor;
      executor.run(buffers);
    } catch (const Error& error) {
      poison_unfinished(error, started);
      throw;
    } catch (const std::bad_alloc&) {
      poison_unfinished(Error(ErrorKind::OutOfMemory, "out of memory while compiling"), started);
      throw;
    }
  }

  void poison_unfinished(const Error& error, const Executor* executor) {
    const auto failure = std::make_shared<const Error>(
        error.kind(),
        fmt::format(
            "a tensor was never computed, because the call that made it failed; replace or reload it. "
            "That call raised: {}",
            error.what()));
    for (size_t index = 0; index < outputs_.size(); ++index) {
      Storage& storage = *outputs_[index]->storage;
      if (outputs_[index]->is_external() || (executor && executor->finished(index))) continue;
      storage.failure = failure;
      storage.memory = {};
      storage.device_memory = {};
      storage.data = nullptr;
    }
  }

  void reset() {
    ++id_;
    check_count_ = 0;
    if (tracer_ || late_) formulas_.clear();
    if (late_) {
      late_->close();
      // The code that asked for the record to run may still hold its sizes.
      last_late_ = std::exchange(late_, nullptr);
    }
    record_.clear();
    geometries_.clear();
    reshapes_.clear();
    chain_lengths_.clear();
    outputs_.clear();
    entry_count_ = 0;
    tensor_count_ = 0;
    has_work_ = touches_exposed_ = writes_input_ = false;
    // Freeing foreign memory can run code that records again, so the storages go last.
    const auto kept = collect_garbage ? liveness_.finish() : std::vector<Ref<Counted>>();
    std::vector<Root> released = std::move(roots_);
    roots_.clear();
    released.clear();
    if (roots_.empty()) roots_ = std::move(released);
  }

  uint64_t id_ = 1;
  const ThreadMode* owner_ = nullptr;
  std::map<const ThreadMode*, Error> waiting_errors_;
  Tracer* tracer_ = nullptr;  // The one that the record is for.
  Record record_;
  Stream* stream_ = nullptr;  // Its owner's, though another thread may run it.
  RecordFormulas formulas_;
  Liveness liveness_;
  std::shared_ptr<LateSizes> late_, last_late_;
  std::vector<Root> roots_;
  std::vector<int64_t> geometries_;
  std::vector<std::pair<int32_t, int32_t>> reshapes_;  // Those that alias: the result, and its root.
  std::vector<int32_t> chain_lengths_;                 // For each tensor, how many views lead to it.
  std::vector<const Root*> outputs_;
  size_t entry_count_ = 0;
  int32_t tensor_count_ = 0;
  uint32_t check_count_ = 0;
  bool is_compiled_ = false, has_work_ = false, touches_exposed_ = false, writes_input_ = false;
};

Recorder& recorder = *new Recorder;  // Never destroyed: tensors may outlive statics.
[[maybe_unused]] const int recorder_fork_handler =
    pthread_atfork(nullptr, nullptr, [] { recorder.forget_other_threads(); });

/// The order that an operator's first result takes from its inputs.
Ints inherited_order(const Operands& operands, IntSpan sizes) {
  const TensorImpl* permuted = nullptr;
  for (const TensorImpl* tensor : operands.tensors) {
    if (tensor->sizes.size() != sizes.size() || (!tensor->is_contiguous && is_stretched(*tensor))) continue;
    if (std::equal(sizes.begin(), sizes.end(), tensor->sizes.begin()))
      return tensor->is_contiguous ? Ints() : order_of(*tensor);
    if (!permuted && !tensor->is_contiguous) permuted = tensor;
  }
  return permuted ? order_of(*permuted) : Ints();
}

Ints first_result_order(unsigned traits, const Operands& operands, IntSpan sizes) {
  if (tracer() && (traits & (kKeepsLayout | kKeepsChannelsLast)) != 0) [[unlikely]] {
    for (const TensorImpl* tensor : operands.tensors) {
      if (tensor->sizes.size() == sizes.size()) guard_hidden_order(*tensor);
    }
  }
  if ((traits & kKeepsLayout) != 0) return inherited_order(operands, sizes);
  if ((traits & kKeepsChannelsLast) == 0 || sizes.size() != 4) return {};
  const Ints channels_last{0, 2, 3, 1};
  const bool keeps =
      std::any_of(operands.tensors.begin(), operands.tensors.end(), [&](const TensorImpl* tensor) {
        return tensor->rank() == 4 && !tensor->is_contiguous &&
               is_dense_in({tensor->sizes, dense_strides_of(tensor->sizes, order_of(*tensor))},
                           channels_last);
      });
  return keeps ? channels_last : Ints();
}

/// Runs a call's checks now if what they read is in memory, so that a bad batch raises at its line, before
/// the program has changed any state. It is a record of its own that stores nothing. A GPU is spared it,
/// since it would stand idle while the rest of the call is recorded.
void check_early(const Signature& signature, const Operands& operands, const Specialization& specialization) {
  for (size_t index = 0; index < operands.tensors.size(); ++index) {
    if (specialization.checked_tensors[index] && recorder.is_pending(*operands.tensors[index]->storage))
      return;
  }
  static Record& record = *new Record;
  record.clear();
  Ints numbers;
  for (const TensorImpl* tensor : operands.tensors) {
    numbers.push_back(std::ssize(numbers));
    record.add_external(*tensor, tensor->is_contiguous, 0);
  }
  record.add_operator(signature, operands, specialization.results.size(), numbers);
  record.close(false);
  Executor& executor = executor_for(record, false);
  record.buffers.resize(executor.plan().buffer_count());
  executor.run(record.buffers);
}

constexpr const char* kLateSize = "a size that depends on data";

void run_for_reader(const char* reason) {
  if (thread_mode.options.fullgraph) {
    fail(
        "compile(fullgraph=True): {} needs a value that is not computed yet, which splits the call in two; "
        "move it out of the compiled function, or leave fullgraph off",
        reason);
  }
  run_for_library(reason);
}

}  // namespace

void run_for_library(const char* reason) {
  if (is_compiling()) ++counters.breaks;
  if (is_compiling() && record_observer) record_observer->value_needed(reason);
  recorder.run();
}

bool is_compiling() { return thread_mode.depth > 0; }

void announce_compiled_call(const void* site) { recorder.liveness().announce(site); }
void hold_for_record(const Tensor& tensor) {
  if (recorder.root_of(*tensor->storage)) recorder.liveness().hold(tensor);
}

CompileOptions begin_compiling(const CompileOptions& options) {
  ThreadMode& mode = thread_mode;
  const CompileOptions outer = mode.options;
  mode.options = {outer.fullgraph || options.fullgraph, mode.depth++ == 0 ? options.dynamic : outer.dynamic};
  return outer;
}

void end_compiling(const CompileOptions& outer) {
  thread_mode.options = outer;
  if (--thread_mode.depth == 0) run_record();
}

Tensors record_operator(const Signature& signature, const Operands& operands,
                        const Specialization& specialization, const Slots& slots,
                        std::span<const Shape> shapes) {
  if (const Proxy* proxy = highest_proxy(operands.tensors)) return proxy->apply(signature, operands);
  Tensors results;
  for (const Specialization::Result& result : specialization.results) {
    Ints sizes;
    for (const SizeProgram::Slot slot : result.sizes) sizes.push_back(slots[slot]);
    const Ints order = results.empty() ? first_result_order(signature.traits, operands, sizes) : Ints();
    results.push_back(result.exists ? make_unallocated(sizes, result.dtype, order) : Tensor());
    if (result.exists && !shapes.empty()) set_shape(impl_of(results.back()), shapes[results.size() - 1]);
  }
  if (finish_on_meta(signature, operands, results)) return results;
  for (const Tensor& result : results) {
    if (result && result->storage->bytes >= kMostUnstoredBytes && (shapes.empty() || tracer()))
      const Allocation trial(result->storage->bytes);
  }
  recorder.admit(operands.tensors);
  if (!specialization.checked_tensors.empty() && is_compiling() && !operands.is_symbolic() &&
      !device_for(operands.tensors))
    check_early(signature, operands, specialization);
  recorder.add_operator(signature, operands, specialization, results);
  return results;
}

void record_write(const Tensor& destination, const Tensor& value) {
  if (const Proxy* proxy = highest_proxy(std::array{&impl_of(destination), &impl_of(value)}))
    return proxy->write(destination, value);
  if (recorder.must_run_before_writing(*destination->storage)) recorder.run();
  if (!is_meta(impl_of(destination))) recorder.add_write(impl_of(destination), impl_of(value));
  ++destination->storage->version;
}

void finish_step() {
  if (thread_mode.depth == 0 || recorder.must_run()) recorder.run();
}

void run_record() {
  recorder.claim();
  recorder.run();
}

void admit_to_record(std::span<TensorImpl* const> tensors) {
  recorder.claim();
  if (recorder.has_late_sizes()) recorder.admit(tensors);
}

Tensor record_view(const Tensor& source, const ViewStep& step) {
  recorder.claim();
  Tensor view = make_view(source, step);
  if (!view) return view;
  if (const Proxy* proxy = as_proxy(impl_of(source))) return proxy->view(step);
  const bool is_recorded = recorder.root_of(*source->storage) != nullptr;
  if (!is_recorded && (!is_compiling() || source->storage->is_exposed || source->storage->failure ||
                       recorder.is_busy_elsewhere(device_of(source))))
    return view;
  TensorImpl* const operand = &impl_of(source);
  recorder.admit({&operand, 1});
  recorder.add_view(*operand, step, impl_of(view));
  if (recorder.must_run()) recorder.run();
  return view;
}

Tensor record_reshaped_copy(const Tensor& source, const ViewStep& step) {
  if (const Proxy* proxy = as_proxy(impl_of(source))) return proxy->view(step);
  const SizeList sizes = reshaped_sizes(impl_of(source), step);
  Tensor copy = make_unallocated(sizes, source->dtype);
  if (sizes.is_symbolic()) set_shape(impl_of(copy), sizes.formulas());
  if (is_meta(impl_of(source))) return as_meta(copy);
  TensorImpl* const operand = &impl_of(source);
  recorder.admit({&operand, 1});
  recorder.add_view_entry(recorder.number_of(*operand), step);
  recorder.add_result(copy);
  return copy;
}

Tensor make_twin(const Tensor& source) {
  if (const Proxy* proxy = as_proxy(impl_of(source))) return proxy->twin(false);
  const SymbolicGeometry* formulas = formulas_of(impl_of(source));
  Tensor twin = make_alias(source, impl_of(source), formulas);
  twin->mark = source->mark;
  twin->static_dims = source->static_dims;
  return twin;
}

bool is_pending(const Tensor& tensor) {
  recorder.claim();
  return recorder.is_pending(*tensor->storage);
}

std::optional<Size> add_late_size() {
  std::optional<Size> size = recorder.add_late_size();
  if (!size) run_for_library(kLateSize);
  return size;
}

void prepare_to_replace(const TensorImpl& tensor, const Storage& replacement) {
  recorder.claim();
  // One that is yet to be computed has nothing to lose.
  const Root* old = recorder.root_of(*tensor.storage);
  if (!tensor.storage->data && tensor.numel > 0 && !(old && old->is_adopted)) return;
  run_pending_checks();
  if (Root* root = recorder.root_of(replacement)) root->is_adopted = !root->is_external();
}

void run_pending_checks() {
  recorder.claim();
  if (recorder.has_checks())
    run_for_library("a change of .data or of a shape in place after a check on data");
}

void wait_for_sizes(const char* reason) {
  recorder.claim();
  if (!recorder.has_late_sizes()) return;
  reason ? run_for_reader(reason) : run_for_library(kLateSize);
}

const std::byte* settled_storage(const Tensor& tensor, const char* reason) {
  recorder.claim();
  if (Tracer* trace = tracer()) trace->require_constant(tensor, reason);
  if (recorder.is_pending(*tensor->storage)) run_for_reader(reason);
  if (tensor->storage->failure) throw Error(*tensor->storage->failure);
  prepare_to_use(*tensor->storage);
  return tensor->storage->data;
}

const std::byte* readable_storage(const Tensor& tensor, const char* reason) {
  const std::byte* const memory = settled_storage(tensor, reason);
  if (device_of(tensor))
    fail(ErrorKind::Type, "{} needs a tensor on the CPU, not on {}; use cpu() first", reason,
         name_of(device_of(tensor)));
  return memory;
}

std::byte* expose(const Tensor& tensor, const char* reason) {
  settled_storage(tensor, reason);
  if (recorder.root_of(*tensor->storage)) run_for_reader(reason);
  tensor->storage->is_exposed = true;
  ++tensor->storage->loans;
  return tensor->storage->data + (tensor->numel == 0 ? 0 : tensor->offset * item_size(tensor->dtype));
}

}  // namespace rushlight
