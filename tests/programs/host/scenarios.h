// Runs the scenario that the first argument names; a second argument, "fixed", chooses its correct twin.
#pragma once

#include <cstdio>
#include <cstring>
#include <initializer_list>

struct Scenario {
  const char* name;
  void (*run)();
};
#define SCENARIO(name) Scenario{#name, name}

inline bool fixed = false;

inline int run_scenario(int argc, char** argv, std::initializer_list<Scenario> scenarios) {
  fixed = argc > 2;
  for (const Scenario& scenario : scenarios) {
    if (argc < 2 || std::strcmp(argv[1], scenario.name) != 0) continue;
    scenario.run();
    std::puts("ok");
    return 0;
  }
  return 2;
}
