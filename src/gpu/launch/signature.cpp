#include "gpu/launch/signature.h"

#include <absl/container/flat_hash_map.h>

#include <cstring>
#include <mutex>

#include "arch/memory.h"
#include "device/null_page.h"
#include "gpu/launch/driver.h"

namespace cuvet::gpu {
namespace {

constexpr size_t kMostPointerArguments = 64;

// The driver takes a CUkernel for a CUfunction in a launch, but has other functions to describe it.
struct KernelHandle {
  CUfunction function = nullptr;
  bool is_kernel = false;

  const char* name() const {
    const char* name = nullptr;
    const CUresult status = is_kernel ? CUVET_DRIVER(cuKernelGetName)(&name, reinterpret_cast<CUkernel>(function))
                                      : CUVET_DRIVER(cuFuncGetName)(&name, function);
    return status == CUDA_SUCCESS ? name : nullptr;
  }

  // 0 past the last one.
  size_t parameter_bytes(size_t index) const {
    size_t offset = 0, size_bytes = 0;
    const CUresult status = is_kernel ? CUVET_DRIVER(cuKernelGetParamInfo)(reinterpret_cast<CUkernel>(function), index,
                                                                           &offset, &size_bytes)
                                      : CUVET_DRIVER(cuFuncGetParamInfo)(function, index, &offset, &size_bytes);
    return status == CUDA_SUCCESS ? size_bytes : 0;
  }
};

struct KnownSignature {
  KernelHandle handle;
  const Signature* signature = nullptr;

  // Libraries unload their kernels out of sight, and the driver then gives the handle to another.
  bool is_current() const {
    const char* const name = signature ? handle.name() : nullptr;
    if (!name || signature->name != name) return false;
    const std::vector<size_t>& sizes = signature->parameter_bytes;
    return sizes.empty() || handle.parameter_bytes(sizes.size() - 1) == sizes.back();
  }
};

KnownSignature read_signature(CUfunction function) {
  for (const bool is_kernel : {false, true}) {
    const KernelHandle handle{function, is_kernel};
    const char* const name = handle.name();
    if (!name) continue;
    auto* const signature = new Signature{name, {}, is_kernel};
    while (const size_t size_bytes = handle.parameter_bytes(signature->parameter_bytes.size()))
      signature->parameter_bytes.push_back(size_bytes);
    return {handle, signature};
  }
  return {};
}

// Inside a struct only a word that points at an allocation counts, since two ints look like an address too.
void add_pointers(const check::Allocations& allocations, const void* bytes, size_t size_bytes, uint32_t position,
                  check::UncheckedLaunch& launch) {
  for (size_t offset = 0; offset + sizeof(check::Address) <= size_bytes; offset += sizeof(check::Address)) {
    check::Address word = 0;
    std::memcpy(&word, static_cast<const std::byte*>(bytes) + offset, sizeof word);
    if (word < device::kNullPageBytes || word >> arch::kAddressBits != 0 ||
        (size_bytes != sizeof word && !allocations.may_hold(word)))
      continue;
    if (launch.pointers.size() < kMostPointerArguments)
      launch.pointers.push_back({word, position});
    else
      launch.has_more_pointers = true;
  }
}

}  // namespace

const Signature& signature_of(CUfunction function) {
  static const auto& unknown = *new Signature;
  static auto& signatures = *new absl::flat_hash_map<CUfunction, KnownSignature>;
  static constinit std::mutex mutex;
  if (!function) return unknown;
  std::unique_lock lock(mutex);
  KnownSignature known = signatures[function];
  lock.unlock();
  if (known.is_current()) return *known.signature;
  known = read_signature(function);
  lock.lock();
  signatures[function] = known;
  return known.signature ? *known.signature : unknown;
}

void find_pointer_arguments(const check::Allocations& allocations, const Signature& signature, void** arguments,
                            void** extra, check::UncheckedLaunch& launch) {
  for (uint32_t index = 0; arguments && index < signature.parameter_bytes.size() && arguments[index]; ++index)
    add_pointers(allocations, arguments[index], signature.parameter_bytes[index], index + 1, launch);
  const void* buffer = nullptr;
  size_t size_bytes = 0;
  // A library may pass keys that are not documented, whose values need not follow them.
  for (; extra && (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER || extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE); extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER)
      buffer = extra[1];
    else if (extra[1])
      size_bytes = *static_cast<size_t*>(extra[1]);
  }
  if (buffer) add_pointers(allocations, buffer, size_bytes, 0, launch);
  if (arguments ? signature.parameter_bytes.empty() : extra && (!buffer || size_bytes == 0))
    launch.has_more_pointers = true;
}

}  // namespace cuvet::gpu
