// Follows a routine that has no description, such as any of cuDNN's, by what it asks of the driver.
//
// It is taken to write the allocations that the arguments of its kernels point into, the targets of its copies and
// fills, and what the tables that it uploads point into. It waits only if it asks the driver to. Whatever else it does
// with the driver may have written any memory, and waited for any work.
#pragma once

#include <cstddef>
#include <cstdint>

#include "api/function.h"
#include "check/operands/call.h"

namespace cuvet::check {
class Checker;
struct UncheckedLaunch;
}  // namespace cuvet::check

namespace cuvet::intercept {

// What the kernels of a routine may write.
enum class Reach : uint8_t {
  kDescribed,  // no routine without a description is under way
  kArguments,
  kAnything,  // it may be given a table of pointers in device memory
};

// Each lasts until the thread's outermost entry point returns.
void follow_routine(Reach reach);
Reach routine_reach();

// An Entry calls these, while a routine is followed.
void begin_driver_call(const api::Function* function);
void end_driver_call(bool is_outermost);

// An entry point of the driver calls this before it forwards a copy or a fill, whoever has made it.
struct LinearTransfer {
  check::Address to = 0;
  const void* from_host = nullptr;
  size_t size_bytes = 0;  // of `from_host`
};
void note_transfer(const LinearTransfer& transfer, check::Stream stream, bool is_asynchronous);

// For a kernel that a routine with Reach::kArguments launches outside a capture.
void record_given_memory(check::Checker& checker, const check::UncheckedLaunch& launch, check::Stream stream);

// All earlier work counts as finished, and all memory that exists as written.
void record_unknown_work(check::Checker& checker, const api::Function* function);

}  // namespace cuvet::intercept
