// gfortran compiles Fortran files; nvcc compiles the rest and links. Other words before "--" are flags for nvcc, and
// those that both compilers spell alike go to gfortran too.
#include "cli/compile.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "api/library.h"
#include "cli/installation.h"

namespace cuvet::cli {
namespace {

using Say = std::function<void(const std::string&)>;

constexpr size_t kMaxCompiledMebibytes = 256;
constexpr int kOldestArchitecture = 75;  // that both CUDA 12 and 13 compile for

struct Renamed {
  std::string_view old_name, new_name;
};

constexpr Renamed kRenamedCalls[] = {
    {"cudaThreadSynchronize", "cudaDeviceSynchronize"},
    {"cudaThreadExit", "cudaDeviceReset"},
    {"cudaThreadSetLimit", "cudaDeviceSetLimit"},
    {"cudaThreadGetLimit", "cudaDeviceGetLimit"},
    {"cudaThreadSetCacheConfig", "cudaDeviceSetCacheConfig"},
    {"cudaThreadGetCacheConfig", "cudaDeviceGetCacheConfig"},
};

// Gone with no like-for-like successor: named when the build fails.
constexpr Renamed kRemovedFeatures[] = {
    {"cutil.h", "plain checks of each call's cudaError_t"},
    {"cutil_inline.h", "plain checks of each call's cudaError_t"},
    {"cuPrintf", "printf, which works in kernels"},
    {"cudaBindTexture", "a texture object from cudaCreateTextureObject"},
};

// What a source's own words show that it needs.
struct Implied {
  std::string_view sign, flag;
};
constexpr Implied kImpliedFlags[] = {
    {"#pragma omp", "-Xcompiler=-fopenmp"},
    {"<omp.h>", "-Xcompiler=-fopenmp"},
    {"<cublasLt.h>", "-lcublasLt"},
    {"<nvrtc.h>", "-lnvrtc"},
};

constexpr std::string_view kCallsForRelocatableCode[] = {"separate compilation", "relocatable device code",
                                                         "Unresolved extern function"};

bool chooses_relocatable_code(const std::string& flag) {
  return flag.starts_with("-rdc") || flag.starts_with("--relocatable-device-code");
}

// As -Xcompiler and --ptxas-options do, unless their value is joined to them.
bool takes_flags(const std::string& flag) {
  return flag.find('=') == flag.npos && (flag.starts_with("-X") || flag.ends_with("-options"));
}

// Everyday flags of GCC's that nvcc does not know.
bool is_for_host_compiler(const std::string& flag) {
  const Words known{"-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-fopenmp", "-pthread"};
  return std::ranges::count(known, flag) > 0 || flag.starts_with("-march=");
}

// The number in the first "sm_20" or "compute_20" of a flag, or 0.
int architecture_in(const std::string& flag) {
  for (const std::string_view prefix : {"compute_", "sm_"})
    if (const size_t at = flag.find(prefix); at != flag.npos) return std::atoi(flag.c_str() + at + prefix.size());
  return 0;
}

struct Request {
  Words sources, flags, arguments;
  bool wants_emulation = false;
};

Request read_request(const Words& operands, const Say& say) {
  const Words target_flags{"-arch", "-code", "-gencode", "--gpu-architecture", "--gpu-code", "--generate-code"};
  Request request;
  const auto end = std::ranges::find(operands, "--");
  if (end != operands.end()) request.arguments.assign(end + 1, operands.end());
  for (auto at = operands.begin(); at != end; ++at) {
    std::string word = *at;
    if (std::ranges::count(target_flags, word) > 0 && at + 1 != end) word += '=' + *++at;
    const int architecture =
        std::ranges::count(target_flags, word.substr(0, word.find('='))) > 0 ? architecture_in(word) : 0;
    if (word == "-deviceemu" || word == "--device-emulation") {
      request.wants_emulation = true;
      say(word + " is gone from nvcc; its place is taken by cuvet's --device cpu");
    } else if (architecture > 0 && architecture < kOldestArchitecture) {
      say(fmt::format("{} names a GPU that current CUDA no longer builds for; using nvcc's default instead", word));
    } else if (word == "-o" || word == "-c") {
      throw Failure{fmt::format("{} has no place here: cuvet builds in a folder of its own and runs the result", word),
                    "leave it out, or build with nvcc -g -lineinfo and give cuvet the program"};
    } else if (!word.starts_with('-') && is_source_name(word)) {
      request.sources.push_back(word);
    } else if (!word.starts_with('-') && !at[-1].starts_with('-') && !has_extension(word, ".o .a .so")) {
      throw Failure{fmt::format("`{}` is neither a source file nor a compiler's flag", word),
                    "the program's arguments go after --, as in cuvet app.cu -- " + shell_quoted(word)};
    } else {
      request.flags.push_back(word);
    }
  }
  return request;
}

std::string c_string_literal(std::string_view text) {
  std::string literal = "\"";
  for (const unsigned char c : text)
    literal += c < ' ' || c == '"' || c == '\\' || c == '?' ? fmt::format("\\{:03o}", c) : std::string(1, c);
  return literal + '"';
}

// It knows none in capitals.
std::string extension_for_nvcc(const Path& source) {
  std::string extension = source.extension();
  for (char& letter : extension) letter = static_cast<char>(std::tolower(letter));
  return extension;
}

class Build {
 public:
  Build(Path folder, Supervisor& supervisor, Words flags)
      : folder_(std::move(folder)), supervisor_(supervisor), flags_(std::move(flags)) {
    const std::optional<Toolkit> toolkit = find_toolkit();
    if (!toolkit)
      throw Failure{"compiling needs nvcc, which is not in PATH",
                    "install the CUDA toolkit (it needs no GPU) or the extra `cuvet[nvcc]`, or set CUDA_HOME"};
    toolkit_ = *toolkit;
  }

  void add(const std::string& source, const Say& say) {
    const std::string text = read_file(source, "the source file", kMaxCompiledMebibytes);
    const Path path = std::filesystem::absolute(source).lexically_normal();
    if (is_fortran_name(path)) return add_fortran(path);
    cuda_files_ += extension_for_nvcc(path) == ".cu";
    for (const auto& [sign, flag] : kImpliedFlags)
      if (text.find(sign) != text.npos) implied_.emplace(flag);
    for (const auto& [old_name, new_name] : kRenamedCalls)
      if (text.find(old_name) != text.npos)
        say(fmt::format("{} is now called {}; {} is built with the new name", old_name, new_name, source));
    for (const auto& [old_name, new_name] : kRemovedFeatures)
      if (text.find(old_name) != text.npos)
        advice_ = fmt::format("{} is no longer part of CUDA: use {}", old_name, new_name);
    const bool suits_nvcc =
        path.native().find_first_of("$`\"\\,\n") == std::string::npos && path.extension() == extension_for_nvcc(path);
    inputs_.push_back(suits_nvcc ? path : stand_in(path, text));
  }

  void link(const Path& program) {
    Words command{toolkit_.nvcc, "-g", "-Wno-deprecated-gpu-targets", "--extended-lambda", "-o", program};
    if (std::ranges::count(flags_, "-G") == 0) command.emplace_back("-lineinfo");
    if (cuda_files_ > 1) command.emplace_back("-rdc=true");
    for (const auto& [old_name, new_name] : kRenamedCalls)
      command.push_back(fmt::format("-D{}={}", old_name, new_name));
    command.push_back("-I" + (plain_alias(installation_root()) / "include").string());
    for (const Words& words : {inputs_, flags_for_nvcc(), libraries()})
      command.insert(command.end(), words.begin(), words.end());
    run_nvcc(command);
  }

 private:
  Path next_name(const Path& extension) const {
    return folder_ / fmt::format("{}{}", inputs_.size(), extension.string());
  }

  // nvcc hands file names to a shell in double quotes. A file whose path would not stay text there is compiled from a
  // copy that still goes by its name.
  Path stand_in(const Path& source, std::string_view text) {
    const Path neighbours = next_name(".folder");
    std::filesystem::create_directory_symlink(source.parent_path(), neighbours);
    flags_.push_back("-I" + neighbours.string());
    Path copy = next_name(extension_for_nvcc(source));
    replace_file(copy, fmt::format("#line 1 {}\n{}", c_string_literal(source.native()), without_byte_order_mark(text)));
    return copy;
  }

  void add_fortran(const Path& source) {
    const std::optional<Path> gfortran = find_in_path("gfortran");
    if (!gfortran)
      throw Failure{"compiling Fortran needs gfortran, which is not in PATH", "install it: apt install gfortran"};
    Words command{*gfortran,
                  "-g",
                  "-c",
                  source,
                  "-o",
                  next_name(".o"),
                  "-J" + folder_.string(),
                  "-I" + (library_folder() / "fortran").string()};
    for (auto flag = flags_.begin(); flag != flags_.end(); ++flag) {
      if (!is_shared_flag(*flag) && !is_fortran_flag(*flag)) continue;
      command.push_back(*flag);
      if (flag->size() == 2 && *flag != "-O" && flag + 1 != flags_.end()) command.push_back(*++flag);
    }
    run_compiler(command);
    inputs_.push_back(next_name(".o"));
    has_fortran_ = true;
  }

  static bool is_shared_flag(const std::string& flag) {
    return flag.starts_with("-D") || flag.starts_with("-U") || flag.starts_with("-I") || flag.starts_with("-O");
  }

  bool is_fortran_flag(const std::string& flag) const {
    const bool is_for_nvcc = flag.starts_with("-fmad") || flag.starts_with("-ftz") || flag.starts_with("-forward");
    return flag == "-cpp" || (flag.starts_with("-f") && !is_for_nvcc);
  }

  // NVIDIA's wheels have only the names with a version, and in a folder that their nvcc does not search.
  Path folder_to_link_from() const {
    if (toolkit_.libraries.empty() || std::filesystem::exists(toolkit_.libraries / "libcudart.so"))
      return toolkit_.libraries;
    Path links = folder_ / "libraries";
    std::filesystem::create_directory(links);
    for (const Path& file : std::filesystem::directory_iterator(toolkit_.libraries)) {
      std::string name = file.filename();
      if (const size_t version = name.find(".so."); version != name.npos) name.resize(version + std::strlen(".so"));
      if (!std::filesystem::is_symlink(links / name)) std::filesystem::create_symlink(file, links / name);
    }
    return links;
  }

  Words libraries() {
    Words words{"-Xlinker", "--as-needed"};
    const Path linkable = folder_to_link_from();
    if (linkable != toolkit_.libraries) words.push_back("-L" + linkable.string());
    if (has_fortran_) words.insert(words.end(), {fortran_archive(false), "-lgfortran"});
    for (const api::Library& library : api::kLibraries)
      if (library.linked && (toolkit_.libraries.empty() || access((linkable / library.file_name()).c_str(), F_OK) == 0))
        words.push_back(fmt::format("-l{}", library.stem));
    words.insert(words.end(), implied_.begin(), implied_.end());
    if (access((toolkit_.libraries / "stubs/libcuda.so").c_str(), F_OK) == 0)
      words.insert(words.end(), {"-L" + (plain_alias(toolkit_.libraries) / "stubs").string(), "-lcuda"});
    if (!toolkit_.libraries.empty())
      words.insert(words.end(), {"-Xlinker", "-rpath=" + plain_alias(toolkit_.libraries).string()});
    return words;
  }

  bool succeeds(const Words& command, int output) {
    return supervisor_.wait(supervisor_.start(command[0], command, {{"TMPDIR", folder_}}, output, output)) == 0;
  }

  void run_compiler(const Words& command) {
    if (!succeeds(command, STDERR_FILENO)) throw build_failure(command);
  }

  Failure build_failure(const Words& command) const {
    return {fmt::format("{} could not build the program", Path(command[0]).filename().string()), advice_};
  }

  // Only nvcc can tell whether a kernel launches kernels or calls into another file, so its messages are held back
  // until it is clear that they are not a call for relocatable device code.
  void run_nvcc(Words command) {
    const Path log = folder_ / "nvcc.log";
    const Descriptor file(open(log.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
    if (!file) throw write_failure(log);
    const bool has_built = succeeds(command, file.get());
    const std::string messages = read_file(log, "nvcc's output", kMaxCompiledMebibytes);
    const auto is_said = [&](std::string_view words) { return messages.find(words) != messages.npos; };
    if (!has_built && std::ranges::none_of(command, chooses_relocatable_code) &&
        std::ranges::any_of(kCallsForRelocatableCode, is_said)) {
      command.emplace_back("-rdc=true");
      return run_compiler(command);
    }
    write_fully(STDERR_FILENO, messages);
    if (!has_built) throw build_failure(command);
  }

  Words flags_for_nvcc() const {
    Words flags;
    for (const std::string& flag : flags_) {
      const bool is_a_value = !flags.empty() && takes_flags(flags.back());
      if (!is_a_value && is_for_host_compiler(flag))
        flags.push_back("-Xcompiler=" + flag);
      else if (is_a_value || !has_fortran_ || !is_fortran_flag(flag))
        flags.push_back(flag);
    }
    return flags;
  }

  Path folder_;
  Supervisor& supervisor_;
  Words flags_;
  Toolkit toolkit_;
  Words inputs_;
  std::set<std::string> implied_;
  std::string advice_ = "its messages are above";
  int cuda_files_ = 0;
  bool has_fortran_ = false;
};

}  // namespace

bool starts_with_source(const Words& operands) { return is_source_name(operands[0]) && !is_elf_file(operands[0]); }

CompiledProgram compile(const Words& operands, const Path& folder, Supervisor& supervisor, const Say& say) {
  const Request request = read_request(operands, say);
  if (request.sources.empty()) throw Failure{fmt::format("`{}` reads as a flag", operands[0]), "write ./ before it"};
  Build build(folder, supervisor, request.flags);
  for (const std::string& source : request.sources) build.add(source, say);
  const Path linked = folder / "a.out", program = folder / "bin" / Path(request.sources[0]).stem();
  build.link(linked);
  std::filesystem::create_directory(program.parent_path());
  std::filesystem::rename(linked, program);
  CompiledProgram result{{program}, request.wants_emulation};
  result.command.insert(result.command.end(), request.arguments.begin(), request.arguments.end());
  return result;
}

}  // namespace cuvet::cli
