#include "host/python/frames.h"

#include <fmt/core.h>
#include <sys/prctl.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <iterator>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/hash.h"
#include "host/mapping.h"
#include "host/process.h"
#include "host/python/interpreter.h"
#include "host/python/source_text.h"
#include "host/word_map.h"
#include "report/unchecked.h"

namespace cuvet::host::python {
namespace {

constexpr int kAbsent = -1;
constexpr size_t kMostFrames = 1024;
// Recursion can make a new stack for every call. Past this many calls, only the innermost frames are kept.
constexpr size_t kMostCalls = 1'000'000, kFramesOfShortStack = 6;
constexpr uint8_t kFirstOwnerWithoutCode = 3;  // FRAME_OWNED_BY_CSTACK, and in 3.14 FRAME_OWNED_BY_INTERPRETER
constexpr uintptr_t kReferenceTagBits = 3;     // of a _PyStackRef
constexpr int kTypeOfObject = 8;

// Offsets in a 64-bit build that has the GIL, from CPython's headers.
struct FrameLayout {
  int frame_of_thread, frame_of_c_frame;             // 3.11 and 3.12 have a _PyCFrame between the thread and its frame
  int caller, code, instruction, owner;              // in a frame
  int file, name, line_table, first_line, bytecode;  // in a code object
};

constexpr FrameLayout kFrameLayouts[] = {
    {24, kAbsent, 24, 32, 96, kAbsent, 104, 112, 120, 40, kAbsent},  // 3.10
    {56, 8, 48, 32, 56, 69, 112, 128, 136, 72, 184},                 // 3.11
    {56, 0, 8, 0, 56, 70, 112, 128, 136, 68, 192},                   // 3.12
    {72, kAbsent, 8, 0, 56, 70, 112, 128, 136, 68, 200},             // 3.13
    {72, kAbsent, 8, 0, 56, 74, 112, 128, 136, 68, 208},             // 3.14
};
static_assert(std::size(kFrameLayouts) == kNewestVersion - kOldestVersion + 1);

// None of these functions needs the GIL: they only read what cannot change.
struct FrameReader {
  FrameLayout layout;
  std::string own_folder;
  uintptr_t code_type = reinterpret_cast<uintptr_t>(function<void()>("PyCode_Type"));
  uintptr_t (*this_thread)() = function<uintptr_t()>("PyGILState_GetThisThreadState");
  int (*line_at)(uintptr_t, int) = function<int(uintptr_t, int)>("PyCode_Addr2Line");
  int (*position_at)(uintptr_t, int, int*, int*, int*, int*) =
      function<int(uintptr_t, int, int*, int*, int*, int*)>("PyCode_Addr2Location");  // since 3.11
  long (*length_of)(uintptr_t) = function<long(uintptr_t)>("PyUnicode_GetLength");
  uint32_t (*character_at)(uintptr_t, long) = function<uint32_t(uintptr_t, long)>("PyUnicode_ReadChar");
};

struct RawFrame {
  uintptr_t code;
  int offset_bytes;
  uint64_t key;
};

constinit std::atomic<const FrameReader*> frame_reader = nullptr;
constinit std::atomic<bool> has_unreadable_frames = false;
constinit WordMap<const Instruction> known_instructions;
constinit WordMap<const Call> known_calls, known_stacks;
constinit size_t call_count = 0;
// The stack of the threads that wait for a backward pass, if they have only one.
constinit std::atomic<const Call*> awaited_backward = nullptr;

template <class Value, bool kIsCareful>
Value field(uintptr_t object, int offset) {
  Value value{};
  if constexpr (kIsCareful)
    peek(object + offset, &value, sizeof value);
  else
    std::memcpy(&value, reinterpret_cast<const void*>(object + offset), sizeof value);
  return value;
}

// Innermost first.
template <bool kIsCareful, class Visit>
void for_each_raw_frame(const FrameReader& reader, Visit visit) {
  const FrameLayout& at = reader.layout;
  const auto word = [](uintptr_t object, int offset) { return field<uintptr_t, kIsCareful>(object, offset); };
  const uintptr_t thread = reader.this_thread();
  uintptr_t frame = thread ? word(thread, at.frame_of_thread) : 0;
  if (frame && at.frame_of_c_frame != kAbsent) frame = word(frame, at.frame_of_c_frame);
  for (size_t count = 0; frame && count < kMostFrames; frame = word(frame, at.caller), ++count) {
    if (at.owner != kAbsent && field<uint8_t, kIsCareful>(frame, at.owner) >= kFirstOwnerWithoutCode) continue;
    const uintptr_t code = word(frame, at.code) & ~kReferenceTagBits;
    if (!code || word(code, kTypeOfObject) != reader.code_type) continue;
    const int offset = at.bytecode == kAbsent ? 2 * field<int, kIsCareful>(frame, at.instruction)
                                              : static_cast<int>(word(frame, at.instruction) - code) - at.bytecode;
    // A code object may lie where a freed one did, so its contents count too.
    const uint64_t contents = word(code, at.file) + 3 * word(code, at.name) + 5 * word(code, at.line_table);
    const uint64_t place =
        uint64_t{field<uint32_t, kIsCareful>(code, at.first_line)} << 32 | static_cast<uint32_t>(offset);
    visit(RawFrame{code, offset, base::mix(base::mix(code, contents << 16), place)});
  }
}

void append_utf8(std::string& text, uint32_t character) {
  // Python keeps the bytes of a file's name that are not UTF-8 as these.
  const bool is_escaped_byte = character >= 0xdc80 && character <= 0xdcff;
  if (character < 0x80 || is_escaped_byte) return text.push_back(static_cast<char>(character));
  const int more = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
  text.push_back(static_cast<char>(0xff80 >> more | character >> 6 * more));
  for (int left = more - 1; left >= 0; --left) text.push_back(static_cast<char>(0x80 | (character >> 6 * left & 0x3f)));
}

std::string text_field(const FrameReader& reader, uintptr_t code, int offset) {
  const auto string = field<uintptr_t, false>(code, offset);
  std::string text;
  for (long at = 0, length = reader.length_of(string); at < length; ++at)
    append_utf8(text, reader.character_at(string, at));
  return text;
}

const Instruction& instruction_of(const FrameReader& reader, const RawFrame& frame) {
  if (const Instruction* known = known_instructions.find(frame.key)) return *known;
  auto* instruction = new Instruction;
  report::SourceLocation& place = instruction->location;
  place.file = text_field(reader, frame.code, reader.layout.file);
  instruction->is_cuvets = place.file.starts_with(reader.own_folder);
  if (std::error_code ignored; !place.file.starts_with('<'))
    place.file = std::filesystem::absolute(place.file, ignored).lexically_normal();
  place.module = place.file;
  add_source_file(place.file);
  place.function = text_field(reader, frame.code, reader.layout.name);
  int column = -1, end_column = -1;
  if (reader.position_at)
    reader.position_at(frame.code, frame.offset_bytes, &place.line, &column, &instruction->end_line, &end_column);
  else
    place.line = reader.line_at(frame.code, frame.offset_bytes);
  place.column = column + 1;
  instruction->end_column = end_column + 1;
  known_instructions.insert(frame.key, instruction);
  return *instruction;
}

const Call* intern_stack(const FrameReader& reader, uint64_t key, std::vector<RawFrame> frames, const Call* outer) {
  const ProcessLock lock;
  const bool is_full = call_count >= kMostCalls;
  if (is_full) frames.resize(std::min(frames.size(), kFramesOfShortStack));
  const Call* call = is_full ? nullptr : outer;
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    const Instruction& instruction = instruction_of(reader, *frame);
    if (instruction.is_cuvets || !instruction.location.has_line()) continue;
    const uint64_t call_key = base::mix(frame->key, reinterpret_cast<uintptr_t>(call));
    const Call* known = known_calls.find(call_key);
    if (!known) {
      known_calls.insert(call_key, known = new Call{&instruction, call});
      ++call_count;
    }
    call = known;
  }
  if (call && !is_full) known_stacks.insert(key, call);
  return call;
}

// The engine names its threads before they do any work.
bool is_autograd_thread() {
  enum class Answer : uint8_t { kUnknown, kYes, kNo };
  [[gnu::tls_model("initial-exec")]] static constinit thread_local Answer answer = Answer::kUnknown;
  if (answer == Answer::kUnknown) {
    char name[17] = {};
    prctl(PR_GET_NAME, name);
    answer = std::string_view(name).starts_with("pt_autograd_") ? Answer::kYes : Answer::kNo;
  }
  return answer == Answer::kYes;
}

void change_waiters(const Call* call, bool is_added) {
  const ProcessLock lock;
  static auto& waiters = *new std::vector<const Call*>;
  if (is_added)
    waiters.push_back(call);
  else
    waiters.erase(std::ranges::find(waiters, call));
  const bool is_clear = !waiters.empty() && std::cmp_equal(std::ranges::count(waiters, waiters[0]), waiters.size());
  awaited_backward = is_clear ? waiters[0] : nullptr;
}

bool agrees_with_api(const FrameReader& reader) {
  const auto frame_now = function<uintptr_t()>("PyEval_GetFrame");
  const auto code_of = function<uintptr_t(uintptr_t)>("PyFrame_GetCode");
  const auto line_of = function<int(uintptr_t)>("PyFrame_GetLineNumber");
  const auto attribute = function<uintptr_t(uintptr_t, const char*)>("PyObject_GetAttrString");
  const auto release = function<void(uintptr_t)>("Py_DecRef");
  if (!frame_now || !code_of || !line_of || !attribute || !release || !reader.code_type || !reader.this_thread ||
      !reader.line_at || !reader.length_of || !reader.character_at)
    return false;
  std::vector<RawFrame> frames;
  for_each_raw_frame<true>(reader, [&](const RawFrame& frame) { frames.push_back(frame); });
  const uintptr_t frame = frame_now();
  if (!frame || frames.empty()) return false;
  const uintptr_t code = code_of(frame), file = attribute(code, "co_filename");
  const bool agrees = frames[0].code == code && field<uintptr_t, true>(code, reader.layout.file) == file &&
                      reader.line_at(code, frames[0].offset_bytes) == line_of(frame);
  release(file);
  release(code);
  return agrees;
}

}  // namespace

void start_reading_frames(std::string own_folder) {
  if (version() <= kNewestVersion) {
    const FrameReader reader{kFrameLayouts[version() - kOldestVersion], std::move(own_folder)};
    if (agrees_with_api(reader)) {
      find_interpreters_code();
      frame_reader = new FrameReader(reader);
    }
  }
  has_unreadable_frames = !reads_frames();
}

bool reads_frames() { return frame_reader.load(std::memory_order_acquire) != nullptr; }

const Call* current_call(bool is_in_fault) {
  const FrameReader* const reader = frame_reader.load(std::memory_order_acquire);
  if (!reader) {
    const bool is_too_old = version() != 0 && version() < kOldestVersion;
    static constinit std::atomic<bool> is_listed = false;
    if ((is_too_old || has_unreadable_frames) && !is_listed && !is_listed.exchange(true))
      report::unchecked(report::Omission::kPythonFrames, fmt::format("the lines of Python 3.{}", version()),
                        fmt::format("cuvet reads the frames of CPython 3.{} to 3.{}, in builds that have the GIL",
                                    kOldestVersion, kNewestVersion));
    return nullptr;
  }
  if (!is_running()) return nullptr;
  const Call* outer = awaited_backward.load(std::memory_order_acquire);
  if (outer && !is_autograd_thread()) outer = nullptr;
  const auto no_frames = reinterpret_cast<uint64_t>(outer);
  uint64_t key = no_frames;
  const auto walk = [&](const auto& visit) {
    is_in_fault ? for_each_raw_frame<true>(*reader, visit) : for_each_raw_frame<false>(*reader, visit);
  };
  walk([&](const RawFrame& frame) { key = base::mix(key, frame.key); });
  if (key == no_frames) return outer;
  if (const Call* known = known_stacks.find(key)) return known;
  std::vector<RawFrame> frames;
  walk([&](const RawFrame& frame) { frames.push_back(frame); });
  return intern_stack(*reader, key, std::move(frames), outer);
}

// A pass that runs inside another has frames of its own on the engine's thread.
BackwardPass::BackwardPass() : call_(is_autograd_thread() ? nullptr : current_call()) {
  if (call_) change_waiters(call_, true);
}

BackwardPass::~BackwardPass() {
  if (call_) change_waiters(call_, false);
}

}  // namespace cuvet::host::python
