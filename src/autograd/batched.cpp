#include "autograd/batched.h"

#include "autograd/dispatch.h"
#include "autograd/transfer.h"
#include "graph/batching.h"
#include "tensor/proxy.h"
#include "tensor/recorder.h"

namespace rushlight {
namespace {

Ref<Storage> unreadable_storage(const Storage& real) {
  static const auto& failure = *new std::shared_ptr<const Error>(std::make_shared<const Error>(
      ErrorKind::Runtime,
      "vmap: a tensor has another value in each sample, so its data cannot be read here, as item(), "
      "data-dependent control flow, nonzero(), a boolean mask or numpy() would; use where() to choose by "
      "data"));
  Ref<Storage> storage(new Storage);
  storage->bytes = real.bytes;
  storage->device = real.device;
  storage->failure = failure;
  return storage;
}

/// The signature of a call on batches, of which `is_batched` says where they are.
Signature& batched_signature(const Signature& sample, const Flags& is_batched) {
  // A backward signature's key is longer than the list of operands.
  auto& derived = const_cast<Signature&>(sample).derived;
  for (const auto& [key, signature] : derived) {
    if (key == is_batched) return *signature;
  }
  Signature made{.name = sample.name,
                 .tensors = sample.tensors,
                 .size_count = sample.size_count,
                 .numbers = sample.numbers,
                 .traits = sample.traits & kKeepsLayout,
                 .owner = sample.owner};
  for (size_t index = 0; index < is_batched.size(); ++index)
    made.tensors[index].rank += is_batched[index] ? 1 : 0;
  made.define = [&sample, is_batched](const TracedOperands& given) {
    const Value first =
        given.tensors[std::find(is_batched.begin(), is_batched.end(), true) - is_batched.begin()];
    return batched({first.size(0), given.tensors, is_batched}, [&](const Values& tensors) {
      TracedOperands operands = given;
      operands.tensors = tensors;
      return sample.define(operands);
    });
  };
  return *derived.emplace_back(is_batched, std::make_unique<Signature>(std::move(made))).second;
}

/// The same view of every sample.
Tensor view_of_batch(Tensor batch, ViewStep step) {
  using Kind = ViewStep::Kind;
  Shape sizes{size_of(impl_of(batch), 0)};
  const Shape given = step.sizes.formulas();
  switch (step.kind) {
    case Kind::Permute: step.structure.insert(step.structure.begin(), -1); [[fallthrough]];
    case Kind::Regroup:
      for (int64_t& dim : step.structure) ++dim;
      break;
    case Kind::Slice:
    case Kind::Select:
    case Kind::Unsqueeze:
    case Kind::Squeeze: ++step.structure[0]; break;
    case Kind::Expand:
      while (batch->sizes.size() <= step.sizes.size()) batch = apply_view(batch, {Kind::Unsqueeze, {1}});
      [[fallthrough]];
    case Kind::Reshape:
      sizes.append(given);
      step.sizes = sizes;
      break;
    case Kind::Strided: {
      const size_t rank = step.sizes.size() / 2;
      Shape strides{geometry_of(impl_of(batch)).strides[0]};
      sizes.append(ShapeSpan(given).first(rank));
      strides.append(ShapeSpan(given).subspan(rank, rank));
      // It checks that the last sample's view is within the storage too.
      return call("as_strided", {batch, argument_of(sizes), argument_of(strides), argument_of(given.back())});
    }
  }
  return apply_view(batch, step);
}

/// Its geometry is always the batch's without the first dimension, so both alias or copy alike.
struct Sample : Proxy {
  static Tensor make(Tensor batch, uint64_t level, Ref<Storage> storage = {}) {
    auto* sample = new Sample;
    Tensor tensor{Ref<TensorImpl>(sample)};
    sample->sizes = IntSpan(batch->sizes).subspan(1);
    sample->strides = IntSpan(batch->strides).subspan(1);
    sample->offset = batch->offset;
    sample->dtype = batch->dtype;
    sample->storage = storage ? std::move(storage) : unreadable_storage(*batch->storage);
    sample->level = level;
    sample->batch = std::move(batch);
    sample->refresh_layout();
    if (const SymbolicGeometry* whole = formulas_of(impl_of(sample->batch))) {
      set_formulas(*sample, {ShapeSpan(whole->sizes).subspan(1), ShapeSpan(whole->strides).subspan(1),
                             whole->offset, whole->storage_bytes});
    }
    return tensor;
  }

  const Sample* at_this_level(TensorImpl& tensor) const {
    const auto* other = static_cast<const Sample*>(as_proxy(tensor));
    return other && other->level == level ? other : nullptr;
  }

  Tensors apply(const Signature& signature, const Operands& operands) const override {
    Operands batches = operands;
    Flags is_batched;
    for (TensorImpl*& tensor : batches.tensors) {
      const Sample* sample = at_this_level(*tensor);
      is_batched.push_back(sample != nullptr);
      if (sample) tensor = &impl_of(sample->batch);
    }
    Tensors results = apply_operator(batched_signature(signature, is_batched), batches);
    for (Tensor& result : results) {
      if (result) result = make(result, level);
    }
    return results;
  }

  void write(const Tensor& destination, const Tensor& value) const override {
    const Sample *to = at_this_level(impl_of(destination)), *from = at_this_level(impl_of(value));
    if (!to) {
      fail(
          "vmap: cannot write in place to a tensor of shape {} that all samples share, since the value "
          "differs between them; use the out-of-place operator, or make that tensor from a mapped one, as "
          "with x.new_zeros()",
          destination->sizes);
    }
    assign(to->batch, from ? from->batch : value);
    ++destination->storage->version;
  }

  Tensor view(const ViewStep& step) const override {
    Tensor viewed = view_of_batch(batch, step);
    const bool aliases = viewed->storage.get() == batch->storage.get();
    return make(std::move(viewed), level, aliases ? storage : Ref<Storage>());
  }

  Tensor moved(Device* device, bool waits) const override {
    return make(transferred(batch, device, waits), level);
  }

  Tensor twin(bool keeps_inner_history) const override {
    return make(keeps_inner_history ? batch : make_twin(batch), level, storage);
  }

  void follow(const Proxy& source) override {
    level = source.level;
    batch = static_cast<const Sample&>(source).batch;
  }

  Tensor batch;
};

}  // namespace

Tensor sample_of(const Tensor& batch, uint64_t level) {
  if (batch->rank() == 0 || level <= level_of(batch))
    fail("vmap: a tensor of shape {} cannot be mapped over here; was it kept from another vmap?",
         batch->sizes);
  Tensor sample = Sample::make(batch, level);
  if (requires_grad(impl_of(batch)))
    set_history(impl_of(sample), {Ref<GradNode>(new BatchNode(edge_of(impl_of(batch))))});
  return sample;
}

uint64_t level_of(const Tensor& tensor) {
  const Proxy* proxy = as_proxy(impl_of(tensor));
  return proxy ? proxy->level : 0;
}

const Tensor& batch_of(const Tensor& sample) {
  ensure(level_of(sample) != 0, "only a sample has a batch");
  return static_cast<const Sample&>(impl_of(sample)).batch;
}

Tensor twin_for_tape(const Tensor& source) {
  const Proxy* proxy = as_proxy(impl_of(source));
  return proxy ? proxy->twin(true) : make_twin(source);
}

void follow_batch(TensorImpl& tensor, const Tensor& source) {
  const Proxy* from = as_proxy(impl_of(source));
  if (!from) return;
  auto* to = dynamic_cast<Proxy*>(&tensor);
  if (!to) fail("vmap: a tensor that all samples share cannot take data that differs between them");
  to->follow(*from);
}

}  // namespace rushlight
