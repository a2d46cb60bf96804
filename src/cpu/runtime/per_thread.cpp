// The names that `--default-stream per-thread` gives to entry points. Each runs the ordinary one, with the null
// stream standing for the thread's own.
#include <cuda.h>

#include "cpu/runtime/entry.h"

extern "C" cudaError_t __cudaLaunchKernel(cudaKernel_t, dim3, dim3, void**, size_t, cudaStream_t);

namespace {

template <auto kEntry>
struct PerThread;

template <class Status, class... Arguments, Status (*kEntry)(Arguments...)>
struct PerThread<kEntry> {
  static Status call(Arguments... arguments) {
    bool& flag = cuvet::cpu::runtime::this_thread().per_thread_stream;
    flag = true;
    const Status status = kEntry(arguments...);
    flag = false;
    return status;
  }
};

}  // namespace

// An indirect function is the one way to export a template's instance under a name of our choice.
#define CUVET_PER_THREAD_NAME(name, suffix)                                             \
  extern "C" decltype(&name) resolve_##name##suffix() { return PerThread<name>::call; } \
  extern "C" decltype(name) name##suffix __attribute__((ifunc("resolve_" #name #suffix)));
#define CUVET_PTDS(name) CUVET_PER_THREAD_NAME(name, _ptds)
#define CUVET_PTSZ(name) CUVET_PER_THREAD_NAME(name, _ptsz)

CUVET_PTDS(cudaMemcpy)
CUVET_PTDS(cudaMemcpy2D)
CUVET_PTDS(cudaMemcpy2DArrayToArray)
CUVET_PTDS(cudaMemcpy2DFromArray)
CUVET_PTDS(cudaMemcpy2DToArray)
CUVET_PTDS(cudaMemcpy3D)
CUVET_PTDS(cudaMemcpy3DPeer)
CUVET_PTDS(cudaMemcpyArrayToArray)
CUVET_PTDS(cudaMemcpyFromArray)
CUVET_PTDS(cudaMemcpyFromSymbol)
CUVET_PTDS(cudaMemcpyToArray)
CUVET_PTDS(cudaMemcpyToSymbol)
CUVET_PTDS(cudaMemset)
CUVET_PTDS(cudaMemset2D)
CUVET_PTDS(cudaMemset3D)
CUVET_PTSZ(cudaEventRecord)
CUVET_PTSZ(cudaEventRecordWithFlags)
CUVET_PTSZ(cudaFreeAsync)
CUVET_PTSZ(cudaGraphInstantiateWithParams)
CUVET_PTSZ(cudaGraphLaunch)
CUVET_PTSZ(cudaGraphUpload)
CUVET_PTSZ(cudaLaunchCooperativeKernel)
CUVET_PTSZ(cudaLaunchHostFunc)
CUVET_PTSZ(cudaLaunchKernel)
CUVET_PTSZ(cudaLaunchKernelExC)
CUVET_PTSZ(cudaMallocAsync)
CUVET_PTSZ(cudaMallocFromPoolAsync)
CUVET_PTSZ(cudaMemPrefetchAsync)
CUVET_PTSZ(cudaMemcpy2DAsync)
CUVET_PTSZ(cudaMemcpy2DFromArrayAsync)
CUVET_PTSZ(cudaMemcpy2DToArrayAsync)
CUVET_PTSZ(cudaMemcpy3DAsync)
CUVET_PTSZ(cudaMemcpy3DPeerAsync)
CUVET_PTSZ(cudaMemcpyAsync)
CUVET_PTSZ(cudaMemcpyBatchAsync)
CUVET_PTSZ(cudaMemcpyFromArrayAsync)
CUVET_PTSZ(cudaMemcpyFromSymbolAsync)
CUVET_PTSZ(cudaMemcpyToArrayAsync)
CUVET_PTSZ(cudaMemcpyToSymbolAsync)
CUVET_PTSZ(cudaMemset2DAsync)
CUVET_PTSZ(cudaMemset3DAsync)
CUVET_PTSZ(cudaMemsetAsync)
CUVET_PTSZ(cudaStreamAddCallback)
CUVET_PTSZ(cudaStreamAttachMemAsync)
CUVET_PTSZ(cudaStreamBeginCapture)
CUVET_PTSZ(cudaStreamBeginCaptureToGraph)
CUVET_PTSZ(cudaStreamCopyAttributes)
CUVET_PTSZ(cudaStreamEndCapture)
CUVET_PTSZ(cudaStreamGetAttribute)
CUVET_PTSZ(cudaStreamGetCaptureInfo)
CUVET_PTSZ(cudaStreamGetDevice)
CUVET_PTSZ(cudaStreamGetFlags)
CUVET_PTSZ(cudaStreamGetId)
CUVET_PTSZ(cudaStreamGetPriority)
CUVET_PTSZ(cudaStreamIsCapturing)
CUVET_PTSZ(cudaStreamQuery)
CUVET_PTSZ(cudaStreamSetAttribute)
CUVET_PTSZ(cudaStreamSynchronize)
CUVET_PTSZ(cudaStreamUpdateCaptureDependencies)
CUVET_PTSZ(cudaStreamWaitEvent)
CUVET_PTSZ(__cudaLaunchKernel)
