// Call stacks that are cheap to take and to keep.
//
// Taking one walks the frames with cached unwind rules and interns the addresses, so a Stack is one word and equal
// stacks are equal words. Files, lines and names are looked up only when a report needs them. In a Python program the
// native frames end where the interpreter begins, and the Python frames follow.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "report/finding.h"
#include "report/owners.h"

namespace cuvet::host {

namespace python {
struct Call;
struct TensorShape;
}  // namespace python

class Stack {
 public:
  Stack() = default;

  // The calling thread's stack, without the frames of cuvet's own libraries.
  static Stack capture();
  // `addresses` lie inside the instructions meant, innermost first.
  static Stack of(std::span<const uintptr_t> addresses);

  // This stack's native frames, followed by the calling thread's Python frames.
  Stack with_python_frames() const;
  Stack native_part() const;
  // The innermost Python frame, or null.
  const python::Call* python_call() const;
  // Whether the innermost frame outside NVIDIA's libraries is in an installed Python package, which the user does not
  // build.
  bool is_from_python_package() const;

  std::span<const uintptr_t> addresses() const;
  bool empty() const { return addresses().empty(); }
  // Unique to these addresses for the life of the process: a part for report::site.
  uintptr_t id() const { return reinterpret_cast<uintptr_t>(record_); }
  bool operator==(const Stack&) const = default;

  // Every frame, inlined ones included, innermost first.
  report::Stack frames() const;
  // The frames in the user's own source: not libc, libstdc++, the toolkit, a library, nvcc's stubs and launch wrappers,
  // or a Fortran binding. They have no line if the program was built without -g.
  report::Stack user_frames() const;
  // The innermost of those, or else the call site.
  report::SourceLocation location() const;
  // The innermost frame that is the user's or a library's, or else the innermost frame.
  report::SourceLocation call_site() const;

  // Gives a finding its location and stack, and a note on what -g would add if the location has no line.
  void locate(report::Finding& finding) const;

 private:
  struct Record;

  explicit Stack(const Record* record) : record_(record) {}
  // Without `lineless`, native code that has no debug information is left out, and so need not be looked up.
  report::Stack list_frames(bool lineless) const;

  const Record* record_ = nullptr;
};

// report::owner_of_file, remembered.
report::Owner owner_of_file(std::string_view path);
inline bool is_user_file(std::string_view path) { return owner_of_file(path) == report::Owner::kUser; }

}  // namespace cuvet::host
