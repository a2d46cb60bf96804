// Says what an address is: which allocation holds or neighbours it, and where that was made and freed.
//
// Host faults, operands and kernel accesses all use this, so they word things alike. It is slow: for reports only.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "check/state/allocation.h"
#include "report/finding.h"

namespace cuvet::check {

struct State;

struct AddressDescription {
  enum class Relation : uint8_t { kNowhere, kInside, kPastEnd, kBeforeStart };
  Relation relation = Relation::kNowhere;
  AllocationRef allocation;                           // null for kNowhere
  int64_t offset = 0;                                 // from the allocation's base
  bool freed = false;                                 // as of the sequence number asked for
  std::string name;                                   // "dev_a"; empty if no variable is known
  const host::python::TensorShape* tensor = nullptr;  // that a Python program keeps in it
  std::string subject;                                // "`dev_a`", or "a device allocation"
  // "at offset 8 of the 12-byte allocation", "4 bytes past the end of the 12-byte allocation"
  std::string position;
  std::vector<report::Note> notes;  // where it was freed, if it was, and allocated
};

// An address in a red zone is put down to the nearer allocation.
AddressDescription describe(const State& state, Address address, Sequence as_of = kNow);
// The same for an address that is known to come from `allocation`, however far from it.
AddressDescription describe(const AllocationRef& allocation, Address address, Sequence as_of = kNow);

// "device memory", "managed memory", "pinned host memory", ...
const char* memory_words(const Allocation& allocation);
// "cudaFree", "cudaFreeHost", "cuMemFree", ...; null for a variable.
const char* deallocator_for(const Allocation& allocation);
// "1 byte", "320 bytes", "1073741824 bytes (1 GiB)"
std::string size_words(size_t size_bytes);

}  // namespace cuvet::check
