// Rewrites a kernel into an instrumented kernel: a module of its own, with the same parameters and one more.
// rewrite.cpp describes the method.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "device/monitor.h"
#include "gpu/rewrite/abi.h"
#include "gpu/rewrite/function_addresses.h"
#include "gpu/rewrite/unwritten/checks.h"
#include "ptx/pass_observer.h"

namespace cuvet::gpu {

namespace races {
struct Request;
struct Survey;
}  // namespace races

inline constexpr const char* kConstantsName = "cuvet_constants";
inline constexpr const char* kRecordsName = "cuvet_records";

// A test whose Interval the host works out at each launch, from the bounds of one pointer parameter: all of
// [x + first_byte, x + end_byte) must be in bounds, where x is the value tested, or root + scale * that value.
struct IntervalPlan {
  enum class Tested : uint8_t { kAddress, kSignedIndex, kUnsignedIndex };
  uint32_t parameter = 0;  // in Kernel::pointer_parameters
  Tested tested = Tested::kAddress;
  int64_t scale = 0, first_byte = 0, end_byte = 0;
  uint32_t root_alignment_bytes = 1;  // or no value passes

  auto operator<=>(const IntervalPlan&) const = default;
};

// What the instrumented kernel must share with the module that the program loaded.
class Original {
 public:
  virtual ~Original() = default;
  // 0 if the module does not show it.
  virtual uint64_t address_of(const ptx::Variable& variable) = 0;
  virtual uint64_t read_word(uint64_t address) = 0;
};

struct RewriteOptions {
  FunctionAddresses function_addresses;
  bool tests_accesses = true;  // if not, it is rewritten only so that it understands synthetic function addresses
  bool finds_hazards = false;  // it is checked for races, divergent barriers and uninitialized reads too
  std::optional<device::Dim3> block;  // of every launch, if they are all alike
  uint32_t dynamic_shared_bytes = 0;  // that every launch has at least
  bool trusts_tensor_maps = false;    // they lie inside their allocations, and their boxes fit where they are copied to
  bool bounds_in_memory = false;      // the new parameter only points at them: a graph's launches can then renew them
  uint32_t max_registers = 0;         // 0: no limit
  // Slower, but ptxas cannot always fit its own convention to a kernel with many predicates.
  bool standard_calls = false;
  unsigned newest_version = UINT32_MAX;  // of PTX that the driver takes: a cubin may come from a newer toolkit
  bool hints_frequencies = false;        // tells ptxas which code is cold, which needs PTX 9.0
  size_t most_instructions = 60000;      // a function that its tests would make longer gets them out of line
  // Both or neither: what it must record for the race check.
  const races::Survey* race_survey = nullptr;
  const races::Request* races = nullptr;
};

// Accesses that get no test.
struct UncheckedAccess {
  enum class Cause : uint8_t {
    kUnknownMemory,
    kTexture,
    kTensorMapInMemory,
    kUnseenTensorMap,
    kTensorMode,
    kUnknownObject
  };
  std::string instruction;  // as the PTX manual heads it: "wgmma", "cp.async.bulk.tensor"
  Cause cause = Cause::kUnknownMemory;

  auto operator<=>(const UncheckedAccess&) const = default;
};

// A tensor map among the kernel's arguments.
struct TensorMapArgument {
  uint32_t offset = 0;                   // in the parameter block
  uint32_t location = ptx::kNone;        // of the first copy through it
  uint32_t most_box_bytes = UINT32_MAX;  // for which the tests that were left out would have passed

  bool operator==(const TensorMapArgument& other) const { return offset == other.offset; }
};

struct InstrumentedKernel {
  std::string ptx;
  size_t tests_out_of_line = 0;
  std::map<UncheckedAccess, uint32_t> unchecked;  // with the first one's location in the module
  std::vector<TensorMapArgument> tensor_maps;     // one for each TensorBounds
  bool has_unchecked_tensor_copy = false;
  std::vector<IntervalPlan> intervals;
  unwritten::Checks unwritten;
  std::vector<uint64_t> constants;         // what follows the ModuleHeader
  uint32_t bounds_offset = 0;              // of the new parameter in the parameter block
  uint32_t bounds_bytes = 0;               // all that abi.h lists for it
  uint32_t tensor_bounds_offset = 0;       // within those
  bool needs_table = false;                // whatever its arguments are
  uint32_t race_data_offset = ptx::kNone;  // of its races::LaunchData
  uint32_t added_shared_bytes = 0;         // of dynamic shared memory, for the cells of the race check
  bool uses_heap = false;
  bool has_open_stack = false;   // it recurses or calls alloca
  bool relies_on_block = false;  // it left a test out because of the block's shape
  bool relies_on_tensor_maps = false;
  uint32_t least_dynamic_shared_bytes = 0;  // with less, a test that it left out could fail
  bool misses_lifetimes = false;            // a pointer to a function's locals could outlive it unseen
};

// Throws ptx::Error, whose text completes "it could not be checked:", if the instrumented kernel would not behave like
// the original.
InstrumentedKernel rewrite(const analysis::Kernel& kernel, Original& original, const RewriteOptions& options,
                           const ptx::PassObserver& observer = ptx::observer_from_environment());

Interval work_out(const IntervalPlan& plan, uint64_t root, const Range& bounds);

}  // namespace cuvet::gpu
