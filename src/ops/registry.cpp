#include "ops/registry.h"

namespace rushlight {
namespace {

std::deque<OperatorDefinition>& definitions() {
  static auto& all = *new std::deque<OperatorDefinition>;  // Never destroyed: signatures point into it.
  return all;
}

}  // namespace

bool register_operator(const char* name, const char* schema, unsigned traits, const char* doc,
                       Definition definition, size_t parameter_count) {
  definitions().push_back({name, parse_schema(schema), traits, doc, definition});
  if (definitions().back().schema.parameters.size() != parameter_count) {
    fail(ErrorKind::Internal, "the schema of {} does not list the parameters of its definition", name);
  }
  return true;
}

const std::deque<OperatorDefinition>& operator_definitions() { return definitions(); }

}  // namespace rushlight
