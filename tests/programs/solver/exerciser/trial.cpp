#include "trial.h"

#include <cusolverDn.h>
#include <dlfcn.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <deque>
#include <optional>

namespace cuvet::solver {
namespace {

using exerciser::DeviceCopy;
using exerciser::load_part;
using exerciser::store_part;

Word pick(std::mt19937& random, Word low, Word high) { return low + random() % (high - low + 1); }

template <class Object>
Word shared_object(cusolverStatus_t (*create)(Object*)) {
  static Object object = nullptr;
  if (!object) create(&object);
  return reinterpret_cast<Word>(object);
}

void give_objects(Arguments& call) {
  call[Role::kHandle] = shared_object(cusolverDnCreate);
  call[Role::kParams] = shared_object(cusolverDnCreateParams);
  call[Role::kSyevjInfo] = shared_object(cusolverDnCreateSyevjInfo);
  call[Role::kGesvdjInfo] = shared_object(cusolverDnCreateGesvdjInfo);
  call[Role::kIrsParams] = shared_object(cusolverDnIRSParamsCreate);
  call[Role::kIrsInfos] = shared_object(cusolverDnIRSInfosCreate);
}

void pick_types(Arguments& call, std::mt19937& random) {
  if (call.routine->type != blas::kNoType) return;
  const Word choice = pick(random, 0, 3);
  const cudaDataType type = std::array{CUDA_R_32F, CUDA_R_64F, CUDA_C_32F, CUDA_C_64F}[choice];
  for (const Slot slot : {Slot::kA, Slot::kB, Slot::kX, Slot::kTau, Slot::kU, Slot::kV}) call[slot].type = type;
  for (const Slot slot : {Slot::kValues, Slot::kVl, Slot::kVu})
    call[slot].type = call.family() == Family::kGeev ? type : blas::real_part(type);
  call[Role::kComputeType] = type;
  if (!call.has(Role::kIrsParams)) return;
  const cusolverPrecType_t precision = std::array{CUSOLVER_R_32F, CUSOLVER_R_64F, CUSOLVER_C_32F, CUSOLVER_C_64F}[choice];
  auto* const params = call.object<cusolverDnIRSParams>(Role::kIrsParams);
  cusolverDnIRSParamsSetSolverPrecisions(params, precision, precision);
  cusolverDnIRSParamsSetRefinementSolver(params, CUSOLVER_IRS_REFINE_CLASSICAL);
}

constexpr double kLowestWanted = 4.5, kHighestWanted = 100;

void pick_scalars(Arguments& call, std::mt19937& random) {
  const auto set = [&](Role role, Word value) {
    if (call.has(role)) call[role] = value;
  };
  for (const Role role : {Role::kUplo, Role::kSide, Role::kDiag, Role::kJobz, Role::kEconomy}) set(role, pick(random, 0, 1));
  for (const Role role : {Role::kJobU, Role::kJobV})
    set(role, call.family() == Family::kGeev ? pick(random, 0, 1) : "ASON"[pick(random, 0, 3)]);
  for (const Role role : {Role::kM, Role::kN}) set(role, pick(random, 3, 7));
  for (const Role role : {Role::kProblem, Role::kNrhs, Role::kBatch, Role::kIl}) set(role, pick(random, 1, 3));
  set(Role::kK, pick(random, 2, 3));
  set(Role::kTrans, pick(random, 0, 2));
  set(Role::kRange, CUSOLVER_EIG_RANGE_ALL + pick(random, 0, 2));
  set(Role::kIu, 3);
  set(Role::kVl, std::bit_cast<Word>(call.has(Role::kProblem) ? -kHighestWanted : kLowestWanted));
  set(Role::kVu, std::bit_cast<Word>(10 * kHighestWanted));
  // So much that the randomized method is exact.
  set(Role::kOversampling, std::min(call[Role::kM], call[Role::kN]) - call[Role::kK]);
  set(Role::kIterations, 2);
  for (Array& array : call.arrays) array.ld = 7 + pick(random, 0, 2);
  if (call.has(Role::kStride))
    for (int slot = 0; slot < kSlots; ++slot)
      if (const Word stride = 64 + pick(random, 0, 2); slot <= static_cast<int>(Slot::kV)) call.arrays[slot].stride = stride;
}

// Every matrix is well conditioned, and has eigenvalues that are far apart.
void fill_matrix(const Arguments& call, Slot slot, Bytes& bytes, std::mt19937& random) {
  const Array& array = call[slot];
  const size_t parts = blas::is_complex(array.type) ? 2 : 1, count = exerciser::part_count(bytes, array.type);
  for (size_t i = 0; i < count; ++i) store_part(bytes, array.type, i, load_part(bytes, array.type, i) / 16);
  if (slot != Slot::kA && (slot != Slot::kB || call.family() != Family::kSyev)) return;
  const bool needs_pivots = call.family() == Family::kGetrf && call[Slot::kPivots].pointer;
  const Word side = std::min(array.read.rows, array.read.columns), shift = needs_pivots ? pick(random, 1, 2) : 0;
  for (Word member = 0; member < call[Role::kBatch]; ++member)
    for (Word i = 0; i < side; ++i) {
      const size_t at = (member * array.stride + i * array.ld + (i + shift) % side) * parts;
      if (at >= count) continue;
      store_part(bytes, array.type, at, slot == Slot::kA ? 3 + 3 * i : 2);
      if (parts == 2) store_part(bytes, array.type, at + 1, 0);
    }
}

void fill(const Arguments& call, Slot slot, Bytes& bytes, std::mt19937& random) {
  const Array& array = call[slot];
  const size_t size = std::max(whole(call, slot, array.read).hull().end, whole(call, slot, array.written).hull().end);
  if (slot == Slot::kWork || slot == Slot::kHostWork) return bytes.resize(size);
  bytes = exerciser::make_numbers(array.type, size / blas::size_of(array.type), random());
  if (slot == Slot::kPivots)
    for (Word i = 0; i < static_cast<Word>(exerciser::part_count(bytes, array.type)); ++i)
      store_part(bytes, array.type, i, call.family() == Family::kGetrs ? pick(random, i + 1, call[Role::kN]) : i + 1);
  else if (slot == Slot::kVl || slot == Slot::kVu)
    store_part(bytes, array.type, 0, slot == Slot::kVl ? kLowestWanted : kHighestWanted);
  else if (slot == Slot::kA || slot == Slot::kB || slot == Slot::kTau)
    fill_matrix(call, slot, bytes, random);
}

int invoke(const Routine& routine, const Arguments& call) {
  return routine.invoke(dlsym(RTLD_DEFAULT, routine.symbol), encode(routine, call));
}

}  // namespace

check::Footprint whole(const Arguments& call, Slot slot, const check::Footprint& one) {
  return check::strided_batch(one, call[Role::kBatch], call[slot].stride);
}

int ask_sizes(Arguments& call) {
  if (!call.routine->query) return 0;
  Arguments question = call;
  Word on_device = 0, on_host = 0;
  question[Slot::kWorkSize].pointer = &on_device;
  question[Slot::kHostWorkSize].pointer = &on_host;
  const int status = invoke(*call.routine->query, question);
  call[Slot::kWork].size = on_device;
  call[Slot::kHostWork].size = on_host;
  return status;
}

Trial pick_trial(const Routine& routine, std::mt19937& random) {
  Trial trial{decode(routine, {})};
  Arguments& call = trial.call;
  if (call.has(Role::kBatch)) call[Role::kBatch] = 1;
  give_objects(call);
  pick_types(call, random);
  static Word placeholder[16];
  for (Array& array : call.arrays) array.pointer = placeholder;
  if ((call.family() == Family::kGetrf || call.family() == Family::kGetrs) && random() % 3 == 0)
    call[Slot::kPivots].pointer = nullptr;
  do {
    pick_scalars(call, random);
    describe(call);
  } while (call.flaw);
  if (call[Slot::kA].table) call[Slot::kA].stride = 64;
  Bytes limits[2] = {Bytes(8), Bytes(8)};
  for (const int end : {0, 1}) {
    Array& limit = call[end == 0 ? Slot::kVl : Slot::kVu];
    if (!limit.name) continue;
    store_part(limits[end], limit.type, 0, end == 0 ? kLowestWanted : kHighestWanted);
    limit.pointer = limits[end].data();
  }
  ask_sizes(call);
  describe(call);
  for (int slot = 0; slot < kSlots; ++slot)
    if (call.arrays[slot].used()) fill(call, static_cast<Slot>(slot), trial.memory[slot], random);
  for (const Slot slot : {Slot::kVl, Slot::kVu}) call[slot].pointer = placeholder;
  return trial;
}

int run_on(Arguments call, Memory& memory, size_t margin) {
  std::deque<DeviceCopy> tables;
  std::array<std::optional<DeviceCopy>, kSlots> blocks;
  for (int slot = 0; slot < kSlots; ++slot) {
    Array& array = call.arrays[slot];
    char* pointer = nullptr;
    if (!memory[slot].empty())
      pointer = (is_on_host(static_cast<Slot>(slot)) ? memory[slot].data() : blocks[slot].emplace(memory[slot]).data()) + margin;
    if (array.table) {
      std::vector<char*> members(std::max<Word>(call[Role::kBatch], 1));
      for (size_t i = 0; i < members.size(); ++i) members[i] = pointer + i * array.stride * blas::size_of(array.type);
      const auto* const first = reinterpret_cast<char*>(members.data());
      pointer = tables.emplace_back(Bytes(first, first + members.size() * sizeof pointer)).data();
    }
    array.pointer = pointer;
  }
  const int status = invoke(*call.routine, call);
  cudaDeviceSynchronize();
  for (int slot = 0; slot < kSlots; ++slot)
    if (blocks[slot]) memory[slot] = blocks[slot]->download();
  return status;
}

double digest(const Arguments& call, const Memory& memory, size_t margin) {
  const Family family = call.family();
  const Bytes& count_bytes = memory[static_cast<int>(Slot::kCount)];
  const bool is_partial = family == Family::kSyev && call[Slot::kCount].name;
  const auto found = static_cast<size_t>(is_partial ? load_part(count_bytes, CUDA_R_32I, margin / 4) : 1000);
  double sum = is_partial ? found : 0;
  for (const Slot slot : {Slot::kA, Slot::kB, Slot::kX, Slot::kPivots, Slot::kTau, Slot::kValues, Slot::kU, Slot::kV}) {
    const Array& array = call[slot];
    const bool is_refined = family == Family::kGesv || family == Family::kGels;
    if (array.written.empty() || array.destroyed || (is_refined && slot != Slot::kX)) continue;
    if (family == Family::kGeev && slot == Slot::kV) continue;
    const bool has_vectors = family >= Family::kSyev && slot != Slot::kValues && slot != Slot::kB;
    const bool is_complex = blas::is_complex(array.type);
    const size_t size = blas::size_of(array.type), part = blas::size_of(blas::real_part(array.type));
    const check::Footprint shape = whole(call, slot, family == Family::kPotrf ? array.read : array.written);
    const size_t columns = std::min({shape.columns, found, has_vectors ? size_t{2} : shape.columns});
    for (size_t layer = 0; layer < shape.layers; ++layer)
      for (size_t column = 0; column < columns; ++column) {
        const check::Span run = shape.run(column, layer);
        for (size_t at = run.begin, row = 0; at < run.end && (!has_vectors || row < 2); at += size, ++row) {
          const Bytes& bytes = memory[static_cast<int>(slot)];
          const double real = load_part(bytes, array.type, (margin + at) / part);
          const double imaginary = is_complex ? load_part(bytes, array.type, (margin + at) / part + 1) : 0;
          const double weight = family == Family::kGeev ? 1 : 1 + (row * 3 + column * 5 + layer) % 7;
          sum += weight * (has_vectors ? 10 * std::hypot(real, imaginary) : real + imaginary / 2);
        }
      }
  }
  return sum;
}

}  // namespace cuvet::solver
