// cublas_exerciser routines|types [PART PARTS]   prints what each routine does; PART of PARTS shares out the work
// cublas_exerciser helpers|lt                    the same for the other functions
// cublas_exerciser footprints SEED               tests the described footprints, under cuvet
#include <cstdio>
#include <cstdlib>

#include "exerciser.h"

int main(int argc, char** argv) {
  using namespace cuvet::exerciser;
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  const std::string mode = argc > 1 ? argv[1] : "";
  if (mode == "helpers" || mode == "lt") {
    mode == "lt" ? print_lt_outcomes() : print_helper_outcomes();
    return 0;
  }
  const int number = argc > 2 ? std::atoi(argv[2]) : 0, parts = argc > 3 ? std::atoi(argv[3]) : 1;
  cublasHandle_t handle = nullptr;
  if (cublasCreate_v2(&handle) || cublasInit()) return 2;
  const int failures = mode == "footprints" ? test_footprints(handle, number) : 0;
  for (int index = 0; const Routine& routine : cuvet::blas::routines()) {
    if (index++ % parts != number) continue;
    if (mode == "routines") print_routine_outcomes(handle, routine);
    if (mode == "types" && !std::string(routine.symbol).ends_with("_64")) print_type_outcomes(handle, routine);
  }
  cublasDestroy_v2(handle);
  cublasShutdown();
  return failures != 0;
}
