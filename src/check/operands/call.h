// A call of the runtime, the driver or a library, as data.
//
// An entry point lists the memory that the call touches, and says what it knows to be wrong with the plain arguments.
// Bounds, space, lifetime, type, overlap, initialization and order are rules over that list. Describing a correct call
// allocates nothing, and all `const char*` here must live as long as the process.
#pragma once

#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "api/function.h"
#include "check/operands/element.h"
#include "check/operands/footprint.h"
#include "host/stack.h"

namespace cuvet::check {

using Address = uintptr_t;
inline Address address_of(const void* pointer) { return reinterpret_cast<Address>(pointer); }

// A cudaStream_t. Null and cudaStreamLegacy are the legacy stream; a _ptds or _ptsz entry point passes
// cudaStreamPerThread in the place of null.
using Stream = void*;

// Whose status codes a call returns.
using api::Api;

// Where an operand must be. Pinned and managed memory satisfy all three.
enum class Space : uint8_t { kHost, kDevice, kAny };

// kNone is for memory that must exist but is left alone, such as a prefetched range.
enum class Access : uint8_t { kNone = 0, kRead = 1, kWrite = 2, kUpdate = 3 };

struct Operand {
  const char* name = "";  // the parameter, as NVIDIA's documentation calls it
  Address address = 0;
  Footprint footprint;  // an empty one is never looked at
  Space space = Space::kAny;
  Access access = Access::kRead;
  Element element = Element::kUntyped;
  // Not 0: `address` is a device array of this many pointers, and each of them has the footprint.
  size_t table_entries = 0;
  // Not 0: each pointer of the table must be a multiple of this.
  size_t entry_alignment_bytes = 0;
  bool may_bear_misalignment = false;  // on some GPUs
  // Not 0: `address` must be a multiple of this.
  size_t alignment_bytes = 0;
  // An operand that this one may be identical to (same address and pitch), as C may be A in geam; "*" for any.
  const char* in_place_with = nullptr;
  // No overlap with this operand is a mistake.
  bool may_overlap = false;
  // The host reads or writes it before the call returns, even if the call is asynchronous: an output parameter, or a
  // scalar in host pointer mode.
  bool immediate = false;
  // Its contents do not matter (a workspace): it is not read, and holds nothing known afterwards.
  bool scratch = false;
  // The call may leave anything in it, so it counts as unwritten afterwards. Its access is kUpdate.
  bool destroyed = false;
  // The routine only moves its elements (copy, swap), so it serves for any type of their size.
  bool moves_bits = false;
  // Not 0: a scalar in device memory multiplies it, and it is not read if that is zero.
  Element factor_element = Element::kUntyped;
  Address factor = 0;
  // The parameter that sets the pitch ("lda", "incx", "spitch"), for the words of a report.
  const char* pitch_name = nullptr;
  // Replaces the usual help when the operand is in the wrong space, for example to name cublasSetPointerMode.
  const char* space_help = nullptr;
  // The call that put it into a plan or descriptor, or gave it its shape there. Findings about it point at that call.
  const char* filled_by = nullptr;
  host::Stack filled_at;

  bool reads() const { return access == Access::kRead || access == Access::kUpdate; }
  bool writes() const { return access == Access::kWrite || access == Access::kUpdate; }
};

inline Operand operand(Access access, const char* name, const void* pointer, Space space, const Footprint& footprint,
                       Element element = Element::kUntyped) {
  return {name, address_of(pointer), footprint, space, access, element};
}
inline Operand reads(const char* name, const void* pointer, Space space, const Footprint& footprint,
                     Element element = Element::kUntyped) {
  return operand(Access::kRead, name, pointer, space, footprint, element);
}
inline Operand writes(const char* name, const void* pointer, Space space, const Footprint& footprint,
                      Element element = Element::kUntyped) {
  return operand(Access::kWrite, name, pointer, space, footprint, element);
}
inline Operand updates(const char* name, const void* pointer, Space space, const Footprint& footprint,
                       Element element = Element::kUntyped) {
  return operand(Access::kUpdate, name, pointer, space, footprint, element);
}

// An output parameter, such as the `devPtr` of cudaMalloc. Null is left for the back end to refuse.
template <class T>
Operand output(const char* name, T* pointer, Element element = Element::kUntyped) {
  Operand result = writes(name, pointer, Space::kHost, scalar(pointer ? sizeof(T) : 0), element);
  result.immediate = true;
  return result;
}

// What an entry point found wrong with the arguments that are not memory.
struct InvalidArgument {
  std::string message;  // a whole sentence without its full stop, naming the call
  std::string help;
  // Without a status the call is still forwarded, and the back end gives its own.
  std::optional<int> status;
};

// What a rule has found wrong with an operand.
struct Fault {
  report::Kind kind;
  const Operand& operand;
  std::string subject;    // the memory that it points into: "`spectrum`"
  size_t room_bytes = 0;  // from its address to the end of that memory, if that is known
};

struct Call {
  const char* name = "";  // as the program spells it: "cublasSgemm", not "cublasSgemm_v2"
  Api api = Api::kRuntime;
  absl::InlinedVector<Operand, 6> operands;
  Stream stream = nullptr;
  // Whether the call puts work in `stream` at all, and whether it may return before that work is done.
  bool uses_stream = false;
  bool asynchronous = false;
  // The work is only recorded in a graph, and runs any number of times later. The checker sets this for a captured
  // stream.
  bool deferred = false;
  // The bytes of operands[1] go unchanged to operands[0]. A copy's footprints may state an element size (the
  // `elemSize` of cublasSetVector) with no element type.
  bool is_copy = false;
  // It hands what it reads to other ranks, and computes nothing.
  bool only_moves = false;
  // Its work is submitted by a later call, which inspects it again. What it reads need not have been written yet.
  bool starts_later = false;
  // Of a call that puts no work in a stream, from its row in api/functions.def.
  api::OrderEffect order_effect = api::OrderEffect::kNone;
  // Its arguments name the types of its arrays, and its scalars have a type of their own, as in cublasGemmEx.
  bool mixes_types = false;
  // A failure is an answer here, not an api-error.
  bool may_fail = false;
  // The entry point has reported a finding of its own, and the call is to be refused.
  bool refused = false;
  std::optional<InvalidArgument> invalid;
  // Where another thread has given the call's handle `stream`, in place of the one that this thread chose.
  host::Stack stream_changed_at;
  // Puts a finding about one of the operands into the library's own words. It runs only while the call is judged.
  std::function<void(const Fault&, report::Finding&)> explain;

  Operand& add(const Operand& operand) { return operands.emplace_back(operand); }

  // Declares an invalid argument. The first one counts, and the operands are then not judged.
  void reject(std::string message, std::string help = {}, std::optional<int> status = {}) {
    if (!invalid) invalid = InvalidArgument{std::move(message), std::move(help), status};
  }
};

inline Call copy_call(const char* name, Api api, const Operand& destination, const Operand& source, Stream stream,
                      bool asynchronous) {
  return {.name = name,
          .api = api,
          .operands = {destination, source},
          .stream = stream,
          .uses_stream = true,
          .asynchronous = asynchronous,
          .is_copy = true};
}

}  // namespace cuvet::check
