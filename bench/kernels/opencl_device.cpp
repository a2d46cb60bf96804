// Runs the kernels through OpenCL, on the first platform: PoCL, or Oclgrind when started by `oclgrind`.
#define CL_HPP_ENABLE_EXCEPTIONS
#define CL_HPP_TARGET_OPENCL_VERSION 120
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#include <CL/opencl.hpp>
#include <map>

#include "device.h"

// The compiler runs in a folder that holds the file.
asm(".pushsection .rodata\nkernel_text: .incbin \"kernels.h\"\n.byte 0\n.popsection");
extern "C" const char kernel_text[];

namespace bench {
namespace {

struct Session {
  cl::Context context{CL_DEVICE_TYPE_CPU};
  cl::CommandQueue queue{context};
  cl::Program program{context, std::string(kernel_text), true};
  std::map<std::string, cl::Kernel> kernels;
};

Session& session() {
  static Session& instance = *new Session;  // never destroyed: Oclgrind may be unloaded first
  return instance;
}

cl::Buffer& memory(const Buffer& buffer) { return *static_cast<cl::Buffer*>(buffer.handle); }

}  // namespace

Buffer allocate(size_t size_bytes, const void* contents) {
  const Buffer buffer{new cl::Buffer(session().context, CL_MEM_READ_WRITE, size_bytes), size_bytes};
  if (contents) session().queue.enqueueWriteBuffer(memory(buffer), CL_TRUE, 0, size_bytes, contents);
  return buffer;
}

void read(const Buffer& buffer, void* contents) {
  session().queue.enqueueReadBuffer(memory(buffer), CL_TRUE, 0, buffer.size_bytes, contents);
}

void release(const Buffer& buffer) { delete &memory(buffer); }

void run_and_wait(const Launch& launch) {
  cl::Kernel& kernel =
      session().kernels.try_emplace(launch.kernel, session().program, launch.kernel.c_str()).first->second;
  cl_uint index = 0;
  for (const auto& argument : launch.arguments) {
    if (const auto* buffer = std::get_if<Buffer>(&argument)) kernel.setArg(index, memory(*buffer));
    if (const auto* integer = std::get_if<int>(&argument)) kernel.setArg(index, *integer);
    if (const auto* real = std::get_if<float>(&argument)) kernel.setArg(index, *real);
    ++index;
  }
  session().queue.enqueueNDRangeKernel(kernel, cl::NullRange,
                                       cl::NDRange(launch.grid.x * launch.block.x, launch.grid.y * launch.block.y),
                                       cl::NDRange(launch.block.x, launch.block.y));
  session().queue.finish();
}

}  // namespace bench
