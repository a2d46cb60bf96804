// What is on this machine: cuvet's own libraries, a GPU, the CUDA toolkit, and a cache.
#pragma once

#include <optional>
#include <string>

#include "base/toolkit.h"
#include "cli/files.h"
#include "cli/text.h"

namespace cuvet::cli {

// The folder that holds bin/cuvet, found from the launcher's own place so that the tree can be moved; and its
// lib/cuvet.
Path installation_root();
Path library_folder();

struct GpuProbe {
  bool works = false;
  std::string description;  // the GPU's name, or why there is none
};

GpuProbe probe_gpu();

using base::Toolkit;

// Besides the usual places, it may be in the build folder that `make` filled, or among the wheels beside cuvet's.
std::optional<Toolkit> find_toolkit();

// What a Fortran program links: the binding, cuBLAS and the runtime.
Path fortran_archive(bool thunking);
Words fortran_flags(bool thunking);

// Makes the folder of compiled kernels. Fails if it cannot be the user's alone.
Path claim_cache();

}  // namespace cuvet::cli
