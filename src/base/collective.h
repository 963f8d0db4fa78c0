// What one call among processes asks for.
#pragma once

#include <string>
#include <vector>

#include "rushlight/dtype.h"

namespace rushlight {

struct Collective {
  enum class Kind : uint8_t {
    AllReduce,
    Reduce,
    ReduceScatter,
    Broadcast,
    Scatter,
    Gather,
    AllGather,
    AllToAll,
    Barrier,
    Send,
    Receive
  };
  static constexpr std::string_view kKindNames[] = {
      "all_reduce", "reduce",     "reduce_scatter", "broadcast", "scatter", "gather",
      "all_gather", "all_to_all", "barrier",        "send",      "recv"};

  enum class Reduction : uint8_t { Sum, Average, Product, Min, Max, And, Or, Xor };
  static constexpr std::string_view kReductionNames[] = {"sum", "avg",  "product", "min",
                                                         "max", "band", "bor",     "bxor"};
  static constexpr int64_t kAnyRank = -1;

  bool reduces() const { return kind <= Kind::ReduceScatter; }
  bool is_pairwise() const { return kind >= Kind::Send; }

  Kind kind = Kind::Barrier;
  DType dtype = DType::UInt8;
  Reduction reduction = Reduction::Sum;
  int64_t root = 0;                      // Or the other of a pair. It counts within the group.
  int64_t tag = 0;                       // Calls match only if these do.
  int64_t count = 0;                     // The elements that a rank gives; for a scatter, that the root does.
  std::vector<int64_t> sends, receives;  // Of an all-to-all: the elements for each rank.
};

}  // namespace rushlight
