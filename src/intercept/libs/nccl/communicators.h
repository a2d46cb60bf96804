// NCCL's communicators, and the group in which a thread collects its calls.
#pragma once

#include <nccl.h>

#include <vector>

#include "check/calls/checker.h"
#include "intercept/libs/objects.h"

namespace cuvet::intercept::nccl {

struct NoFacts {};
Objects<NoFacts>& communicators();

// A communicator that does not block has taken the call, and is still at work on it.
inline bool is_accepted(int status) { return status == ncclSuccess || status == ncclInProgress; }

struct Operation {
  check::Call call;
  ncclComm_t communicator = nullptr;
  int device = 0;
  host::Stack stack;
};

struct Group {
  // A communicator that the end of the group will store in the program's variable.
  struct Promised {
    const char* call;
    ncclComm_t* variable;
    host::Stack stack;
  };

  int depth = 0;
  bool has_finding = false;  // which explains a failure of the group
  std::vector<Operation> operations;
  std::vector<Promised> promised;
};

Group& this_group();

// NCCL has made the communicator, or will have when the group ends.
void record_communicator(const char* call, ncclComm_t* variable);

}  // namespace cuvet::intercept::nccl
