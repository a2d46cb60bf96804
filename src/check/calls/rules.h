// The rules over a call's operands. Each looks for one kind of mistake and changes nothing.
#pragma once

#include <functional>
#include <optional>
#include <utility>

#include "check/calls/checker.h"
#include "report/writer.h"

namespace cuvet::check {

// A pointer at most this far below an allocation is taken for an underrun of it.
inline constexpr size_t kUnderrunBytes = 512;

struct Verdict {
  report::Kind kind;
  const Target* target = nullptr;
  // Verdicts with one cause are one mistake, wherever they arise. Without one, the call's stack stands for it.
  std::optional<report::Site> cause;
  // Gives the message, label, notes, help and severity. Empty for the consequence of a mistake that was reported.
  std::function<report::Finding()> word;
  bool refuses = false;  // the call would corrupt memory or crash
  // It rests on sampled values or on sizes that coincide. It is then a warning, and the call goes ahead.
  bool is_guess = false;

  Verdict as_guess(bool guess = true) && {
    is_guess = guess;
    refuses &= !guess;
    return std::move(*this);
  }
};

struct Evidence {
  const Inspection& inspection;
  const State& state;
  BackEnd& back_end;

  const Call& call() const { return inspection.call; }
  // The opposite side of a copy, or null.
  const Target* counterpart(const Target& target) const;
};

using Rule = std::optional<Verdict> (*)(const Evidence&, const Target&);

std::optional<Verdict> check_lifetime(const Evidence& evidence, const Target& target);
std::optional<Verdict> check_existence(const Evidence& evidence, const Target& target);
std::optional<Verdict> check_space(const Evidence& evidence, const Target& target);
std::optional<Verdict> check_device(const Evidence& evidence, const Target& target);
std::optional<Verdict> check_row_pointers(const Evidence& evidence, const Target& target);
std::optional<Verdict> check_host_type(const Evidence& evidence, const Target& target);
std::optional<Verdict> check_device_type(const Evidence& evidence, const Target& target);
std::optional<Verdict> check_uploaded_size(const Evidence& evidence, const Target& target);
std::optional<Verdict> check_bounds(const Evidence& evidence, const Target& target);
std::optional<Verdict> check_protection(const Evidence& evidence, const Target& target);
std::optional<Verdict> check_alignment(const Evidence& evidence, const Target& target);
std::optional<Verdict> check_overlap(const Evidence& evidence, const Target& target);
std::optional<Verdict> check_flat_read(const Evidence& evidence, const Target& target);
std::optional<Verdict> check_initialization(const Evidence& evidence, const Target& target);
std::optional<Verdict> check_unwritten_upload(const Evidence& evidence, const Target& target);

// How much memory there is for a target, and how much it takes, both counted from the start of its object.
struct ObjectBounds {
  Address begin = 0;
  size_t has_bytes = 0;
  size_t needs_bytes = 0;

  bool overrun() const { return needs_bytes > has_bytes; }
};
// Nothing if no bound is known. A std::vector ends with its last element.
std::optional<ObjectBounds> bounds_of(const Target& target);

// The floating-point type that a host object is declared to hold, or none.
Element floating_type_of(const host::Object& object);

// What the numbers of an overrun suggest went wrong, as a sentence of help.
std::string explain_overrun(const Evidence& evidence, const Target& target, const ObjectBounds& bounds);

// What a faulty call was meant to write counts as written, since a later read of it would be the same mistake.
void excuse_writes(const Call& call, State& state);

// What report::add takes for a verdict's cause. An error must not fold into an earlier warning.
report::Site folding_cause(report::Site cause, bool is_warning = false);
// The causes that calls, frees and kernels have in common: an allocation that was freed too early, and a host buffer
// that is taken for a device one.
report::Site early_free_of(const Allocation& allocation);
report::Site host_buffer_at(Address address);

// Reports a finding at the current call, or counts it if it repeats one. `alternative` is a typed one to offer.
void raise(const Verdict& verdict, const char* alternative = nullptr);

}  // namespace cuvet::check
