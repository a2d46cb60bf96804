#include "gpu/launch/index_scan.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <mutex>

namespace cuvet::gpu {
namespace {

// A row of blocks for each member of the batch. `out` is a word that says whether there is a flaw, and then the marks.
// `form` is an IndexArray::Form.
constexpr const char* kIndexKernel = R"(
.version 6.0
.target sm_50
.address_size 64
.visible .entry cuvet_scan_indices(.param .u64 array, .param .u64 size, .param .u64 count, .param .u64 stride,
                                   .param .u64 low, .param .u64 high, .param .u64 form, .param .u64 lines,
                                   .param .u64 out) {
  .reg .b64 %array, %size, %count, %stride, %low, %high, %form, %lines, %out;
  .reg .b64 %i, %step, %at, %value, %previous, %line, %t;
  .reg .b32 %a, %b, %bit;
  .reg .pred %wide, %offsets, %later, %bad, %p;
  ld.param.u64 %array, [array];
  ld.param.u64 %size, [size];
  ld.param.u64 %count, [count];
  ld.param.u64 %stride, [stride];
  ld.param.u64 %low, [low];
  ld.param.u64 %high, [high];
  ld.param.u64 %form, [form];
  ld.param.u64 %lines, [lines];
  ld.param.u64 %out, [out];
  setp.eq.u64 %wide, %size, 8;
  setp.ge.u64 %offsets, %form, 3;
  mov.u32 %a, %ctaid.y;
  cvt.u64.u32 %t, %a;
  mul.lo.u64 %t, %t, %stride;
  mad.lo.u64 %array, %t, %size, %array;
  setp.ne.u32 %p, %a, 0;
  @%p mov.u64 %lines, 0;
  mov.u32 %b, %ntid.x;
  mov.u32 %a, %nctaid.x;
  mul.wide.u32 %step, %a, %b;
  mov.u32 %a, %ctaid.x;
  mul.wide.u32 %i, %a, %b;
  mov.u32 %a, %tid.x;
  cvt.u64.u32 %t, %a;
  add.u64 %i, %i, %t;
TEST:
  setp.ge.u64 %p, %i, %count;
  @%p ret;
  mad.lo.u64 %at, %i, %size, %array;
  @%wide ld.global.s64 %value, [%at];
  @!%wide ld.global.s32 %value, [%at];
  setp.eq.u64 %p, %form, 1;
  setp.eq.and.s64 %p, %value, -1, %p;
  @%p bra NEXT;

  mov.u64 %previous, %low;
  setp.ne.u64 %later, %i, 0;
  setp.ge.and.u64 %p, %form, 2, %later;
  @!%p bra JUDGE;
  @%wide ld.global.s64 %previous, [%at+-8];
  @!%wide ld.global.s32 %previous, [%at+-4];
JUDGE:
  setp.lt.s64 %bad, %value, %previous;
  setp.gt.or.s64 %bad, %value, %high, %bad;
  setp.eq.and.u64 %p, %i, 0, %offsets;
  setp.ne.and.s64 %p, %value, %low, %p;
  or.pred %bad, %bad, %p;
  add.u64 %t, %i, 1;
  setp.eq.u64 %p, %t, %count;
  setp.eq.and.u64 %p, %form, 3, %p;
  setp.ne.and.s64 %p, %value, %high, %p;
  or.pred %bad, %bad, %p;
  @%bad red.global.or.b32 [%out], 1;

  sub.u64 %line, %value, %low;
  @%offsets sub.u64 %line, %i, 1;
  setp.eq.and.s64 %p, %value, %previous, %offsets;
  setp.ge.or.u64 %p, %line, %lines, %p;
  @%p bra NEXT;
  cvt.u32.u64 %a, %line;
  and.b32 %a, %a, 31;
  shl.b32 %bit, 1, %a;
  shr.u64 %t, %line, 5;
  mad.lo.u64 %at, %t, 4, %out;
  ld.volatile.global.u32 %b, [%at+4];
  and.b32 %b, %b, %bit;
  setp.eq.u32 %p, %b, 0;
  @%p red.global.or.b32 [%at+4], %bit;
NEXT:
  add.u64 %i, %i, %step;
  bra TEST;
}
)";

struct IndexScanner {
  CUfunction kernel = nullptr;
  CUdeviceptr out = 0;
};

IndexScanner load_index_scanner(const Context& context) try {
  constexpr const char* kDoing = "load the kernel that tests indices";
  IndexScanner scanner;
  CUmodule module = nullptr;
  require_success(CUVET_DRIVER(cuModuleLoadData)(&module, kIndexKernel), kDoing);
  require_success(CUVET_DRIVER(cuModuleGetFunction)(&scanner.kernel, module, "cuvet_scan_indices"), kDoing);
  scanner.out = context.allocate(sizeof(uint32_t) + check::kMostMarkedLines / 8);
  return scanner;
} catch (const Unchecked&) {
  return {};
}

}  // namespace

std::optional<check::LineMarks> mark_sound_indices(Context& context, const check::IndexArray& array, CUstream stream) {
  constexpr int64_t kThreads = 256, kMostBlocks = 1024, kMostMembers = 65535;
  static_assert(static_cast<int>(check::IndexArray::Form::kPaddedIndices) == 1 &&
                static_cast<int>(check::IndexArray::Form::kOffsets) == 3);
  const OutsideCapture outside;
  // The long wait comes before the lock.
  if (array.members > kMostMembers || CUVET_DRIVER(cuStreamSynchronize)(stream) != CUDA_SUCCESS) return std::nullopt;

  static constinit std::mutex mutex;
  static auto& scanners = *new std::map<unsigned long long, IndexScanner>;
  const std::scoped_lock lock(mutex);
  const auto [found, is_new] = scanners.try_emplace(context.id);
  IndexScanner& scanner = found->second;
  if (is_new) scanner = load_index_scanner(context);
  if (!scanner.kernel) return std::nullopt;

  check::LineMarks words = check::unmarked_lines(array);
  check::IndexArray given = array;
  auto form = static_cast<uint64_t>(array.form), lines = static_cast<uint64_t>(words.size() * 32);
  void* arguments[] = {&given.address, &given.index_bytes, &given.count, &given.stride, &given.low, &given.high, &form,
                       &lines,         &scanner.out};
  words.push_back(0);
  const auto blocks = static_cast<unsigned>(std::clamp<int64_t>(array.count / kThreads, 1, kMostBlocks));
  const bool has_run =
      CUVET_DRIVER(cuMemsetD32Async)(scanner.out, 0U, words.size(), stream) == CUDA_SUCCESS &&
      CUVET_DRIVER(cuLaunchKernel)(scanner.kernel, blocks, static_cast<unsigned>(array.members), 1U, unsigned{kThreads},
                                   1U, 1U, 0U, stream, +arguments, nullptr) == CUDA_SUCCESS &&
      CUVET_DRIVER(cuStreamSynchronize)(stream) == CUDA_SUCCESS &&
      context.read(words.data(), scanner.out, words.size() * sizeof(uint32_t));
  if (!has_run || words.front() != 0) return std::nullopt;
  words.erase(words.begin());
  return words;
}

}  // namespace cuvet::gpu
