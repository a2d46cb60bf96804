// The thunking form of the binding: its routines take host arrays, and copy them to the device and back.
//
// An array travels without the gaps between its columns or elements, so nothing that lies there is read or written.
// Bands and packed triangles travel from their first element to their last. A call's copies share one allocation.
#include <algorithm>
#include <cstdlib>

#include "blas/arguments.h"
#include "fortran/binding.h"

namespace cuvet::fortran {
namespace {

using blas::Array;

constexpr int kAlignmentBytes = 256;

// The part of a host array that travels, in elements, and where its copy lies in the call's allocation.
struct Thunk {
  const Array* array = nullptr;  // null if nothing travels
  int first = 0, rows = 1, columns = 1, host_pitch = 1;
  blas::Word device_ld = 1;
  size_t offset_bytes = 0;

  int element_bytes() const { return static_cast<int>(array->footprint.element_bytes); }
  size_t size_bytes() const { return static_cast<size_t>(first + columns) * rows * element_bytes(); }
};

using Thunks = std::array<Thunk, blas::kSlots>;

Thunk plan_thunk(const blas::Arguments& arguments, blas::Slot slot) {
  using enum blas::Family;
  const Array& array = arguments[slot];
  const blas::Family family = arguments.family();
  const check::Span hull = array.footprint.hull();
  Thunk thunk{&array};
  const blas::Word span = hull.size() / thunk.element_bytes();
  if (slot == blas::Slot::kX || slot == blas::Slot::kY) {
    thunk.host_pitch = std::max<int>(std::abs(array.ld), 1);
    thunk.columns = (span - 1) / thunk.host_pitch + 1;
    thunk.device_ld = array.ld / thunk.host_pitch;
  } else if (!array.ld_name || family == kGbmv || family == kSbmv || family == kTbmv || family == kTbsv) {
    thunk.first = hull.begin / thunk.element_bytes();
    thunk.columns = span;
    thunk.device_ld = array.ld;
  } else {
    thunk.device_ld = thunk.rows = array.footprint.rows;
    thunk.columns = array.footprint.columns;
    thunk.host_pitch = array.ld;
  }
  return thunk;
}

// Returns the size of the allocation, in units of the alignment.
int plan_thunks(const blas::Arguments& arguments, Thunks& thunks) {
  size_t units = 0;
  for (const blas::Parameter& parameter : arguments.routine->parameters) {
    if (!is_on_device(*arguments.routine, parameter) || !arguments[parameter.slot].used()) continue;
    Thunk& thunk = thunks[static_cast<int>(parameter.slot)] = plan_thunk(arguments, parameter.slot);
    thunk.offset_bytes = units * kAlignmentBytes;
    units += (thunk.size_bytes() + kAlignmentBytes - 1) / kAlignmentBytes;
  }
  return static_cast<int>(units);
}

enum class Way { kUp, kDown };

cublasStatus_t move_array(Way way, const Thunk& thunk, char* allocation) {
  const int size = thunk.element_bytes();
  const size_t first_bytes = static_cast<size_t>(thunk.first) * size;
  char* host = static_cast<char*>(thunk.array->pointer) + first_bytes;
  char* device = allocation + thunk.offset_bytes + first_bytes;
  if (thunk.rows == 1)
    return way == Way::kUp ? cublasSetVector(thunk.columns, size, host, thunk.host_pitch, device, 1)
                           : cublasGetVector(thunk.columns, size, device, 1, host, thunk.host_pitch);
  return way == Way::kUp ? cublasSetMatrix(thunk.rows, thunk.columns, size, host, thunk.host_pitch, device, thunk.rows)
                         : cublasGetMatrix(thunk.rows, thunk.columns, size, device, thunk.rows, host, thunk.host_pitch);
}

// An output triangle goes up too, since its whole square comes back.
cublasStatus_t move_arrays(Way way, const Thunks& thunks, char* allocation) {
  for (const Thunk& thunk : thunks) {
    if (!thunk.array || !allocation) continue;
    if (way == Way::kDown ? thunk.array->writes() : thunk.array->reads() || !thunk.array->footprint.rectangular())
      if (const cublasStatus_t status = move_array(way, thunk, allocation)) return status;
  }
  return CUBLAS_STATUS_SUCCESS;
}

// cuBLAS wants a valid pointer even for an array with nothing to read, such as a unit triangle of order one.
void point_at_copies(const blas::Routine& routine, const Thunks& thunks, char* allocation, Words& words) {
  for (size_t i = 0; i < routine.parameters.size(); ++i) {
    const blas::Parameter& parameter = routine.parameters[i];
    const Thunk& thunk = thunks[static_cast<int>(parameter.slot)];
    if (is_on_device(routine, parameter)) words[i] = reinterpret_cast<blas::Word>(allocation) + thunk.offset_bytes;
    if (parameter.role == blas::Role::kLd && thunk.array) words[i] = thunk.device_ld;
  }
}

cublasStatus_t call_with_host_arrays(const blas::Routine& routine, void* function, void* const* references) {
  Words words = load_words(routine, references);
  blas::Arguments arguments = blas::decode(routine, words.data());
  if (const Array& beta = arguments[blas::Slot::kBeta]; beta.reads() && blas::is_zero(beta.pointer, beta.type))
    blas::apply_zero(arguments, blas::Slot::kBeta);
  Thunks thunks;
  // Without thunks, cuBLAS refuses the call or returns before it looks at an array.
  const int units = arguments.flaw ? 0 : plan_thunks(arguments, thunks);
  void* allocation = nullptr;
  if (const cublasStatus_t status = units ? cublasAlloc(units, kAlignmentBytes, &allocation) : CUBLAS_STATUS_SUCCESS)
    return keep_status(status);
  point_at_copies(routine, thunks, static_cast<char*>(allocation), words);
  cublasStatus_t status = move_arrays(Way::kUp, thunks, static_cast<char*>(allocation));
  if (status == CUBLAS_STATUS_SUCCESS) status = call(routine, function, words);
  if (status == CUBLAS_STATUS_SUCCESS) status = move_arrays(Way::kDown, thunks, static_cast<char*>(allocation));
  if (allocation) cublasFree(allocation);
  return keep_status(status);
}

}  // namespace

int enter(const blas::Routine& routine, void* function, void* const* references) {
  return routine.legacy ? call_with_host_arrays(routine, function, references)
                        : call_with_device_pointers(routine, function, references);
}

}  // namespace cuvet::fortran
