#include "backends/cpu/loops/lane_calls.h"

namespace rushlight::cpu {
namespace {

template <class T>
T lane_of(const std::byte* lanes, int64_t lane) {
  T value;
  std::memcpy(&value, lanes + lane * sizeof(T), sizeof(T));
  return value;
}

template <class Word>
void evaluate_words(LaneBuffer& buffer, int64_t count, ScalarOp op, DType result, DType operand) {
  for (int64_t lane = 0; lane < count; ++lane) {
    const Bits b = arity(op) == 2 ? lane_of<Word>(buffer.second, lane) : 0;
    const auto word = static_cast<Word>(evaluate(op, result, operand, lane_of<Word>(buffer.first, lane), b));
    std::memcpy(buffer.first + lane * sizeof(Word), &word, sizeof(Word));
  }
}

template <class T>
void add_lane(T& element, const std::byte* lanes, int64_t lane) {
  if constexpr (std::is_integral_v<T>) {
    using Word = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
    element = static_cast<T>(static_cast<Word>(element) + lane_of<Word>(lanes, lane));
  } else {
    element = T(element + lane_of<std::conditional_t<sizeof(T) == 8, double, float>>(lanes, lane));
  }
}

}  // namespace

void evaluate_lanes(LaneBuffer* buffer, int64_t count, ScalarOp op, DType result,
                    VectorType operand) noexcept {
  if (is_wide(operand)) {
    evaluate_words<uint64_t>(*buffer, count, op, result, is_float(operand) ? DType::Float64 : DType::Int64);
  } else {
    evaluate_words<uint32_t>(*buffer, count, op, result, is_float(operand) ? DType::Float32 : DType::Int32);
  }
}

void add_lanes(const LaneBuffer* buffer, int64_t count, std::byte* start, int64_t stride, DType dtype,
               bool indexed) noexcept {
  visit_dtype(dtype, [&](auto zero) {
    using T = decltype(zero);
    for (int64_t lane = 0; lane < count; ++lane) {
      const int64_t moved = indexed ? lane_of<int64_t>(buffer->second, lane) * item_size(dtype) : 0;
      add_lane(*reinterpret_cast<T*>(start + (lane * stride + moved)), buffer->first, lane);
    }
  });
}

}  // namespace rushlight::cpu
