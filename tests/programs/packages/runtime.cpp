// A module that a C program opens, with a C++ runtime of its own. Its exceptions pass through cuvet's hooks.
#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <format>
#include <new>

static int unwound = 0, handled = 0;

static void* read_for_ever(void*) {
  struct Guard {
    ~Guard() { ++unwound; }
  } guard;
  int ends[2];
  char byte;
  return reinterpret_cast<void*>(pipe(ends) + read(ends[0], &byte, 1));
}

extern "C" void exercise() {
  pthread_t thread;
  pthread_create(&thread, nullptr, read_for_ever, nullptr);
  pthread_cancel(thread);
  pthread_join(thread, nullptr);
  std::set_new_handler([] {
    ++handled;
    std::set_new_handler(nullptr);
  });
  try {
    std::printf("%p\n", operator new(size_t{1} << 60));
  } catch (const std::bad_alloc&) {
    std::puts(std::format("unwound {}, handled {}, {} uncaught, {:.1f}", unwound, handled, std::uncaught_exceptions(), 0.5).c_str());
  }
}
