// The C API, in terms of the C++ one.
#include "rushlight/c_api.h"

#include "base/thread_pool.h"
#include "io/contents.h"
#include "rushlight/exported_program.h"

struct rushlight_program {
  rushlight::ExportedProgram program;
  std::vector<rushlight_info> inputs, outputs;
  std::deque<std::vector<int64_t>> bounds;
};

struct rushlight_outputs {
  std::vector<rushlight::HostTensor> owners;
  std::vector<rushlight_tensor> tensors;
};

namespace rushlight::io {
namespace {

/// By their numbers in the C API, which never change.
constexpr DType kStableDTypes[] = {DType::Bool,    DType::UInt8,  DType::Int8,    DType::Int16,
                                   DType::Int32,   DType::Int64,  DType::Float16, DType::BFloat16,
                                   DType::Float32, DType::Float64};
static_assert(std::size(kStableDTypes) == kDTypeCount, "a new dtype needs a number in c_api.h");

rushlight_dtype stable_number(DType dtype) {
  return static_cast<rushlight_dtype>(std::ranges::find(kStableDTypes, dtype) - kStableDTypes);
}

thread_local std::string last_error_text;
thread_local const char* last_error = "";

rushlight_status remember_error(rushlight_status status, const char* message) noexcept {
  try {
    last_error = (last_error_text = message).c_str();
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";
  }
  return status;
}

template <class Body>
rushlight_status status_of(const Body& body) noexcept {
  try {
    body();
    return RUSHLIGHT_OK;
  } catch (const BadFile& error) {
    return remember_error(RUSHLIGHT_BAD_FILE, error.what());
  } catch (const BadInput& error) {
    return remember_error(RUSHLIGHT_BAD_INPUT, error.what());
  } catch (const Error& error) {
    return remember_error(error.kind() == ErrorKind::OutOfMemory ? RUSHLIGHT_OUT_OF_MEMORY : RUSHLIGHT_FAILED,
                          error.what());
  } catch (const std::bad_alloc&) {
    return remember_error(RUSHLIGHT_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return remember_error(RUSHLIGHT_FAILED, error.what());
  }
}

void require_pointer(const void* pointer, const char* name) {
  if (!pointer) fail_input("{} is NULL", name);
}

template <class Loader>
rushlight_status load_for_c(const char* device, rushlight_program** program, const Loader& load) {
  return status_of([&] {
    require_pointer(program, "the place for the program");
    *program = nullptr;
    auto made =
        std::make_unique<rushlight_program>(rushlight_program{load(LoadOptions{device ? device : "cpu"})});
    for (const InputInfo& input : made->program.inputs()) {
      std::vector<int64_t>&lowest = made->bounds.emplace_back(), &highest = made->bounds.emplace_back();
      for (const DimensionInfo& dimension : input.shape) {
        lowest.push_back(dimension.low);
        highest.push_back(dimension.high);
      }
      made->inputs.push_back({input.name.c_str(), stable_number(input.dtype),
                              static_cast<int32_t>(lowest.size()), lowest.data(), highest.data(),
                              input.is_written ? 1 : 0});
    }
    for (const OutputInfo& output : made->program.outputs())
      made->outputs.push_back(
          {output.name.c_str(), stable_number(output.dtype), static_cast<int32_t>(output.rank)});
    *program = made.release();
  });
}

HostTensor host_tensor_of(const rushlight_tensor& tensor, size_t index) {
  if (tensor.dtype < 0 || tensor.dtype >= std::ssize(kStableDTypes))
    fail_input("input {} has the dtype {}, which is none", index, tensor.dtype);
  if (tensor.rank < 0 || tensor.rank > kMaxRank) fail_input("input {} has {} dimensions", index, tensor.rank);
  if (tensor.rank > 0) require_pointer(tensor.sizes, "the address of an input's sizes");
  return {kStableDTypes[tensor.dtype], {tensor.sizes, tensor.sizes + tensor.rank}, tensor.data, tensor.bytes};
}

template <class Item>
const Item* item_or_null(const std::vector<Item>& items, size_t index) {
  return index < items.size() ? &items[index] : nullptr;
}

}  // namespace

// A function with C linkage is the same one in any namespace, but GCC does not carry its visibility over.
#pragma GCC visibility push(default)
extern "C" {

const char* rushlight_version() { return RUSHLIGHT_VERSION; }
const char* rushlight_last_error() { return last_error; }

rushlight_status rushlight_set_num_threads(int32_t count) {
  return status_of([&] { set_thread_count(count); }) == RUSHLIGHT_OK ? RUSHLIGHT_OK : RUSHLIGHT_BAD_INPUT;
}

rushlight_status rushlight_load(const char* path, const char* device, rushlight_program** program) {
  return load_for_c(device, program, [&](const LoadOptions& options) {
    require_pointer(path, "the path");
    return ExportedProgram::load(path, options);
  });
}

rushlight_status rushlight_load_bytes(const void* bytes, size_t count, const char* device,
                                      rushlight_program** program) {
  return load_for_c(device, program, [&](const LoadOptions& options) {
    if (count > 0) require_pointer(bytes, "the address of the bytes");
    return ExportedProgram::load_bytes({static_cast<const std::byte*>(bytes), count}, options);
  });
}

void rushlight_free_program(rushlight_program* program) { delete program; }

const rushlight_info* rushlight_input_info(const rushlight_program* program, size_t index) {
  return program ? item_or_null(program->inputs, index) : nullptr;
}

const rushlight_info* rushlight_output_info(const rushlight_program* program, size_t index) {
  return program ? item_or_null(program->outputs, index) : nullptr;
}

rushlight_status rushlight_run(const rushlight_program* program, const rushlight_tensor* inputs,
                               size_t input_count, rushlight_outputs** outputs) {
  return status_of([&] {
    require_pointer(outputs, "the place for the outputs");
    *outputs = nullptr;
    require_pointer(program, "the program");
    if (input_count > 0) require_pointer(inputs, "the address of the inputs");
    std::vector<HostTensor> given;
    for (size_t index = 0; index < input_count; ++index)
      given.push_back(host_tensor_of(inputs[index], index));
    auto made = std::make_unique<rushlight_outputs>(rushlight_outputs{program->program.run(given)});
    for (const HostTensor& output : made->owners) {
      made->tensors.push_back({stable_number(output.dtype), static_cast<int32_t>(output.sizes.size()),
                               output.sizes.data(), output.data, output.bytes});
    }
    *outputs = made.release();
  });
}

const rushlight_tensor* rushlight_output(const rushlight_outputs* outputs, size_t index) {
  return outputs ? item_or_null(outputs->tensors, index) : nullptr;
}

void rushlight_free_outputs(rushlight_outputs* outputs) { delete outputs; }

}  // extern "C"
#pragma GCC visibility pop
}  // namespace rushlight::io
