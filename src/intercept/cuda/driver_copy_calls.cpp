// The driver's copies and fills.
#include "intercept/cuda/transfers.h"
#include "intercept/loader/undescribed.h"

namespace cuvet::intercept {
namespace {

CopySide on_device(const char* name, CUdeviceptr address) {
  return linear(name, pointer_to(address), check::Space::kDevice);
}
CopySide on_host(const char* name, const void* pointer) { return linear(name, pointer, check::Space::kHost); }

// The three kinds of parameters name their fields alike.
template <class Parameters>
check::Call describe_driver_copy(const CallSite& at, const Parameters* p) {
  if (p == nullptr) return at.call();
  CUDA_MEMCPY3D box{.srcXInBytes = p->srcXInBytes,
                    .srcY = p->srcY,
                    .srcMemoryType = p->srcMemoryType,
                    .srcHost = p->srcHost,
                    .srcDevice = p->srcDevice,
                    .srcArray = p->srcArray,
                    .srcPitch = p->srcPitch,
                    .dstXInBytes = p->dstXInBytes,
                    .dstY = p->dstY,
                    .dstMemoryType = p->dstMemoryType,
                    .dstHost = p->dstHost,
                    .dstDevice = p->dstDevice,
                    .dstArray = p->dstArray,
                    .dstPitch = p->dstPitch,
                    .WidthInBytes = p->WidthInBytes,
                    .Height = p->Height,
                    .Depth = 1};
  if constexpr (requires { p->Depth; }) {
    box.srcZ = p->srcZ;
    box.srcHeight = p->srcHeight;
    box.dstZ = p->dstZ;
    box.dstHeight = p->dstHeight;
    box.Depth = p->Depth;
  }
  return describe_copy(at, &box);
}

template <class Value>
check::Call describe_typed_fill(const CallSite& at, CUdeviceptr address, Value /*value*/, size_t count) {
  return at.call(check::writes("dstDevice", pointer_to(address), check::Space::kDevice,
                               {.form = check::Footprint::Form::kVector,
                                .element_bytes = sizeof(Value),
                                .rows = 1,
                                .columns = count,
                                .pitch_bytes = sizeof(Value)}));
}

template <class Value>
check::Call describe_typed_fill(const CallSite& at, CUdeviceptr address, size_t pitch, Value /*value*/, size_t width,
                                size_t height) {
  return describe_fill(at, rows_at("dstDevice", pointer_to(address), "dstPitch", pitch),
                       check::Box{check::saturating_product(width, sizeof(Value)), height});
}

LinearTransfer transfer_to(check::Address to, const void* from_host = nullptr, size_t size_bytes = 0) {
  return {to, from_host, size_bytes};
}

}  // namespace
}  // namespace cuvet::intercept

// CUVET_BLOCKING_AND_QUEUED for a copy or a fill that is followed when a library makes it. `transfer` has the arguments
// of transfer_to.
#define CUVET_TRANSFER(name, async_name, parameters, arguments, transfer, ...)                                      \
  CUVET_ENTRY_POINT(#name, name, parameters, arguments, note_transfer(transfer_to transfer, default_stream, false), \
                    (default_stream, true), __VA_ARGS__)                                                            \
  CUVET_ENTRY_POINT(#async_name, async_name, (CUVET_UNPARENTHESIZED parameters, cudaStream_t stream),               \
                    (CUVET_UNPARENTHESIZED arguments, stream),                                                      \
                    note_transfer(transfer_to transfer, stream = or_default(stream, default_stream), true),         \
                    (stream, true, true), __VA_ARGS__)

CUVET_TRANSFER(cuMemcpy, cuMemcpyAsync, (CUdeviceptr dst, CUdeviceptr src, size_t count), (dst, src, count), (dst),
               describe_copy(at, linear("dst", pointer_to(dst)), linear("src", pointer_to(src)), count))
CUVET_BLOCKING_AND_QUEUED(cuMemcpyPeer, cuMemcpyPeerAsync,
                          (CUdeviceptr dst, CUcontext dstContext, CUdeviceptr src, CUcontext srcContext, size_t count),
                          (dst, dstContext, src, srcContext, count),
                          describe_copy(at, on_device("dstDevice", dst), on_device("srcDevice", src), count))
CUVET_TRANSFER(cuMemcpyHtoD, cuMemcpyHtoDAsync, (CUdeviceptr dst, const void* src, size_t count), (dst, src, count),
               (dst, src, count), describe_copy(at, on_device("dstDevice", dst), on_host("srcHost", src), count))
CUVET_TRANSFER(cuMemcpyDtoH, cuMemcpyDtoHAsync, (void* dst, CUdeviceptr src, size_t count), (dst, src, count),
               (address_of(dst)), describe_copy(at, on_host("dstHost", dst), on_device("srcDevice", src), count))
CUVET_TRANSFER(cuMemcpyDtoD, cuMemcpyDtoDAsync, (CUdeviceptr dst, CUdeviceptr src, size_t count), (dst, src, count),
               (dst), describe_copy(at, on_device("dstDevice", dst), on_device("srcDevice", src), count))

CUVET_BLOCKING_AND_QUEUED(cuMemcpyHtoA, cuMemcpyHtoAAsync, (CUarray dst, size_t offset, const void* src, size_t count),
                          (dst, offset, src, count),
                          describe_copy(at, array_at("dstArray", dst, offset), on_host("srcHost", src), count))
CUVET_BLOCKING_AND_QUEUED(cuMemcpyAtoH, cuMemcpyAtoHAsync, (void* dst, CUarray src, size_t offset, size_t count),
                          (dst, src, offset, count),
                          describe_copy(at, on_host("dstHost", dst), array_at("srcArray", src, offset), count))
CUVET_BLOCKING(cuMemcpyDtoA, (CUarray dst, size_t offset, CUdeviceptr src, size_t count), (dst, offset, src, count),
               describe_copy(at, array_at("dstArray", dst, offset), on_device("srcDevice", src), count))
CUVET_BLOCKING(cuMemcpyAtoD, (CUdeviceptr dst, CUarray src, size_t offset, size_t count), (dst, src, offset, count),
               describe_copy(at, on_device("dstDevice", dst), array_at("srcArray", src, offset), count))
CUVET_BLOCKING(cuMemcpyAtoA, (CUarray dst, size_t dstOffset, CUarray src, size_t srcOffset, size_t count),
               (dst, dstOffset, src, srcOffset, count),
               describe_copy(at, array_at("dstArray", dst, dstOffset), array_at("srcArray", src, srcOffset), count))

CUVET_BLOCKING_AND_QUEUED(cuMemcpy2D, cuMemcpy2DAsync, (const CUDA_MEMCPY2D* p), (p), describe_driver_copy(at, p))
CUVET_BLOCKING(cuMemcpy2DUnaligned, (const CUDA_MEMCPY2D* p), (p), describe_driver_copy(at, p))
CUVET_BLOCKING_AND_QUEUED(cuMemcpy3D, cuMemcpy3DAsync, (const CUDA_MEMCPY3D* p), (p), describe_copy(at, p))
CUVET_BLOCKING_AND_QUEUED(cuMemcpy3DPeer, cuMemcpy3DPeerAsync, (const CUDA_MEMCPY3D_PEER* p), (p),
                          describe_driver_copy(at, p))

CUVET_TRANSFER(cuMemsetD8, cuMemsetD8Async, (CUdeviceptr dst, unsigned char value, size_t count), (dst, value, count),
               (dst), describe_fill(at, "dstDevice", pointer_to(dst), count))
CUVET_TRANSFER(cuMemsetD16, cuMemsetD16Async, (CUdeviceptr dst, unsigned short value, size_t count),
               (dst, value, count), (dst), describe_typed_fill(at, dst, value, count))
CUVET_TRANSFER(cuMemsetD32, cuMemsetD32Async, (CUdeviceptr dst, unsigned value, size_t count), (dst, value, count),
               (dst), describe_typed_fill(at, dst, value, count))
CUVET_TRANSFER(cuMemsetD2D8, cuMemsetD2D8Async,
               (CUdeviceptr dst, size_t pitch, unsigned char value, size_t width, size_t height),
               (dst, pitch, value, width, height), (dst), describe_typed_fill(at, dst, pitch, value, width, height))
CUVET_TRANSFER(cuMemsetD2D16, cuMemsetD2D16Async,
               (CUdeviceptr dst, size_t pitch, unsigned short value, size_t width, size_t height),
               (dst, pitch, value, width, height), (dst), describe_typed_fill(at, dst, pitch, value, width, height))
CUVET_TRANSFER(cuMemsetD2D32, cuMemsetD2D32Async,
               (CUdeviceptr dst, size_t pitch, unsigned value, size_t width, size_t height),
               (dst, pitch, value, width, height), (dst), describe_typed_fill(at, dst, pitch, value, width, height))
