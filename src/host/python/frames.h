// The Python frames of the calling thread.
//
// They are read from the interpreter's own structures, without the GIL and without making an object. That is safe
// because a thread's frames stand still while it is in native code, and keep their code objects alive.
#pragma once

#include <string>

#include "report/finding.h"

namespace cuvet::host::python {

// One instruction of a code object.
struct Instruction {
  report::SourceLocation location;   // its column is where the expression starts; 0 in Python 3.10
  int end_line = 0, end_column = 0;  // just past the expression; 0 if that is unknown
  bool is_cuvets = false;
};

// Calls are interned and never freed, so equal stacks are equal pointers.
struct Call {
  const Instruction* instruction;
  const Call* caller;
};

// With the GIL, and some Python code running. Frames are read from then on if they agree with what the C API says.
// `own_folder` holds cuvet's Python package.
void start_reading_frames(std::string own_folder);
bool reads_frames();

// The innermost call, or null. On a thread of PyTorch's autograd engine, the calls go on with those of the thread that
// waits for the backward pass. `is_in_fault` makes it test every address that it reads.
const Call* current_call(bool is_in_fault = false);

// While it lives, this thread waits for a backward pass.
class BackwardPass {
 public:
  BackwardPass();
  ~BackwardPass();
  BackwardPass(const BackwardPass&) = delete;
  BackwardPass& operator=(const BackwardPass&) = delete;

 private:
  const Call* call_;
};

}  // namespace cuvet::host::python
