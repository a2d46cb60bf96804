// Stands in for librmm.so. With -DRESOURCE=cuda_memory_resource it is no pool, and with -DANNOTATED it announces its blocks.
#include <cuda_runtime_api.h>
#include <cuvet/annotate.h>

namespace rmm {

struct RESOURCE {
  static void* allocate(size_t size) {
    void* block = nullptr;
    cudaMalloc(&block, 2 * size);
    return block;
  }
};

extern "C" void* tensor_allocate(size_t size) {
  void* block = RESOURCE::allocate(size);
#ifdef ANNOTATED
  cuvet_pool_allocate("pool", block, size);
#endif
  return block;
}

}  // namespace rmm
