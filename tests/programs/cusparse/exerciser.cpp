// An ordinary cuSPARSE program that prints what the library does, for comparison between a GPU and the CPU device.
//
//   results      a digest of what each seeded use leaves in memory
//   footprints   each use again with one array an element short, which cuvet must refuse
//   corners      the statuses of unusual arguments
//   types        the combinations of types that are supported
#include "corners.h"

constexpr unsigned kSeeds = 12;

static void show_results(const std::string& only) {
  for (const auto& [name, use] : kUses) {
    if (!only.empty() && only != name) continue;
    printf("%s", name);
    for (unsigned seed = 0; seed < kSeeds; ++seed) {
      Trial trial(seed);
      const int status = status_of([&] { use(trial); });
      printf(" %d/%.7g", status, status ? 0 : trial.digest);
    }
    puts("");
  }
}

static void try_short_arrays() {
  int refusals = 0;
  for (const auto& [name, use] : kUses)
    for (unsigned seed = 0; seed < 4; ++seed) {
      Trial whole(seed);
      if (status_of([&] { use(whole); }) != 0) continue;
      for (int shortened = 0; shortened < whole.array_count(); ++shortened) {
        Trial trial(seed, shortened);
        const bool refused = status_of([&] { use(trial); }) != 0;
        refusals += refused;
        if (refused != (trial.short_array != nullptr)) printf("%s, seed %u: array %d is not exact\n", name, seed, shortened);
      }
    }
  printf("%d refusals\n", refusals);
}

int main(int count, char** arguments) {
  const std::string part = count > 1 ? arguments[1] : "", only = count > 2 ? arguments[2] : "";
  setvbuf(stdout, nullptr, _IOLBF, 0);
  must(cusparseCreate(&handle));
  if (part == "results") show_results(only);
  if (part == "footprints") try_short_arrays();
  for (const char* name : kGeneric) {
    if (!only.empty() && only != name) continue;
    if (part == "corners") show_generic_corners(name);
    if (part == "types") show_types(name);
  }
  if (part == "corners" && (only.empty() || only == "descriptors")) show_descriptor_corners();
  if (part == "corners" && (only.empty() || only == "legacy")) show_legacy_corners();
  return cusparseDestroy(handle);
}
