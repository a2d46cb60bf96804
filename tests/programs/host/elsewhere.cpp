// Host code in a file that the CUDA compiler never sees.
#include <cstddef>

void store_first(float* values, float value) {
  values[0] = value;  // OTHER-FILE
}

// Keeps the optimiser from removing an array.
void use(const volatile void*) {}
