#include "intercept/libs/mpi/library.h"

#include <dlfcn.h>

#include <cstring>

#include "intercept/root.h"
#include "report/writer.h"

namespace cuvet::intercept::mpi {

// A language binding may have loaded MPI for itself alone.
void* find_function(const char* name) {
  const OwnCode own;
  void* function = dlsym(RTLD_NEXT, name);
  for (const char* soname : {"libmpi.so.40", "libmpi.so.12", "libmpich.so.12", "libmpi_abi.so.0", "libmpi.so"})
    if (void* library = function ? nullptr : dlopen(soname, RTLD_LAZY | RTLD_NOLOAD)) function = dlsym(library, name);
  dlerror();
  return function;
}

void* require_function(const char* name) {
  if (void* function = find_function(name)) return function;
  report::unsupported("the library that has this program's MPI was not found", "name it in LD_PRELOAD");
}

const Constants& constants() {
  static const Constants known = [] {
    constexpr Constants kOpenMpi{1, -2, sizeof(void*)}, kStandardAbi{1, -3, sizeof(void*)},
        kMpich{~Word{0}, -1, sizeof(int)};
    int major = -1, minor = -1;
    if (auto* abi_version = reinterpret_cast<int (*)(int*, int*)>(find_function("PMPI_Abi_get_version")))
      abi_version(&major, &minor);
    return major > 0 ? kStandardAbi : find_function("ompi_mpi_comm_world") ? kOpenMpi : kMpich;
  }();
  return known;
}

Word handle_at(Word array, int index) {
  Word handle = 0;
  const size_t size_bytes = constants().handle_bytes;
  std::memcpy(&handle, reinterpret_cast<const void*>(array + index * size_bytes), size_bytes);
  return handle;
}

bool is_made_cuda_aware() { return report::settings().cuda_aware_mpi && runs_on_cpu(); }

// On a GPU, one that does not say gets the benefit of the doubt.
bool takes_device_memory() {
  static const bool aware = [] {
    if (runs_on_cpu()) return is_made_cuda_aware();
    auto* query = reinterpret_cast<int (*)()>(find_function("MPIX_Query_cuda_support"));
    return !query || query() != 0;
  }();
  return aware;
}

}  // namespace cuvet::intercept::mpi
