#include "backends/cpu/loops/variant.h"

namespace rushlight::cpu {
namespace {

using Kind = LoopStep::Kind;

class Unroller {
 public:
  Unroller(const LoopNest& nest, const Variant& variant)
      : body_(nest.body),
        variant_(variant),
        points_(variant.copies(~0U)),
        axes_(body_.size()),
        copies_(body_.size() * points_, LoopStep::kNone) {}

  UnrolledBody run() && {
    for (const AccessForm& form : variant_.accesses) {
      first_streams_.push_back(static_cast<int32_t>(result_.streams.size()));
      for (int stream = 0; stream < variant_.copies(form.unrolled_along); ++stream) {
        result_.streams.push_back(form);
        if (form.walk == Walk::PairStart && stream % 2 == 1) result_.streams.back().walk = Walk::PairEnd;
      }
    }
    for (size_t index = 0; index < body_.size(); ++index) {
      const LoopStep& step = body_[index];
      if (step.access != LoopStep::kNone) axes_[index] = variant_.accesses[step.access].unrolled_along;
      if (step.writes()) continue;
      for (const int32_t operand : step.operands)
        axes_[index] |= operand == LoopStep::kNone ? 0 : axes_[operand];
    }
    // Point by point, so that few values are live at once; and writes last, because loads may alias them.
    for (int point = 0; point < points_; ++point) {
      for (size_t index = 0; index < body_.size(); ++index) {
        if (body_[index].kind == Kind::Reduce) combine(index, point);
        if (!body_[index].writes() && copy(index, point) == LoopStep::kNone)
          copy(index, point) = add(at(index, point));
      }
    }
    for (int point = 0; point < points_; ++point) {
      for (size_t index = 0; index < body_.size(); ++index) {
        if (body_[index].writes()) write(index, point);
      }
    }
    return std::move(result_);
  }

 private:
  /// Numbers a point among those that differ along `axes`.
  int project(int point, uint32_t axes) const {
    int number = 0, place = 1;
    for (int axis = static_cast<int>(variant_.unrolled_extents.size()) - 1; axis >= 0; --axis) {
      const int extent = variant_.unrolled_extents[axis];
      if (axes >> axis & 1) {
        number += point % extent * place;
        place *= extent;
      }
      point /= extent;
    }
    return number;
  }

  int32_t& copy(size_t index, int point) { return copies_[index * points_ + project(point, axes_[index])]; }

  int32_t add(const LoopStep& step) {
    result_.steps.push_back(step);
    return static_cast<int32_t>(result_.steps.size() - 1);
  }

  LoopStep at(size_t index, int point) {
    LoopStep step = body_[index];
    for (int32_t& operand : step.operands)
      operand = operand == LoopStep::kNone ? LoopStep::kNone : copy(operand, point);
    if (step.access != LoopStep::kNone) {
      step.access =
          first_streams_[step.access] + project(point, variant_.accesses[step.access].unrolled_along);
    }
    return step;
  }

  /// A Reduce's copy is its operand, combined over the points so far.
  void combine(size_t index, int point) {
    const LoopStep& reduce = body_[index];
    const int32_t term = copy(reduce.operands[0], point);
    int32_t& total = copy(index, point);
    total = total == LoopStep::kNone
                ? term
                : add({Kind::Compute, reduce.op, reduce.dtype, {total, term, LoopStep::kNone}});
  }

  void write(size_t index, int point) {
    LoopStep step = at(index, point);
    if (step.kind == Kind::Reduce) step.operands[0] = std::exchange(copy(index, point), LoopStep::kNone);
    if (step.operands[0] != LoopStep::kNone) add(step);
  }

  const std::vector<LoopStep>& body_;
  const Variant& variant_;
  int points_;
  std::vector<uint32_t> axes_;  // The unrolled axes that each step depends on.
  std::vector<int32_t> copies_;
  std::vector<int32_t> first_streams_;
  UnrolledBody result_;
};

}  // namespace

UnrolledBody unroll(const LoopNest& nest, const Variant& variant) { return Unroller(nest, variant).run(); }

}  // namespace rushlight::cpu
