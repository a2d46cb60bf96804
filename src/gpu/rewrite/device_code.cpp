#include "gpu/rewrite/device_code.h"

#include <mutex>

#include "ptx/module.h"

#define CUVET_EMBED(unit)                      \
  asm(".pushsection .rodata\n"                 \
      ".hidden cuvet_" #unit                   \
      "_ptx\n"                                 \
      "cuvet_" #unit                           \
      "_ptx:\n"                                \
      ".incbin \"" CUVET_DEVICE_CODE "/" #unit \
      ".ptx\"\n"                               \
      ".byte 0\n"                              \
      ".popsection");                          \
  extern "C" [[gnu::visibility("hidden")]] const char cuvet_##unit##_ptx[]

CUVET_EMBED(device_checks);
CUVET_EMBED(hazards);
CUVET_EMBED(masks);
CUVET_EMBED(races);
CUVET_EMBED(follow_unwritten);
CUVET_EMBED(scan_shadow);

namespace cuvet::gpu {

const ptx::Module* device_code_with(std::string_view function) {
  struct Unit {
    const char* text;
    const ptx::Module* parsed = nullptr;
  };
  static constinit Unit units[] = {
      {cuvet_device_checks_ptx}, {cuvet_hazards_ptx},          {cuvet_masks_ptx},
      {cuvet_races_ptx},         {cuvet_follow_unwritten_ptx}, {cuvet_scan_shadow_ptx},
  };
  static constinit std::mutex mutex;
  if (!function.starts_with("cuvet_")) return nullptr;
  const std::scoped_lock lock(mutex);
  for (Unit& unit : units) {
    if (!unit.parsed) {
      auto* parsed = new ptx::Module(ptx::parse(unit.text));
      // What its instructions need, whichever toolkit compiled it.
      parsed->version = 77;
      parsed->target = "sm_70";
      unit.parsed = parsed;
    }
    const uint32_t index = ptx::find_function(*unit.parsed, function);
    if (index != ptx::kNone && unit.parsed->functions[index].has_body) return unit.parsed;
  }
  return nullptr;
}

}  // namespace cuvet::gpu
