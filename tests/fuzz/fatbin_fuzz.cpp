// Whatever the bytes, they are refused with an error, or their entries unpack to no more than they claim.
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "ptx/error.h"
#include "ptx/fatbin.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace cuvet::ptx;
  try {
    const Fatbin fatbin = read_fatbin({reinterpret_cast<const char*>(data), size});
    if (const FatbinEntry* chosen = choose_ptx(fatbin, 80); chosen && chosen->architecture > 80) std::abort();
    for (const FatbinEntry& entry : fatbin)
      if (unpack(entry).size() > entry.unpacked_bytes) std::abort();
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
