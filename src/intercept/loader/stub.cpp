// The one routine behind all generated stubs.
//
// It knows no prototype: it passes on the argument registers and more words of the stack than any of these functions
// takes, and hands back every register that can hold a result. In between it is an entry point like any other.
#include <atomic>
#include <cstdint>
#include <cstring>
#include <mutex>
#include <new>
#include <string>

#include "api/rows.h"
#include "arch/stub_forward.h"
#include "check/calls/checker.h"
#include "host/stack.h"
#include "intercept/entry.h"
#include "intercept/loader/lookups.h"
#include "intercept/loader/nvidia_code.h"
#include "intercept/loader/undescribed.h"
#include "intercept/root.h"
#include "report/unchecked.h"

namespace cuvet::intercept {

// Laid out by generate_stubs.py.
struct StubRow {
  static constexpr uint16_t kNoRow = UINT16_MAX;

  const char* name;
  std::atomic<void*> function;
  uint16_t row;  // in api/functions.def
  api::Api library;
  bool returns_status;
  bool takes_table = false;  // a parameter points to pointers
};

struct SpareStub {
  StubRow row;
  void* code;  // null after the last
};
extern "C" [[gnu::visibility("hidden")]] SpareStub cuvet_spare_stubs[];

namespace {

// NVRTC asks for the driver's private tables, and does without them on the CPU device.
bool is_refused_table(const api::Function& function) {
  return &function == &CUVET_ROW(cuGetExportTable) && runs_on_cpu();
}

void conclude_stub(const StubRow& stub, int result) {
  const api::Function unknown{.symbol = stub.name, .api = stub.library};
  const api::Function& function = stub.row == StubRow::kNoRow ? unknown : api::rows::kAll[stub.row];
  if (function.handling == api::Handling::kInternal || is_refused_table(function)) return;
  const int status = stub.returns_status && function.answer != api::status::kAnyStatus ? result : 0;
  if (function.handling == api::Handling::kHarmless || function.handling == api::Handling::kHostOnly)
    return checker().conclude_plain(stub.name, function, status);
  report::unchecked(report::Omission::kFunction, "calls of `" + std::string(stub.name) + "`",
                    "cuvet does not know which memory this function touches",
                    [] { return host::Stack::capture().location(); });
  if (routine_reach() == Reach::kDescribed) return checker().conclude_undescribed(stub.name, function, status);
  checker().conclude_plain(stub.name, function, status);
}

// A routine of one of NVIDIA's libraries shows at the driver what it touches.
void follow_if_unsupported(const StubRow& stub, const void* function) {
  if (stub.row != StubRow::kNoRow && api::rows::kAll[stub.row].handling != api::Handling::kUnsupported) return;
  if (const NvidiaModule* module = nvidia_module_at(function); module && module->passes_its_pointers)
    follow_routine(stub.takes_table ? Reach::kAnything : Reach::kArguments);
}

}  // namespace

void* make_stub(api::Api library, const char* name, void* function) {
  static constinit std::mutex mutex;
  const std::scoped_lock lock(mutex);
  SpareStub* spare = cuvet_spare_stubs;
  while (spare->row.name && (function ? spare->row.function != function : std::strcmp(spare->row.name, name) != 0))
    ++spare;
  if (spare->code && !spare->row.name)
    new (&spare->row)
        StubRow{strdup(name), function, StubRow::kNoRow, library, api::is_runtime_or_driver(library), true};
  return spare->code;
}

static_assert(sizeof(Entry) <= arch::kStubScratchBytes);

extern "C" [[gnu::used]] void* cuvet_stub_enter(StubRow& row, void* entry, const void* caller) {
  static constexpr api::Function kUnknown, kUnknownOfDriver{.api = api::Api::kDriver};
  const api::Function& unknown = row.library == api::Api::kDriver ? kUnknownOfDriver : kUnknown;
  const Entry& entered = *new (entry) Entry(row.row == StubRow::kNoRow ? &unknown : &api::rows::kAll[row.row], caller);
  if (calling_toolkit != 0 && row.library == api::Api::kRuntime) return require_backend(row.library, row.name);
  void* function = row.function.load(std::memory_order_acquire);
  if (!function) row.function.store(function = require_backend(row.library, row.name), std::memory_order_release);
  if (entered.checked()) follow_if_unsupported(row, function);
  return function;
}

extern "C" [[gnu::used]] void cuvet_stub_leave(const StubRow& row, Entry& entry, int result) {
  if (entry.checked()) conclude_stub(row, result);
  entry.~Entry();
}

}  // namespace cuvet::intercept
