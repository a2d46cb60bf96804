// Races and divergent barriers in kernels that run on a GPU.
//
// The problem. A million threads run at once, so there is no room for vector clocks and no time for locks.
//
// The method. Each thread keeps two clocks in registers: its barrier interval, and how often its warp has met in that.
// Each granule of memory has a cell of 64 bits, which holds one access: its block, thread, clocks and instruction, and
// a hash of the value stored. Before an access, the thread swaps its own record in with a compare-and-swap. If the old
// record is of another thread, and neither clock nor a possible flag (analysis/race/synchronization.h) orders the two,
// they race, however they were scheduled. Where one record is not enough, a second is put aside in a small table.
//
//     old = cell[address];                                  // in line, for shared memory
//     if (old is from an earlier interval) cas(cell, old, mine);
//     else cuvet_race_access(address, ...);                 // checks.cu
//
// Most accesses need no record. The host applies the race plan to each launch (gpu/launch/races), and asks for a form
// of the kernel that records just the rest, so a launch in which all is proved runs no code from here. The cells of
// shared memory follow the dynamic shared memory where they fit. All others are in global memory, and are never
// cleared: each launch has a range of times of its own.
//
// Prior work. A state machine in one word for each location is that of HiRace (Jacobson et al., SC 2024).
//
// What it misses. Races that a flag, a lock or a named barrier might order; some races in a warp of which only some
// lanes have met; stores of different values with one hash; and a record that two others have pushed out.
#include "gpu/rewrite/races/pass.h"

#include <fmt/core.h>

#include <bit>
#include <cstring>
#include <map>

#include "analysis/effects.h"
#include "analysis/race/recording_module.h"
#include "gpu/rewrite/races/stored_words.h"
#include "gpu/rewrite/races/survey.h"
#include "ptx/module.h"

namespace cuvet::gpu::races {
namespace {

using analysis::immediate;
using analysis::negated;
using ptx::Instruction;
using ptx::Operand;
using ptx::Type;

constexpr uint32_t kMostQuickCellsOfAccess = kStrayCells, kMostQuickCells = 320, kMostClockBits = 7;

struct Constants {
  Layout layout{};
  std::vector<Recorder> recorders;
};

Constants constants_for(const InstrumentedModule& module) {
  const Survey& survey = *module.options.race_survey;
  const Request& request = *module.options.races;
  Constants constants;
  for (size_t i = 0; i < survey.candidates.size(); i++) {
    if (!request.recorded[i]) continue;
    Recorder& recorder = constants.recorders.emplace_back(survey.candidates[i].recorder);
    if (survey.candidates[i].in_global) recorder.global_shift = global_shift_of(survey, request, survey.candidates[i]);
    if (!survey.candidates[i].in_global) recorder.traits |= Recorder::kOnlyShared;
  }
  const uint32_t recorder_bits = std::bit_width(constants.recorders.size() - 1);
  if (recorder_bits > Cell::kMostRecorderBits)
    throw ptx::Error(fmt::format("over {} of its accesses would need records", 1 << Cell::kMostRecorderBits));
  const uint32_t spare_bits = 32 - Cell::kRecorderShift - recorder_bits;
  const uint32_t clock_bits = survey.synchronization.has_warp_primitives ? std::min(spare_bits / 2, kMostClockBits) : 0;
  constants.layout = {module.instrumented.race_data_offset,
                      request.on_chip_bytes,
                      cells_on_chip(survey, request),
                      static_cast<uint8_t>(shared_shift_of(survey, request)),
                      static_cast<uint8_t>(recorder_bits),
                      static_cast<uint8_t>(clock_bits),
                      static_cast<uint8_t>(Cell::kRecorderShift + recorder_bits + clock_bits)};
  return constants;
}

class RecordWriter {
 public:
  explicit RecordWriter(CodeWriter& writer)
      : writer_(writer),
        kernel_(writer.module.kernel),
        synchronization_(writer.module.options.race_survey->synchronization),
        plan_(writer.module.options.race_survey->plan),
        constants_(constants_for(writer.module)),
        layout_(constants_.layout),
        counts_groups_(writer.module.options.races->copying_threads != 0),
        is_written_(constants_.recorders.size()) {
    for (uint32_t number = 0; number < constants_.recorders.size(); number++) {
      numbers_[constants_.recorders[number].site] = number;
      notes_exits_ |= constants_.recorders[number].role >= Role::kBarrier && layout_.on_chip_bytes != 0;
      has_bulk_copies_ |= constants_.recorders[number].role == Role::kBulkCopy;
      has_copies_ |=
          constants_.recorders[number].role == Role::kAsyncCopy || constants_.recorders[number].role == Role::kBulkCopy;
    }
  }

  void run() {
    ptx::Function& function = writer_.function;
    std::vector<Instruction> prologue;
    writer_.write_to(prologue, {});
    begin();
    analysis::rewrite_body(function, [&](Instruction&& instruction, std::vector<Instruction>& body) {
      writer_.write_to(body, instruction);
      if (instruction.site != ptx::kNone) precede(instruction);
      if (notes_exits_ && instruction.is(ptx::Op::kRet, ptx::Op::kExit)) note_exit(instruction);
      const bool is_copy_control = counts_groups_ && instruction.is(ptx::Op::kCp) && !instruction.has(ptx::Mod::kBulk);
      const Instruction control = is_copy_control ? instruction : Instruction();
      body.push_back(std::move(instruction));
      if (is_copy_control) follow_copy_control(control);
    });
    writer_.settle_labels();
    function.body.insert(function.body.begin(), prologue.begin(), prologue.end());
    for (ptx::Label& label : function.labels) label.position += prologue.size();
  }

 private:
  Operand word(std::string_view name, std::vector<Operand> sources) {
    return writer_.compute(Type::kB32, name, std::move(sources));
  }
  Operand test(std::string_view name, std::vector<Operand> sources) {
    return writer_.compute(Type::kPred, name, std::move(sources));
  }
  Operand special(std::string_view name) { return word("mov.u32", {ptx::special_register(name)}); }
  static Operand pair_of(const Operand& low, const Operand& high) {
    return {.kind = Operand::Kind::kVector, .parts = {low, high}};
  }

  // Where other functions have warp primitives, some lanes may always have met.
  Operand first_clock() const { return immediate(synchronization_.has_warp_primitives_elsewhere); }

  void begin() {
    interval_ = word("mov.b32", {immediate(1)});
    store_clock_ = word("mov.b32", {first_clock()});
    load_clock_ = word("mov.b32", {first_clock()});
    round_ = word("mov.b32", {immediate(0)});
    groups_ = word("mov.b32", {immediate(0)});
    const Operand row = word("mad.lo.u32", {special("tid.z"), special("ntid.y"), special("tid.y")});
    thread_ = word("mad.lo.u32", {row, special("ntid.x"), special("tid.x")});
    if (layout_.on_chip_bytes == 0) return;
    origin_ = word("ld.param.b32", {analysis::address_operand(writer_.call("cuvet_race_begin", {}, sizeof(uint32_t)))});
    writer_.emit("bar.sync", {immediate(0)});
  }

  // Only `__syncwarp` and its kin order stores. If those name all lanes, the lanes' clocks stay alike by themselves.
  void advance_clocks(const Operand& mask, bool orders_stores, const std::optional<Operand>& guard) {
    if (synchronization_.has_warp_primitives_elsewhere) return;
    const Operand done = analysis::add_label(writer_.function);
    if (guard) writer_.emit("bra", {done}, negated(*guard));
    const Operand lanes = word("mov.b32", {mask});
    const Operand is_full =
        word("selp.b32", {immediate(1), immediate(0), test("setp.eq.b32", {lanes, immediate(UINT32_MAX)})});
    writer_.emit("add.u32", {round_, round_, is_full});
    if (!synchronization_.has_partial_warp_barriers) {
      writer_.emit("add.u32", {load_clock_, word("or.b32", {load_clock_, immediate(1)}), is_full});
      if (orders_stores) writer_.emit("add.u32", {store_clock_, store_clock_, immediate(2)});
    } else if (orders_stores) {
      const Operand joined =
          writer_.call("cuvet_race_join", {{lanes, Type::kB32}, {store_clock_, Type::kB32}}, sizeof(uint32_t));
      writer_.emit("ld.param.b32", {store_clock_, analysis::address_operand(joined)});
      const Operand has_shuffled = word("and.b32", {load_clock_, word("xor.b32", {is_full, immediate(1)})});
      writer_.emit("or.b32", {load_clock_, store_clock_, has_shuffled});
    } else {
      writer_.emit("or.b32", {load_clock_, load_clock_, immediate(1)});
    }
    writer_.place(done);
  }

  void precede(const Instruction& instruction) {
    const bool is_warp_wide = plan_.watch_at(instruction.site).signal == analysis::Signal::kWarpWide;
    if (const auto found = numbers_.find(instruction.site); found != numbers_.end()) {
      const Operand done = analysis::add_label(writer_.function);
      if (instruction.guard) writer_.emit("bra", {done}, negated(*instruction.guard));
      if (is_warp_wide) {
        writer_.emit("bar.warp.sync", {immediate(UINT32_MAX)});
        advance_clocks(immediate(UINT32_MAX), true, {});
      }
      constants_.recorders[found->second].role >= Role::kBarrier ? meet(instruction, found->second, done)
                                                                 : record(instruction, found->second, done);
      writer_.place(done);
    }
    const bool is_barrier = instruction.category() == ptx::Category::kBarrier;
    if (is_warp_wide) {
      advance_clocks(immediate(UINT32_MAX), true, instruction.guard);
    } else if (const Operand* mask = analysis::member_mask_of(instruction)) {
      advance_clocks(*mask, is_barrier, instruction.guard);
    } else if (is_barrier && synchronization_.points[kernel_.sites[instruction.site].instruction].counts_interval) {
      writer_.emit("add.u32", {interval_, interval_, immediate(1)}, instruction.guard);
      writer_.emit("mov.b32", {round_, immediate(0)}, instruction.guard);
      for (const Operand& clock : {store_clock_, load_clock_})
        writer_.emit("mov.b32", {clock, first_clock()}, instruction.guard);
    }
  }

  void follow_copy_control(const Instruction& control) {
    const bool awaits_all = control.has(ptx::Mod::kWaitAll);
    if (awaits_all || control.has(ptx::Mod::kCommitGroup))
      writer_.emit("add.u32", {groups_, groups_, immediate(1)}, control.guard);
    if (!awaits_all && !control.has(ptx::Mod::kWaitGroup)) return;
    const Operand done = analysis::add_label(writer_.function);
    if (control.guard) writer_.emit("bra", {done}, negated(*control.guard));
    writer_.call("cuvet_race_await", {{groups_, Type::kB32},
                                      {awaits_all ? immediate(0) : control.operands[0], Type::kB32},
                                      {interval_, Type::kB32}});
    writer_.place(done);
  }

  void meet(const Instruction& instruction, uint32_t number, const Operand& done) {
    if (const Operand* mask = analysis::member_mask_of(instruction))
      writer_.emit("bra", {done}, test("setp.ne.b32", {word("mov.b32", {*mask}), immediate(UINT32_MAX)}));
    if (!(constants_.recorders[number].traits & Recorder::kMayMeetOtherBarrier))
      writer_.emit("bra", {done}, test("setp.eq.b32", {word("activemask.b32", {}), immediate(UINT32_MAX)}));
    writer_.call("cuvet_race_meet",
                 {{immediate(number), Type::kB32}, {interval_, Type::kB32}, {round_, Type::kB32}, writer_.launch()});
  }

  // The lanes that stay must not wait for these.
  void note_exit(const Instruction& exit) {
    const Operand done = analysis::add_label(writer_.function);
    if (exit.guard) writer_.emit("bra", {done}, negated(*exit.guard));
    const Operand lanes = word("activemask.b32", {});
    const Operand place = word(
        "mad.lo.u32", {word("shr.u32", {thread_, immediate(5)}), immediate(kWarpCells * sizeof(uint64_t)), origin_});
    const uint32_t cell = (layout_.on_chip_bytes >> layout_.shared_shift) + kStrayCells + 1 + kExitedLanes;
    writer_.emit("red.shared.or.b32",
                 {analysis::address_operand(place, layout_.on_chip_bytes + cell * sizeof(uint64_t)), lanes},
                 test("setp.ne.b32", {lanes, immediate(UINT32_MAX)}));
    writer_.place(done);
  }

  Operand address_in(const Operand& address, Type type) {
    const Operand& base = address.parts[0];
    const unsigned bits = ptx::bits_of(type);
    const unsigned given =
        base.kind == Operand::Kind::kReg ? ptx::bits_of(writer_.function.registers[base.index].type) : bits;
    const std::string name = given == bits ? fmt::format("mov.u{}", bits) : fmt::format("cvt.u{}.u{}", bits, given);
    return writer_.compute(type, fmt::format("add.s{}", bits),
                           {writer_.compute(type, name, {base}), immediate(address.value)});
  }

  Operand root_of(uint32_t site) {
    using Kind = analysis::Root::Kind;
    const analysis::Root& root = kernel_.sites[site].root;
    if (root.kind != Kind::kVariable && root.kind != Kind::kModuleVariable) return immediate(0);
    const auto kind = root.kind == Kind::kVariable ? Operand::Kind::kVariable : Operand::Kind::kModuleVariable;
    return writer_.compute(Type::kB64, "mov.u64", {{.kind = kind, .index = root.index}});
  }

  void record(const Instruction& instruction, uint32_t number, const Operand& done) {
    const Recorder& recorder = constants_.recorders[number];
    const Operand& address = instruction.operands[analysis::memory_effects(instruction).at(0).operand];
    // Only the first 8 or 16 lanes give the address of a row.
    if (instruction.has_any(ptx::Mod::kX1, ptx::Mod::kX2))
      writer_.emit("bra", {done},
                   test("setp.ge.u32", {special("laneid"), immediate(instruction.has(ptx::Mod::kX1) ? 8 : 16)}));
    std::vector<Operand> words;
    if (recorder.role == Role::kAsyncCopy)
      words = {groups_};
    else if (recorder.role == Role::kBulkCopy)
      words = {word("mov.b32", {instruction.operands[2]})};
    else if (instruction.is(ptx::Op::kSt))
      words = stored_words(writer_, instruction);
    const Operand zero = word("mov.b32", {immediate(0)});
    words.resize(4, zero);
    // An instruction that has been met before is the copy on the slow path of the bounds.
    if (!is_written_[number] && !(recorder.traits & Recorder::kMayBeIdle)) {
      if (recorder.traits & Recorder::kInShared)
        try_on_chip(address, number, words, done);
      else if (kernel_.sites[instruction.site].space == ptx::Space::kGlobal)
        try_global(address, number, words, done);
    }
    is_written_[number] = true;
    const auto joined = [&](size_t first) {
      return writer_.compute(Type::kB64, "mov.b64", {pair_of(words[first], words[first + 1])});
    };
    const Operand target = recorder.traits & Recorder::kInShared
                               ? writer_.compute(Type::kB64, "cvt.u64.u32", {address_in(address, Type::kB32)})
                               : address_in(address, Type::kB64);
    writer_.call("cuvet_race_access", {{target, Type::kB64},
                                       {root_of(instruction.site), Type::kB64},
                                       {immediate(number), Type::kB32},
                                       {interval_, Type::kB32},
                                       {store_clock_, Type::kB32},
                                       {load_clock_, Type::kB32},
                                       {joined(0), Type::kB64},
                                       {joined(2), Type::kB64},
                                       writer_.launch()});
  }

  // As in make_record() of checks.cu.
  Operand hash_of_granule(std::span<const Operand> words, uint32_t granule, uint32_t shift) {
    const uint32_t bytes = 1U << shift, first = granule * bytes;
    Operand hash = words[first / 4];
    if (bytes < 4) hash = word("bfe.u32", {hash, immediate(first % 4 * 8), immediate(bytes * 8)});
    for (uint32_t i = 1; i < bytes / 4; i++)
      hash = word("mad.lo.u32", {hash, immediate(Cell::kHashFactor), words[first / 4 + i]});
    return word("and.b32", {word("mul.lo.u32", {hash, immediate(Cell::kHashFactor)}),
                            immediate(UINT32_MAX << layout_.hash_shift)});
  }

  Operand fields_of(uint32_t number, std::span<const Operand> words, uint32_t granule, uint32_t shift) {
    const Role role = constants_.recorders[number].role;
    const bool reads = role <= Role::kOrderedRead;
    const uint32_t state = reads ? Cell::kRead : role == Role::kAsyncCopy ? Cell::kInFlight : Cell::kWritten;
    Operand fields = word("or.b32", {thread_, immediate(number << Cell::kRecorderShift | state)});
    if (layout_.clock_bits != 0) {
      const Operand tick = word("min.u32", {word("shr.u32", {reads ? load_clock_ : store_clock_, immediate(1)}),
                                            immediate((1 << layout_.clock_bits) - 1)});
      fields = word("mad.lo.u32", {tick, immediate(1 << (Cell::kRecorderShift + layout_.recorder_bits)), fields});
    }
    return state == Cell::kWritten ? word("or.b32", {fields, hash_of_granule(words, granule, shift)}) : fields;
  }

  bool has_room_for(uint32_t granules) {
    const bool fits =
        granules != 0 && granules <= kMostQuickCellsOfAccess && quick_cells_ + granules <= kMostQuickCells;
    if (fits) quick_cells_ += granules;
    return fits;
  }

  // These two jump to `done` in the usual cases.
  void try_global(const Operand& address, uint32_t number, std::span<const Operand> words, const Operand& done) {
    const Recorder& recorder = constants_.recorders[number];
    const uint32_t shift = recorder.global_shift, granules = 1U << recorder.size_shift >> shift;
    if ((recorder.role != Role::kRead && recorder.role != Role::kWrite) || !has_room_for(granules)) return;
    const Operand hard = analysis::add_label(writer_.function);
    for (uint32_t granule = 0; granule < granules; granule++) {
      const Operand start =
          writer_.compute(Type::kB64, "add.s64", {address_in(address, Type::kB64), immediate(granule << shift)});
      const Operand result = writer_.call("cuvet_race_try_global",
                                          {{start, Type::kB64},
                                           {immediate(shift), Type::kB32},
                                           {fields_of(number, words, granule, shift), Type::kB32},
                                           {interval_, Type::kB32},
                                           writer_.launch()},
                                          sizeof(uint32_t));
      const Operand is_settled = word("ld.param.b32", {analysis::address_operand(result)});
      writer_.emit("bra", {hard}, test("setp.eq.b32", {is_settled, immediate(0)}));
    }
    writer_.emit("bra", {done});
    writer_.place(hard);
  }

  void try_on_chip(const Operand& address, uint32_t number, std::span<const Operand> words, const Operand& done) {
    const Recorder& recorder = constants_.recorders[number];
    const uint32_t shift = layout_.shared_shift, granules = 1U << recorder.size_shift >> shift;
    if (layout_.on_chip_bytes == 0 || recorder.role == Role::kOrderedRead || recorder.role == Role::kBulkCopy ||
        !has_room_for(granules))
      return;
    const Operand offset = word(
        "min.u32", {word("sub.u32", {address_in(address, Type::kB32), origin_}), immediate(layout_.on_chip_bytes)});
    const Operand first_cell = shift <= 3 ? word("mad.lo.u32", {offset, immediate(8 >> shift), origin_})
                                          : word("add.u32", {word("shr.u32", {offset, immediate(1)}), origin_});
    Operand all_settled;
    for (uint32_t granule = 0; granule < granules; granule++) {
      const Operand settled =
          update_cell(analysis::address_operand(first_cell, layout_.on_chip_bytes + granule * sizeof(uint64_t)),
                      recorder, fields_of(number, words, granule, shift));
      all_settled = granule == 0 ? settled : test("and.pred", {all_settled, settled});
    }
    writer_.emit("bra", {done}, all_settled);
  }

  // Whether the thread has waited for the group of the copy before this interval. As in order_of_copy() of checks.cu.
  Operand has_copy_landed(const Operand& fields, const Operand& group, const Operand& is_copy) {
    const uint32_t first_cell = (layout_.on_chip_bytes >> layout_.shared_shift) + kMeetingCells;
    const Operand place = word("mad.lo.u32", {word("and.b32", {fields, immediate(Cell::kThreadMask)}),
                                              immediate(kProgressCells * sizeof(uint64_t)), origin_});
    const Operand progress = writer_.compute(Type::kB64, "mov.b64", {immediate(0)});
    writer_.emit("ld.volatile.shared.b64",
                 {progress, analysis::address_operand(place, layout_.on_chip_bytes + first_cell * sizeof(uint64_t))},
                 is_copy);
    const auto from_bit = [&](const Operand& bit) {
      return word("cvt.u32.u64", {writer_.compute(Type::kB64, "shr.u64", {progress, bit})});
    };
    const Operand is_fresh = test("setp.eq.b32", {from_bit(immediate(2 * kGroupBits)), interval_});
    const Operand landed = from_bit(word("selp.b32", {immediate(kGroupBits), immediate(0), is_fresh}));
    return test("setp.lt.u32", {group, word("and.b32", {landed, immediate(kMostGroups)})});
  }

  // Returns whether nothing is left to do.
  Operand update_cell(const Operand& cell, const Recorder& recorder, const Operand& fields) {
    const Role role = recorder.role;
    const Operand old = writer_.compute(Type::kB64, "ld.volatile.shared.b64", {cell});
    const Operand old_fields = analysis::add_register(writer_.function, Type::kB32),
                  old_time = analysis::add_register(writer_.function, Type::kB32);
    writer_.emit("mov.b64", {pair_of(old_fields, old_time), old});
    const auto has_bits = [&](uint32_t mask, const Operand& bits) {
      return test("setp.eq.b32", {word("and.b32", {old_fields, immediate(mask)}), bits});
    };
    Operand takes = test("setp.ne.b32", {old_time, interval_});
    if (has_copies_) {
      const Operand is_copy = has_bits(Cell::kStateMask, immediate(Cell::kInFlight));
      takes = test("and.pred", {takes, negated(is_copy)});
      if (counts_groups_ && !has_bulk_copies_)
        takes = test("or.pred", {takes, has_copy_landed(old_fields, old_time, is_copy)});
    }
    if (role == Role::kWrite) takes = test("or.pred", {takes, has_bits(Cell::kOwnerMask, thread_)});
    const Operand record =
        writer_.compute(Type::kB64, "mov.b64", {pair_of(fields, role == Role::kAsyncCopy ? groups_ : interval_)});
    const Operand found = writer_.compute(Type::kB64, "mov.b64", {old});
    // A guard costs a branch, but many lanes may load one element, and their atomics would take turns.
    if (role <= Role::kOrderedRead && !(recorder.traits & Recorder::kWritesBack))
      writer_.emit("atom.shared.cas.b64", {found, cell, old, record}, takes);
    else
      writer_.emit("atom.shared.cas.b64",
                   {found, cell, old, writer_.compute(Type::kB64, "selp.b64", {record, old, takes})});
    if (role != Role::kRead) return test("setp.eq.and.b64", {found, old, takes});

    // The stages of a pipeline are read by many threads, of which the first must stand for all.
    const uint32_t crowded = Cell::kRead | (counts_groups_ ? 0 : Cell::kFarCompany);
    const Operand is_taken = test("setp.eq.and.b64", {found, old, takes});
    writer_.emit("mov.b64", {pair_of(old_fields, old_time), found});
    Operand adds_nothing = has_bits(Cell::kStateMask | crowded, immediate(crowded));
    if (layout_.clock_bits == 0) adds_nothing = test("or.pred", {adds_nothing, has_bits(Cell::kOwnerMask, thread_)});
    return test("or.pred", {is_taken, adds_nothing});
  }

  CodeWriter& writer_;
  const analysis::Kernel& kernel_;
  const analysis::Synchronization& synchronization_;
  const analysis::RacePlan& plan_;
  const Constants constants_;
  const Layout& layout_;
  const bool counts_groups_;
  std::map<uint32_t, uint32_t> numbers_;  // of the recorders, by site
  std::vector<bool> is_written_;          // by recorder
  bool has_copies_ = false, has_bulk_copies_ = false, notes_exits_ = false;
  uint32_t quick_cells_ = 0;
  Operand interval_, store_clock_, load_clock_, groups_;
  Operand round_;            // how often all lanes of the warp have met in the interval
  Operand thread_, origin_;  // its number in the block, and what cuvet_race_begin() gave
};

}  // namespace

void reserve_data(InstrumentedModule& module) {
  if (!module.options.races) return;
  module.instrumented.race_data_offset = module.reserve_launch_data(sizeof(LaunchData));
  if (module.instrumented.race_data_offset == ptx::kNone) throw ptx::Error("its parameters leave no room");
  module.instrumented.added_shared_bytes = added_shared_bytes(*module.options.race_survey, *module.options.races);
}

void record_accesses(CodeWriter& writer) {
  if (writer.module.options.races && writer.function.is_kernel) RecordWriter(writer).run();
}

void add_constants(const InstrumentedModule& instrumented, ptx::Module& module) {
  if (!instrumented.options.races) return;
  const Constants constants = constants_for(instrumented);
  std::vector<uint8_t> bytes(sizeof(Layout) + constants.recorders.size() * sizeof(Recorder));
  std::memcpy(bytes.data(), &constants.layout, sizeof(Layout));
  std::memcpy(bytes.data() + sizeof(Layout), constants.recorders.data(), bytes.size() - sizeof(Layout));
  module.variables.push_back({.name = analysis::kRaceConstantsName,
                              .space = ptx::Space::kConstant,
                              .linkage = ptx::Linkage::kVisible,
                              .alignment_bytes = 16,
                              .size_bytes = bytes.size(),
                              .is_array = true,
                              .initial = bytes});
}

void hide_added_shared_memory(const InstrumentedKernel& instrumented, ptx::Module& linked) {
  if (instrumented.race_data_offset == ptx::kNone) return;
  // All names of the dynamic shared memory must lead to one address.
  const auto is_dynamic = [](const ptx::Variable& variable) {
    return variable.space == ptx::Space::kShared && variable.linkage == ptx::Linkage::kExternal;
  };
  uint32_t alignment_bytes = 1;
  for (const ptx::Variable& variable : linked.variables)
    if (is_dynamic(variable)) alignment_bytes = std::max(alignment_bytes, variable.alignment_bytes);
  for (ptx::Variable& variable : linked.variables)
    if (is_dynamic(variable)) variable.alignment_bytes = alignment_bytes;
  for (ptx::Function& function : linked.functions)
    analysis::rewrite_body(function, [&](Instruction&& instruction, std::vector<Instruction>& body) {
      using enum ptx::Special;
      for (Operand& operand : instruction.operands) {
        if (!operand.is(kDynamicSharedSize, kTotalSharedSize, kAggregateSharedSize)) continue;
        const Operand size = analysis::add_register(function, Type::kB32);
        body.push_back(analysis::make("mov.u32", {size, operand}));
        body.push_back(analysis::make("sub.u32", {size, size, immediate(instrumented.added_shared_bytes)}));
        operand = size;
      }
      body.push_back(std::move(instruction));
    });
}

}  // namespace cuvet::gpu::races
