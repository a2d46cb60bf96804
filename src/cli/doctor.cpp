// Each line is one thing looked for; a remedy follows those that are lacking.
#include "cli/doctor.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "api/library.h"
#include "cli/binary.h"
#include "cli/installation.h"
#include "cli/run/preload.h"
#include "ptx/cubin.h"
#include "ptx/fatbin.h"

namespace cuvet::cli {
namespace {

std::string present(std::string_view subject, std::string_view state) {
  return fmt::format("ok       {:14} {}\n", subject, printable(state));
}

std::string lacking(std::string_view subject, std::string_view state, std::string_view remedy) {
  return fmt::format("missing  {:14} {}\n{:24}{}\n", subject, printable(state), "", printable(remedy));
}

std::string libraries_line() {
  try {
    checked_environment({}, {});
    return present("cuvet", CUVET_VERSION ", with its libraries in " + library_folder().string());
  } catch (const Failure& failure) {
    return lacking("cuvet", failure.message, failure.help);
  }
}

std::string gpu_line() {
  const GpuProbe gpu = probe_gpu();
  return gpu.works ? present("GPU", gpu.description)
                   : lacking("GPU", gpu.description, "none is needed: programs run on the CPU device");
}

std::string output_of(const Words& command) {
  Supervisor supervisor;
  const PrivateFolder folder;
  const Path answer = folder.path() / "answer";
  const Descriptor file(open(answer.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  supervisor.wait(supervisor.start(command[0], command, {}, file.get(), file.get()));
  return read_start(answer, 1 << 20);
}

std::string nvcc_release(const Path& nvcc) {
  const Words words = split(output_of({nvcc, "--version"}), " ,\n");
  const auto release = std::ranges::find(words, "release");
  return words.end() - release > 1 ? "CUDA " + release[1] : "a CUDA of unknown version";
}

std::string toolkit_line() {
  if (const std::optional<Toolkit> toolkit = find_toolkit())
    return present("toolkit", fmt::format("{}, {}", nvcc_release(toolkit->nvcc), toolkit->nvcc.string()));
  return lacking(
      "toolkit", "nvcc is not in PATH",
      "needed only to build programs: install the CUDA toolkit or the extra `cuvet[nvcc]`, or set CUDA_HOME");
}

std::string tool_line(const std::string& tool, std::string_view use) {
  const std::optional<Path> path = find_in_path(tool);
  return path ? present(tool, path->string())
              : lacking(tool, "not in PATH", fmt::format("needed only for {}: apt install {}", use, tool));
}

std::string cache_line() {
  try {
    return present("cache", claim_cache().string());
  } catch (const Failure& failure) {
    return lacking("cache", failure.message,
                   "kernels are compiled anew in each run until CUVET_CACHE names a folder of your own");
  }
}

struct DeviceCode {
  std::set<std::string> ptx_targets, machine_targets;
  bool has_lines = false;
};

bool has_line_directive(std::string_view text) {
  return text.find(".loc ") != text.npos || text.find(".loc\t") != text.npos;
}

void survey_fatbin(const ptx::Fatbin& fatbin, DeviceCode& code) {
  for (const ptx::FatbinEntry& entry : fatbin) {
    if (entry.kind == ptx::FatbinEntry::Kind::kMachineCode) {
      const std::string target = fmt::format("sm_{}", entry.architecture);
      code.machine_targets.insert(target);
      if (!ptx::choose_ptx(fatbin, entry.architecture) && ptx::holds_ptx(ptx::unpack(entry))) {
        code.ptx_targets.insert(fmt::format("inside the machine code for {}", target));
        code.has_lines = true;
      }
    }
    if (entry.kind != ptx::FatbinEntry::Kind::kPtx) continue;
    code.ptx_targets.insert(fmt::format("compute_{}", entry.architecture));
    code.has_lines = code.has_lines || has_line_directive(ptx::unpack(entry));
  }
}

std::string device_code_lines(const Path& program) {
  DeviceCode code;
  try {
    for (const std::string& section : read_device_code(program)) {
      for (std::string_view rest = section; !rest.empty();) {
        const size_t size = ptx::fatbin_size(rest);
        if (size > 0) survey_fatbin(ptx::read_fatbin(rest), code);
        rest.remove_prefix(std::min(size > 0 ? size : 8, rest.size()));  // fatbins are aligned, with padding between
      }
    }
  } catch (const std::exception& error) {
    return lacking("PTX", fmt::format("its device code cannot be read: {}", error.what()), "build the program again");
  }
  const auto list = [](const std::set<std::string>& targets) { return join({targets.begin(), targets.end()}, ", "); };
  if (code.ptx_targets.empty())
    return lacking(
        "PTX",
        fmt::format("only machine code, for {}: its kernels cannot be checked, nor run on the CPU device",
                    list(code.machine_targets)),
        "nvcc: -lineinfo, or -arch=sm_80 rather than -code=sm_80; CMake: CUDA_ARCHITECTURES 80 rather than 80-real");
  return present("PTX", list(code.ptx_targets)) +
         (code.has_lines ? present("kernel lines", "reports can point into kernels")
                         : lacking("kernel lines", "reports name the kernel, but not its line",
                                   "nvcc: -lineinfo; CMake: cuvet_instrument(TARGET)"));
}

std::string runtime_line(const Binary& binary) {
  if (binary.needs("libcudart.")) return present("CUDA runtime", "shared");
  if (!binary.has_device_code) return "";
  if (binary.has_symbols) return present("CUDA runtime", "static, with symbols");
  return lacking("CUDA runtime",
                 "static and stripped: a GPU checks its calls at the driver, and the CPU device cannot run it",
                 "do not strip, or nvcc: -cudart shared; CMake: CMAKE_CUDA_RUNTIME_LIBRARY=Shared");
}

std::string binary_lines(const std::string& name, const Path& program, const Binary& binary) {
  std::string text = fmt::format("\n{}:\n", printable(name));
  if (!binary.is_dynamic && binary.needed_libraries.empty())
    text += lacking("loader", "it is linked statically, so cuvet cannot be loaded into it", "link without -static");
  text += binary.has_debug_information ? present("debug info", "reports can name host lines and variables")
                                       : lacking("debug info", "reports name host functions, but no lines or variables",
                                                 "nvcc: -g; CMake: CMAKE_BUILD_TYPE=RelWithDebInfo");
  text += runtime_line(binary);
  return text + (binary.has_device_code ? device_code_lines(program)
                                        : present("PTX", "none needed: it has no kernels of its own"));
}

// NVIDIA's libraries are checked at their calls or listed as unchecked, so their kernels do not matter.
bool is_nvidias_library(std::string_view soname) {
  return std::ranges::any_of(api::kLibraries,
                             [&](const api::Library& row) { return soname.starts_with(row.file_name()); });
}

// The shared libraries with kernels of their own, as the loader would find them. ldd prints "NAME => PATH (ADDRESS)".
std::string library_lines(const Path& program) {
  const std::optional<Path> ldd = find_in_path("ldd");
  if (!ldd) return lacking("libraries", "ldd is not in PATH", "name each shared library to cuvet doctor in turn");
  const std::string listing = output_of({*ldd, std::filesystem::absolute(program)});
  std::string missing, found;
  for (const std::string_view line : split_lines(listing)) {
    constexpr std::string_view kArrow = " => ";
    const size_t arrow = line.find(kArrow);
    const std::string_view soname = trim(line.substr(0, arrow));
    if (arrow == line.npos || is_nvidias_library(soname)) continue;
    const std::string_view rest = line.substr(arrow + kArrow.size());
    const std::string path(rest.substr(0, rest.rfind(" (")));
    if (rest == "not found")
      missing += lacking("library", fmt::format("{} is not found", soname), "add its folder to LD_LIBRARY_PATH");
    else if (const std::optional<Binary> library = inspect_binary(path); library && library->has_device_code)
      found += binary_lines(short_path(path), path, *library);
  }
  return missing + found;
}

std::string program_lines(const std::string& name) {
  const Path program = access(name.c_str(), R_OK) == 0 ? Path(name) : locate_program(name);
  const std::optional<Binary> binary = inspect_binary(program);
  if (!binary)
    throw Failure{fmt::format("`{}` is not a compiled program or library", name),
                  "name the binary that holds the CUDA code"};
  return binary_lines(name, program, *binary) + (binary->needed_libraries.empty() ? "" : library_lines(program));
}

}  // namespace

std::string diagnosis(const std::string& program) {
  const std::string about_program = program.empty() ? "" : program_lines(program);
  return libraries_line() + gpu_line() + toolkit_line() + tool_line("gfortran", "Fortran") + tool_line("gdb", "--gdb") +
         cache_line() + about_program;
}

}  // namespace cuvet::cli
