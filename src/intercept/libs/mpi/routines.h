// What MPI's routines do with their buffers. Parameters are given by their places.
#pragma once

#include <array>
#include <cstdint>

#include "intercept/libs/mpi/library.h"

namespace cuvet::intercept::mpi {

using Words = std::array<Word, 13>;
inline constexpr int kAbsent = -1;

struct Buffer {
  // Which ranks read or write it.
  enum class Use : uint8_t { kNone, kRead, kWrite, kAllButFirstWrite, kRootReads, kRootWrites, kBroadcast };
  enum class Extent : uint8_t {
    kCount,
    kCountPerRank,
    kDisplaced,  // `count` is an array with one for each rank, and the next parameter has their places
    kSumOfCounts,
    kOwnCount,  // the rank's entry in such an array
    kUnknown,   // it is not followed
  };

  Use use = Use::kNone;
  int pointer = 0, count = kAbsent, type = kAbsent;
  Extent extent = Extent::kCount;
  int peer = kAbsent;  // that may be MPI_PROC_NULL
};

struct Routine {
  std::array<Buffer, 2> buffers;
  int communicator = kAbsent;  // a root is the parameter before it, and a request the one after it
  bool reduces = false;
};

enum class Completion : uint8_t { kOnReturn, kByRequest, kByPersistentRequest };

}  // namespace cuvet::intercept::mpi
