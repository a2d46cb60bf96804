// libc's input and output. The kernel does not fault on memory that the host cannot reach: the call fails with EFAULT
// or comes up short, and few programs look. So the buffer is looked at first.
#undef _FORTIFY_SOURCE

#include <sys/random.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cstdio>

#include "host/mapping.h"
#include "intercept/host_misuse.h"
#include "intercept/next.h"

namespace cuvet::intercept {
namespace {

constexpr bool kFills = true, kSends = false;

// Whether the host can reach the buffer. If not, a stream must not be given it: it would copy a short one, and fault.
bool look_at(const char* function, const void* buffer, std::size_t size_bytes, bool fills) {
  return inspect_host_buffer({reinterpret_cast<std::uintptr_t>(buffer), size_bytes, fills, function});
}

// The list itself is the kernel's to refuse.
void look_at_all(const char* function, const iovec* parts, std::size_t count, bool fills) {
  for (std::size_t index = 0; index < count && may_hand_cuda_memory(); ++index) {
    iovec part{};
    if (!host::peek(reinterpret_cast<std::uintptr_t>(parts + index), &part, sizeof part)) return;
    look_at(function, part.iov_base, part.iov_len, fills);
  }
}

}  // namespace

CUVET_EXPORT ssize_t read(int file, void* buffer, size_t size) {
  look_at("read", buffer, size, kFills);
  return CUVET_NEXT(read)(file, buffer, size);
}

CUVET_EXPORT ssize_t __read_chk(int file, void* buffer, size_t size, size_t room) {
  look_at("read", buffer, size, kFills);
  return next<decltype(__read_chk), "__read_chk">()(file, buffer, size, room);
}

CUVET_EXPORT ssize_t write(int file, const void* buffer, size_t size) {
  look_at("write", buffer, size, kSends);
  return CUVET_NEXT(write)(file, buffer, size);
}

CUVET_EXPORT ssize_t pread(int file, void* buffer, size_t size, off_t offset) {
  look_at("pread", buffer, size, kFills);
  return CUVET_NEXT(pread)(file, buffer, size, offset);
}

CUVET_EXPORT ssize_t pwrite(int file, const void* buffer, size_t size, off_t offset) {
  look_at("pwrite", buffer, size, kSends);
  return CUVET_NEXT(pwrite)(file, buffer, size, offset);
}

CUVET_EXPORT ssize_t pread64(int file, void* buffer, size_t size, off64_t offset) {
  return pread(file, buffer, size, offset);
}

CUVET_EXPORT ssize_t pwrite64(int file, const void* buffer, size_t size, off64_t offset) {
  return pwrite(file, buffer, size, offset);
}

CUVET_EXPORT ssize_t readv(int file, const iovec* parts, int count) {
  look_at_all("readv", parts, std::max(count, 0), kFills);
  return CUVET_NEXT(readv)(file, parts, count);
}

CUVET_EXPORT ssize_t writev(int file, const iovec* parts, int count) {
  look_at_all("writev", parts, std::max(count, 0), kSends);
  return CUVET_NEXT(writev)(file, parts, count);
}

CUVET_EXPORT ssize_t recv(int socket, void* buffer, size_t size, int flags) {
  look_at("recv", buffer, size, kFills);
  return CUVET_NEXT(recv)(socket, buffer, size, flags);
}

CUVET_EXPORT ssize_t send(int socket, const void* buffer, size_t size, int flags) {
  look_at("send", buffer, size, kSends);
  return CUVET_NEXT(send)(socket, buffer, size, flags);
}

CUVET_EXPORT ssize_t recvfrom(int socket, void* buffer, size_t size, int flags, sockaddr* from, socklen_t* from_size) {
  look_at("recvfrom", buffer, size, kFills);
  return CUVET_NEXT(recvfrom)(socket, buffer, size, flags, from, from_size);
}

CUVET_EXPORT ssize_t sendto(int socket, const void* buffer, size_t size, int flags, const sockaddr* to,
                            socklen_t to_size) {
  look_at("sendto", buffer, size, kSends);
  return CUVET_NEXT(sendto)(socket, buffer, size, flags, to, to_size);
}

CUVET_EXPORT ssize_t getrandom(void* buffer, size_t size, unsigned flags) {
  look_at("getrandom", buffer, size, kFills);
  return CUVET_NEXT(getrandom)(buffer, size, flags);
}

CUVET_EXPORT size_t fread(void* buffer, size_t size, size_t count, FILE* stream) {
  return look_at("fread", buffer, size * count, kFills) ? CUVET_NEXT(fread)(buffer, size, count, stream) : 0;
}

CUVET_EXPORT size_t __fread_chk(void* buffer, size_t room, size_t size, size_t count, FILE* stream) {
  if (!look_at("fread", buffer, size * count, kFills)) return 0;
  return next<decltype(__fread_chk), "__fread_chk">()(buffer, room, size, count, stream);
}

CUVET_EXPORT size_t fwrite(const void* buffer, size_t size, size_t count, FILE* stream) {
  return look_at("fwrite", buffer, size * count, kSends) ? CUVET_NEXT(fwrite)(buffer, size, count, stream) : 0;
}

}  // namespace cuvet::intercept
