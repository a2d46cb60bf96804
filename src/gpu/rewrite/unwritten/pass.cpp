// Uninitialized reads in kernels that run on a GPU.
//
// The problem. To load unwritten bytes is no mistake yet, so the value must be followed to its use. But to carry a flag
// beside each register, as the CPU device does, would double the work of all threads for the sake of very few.
//
// The method. The kernel runs as it was written, in runs of straight-line code (runs.h). After each run one branch asks
// whether the thread holds poison or has just met unwritten bytes. If so, it hands the addresses and conditions of the
// run to follow.cu, which goes through the run once more from a table, with poison in the place of values.
//
//     x = tile[i]; hit = x == pattern; out[j] = x + in[j];
//     if (hit || poisoned || launch has shadows) {
//       hit |= shadow(in + j) != 0;
//       if (hit || poisoned) poisoned = cuvet_follow_run(...); else shadow(out + j) = 0;
//     }
//
// An allocation has a shadow only while some of it is unwritten (gpu/launch/unwritten). Shared memory needs none: the
// block fills its arrays with a pattern, and a word that still holds that is unwritten. That is a proof, since stores
// are compared too, and a kernel that stores the pattern is no longer checked. Where a kernel can put a word together
// unseen, two neighbouring words must hold it.
//
// What it misses. Bytes that are reached through a pointer from memory or in a function that is not inlined, a thread's
// own arrays, and values that analysis/init/followed_values.h lets go.
#include "gpu/rewrite/unwritten/pass.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstddef>
#include <optional>
#include <set>
#include <span>
#include <utility>

#include "analysis/effects.h"
#include "analysis/init/followed_values.h"
#include "analysis/linear.h"
#include "gpu/rewrite/unwritten/runs.h"
#include "ptx/module.h"

namespace cuvet::gpu::unwritten {
namespace {

using analysis::address_operand;
using analysis::immediate;
using analysis::negated;
using ptx::Instruction;
using ptx::Mod;
using ptx::Op;
using ptx::Operand;
using ptx::Type;
// One that is not there is false.
using Flag = std::optional<Operand>;

class RunWriter {
 public:
  RunWriter(CodeWriter& writer, Plan plan)
      : writer_(writer),
        function_(writer.function),
        checks_(writer.module.instrumented.unwritten),
        plan_(std::move(plan)) {}

  void write() {
    std::vector<Instruction> prologue;
    writer_.write_to(prologue, {});
    write_prologue();
    auto run = plan_.runs.begin();
    uint32_t position = 0;
    analysis::rewrite_body(function_, [&](Instruction&& instruction, std::vector<Instruction>& body) {
      writer_.write_to(body, instruction);
      const auto finish_runs_at = [&](uint32_t end, bool may_be_empty) {
        for (; run != plan_.runs.end() && run->end == end && (may_be_empty || run->first != end); ++run) finish(*run);
      };
      finish_runs_at(position, true);
      const bool is_inside = run != plan_.runs.end() && run->first <= position;
      if (is_inside) save_captures(*run, position);
      if (is_inside && std::ranges::binary_search(run->compared, position))
        write_compared(std::move(instruction), body);
      else
        body.push_back(std::move(instruction));
      finish_runs_at(++position, false);
    });
    function_.body.insert(function_.body.begin(), prologue.begin(), prologue.end());
    for (ptx::Label& label : function_.labels)
      if (label.position != ptx::kNone) label.position += prologue.size();
    writer_.settle_labels();
  }

 private:
  Operand word(std::string_view name, std::vector<Operand> sources) {
    return writer_.compute(Type::kB32, name, std::move(sources));
  }
  Operand wide(std::string_view name, std::vector<Operand> sources) {
    return writer_.compute(Type::kB64, name, std::move(sources));
  }
  Operand test(std::string_view name, std::vector<Operand> sources) {
    return writer_.compute(Type::kPred, name, std::move(sources));
  }
  Operand special(const char* name) { return word("mov.u32", {ptx::special_register(name)}); }
  static Operand pattern() { return immediate(kPattern); }

  Flag either(const Flag& one, const Flag& other) {
    if (one && other) return test("or.pred", {*one, *other});
    return one ? one : other;
  }

  // `comparison` is like "lt.u64".
  Operand compare(std::string_view comparison, const Operand& left, const Operand& right, const Flag& only_if) {
    if (!only_if) return test(fmt::format("setp.{}", comparison), {left, right});
    return test(fmt::format("setp.{}.and{}", comparison.substr(0, 2), comparison.substr(2)), {left, right, *only_if});
  }

  void note_equal(Flag& any, const Operand& left, const Operand& right, const Flag& guard) {
    any = any && !guard ? test("setp.eq.or.b32", {left, right, *any})
                        : either(any, compare("eq.b32", left, right, guard));
  }

  unsigned width_of(const Operand& reg) const { return ptx::bits_of(function_.registers[reg.index].type); }

  // The low word first.
  std::vector<Operand> words_of(const Operand& value) {
    if (value.kind == Operand::Kind::kVariable || value.kind == Operand::Kind::kModuleVariable)
      return words_of(wide("mov.u64", {value}));
    if (value.kind != Operand::Kind::kReg)
      return {immediate(value.value & UINT32_MAX), immediate(value.value >> 32 & UINT32_MAX)};
    if (width_of(value) == 8) return {word("cvt.u32.u8", {value})};
    if (width_of(value) == 16) return {word("cvt.u32.u16", {writer_.compute(Type::kB16, "mov.b16", {value})})};
    if (width_of(value) == 32) return {value};
    const Operand halves{
        .kind = Operand::Kind::kVector,
        .parts = {analysis::add_register(function_, Type::kB32), analysis::add_register(function_, Type::kB32)}};
    writer_.emit("mov.b64", {halves, value});
    return halves.parts;
  }

  Operand size_of_array(const ptx::Variable& array) {
    return array.linkage == ptx::Linkage::kExternal ? special("dynamic_smem_size")
                                                    : immediate(static_cast<int64_t>(array.size_bytes));
  }

  static Operand operand_of(const analysis::Root& array) {
    const bool is_own = array.kind == analysis::Root::Kind::kVariable;
    return {.kind = is_own ? Operand::Kind::kVariable : Operand::Kind::kModuleVariable, .index = array.index};
  }

  // Only the whole words of it.
  void fill(const analysis::Root& root, const Operand& thread, const Operand& threads) {
    const ptx::Variable array = *analysis::variable_of(writer_.module.kernel, function_, root);
    const bool is_dynamic = array.linkage == ptx::Linkage::kExternal;
    const int64_t step = !is_dynamic && array.alignment_bytes >= 16 && array.size_bytes % 16 == 0 ? 16 : 4;
    const Operand base = word("mov.u32", {operand_of(root)});
    const Operand end = word("and.b32", {word("add.u32", {base, size_of_array(array)}), immediate(-4)});
    const Operand first = word("and.b32", {word("add.u32", {base, immediate(3)}), immediate(-4)});
    const Operand at = word("mad.lo.u32", {thread, immediate(step), first}), value = word("mov.b32", {pattern()});
    const Operand again = analysis::add_label(function_);
    writer_.place(again);
    const Operand is_inside = test("setp.lt.u32", {at, end});
    if (step == 4)
      writer_.emit("st.shared.b32", {address_operand(at), value}, is_inside);
    else
      writer_.emit("st.shared.v4.b32",
                   {address_operand(at), {.kind = Operand::Kind::kVector, .parts = {value, value, value, value}}},
                   is_inside);
    writer_.emit("mad.lo.u32", {at, threads, immediate(step), at});
    writer_.emit("bra", {again}, test("setp.lt.u32", {at, end}));
  }

  void fill_arrays() {
    const Operand width = special("ntid.x"), height = special("ntid.y");
    const Operand row = word("mad.lo.u32", {special("tid.z"), height, special("tid.y")});
    const Operand thread = word("mad.lo.u32", {row, width, special("tid.x")});
    const Operand threads = word("mul.lo.u32", {word("mul.lo.u32", {width, height}), special("ntid.z")});
    for (const analysis::Root& array : plan_.arrays) fill(array, thread, threads);
    if (std::ranges::any_of(function_.body,
                            [](const Instruction& one) { return one.is(Op::kCp) && one.has(Mod::kBulk); }))
      writer_.emit("fence.proxy.async", {});
    writer_.emit("bar.sync", {immediate(0)});
  }

  void write_prologue() {
    size_t captures = 0;
    for (const Run& run : plan_.runs) captures = std::max(captures, run.captures.size() + 1);
    frame_ = analysis::add_variable(function_, {.space = ptx::Space::kLocal,
                                                .alignment_bytes = sizeof(uint64_t),
                                                .size_bytes = (plan_.slots + captures) * sizeof(uint64_t),
                                                .is_array = true});
    poisoned_ = test("mov.pred", {immediate(0)});
    if (std::ranges::any_of(plan_.runs, [](const Run& run) { return !run.accesses.empty(); }))
      has_roots_ = test("setp.ne.b32", {writer_.bounds_field(Type::kB32, checks_.data_offset), immediate(0)});
    if (!plan_.arrays.empty()) fill_arrays();
  }

  void save_captures(Run& run, uint32_t position) {
    for (std::vector<Capture>* captures : {&run.captures, &run.conditions})
      for (Capture& capture : *captures) {
        if (!capture.is_overwritten || capture.position != position) continue;
        const Operand copy = analysis::add_register(function_, function_.registers[capture.operand.index].type);
        writer_.move(copy, analysis::register_operand(capture.operand.index));
        capture.operand.index = copy.index;
      }
  }

  // What an atomic leaves in its word, if that can be anything but its operand.
  Operand result_of_update(const Instruction& update, const Operand& operand) {
    const char* name = update.has(Mod::kAdd) && !ptx::is_float(update.type()) ? "add.u32"
                       : update.has(Mod::kAnd)                                ? "and.b32"
                       : update.has(Mod::kOr)                                 ? "or.b32"
                       : update.has(Mod::kXor)                                ? "xor.b32"
                                                                              : nullptr;
    return name ? word(name, {update.operands[0], operand}) : operand;
  }

  void compare_stored(const Instruction& store) {
    const Operand& stored = store.operands[1];
    for (const Operand& value :
         stored.kind == Operand::Kind::kVector ? std::span(stored.parts) : std::span(&stored, 1)) {
      if (value.kind == Operand::Kind::kSink) continue;
      std::vector<Operand> words = words_of(value);
      words.resize(std::min<size_t>(words.size(), ptx::bits_of(store.type()) / 32));
      for (const Operand& one : words)
        if (one.kind == Operand::Kind::kReg || one.value == kPattern)
          note_equal(stored_pattern_, one, pattern(), store.guard);
    }
  }

  void write_compared(Instruction&& moved, std::vector<Instruction>& body) {
    const Instruction access = moved;
    const int64_t bytes = ptx::bits_of(access.type()) / 8;
    Operand before;  // the address of a narrow load, or the last operand of an atomic
    if (access.is(Op::kSt))
      compare_stored(access);
    else if (access.is(Op::kAtom))
      before = word("mov.b32", {words_of(access.operands[access.has(Mod::kCas) ? 3 : 2])[0]});
    else if (bytes < 4)
      before = word("add.u32", {words_of(access.operands[1].parts[0])[0], immediate(access.operands[1].value)});
    body.push_back(std::move(moved));
    if (access.is(Op::kAtom)) note_equal(stored_pattern_, result_of_update(access, before), pattern(), access.guard);
    int64_t offset = 0;
    for (const Operand& result : analysis::result_parts(access)) {
      const int64_t at = std::exchange(offset, offset + bytes);
      if (result.kind != Operand::Kind::kReg) continue;
      const Operand value = words_of(result)[0];
      if (bytes >= 4) {
        note_equal(hit_, value, pattern(), access.guard);
        continue;
      }
      const Operand shift = word("mad.lo.u32", {before, immediate(8), immediate(8 * at)});
      const Operand whole = word("mov.b32", {pattern()});
      const Operand difference = word("xor.b32", {value, word("shf.r.wrap.b32", {whole, whole, shift})});
      note_equal(hit_, word("and.b32", {difference, immediate((1 << 8 * bytes) - 1)}), immediate(0), access.guard);
    }
  }

  Operand root_field(const GlobalAccess& access, size_t offset) {
    return writer_.bounds_field(Type::kB64,
                                checks_.data_offset + sizeof(LaunchData) + access.parameter * sizeof(Root) + offset);
  }

  // An access in the terms of its root.
  struct Placed {
    Flag guard;
    Operand address, offset, is_shadowed;
  };

  Placed place(const Run& run, const GlobalAccess& access) {
    Placed placed{access.condition == Step::kNone ? Flag() : run.conditions[access.condition].operand};
    placed.address = wide("add.s64", {run.captures[access.address].operand, immediate(access.offset_bytes)});
    placed.offset = wide("sub.s64", {placed.address, root_field(access, offsetof(Root, base))});
    placed.is_shadowed =
        compare("lt.u64", placed.offset, root_field(access, offsetof(Root, shadowed_bytes)), placed.guard);
    return placed;
  }

  // Aligned to `bytes`, even if the access is misaligned.
  Operand shadow_of(const GlobalAccess& access, const Placed& placed, int64_t bytes) {
    Operand words = wide("shr.u64", {placed.address, immediate(2)});
    if (bytes > 1) words = wide("and.b64", {words, immediate(-bytes)});
    return address_operand(wide("add.s64", {words, root_field(access, offsetof(Root, shadow))}));
  }

  static int64_t shadow_bytes(const GlobalAccess& access) { return std::max<int64_t>(access.size_bytes / 4, 1); }

  // Adds the shadows of what the run reads through one parameter to `bits`. Mostly it has none.
  void gather_shadows(const Run& run, const GlobalAccess& first, const Operand& bits) {
    const Operand done = analysis::add_label(function_);
    writer_.emit("bra", {done}, test("setp.eq.b64", {root_field(first, offsetof(Root, shadowed_bytes)), immediate(0)}));
    for (const GlobalAccess& access : run.accesses) {
      if (!access.tests || access.parameter != first.parameter) continue;
      const Placed placed = place(run, access);
      Operand address = shadow_of(access, placed, shadow_bytes(access));
      for (; address.value < shadow_bytes(access); address.value += 4) {
        const Operand shadow = word("mov.b32", {immediate(0)});
        writer_.emit(fmt::format("ld.global.u{}", 8 * std::min<int64_t>(shadow_bytes(access), 4)), {shadow, address},
                     placed.is_shadowed);
        writer_.emit("or.b32", {bits, bits, shadow});
      }
    }
    writer_.place(done);
  }

  // Notes in `hit_` whether a word that is read has unwritten bytes, and returns whether a store has strayed.
  Flag test_shadows(const Run& run) {
    const Operand bits = word("mov.b32", {immediate(0)});
    std::set<uint8_t> gathered;
    for (const GlobalAccess& access : run.accesses)
      if (access.tests && gathered.insert(access.parameter).second) gather_shadows(run, access, bits);
    if (!gathered.empty())
      hit_ = either(
          hit_, test("setp.ne.b32", {word("and.b32", {bits, immediate(kUnwrittenWord * kEveryByte)}), immediate(0)}));
    Flag strayed;
    for (const GlobalAccess& access : run.accesses) {
      if (!access.writes) continue;
      const Placed placed = place(run, access);
      strayed = either(strayed,
                       compare("ge.u64", placed.offset, root_field(access, offsetof(Root, size_bytes)), placed.guard));
    }
    return strayed ? Flag(test("and.pred", {*strayed, *has_roots_})) : Flag();
  }

  void mark_written(const Run& run, const GlobalAccess& access) {
    const Placed placed = place(run, access);
    if (access.size_bytes >= 4)
      return writer_.emit(fmt::format("st.global.u{}", 8 * shadow_bytes(access)),
                          {shadow_of(access, placed, shadow_bytes(access)), immediate(0)}, placed.is_shadowed);
    // Other threads may be writing the rest of the word.
    const Operand low = word("cvt.u32.u64", {placed.address});
    const Operand shift =
        word("add.u32", {word("and.b32", {low, immediate(12)}), word("and.b32", {low, immediate(15)})});
    const Operand bits = word("shl.b32", {immediate((1 << access.size_bytes) - 1), shift});
    writer_.emit("red.global.and.b32", {shadow_of(access, placed, 4), word("not.b32", {bits})}, placed.is_shadowed);
  }

  Operand value_of(const Capture& capture) {
    const Operand& operand = capture.operand;
    if (capture.kind == Capture::Kind::kArray) {
      const Operand size =
          word("mov.u32", {size_of_array(*analysis::variable_of(writer_.module.kernel, function_,
                                                                analysis::root_of_variable(operand)))});
      return wide("mov.b64", {{.kind = Operand::Kind::kVector, .parts = {word("mov.u32", {operand}), size}}});
    }
    if (capture.kind == Capture::Kind::kGenericShared) return wide("cvta.to.shared.u64", {operand});
    if (operand.kind == Operand::Kind::kSpecial) return wide("cvt.u64.u32", {word("mov.u32", {operand})});
    if (operand.kind != Operand::Kind::kReg) return wide("mov.u64", {operand});
    return width_of(operand) == 64 ? operand : wide("cvt.u64.u32", {word("mov.b32", {operand})});
  }

  Operand describe(const Run& run) {
    const RunHeader header{run.live_slots, checks_.data_offset, static_cast<uint16_t>(run.steps.size()),
                           static_cast<uint8_t>(plan_.slots), plan_.needs_two_words};
    static_assert(sizeof header % sizeof(uint64_t) == 0 && sizeof(Step) % sizeof(uint64_t) == 0);
    std::vector<uint8_t>& table = writer_.module.probes;
    const size_t start = table.size();
    const auto* const steps = reinterpret_cast<const uint8_t*>(run.steps.data());
    table.insert(table.end(), reinterpret_cast<const uint8_t*>(&header), reinterpret_cast<const uint8_t*>(&header + 1));
    table.insert(table.end(), steps, steps + run.steps.size() * sizeof(Step));
    return immediate(static_cast<int64_t>(start / sizeof(uint64_t)));
  }

  // Returns what follow.cu does.
  Operand follow(const Run& run, std::string_view function, const Flag& strayed = {}) {
    for (size_t i = 0; i < run.captures.size(); i++)
      writer_.emit("st.local.b64", {address_operand(frame_, static_cast<int64_t>((plan_.slots + i) * sizeof(uint64_t))),
                                    value_of(run.captures[i])});
    Operand flags = word("selp.b32", {immediate(RunHeader::kPoisoned), immediate(0), poisoned_});
    const auto add_flag = [&](const Flag& flag, uint32_t bit) {
      if (!flag) return;
      const Operand plain = analysis::register_operand(flag->index);
      flags = word(
          "or.b32",
          {flags, word("selp.b32", {immediate(flag->negated ? 0 : bit), immediate(flag->negated ? bit : 0), plain})});
    };
    for (size_t i = 0; i < run.conditions.size(); i++) add_flag(run.conditions[i].operand, 1U << i);
    add_flag(stored_pattern_, RunHeader::kStoredPattern);
    add_flag(strayed, RunHeader::kStrayed);
    const Operand frame = wide("cvta.local.u64", {wide("mov.u64", {frame_})});
    const Operand result = writer_.call(
        function, {{describe(run), Type::kB32}, {frame, Type::kB64}, {flags, Type::kB32}, writer_.launch()},
        sizeof(uint32_t));
    Operand answer = word("ld.param.b32", {address_operand(result)});
    writer_.emit("setp.ne.b32",
                 {poisoned_, word("and.b32", {answer, immediate(RunHeader::kIsPoisoned)}), immediate(0)});
    return answer;
  }

  // Returns the label that ends the code which runs only if `flag` is true.
  Operand begin_rare(const Operand& flag) {
    Operand done = analysis::add_label(function_);
    writer_.emit("bra", {done}, negated(flag));
    writer_.ends_of_rare_code.insert(done.index);
    return done;
  }

  // Lanes exchange their poison only if one has any, or if a lane that is read may be absent.
  void finish_shuffle(Run& run) {
    const Operand done = (run.steps[0].traits & Step::kNamesAllLanes) != 0 ? ask_all_lanes() : ask_present_lanes(run);
    follow(run, "cuvet_follow_shuffle");
    writer_.place(done);
  }

  Operand ask_all_lanes() {
    const Operand sound = word("vote.sync.ballot.b32", {negated(poisoned_), immediate(UINT32_MAX)});
    return begin_rare(test("setp.ne.b32", {sound, immediate(UINT32_MAX)}));
  }

  // To wait for the others could hang, so poison passes only between lanes that happen to be together.
  Operand ask_present_lanes(Run& run) {
    const Operand present = word("activemask.b32", {});
    const Operand mask = word("mov.b32", {run.captures[2].operand});
    const Operand missing = word("and.b32", {mask, word("not.b32", {present})});
    Operand is_rare = test("setp.ne.or.b32", {missing, immediate(0), poisoned_});
    const Operand& segments = run.captures[1].operand;
    if (run.steps[0].kind != Step::Kind::kShuffleIndex && segments.kind == Operand::Kind::kInteger &&
        (segments.value >> 8 & 31) == 0)
      is_rare = test("setp.ne.or.b32", {mask, immediate(UINT32_MAX), is_rare});
    run.captures.push_back({.operand = present});
    return begin_rare(test("vote.sync.any.pred", {is_rare, present}));
  }

  void finish(Run& run) {
    if (run.is_shuffle) return finish_shuffle(run);
    hit_ = either(either(hit_, stored_pattern_), poisoned_);
    const Operand done = begin_rare(*either(hit_, run.accesses.empty() ? Flag() : has_roots_));
    if (run.accesses.empty()) {
      follow(run, "cuvet_follow_run");
    } else {
      const Flag strayed = test_shadows(run);
      const Operand marks = analysis::add_label(function_);
      writer_.emit("bra", {marks}, negated(*either(hit_, strayed)));
      const Operand answer = follow(run, "cuvet_follow_run", strayed);
      writer_.emit("bra", {done}, test("setp.ge.u32", {answer, immediate(RunHeader::kWasFollowed)}));
      writer_.place(marks);
      for (const GlobalAccess& access : run.accesses)
        if (access.marks) mark_written(run, access);
    }
    writer_.place(done);
    hit_ = stored_pattern_ = std::nullopt;
  }

  CodeWriter& writer_;
  ptx::Function& function_;
  const Checks& checks_;
  Plan plan_;
  Operand frame_, poisoned_;
  Flag has_roots_;
  Flag hit_, stored_pattern_;  // in the run so far
};

// The time that ptxas takes grows with the square of the number of branches.
bool is_too_long(const analysis::Kernel& kernel) {
  constexpr size_t kMostInstructions = 20000;
  return kernel.summary.entry_instructions > kMostInstructions || kernel.sites.size() >= Poison::kMostSites;
}

}  // namespace

void reserve_data(InstrumentedModule& module) {
  const analysis::Kernel& kernel = module.kernel;
  const std::vector<analysis::PointerParameter>& pointers = kernel.pointer_parameters;
  Checks& checks = module.instrumented.unwritten;
  checks.misses_memory = is_too_long(kernel);
  if (is_too_long(kernel) || kernel.writes_anywhere || pointers.empty()) return;
  checks.data_offset = module.reserve_launch_data(sizeof(LaunchData) + pointers.size() * sizeof(Root));
  checks.writes_unseen.resize(pointers.size());
  for (const analysis::Site& site : kernel.sites) {
    if (site.access == analysis::Access::kNone || site.access == analysis::Access::kLoad ||
        can_mark(kernel, site, kernel.functions.at(site.function).body[site.instruction]))
      continue;
    for (const analysis::Root& root : site.candidates.empty() ? std::vector{site.root} : site.candidates) {
      const auto pointer = std::ranges::find(pointers, root.index, &analysis::PointerParameter::offset);
      if (root.kind == analysis::Root::Kind::kParameter && pointer != pointers.end())
        checks.writes_unseen[pointer - pointers.begin()] = true;
    }
  }
}

void follow_unwritten_bytes(CodeWriter& writer) {
  if (!writer.module.options.finds_hazards || !writer.function.is_kernel || is_too_long(writer.module.kernel)) return;
  Plan plan = plan_runs(writer.module.kernel, writer.function, writer.module.instrumented.unwritten);
  if (!plan.runs.empty()) RunWriter(writer, std::move(plan)).write();
}

}  // namespace cuvet::gpu::unwritten
