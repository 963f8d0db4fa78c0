#include <gtest/gtest.h>

#include <set>

#include "io/checksum.h"
#include "io/executable.h"
#include "io/file.h"
#include "io/graph_bytes.h"
#include "samples.h"

namespace rushlight::io {
namespace {

Contents encoder_contents() { return read_file(sample_path("encoder-1.rush")).contents; }

Segment& first_segment(Contents& contents) {
  const auto is_segment = [](const Step& step) { return std::holds_alternative<Segment>(step.work); };
  return std::get<Segment>(std::ranges::find_if(contents.traces[0].steps, is_segment)->work);
}

template <class Kind>
Kind& first_node(Contents& contents) {
  const auto is_kind = [](const Node& node) { return std::holds_alternative<Kind>(node); };
  return std::get<Kind>(*std::ranges::find_if(first_segment(contents).nodes, is_kind));
}

std::string verdict_on(const Contents& contents) {
  try {
    const Executable program(decode_graph(encode_graph(contents)));
  } catch (const BadFile& error) {
    return error.what();
  }
  return "accepted";
}

TEST(Format, TheChecksumIsCrc32c) {
  const auto digits = std::as_bytes(std::span(std::string_view("123456789")));
  EXPECT_EQ(checksum(digits), 0xE3069283);
  EXPECT_EQ(portable_checksum(digits), 0xE3069283);
}

TEST(Format, TheLoaderSaysWhatIsWrong) {
  const std::pair<const char*, void (*)(Contents&)> faults[] = {
      {"accepted", [](Contents&) {}},
      {"the operator 'novel', which this release", [](Contents& x) { first_node<Call>(x).name = "novel"; }},
      {"if a newer one wrote it, upgrade",
       [](Contents& x) { first_node<Call>(x).arguments.push_back({"novel"}); }},
      {"_start_collective", [](Contents& x) { first_node<Call>(x).name = "_start_collective"; }},
      {"it calls _unslice", [](Contents& x) { first_node<Call>(x).name = "_unslice"; }},
      {"is used before it is made", [](Contents& x) { first_node<Call>(x).arguments[0].values[0] = 500; }},
      {"do not have the types", [](Contents& x) { first_node<Call>(x).results[0].dtype = DType::Int8; }},
      {"there is no buffer", [](Contents& x) { first_node<Load>(x).buffer = -2; }},
      {"does not suit a tensor", [](Contents& x) { first_node<View>(x).structure.push_back(9); }},
      {"does not lie within its weight", [](Contents& x) { x.tensors[0].offset = 1; }},
      {"does not come before it",
       [](Contents& x) {
         x.traces[0].formulas.push_back({SizeProgram::Op::Add, {}, 9999});
       }},
      {"overwrites formula 0", [](Contents& x) { x.traces[0].steps.push_back({Draw{0}}); }},
      {"nest more than 32 deep",
       [](Contents& x) {
         for (int level = 0; level < 40; ++level) x.traces[0].steps = {{Branch{0, x.traces[0].steps}}};
       }},
  };
  for (const auto& [words, spoil] : faults) {
    Contents contents = encoder_contents();
    spoil(contents);
    EXPECT_PRED_FORMAT2(testing::IsSubstring, words, verdict_on(contents));
  }
}

/// As in "relu input:Tensor".
std::string line_for(std::string_view name, const Schema& schema, size_t parameter_count) {
  std::string line(name);
  for (const Parameter& parameter : std::span(schema.parameters).first(parameter_count))
    line += fmt::format(" {}:{}{}", parameter.name, name_of(parameter.type), parameter.optional ? "?" : "");
  return line;
}

// Files name operators and their parameters, private ones too. So those may gain parameters that have
// defaults, but must never be renamed or removed.
TEST(Format, EveryOperatorThatAFileMayNameStillExists) {
  std::set<std::string> promised, served;
  std::ifstream list(sample_path("operators.txt"));
  for (std::string line; std::getline(list, line);) promised.insert(line);
  for (const auto& [name, op] : all_operators()) {
    for (const Overload& overload : op.overloads) {
      if (!overload.define || why_not_exportable(op)) continue;
      size_t count = overload.schema.parameters.size();
      const std::string line = line_for(name, overload.schema, count);
      EXPECT_TRUE(promised.contains(line)) << "add to operators.txt: " << line;
      do {
        served.insert(line_for(name, overload.schema, count));
      } while (count > 0 && !overload.schema.parameters[--count].default_text.empty());
    }
  }
  for (const std::string& line : promised) EXPECT_TRUE(served.contains(line)) << "files may call: " << line;
}

}  // namespace
}  // namespace rushlight::io
