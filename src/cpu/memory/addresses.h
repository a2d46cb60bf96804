// Checks one thread's address, and finds its data. This is the slow and complete form of what compiled code tests
// inline.
#pragma once

#include <optional>

#include "cpu/state/block.h"

namespace cuvet::cpu {

struct Request {
  uint32_t operation = 0, site = ptx::kNone;
  ptx::Space space = ptx::Space::kGeneric;
  analysis::Root root;
  uint64_t root_value = 0;  // of a root in a register
  uint64_t address = 0, size_bytes = 0, alignment_bytes = 1;
  bool only_asks = false;  // a bad access is not reported
};

// The object that an address lies in, in the request's own terms. In local memory, address + offset is an offset in
// the thread's stack.
struct ResolvedAddress {
  Bounds bounds;
  ptx::Space space = ptx::Space::kGlobal;
  bool is_restricted = false;  // some accesses within the bounds are denied, so these hold for this one only
};

// The block of the cluster whose shared memory is meant, unless the address is a plain one of its own.
std::optional<uint64_t> remote_rank(const BlockState& block, const Request& request);

// Reports a bad access and returns nothing.
std::optional<ResolvedAddress> resolve(WarpState& warp, unsigned lane, const Request& request);

// Copy between the address and a buffer.
void read_resolved(const WarpState& warp, unsigned lane, const ResolvedAddress& resolved, uint64_t address, void* to,
                   size_t bytes);
void write_resolved(const WarpState& warp, unsigned lane, const ResolvedAddress& resolved, uint64_t address,
                    const void* from, size_t bytes);

}  // namespace cuvet::cpu
