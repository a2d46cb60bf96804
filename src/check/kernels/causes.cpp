// Reads the cause of a kernel's bad access from its numbers (the offset, the object's size and the launch's shape)
// and from what its index is computed from.
#include <fmt/core.h>

#include <bit>

#include "analysis/index_sources.h"
#include "check/explain/describe.h"
#include "check/explain/kernel_wording.h"
#include "check/kernels/access.h"
#include "check/kernels/arguments.h"
#include "host/mapping.h"
#include "report/demangle.h"

namespace cuvet::check {
namespace {

using Object = BadAccess::Object;

constexpr int64_t kWidestVectorBytes = 32;

// The access in elements of its own size.
struct Pattern {
  const device::LaunchShape& shape;
  const BadAccess& access;
  int64_t threads;
  analysis::IndexSources sources;
  int64_t element_bytes = std::max<int64_t>(access.violation->size_bytes, 1);
  int64_t size_bytes = static_cast<int64_t>(access.size_bytes);
  int64_t index = access.offset_bytes / element_bytes;
  int64_t elements = size_bytes / element_bytes;

  const device::ThreadId& who() const { return access.violation->who; }
  int64_t launched() const { return static_cast<int64_t>(shape.grid.count() * shape.block.count()); }
  bool in_last_block() const {
    return who().block.x + 1 == shape.grid.x || (shape.grid.y > 1 && who().block.y + 1 == shape.grid.y);
  }
  bool is_from_data() const { return sources.loaded && sources.axes() == 0 && !sources.unknown; }
  bool has_several_axes() const { return std::popcount(sources.axes()) > 1; }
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
  if (pattern.access.allocation && root != 0 && root < pattern.access.base)
    return "the pointer itself lies outside every allocation, and this one is only the nearest: check the offset that "
           "was added to it";
  if (pattern.is_from_data())
    return fmt::format("the index is {}, and comes from a value in memory: {}", pattern.index,
                       pattern.sources.loaded_byte ? "a `char` above 127 is negative, so read it as `unsigned char`"
                                                   : "test that first; a negative one often stands for \"none\"");
  if (pattern.index < -1 && pattern.has_several_axes() && pattern.who().block.y == 0 && pattern.who().thread.y == 0)
    return fmt::format(
        "the index is {}: a thread of the first row reaches for a row before it; skip or clamp that case",
        pattern.index);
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

std::string past_by_data(const Pattern& pattern) {
  if (pattern.sources.counter)
    return fmt::format(
        "the index comes from an atomic counter, which has passed the {} elements: test its value before using it, "
        "and set it to 0 before each round",
        pattern.elements);
  if (!pattern.is_from_data()) return {};
  return fmt::format("this is index {}, but the last of {} elements is {}; it comes from a value in memory: {}",
                     pattern.index, pattern.elements, pattern.elements - 1,
                     pattern.index == pattern.elements
                         ? "check that the data count from 0, and any loop that starts there"
                         : "test that against the size first");
}

// Each thread takes the element of its own number, counted from where the pointer points.
std::string past_by_own_element(const Pattern& pattern) {
  const BadAccess& access = pattern.access;
  const uint64_t root = access.violation->root, start = root - access.base < access.size_bytes ? root - access.base : 0;
  const int64_t stride = std::max<int64_t>(pattern.sources.stride_bytes, pattern.element_bytes);
  const int64_t room = (pattern.size_bytes - static_cast<int64_t>(start)) / stride;
  const int64_t own = int64_t{pattern.who().block.x} * pattern.shape.block.x + pattern.who().thread.x;
  if ((access.offset_bytes - static_cast<int64_t>(start)) / stride != own || pattern.launched() <= room + 1) return {};
  if (start != 0)
    return fmt::format(
        "the pointer starts at offset {}, which leaves {} elements for {} threads: pass the number that is left, and "
        "turn the other threads away",
        start, room, pattern.launched());
  if (pattern.threads == 1 && own == room)
    return fmt::format(
        "the guard lets index {0} through, but the last of {0} elements is {1}: compare with `<`, not `<=`", room,
        room - 1);
  if (room > 0 && pattern.threads % room == 0 && own == room && stride > 1)
    return fmt::format(
        "{} threads take an element of {} each, but there is room for {}: check the count and the type in the "
        "allocation's size, and that spare threads are turned away",
        room + pattern.threads, size_words(stride), room);
  if (room + pattern.threads < pattern.launched() || !pattern.in_last_block())
    return fmt::format(
        "{} threads take an element of {} each, but there is room for {}: make the allocation as large as the count "
        "that the kernel is given, and begin with `if (i >= n) return;`",
        room + pattern.threads, size_words(stride), room);
  return fmt::format(
      "the launch has {} threads for {} elements, and the last block's spare threads are not turned away: begin with "
      "`if (i >= n) return;`",
      pattern.launched(), room);
}

std::string past_by_threads(const Pattern& pattern) {
  const analysis::IndexSources& sources = pattern.sources;
  if (pattern.element_bytes > 1 && pattern.threads > 1 && pattern.elements + pattern.threads == pattern.size_bytes)
    return fmt::format(
        "it has {0} bytes, and {0} elements of {1} bytes are used: multiply the size by sizeof the element",
        pattern.size_bytes, pattern.element_bytes);
  if (sources.block_axes == 1 && sources.thread_axes == 0 && pattern.index == pattern.who().block.x)
    return fmt::format(
        "the launch has {} blocks for {} elements: allocate one for each block, rounding up as the grid does",
        pattern.shape.grid.x, pattern.elements);
  if (sources.thread_axes == 1 || (sources.unknown && sources.axes() == 0))
    if (std::string cause = past_by_own_element(pattern); !cause.empty()) return cause;
  if (!pattern.has_several_axes() || (pattern.threads == 1 && pattern.index == pattern.elements)) return {};
  if (pattern.launched() > pattern.elements && pattern.in_last_block())
    return fmt::format(
        "the launch has {} threads for {} elements: turn the last blocks' spare threads away in every dimension, and "
        "check that the index uses this array's own row length",
        pattern.launched(), pattern.elements);
  return fmt::format(
      "this is index {}, but there is room for {} elements: check the order of the coordinates, and that the index "
      "uses "
      "this array's own row length",
      pattern.index, pattern.elements);
}

// The index counts from where the pointer points, as after the header of a library's array.
std::string one_past_end(const Pattern& pattern) {
  const uint64_t start = pattern.access.violation->root - pattern.access.base;
  const bool is_shifted = pattern.access.allocation && start != 0 && start < pattern.access.size_bytes;
  const int64_t room = pattern.elements - (is_shifted ? static_cast<int64_t>(start) / pattern.element_bytes : 0);
  return fmt::format(
      "{0}this is index {1}, but the last of {1} elements is {2}: look for a `<=` that should be `<` or a `+ 1` too "
      "many, or make it larger",
      is_shifted ? fmt::format("from the pointer at offset {}, ", start) : "", room, room - 1);
}

std::string past_end(const Pattern& pattern) {
  const BadAccess& access = pattern.access;
  const bool is_all_dynamic =
      access.object == Object::kAllShared && access.size_bytes == pattern.shape.dynamic_shared_bytes;
  if (access.object == Object::kDynamicShared || is_all_dynamic) return past_dynamic_shared(pattern);
  if (access.offset_bytes < pattern.size_bytes && pattern.element_bytes > kWidestVectorBytes)
    return fmt::format("there is room for only {} of the {} that are moved: move less, or make it larger",
                       pattern.size_bytes - access.offset_bytes, size_words(pattern.element_bytes));
  if (access.offset_bytes < pattern.size_bytes)
    return fmt::format(
        "only {} of this {}-byte access lie inside: handle the last elements one by one, or round the size "
        "up to a multiple of {}",
        size_words(pattern.size_bytes - access.offset_bytes), pattern.element_bytes, pattern.element_bytes);
  if (access.allocation && access.allocation->pitch_bytes != 0 && pattern.element_bytes > 1)
    return fmt::format(
        "its {} rows lie {} bytes apart: a pitch counts bytes, so add `row * pitch` to a `char*`, and keep the row "
        "below {}",
        pattern.size_bytes / access.allocation->pitch_bytes, access.allocation->pitch_bytes,
        pattern.size_bytes / access.allocation->pitch_bytes);
  if (std::string cause = past_by_data(pattern); !cause.empty()) return cause;
  if (access.object == Object::kSharedArray && pattern.index == pattern.who().thread.x &&
      pattern.sources.thread_axes == 1)
    return fmt::format("the block has {} threads for {} elements: size the array and the block by one constant",
                       pattern.shape.block.x, pattern.elements);
  if (access.object == Object::kAllocation || access.object == Object::kVariable)
    if (std::string cause = past_by_threads(pattern); !cause.empty()) return cause;
  if (pattern.index == pattern.elements && pattern.element_bytes <= 8 &&
      (pattern.threads == 1 || pattern.sources.axes() == 0))
    return one_past_end(pattern);
  // The compiler may have merged the accesses to several elements.
  if (pattern.element_bytes > 8) return "keep the index inside it, or make it larger";
  return fmt::format(
      "this is index {}, but there is room for {} elements of {}: keep the index below that, or make it larger",
      pattern.index, pattern.elements, size_words(pattern.element_bytes));
}

std::string out_of_bounds(const Pattern& pattern, bool is_loaded) {
  const BadAccess& access = pattern.access;
  if (access.object == Object::kNull && is_loaded)
    return "the pointer was read from memory: test it for null, as at the end of a list or after a malloc that failed, "
           "and check that the host has set it";
  if (access.object == Object::kNull)
    return "allocate the memory before the launch, and check that the allocation succeeded and that its pointer is the "
           "one passed";
  if (!access.has_extent()) return "the pointer was never set or has been overwritten, or the index is wild";
  if (std::string cause = wrapped_index(pattern); !cause.empty()) return cause;
  return access.offset_bytes < 0 ? before_start(pattern) : past_end(pattern);
}

// An axis along which the launch has one thread adds nothing to an index.
analysis::IndexSources sources_in(const KernelLaunch& launch, uint32_t site) {
  const auto long_axes = [](const device::Dim3& extent) { return 1 | (extent.y > 1) << 1 | (extent.z > 1) << 2; };
  analysis::IndexSources sources = analysis::find_index_sources(*launch.kernel, site);
  sources.thread_axes &= long_axes(launch.shape.block);
  sources.block_axes &= long_axes(launch.shape.grid);
  return sources;
}

std::string reference_parameter(const analysis::Kernel& kernel, uint32_t site) {
  if (site >= kernel.sites.size() || kernel.sites[site].root.kind != analysis::Root::Kind::kParameter) return {};
  const std::vector<std::string> types = report::parameter_types(kernel.entry_function().name);
  const size_t number = argument_number(kernel, kernel.sites[site].root.index);
  if (types.size() != kernel.parameter_offsets.size() || !types[number - 1].ends_with('&')) return {};
  return fmt::format(
      "argument {} is a reference, so the kernel gets the host's address: take it by value, or, for a "
      "result, pass a pointer to device memory",
      number);
}

std::string host_pointer(const Allocations& allocations, const KernelLaunch& launch, const BadAccess& access) {
  const uint32_t site = access.violation->site;
  if (std::string cause = reference_parameter(*launch.kernel, site); !cause.empty()) return cause;
  if (Address held = 0; host::peek(access.violation->root, &held, sizeof held))
    if (const AllocationRef allocation = allocations.find(held);
        allocation && allocation->base == held && !allocation->host_accessible())
      return "this host memory holds a device pointer: pass that pointer itself, without `&`, or copy the table or "
             "struct "
             "that holds it to the device";
  const host::Object object = host::find_object(access.violation->root);
  if (object.name().starts_with("vtable for"))
    return "an object with virtual functions cannot be copied from the host, since it points at the host's table of "
           "them: construct it in device code";
  if (object.storage == host::Object::Storage::kGlobal)
    return fmt::format(
        "the pointer is to the host's {}: if that is a __device__ variable, pass the address that cudaGetSymbolAddress "
        "gives, and else a copy in device memory",
        object.name().empty() ? "copy of a global variable" : "`" + object.name() + "`");
  if (site < launch.kernel->sites.size() && launch.kernel->sites[site].root.kind == analysis::Root::Kind::kParameter)
    return "pass a copy in device memory (cudaMalloc, then cudaMemcpy), or allocate the data with cudaMallocManaged";
  return "copying a table or struct to the device does not copy what its pointers point at: give each its own "
         "cudaMalloc and cudaMemcpy, and store those device pointers in it";
}

}  // namespace

std::string suggest_cause(const Allocations& allocations, const KernelLaunch& launch, const BadAccess& access,
                          uint64_t threads) {
  const analysis::Kernel& kernel = *launch.kernel;
  const uint32_t site = access.violation->site;
  switch (access.kind) {
    case report::Kind::kUseAfterFree:
      return "free it only after its last use, and update every copy of the pointer when it is allocated anew";
    case report::Kind::kWrongMemorySpace:
      return other_device_help(*access.allocation, launch.device);
    case report::Kind::kKernelHostPointer:
      return host_pointer(allocations, launch, access);
    case report::Kind::kKernelMisalignedAccess:
      return fmt::format(
          "an access of {0} bytes needs an address that is a multiple of {0}: round the offset up before the cast, "
          "put the widest elements first, or access smaller pieces",
          access.violation->size_bytes);
    default:
      if (access.has_extent() && is_in_library_algorithm(kernel, site))
        return "the algorithm is given a range, an output or an index that reaches outside it: check the ends of the "
               "ranges, and that the output is as long as the input";
      return out_of_bounds({launch.shape, access, static_cast<int64_t>(threads), sources_in(launch, site)},
                           site < kernel.sites.size() && kernel.sites[site].root.kind == analysis::Root::Kind::kReg &&
                               kernel.sites[site].candidates.empty());
  }
}

}  // namespace cuvet::check
