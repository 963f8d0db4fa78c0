// A part of a buffer is copied out and back by small executables of their own, to which its start is a
// number. So what a plan compiles depends neither on a tensor's offset nor on the size of its storage.
#include "backends/xla/memory.h"

#include "backends/xla/writer.h"

namespace rushlight::xla {
namespace {

constexpr size_t kMostHelpers = 256;
// To read a part of a smaller buffer, all of it is brought to the host.
constexpr size_t kLeastBytesToSplit = size_t{1} << 20;

int64_t elements_in(size_t bytes, DType dtype) {
  return (static_cast<int64_t>(bytes) + item_size(dtype) - 1) / item_size(dtype);
}

/// Reads a part, or else writes one in place.
std::string helper_text(DType dtype, int64_t whole_count, int64_t count, bool writes) {
  Writer writer;
  const Ssa whole = writer.parameter(dtype, {whole_count}, writes ? reuse_for(0) : "");
  const Ssa part = writes ? writer.parameter(dtype, {count}) : Ssa();
  const Ssa start = writer.reshape(writer.parameter(DType::Int64, {1}), {});
  return writer.finish(
      {writes ? writer.update_from(whole, part, {start}) : writer.slice_from(whole, {start}, {count})});
}

}  // namespace

Memory::Place Memory::locate(const void* address, size_t bytes) {
  auto found = cells_.upper_bound(static_cast<const std::byte*>(address));
  ensure(found != cells_.begin(), "an address on the device has been allocated");
  --found;
  const size_t begin = static_cast<const std::byte*>(address) - found->first;
  ensure(begin + bytes <= found->second.bytes, "elements on the device lie within one allocation");
  return {found->second, begin};
}

std::vector<std::byte>& Memory::on_host(Cell& cell) {
  cell.waiting.resize(cell.bytes);
  if (cell.buffer) client_.download(cell.waiting, cell.buffer, 0);
  cell.buffer = nullptr;
  return cell.waiting;
}

const Buffer& Memory::on_device(Cell& cell, DType dtype) {
  if (cell.buffer && cell.dtype == dtype) return cell.buffer;
  on_host(cell).resize(elements_in(cell.bytes, dtype) * item_size(dtype));
  cell = {cell.bytes, {}, client_.upload(cell.waiting, dtype), dtype};
  return cell.buffer;
}

Buffer Memory::own_buffer(Cell& cell, DType dtype) {
  if (on_device(cell, dtype).use_count() > 1) cell.buffer = part_of(cell, 0, elements_in(cell.bytes, dtype));
  return cell.buffer;
}

Buffer Memory::run(const std::string& stablehlo, std::span<const Buffer> buffers, int64_t start) {
  if (helpers_.size() > kMostHelpers) helpers_.clear();
  if (!helpers_.contains(stablehlo)) helpers_.emplace(stablehlo, executables_.get(stablehlo));
  return client_.execute(helpers_.at(stablehlo), buffers, {&start, 1}, {})[0];
}

Buffer Memory::part_of(const Cell& cell, int64_t start, int64_t count) {
  return run(helper_text(cell.dtype, elements_in(cell.bytes, cell.dtype), count, false), {&cell.buffer, 1},
             start);
}

Buffer Memory::read(const Range& range) {
  const DType dtype = held_as(range.dtype);
  const size_t bytes = range.count * item_size(dtype);
  const Place place = locate(range.first, bytes);
  const Buffer& whole = on_device(place.cell, dtype);
  return place.covers(bytes) ? whole : part_of(place.cell, elements_in(place.begin, dtype), range.count);
}

Buffer Memory::lend(const Range& range) {
  const size_t bytes = range.count * item_size(range.dtype);
  const Place place = locate(range.first, bytes);
  return place.covers(bytes) ? own_buffer(place.cell, held_as(range.dtype)) : read(range);
}

void Memory::write(const Range& range, Buffer buffer) {
  const DType dtype = held_as(range.dtype);
  const size_t bytes = range.count * item_size(dtype);
  const Place place = locate(range.first, bytes);
  Cell& cell = place.cell;
  if (!place.covers(bytes)) {
    const Buffer operands[] = {own_buffer(cell, dtype), buffer};
    buffer = run(helper_text(dtype, elements_in(cell.bytes, dtype), range.count, true), operands,
                 elements_in(place.begin, dtype));
  }
  cell = {cell.bytes, {}, std::move(buffer), dtype};
}

void Memory::upload(void* to, const void* from, size_t bytes) {
  const Place place = locate(to, bytes);
  if (place.covers(bytes)) place.cell.buffer = nullptr;
  std::memcpy(on_host(place.cell).data() + place.begin, from, bytes);
}

bool Memory::download(void* to, const void* from, size_t bytes) {
  const auto [cell, begin] = locate(from, bytes);
  if (!cell.buffer) {
    std::memcpy(to, on_host(cell).data() + begin, bytes);
    return false;
  }
  const std::span target(static_cast<std::byte*>(to), bytes);
  if (cell.bytes < kLeastBytesToSplit || bytes > cell.bytes / 2) {
    client_.download(target, cell.buffer, begin);
  } else {
    const size_t lead = begin % item_size(cell.dtype);
    const Buffer part =
        part_of(cell, elements_in(begin - lead, cell.dtype), elements_in(lead + bytes, cell.dtype));
    client_.download(target, part, lead);
  }
  return true;
}

void Memory::copy(void* to, const void* from, size_t bytes) {
  const Place source = locate(from, bytes), target = locate(to, bytes);
  const DType dtype = source.cell.dtype;
  const bool is_aligned = (source.begin | target.begin | bytes) % item_size(dtype) == 0;
  if (source.cell.buffer && is_aligned)
    return write({to, dtype, elements_in(bytes, dtype)}, read({from, dtype, elements_in(bytes, dtype)}));
  std::vector<std::byte> between(bytes);
  download(between.data(), from, bytes);
  upload(to, between.data(), bytes);
}

}  // namespace rushlight::xla
