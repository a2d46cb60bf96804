// One program holds many mistakes, each with its correct twin.
//
// `program NAME` makes the mistake of one scenario; `program` alone runs every twin. A comment on the faulty line gives
// the kind and, between bars, words that the report must have.
#pragma once

#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

struct Scenario {
  Scenario(const char* name, void (*body)(bool)) : name(name), body(body), next(first) { first = this; }

  const char* name;
  void (*body)(bool bad);
  Scenario* next;
  static inline Scenario* first = nullptr;
};

#define SCENARIO(name)                              \
  __attribute__((noipa)) void name(bool bad);       \
  static Scenario name##_scenario(#name, name);     \
  void name([[maybe_unused]] bool bad)

#define REQUIRE(condition) \
  if (!(condition)) std::printf("line %d: %s does not hold\n", __LINE__, #condition), std::exit(1)

constexpr cudaMemcpyKind kUp = cudaMemcpyHostToDevice, kDown = cudaMemcpyDeviceToHost, kAcross = cudaMemcpyDeviceToDevice;

int main(int argc, char** argv) {
  for (const Scenario* scenario = Scenario::first; scenario; scenario = scenario->next) {
    if (argc > 1 && std::strcmp(argv[1], scenario->name) != 0) continue;
    scenario->body(argc > 1);
    if (argc == 1 && cudaGetLastError() != cudaSuccess) return std::printf("%s left an error\n", scenario->name), 1;
  }
  std::puts("ok");
}
