// Gives allocations their red zones, and judges frees.
#include "check/calls/lifetimes.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstring>

#include "api/function.h"
#include "check/calls/rules.h"
#include "check/calls/statuses.h"
#include "check/explain/describe.h"
#include "check/explain/operand_wording.h"
#include "check/order/order.h"
#include "host/mapping.h"
#include "host/python/tensors.h"
#include "report/exemptions.h"

namespace cuvet::check {
namespace {

// No machine has this much, so a larger size is a mistake in arithmetic and not a shortage.
constexpr size_t kAbsurdBytes = size_t{1} << 56;

Address stored_address(const AllocationRequest& request) {
  Address address = 0;
  if (request.result) std::memcpy(&address, request.result, sizeof address);
  return address;
}

Call describe_allocation(const AllocationRequest& request) {
  Call call{.name = request.name, .api = request.api, .may_fail = true};
  call.add(output(request.result_name, static_cast<void**>(request.result), Element::kPointer));
  call.add(output("pitch", request.pitch));
  if (request.result == nullptr) {
    call.reject(fmt::format("{} is given a null pointer for `{}`, where it stores the new address", request.name,
                            request.result_name),
                "pass the address of the pointer, `&p`, not its value");
  }
  for (const size_t size : {request.width_bytes, request.rows, request.size_bytes}) {
    if (size < kAbsurdBytes) continue;
    const long long negative = negative_int_in(size);
    const std::string in_fortran = fortran_size_help(size);
    call.reject(fmt::format("{} is asked for {} bytes{}", request.name, size,
                            negative ? fmt::format(", which is {} as a signed number", negative) : ""),
                !in_fortran.empty() ? in_fortran
                : negative
                    ? "the size overflowed `int`, or a count is negative: compute it in size_t, with the cast on "
                      "the first factor"
                    : "no device has that much: the size is uninitialized, or its arithmetic has overflowed");
  }
  return call;
}

// In bytes, or in rows for a pitched allocation.
size_t red_zone_for(const AllocationRequest& request, RedZoneBudget& budget) {
  if (request.size_bytes == 0 || request.size_bytes >= kAbsurdBytes) return 0;
  if (request.pitch) {
    constexpr size_t kLeastPitch = 512;
    return request.width_bytes > kLeastPitch ? 1 : kRedZoneBytes / kLeastPitch;
  }
  if (request.memory == Memory::kDevice)
    return request.stream || budget.can_afford(request.size_bytes, kRedZoneBytes) ? kRedZoneBytes : 0;
  // Whole pages, so that they can be protected with mprotect without touching a neighbour.
  const auto page = static_cast<size_t>(getpagesize());
  return (request.size_bytes + kRedZoneBytes + page - 1) / page * page - request.size_bytes;
}

// A program may count on every byte of such a pool, so it has neither red zones nor a quarantine.
bool has_size_limit(const State& state, const void* memory_pool) {
  return memory_pool && state.pools.find(memory_pool).has_size_limit;
}

std::shared_ptr<Allocation> new_allocation(BackEnd& back_end, const char* name, Api api, Memory memory,
                                           const void* holder) {
  auto allocation = std::make_shared<Allocation>();
  allocation->memory = memory;
  allocation->device = back_end.current_device(api);
  allocation->context = back_end.current_context(api);
  allocation->allocator = name;
  allocation->holder = address_of(holder);
  allocation->origin = {host::Stack::capture(), holder ? host::place_at(address_of(holder)) : host::Place()};
  return allocation;
}

// Allocations of one graph share addresses when their lives do not meet, so an allocation covers all that were there.
void add_to_graph_memory(State& state, std::shared_ptr<Allocation> allocation) {
  Allocations& allocations = state.allocations;
  bool is_first = true;
  allocation->graph_owned = allocation->awaits_launch = allocation->stream_ordered = true;
  Address end = allocation->end();
  for (const Address edge : {allocation->base, end - 1}) {
    const AllocationRef earlier = outermost(allocations.find(edge));
    if (!earlier || !earlier->awaits_launch) continue;
    is_first = false;
    allocation->is_merged |= earlier->is_merged || earlier->base != allocation->base || earlier->end() != end;
    allocation->base = std::min(allocation->base, earlier->base);
    end = std::max(end, earlier->end());
  }
  allocation->size_bytes = end - allocation->base;
  const AllocationRef added = allocations.add(std::move(allocation));
  if (is_first) state.initialization.begin(*added);
}

void record_allocation(Checker& checker, const AllocationRequest& request, size_t extra, bool captured,
                       const void* memory_pool) {
  const std::shared_ptr<Allocation> allocation =
      new_allocation(checker.back_end, request.name, request.api, request.memory, request.result);
  allocation->base = stored_address(request);
  allocation->size_bytes = request.pitch ? *request.pitch * request.rows : request.size_bytes;
  allocation->tensor = host::python::shape_of_new_tensor(allocation->size_bytes);
  allocation->red_zone_bytes = request.pitch ? *request.pitch * extra : extra;
  allocation->width_bytes = request.width_bytes;
  allocation->pitch_bytes = request.pitch ? *request.pitch : 0;
  allocation->stream_ordered = request.stream.has_value();
  allocation->stream = request.stream.value_or(nullptr);
  if (allocation->base == 0 || allocation->size_bytes == 0) return;
  if (captured) return add_to_graph_memory(checker.state, allocation);
  allocation->memory_pool = memory_pool;
  checker.state.devices_with_memory |= uint64_t{1} << (allocation->device & 63);
  checker.state.pools.add(*allocation);
  // A pool may hand out pinned or managed memory.
  if (request.stream && checker.back_end.owner_of(allocation->base) == BackEnd::Owner::kHostAndDevice)
    allocation->memory = Memory::kManaged;
  if (extra == 0) report::count(report::Exemption::kRedZoneLimit);
  checker.state.red_zones.charge(checker.state.allocations.add(allocation));
  checker.state.initialization.begin(*allocation);
  if (request.stream) checker.order->submit_lifetime(request.name, request.api, *request.stream, allocation, false);
}

report::Finding word_host_pointer_freed(const FreeRequest& request, const host::Object& object, bool holds_allocation) {
  report::Finding finding{
      .message = fmt::format("{} is given {}, which is ordinary host memory", request.name, object_words(object)),
      .notes = origin_notes(object)};
  if (object.storage == host::Object::Storage::kHeap) {
    const char* names[] = {"free", "delete", "delete[]"};
    finding.help = object.vector_end ? "the std::vector frees its own memory"
                                     : fmt::format("release it with {}; {} is only for what {} returned",
                                                   names[static_cast<int>(object.allocator)], request.name,
                                                   request.takes_pinned ? "cudaMallocHost or cudaHostAlloc"
                                                                        : "cudaMalloc and its kin");
  } else if (holds_allocation) {
    finding.help = caller_is_fortran()
                       ? "this is the address of the variable, not the pointer that it holds: give the argument the "
                         "VALUE attribute"
                       : "this is the address of the variable, not the pointer that it holds: drop the `&`";
  } else {
    finding.help = "it was not allocated by CUDA and needs no free: remove this call";
  }
  return finding;
}

report::Finding word_bad_free(const FreeRequest& request, const AllocationRef& allocation) {
  const AddressDescription description = describe(allocation, request.address);
  report::Finding finding{.notes = description.notes};
  const char* proper = deallocator_for(*allocation);
  if (!proper) {
    finding.message =
        fmt::format("{} is given {}, which is a variable and not an allocation", request.name, description.subject);
    finding.help = "it lives as long as the program: remove this call";
  } else if (request.address != allocation->base) {
    finding.message = fmt::format("{} is given a pointer {} {}, not its start", request.name, description.position,
                                  description.name.empty() ? "" : description.subject);
    if (description.name.empty()) finding.message.erase(finding.message.rfind(" ,"), 1);
    finding.help =
        fmt::format("only the pointer that {} returned can be freed: keep it, and move a copy", allocation->allocator);
  } else {
    finding.message = fmt::format("{} is given {}, which is {} from {}", request.name, description.subject,
                                  memory_words(*allocation), allocation->allocator);
    finding.help = fmt::format("release it with {}", proper);
  }
  return finding;
}

report::Finding word_double_free(const FreeRequest& request, const AllocationRef& allocation) {
  const AddressDescription description = describe(allocation, request.address);
  const std::string_view first = allocation->deallocator;
  return {.message = fmt::format("{} frees {}, of {}, a second time", request.name, description.subject,
                                 size_words(allocation->size_bytes)),
          .help = api::resets(first)
                      ? fmt::format("{} frees every allocation: free this one before it, or not at all", first)
                      : "free it once, and set the pointer to null afterwards; a class that frees in its destructor "
                        "must not be copied",
          .notes = description.notes};
}

bool is_freed_by(const Allocation& allocation, const FreeRequest& request) {
  if (allocation.symbol_name || allocation.parent || request.address != allocation.base) return false;
  if (request.takes_pinned) return allocation.memory == Memory::kPinned;
  return allocation.memory == Memory::kDevice || allocation.memory == Memory::kManaged;
}

std::optional<Verdict> judge_free_outside_allocations(Checker& checker, const FreeRequest& request) {
  if (checker.back_end.owner_of(request.address) != BackEnd::Owner::kNobody) return std::nullopt;
  const host::Object object = host::find_object(request.address);
  const bool is_wild = object.storage == host::Object::Storage::kUnmapped;
  Verdict verdict{.kind = report::Kind::kInvalidFree, .refuses = true};
  if (checker.state.failed_allocations.explains(request.address, is_wild)) return verdict;
  // Its use as device memory may have been reported.
  verdict.cause = host_buffer_at(request.address);
  // With `&p` for `p`, the allocation that was meant is not also a leak.
  Address held = 0;
  const AllocationRef meant =
      host::peek(request.address, &held, sizeof held) ? checker.state.allocations.find(held) : nullptr;
  if (meant) checker.state.blame.record(*meant, verdict.kind);
  verdict.word = [&request, object, is_wild, holds_allocation = meant != nullptr] {
    if (!is_wild) return word_host_pointer_freed(request, object, holds_allocation);
    return report::Finding{
        .message = fmt::format("{} is given {:#x}, which no allocation holds", request.name, request.address),
        .help = "the pointer was never set: start it as null, which may be freed"};
  };
  return verdict;
}

int refuse_free(Checker& checker, const FreeRequest& request, const Verdict& verdict) {
  raise(verdict);
  checker.state.has_refused_a_call = true;
  if (request.api == Api::kRuntime) checker.back_end.leave_invalid_value_error();
  return kInvalidValueStatus;
}

// To be called while the allocation still has its parts.
void forget_parts(Checker& checker, const Allocation& parent) {
  for (const AllocationRef& part : checker.state.allocations.live_parts(parent)) {
    checker.state.initialization.forget(*part);
    checker.order->forget(*part);
  }
}

void end_allocations(Checker& checker, const char* name, absl::FunctionRef<bool(const Allocation&)> ends) {
  State& state = checker.state;
  state.quarantine.release_all(checker.back_end);
  checker.order->host_waited_for_all();
  const host::Stack stack = host::Stack::capture();
  for (const AllocationRef& allocation : state.allocations.live_allocations()) {
    if (allocation->parent || !ends(*allocation) || allocation->symbol_name) continue;
    forget_parts(checker, *allocation);
    state.permissions.forget({allocation->base, allocation->end()});
    state.initialization.forget(*allocation);
    if (allocation->memory == Memory::kRegistered || allocation->memory == Memory::kMapped) {
      state.allocations.remove(allocation);
    } else if (state.allocations.mark_freed(allocation, name, stack)) {
      state.allocations.mark_released(allocation);
    }
  }
}

}  // namespace

int allocate(Checker& checker, const AllocationRequest& request, absl::FunctionRef<int(size_t)> forward) {
  Call call = describe_allocation(request);
  const Inspection inspection = checker.inspect(call);
  if (inspection.refused) {
    checker.state.failed_allocations.add(std::nullopt, request.size_bytes);
    return inspection.status;
  }
  const bool captured = request.stream && checker.back_end.is_capturing(*request.stream);
  const void* memory_pool = request.memory_pool;
  if (request.stream && !captured && !memory_pool) memory_pool = checker.back_end.current_pool(request.api);
  size_t extra = has_size_limit(checker.state, memory_pool) ? 0 : red_zone_for(request, checker.state.red_zones);
  const bool had_error = checker.back_end.has_pending_error(request.api);
  int status = forward(extra);
  if (status == kOutOfMemoryStatus && !inspection.reported) {
    if (checker.state.quarantine.release_all(checker.back_end)) status = forward(extra);
    if (status == kOutOfMemoryStatus && checker.back_end.yield_shadows()) status = forward(extra);
    if (status == kOutOfMemoryStatus && extra != 0) status = forward(extra = 0);
    if (status == 0 && !had_error) checker.back_end.clear_error(request.api);
  }
  if (status == 0) {
    record_allocation(checker, request, extra, captured, memory_pool);
    if (request.memory == Memory::kDevice && !request.stream) checker.back_end.yield_shadows_if_short();
    return status;
  }
  if (status == kOutOfMemoryStatus && request.may_run_out) return status;
  checker.state.failed_allocations.add(stored_address(request), request.size_bytes);
  if (!inspection.reported)
    report_failure(checker, request.name, request.api, status, fmt::format(" of {}", size_words(request.size_bytes)),
                   {}, fortran_size_help(request.size_bytes));
  return status;
}

void adopt(Checker& checker, const char* name, Api api, Memory memory, Address base, size_t size_bytes,
           const void* holder, bool graph_owned) {
  if (base == 0 || size_bytes == 0) return;
  std::shared_ptr<Allocation> allocation = new_allocation(checker.back_end, name, api, memory, holder);
  allocation->base = base;
  allocation->size_bytes = size_bytes;
  if (memory == Memory::kRegistered) allocation->origin.place = host::find_object(base).place;
  if (graph_owned) return add_to_graph_memory(checker.state, std::move(allocation));
  checker.state.allocations.add(std::move(allocation));
}

void adopt_symbol(Checker& checker, Address base, size_t size_bytes, const void* shadow) {
  const AllocationRef known = outermost(checker.state.allocations.find(base));
  if (size_bytes == 0 || (known && known->live() && known->base == base)) return;
  const std::string name = host::find_object(address_of(shadow)).name();
  auto allocation = std::make_shared<Allocation>();
  allocation->base = base;
  allocation->size_bytes = size_bytes;
  allocation->memory =
      checker.back_end.owner_of(base) == BackEnd::Owner::kHostAndDevice ? Memory::kManaged : Memory::kSymbol;
  allocation->device = checker.back_end.current_device(Api::kRuntime);
  allocation->symbol_name = name.empty() ? "symbol" : strdup(name.c_str());
  checker.state.allocations.add(std::move(allocation));
}

void disown(Checker& checker, Address base, size_t size_bytes) {
  Allocations& allocations = checker.state.allocations;
  for (AllocationRef allocation = allocations.next_above(base - 1); allocation && allocation->base - base < size_bytes;
       allocation = allocations.next_above(allocation->base))
    if (allocation->memory == Memory::kRegistered || allocation->memory == Memory::kMapped) {
      forget_parts(checker, *allocation);
      checker.state.permissions.forget({allocation->base, allocation->end()});
      allocations.remove(allocation);
    }
}

int refuse_wrong_free(Checker& checker, const FreeRequest& request, const AllocationRef& allocation) {
  checker.state.blame.record(*allocation, report::Kind::kInvalidFree);
  return refuse_free(checker, request,
                     {.kind = report::Kind::kInvalidFree, .word = [&] { return word_bad_free(request, allocation); }});
}

int deallocate(Checker& checker, const FreeRequest& request, absl::FunctionRef<int()> forward) {
  report::count_call();
  State& state = checker.state;
  const auto really_free = [&] {
    const int status = forward();
    if (status != 0) report_failure(checker, request.name, request.api, status);
    return status;
  };
  if (request.address == 0) return really_free();
  if (request.stream && !checker.admit_handle(request.name, Handles::Kind::kStream, *request.stream))
    return kInvalidHandleStatus;
  AllocationRef allocation = find_current_allocation(state, checker.back_end, request.address);
  // A segment and its first part have the same base, and CUDA knows only the segment.
  if (const AllocationRef segment = outermost(allocation); segment && segment->base == request.address)
    allocation = segment;
  // CUDA does not wait before it takes back memory from a pool: the program must have.
  if (!request.stream && (!allocation || !allocation->stream_ordered)) checker.order->host_waited_for_all();
  if (!allocation) {
    const std::optional<Verdict> verdict = judge_free_outside_allocations(checker, request);
    return verdict ? refuse_free(checker, request, *verdict) : really_free();
  }
  // A free under capture happens only at a launch.
  if (request.stream && checker.back_end.is_capturing(*request.stream)) {
    state.captured_frees.add(request.address, {allocation->allocated, checker.back_end.capture_id(*request.stream),
                                               request.name, host::Stack::capture()});
    return really_free();
  }
  if (allocation->awaits_launch) return really_free();

  const bool again = !allocation->parent && !allocation->live() && request.address == allocation->base;
  if (!again && !is_freed_by(*allocation, request)) return refuse_wrong_free(checker, request, allocation);
  if (!record_free(checker, request, allocation))
    return refuse_free(checker, request,
                       {.kind = report::Kind::kDoubleFree, .cause = early_free_of(*allocation), .word = [&] {
                          return word_double_free(request, allocation);
                        }});
  // The addresses stay the graph's, for its next launch.
  if (allocation->graph_owned) return really_free();
  if (has_size_limit(state, allocation->memory_pool))
    report::count(report::Exemption::kQuarantineLimit);
  else if (state.quarantine.take(checker.back_end, allocation, request.api, request.stream))
    return 0;
  const int status = really_free();
  state.allocations.mark_released(allocation);
  return status;
}

bool record_free(Checker& checker, const FreeRequest& request, const AllocationRef& allocation) {
  State& state = checker.state;
  forget_parts(checker, *allocation);
  if (!state.allocations.mark_freed(allocation, request.name, host::Stack::capture(), request.stream.value_or(nullptr)))
    return false;
  state.initialization.forget(*allocation);
  state.pools.remove(*allocation);
  state.permissions.forget({allocation->base, allocation->end()});
  if (!allocation->parent) state.filled_gaps.remove({allocation->base, allocation->end()});
  if (request.stream)
    checker.order->submit_lifetime(request.name, request.api, *request.stream, allocation, true);
  else if (allocation->stream_ordered && !allocation->parent)
    checker.order->free_at_once(request.name, allocation);
  else
    checker.order->forget(*allocation);
  return true;
}

bool deallocate_part(Checker& checker, const FreeRequest& request, const AllocationRef& part) {
  if (part->base != request.address) {
    checker.state.blame.record(*part, report::Kind::kInvalidFree);
    raise({.kind = report::Kind::kInvalidFree, .word = [&] { return word_bad_free(request, part); }});
    return false;
  }
  if (record_free(checker, request, part)) return true;
  raise({.kind = report::Kind::kDoubleFree, .word = [&] { return word_double_free(request, part); }});
  return false;
}

void end_device(Checker& checker, const char* name, int device) {
  // Stream-ordered allocations belong to their pool, and outlive a reset.
  end_allocations(checker, name, [&](const Allocation& allocation) {
    return allocation.device == device && !allocation.stream_ordered && allocation.context == nullptr;
  });
  checker.state.arrays.end_all(name, device);
  checker.state.textures.remove_all(device);
  checker.state.handles.destroy_all(
      name, [&](const Handles::Record& handle) { return handle.device == device && !handle.context; });
  if (device < 0 || device >= static_cast<int>(checker.state.peers.size())) return;
  checker.state.peers[device] = 0;
}

void end_context(Checker& checker, const char* name, void* context) {
  end_allocations(checker, name, [&](const Allocation& allocation) {
    return context && allocation.context == context && !allocation.stream_ordered;
  });
  checker.state.handles.destroy_all(
      name, [&](const Handles::Record& handle) { return context && handle.context == context; });
}

void end_unknown_allocations(Checker& checker, const char* name, int device) {
  end_allocations(checker, name, [&](const Allocation& allocation) {
    return allocation.device == device && allocation.context &&
           checker.back_end.owner_of(allocation.base) == BackEnd::Owner::kNobody;
  });
}

AllocationRef find_current_allocation(const State& state, BackEnd& back_end, Address address) {
  AllocationRef allocation = state.allocations.find(address);
  if (!allocation || !allocation->released) return allocation;
  // A pool keeps what is freed to it, so there the back end's answer proves nothing.
  if (allocation->stream_ordered && state.unseen_code == nullptr) return allocation;
  if (allocation->memory == Memory::kMapped && state.reservations.is_followed(address)) return allocation;
  const bool reused =
      back_end.owner_of(address) != BackEnd::Owner::kNobody ||
      (allocation->memory != Memory::kManaged && host::accessible_bytes(address, 1, host::Permission::kRead) != 0);
  return reused || (allocation->memory == Memory::kManaged && host::find_object(address).has_bound()) ? nullptr
                                                                                                      : allocation;
}

}  // namespace cuvet::check
