// NVIDIA's libraries, as libraries.def describes them. Whatever needs a list of libraries reads this one.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "api/toolkit.h"

#define CUVET_STATUS(...)

namespace cuvet::api {

enum class Api : uint8_t {
#define CUVET_LIBRARY(id, ...) id,
#include "api/libraries.def"
#undef CUVET_LIBRARY
};

struct Library {
  Api api{};
  std::string_view title;   // for reports
  std::string_view stem;    // "cublas" in libcublas.so and -lcublas
  std::string_view prefix;  // of its symbols; it picks them out of a module, and says nothing of what they do
  std::string_view marker;  // a module that defines this function holds the whole library
  bool linked = false;      // by cuvet, when it compiles a program

  // The rest is for a library that cuvet checks.
  std::array<std::string_view, kToolkitCount> versions{};  // of its sonames: one for each toolkit, or one for all
  std::string_view headers;                                // each function that they declare gets an entry point
  std::string_view status_type;
  Api statuses_of{};                 // the library whose status codes it returns
  int invalid_value = 0;             // its status for a bad argument
  std::string_view on_cpu;           // cuvet's library that serves it on the CPU device
  std::array<int, 3> after_fault{};  // the statuses that its calls may give once a kernel has faulted
  bool partial = false;              // its unsupported functions need no rows in functions.def

  constexpr bool is_checked() const { return !headers.empty(); }

  // "libcublas.so", which every soname of the library starts with.
  std::string file_name() const { return std::string("lib").append(stem).append(".so"); }
  std::string soname(int toolkit) const {
    return file_name().append(".").append(versions[versions[1].empty() ? 0 : toolkit_index(toolkit)]);
  }
};

inline constexpr std::array kLibraries = [] {
  using enum Api;
  return std::array{
#define CUVET_LIBRARY(id, ...) Library{.api = (id), __VA_ARGS__},
#include "api/libraries.def"
#undef CUVET_LIBRARY
  };
}();

#undef CUVET_STATUS

constexpr const Library& library(Api api) { return kLibraries[static_cast<size_t>(api)]; }

// The runtime and the driver share their handles and the numbers of their statuses.
constexpr bool is_runtime_or_driver(Api api) { return api == Api::kRuntime || api == Api::kDriver; }

// Whether a file holds one of the libraries or a part of one, as libcudnn_ops.so.9 does.
constexpr bool is_library_file(std::string_view file_name) {
  return file_name.starts_with("lib") && std::ranges::any_of(kLibraries, [&](const Library& known) {
           // Many a program's own library starts as the driver's name does.
           return file_name.substr(3).starts_with(known.api == Api::kDriver ? "cuda.so" : known.stem);
         });
}

// Null for the runtime and the driver, which name their own statuses, and for an unknown one.
const char* status_name(Api api, int status);
// Empty if its row does not say.
const char* status_meaning(Api api, int status);

}  // namespace cuvet::api
