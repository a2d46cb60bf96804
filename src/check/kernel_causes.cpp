// Reads the cause of a kernel's bad access from its numbers: the offset, the object's size and the launch's shape.
#include <fmt/core.h>

#include "check/describe.h"
#include "check/kernel_access.h"

namespace cuvet::check {
namespace {

using Object = BadAccess::Object;

// The access in elements of its own size.
struct Pattern {
  const instrument::LaunchShape& shape;
  const BadAccess& access;
  int64_t threads;
  int64_t element_bytes = std::max<int64_t>(access.violation->size_bytes, 1);
  int64_t size_bytes = static_cast<int64_t>(access.size_bytes);
  int64_t index = access.offset_bytes / element_bytes;
  int64_t elements = size_bytes / element_bytes;
};

// An index that wrapped is a multiple of 2^32 away from one that would have been right, or nearly so.
std::string wrapped_index(const Pattern& pattern) {
  const int64_t offset = pattern.access.offset_bytes;
  for (const int64_t scale : {pattern.element_bytes, int64_t{1}, int64_t{4}, int64_t{8}, int64_t{16}}) {
    const int64_t wrap = scale << 32;
    if (offset < 0 && offset + wrap >= 0 && offset + wrap < pattern.size_bytes)
      return fmt::format(
          "the index is {}, exactly 2^32 less than one inside: a 32-bit `int` overflowed; compute the "
          "index in `size_t` or `long long`, from its first multiplication on",
          offset / scale);
    if (offset > pattern.size_bytes && offset < wrap && wrap - offset <= 1024 * scale)
      return fmt::format(
          "the index is {}, which is {} in a 32-bit `unsigned`: a subtraction went below zero; test "
          "before subtracting",
          offset / scale, (offset - wrap) / scale);
  }
  return {};
}

std::string before_start(const Pattern& pattern) {
  const uint64_t root = pattern.access.violation->root;
  if (pattern.access.block && root != 0 && root < pattern.access.base)
    return "the pointer itself lies outside every allocation, and this one is only the nearest: check the offset that "
           "was added to it";
  if (pattern.index == -1)
    return "this is index -1: a thread at the edge reaches for a neighbour that it lacks; skip or clamp that case";
  return fmt::format(
      "the index is {}: check the subtraction that makes it, and any marker for \"none\" used as an index",
      pattern.index);
}

std::string past_dynamic_shared(const Pattern& pattern) {
  if (pattern.size_bytes == 0)
    return "the launch gives no dynamic shared memory: pass its size in bytes as the third value in <<<...>>>";
  if (pattern.element_bytes > 1 && pattern.size_bytes % pattern.shape.block.count() == 0 &&
      static_cast<uint64_t>(pattern.elements) < pattern.shape.block.count())
    return fmt::format("the third value in <<<...>>> counts bytes, not elements: {} elements of {} bytes need {}",
                       pattern.size_bytes, pattern.element_bytes, pattern.size_bytes * pattern.element_bytes);
  return "raise the third value in <<<...>>>, which gives the dynamic shared memory in bytes, or keep the index below "
         "it";
}

std::string past_by_threads(const Pattern& pattern) {
  const instrument::LaunchShape& shape = pattern.shape;
  const instrument::ThreadId& who = pattern.access.violation->who;
  const auto launched = static_cast<int64_t>(shape.grid.count() * shape.block.count());
  const bool in_last_block = who.block.x + 1 == shape.grid.x || (shape.grid.y > 1 && who.block.y + 1 == shape.grid.y);
  const bool own_index = pattern.index == int64_t{who.block.x} * shape.block.x + who.thread.x;
  if (pattern.element_bytes > 1 && pattern.threads > 1 && pattern.elements + pattern.threads == pattern.size_bytes)
    return fmt::format(
        "it has {0} bytes, and {0} elements of {1} bytes are used: multiply the size by sizeof the element",
        pattern.size_bytes, pattern.element_bytes);
  if (pattern.threads == 1 && pattern.index == pattern.elements && launched <= pattern.elements + 1)
    return fmt::format(
        "this is index {0}, but the last of {0} elements is {1}: look for a `<=` that should be `<`, or for a "
        "`+ 1` that the last thread must skip",
        pattern.elements, pattern.elements - 1);
  if (launched <= pattern.elements) return {};
  if (own_index && pattern.threads == 1 && pattern.index == pattern.elements && launched > pattern.elements + 1)
    return fmt::format(
        "the guard lets index {0} through, but the last of {0} elements is {1}: compare with `<`, not `<=`",
        pattern.elements, pattern.elements - 1);
  if (own_index || (in_last_block && launched > 1))
    return fmt::format(
        "the launch has {} threads for {} elements, and {} not turned away: begin with `if (i >= n) return;`", launched,
        pattern.elements, in_last_block ? "the last block's spare threads are" : "the spare ones are");
  return {};
}

std::string past_end(const Pattern& pattern) {
  const BadAccess& access = pattern.access;
  if (access.object == Object::kDynamicShared) return past_dynamic_shared(pattern);
  if (access.offset_bytes < pattern.size_bytes)
    return fmt::format(
        "only {} of this {}-byte access lie inside: handle the last elements one by one, or round the size "
        "up to a multiple of {}",
        size_words(pattern.size_bytes - access.offset_bytes), pattern.element_bytes, pattern.element_bytes);
  if (access.object == Object::kBlock || access.object == Object::kVariable)
    if (std::string cause = past_by_threads(pattern); !cause.empty()) return cause;
  // The compiler may have merged the accesses to several elements.
  if (pattern.element_bytes > 8) return "keep the index inside it, or make it larger";
  return fmt::format(
      "this is index {}, but there is room for {} elements of {}: keep the index below that, or make it larger",
      pattern.index, pattern.elements, size_words(pattern.element_bytes));
}

std::string out_of_bounds(const Pattern& pattern) {
  const BadAccess& access = pattern.access;
  if (access.object == Object::kNull)
    return "allocate the memory before the launch, and check that the allocation succeeded and that its pointer is the "
           "one passed";
  if (!access.has_extent()) return "the pointer was never set or has been overwritten, or the index is wild";
  if (std::string cause = wrapped_index(pattern); !cause.empty()) return cause;
  return access.offset_bytes < 0 ? before_start(pattern) : past_end(pattern);
}

std::string host_pointer(const KernelLaunch& launch, const BadAccess& access) {
  const uint32_t site = access.violation->site;
  if (const host::Object object = host::find_object(access.violation->root);
      object.storage == host::Object::Storage::kGlobal)
    return fmt::format(
        "the pointer is to the host's {}: if that is a __device__ variable, pass the address that cudaGetSymbolAddress "
        "gives, and else a copy in device memory",
        object.name().empty() ? "copy of a global variable" : "`" + object.name() + "`");
  if (site < launch.kernel->sites.size() && launch.kernel->sites[site].root.kind == instrument::Root::Kind::parameter)
    return "pass a copy in device memory (cudaMalloc, then cudaMemcpy), or allocate the data with cudaMallocManaged";
  return "copying a table or struct to the device does not copy what its pointers point at: give each its own "
         "cudaMalloc and cudaMemcpy, and store those device pointers in it";
}

}  // namespace

std::string suggest_cause(const KernelLaunch& launch, const BadAccess& access, uint64_t threads) {
  switch (access.kind) {
    case report::Kind::kUseAfterFree:
      return "free it only after its last use, and update every copy of the pointer when it is allocated anew";
    case report::Kind::kKernelHostPointer:
      return host_pointer(launch, access);
    case report::Kind::kKernelMisalignedAccess:
      return fmt::format(
          "a {0}-byte access needs an address that is a multiple of {0}: round the offset up before the cast, "
          "put the widest elements first, or access smaller pieces",
          access.violation->size_bytes);
    default:
      return out_of_bounds({launch.shape, access, static_cast<int64_t>(threads)});
  }
}

}  // namespace cuvet::check
