#include "base/old_libc.h"

#include <link.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <span>

namespace cuvet::base {

LoadedModule loaded_module_at(const void* address) {
  struct Search {
    uintptr_t address;
    LoadedModule found;
  } search{reinterpret_cast<uintptr_t>(address)};
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* data) {
        LoadedModule module{UINTPTR_MAX, 0, info->dlpi_name};
        for (const auto& segment : std::span(info->dlpi_phdr, info->dlpi_phnum)) {
          if (segment.p_type != PT_LOAD) continue;
          module.begin = std::min(module.begin, info->dlpi_addr + segment.p_vaddr);
          module.end = std::max(module.end, info->dlpi_addr + segment.p_vaddr + segment.p_memsz);
        }
        Search& wanted = *static_cast<Search*>(data);
        if (module.holds(wanted.address)) wanted.found = module;
        return wanted.found.path ? 1 : 0;
      },
      &search);
  return search.found;
}

pid_t thread_id() { return static_cast<pid_t>(syscall(SYS_gettid)); }

}  // namespace cuvet::base
