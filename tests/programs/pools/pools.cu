// pools SCENARIO [bad]: memory from pools and mappings. Each scenario is correct unless it is given `bad`.
#include <cublas_v2.h>
#include <cuda.h>
#include <dlfcn.h>
#include <nvtx3/nvToolsExtMem.h>
#include <nvtx3/nvToolsExtMemCudaRt.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>

#include "bump_allocator.h"

static bool bad;
static int host[1 << 12];
constexpr size_t kMiB = 1 << 20;

__global__ void fill(int* to, int first, int count) {
  for (int i = first + threadIdx.x; i < first + count; i += blockDim.x) to[i] = i;  // fill-line
}
__global__ void add(const int* from, int* to, int count) {
  for (int i = threadIdx.x; i < count; i += blockDim.x) to[i] += from[i];  // add-line
}
__global__ void copy_last(const int* end, int* to) { *to = end[-1]; }
__global__ void add_through(int** table, int from, int to, int count) {
  for (int i = threadIdx.x; i < count; i += blockDim.x) table[to][i] += table[from][i];  // table-line
}
__global__ void count_up(int* counter) { atomicAdd(counter, 1); }  // atomic-line

static void expect(bool holds) {
  if (holds || bad) return;
  puts("wrong");
  exit(3);
}

static int fetch(const int* from) {
  int value = -1;
  cudaMemcpy(&value, from, sizeof value, cudaMemcpyDeviceToHost);
  return value;
}

template <class T = int>
static T* zeros(size_t count) {
  T* made = nullptr;
  cudaMalloc(&made, count * sizeof(T));
  cudaMemset(made, 0, count * sizeof(T));
  return made;
}

static void add_by_table(int* from, int* to, int count) {
  int* pointers[] = {from, to};
  int** table = zeros<int*>(2);
  cudaMemcpy(table, pointers, sizeof pointers, cudaMemcpyHostToDevice);
  add_through<<<1, 32>>>(table, 0, 1, count);
  cudaFree(table);
}

// Two blocks of a bump allocator that touch.
struct Neighbours {
  BumpAllocator pool{kMiB};
  int *first = pool.allocate<int>(64, "first"), *second = pool.allocate<int>(64, "second");

  Neighbours() {
    fill<<<1, 32>>>(first, 0, 64);
    fill<<<1, 32>>>(second, 0, 64);
  }
};

// An arena whose blocks the scenario announces itself.
struct Arena {
  int* base = nullptr;
  Arena() { cudaMalloc(&base, kMiB); }
  ~Arena() { cudaFree(base); }

  int* take(size_t offset, size_t count) {
    cuvet_pool_allocate(this, base + offset, count * sizeof(int));
    return base + offset;
  }
  void give_back(int* block) { cuvet_pool_free(this, block); }  // give-back-line
};

struct Heap {
  nvtxDomainHandle_t domain = nvtxDomainCreateA("pools");
  int* base = nullptr;
  nvtxMemHeapHandle_t handle;

  explicit Heap(uint32_t usage = NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR) {
    cudaMalloc(&base, 4096);
    const nvtxMemVirtualRangeDesc_t whole{4096, base};
    const nvtxMemHeapDesc_t heap{NVTX_EXT_COMPATID_MEM,         sizeof heap,  0,     usage,
                                 NVTX_MEM_TYPE_VIRTUAL_ADDRESS, sizeof whole, &whole};
    handle = nvtxMemHeapRegister(domain, &heap);
  }
  ~Heap() { cudaFree(base); }

  int* take(size_t offset, size_t count) {
    const nvtxMemVirtualRangeDesc_t range{count * sizeof(int), base + offset};
    const nvtxMemRegionsRegisterBatch_t batch{NVTX_EXT_COMPATID_MEM, sizeof batch, NVTX_MEM_TYPE_VIRTUAL_ADDRESS, handle, 1, sizeof range, &range};
    nvtxMemRegionsRegister(domain, &batch);
    return base + offset;
  }
  void resize(int* region, size_t count) {
    const nvtxMemVirtualRangeDesc_t range{count * sizeof(int), region};
    const nvtxMemRegionsResizeBatch_t batch{NVTX_EXT_COMPATID_MEM, sizeof batch, NVTX_MEM_TYPE_VIRTUAL_ADDRESS, 1, sizeof range, &range};
    nvtxMemRegionsResize(domain, &batch);
  }
  void give_back(int* region) {
    const nvtxMemRegionRef_t reference{region};
    const nvtxMemRegionsUnregisterBatch_t batch{NVTX_EXT_COMPATID_MEM, sizeof batch, NVTX_MEM_REGION_REF_TYPE_POINTER, 1, sizeof reference, &reference};
    nvtxMemRegionsUnregister(domain, &batch);
  }
  void name(int* region, const char* text) {
    nvtxMemRegionNameDesc_t name{NVTX_MEM_REGION_REF_TYPE_POINTER, NVTX_MESSAGE_TYPE_REGISTERED, {region}};
    name.name.registered = nvtxDomainRegisterStringA(domain, text);
    const nvtxMemRegionsNameBatch_t batch{NVTX_EXT_COMPATID_MEM, sizeof batch, 0, 1, sizeof name, &name};
    nvtxMemRegionsName(domain, &batch);
  }
  void permit(int* region, uint32_t flags, nvtxMemPermissionsHandle_t permissions = nullptr) {
    const nvtxMemPermissionsAssignRegionDesc_t rule{flags, NVTX_MEM_REGION_REF_TYPE_POINTER, {region}};
    const nvtxMemPermissionsAssignBatch_t batch{NVTX_EXT_COMPATID_MEM, sizeof batch, 0,
        permissions ? permissions : nvtxMemCudaGetProcessWidePermissions(domain), 1, sizeof rule, &rule};
    nvtxMemPermissionsAssign(domain, &batch);
  }
  void mark(int* from, size_t count) {
    const nvtxMemVirtualRangeDesc_t range{count * sizeof(int), from};
    const nvtxMemMarkInitializedBatch_t batch{NVTX_EXT_COMPATID_MEM, sizeof batch, NVTX_MEM_TYPE_VIRTUAL_ADDRESS, 1, sizeof range, &range};
    nvtxMemCudaMarkInitialized(domain, nullptr, 0, &batch);
  }
  int* filled(size_t offset, int count) {
    int* region = take(offset, count);
    fill<<<1, 32>>>(region, 0, count);
    return region;
  }
};

// Four pages of addresses, of which the scenario maps some.
struct Mapped {
  static constexpr size_t kPageBytes = 2 * kMiB;
  static constexpr int kPage = kPageBytes / sizeof(int);
  CUdeviceptr start = 0;
  int* base = nullptr;

  Mapped() {
    cudaFree(nullptr);
    cuMemAddressReserve(&start, 4 * kPageBytes, 0, 0, 0);
    base = reinterpret_cast<int*>(start);
  }
  void map(int page, bool grants = true) {
    CUmemAllocationProp properties{CU_MEM_ALLOCATION_TYPE_PINNED, {}, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    CUmemGenericAllocationHandle memory = 0;
    properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_FABRIC;  // most machines refuse that
    if (cuMemCreate(&memory, kPageBytes, &properties, 0) != CUDA_SUCCESS) {
      properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_NONE;
      cuMemCreate(&memory, kPageBytes, &properties, 0);
    }
    cuMemMap(start + page * kPageBytes, kPageBytes, 0, memory, 0);
    cuMemRelease(memory);
    if (grants) grant(page, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
  }
  void grant(int page, CUmemAccess_flags flags) {
    const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, 0}, flags};
    cudaDeviceSynchronize();
    cuMemSetAccess(start + page * kPageBytes, kPageBytes, &access, 1);
  }
  void unmap(int page) {
    cudaDeviceSynchronize();
    cuMemUnmap(start + page * kPageBytes, kPageBytes);
  }
};

// What Kokkos does with the tool that its variable names.
struct Kokkos {
  struct Space {
    char name[64];
  };
  void* tool = dlopen(getenv("KOKKOS_TOOLS_LIBS"), RTLD_NOW | RTLD_GLOBAL);
  char* header = nullptr;
  int* view = nullptr;

  template <class... Arguments>
  void tell(const char* name, Arguments... arguments) {
    reinterpret_cast<void (*)(Arguments...)>(dlsym(tool, name))(arguments...);
  }
  Kokkos() {
    bool settings[256] = {true};
    tell("kokkosp_request_tool_settings", 1U, +settings);
    expect(!settings[0]);
    cudaMalloc(&header, 128 + 400);
    tell("kokkosp_allocate_data", Space{"Cuda"}, "pressure", header, uint64_t{400});
    cudaMemcpy(header, host, 128, cudaMemcpyHostToDevice);
    view = reinterpret_cast<int*>(header + 128);
  }
  ~Kokkos() {
    cudaMemcpy(host, header, 128, cudaMemcpyDeviceToHost);
    cudaFree(header);
  }
  void parallel_fill(const char* label, int first, int count) {
    uint64_t number = 0;
    tell("kokkosp_begin_parallel_for", label, 0U, &number);
    fill<<<1, 32>>>(view, first, count);
    tell("kokkosp_end_parallel_for", number);
  }
};

// Captures the work, and launches it twice.
template <class Work, class Between>
static void replay(Work work, Between between) {
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaStreamCreate(&stream);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  work(stream);
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&executable, graph, 0);
  cudaGraphLaunch(executable, stream);
  between();
  cudaGraphLaunch(executable, stream);
  cudaStreamSynchronize(stream);
}

template <class Use>
static void share_with_child(Use use) {
  int ends[2];
  expect(pipe(ends) == 0);
  cudaIpcMemHandle_t handle;
  if (fork() == 0) {
    int* imported = nullptr;
    expect(read(ends[0], &handle, sizeof handle) == sizeof handle);
    cudaIpcOpenMemHandle(reinterpret_cast<void**>(&imported), handle, cudaIpcMemLazyEnablePeerAccess);
    use(imported);
    cudaDeviceSynchronize();
    exit(0);
  }
  int* shared = zeros(100);
  cudaDeviceSynchronize();
  cudaIpcGetMemHandle(&handle, shared);
  expect(write(ends[1], &handle, sizeof handle) == sizeof handle);
  wait(nullptr);
  expect(fetch(shared + 99) == 99);
  cudaFree(shared);
}

constexpr uint32_t kRead = NVTX_MEM_PERMISSIONS_REGION_FLAGS_READ, kWrite = NVTX_MEM_PERMISSIONS_REGION_FLAGS_WRITE;

int main(int count, char** words) {
  bad = count > 2;
  const std::map<std::string, void (*)()> scenarios{
      {"overrun", [] {
         Neighbours blocks;
         fill<<<1, 32>>>(blocks.first + 32, 0, 32 + bad);
         copy_last<<<1, 1>>>(blocks.first + 64, blocks.second);
         copy_last<<<1, 1>>>(blocks.second + 64, blocks.first);
         expect(fetch(blocks.second) == 31 && fetch(blocks.first) == 63);
       }},
      {"loaded-overrun", [] {
         Neighbours blocks;
         int* wide = zeros(100);
         add_by_table(wide, blocks.first, 64 + bad);
         cudaFree(wide);
       }},
      {"copy", [] {
         Neighbours blocks;
         cudaMemcpy(blocks.first, host, (64 + bad) * sizeof(int), cudaMemcpyHostToDevice);  // copy-line
       }},
      {"blas", [] {
         Neighbours blocks;
         cublasHandle_t handle;
         cublasCreate(&handle);
         cublasScopy(handle, 32 + bad, reinterpret_cast<float*>(blocks.second), 1, reinterpret_cast<float*>(blocks.first), 2);  // blas-line
         cublasDestroy(handle);
       }},
      {"reset", [] {
         Neighbours blocks;
         blocks.pool.reset();
         int* stale = bad ? blocks.second : blocks.pool.allocate<int>(64);
         fill<<<1, 32>>>(stale, 0, 64);
         blocks.pool.allocate<int>(1000);  // this takes its place before the kernel has run
       }},
      {"unwritten", [] {
         Neighbours blocks;
         blocks.pool.reset();
         int* again = blocks.pool.allocate<int>(64);
         if (!bad) cuvet_mark_initialized(again, 64 * sizeof(int));
         cudaMemcpy(host, again, 64 * sizeof(int), cudaMemcpyDeviceToHost);  // unwritten-line
       }},
      {"exported", [] {
         Arena arena;
         cudaIpcMemHandle_t handle;
         cuvet_pool_free(&arena, arena.take(64, 64));
         if (!bad) cudaIpcGetMemHandle(&handle, arena.base);
         cudaMemcpy(host, arena.take(0, 64), 64 * sizeof(int), cudaMemcpyDeviceToHost);  // exported-line
       }},
      {"cleared", [] {
         Arena arena;
         cudaMemset(arena.base, 0, kMiB);
         int* block = arena.take(0, 64);
         expect(fetch(block) == 0);
         arena.give_back(block);
         cudaMemset(arena.base, 0, kMiB - bad);  // cleared-line
         if (!bad) expect(fetch(arena.take(0, 32)) == 0);
       }},
      {"double-free", [] {
         Arena arena;
         arena.give_back(arena.take(64, 64));
         int* block = arena.take(64, 0);
         for (int i = 0; i <= bad; ++i) arena.give_back(block);
       }},
      {"leak", [] {
         Arena& arena = *new Arena;
         int* block = arena.take(64, 64);
         if (!bad) arena.give_back(block);
       }},
      {"destroyed", [] {
         Arena arena;
         arena.take(0, 64);
         if (!bad) cuvet_pool_destroy(&arena);
         fill<<<1, 32>>>(arena.base, 0, 100);
       }},
      {"reuse", [] {
         Arena arena;
         cudaStream_t streams[2];
         for (cudaStream_t& stream : streams) cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
         int* block = arena.take(0, 64);
         cudaMemsetAsync(block, 0, 256, streams[0]);
         arena.give_back(block);
         cudaMemsetAsync(arena.take(64, 64), 0, 256, streams[1]);
         cudaMemsetAsync(arena.take(0, 32), 1, 128, streams[bad]);  // reuse-line
         cudaDeviceSynchronize();
       }},
      {"graph", [] {
         Arena arena;
         int* result = nullptr;
         replay([&](cudaStream_t stream) {
           int* scratch = arena.take(0, 100);
           fill<<<1, 32, 0, stream>>>(scratch, 0, 100 + bad);
           arena.give_back(scratch);
           result = arena.take(0, 10);
           fill<<<1, 32, 0, stream>>>(result, 0, 10);
         }, [&] { arena.give_back(result); });
         expect(fetch(result + 9) == 9);
       }},
      {"graph-input", [] {
         Arena arena;
         int* input = arena.take(0, 100);
         replay([&](cudaStream_t stream) { fill<<<1, 32, 0, stream>>>(input, 0, 100); }, [&] {
           if (bad) arena.give_back(input);
         });
       }},
      {"nvtx-overrun", [] {
         Heap heap;
         int* region = heap.take(64, 20);
         heap.name(region, "scores");
         if (!bad) heap.resize(region, 21);
         fill<<<1, 32>>>(region, 0, 21);
       }},
      {"nvtx-freed", [] {
         Heap heap;
         int* region = heap.take(64, 20);
         heap.give_back(region);
         if (!bad) nvtxMemHeapUnregister(heap.domain, heap.handle);
         fill<<<1, 32>>>(region, 0, 200);
       }},
      {"nvtx-no-region", [] {
         Heap heap(bad ? NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR : NVTX_MEM_HEAP_USAGE_TYPE_LAYOUT);
         heap.take(0, 20);
         fill<<<1, 32>>>(heap.base + 100, 0, 20);
         if (!bad) fill<<<1, 32>>>(heap.base, 0, 200);
       }},
      {"nvtx-unwritten", [] {
         Heap heap;
         int* region = heap.take(64, 20);
         if (!bad) heap.mark(region, 20);
         cudaMemcpy(host, region, 20 * sizeof(int), cudaMemcpyDeviceToHost);  // nvtx-unwritten-line
       }},
      {"nvtx-read-only", [] {
         Heap heap;
         int *table = heap.filled(0, 64), *sums = heap.filled(64, 64);
         heap.permit(table, kRead);
         add<<<1, 32>>>(table, sums, 64);
         if (!bad) heap.permit(table, NVTX_MEM_PERMISSIONS_REGION_FLAGS_RESET);
         add<<<1, 32>>>(sums, table, 64);
         heap.permit(table, kRead | kWrite);
         expect(fetch(table + 5) == 15);
       }},
      {"nvtx-read-only-loaded", [] {
         Heap heap;
         int *table = heap.filled(0, 64), *sums = heap.filled(64, 64);
         heap.permit(table, kRead);
         add_by_table(bad ? sums : table, bad ? table : sums, 64);
         expect(fetch(sums + 5) == 10);
       }},
      {"nvtx-atomic", [] {
         Heap heap;
         int* counter = heap.filled(0, 1);
         heap.permit(counter, bad ? kWrite : NVTX_MEM_PERMISSIONS_REGION_FLAGS_ATOMIC);
         count_up<<<1, 32>>>(counter);
         expect(fetch(counter) == 32);
       }},
      {"nvtx-bound", [] {
         Heap heap;
         int *table = heap.filled(0, 64), *sums = heap.filled(64, 64);
         const nvtxMemPermissionsHandle_t own = nvtxMemPermissionsCreate(heap.domain, NVTX_MEM_PERMISSIONS_CREATE_FLAGS_EXCLUDE_GLOBAL_WRITE);
         heap.permit(sums, kRead | kWrite, own);
         nvtxMemPermissionsBind(heap.domain, own, NVTX_MEM_PERMISSIONS_BIND_SCOPE_CUDA_STREAM, 0);
         add<<<1, 32>>>(table, sums, 64);
         if (!bad) nvtxMemPermissionsUnbind(heap.domain, NVTX_MEM_PERMISSIONS_BIND_SCOPE_CUDA_STREAM);
         add<<<1, 32>>>(sums, table, 64);
       }},
      {"kokkos", [] {
         Kokkos kokkos;
         kokkos.parallel_fill("clear", 0, 100);
         kokkos.parallel_fill("smooth", -bad, 100);
       }},
      {"map-overrun", [] {
         Mapped range;
         range.map(1);
         range.map(0);
         range.map(3);
         cudaMemset(range.base, 0, 2 * Mapped::kPageBytes);
         fill<<<1, 32>>>(range.base, Mapped::kPage - 8, 16);
         fill<<<1, 32>>>(range.base, (3 - bad) * Mapped::kPage, 16);  // across the hole, or into it
         expect(fetch(range.base + Mapped::kPage) == Mapped::kPage);
       }},
      {"map-freed", [] {
         Mapped range;
         for (const int page : {0, 1, 2}) range.map(page);
         range.unmap(1);
         range.unmap(0);
         fill<<<1, 32>>>(range.base, 2 * Mapped::kPage, 16);
         range.map(0);
         if (!bad) range.map(1);
         for (const int page : {0, 1, 2}) fill<<<1, 32>>>(range.base + page * Mapped::kPage, 0, 16);
       }},
      {"map-read-only", [] {
         Mapped range;
         for (const int page : {0, 1}) range.map(page);
         cudaMemset(range.base, 0, 2 * Mapped::kPageBytes);
         range.grant(1, CU_MEM_ACCESS_FLAGS_PROT_READ);
         add<<<1, 32>>>(range.base + Mapped::kPage, range.base, 64);
         fill<<<1, 32>>>(range.base, Mapped::kPage - 8, 8 + bad);
       }},
      {"map-read-only-copy", [] {
         Mapped range;
         range.map(0);
         if (bad) range.grant(0, CU_MEM_ACCESS_FLAGS_PROT_READ);
         cudaMemcpy(range.base, host, 64, cudaMemcpyHostToDevice);  // protected-line
       }},
      {"map-no-access", [] {
         Mapped range;
         range.map(0, !bad);
         fill<<<1, 32>>>(range.base, 0, 16);
       }},
      {"map-pool", [] {
         Mapped range;
         range.map(0);
         cuvet_pool_allocate(&range, range.base, 64 * sizeof(int));
         range.map(1);
         int* across = range.base + Mapped::kPage - 32;
         cuvet_pool_allocate(&range, across, 64 * sizeof(int));
         fill<<<1, 32>>>(across, 0, 64);
         fill<<<1, 32>>>(range.base, 0, 64 + bad);
         for (const int page : {0, 1}) range.unmap(page);
         cuMemAddressFree(range.start, 4 * Mapped::kPageBytes);
       }},
      {"ipc-overrun", [] { share_with_child([](int* imported) { fill<<<1, 32>>>(imported, 0, 100 + bad); }); }},
      {"ipc-closed", [] {
         share_with_child([](int* imported) {
           fill<<<1, 32>>>(imported, 0, 1);
           cudaDeviceSynchronize();
           if (bad) cudaIpcCloseMemHandle(imported);
           fill<<<1, 32>>>(imported, 0, 100);
           cudaDeviceSynchronize();
           if (!bad) cudaIpcCloseMemHandle(imported);
         });
       }}};
  scenarios.at(words[1])();
  cudaDeviceSynchronize();
  puts("ok");
}
