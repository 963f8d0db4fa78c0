// All that we declare of NCCL, whose names RCCL shares. tests/gpu/vendor_headers.cpp checks every row.
#pragma once

#include "backends/gpu/drivers/vendor_api.h"

namespace rushlight::distributed::nccl {

struct UniqueId {
  char bytes[128];
};

// clang-format off
#define RUSHLIGHT_NCCL_FUNCTIONS(ROW) \
  ROW(version, ncclGetVersion, int(int*)) \
  ROW(error_text, ncclGetErrorString, const char*(int)) \
  ROW(unique_id, ncclGetUniqueId, int(rushlight::distributed::nccl::UniqueId*)) \
  ROW(join, ncclCommInitRank, int(void**, int, rushlight::distributed::nccl::UniqueId, int)) \
  ROW(abort, ncclCommAbort, int(void*)) \
  ROW(all_reduce, ncclAllReduce, int(const void*, void*, size_t, int, int, void*, void*)) \
  ROW(reduce, ncclReduce, int(const void*, void*, size_t, int, int, int, void*, void*)) \
  ROW(reduce_scatter, ncclReduceScatter, int(const void*, void*, size_t, int, int, void*, void*)) \
  ROW(broadcast, ncclBroadcast, int(const void*, void*, size_t, int, int, void*, void*)) \
  ROW(all_gather, ncclAllGather, int(const void*, void*, size_t, int, void*, void*)) \
  ROW(send, ncclSend, int(const void*, size_t, int, int, void*, void*)) \
  ROW(receive, ncclRecv, int(void*, size_t, int, int, void*, void*)) \
  ROW(begin_batch, ncclGroupStart, int()) \
  ROW(end_batch, ncclGroupEnd, int())

#define RUSHLIGHT_NCCL_CONSTANTS(ROW) \
  ROW(kSum, ncclSum, 0) ROW(kProduct, ncclProd, 1) ROW(kMax, ncclMax, 2) ROW(kMin, ncclMin, 3) \
  ROW(kAverage, ncclAvg, 4) ROW(kInt8, ncclInt8, 0) ROW(kUInt8, ncclUint8, 1) ROW(kInt32, ncclInt32, 2) \
  ROW(kInt64, ncclInt64, 4) ROW(kFloat16, ncclFloat16, 6) ROW(kFloat32, ncclFloat32, 7) \
  ROW(kFloat64, ncclFloat64, 8) ROW(kBFloat16, ncclBfloat16, 9)
// clang-format on

#define RUSHLIGHT_NCCL_CONSTANT(ours, theirs, value) inline constexpr int ours = value;
RUSHLIGHT_NCCL_CONSTANTS(RUSHLIGHT_NCCL_CONSTANT)
#undef RUSHLIGHT_NCCL_CONSTANT

using gpu::vendor::Pointer;

struct Functions {
  RUSHLIGHT_NCCL_FUNCTIONS(RUSHLIGHT_OWN_MEMBER)
};

}  // namespace rushlight::distributed::nccl
