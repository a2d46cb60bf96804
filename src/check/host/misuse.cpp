#include "check/host/misuse.h"

#include <fmt/core.h>

#include <algorithm>
#include <string>
#include <string_view>

#include "check/explain/describe.h"
#include "check/explain/operand_wording.h"
#include "check/explain/typed_alternative.h"
#include "host/mapping.h"
#include "host/object.h"
#include "host/process.h"
#include "host/stack.h"
#include "report/settings.h"
#include "report/writer.h"

namespace cuvet::check {
namespace {

// The function of a library that the user's innermost frame called, without glibc's decorations.
std::string library_callee(const report::Finding& finding) {
  const auto user = std::ranges::find(finding.stack, finding.location);
  if (user == finding.stack.begin() || user == finding.stack.end()) return {};
  std::string name = user[-1].function;
  if (name.starts_with("__") && name.ends_with("_chk")) name = name.substr(2, name.size() - 6);
  if (name.starts_with("_IO_")) name.erase(0, 4);
  return name.starts_with('_') ? "" : name.substr(0, name.find('<'));
}

// Without optimisation the function has its namespace, and inlined it has at least its file.
bool is_call_of_thrust(const report::Finding& finding) {
  const auto user = std::ranges::find(finding.stack, finding.location);
  if (user == finding.stack.begin() || user == finding.stack.end()) return false;
  return user[-1].function.starts_with("thrust::") || user[-1].file.find("/thrust/") != std::string::npos;
}

// "`dev_a`", by the name that it was allocated under or else by the one at hand.
std::string subject_of(const AddressDescription& description, const host::Place& holder) {
  return description.name.empty() && holder ? fmt::format("`{}`", holder.name()) : description.subject;
}

void add_caller_note(const host::Stack& stack, report::Finding& finding) {
  const report::Stack frames = stack.user_frames();
  // gfortran's own `main` calls the program unit.
  const bool is_fortran_main = frames.size() == 2 && frames[1].function == "main" && frames[1].column == 0;
  if (frames.size() > 1 && frames[1].has_line() && !is_fortran_main)
    finding.notes.push_back({fmt::format("`{}` was called here", frames[0].function), frames[1]});
}

std::string device_access_help(const HostAccess& access, const Allocation& allocation, const std::string& subject) {
  if (access.function && std::string_view(access.function).starts_with("MPI_"))
    return fmt::format("this MPI is not CUDA-aware: go through a host buffer with cudaMemcpy, or {}",
                       report::settings().device == report::Device::kCpu
                           ? "pass --cuda-aware-mpi if the one that the program is meant for is"
                           : "use an MPI that was built with CUDA");
  if (allocation.memory == Memory::kSymbol)
    return fmt::format("use {}, or declare the variable __managed__",
                       access.writes ? "cudaMemcpyToSymbol" : "cudaMemcpyFromSymbol");
  return fmt::format("{} with cudaMemcpy, or allocate {} with cudaMallocManaged",
                     access.writes ? "set the value on the host and copy it over" : "copy the data to the host first",
                     subject.starts_with('`') ? subject : "it");
}

report::Finding word_host_access(const HostAccess& access, const AddressDescription& description,
                                 const host::Stack& stack) {
  const Allocation& allocation = *description.allocation;
  const host::Place holder = host::find_nearest_holder(allocation.base, allocation.end());
  const std::string subject = subject_of(description, holder);
  const char* verb = access.writes ? "writes" : "reads";
  report::Finding finding{.kind = allocation.host_accessible() ? report::Kind::kUseAfterFree
                                                               : report::Kind::kHostAccessToDeviceMemory};
  stack.locate(finding);
  const std::string callee = access.function ? access.function : library_callee(finding);
  const std::string actor = callee.empty() ? "host code" : fmt::format("`{}`", callee);
  finding.message = fmt::format("{} {} {} {}", actor, verb, access.writes ? "to" : "from", subject);
  if (allocation.host_accessible())
    finding.message += fmt::format(", which is {} that has been freed", memory_words(allocation));
  else if (subject.starts_with('`'))
    finding.message += ", which is device memory";
  finding.label = fmt::format("{} {}", verb, description.position);
  finding.help = allocation.host_accessible() ? "free it only after its last use"
                                              : device_access_help(access, allocation, subject);
  if (!allocation.host_accessible() && is_call_of_thrust(finding))
    finding.help =
        "Thrust takes a plain pointer for host memory: wrap it in thrust::device_pointer_cast, or pass "
        "thrust::device first if every range is on the device";
  else if (allocation.memory == Memory::kDevice && !access.function && !caller_is_fortran())
    offer(finding, "with cuvet::DeviceArray of <cuvet/arrays.h> this does not compile");
  add_caller_note(stack, finding);
  if (holder && !description.name.empty() && holder.name() != description.name && !holder.indirect)
    finding.notes.push_back({fmt::format("`{}` points into `{}`", holder.name(), description.name)});
  finding.notes.insert(finding.notes.end(), description.notes.begin(), description.notes.end());
  return finding;
}

report::Finding word_host_free(const AddressDescription& description, const char* how, const host::Stack& stack) {
  const Allocation& allocation = *description.allocation;
  const std::string subject = subject_of(description, host::find_holder(allocation.base, allocation.end()));
  report::Finding finding{.kind = report::Kind::kInvalidFree};
  stack.locate(finding);
  finding.message =
      fmt::format("`{}` is given {}{} from {}", how, subject.starts_with('`') ? subject + ", which is " : "",
                  memory_words(allocation), allocation.allocator);
  finding.label = fmt::format("{} of {}", size_words(allocation.size_bytes), memory_words(allocation));
  const char* deallocator = deallocator_for(allocation);
  if (description.freed || !deallocator)
    finding.help = fmt::format("remove this `{}`", how);
  else if (std::string_view(how) == "realloc")
    finding.help = fmt::format("allocate anew with {}, copy the data, and release the old one with {}",
                               allocation.allocator, deallocator);
  else
    finding.help = fmt::format("release it with {}", deallocator);
  finding.notes.insert(finding.notes.end(), description.notes.begin(), description.notes.end());
  return finding;
}

// The allocator has not given out `address`, or not in cuvet's sight. These tests are quick, and prove the former.
bool is_no_heap_allocation(Address address) {
  if (const auto allocation = host::find_heap_allocation(address)) return allocation->begin != address;
  const auto here = address_of(__builtin_frame_address(0));
  return (address > here && host::thread_stack().holds(here) && host::thread_stack().holds(address)) ||
         host::is_in_program_image(address);
}

report::Finding word_free_of_variable(Address address, const char* how, const host::Stack& stack) {
  const host::Object object = host::find_object(address);
  const std::string subject = object.place ? fmt::format("`{}`", object.name()) : "memory";
  report::Finding finding{.kind = report::Kind::kInvalidFree, .notes = origin_notes(object)};
  if (object.storage == host::Object::Storage::kHeap) {
    finding.message = fmt::format("`{}` is given a pointer {} into a heap allocation of {}", how,
                                  size_words(address - object.begin), size_words(object.size_bytes()));
    finding.help =
        "release it once, by the pointer that its allocation returned, and with the function that matches it";
  } else {
    finding.message = fmt::format("`{}` is given {}, which is {} and not from the heap", how, subject,
                                  host::is_in_program_image(address) ? "static" : "on the stack");
    finding.help = fmt::format("remove this `{}`: the memory goes away by itself", how);
  }
  stack.locate(finding);
  return finding;
}

}  // namespace

bool judge_host_access(State& state, const HostAccess& access) {
  const AddressDescription description = describe(state, access.address);
  const AllocationRef& allocation = description.allocation;
  if (!allocation || allocation->memory == Memory::kRegistered || (allocation->host_accessible() && !description.freed))
    return false;
  // Beside an allocation, or where one was, there may be memory of the host's.
  const bool inside = description.relation == AddressDescription::Relation::kInside && !allocation->released;
  if (char byte = 0; !inside && host::peek(access.address, &byte, 1)) return false;
  const host::Stack stack = host::Stack::capture();
  const report::Site site = report::site(report::Kind::kHostAccessToDeviceMemory, stack.id());
  // A library that has been handed the allocation may well fault on it next.
  if (!access.function && state.blame.explains(*allocation, report::Kind::kHostAccessToDeviceMemory) &&
      stack.frames().front() != stack.location())
    return true;
  if (access.function) state.blame.record(*allocation, report::Kind::kHostAccessToDeviceMemory);
  if (!report::repeat(site)) report::add(site, word_host_access(access, description, stack));
  return true;
}

bool judge_host_free(State& state, Address address, const char* how) {
  const AllocationRef allocation = state.allocations.may_hold(address) ? state.allocations.find(address) : nullptr;
  const bool is_cudas =
      allocation && allocation->holds(address) && !allocation->released && allocation->memory != Memory::kRegistered;
  if (is_cudas) state.blame.record(*allocation, report::Kind::kInvalidFree);  // so it is not also a leak
  if (!is_cudas && !is_no_heap_allocation(address)) return false;
  const host::Stack stack = host::Stack::capture();
  const report::Site site = report::site(report::Kind::kInvalidFree, stack.id());
  if (!report::repeat(site))
    report::add(site, is_cudas ? word_host_free(describe(allocation, address), how, stack)
                               : word_free_of_variable(address, how, stack));
  return true;
}

}  // namespace cuvet::check
