// From a call to the arithmetic: the stream's closure owns the host's scalars, and when it runs it looks at the scalars
// and pointer tables that are on the device, and takes the members of a batch one by one.
#include "cpu/libs/cublas/submit.h"

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <string>

#include "base/own_stack.h"
#include "cpu/libs/cublas/compute.h"
#include "cpu/libs/cublas/openblas.h"
#include "cpu/libs/cublas/staging.h"
#include "cpu/runtime/extension.h"
#include "report/writer.h"

namespace cuvet::cpu {
namespace {

using blas::Arguments;
using blas::Array;
using blas::Family;
using blas::Place;
using blas::Slot;
using blas::Word;

void compute_member(const Arguments& call) {
  const Family family = call.family();
  if (family <= Family::kRotmg) return compute_level1(call);
  if (family <= Family::kSpr2) return compute_level2(call);
  if (family <= Family::kTrmm) return compute_level3(call);
  if (family <= Family::kTrttp || family == Family::kLtTransform) return compute_extension(call);
  if (family <= Family::kGels) return compute_factorization(call);
  compute_matmul(call);
}

void* member_data(const Array& array, Word member) {
  if (array.table) return cuvet_cpu_data(static_cast<void* const*>(cuvet_cpu_data(array.pointer))[member]);
  const Word element_bytes = blas::size_of(array.type);
  return cuvet_cpu_data(static_cast<char*>(array.pointer) + member * array.stride * element_bytes);
}

void apply_zero_scalars(Arguments& call, Place place) {
  if (call.family() == Family::kScal) return;  // which keeps a NaN
  for (const Slot slot : {Slot::kAlpha, Slot::kBeta}) {
    const Array& scalar = call[slot];
    if (scalar.reads() && scalar.place == place && scalar.footprint.form == check::Footprint::Form::kScalar &&
        blas::is_zero(cuvet_cpu_data(scalar.pointer), scalar.type))
      blas::apply_zero(call, slot);
  }
}

void run_batch(Arguments call) {
  apply_zero_scalars(call, Place::kDevice);
  for (Word index = 0; index < call.batch; ++index) {
    Arguments member = call;
    for (Array& array : member.arrays)
      if (array.used()) array.pointer = member_data(array, index);
    const Staging staging(member);
    base::run_on_own_stack([&] { compute_member(member); });
    staging.store_outputs();
  }
}

// A call with its own copies of the host's scalars.
struct BlasWork {
  static constexpr size_t kLargestScalarBytes = 5 * sizeof(double);  // the `param` of drotm

  explicit BlasWork(const Arguments& original) : call(original) {
    for (int slot = 0; slot < blas::kSlots; ++slot) {
      Array& array = call.arrays[slot];
      if (!array.used() || array.place != Place::kHost) continue;
      // rotmg leaves some of its output as it was.
      if (array.reads() || call.family() == Family::kRotmg)
        std::memcpy(&scalars[slot], array.pointer, array.footprint.hull().end);
      array.pointer = &scalars[slot];
    }
    apply_zero_scalars(call, Place::kHost);
  }

  void return_results(const Arguments& original) const {
    for (int slot = 0; slot < blas::kSlots; ++slot)
      if (const Array& array = original.arrays[slot]; array.writes() && array.place == Place::kHost)
        std::memcpy(array.pointer, &scalars[slot], array.footprint.hull().end);
  }

  struct alignas(16) Scalar {
    char bytes[kLargestScalarBytes];
  };
  Arguments call;
  std::array<Scalar, blas::kSlots> scalars{};
};

void require_32_bit_indices(const Arguments& call) {
  Word largest = std::max({call.m, call.n, call.k, call.kl, call.ku});
  for (const Array& array : call.arrays) largest = std::max(largest, std::abs(array.ld));
  if (largest > INT_MAX)
    report::unsupported(std::string(call.routine->name) + " is given a size or leading dimension of " +
                            std::to_string(largest) + ", and the CPU device takes at most 2147483647",
                        "split the call, or run it with --device gpu");
}

// Tells whether there is anything to compute.
bool prepare_to_compute(const Arguments& call) {
  openblas::use_device_threads();
  if (std::ranges::none_of(call.arrays, &Array::writes)) return false;
  require_32_bit_indices(call);
  return true;
}

bool is_out_of_reach(const Arguments& call, const Array& array) {
  const bool may_be_unread = array.factor && !array.writes() && call[*array.factor].place == Place::kDevice;
  if (!array.used() || array.place != Place::kDevice || may_be_unread) return false;
  return !cuvet_cpu_is_reachable(static_cast<const char*>(array.pointer) +
                                 (array.table ? 0 : array.footprint.hull().begin));
}

}  // namespace

void run_now(const Arguments& call) {
  if (prepare_to_compute(call)) run_batch(BlasWork(call).call);
}

cublasStatus_t submit(const Arguments& call, cudaStream_t stream) {
  if (!prepare_to_compute(call)) return CUBLAS_STATUS_SUCCESS;
  const auto any_array = [&](auto holds) { return std::ranges::any_of(call.arrays, holds); };

  const auto work = std::make_shared<BlasWork>(call);
  if (std::ranges::any_of(work->call.arrays, [&](const Array& array) { return is_out_of_reach(call, array); }))
    return CUBLAS_STATUS_EXECUTION_FAILED;
  if (any_array([](const Array& array) { return array.used() && array.place == Place::kDevice; })) {
    const bool waits = any_array([](const Array& array) { return array.writes() && array.place == Place::kHost; });
    if (cuvet_cpu_enqueue(stream, [work] { run_batch(work->call); }, waits ? Completion::kDone : Completion::kQueued))
      return CUBLAS_STATUS_EXECUTION_FAILED;
  } else {
    run_batch(work->call);
  }
  work->return_results(call);
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace cuvet::cpu
