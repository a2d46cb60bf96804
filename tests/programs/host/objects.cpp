// Host buffers in the shapes that optimisers give them. Each scenario copies all of its buffer and then, unless it is
// the correct twin, one byte more.
#include <cuda_runtime_api.h>

#include <array>
#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

#include "scenarios.h"

#define NOINLINE __attribute__((noinline))

void* device;
volatile int run_time_count = 24;

// Inlined, so that its calls can be merged.
inline void upload(const void* source, size_t bytes) { cudaMemcpy(device, source, bytes, cudaMemcpyHostToDevice); }

void upload_whole(const void* source, size_t bytes) {
  upload(source, bytes);
  if (!fixed) upload(source, bytes + 1);
}

NOINLINE void shared_slot() {
  {
    char brief[16] = {};
    upload(brief, sizeof brief);
  }
  upload(std::array<double, 50>{}.data(), 50 * sizeof(double));
  {
    float lengthy[200] = {};
    upload_whole(lengthy, sizeof lengthy);
  }
}

NOINLINE void variable_length() {
  const int count = run_time_count;
  double samples[count];
  for (double& sample : samples) sample = count;
  upload_whole(samples, count * sizeof(double));
}

NOINLINE void aligned() {
  alignas(128) float lanes[40] = {};
  void* extra = alloca(run_time_count * 8);
  upload(std::memset(extra, 0, run_time_count * 8), run_time_count * 8);
  upload_whole(lanes, sizeof lanes);
}

struct Settings {
  int count;
  double weights[9];
};

NOINLINE void take_by_value(Settings settings) { upload_whole(&settings, sizeof settings); }

void by_value() { take_by_value({run_time_count, {}}); }

NOINLINE void function_static() {
  static short table[33];
  upload_whole(table, sizeof table);
}

NOINLINE void reserved_vector() {
  std::vector<float> values;
  values.reserve(2 * run_time_count);
  for (int i = 0; i < run_time_count; ++i) values.push_back(i);
  upload_whole(values.data(), values.size() * sizeof(float));
}

// The dead vector of the round before held the same block.
NOINLINE void stale_vector() {
  for (int round = 0; round < run_time_count / 8; ++round) {
    std::unique_ptr<float[]> block(new float[64]());
    upload(block.get(), 64 * sizeof(float));
    block.reset();
    std::vector<float> later;
    later.reserve(64);
    later.resize(round + 1);
    upload(later.data(), later.size() * sizeof(float));
  }
  std::unique_ptr<float[]> owned(new float[7]());
  upload_whole(owned.get(), 7 * sizeof(float));
}

class Model {
 public:
  NOINLINE void send() const { upload_whole(weights_.data(), weights_.size() * sizeof(double)); }

 private:
  std::string name_ = "a name that is too long to be kept inline";
  std::vector<double> weights_ = std::vector<double>(run_time_count);
};

void member_vector() { std::make_unique<Model>()->send(); }

NOINLINE void reallocated() {
  char* text = static_cast<char*>(std::calloc(10, 1));
  text = static_cast<char*>(std::realloc(text, 3000));
  upload_whole(std::memset(text, 0, 3000), 3000);
  std::free(text);
}

int main(int argc, char** argv) {
  cudaMalloc(&device, 4096);
  upload("a string literal", 17);
  const int status = run_scenario(argc, argv, {SCENARIO(shared_slot), SCENARIO(variable_length), SCENARIO(aligned),
      SCENARIO(by_value), SCENARIO(function_static), SCENARIO(reserved_vector), SCENARIO(stale_vector),
      SCENARIO(member_vector), SCENARIO(reallocated)});
  cudaFree(device);
  return status;
}
