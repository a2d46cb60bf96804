#include "cpu/sanitize/init/poison.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace cuvet::cpu {
namespace {

using analysis::Handling;
using analysis::UndefinedBits;
using device::Hazard;

// The bits of a Poison between its lanes and its flags.
constexpr unsigned kMostOrigins = 30;
// Copies of half-filled structs make many of these two kinds, which must not crowd out the others.
constexpr unsigned kMostOriginsForLocals = 20, kMostOriginsForPartialLoads = 12;

constexpr uint32_t all_bytes(unsigned element_bytes) { return (1U << element_bytes) - 1; }

// An element of 16 bytes is described by its first 8.
uint64_t bits_of_bytes(uint32_t bytes) {
  uint64_t bits = 0;
  for (unsigned byte = 0; byte < sizeof bits; ++byte)
    if ((bytes >> byte & 1) != 0) bits |= uint64_t{0xff} << 8 * byte;
  return bits;
}

// Those that hold any of the bits.
uint32_t bytes_of_bits(uint64_t bits, unsigned element_bytes) {
  if (element_bytes > sizeof bits) return bits == UINT64_MAX ? all_bytes(element_bytes) : 0;
  uint32_t bytes = 0;
  for (unsigned byte = 0; byte < element_bytes; ++byte)
    if ((bits >> 8 * byte & 0xff) != 0) bytes |= 1U << byte;
  return bytes;
}

const ptx::Operand& element_of(const ptx::Operand& operand, unsigned element) {
  return element < operand.parts.size() ? operand.parts[element] : operand;
}

uint32_t position_in_function(const Program& program, uint32_t operation) {
  return operation - program.frames.at(program.operations[operation].function).first_operation;
}

// Its result leaves the registers, so that poison cannot follow it: a matrix product, a texture's coordinates.
bool hides_its_inputs(const Operation& operation) {
  return (operation.role == Role::kLibrary || operation.role == Role::kCollective ||
          operation.role == Role::kBarrier) &&
         (!operation.instruction->is(ptx::Op::kVote) || operation.instruction->has(ptx::Mod::kBallot));
}

}  // namespace

bool PoisonTracker::excuses(Exemption exemption) {
  if (!exemptions_.has_applied(exemption) && !report::in_force(exemption)) return false;
  exemptions_.apply(exemption);
  return true;
}

void PoisonTracker::for_each_source(const WarpState& warp, uint32_t function, Poison poison,
                                    std::span<const ptx::Operand* const> operands, auto visit) const {
  const auto lanes_of = [&](const Source& source) -> uint32_t {
    const bool matches = source.function == function && (source.origins & poison & ~kComputed) != 0;
    return matches ? source.lanes[warp.index] & poison : 0;
  };
  const auto bits_from = [&](const Source& source) {
    UndefinedBits bits;
    for (const ptx::Operand* operand : operands)
      if (operand) bits.join(source.flow->of(*operand));
    return bits;
  };
  for (const Source& source : sources_) {
    const uint32_t lanes = lanes_of(source);
    UndefinedBits bits = lanes != 0 ? bits_from(source) : UndefinedBits{};
    if (bits.any() == 0) continue;
    if ((source.origins & poison & kComputed) != 0) bits.handling = Handling::kComputed;
    // These lanes have poison even if they have left the undefined bits out.
    uint32_t unproved = 0;
    for (size_t i = 0; bits.is_optional && i < sources_.size(); ++i)
      if (const uint32_t both = lanes_of(sources_[i]) & lanes; both != 0 && bits_from(sources_[i]).has_defined_part)
        unproved |= both;
    const Poison origins = source.origins & poison & ~kComputed;
    if (unproved != lanes) visit(origins | (lanes & ~unproved), bits);
    bits.doubtful |= std::exchange(bits.certain, 0);
    if (unproved != 0) visit(origins | unproved, bits);
  }
}

// Of the first bytes that make the operands undefined.
Member PoisonTracker::member_behind(const WarpState& warp, uint32_t function, Poison poison,
                                    std::span<const ptx::Operand* const> operands, bool is_copied) const {
  const auto reaches = [&](const analysis::UndefinedFlow& flow) {
    return std::ranges::any_of(operands, [&](const ptx::Operand* one) { return one && flow.of(*one).any() != 0; });
  };
  const Source* first = nullptr;
  for (const Source& source : sources_) {
    if (source.function != function || (source.origins & poison & ~kComputed) == 0 ||
        (source.lanes[warp.index] & poison) == 0 || !reaches(*source.flow))
      continue;
    if (source.element.size_bytes == 0 || (first && first->origins != source.origins)) return {};
    if (!first || source.element.offset_bytes < first->element.offset_bytes) first = &source;
  }
  if (!first) return {};
  const uint32_t size_bytes = first->element.size_bytes, unwritten = bytes_of_bits(first->bits, size_bytes);
  if (is_copied || unwritten == all_bytes(size_bytes)) return first->element;
  uint32_t used = 0;
  for (uint32_t rest = unwritten; rest != 0; rest &= rest - 1)
    if (reaches(launch_->program.init_facts->flow_from(function, first->reg, bits_of_bytes(rest & -rest))))
      used |= rest & -rest;
  if (used == 0 || used == unwritten) return first->element;
  return {first->element.offset_bytes + std::countr_zero(used), static_cast<uint32_t>(std::popcount(used))};
}

size_t PoisonTracker::sole_origin_of(Poison origins) const {
  return std::has_single_bit(origins) ? std::min<size_t>(std::countr_zero(origins / kFirstOrigin), origins_.size())
                                      : origins_.size();
}

void PoisonTracker::note_local_copy(const UndefinedBytes& part, uint64_t offset) {
  constexpr size_t kMostCopies = 8;
  const size_t number = sole_origin_of(part.origins);
  if (number == origins_.size() || part.member.size_bytes == 0 || part.handling != Handling::kCopied) return;
  std::vector<uint64_t>& copies = origins_[number].local_copies;
  if (copies.size() < kMostCopies && std::ranges::count(copies, offset - part.member.offset_bytes) == 0)
    copies.push_back(offset - part.member.offset_bytes);
}

void PoisonTracker::place_element(Source& source, const WarpAccess& access, Poison origins, unsigned lane,
                                  uint64_t address) const {
  if (source.origins != 0) return;
  const size_t number = sole_origin_of(origins);
  if (number == origins_.size() || origins_[number].location != access.operation.instruction->location) return;
  const uint64_t offset = address - origins_[number].address_of(access.warp.index * kLanes + lane);
  if (offset < kMostStructBytes && offset + access.operation.element_bytes <= kMostStructBytes)
    source.element = {static_cast<uint32_t>(offset), access.operation.element_bytes};
}

PoisonTracker::Source& PoisonTracker::source_for(uint32_t function, uint32_t reg, uint64_t bits) {
  const auto known = std::ranges::find_if(sources_, [&](const Source& source) {
    return source.reg == reg && source.bits == bits && source.function == function;
  });
  if (known != sources_.end()) return *known;
  return sources_.emplace_back(
      Source{function, reg, bits, &launch_->program.init_facts->flow_from(function, reg, bits)});
}

void PoisonTracker::add_lanes(Source& source, const WarpState& warp, Poison poison) {
  const auto lanes = static_cast<uint32_t>(poison);
  source.origins |= poison & kOriginBits;
  if ((lanes & ~source.lanes[warp.index]) == 0) return;
  for (Source& other : sources_)
    if (other.reg == source.reg && other.function == source.function && &other != &source)
      other.lanes[warp.index] &= ~lanes;
  source.lanes[warp.index] |= lanes;
}

PoisonTracker::Source* PoisonTracker::source_of_load(const WarpAccess& access, unsigned element, uint32_t unwritten) {
  const ptx::Instruction& load = *access.operation.instruction;
  const ptx::Operand& result = element_of(load.operands[0], element);
  const unsigned element_bytes = access.operation.element_bytes;
  if (result.kind != ptx::Operand::Kind::kReg) return nullptr;
  if (element_bytes > sizeof(uint64_t) && unwritten != all_bytes(element_bytes)) {
    if (excuses(Exemption::kPartlyWrittenElement)) return nullptr;
    unwritten = all_bytes(element_bytes);
  }
  uint64_t bits = bits_of_bytes(unwritten);
  if (ptx::is_signed(load.type()) && unwritten >> (element_bytes - 1) != 0)
    bits |= ~analysis::low_bits(8 * element_bytes);
  Source& source = source_for(access.operation.function, result.index, bits);
  return source.flow->has_effect() ? &source : nullptr;
}

bool PoisonTracker::has_room_for_origin(bool is_local, bool is_partial) {
  if (is_partial && origins_.size() >= kMostOriginsForPartialLoads && excuses(Exemption::kPartlyWrittenElement))
    return false;
  if (origins_.size() < (is_local ? kMostOriginsForLocals : kMostOrigins)) return true;
  exemptions_.apply(Exemption::kUninitializedLoadLimit);
  return false;
}

Poison PoisonTracker::origin_at(const WarpAccess& access, const Piece& piece, unsigned lane, unsigned offset,
                                uint32_t unwritten) {
  const unsigned element_bytes = access.operation.element_bytes, first = offset + std::countr_zero(unwritten);
  device::Taint taint;
  if (piece.is_shared()) {
    const WrittenShadow::SharedLine& line = written_.shared_line(piece.shared_line());
    if ((line.poisoned >> first & 1) != 0) return line.origins;
  } else {
    taint = piece.object->region->taint_at(piece.line_address() + first);
  }
  const uint64_t object = piece.object->id();
  const uint32_t location = access.operation.instruction->location;
  auto origin = std::ranges::find_if(origins_, [&](const Origin& known) {
    return known.hazard.origin == taint.origin &&
           (taint.origin != 0 || (known.location == location && known.object == object));
  });
  if (origin == origins_.end()) {
    if (!has_room_for_origin(false, unwritten != all_bytes(element_bytes))) return 0;
    origins_.push_back({hazards_.hazard_at(Hazard::Kind::kUninitialized, piece, offset), location, object, {}});
    origin = origins_.end() - 1;
    if (!origin->hazard.in_heap && taint.origin == 0)
      origin->addresses.resize(block_.launch_state().launch.shape.block.count());
    origin->hazard.origin = taint.origin;
    origin->ids.fill(taint.origin);
    origin->hazard.size_bytes = element_bytes;
    origin->hazard.first = {access.site(), block_.thread_id(access.warp, lane),
                            access.operation.role == Role::kLoad ? analysis::Access::kLoad : analysis::Access::kAtomic};
  }
  const uint64_t address = piece.line_address() + offset;
  const unsigned thread = access.warp.index * kLanes + lane;
  if (!origin->addresses.empty() && origin->addresses[thread] == 0)
    origin->addresses[thread] = piece.is_shared() ? static_cast<uint32_t>(address) : address;
  return kFirstOrigin << (origin - origins_.begin()) | (taint.handling() != Handling::kCopied ? kComputed : 0);
}

Poison PoisonTracker::load(const WarpAccess& access, const Piece& piece, Bytes unwritten, unsigned element) {
  const unsigned element_bytes = access.operation.element_bytes;
  Poison poison = 0;
  Source* source = nullptr;
  uint32_t bytes_of_source = 0;
  for (uint32_t lanes = piece.lanes; lanes != 0; lanes &= lanes - 1) {
    const unsigned lane = std::countr_zero(lanes);
    const unsigned offset = piece.address_of(lane) % kLineBytes + element * element_bytes;
    const uint32_t bytes = static_cast<uint32_t>(unwritten >> offset) & all_bytes(element_bytes);
    if (bytes == 0) continue;
    if (std::exchange(bytes_of_source, bytes) != bytes) source = source_of_load(access, element, bytes);
    const Poison origins = source ? origin_at(access, piece, lane, offset, bytes) : 0;
    if (origins == 0) continue;
    const uint64_t address = piece.line_address() + offset;
    place_element(*source, access, origins, lane, piece.is_shared() ? static_cast<uint32_t>(address) : address);
    add_lanes(*source, access.warp, origins | 1U << lane);
    poison |= origins | 1U << lane;
  }
  return poison;
}

Poison PoisonTracker::load_local(const WarpAccess& access, unsigned lane, unsigned element, uint64_t offset,
                                 uint32_t unwritten, Poison origins) {
  const ptx::Instruction& instruction = *access.operation.instruction;
  Source* const source = source_of_load(access, element, unwritten);
  if (!source) return 0;
  if (const size_t number = sole_origin_of(origins); source->origins == 0 && number != origins_.size()) {
    uint64_t nearest = kMostStructBytes;
    for (const uint64_t copy : origins_[number].local_copies) nearest = std::min(nearest, offset - copy);
    if (nearest + access.operation.element_bytes <= kMostStructBytes)
      source->element = {static_cast<uint32_t>(nearest), access.operation.element_bytes};
  }
  if (origins == 0) {
    auto origin = std::ranges::find_if(
        origins_, [&](const Origin& known) { return known.location == instruction.location && known.object == 0; });
    if (origin == origins_.end()) {
      if (instruction.site == ptx::kNone ||
          !has_room_for_origin(true, unwritten != all_bytes(access.operation.element_bytes)))
        return 0;
      const Hazard hazard{.kind = Hazard::Kind::kUninitialized,
                          .first = {instruction.site, block_.thread_id(access.warp, lane), analysis::Access::kLoad},
                          .space = ptx::Space::kLocal,
                          .size_bytes = access.operation.element_bytes};
      origin = origins_.insert(origins_.end(), {hazard, instruction.location, 0, {}});
    }
    origins = kFirstOrigin << (origin - origins_.begin());
  }
  add_lanes(*source, access.warp, origins | 1U << lane);
  return origins | 1U << lane;
}

void PoisonTracker::update(const WarpAccess& access, const Piece& piece, Bytes unwritten) {
  const Program& program = launch_->program;
  if (program.init_facts->writes_bit_by_bit(access.operation.function, position_in_function(program, access.number)) &&
      excuses(Exemption::kAtomicBitFields))
    return;
  for (uint32_t lanes = piece.lanes; lanes != 0; lanes &= lanes - 1) {
    const unsigned lane = std::countr_zero(lanes), offset = piece.address_of(lane) % kLineBytes;
    const uint32_t bytes = static_cast<uint32_t>(unwritten >> offset) & all_bytes(access.operation.element_bytes);
    if (bytes == 0) continue;
    // An atomic on a byte or a short is a compare-and-swap of its whole word, which keeps the other bytes.
    if (bytes != all_bytes(access.operation.element_bytes) && access.operation.atomic == AtomicKind::kCompareExchange &&
        excuses(Exemption::kPartlyWrittenElement))
      continue;
    return report(access.warp, access.number, origin_at(access, piece, lane, offset, bytes) | 1U << lane);
  }
}

void PoisonTracker::read_by_library(const WarpState& warp, uint32_t site, const Piece& piece, Bytes unwritten) {
  const Operation& reader = block_.operation(warp.library_operation);
  const bool prints_string = reader.instruction->is(ptx::Op::kCall) && piece.size_bytes == 1;
  if ((!prints_string && excuses(Exemption::kUnfollowedValue)) ||
      !hazards_.is_first({Hazard::Kind::kUninitialized, site, 0, piece.object->id()}))
    return;
  Hazard hazard = hazards_.hazard_at(Hazard::Kind::kUninitialized, piece, first_byte(unwritten));
  hazard.size_bytes = count_bytes(unwritten);
  hazard.first = {site, block_.thread_id(warp, std::countr_zero(piece.lanes)), analysis::Access::kLoad};
  hazard.second = {site, hazard.first.who};
  hazards_.record(hazard, piece.object->id());
}

Poison PoisonTracker::shuffle(const WarpState& warp, uint32_t operation, Poison poison, const Lanes& from) {
  const Operation& mover = block_.operation(operation);
  const ptx::Operand& result = element_of(mover.instruction->operands[0], 0);
  if (result.kind != ptx::Operand::Kind::kReg) return 0;
  std::array<uint64_t, kLanes> undefined{};
  Poison origins = 0;
  const std::array value{&mover.instruction->operands[1]};
  for_each_source(warp, mover.function, poison, value, [&](Poison some, const UndefinedBits& bits) {
    const bool is_mixed = bits.any() != bits.certain && excuses(Exemption::kMixedBits);
    for (auto lanes = static_cast<uint32_t>(some); lanes != 0; lanes &= lanes - 1)
      undefined[std::countr_zero(lanes)] |= is_mixed ? bits.certain : bits.any();
    origins |= (some & kOriginBits) | (bits.handling == Handling::kComputed ? kComputed : 0);
  });
  Poison moved = 0;
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    if (from[lane] >= kLanes || undefined[from[lane]] == 0) continue;
    add_lanes(source_for(mover.function, result.index, undefined[from[lane]]), warp, origins | 1U << lane);
    moved |= origins | 1U << lane;
  }
  return moved;
}

Poison PoisonTracker::read_absent_lanes(const WarpState& warp, uint32_t operation, uint32_t lanes,
                                        unsigned absent_lane) {
  const Operation& mover = block_.operation(operation);
  const ptx::Instruction& instruction = *mover.instruction;
  const ptx::Operand& result = element_of(instruction.operands[0], 0);
  if (result.kind != ptx::Operand::Kind::kReg || instruction.site == ptx::kNone) return 0;
  Source& source = source_for(mover.function, result.index, UINT32_MAX);
  if (!source.flow->has_effect()) return 0;
  auto origin = std::ranges::find_if(
      origins_, [&](const Origin& known) { return known.location == instruction.location && known.object == 0; });
  if (origin == origins_.end()) {
    if (!has_room_for_origin(true, false)) return 0;
    const Hazard hazard{.kind = Hazard::Kind::kUninitialized,
                        .first = {instruction.site, block_.thread_id(warp, std::countr_zero(lanes))},
                        .space = ptx::Space::kLocal,
                        .mask = 1U << absent_lane};
    origin = origins_.insert(origins_.end(), {hazard, instruction.location, 0, {}});
  }
  const Poison poison = kFirstOrigin << (origin - origins_.begin()) | lanes;
  add_lanes(source, warp, poison);
  return poison;
}

// Whether no origin is a load from other global memory than this.
bool PoisonTracker::is_from(Poison origins, const Region* region) const {
  for (size_t i = 0; region && i < origins_.size(); ++i)
    if ((origins & kFirstOrigin << i) != 0 && origins_[i].hazard.space == ptx::Space::kGlobal &&
        origins_[i].object != region->base)
      return false;
  return true;
}

std::span<const UndefinedBytes> PoisonTracker::undefined_bytes(const WarpAccess& access, unsigned element,
                                                               uint32_t mask, const Region* target) {
  const unsigned element_bytes = access.operation.element_bytes;
  const uint64_t held = analysis::low_bits(8 * element_bytes);
  const std::array value{&element_of(access.operation.instruction->operands[1], element)};
  const auto add = [&](Poison some, const UndefinedBits& bits) {
    uint64_t undefined = bits.any() & held;
    if (undefined != (bits.certain & held) && excuses(Exemption::kMixedBits)) undefined = bits.certain & held;
    uint32_t bytes = bytes_of_bits(undefined, element_bytes);
    // Memory is followed by the byte, so a byte with a bit field in it must count as written. If the field is set
    // where it lies, so does the rest of its word, which the program may well copy to the host.
    if (bytes != 0 && bits.is_field_update && bits.handling != Handling::kComputed) {
      const uint32_t mixed = is_from(some, target) ? bytes : bytes & bytes_of_bits(~undefined, element_bytes);
      if (mixed != 0 && excuses(Exemption::kMixedBits)) bytes &= ~mixed;
    }
    // Part of a word is stored by itself when a struct is copied member by member.
    const bool is_unpacked = bits.handling == Handling::kRearranged && element_bytes < kWordSize;
    if (bytes != 0)
      stored_.push_back(
          {static_cast<uint32_t>(some), bytes, some & kOriginBits, is_unpacked ? Handling::kCopied : bits.handling,
           member_behind(access.warp, access.operation.function, some, value, bits.handling == Handling::kCopied)});
  };
  stored_.clear();
  for_each_source(access.warp, access.operation.function, block_.poison[element] & (kOriginBits | mask), value, add);
  return stored_;
}

// A result is followed in device memory. Where the host can read it unseen, storing it counts as its use.
Bytes PoisonTracker::store_global(const WarpAccess& access, const Piece& piece, const UndefinedBytes& part,
                                  Bytes bytes) {
  Region& region = *piece.object->region;
  const bool is_copy = part.handling == Handling::kCopied;
  // Structs with padding must not cost an allocation a Taint for each byte.
  if (is_copy && part.bytes != all_bytes(access.operation.element_bytes) && !region.facts.taints) {
    Piece undefined = piece.copy();
    undefined.bytes = bytes;
    if (written_.unwritten(undefined) == bytes || excuses(Exemption::kPartlyWrittenElement)) return bytes;
  }
  Hazard hazard;
  Origin* const origin = likeliest_origin(access.warp, part.origins | part.lanes, part.member, hazard);
  if (!origin) return 0;
  if (launch_->begin_taints(region)) {
    device::OriginId& id = origin->ids[hazard.member_bytes];
    if (id == 0) id = launch_->add_origin(hazard);
    if (id != 0 && (is_copy || excuses(Exemption::kStoredUnwrittenResult))) {
      WrittenShadow::taint(region, piece.line_address(), bytes, device::Taint::of(id, part.handling));
      return bytes;
    }
  }
  if (is_copy && excuses(Exemption::kUnfollowedValue)) return bytes;
  report(access.warp, access.number, part.origins | part.lanes, part.member);
  return 0;
}

Bytes PoisonTracker::store(const WarpAccess& access, const Piece& piece) {
  const unsigned element_bytes = access.operation.element_bytes;
  Bytes poisoned = 0;
  Poison origins = 0;
  for (unsigned i = 0; i < access.operation.elements; ++i) {
    if ((block_.poison[i] & piece.lanes) == 0) continue;
    for (const UndefinedBytes& part : undefined_bytes(access, i, piece.lanes, piece.object->region)) {
      Bytes bytes = 0;
      for (uint32_t lanes = part.lanes; lanes != 0; lanes &= lanes - 1)
        bytes |= Bytes{part.bytes} << (piece.address_of(std::countr_zero(lanes)) % kLineBytes + i * element_bytes);
      poisoned |= piece.is_shared() ? bytes : store_global(access, piece, part, bytes);
      origins |= part.origins | (part.handling == Handling::kComputed ? kComputed : 0);
    }
  }
  if (!piece.is_shared()) return poisoned;
  WrittenShadow::SharedLine& line = written_.shared_line(piece.shared_line());
  line.origins = ((line.poisoned & ~piece.bytes) != 0 ? line.origins : 0) | origins;
  line.written &= ~poisoned;
  line.poisoned |= poisoned;
  return poisoned;
}

void PoisonTracker::use(const WarpState& warp, uint32_t operation, uint32_t mask, Poison poison) {
  if ((poison & mask) == 0) return;
  const Operation& user = block_.operation(operation);
  const ptx::Instruction& instruction = *user.instruction;
  std::vector<const ptx::Operand*> inputs{instruction.guard ? &*instruction.guard : nullptr};
  if (user.is_access()) {
    inputs.push_back(user.address);
    if (user.role == Role::kAtomic) inputs.push_back(user.address + 1);
  } else {
    for (const ptx::Operand& operand : std::span(instruction.operands).subspan(user.writes_first_operand ? 1 : 0))
      inputs.push_back(&operand);
  }
  Poison certain = 0, doubtful = 0;
  for_each_source(warp, user.function, poison & (kOriginBits | mask), inputs,
                  [&](Poison some, const UndefinedBits& bits) { (bits.certain != 0 ? certain : doubtful) |= some; });
  if (certain == 0 && (doubtful == 0 || excuses(Exemption::kMixedBits))) return;
  if (hides_its_inputs(user) && excuses(Exemption::kUnfollowedValue)) return;
  poison = certain != 0 ? certain : doubtful;
  Poison locals = 0;
  for (size_t i = 0; user.role == Role::kBranch && i < origins_.size(); ++i)
    if (origins_[i].object == 0) locals |= poison & kFirstOrigin << i;
  const Program& program = launch_->program;
  if (locals != 0 &&
      program.init_facts->only_decides_local_stores(user.function, position_in_function(program, operation)) &&
      excuses(Exemption::kUnusedLocalSlots))
    poison &= ~locals;
  report(warp, operation, poison, member_behind(warp, user.function, poison, inputs, false));
}

// Of the loads that went into the value, one that this very thread made is the likeliest cause.
PoisonTracker::Origin* PoisonTracker::likeliest_origin(const WarpState& warp, Poison poison, Member member,
                                                       Hazard& hazard) {
  if (static_cast<uint32_t>(poison) == 0) return nullptr;
  const unsigned lane = std::countr_zero(poison), thread = warp.index * kLanes + lane;
  Origin* origin = nullptr;
  for (size_t i = 0; i < origins_.size(); ++i)
    if ((poison & kFirstOrigin << i) != 0 &&
        (!origin || (!origin->address_of(thread) && origins_[i].address_of(thread))))
      origin = &origins_[i];
  if (!origin) return nullptr;
  hazard = origin->hazard;
  hazard.second = {hazard.first.site, block_.thread_id(warp, lane)};
  if (origin->address_of(thread) != 0) {
    hazard.address = origin->address_of(thread);
    hazard.first.who = hazard.second.who;
    if (member.offset_bytes != 0) {
      hazard.address += hazard.member_bytes = member.offset_bytes;
      hazard.size_bytes = member.size_bytes;
    }
  }
  return origin;
}

void PoisonTracker::report(const WarpState& warp, uint32_t operation, Poison poison, Member member) {
  Hazard hazard;
  const Origin* const origin = likeliest_origin(warp, poison, member, hazard);
  if (!origin || !hazards_.is_first({Hazard::Kind::kUninitialized, hazard.first.site, 0, origin->object})) return;
  const Operation& user = block_.operation(operation);
  hazard.use_location = user.instruction->location;
  if (user.role == Role::kStore && origin->address_of(warp.index * kLanes + std::countr_zero(poison)) != 0)
    hazard.second.access = analysis::Access::kStore;
  hazards_.record(hazard, origin->object);
}

}  // namespace cuvet::cpu
