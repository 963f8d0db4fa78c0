#include <set>

#include "io/segment.h"
#include "tensor/geometry.h"

namespace rushlight::io {

SegmentSizes::SegmentSizes(const Program& program, const SizeEnv& env) {
  SizeProgramBuilder builder(env);
  const auto form_of = [&](Value value) {
    Form form{value.dtype()};
    for (const Size size : value->shape) form.sizes.push_back(builder.slot_of(resolve(size)));
    return form;
  };
  // Layers repeat their shapes, so few are distinct.
  std::set<std::vector<uint32_t>> seen;
  for (const Value tensor : program.tensors) {
    if (!tensor) continue;
    Form form = form_of(tensor);
    std::vector<uint32_t> key(form.sizes.begin(), form.sizes.end());
    key.push_back(static_cast<uint32_t>(form.dtype));
    if (seen.insert(std::move(key)).second) tensors_.push_back(std::move(form));
  }
  std::set<SizeProgram::Slot> extents;
  for (size_t id = 0; id < program.graph->size(); ++id) {
    for (const Size size : (*program.graph)[id]->shape) extents.insert(builder.slot_of(resolve(size)));
  }
  extents_.assign(extents.begin(), extents.end());
  for (const Program::Output& output : program.outputs) outputs_.push_back(form_of(output.value));
  formulas_ = std::move(builder).finish();
  slots_.resize(formulas_.slot_count());
}

int64_t SegmentSizes::bytes_of(const Form& form) const {
  Ints sizes;
  for (const SizeProgram::Slot slot : form.sizes) sizes.push_back(slots_[slot]);
  return checked_numel(sizes) * item_size(form.dtype);
}

bool SegmentSizes::bind(IntSpan integers, int64_t most_bytes) {
  if (is_bound_ && std::equal(integers.begin(), integers.end(), slots_.begin())) return true;
  is_bound_ = false;
  std::ranges::copy(integers, slots_.begin());
  if (!formulas_.run(slots_.data())) return false;
  for (const Form& form : tensors_) {
    if (const int64_t bytes = bytes_of(form); bytes > most_bytes) {
      fail(ErrorKind::OutOfMemory, "a tensor of the program would take {} bytes, and the limit is {}", bytes,
           most_bytes);
    }
  }
  for (const SizeProgram::Slot extent : extents_) {
    if (slots_[extent] > most_bytes)
      fail(ErrorKind::OutOfMemory, "an operator would loop over {} elements, and the limit is {}",
           slots_[extent], most_bytes);
  }
  output_bytes_.clear();
  for (const Form& form : outputs_) output_bytes_.push_back(bytes_of(form));
  return is_bound_ = true;
}

}  // namespace rushlight::io
