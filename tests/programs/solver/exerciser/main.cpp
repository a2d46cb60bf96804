// cusolver_exerciser outcomes|footprints [FIRST_FAMILY LAST_FAMILY]
//
// `outcomes` prints the status, `info` and a digest of the results of valid and invalid calls of every routine.
//
// `footprints` is a property test: for random valid calls, the described footprints are exact. With blocks of exactly
// the described size the call is accepted; NaN in all that is not read changes nothing; all that is not written is left
// as it is, and all that is written gets a value; and under cuvet a block with one element less is refused. The
// arithmetic (LAPACK's or NVIDIA's) knows nothing of the description, so it is the judge.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>

#include "trial.h"

namespace cuvet::solver {
namespace {

constexpr size_t kMarginBytes = 256, kRoomBytes = 4096;
constexpr char kPoison = -1;  // a NaN in every floating-point type

std::mt19937 random_for(const Routine& routine, unsigned seed) {
  for (const char letter : std::string_view(routine.symbol)) seed = seed * 31 + letter;
  return std::mt19937(seed);
}

// The arrays that the call has no use for get a block all the same.
Memory with_room(const Trial& trial, size_t more_bytes) {
  Memory memory = trial.memory;
  for (int slot = 0; slot < kSlots; ++slot) {
    const Array& array = trial.call.arrays[slot];
    if (array.name && array.pointer) memory[slot].resize(memory[slot].size() + (array.used() ? more_bytes : kRoomBytes));
  }
  return memory;
}

void print_outcome(const std::string& name, const Trial& trial, const Arguments& call, bool is_valid) {
  Memory memory = with_room(trial, kRoomBytes);
  Bytes& info = memory[static_cast<int>(Slot::kInfo)];
  exerciser::store_part(info, CUDA_R_32I, 0, 77);
  const int status = run_on(call, memory);
  std::printf(" %s:%d/%g", name.c_str(), status, exerciser::load_part(info, CUDA_R_32I, 0));
  if (is_valid) std::printf("/%.5g", digest(call, memory));
  std::fflush(stdout);
}

void print_invalid_outcomes(const Trial& trial) {
  for (const Parameter& parameter : trial.call.routine->parameters) {
    const auto vary = [&](Word Array::* member, Word value, const char* how) {
      Arguments call = trial.call;
      (member ? call[parameter.slot].*member : call[parameter.role]) = value;
      print_outcome(parameter.name + std::string(how), trial, call, false);
    };
    const Role role = parameter.role;
    const Array& array = trial.call[parameter.slot];
    if (role >= Role::kUplo && role <= Role::kProblem) vary(nullptr, 9, "=9");
    if (role == Role::kTrans)
      for (const Word operation : {1, 2}) vary(nullptr, operation, operation == 1 ? "=T" : "=C");
    if (role >= Role::kM && role <= Role::kBatch) {
      // NVIDIA's getrf and gesvdp go ahead with a negative size.
      if (trial.call.family() != Family::kGetrf && !trial.call[Slot::kResidual].name) vary(nullptr, -1, "=-1");
      vary(nullptr, 0, "=0");
    }
    if (role == Role::kM) vary(nullptr, trial.call[Role::kN] - 1, "<n");
    if (role == Role::kK) vary(nullptr, std::max(trial.call[Role::kM], trial.call[Role::kN]) + 1, ">n");
    if (role == Role::kComputeType) vary(nullptr, CUDA_R_16F, "=half");
    if (role == Role::kLd) {
      vary(&Array::ld, 0, "=0");
      vary(&Array::ld, 1, "=1");
    }
    if (role == Role::kSize && array.size > 0) {
      vary(&Array::size, array.size - 1, "-1");
      vary(&Array::size, 0, "=0");
    }
  }
  Trial singular = trial;
  std::ranges::fill(singular.memory[static_cast<int>(trial.call.has(Role::kProblem) ? Slot::kB : Slot::kA)], 0);
  print_outcome("zeros", singular, singular.call, false);
}

void print_outcomes(const Routine& routine) {
  std::mt19937 random = random_for(routine, 1);
  std::printf("%s", routine.symbol);
  const bool is_generic = routine.type == blas::kNoType;
  for (int number = 0; number < (is_generic ? 6 : 3); ++number) {
    const Trial trial = pick_trial(routine, random);
    print_outcome(std::to_string(number), trial, trial.call, true);
  }
  const std::string_view symbol = routine.symbol;
  if (is_generic || symbol.starts_with("cusolverDnDS") || symbol == "cusolverDnZunmqr" ||
      (routine.type == CUDA_R_64F && std::islower(symbol[11])))
    print_invalid_outcomes(pick_trial(routine, random));
  std::printf("\n");
}

// Marks the bytes of a block that a footprint covers.
std::vector<bool> covered(const Trial& trial, Slot slot, const check::Footprint& one, size_t size) {
  std::vector<bool> marks(size);
  whole(trial.call, slot, one).for_each_run([&](check::Span run) {
    std::fill_n(marks.begin() + kMarginBytes + run.begin, run.size(), true);
    return true;
  });
  return marks;
}

// What a call writes there depends on the numbers.
bool may_stay_unwritten(const Arguments& call, Slot slot) {
  if (slot == Slot::kPivots) return call.family() == Family::kGesv;
  if (slot == Slot::kValues) return call[Role::kRange] != CUSOLVER_EIG_RANGE_ALL;
  if (slot == Slot::kA) return call[slot].destroyed || call[slot].table || call[Role::kRange] != CUSOLVER_EIG_RANGE_ALL;
  return slot == Slot::kRwork;
}

std::string find_faults(const Trial& trial, bool is_checked, int& refusals) {
  // Some of NVIDIA's routines copy the padding of the last column too.
  Memory exact = with_room(trial, is_checked ? 0 : kMarginBytes);
  if (const int status = run_on(trial.call, exact)) return " refused with " + std::to_string(status);
  Memory poisoned = with_room(trial, 0);
  for (int slot = 0; slot < kSlots; ++slot) {
    if (poisoned[slot].empty()) continue;
    poisoned[slot].assign(poisoned[slot].size() + 2 * kMarginBytes, kPoison);
    whole(trial.call, static_cast<Slot>(slot), trial.call.arrays[slot].read).for_each_run([&](check::Span run) {
      return std::memcpy(&poisoned[slot][kMarginBytes + run.begin], &trial.memory[slot][run.begin], run.size()) != nullptr;
    });
  }
  Memory after = poisoned;
  run_on(trial.call, after, kMarginBytes);
  std::string faults;
  const double wanted = digest(trial.call, exact), got = digest(trial.call, after, kMarginBytes);
  if (std::isnan(got) || std::fabs(got - wanted) > 1e-3 * (1 + std::fabs(wanted))) faults += " more is read";
  for (int index = 0; index < kSlots; ++index) {
    const auto slot = static_cast<Slot>(index);
    const Array& array = trial.call[slot];
    const Bytes &old_bytes = poisoned[index], &bytes = after[index];
    if (bytes.empty()) continue;
    const size_t size = blas::size_of(array.type);
    const bool is_work = slot == Slot::kWork || slot == Slot::kHostWork;
    const std::vector<bool> written = covered(trial, slot, array.written, bytes.size());
    int strays = 0, gaps = 0;
    for (size_t at = 0; at < bytes.size(); at += size) {
      if (is_work && written[at]) at = std::max(at, bytes.size() - kMarginBytes - size);
      strays += !written[at] && std::memcmp(&bytes[at], &old_bytes[at], size) != 0;
      gaps += written[at] && !is_work && std::count(&bytes[at], &bytes[at] + size, kPoison) == static_cast<long>(size);
    }
    if (strays != 0) faults += std::string(" ") + array.name + " has " + std::to_string(strays) + " strays";
    if (gaps != 0 && !may_stay_unwritten(trial.call, slot))
      faults += std::string(" ") + array.name + " has " + std::to_string(gaps) + " gaps";
    if (!is_checked || !array.used() || is_on_host(slot) || trial.memory[index].size() == size) continue;
    Memory short_one = with_room(trial, 0);
    short_one[index].resize(short_one[index].size() - size);
    if (run_on(trial.call, short_one) == 0) faults += std::string(" a short ") + array.name + " is accepted";
    ++refusals;
  }
  return faults;
}

void test_footprints(const Routine& routine, int& calls, int& refusals) {
  const bool is_checked = std::getenv("CUVET_EXERCISER_IS_BARE") == nullptr;
  std::mt19937 random = random_for(routine, 2);
  for (int count = routine.type == blas::kNoType ? 6 : is_checked ? 2 : 4; count > 0; --count, ++calls) {
    const Trial trial = pick_trial(routine, random);
    const std::string faults = find_faults(trial, is_checked, refusals);
    if (faults.empty()) continue;
    std::printf("%s(", routine.symbol);
    for (const Parameter& parameter : routine.parameters)
      if (parameter.role >= Role::kUplo && parameter.role <= Role::kIu)
        std::printf("%s %ld, ", parameter.name, trial.call[parameter.role]);
    std::printf("type %d):%s\n", trial.call.type(), faults.c_str());
    std::fflush(stdout);
  }
}

}  // namespace
}  // namespace cuvet::solver

int main(int argc, char** argv) {
  using namespace cuvet::solver;
  const std::string_view part = argv[1];
  int calls = 0, refusals = 0;
  for (const Routine& routine : routines()) {
    const int family = static_cast<int>(routine.family);
    if (routine.is_query || (argc > 3 && (family < std::atoi(argv[2]) || family > std::atoi(argv[3])))) continue;
    if (part == "outcomes") print_outcomes(routine);
    if (part == "footprints") test_footprints(routine, calls, refusals);
  }
  if (part == "footprints") std::printf("%d calls, %d refusals\n", calls, refusals);
}
