// What cuvet knows of each function of NVIDIA's libraries, as functions.def describes it.
//
// Nothing is concluded from how a name looks: a function that has no row is unsupported.
#pragma once

#include <cstdint>
#include <string_view>

#include "api/library.h"

namespace cuvet::api {

enum class Handling : uint8_t {
  kChecked,      // an entry point in intercept/ follows it
  kHarmless,     // it touches none of the program's buffers, so it is only forwarded
  kHostOnly,     // harmless, and it needs no device, so it may as well be called out of cuvet's sight
  kInternal,     // nvcc's generated code calls it: forwarded, and not counted as a call
  kUnsupported,  // forwarded and listed as unchecked; it may have written or waited for anything
};

// The suffix of the form that `--default-stream per-thread` calls instead.
enum class PerThreadForm : uint8_t { kNone, kPtds, kPtsz };

constexpr std::string_view suffix_of(PerThreadForm form) {
  return form == PerThreadForm::kPtds ? "_ptds" : form == PerThreadForm::kPtsz ? "_ptsz" : "";
}

// What a call means for the order of work, beyond what its entry point says.
enum class OrderEffect : uint8_t {
  kNone,
  kWaits,         // the host may have waited for all work
  kChangesGraph,  // it may change a copy or fill that was captured, in a graph that is not executable
  kOrdersUnseen,  // it orders work in a way that is not followed
};

// The statuses that cuvet acts on.
namespace status {
inline constexpr int kAnyStatus = -1;
// The runtime and the driver give these the same numbers.
inline constexpr int kUnloading = 4;
inline constexpr int kNoDevice = 100;
inline constexpr int kNotFound = 500;
inline constexpr int kNotReady = 600;
inline constexpr int kIllegalAddress = 700;
inline constexpr int kLaunchTimeout = 702;
inline constexpr int kPeerAccessAlreadyEnabled = 704;
inline constexpr int kAssert = 710;
inline constexpr int kHardwareStackError = 714;  // the first of a kernel's other faults
inline constexpr int kLaunchFailure = 719;       // the last of them
inline constexpr int kStreamCaptureInvalidated = 901;
inline constexpr int kGraphExecUpdateFailure = 910;
}  // namespace status

struct Function {
  const char* symbol = "";
  Api api{};
  Handling handling = Handling::kUnsupported;
  PerThreadForm per_thread = PerThreadForm::kNone;
  OrderEffect order = OrderEffect::kNone;
  bool resets = false;  // it may end the life of every allocation of a device or a context
  int answer = 0;       // a failure that correct programs get and act on, or kAnyStatus

  constexpr Api status_api() const { return library(api).statuses_of; }
};

// The row of this symbol, or of the function whose per-thread form it is; null if there is none. This is a search, so
// an entry point uses CUVET_ROW of rows.h.
const Function* find_function(std::string_view symbol);

// These take a call's name as reports give it, which is that of its function's first version.
bool resets(std::string_view name);
bool is_answer(std::string_view name, Api api, int status);

}  // namespace cuvet::api
