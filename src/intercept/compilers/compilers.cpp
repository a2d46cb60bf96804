// The wrappers must call the real functions, so a jump over those will not do, and Python finds them with dlsym on the
// library's handle, which passes over a preloaded definition. So the library's own symbol table is changed to name the
// wrappers, and so are the slots of modules that were bound before that.
#include "intercept/compilers/compilers.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>
#include <vector>

#include "host/kernel_source/strings.h"
#include "host/mapping.h"
#include "intercept/loader/nvidia_code.h"
#include "intercept/root.h"

namespace cuvet::intercept {
namespace {

// A process may hold several toolkits, and nvJitLink has a function for each minor version. One beyond this number
// makes machine code without PTX.
constexpr size_t kMostCompilerCopies = 32;

constexpr std::string_view kOptionsThatKeepLines[] = {"-lineinfo", "--generate-line-info", "-G", "--device-debug",
                                                      "-g"};

// Empty if the options are to stay as they are. nvJitLink fails if it is given one twice.
std::vector<const char*> with_line_information(int64_t count, const char* const* options) {
  if (count < 0 || (count > 0 && !options)) return {};
  std::vector<const char*> all(options, options + count);
  const auto settles_it = [](const char* option) {
    return !option || std::ranges::count(kOptionsThatKeepLines, option);
  };
  if (std::ranges::any_of(all, settles_it)) return {};
  all.push_back("-lineinfo");
  return all;
}

// nvrtcCompileProgram and nvJitLinkCreate both take a handle, a count and that many options.
template <class Count>
int compile_with_lines(int (*real)(void*, Count, const char* const*), void* handle, Count count,
                       const char* const* options) {
  const std::vector<const char*> more = with_line_information(count, options);
  // The option must not be why a compilation fails.
  if (!more.empty() && real(handle, static_cast<Count>(more.size()), more.data()) == 0) return 0;
  return real(handle, count, options);
}

int create_program(int (*real)(void*, const char*, const char*, int, const char* const*, const char* const*),
                   void* program, const char* source, const char* name, int header_count, const char* const* headers,
                   const char* const* header_names) {
  const int status = real(program, source, name, header_count, headers, header_names);
  const OwnCode own;
  if (status == 0) host::remember_kernel_source(name && *name != 0 ? name : "default_program", source);
  return status;
}

// `kCall` takes the real function, and then that function's arguments.
template <auto kCall>
class Wrappers;

template <class... Arguments, int (*kCall)(int (*)(Arguments...), Arguments...)>
class Wrappers<kCall> {
 public:
  // The wrapper that calls `real`; 0 if that is a wrapper itself, or none is left. Only under the survey's lock.
  static uintptr_t around(uintptr_t real) { return choose(real, std::make_index_sequence<kMostCompilerCopies>()); }

 private:
  template <size_t kCopy>
  static int wrapper(Arguments... arguments) {
    auto* const real = reinterpret_cast<int (*)(Arguments...)>(reals[kCopy].load());
    // What NVIDIA's libraries compile is never instrumented.
    return nvidia_module_at(__builtin_return_address(0)) ? real(arguments...) : kCall(real, arguments...);
  }

  template <size_t... kCopies>
  static uintptr_t choose(uintptr_t real, std::index_sequence<kCopies...> /*copies*/) {
    const std::array wrappers{reinterpret_cast<uintptr_t>(&wrapper<kCopies>)...};
    if (std::ranges::count(wrappers, real) != 0) return 0;
    for (size_t copy = 0; copy < wrappers.size(); copy++) {
      if (reals[copy] != 0 && reals[copy] != real) continue;
      reals[copy] = real;
      return wrappers[copy];
    }
    return 0;
  }

  static constinit inline std::array<std::atomic<uintptr_t>, kMostCompilerCopies> reals{};
};

bool is_wrapped(std::string_view name) {
  return name == "nvrtcCreateProgram" || name == "nvrtcCompileProgram" || name == "nvJitLinkCreate" ||
         name.starts_with("__nvJitLinkCreate_");
}

uintptr_t wrapper_for(std::string_view name, uintptr_t real) {
  if (name == "nvrtcCreateProgram") return Wrappers<&create_program>::around(real);
  return name == "nvrtcCompileProgram" ? Wrappers<&compile_with_lines<int>>::around(real)
                                       : Wrappers<&compile_with_lines<uint32_t>>::around(real);
}

bool is_executable(uintptr_t address) {
  return dl_iterate_phdr(
             [](dl_phdr_info* module, size_t, void* wanted) -> int {
               return std::ranges::any_of(std::span(module->dlpi_phdr, module->dlpi_phnum), [&](const auto& segment) {
                 const uintptr_t offset = reinterpret_cast<uintptr_t>(wanted) - module->dlpi_addr - segment.p_vaddr;
                 return segment.p_type == PT_LOAD && (segment.p_flags & PF_X) && offset < segment.p_memsz;
               });
             },
             reinterpret_cast<void*>(address)) != 0;
}

bool overwrite_word(uint64_t& word, uint64_t value) {
  const auto address = reinterpret_cast<uintptr_t>(&word);
  void* const page = reinterpret_cast<void*>(address & -static_cast<uintptr_t>(getpagesize()));
  const bool is_protected = !host::is_accessible_now(address, host::Permission::kWrite);
  const int protection = PROT_READ | (is_executable(address) ? PROT_EXEC : 0);
  if (is_protected && mprotect(page, getpagesize(), protection | PROT_WRITE) != 0) return false;
  std::atomic_ref(word).store(value);
  if (is_protected) mprotect(page, getpagesize(), protection);
  return true;
}

// Points each exported name of the function at its wrapper.
bool wrap_definition(const ElfFile::Function& function, uintptr_t bias) {
  auto* const real = reinterpret_cast<void*>(bias + function.offset);
  bool has_changed = false;
  Dl_info found{};
  for (void* symbol = nullptr; dladdr1(real, &found, &symbol, RTLD_DL_SYMENT) != 0 && found.dli_saddr == real;) {
    const uintptr_t wrapper = wrapper_for(function.name, bias + function.offset);
    if (!wrapper || !overwrite_word(static_cast<Elf64_Sym*>(symbol)->st_value, wrapper - bias)) break;
    has_changed = true;
  }
  return has_changed;
}

// A slot that is not bound yet points into its own module, and will be bound to the wrapper.
bool wrap_imports(const ElfFile& file, uintptr_t bias) {
  const std::string_view symbols = file.section(".dynsym"), names = file.section(".dynstr");
  bool has_changed = false;
  for (const char* section : {".rela.plt", ".rela.dyn"}) {
    base::for_each_record<Elf64_Rela>(file.section(section), [&](const Elf64_Rela& relocation) {
      const auto symbol = base::record_at<Elf64_Sym>(symbols, ELF64_R_SYM(relocation.r_info) * sizeof(Elf64_Sym));
      const std::string_view name = base::string_at(names, symbol.st_name);
      if (symbol.st_shndx != SHN_UNDEF || !is_wrapped(name)) return;
      auto& slot = *reinterpret_cast<uint64_t*>(bias + relocation.r_offset);
      Dl_info importer{}, target{};
      if (dladdr(&slot, &importer) == 0 || dladdr(reinterpret_cast<void*>(slot), &target) == 0 ||
          importer.dli_fbase == target.dli_fbase)
        return;
      if (const uintptr_t wrapper = wrapper_for(name, slot)) has_changed |= overwrite_word(slot, wrapper);
    });
  }
  return has_changed;
}

}  // namespace

bool wrap_compilers(const ElfFile& file, std::span<const ElfFile::Function> functions, uintptr_t bias) {
  bool has_changed = false, imports = false;
  for (const ElfFile::Function& function : functions) {
    if (!is_wrapped(function.name)) continue;
    if (function.offset == 0)
      imports = true;
    else
      has_changed |= wrap_definition(function, bias);
  }
  return (imports && wrap_imports(file, bias)) || has_changed;
}

}  // namespace cuvet::intercept
