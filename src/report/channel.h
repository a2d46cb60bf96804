// The file through which one process reports to the launcher.
//
// It opens with counters that both sides map, and goes on with records that are only ever appended. A pipe would not
// do: programs close descriptors, and children interleave.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "report/exemptions.h"
#include "report/finding.h"
#include "report/kernel_list.h"
#include "report/unchecked.h"

namespace cuvet::report {

inline constexpr std::string_view kChannelSuffix = ".findings";
// The launcher answers a kQuestion in a file that has this after the channel file's name. It holds one of these two
// letters, and then the text of the findings.
inline constexpr std::string_view kAnswerSuffix = ".answer";
inline constexpr char kAnswerFails = 'F', kAnswerPasses = 'P';

inline constexpr uint32_t kMaxFindings = 4000;       // distinct ones, in one process
inline constexpr uint32_t kMaxUnchecked = 4000;      // further ones are counted by their id alone
inline constexpr uint32_t kMaxExemptedPlaces = 500;  // further ones are counted without a location
inline constexpr uint32_t kMaxKernels = 4000;        // further ones are listed without their counts

// Under --halt-on-error and --gdb a process waits after each new error until the launcher, which knows the
// suppressions, has printed and judged it. Otherwise it waits only if it crashes.
enum class Verdict : uint32_t { kGoOn, kStop };

struct KernelSlot {
  std::atomic<bool> in_use;
  int line;
  char name[504];
  char file[512];
  // The line, in `file`, of the loop that each core's warp last entered or polls in; 0 if there is none.
  struct alignas(64) {
    std::atomic<int> line;
  } cores[64];
};

struct Counters {
  std::atomic<uint64_t> calls, launches, unchecked_launches, pending_launches;
  std::atomic<uint64_t> errors_past_limit, warnings_past_limit;
  std::atomic<uint32_t> findings_judged;  // set by the launcher: see Verdict
  std::atomic<Verdict> verdict;
  std::atomic<bool> has_unsuppressed_error;  // set by the launcher, before findings_judged
  std::atomic<uint32_t> architecture;        // that the CPU device presents; 0: none
  KernelSlot last_launched;
  KernelSlot running[8];                                  // on the CPU device; a GPU does not tell
  std::atomic<uint64_t> occurrences[kMaxFindings];        // in the order of the file's findings
  std::atomic<uint64_t> exempted[kExemptionCount];        // without a location
  std::atomic<uint64_t> exempted_at[kMaxExemptedPlaces];  // in the order of the file's kExempted records
  UncheckedCount unchecked[kMaxUnchecked];                // in the order of the file's kUnchecked records
  UncheckedCount unchecked_past_limit[kOmissionCount];
  KernelCounts kernels[kMaxKernels];  // in the order of the file's kLaunchedKernel records
};

enum class RecordType : uint8_t {
  kProcess,
  kFinding,
  kUnchecked,
  kUnsupported,
  kExempted,
  kDeclaredKernel,
  kLaunchedKernel,
  kQuestion  // which findings have occurred since the last one
};

// Every record has a finding's shape. kProcess: the message is the program's path, the help its MPI rank if it has one.
// kUnchecked: the label is its id, the message is what, the help is why.
// kUnsupported: message, help and location.
// kExempted: the message is an exemption's id, and the location a place where it applied.
// kDeclaredKernel and kLaunchedKernel: the message is its symbol.
struct Record {
  RecordType type = RecordType::kFinding;
  uint64_t time_ns = 0;  // monotonic: orders the records of several processes
  Finding content;
  uint64_t cause = 0;  // findings of one file that share a cause other than 0 are one mistake

  bool operator==(const Record&) const = default;
};

// This process's rank, as mpirun or srun gave it in the environment.
std::optional<int> mpi_rank();

std::string encode(const Record& record);

// Takes the first record off `bytes`, or leaves them as they are if it is not whole.
std::optional<Record> decode(std::string_view& bytes);

}  // namespace cuvet::report
