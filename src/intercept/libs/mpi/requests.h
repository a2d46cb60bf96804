// MPI's transfers of device memory, from the call that starts one to the call that completes it.
//
// MPI knows nothing of streams. A transfer comes after what the host has waited for, and only its completion puts it
// before later work.
#pragma once

#include "check/calls/checker.h"
#include "check/order/work.h"
#include "intercept/libs/mpi/library.h"

namespace cuvet::intercept::mpi {

struct Transfer {
  check::Call call;
  Word communicator = 0;
  bool is_persistent = false;
  check::WorkRef work;  // while it is under way, if order is checked
};

// Judges the transfer. If that refuses it, the communicator's error handler is called, which by default ends all
// ranks, since they would wait for this one for ever; the result is then false.
bool start_transfer(check::Checker& checker, Transfer& transfer);
void finish_transfer(check::Checker& checker, Transfer& transfer);

// Only requests with device memory are recorded.
void record_request(Word handle, Transfer transfer);
bool has_requests();
bool start_request(Word handle);
void complete_request(Word handle, bool frees = false);

}  // namespace cuvet::intercept::mpi
