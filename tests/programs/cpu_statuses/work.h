// Streams, events, launches, failed kernels, graphs and capture.
#pragma once

#include <cassert>

#include "statuses.h"

inline void streams() {
  set_up();
  cudaStream_t made;
  cudaEvent_t untimed, fresh;
  float milliseconds;
  S(cudaStreamCreate(nullptr));
  S(cudaStreamCreateWithFlags(&made, 8));
  S(cudaStreamCreateWithPriority(&made, 0, 100));
  S(cudaStreamGetPriority(made, &number));
  S(number);
  S(cudaStreamGetFlags(second, &flags));
  S(flags);
  S(cudaStreamGetFlags(nullptr, &flags));
  S(flags);
  S(cudaStreamGetFlags(stream, nullptr));
  S(cudaStreamDestroy(made));
  S(cudaStreamDestroy(nullptr));
  S(cudaStreamDestroy(cudaStreamPerThread));
  S(cudaStreamQuery(cudaStreamLegacy));
  S(cudaStreamSynchronize(cudaStreamPerThread));
  S(cudaStreamAddCallback(stream, nullptr, nullptr, 0));
  S(cudaStreamAddCallback(stream, [](cudaStream_t, cudaError_t, void*) {}, nullptr, 1));
  S(cudaLaunchHostFunc(stream, nothing, nullptr));
  S(cudaLaunchHostFunc(stream, [](void*) { S(cudaMalloc(&out, 16)); }, nullptr) ?: cudaStreamSynchronize(stream));
  S(cudaEventCreate(nullptr));
  S(cudaEventCreateWithFlags(&untimed, 64));
  S(cudaEventCreateWithFlags(&untimed, cudaEventInterprocess));
  S(cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming));
  S(cudaEventCreate(&fresh));
  S(cudaEventQuery(fresh));
  S(cudaEventSynchronize(fresh));
  S(cudaStreamWaitEvent(stream, fresh));
  S(cudaStreamWaitEvent(stream, fresh, 8));
  S(cudaStreamWaitEvent(stream, fresh, cudaEventWaitExternal));
  S(cudaStreamWaitEvent(stream, nullptr));
  S(cudaEventRecord(nullptr));
  S(cudaEventQuery(nullptr));
  S(cudaEventSynchronize(nullptr));
  S(cudaEventDestroy(nullptr));
  S(cudaEventRecordWithFlags(event, stream, 8));
  S(cudaEventRecordWithFlags(event, stream, cudaEventRecordExternal));
  S(cudaEventRecord(event, stream));
  S(cudaEventRecord(untimed, stream));
  S(cudaStreamSynchronize(stream));
  S(cudaEventElapsedTime(&milliseconds, event, event));
  S(cudaEventElapsedTime(nullptr, event, event));
  S(cudaEventElapsedTime(&milliseconds, event, fresh));
  S(cudaEventElapsedTime(&milliseconds, event, untimed));
  S(cudaEventElapsedTime(&milliseconds, event, nullptr));
  *(int*)pinned = 0;
  LAUNCH(wait_for<<<1, 1, 0, stream>>>((int*)pinned));
  S(cudaEventRecord(later, stream));
  S(cudaStreamQuery(stream));
  S(cudaStreamQuery(second));
  S(cudaStreamQuery(nullptr));
  S(cudaEventQuery(later));
  S(cudaEventElapsedTime(&milliseconds, event, later));
  S(cudaGetLastError());
  *(volatile int*)pinned = 1;
  S(cudaEventSynchronize(later));
  S(cudaEventElapsedTime(&milliseconds, later, event));
  S(milliseconds <= 0);
}

inline void launches() {
  set_up();
  cudaFuncAttributes attributes;
  int* target = (int*)device;
  void* arguments[] = {&target, &number};
  LAUNCH(empty<<<1, 1024>>>());
  LAUNCH(empty<<<1, 1025>>>());
  LAUNCH(empty<<<1, dim3(32, 32, 2)>>>());
  LAUNCH(empty<<<1, dim3(1, 1, 65)>>>());
  LAUNCH(empty<<<1, 0>>>());
  LAUNCH(empty<<<0, 1>>>());
  LAUNCH(empty<<<dim3(1, 65535), 1>>>());
  LAUNCH(empty<<<dim3(1, 65536), 1>>>());
  LAUNCH(empty<<<dim3(1, 1, 65536), 1>>>());
  LAUNCH(empty<<<1U << 31, 1>>>());
  LAUNCH(empty<<<1, 1, 49152>>>());
  LAUNCH(empty<<<1, 1, 49153>>>());
  LAUNCH(shared_16k<<<1, 1, 32768>>>(target));
  LAUNCH(shared_16k<<<1, 1, 32769>>>(target));
  LAUNCH(bounded<<<1, 128>>>());
  LAUNCH(bounded<<<1, 129>>>());
  S(cudaFuncSetAttribute(empty, cudaFuncAttributeMaxDynamicSharedMemorySize, 65536));
  LAUNCH(empty<<<1, 1, 65536>>>());
  LAUNCH(empty<<<1, 1, 65537>>>());
  S(cudaFuncSetAttribute(empty, cudaFuncAttributeMaxDynamicSharedMemorySize, 1 << 20));
  S(cudaFuncSetAttribute(empty, cudaFuncAttributeMaxDynamicSharedMemorySize, -1));
  S(cudaFuncSetAttribute(empty, cudaFuncAttributePreferredSharedMemoryCarveout, 101));
  S(cudaFuncSetAttribute(empty, cudaFuncAttribute(99), 1));
  S(cudaFuncSetCacheConfig(empty, cudaFuncCachePreferShared));
  S(cudaFuncGetAttributes(&attributes, shared_16k));
  S(attributes.sharedSizeBytes);
  S(attributes.maxDynamicSharedSizeBytes);
  S(attributes.ptxVersion);
  S(cudaFuncGetAttributes(&attributes, bounded));
  S(attributes.maxThreadsPerBlock);
  S(cudaFuncGetAttributes(nullptr, bounded));
  S(cudaFuncGetAttributes(&attributes, (const void*)nullptr));
  S(cudaFuncGetParamInfo((const void*)store, 1, &pitch, &size));
  S(pitch * 100 + size);
  S(cudaFuncGetParamInfo((const void*)store, 2, &pitch, &size));
  S(cudaLaunchKernel(store, 1, 1, arguments));
  S(cudaLaunchKernel(store, 1, 1, nullptr));
  S(cudaLaunchKernel(store, 1, 2048, arguments));
  S(cudaLaunchKernel((const void*)nullptr, 1, 1, arguments, 0, nullptr));
  S(cudaLaunchCooperativeKernel(store, 2, 32, arguments));
  S(cudaLaunchCooperativeKernel(store, 1 << 20, 32, arguments));
  S(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, empty, 256, 0));
  S(number);
  S(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, empty, 1, 0));
  S(number);
  S(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, empty, 2048, 0));
  S(number);
  S(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, bounded, 256, 0));
  S(number);
  S(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, store, 256, 50000));
  S(number);
  S(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, empty, 0, 0));
  S(cudaOccupancyMaxActiveBlocksPerMultiprocessor(nullptr, empty, 32, 0));
  S(cudaDeviceSynchronize());
  S(cudaFuncGetAttributes(&attributes, (const void*)nothing));
  S(cudaLaunchKernel((const void*)nothing, 1, 1, arguments, 0, nullptr));
}

__global__ void misbehave(int how, char* pointer) {
  assert(how != 0);
  if (how == 1) __trap();
  *(volatile int*)pointer = 1;
}

template <int kHow>
void failed_kernel() {
  set_up();
  misbehave<<<1, 1>>>(kHow, kHow == 2 ? device + 1 : nullptr);
  S(cudaDeviceSynchronize());
  if (kHow != 3) return;
  S(cudaPeekAtLastError());
  S(cudaGetLastError());
  S(cudaGetLastError());
  S(cudaMalloc(&out, 16));
  S(cudaMemcpy(host, device, 16, D2H));
  S(cudaFree(device));
  S(cudaStreamQuery(stream));
  S(cudaEventRecord(event));
  S(cudaGetDevice(&number));
  S(cudaGetDeviceCount(&number));
  S(cudaDeviceGetAttribute(&number, cudaDevAttrWarpSize, 0));
  S(cudaSetDevice(0));
  LAUNCH(empty<<<1, 1>>>());
  S(cudaDeviceReset());
}

inline void graphs() {
  set_up();
  cudaGraph_t graph, clone, bigger;
  cudaGraphNode_t first, kernel, node, nodes[4];
  cudaGraphExec_t exec;
  cudaGraphExecUpdateResultInfo update;
  int* target = (int*)device;
  void* arguments[] = {&target, &number};
  cudaKernelNodeParams launch{(void*)store, 1, 1, 0, arguments};
  cudaMemsetParams fill{device, 0, 1, 4, 16, 1};
  cudaHostNodeParams callback{};
  S(cudaGraphCreate(&graph, 1));
  S(cudaGraphCreate(nullptr, 0));
  S(cudaGraphCreate(&graph, 0));
  S(cudaGraphDestroy(nullptr));
  S(cudaGraphAddEmptyNode(&first, graph, nullptr, 0));
  S(cudaGraphAddEmptyNode(&node, graph, nullptr, 1));
  S(cudaGraphAddEmptyNode(nullptr, graph, nullptr, 0));
  S(cudaGraphAddEmptyNode(&node, nullptr, nullptr, 0));
  S(cudaGraphAddKernelNode(&kernel, graph, &first, 1, &launch));
  S((launch.blockDim = 2048, cudaGraphAddKernelNode(&node, graph, &first, 1, &launch)));
  S((launch.blockDim = 1, cudaGraphKernelNodeSetParams(kernel, &launch)));
  S(cudaGraphKernelNodeSetParams(first, &launch));
  S(cudaGraphMemsetNodeGetParams(kernel, &fill));
  S((fill.elementSize = 3, cudaGraphAddMemsetNode(&node, graph, &kernel, 1, &fill)));
  S((fill.elementSize = 4, fill.width = 1025, cudaGraphAddMemsetNode(&node, graph, &kernel, 1, &fill)));
  S((fill.width = 0, cudaGraphAddMemsetNode(&node, graph, &kernel, 1, &fill)));
  S(cudaGraphAddHostNode(&node, graph, &kernel, 1, &callback));
  S(cudaGraphAddMemcpyNode1D(&node, graph, &kernel, 1, host, device, 4097, D2H));
  S(cudaGraphAddMemcpyNode1D(&node, graph, &kernel, 1, host, device, 0, D2H));
  S(cudaGraphAddMemcpyNode1D(&node, graph, &kernel, 1, host, device, 16, D2H));
  S(cudaGraphAddDependencies(graph, &first, &kernel, nullptr, 1));
  S(cudaGraphAddDependencies(graph, &first, &first, nullptr, 1));
  S(cudaGraphRemoveDependencies(graph, &first, &node, nullptr, 1));
  S(cudaGraphGetNodes(graph, nullptr, &size));
  S(size);
  S((size = 4, cudaGraphGetRootNodes(graph, nodes, &size)));
  S(size * 10 + (nodes[1] == nullptr));
  S(cudaGraphGetNodes(graph, nodes, nullptr));
  S(cudaGraphClone(&clone, graph));
  S(cudaGraphAddEmptyNode(nodes, clone, &first, 1));
  S(cudaGraphNodeFindInClone(nodes, kernel, clone));
  S(cudaGraphNodeFindInClone(nodes + 1, kernel, graph));
  S(cudaGraphInstantiate(&exec, graph, 1 << 20));
  S(cudaGraphInstantiate(&exec, graph));
  S(cudaGraphExecKernelNodeSetParams(exec, kernel, &launch));
  S(cudaGraphExecKernelNodeSetParams(exec, nodes[0], &launch));
  S(cudaGraphNodeSetEnabled(exec, kernel, 0));
  S(cudaGraphNodeSetEnabled(exec, first, 0));
  S(cudaGraphExecUpdate(exec, clone, &update));
  S(cudaGraphClone(&bigger, graph));
  S(cudaGraphAddEmptyNode(nodes, bigger, nullptr, 0));
  S(cudaGraphExecUpdate(exec, bigger, &update));
  S(int(update.result));
  S(cudaGraphLaunch(exec, stream));
  S(cudaGraphLaunch(nullptr, stream));
  S(cudaGraphExecDestroy(exec));
  S(cudaGraphExecDestroy(nullptr));
  S(cudaGraphAddDependencies(graph, &node, &first, nullptr, 1));
  S(cudaGraphInstantiate(&exec, graph));
  S(cudaGraphAddMemFreeNode(&node, graph, &kernel, 1, device));
  S(cudaGraphDestroy(graph));
  cudaMemAllocNodeParams allocation{{cudaMemAllocationTypePinned, {}, {cudaMemLocationTypeDevice, 0}}, nullptr, 0, 64};
  S(cudaGraphCreate(&graph, 0));
  S(cudaGraphAddMemAllocNode(&node, graph, nullptr, 0, &allocation));
  S(cudaGraphClone(&clone, graph));
  S(cudaGraphDestroyNode(node));
  S(cudaGraphInstantiate(&exec, graph));
  S(cudaGraphLaunch(exec, stream));
  S(cudaGraphLaunch(exec, stream));
  S(cudaFreeAsync(allocation.dptr, stream));
  S(cudaGraphLaunch(exec, stream));
  S(cudaDeviceSynchronize());
  S(cudaFree(allocation.dptr));
}

// Prints the status of a call that is made during a capture, and that of ending the capture.
template <class Call>
void during_capture(const char* text, cudaStreamCaptureMode mode, Call call) {
  cudaGraph_t graph;
  cudaStreamBeginCapture(stream, mode);
  empty<<<1, 1, 0, stream>>>();
  const cudaError_t status = call(), ended = cudaStreamEndCapture(stream, &graph);
  std::printf("%s -> %s, then %s\n", text, cudaGetErrorName(status), cudaGetErrorName(ended));
}
#define CAPTURING(...) during_capture(#__VA_ARGS__, cudaStreamCaptureModeGlobal, [&] { return __VA_ARGS__; })
#define RELAXED(...) during_capture("relaxed " #__VA_ARGS__, cudaStreamCaptureModeRelaxed, [&] { return __VA_ARGS__; })

inline void capture() {
  set_up();
  cudaGraph_t graph;
  cudaGraphExec_t exec;
  cudaStreamCaptureStatus status;
  const auto fork = [] { return cudaEventRecord(event, stream) ?: cudaStreamWaitEvent(second, event); };
  const auto join = [] { return cudaEventRecord(event, second) ?: cudaStreamWaitEvent(stream, event); };
  S(cudaStreamBeginCapture(nullptr, cudaStreamCaptureModeGlobal));
  S(cudaStreamBeginCapture(stream, cudaStreamCaptureMode(9)));
  S(cudaStreamEndCapture(stream, &graph));
  S(cudaStreamIsCapturing(stream, nullptr));
  S(cudaStreamUpdateCaptureDependencies(stream, nullptr, nullptr, 0));
  S(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  S(cudaStreamEndCapture(stream, &graph));
  S(cudaGraphInstantiate(&exec, graph));
  S(cudaEventRecord(later, second));
  CAPTURING(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  CAPTURING(cudaStreamSynchronize(stream));
  CAPTURING(cudaStreamQuery(stream));
  CAPTURING(cudaStreamSynchronize(second));
  RELAXED(cudaStreamSynchronize(second));
  CAPTURING(cudaStreamQuery(second));
  CAPTURING(cudaEventQuery(later));
  CAPTURING(cudaEventSynchronize(later));
  CAPTURING(cudaDeviceSynchronize());
  RELAXED(cudaDeviceSynchronize());
  CAPTURING(cudaMalloc(&out, 16));
  RELAXED(cudaMalloc(&out, 16));
  CAPTURING(cudaFree(out));
  CAPTURING(cudaFree(nullptr));
  CAPTURING(cudaMallocHost(&out, 16));
  CAPTURING(cudaMemcpy(device, host, 16, H2D));
  CAPTURING(cudaMemset(device, 0, 16));
  CAPTURING(cudaMemcpyAsync(device, host, 16, H2D, stream));
  CAPTURING(cudaMemcpyAsync(device, host, 4097, H2D, stream));
  CAPTURING(cudaMemsetAsync(device, 0, 16, second));
  CAPTURING(cudaLaunchKernel(empty, 1, 2048, nullptr, 0, stream));
  CAPTURING(cudaLaunchHostFunc(stream, nothing, nullptr));
  CAPTURING(cudaStreamAddCallback(stream, [](cudaStream_t, cudaError_t, void*) {}, nullptr, 0));
  CAPTURING(cudaStreamIsCapturing(nullptr, &status));
  CAPTURING(cudaGraphLaunch(exec, stream));
  CAPTURING(cudaMallocAsync(&out, 16, stream) ?: cudaFreeAsync(out, stream));
  CAPTURING(cudaFreeAsync(other, stream));
  CAPTURING(cudaStreamWaitEvent(stream, later));
  CAPTURING(cudaStreamWaitEvent(stream, later, cudaEventWaitExternal));
  CAPTURING(cudaEventRecord(event, stream) ?: cudaEventQuery(event));
  CAPTURING(cudaEventRecord(event, stream) ?: cudaStreamWaitEvent(nullptr, event));
  CAPTURING(fork());
  CAPTURING(fork() ?: cudaMemsetAsync(device, 0, 16, second));
  CAPTURING(fork() ?: cudaMemsetAsync(device, 0, 16, second) ?: join());
  CAPTURING(fork() ?: cudaStreamEndCapture(second, &graph));
  CAPTURING((cudaStreamQuery(stream), cudaMemsetAsync(device, 0, 16, stream)));
  S(cudaEventQuery(event));
  S(cudaStreamWaitEvent(second, event));
  S(cudaDeviceSynchronize());
}
