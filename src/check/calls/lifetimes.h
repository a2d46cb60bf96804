// The path of allocations and frees through the checker.
#pragma once

#include <absl/functional/function_ref.h>

#include <optional>

#include "check/calls/checker.h"

namespace cuvet::check {

// Follows every allocation. A stray pointer is put down to the nearer allocation, so each has half of this on either
// side.
inline constexpr size_t kRedZoneBytes = 1024;

struct AllocationRequest {
  const char* name = "";
  Api api = Api::kRuntime;
  Memory memory = Memory::kDevice;
  void* result = nullptr;  // the program's variable, which receives the address
  const char* result_name = "devPtr";
  size_t size_bytes = 0;
  // Of a pitched allocation, whose size is its width times its rows; `pitch` is the program's variable.
  size_t width_bytes = 0;
  size_t rows = 0;
  size_t* pitch = nullptr;
  std::optional<Stream> stream;       // of a stream-ordered allocation
  const void* memory_pool = nullptr;  // that it names
  bool may_run_out = false;           // a lack of memory is an answer that the caller acts on
};

// `forward` makes the real call, for `extra` more bytes or rows than were asked for.
int allocate(Checker& checker, const AllocationRequest& request, absl::FunctionRef<int(size_t extra)> forward);

// Adds memory that was made in another way, and has no red zone: registered, mapped, or a graph's.
void adopt(Checker& checker, const char* name, Api api, Memory memory, Address base, size_t size_bytes,
           const void* holder = nullptr, bool graph_owned = false);
// Adds a __device__ or __constant__ variable, unless it is known. `shadow` is the host variable that stands for it.
void adopt_symbol(Checker& checker, Address base, size_t size_bytes, const void* shadow);
// Forgets registered or mapped memory that starts in the range.
void disown(Checker& checker, Address base, size_t size_bytes = 1);

struct FreeRequest {
  const char* name = "";
  Api api = Api::kRuntime;
  Address address = 0;
  bool takes_pinned = false;     // cudaFreeHost, not cudaFree
  std::optional<Stream> stream;  // of a stream-ordered free
};

// `forward` makes the real call, which is put off while the allocation is in quarantine.
int deallocate(Checker& checker, const FreeRequest& request, absl::FunctionRef<int()> forward);

// Reports that the call cannot free this allocation, and returns the status to refuse it with.
int refuse_wrong_free(Checker& checker, const FreeRequest& request, const AllocationRef& allocation);

// Judges and records the free of a part that holds the address. Returns false if it is a mistake.
bool deallocate_part(Checker& checker, const FreeRequest& request, const AllocationRef& part);
// Records a free without judging it. Returns false if the allocation was freed already.
bool record_free(Checker& checker, const FreeRequest& request, const AllocationRef& allocation);

// Ends the life of what belongs to a device that is about to be reset, or to a context that is about to be destroyed.
void end_device(Checker& checker, const char* name, int device);
void end_context(Checker& checker, const char* name, void* context);
// The same for the allocations of a device that the back end no longer knows, whichever context they were in.
void end_unknown_allocations(Checker& checker, const char* name, int device);

// Like Allocations::find, but without a released allocation whose address has gone to someone else.
AllocationRef find_current_allocation(const State& state, BackEnd& back_end, Address address);

// A program that `gave_up` on an error has had no chance to clean up.
void report_leaks(const State& state, bool gave_up);

}  // namespace cuvet::check
