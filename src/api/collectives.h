// NCCL's operations and data types, for both the checker and the CPU device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>

namespace cuvet::api {

enum class Collective : uint8_t {
  kAllReduce,
  kReduce,
  kReduceScatter,
  kBroadcast,
  kAllGather,
  kAllToAll,
  kGather,
  kScatter,
  kSend,
  kRecv,
};

// Which ranks use a buffer, and for how many times the call's count of elements.
struct CollectiveBuffer {
  enum class Ranks : uint8_t { kNone, kRoot, kAll } ranks = Ranks::kNone;
  bool has_part_per_rank = false;

  constexpr size_t parts(bool is_root, int rank_count) const {
    if (ranks == Ranks::kNone || (ranks == Ranks::kRoot && !is_root)) return 0;
    return has_part_per_rank ? rank_count : 1;
  }
};

struct CollectiveInfo {
  const char* name;
  CollectiveBuffer send, receive;
  bool reduces = false;
};

constexpr CollectiveInfo info(Collective collective) {
  using enum CollectiveBuffer::Ranks;
  constexpr CollectiveInfo kInfos[] = {
      {"ncclAllReduce", {kAll}, {kAll}, true},
      {"ncclReduce", {kAll}, {kRoot}, true},
      {"ncclReduceScatter", {kAll, true}, {kAll}, true},
      {"ncclBroadcast", {kRoot}, {kAll}},
      {"ncclAllGather", {kAll}, {kAll, true}},
      {"ncclAlltoAll", {kAll, true}, {kAll, true}},
      {"ncclGather", {kAll}, {kRoot, true}},
      {"ncclScatter", {kRoot, true}, {kAll}},
      {"ncclSend", {kAll}, {}},
      {"ncclRecv", {}, {kAll}},
  };
  return kInfos[static_cast<int>(collective)];
}

// One call's arguments.
struct CollectiveCall {
  Collective collective;
  const void* send;
  void* receive;
  size_t count;
  int type;           // an ncclDataType_t
  int root = 0;       // or the peer
  int reduction = 0;  // an ncclRedOp_t
};

struct NcclType {
  const char* name = "";
  size_t size_bytes = 0;  // 0 for a type that is not known
};

constexpr NcclType nccl_type(int type) {
  constexpr NcclType kTypes[] = {{"ncclInt8", 1},   {"ncclUint8", 1},    {"ncclInt32", 4},      {"ncclUint32", 4},
                                 {"ncclInt64", 8},  {"ncclUint64", 8},   {"ncclHalf", 2},       {"ncclFloat", 4},
                                 {"ncclDouble", 8}, {"ncclBfloat16", 2}, {"ncclFloat8e4m3", 1}, {"ncclFloat8e5m2", 1}};
  return type >= 0 && type < std::ssize(kTypes) ? kTypes[type] : NcclType{};
}

}  // namespace cuvet::api

// X(name, parameters but the last two, their names, the members of its CollectiveCall...)
#define CUVET_NCCL_COLLECTIVES(X)                                                                                      \
  X(ncclAllReduce, (const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t op),                    \
    (from, to, count, type, op), kAllReduce, from, to, count, type, 0, op)                                             \
  X(ncclReduce, (const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t op, int root),             \
    (from, to, count, type, op, root), kReduce, from, to, count, type, root, op)                                       \
  X(ncclReduceScatter, (const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t op),                \
    (from, to, count, type, op), kReduceScatter, from, to, count, type, 0, op)                                         \
  X(ncclBroadcast, (const void* from, void* to, size_t count, ncclDataType_t type, int root),                          \
    (from, to, count, type, root), kBroadcast, from, to, count, type, root)                                            \
  X(ncclBcast, (void* both, size_t count, ncclDataType_t type, int root), (both, count, type, root), kBroadcast, both, \
    both, count, type, root)                                                                                           \
  X(ncclAllGather, (const void* from, void* to, size_t count, ncclDataType_t type), (from, to, count, type),           \
    kAllGather, from, to, count, type)                                                                                 \
  X(ncclAlltoAll, (const void* from, void* to, size_t count, ncclDataType_t type), (from, to, count, type), kAllToAll, \
    from, to, count, type)                                                                                             \
  X(ncclGather, (const void* from, void* to, size_t count, ncclDataType_t type, int root),                             \
    (from, to, count, type, root), kGather, from, to, count, type, root)                                               \
  X(ncclScatter, (const void* from, void* to, size_t count, ncclDataType_t type, int root),                            \
    (from, to, count, type, root), kScatter, from, to, count, type, root)                                              \
  X(ncclSend, (const void* from, size_t count, ncclDataType_t type, int peer), (from, count, type, peer), kSend, from, \
    nullptr, count, type, peer)                                                                                        \
  X(ncclRecv, (void* to, size_t count, ncclDataType_t type, int peer), (to, count, type, peer), kRecv, nullptr, to,    \
    count, type, peer)
