#include "cpu/sanitize/init/local_memory.h"

#include <algorithm>
#include <bit>
#include <span>

namespace cuvet::cpu {
namespace {

constexpr Poison kLanesOfPoison = kAllLanes;
constexpr uint32_t kWholeWord = (1 << kWordSize) - 1;

// Empty if the bytes are not local memory.
std::span<Poison> words_at(const WarpState& warp, uint64_t offset, uint64_t size_bytes) {
  const uint64_t limit = warp.owner->launch_state().sizes.local_bytes / kLanes;
  if (size_bytes == 0 || offset >= limit || offset + size_bytes > limit) return {};
  return {warp.local_poison + offset / kWordSize, warp.local_poison + (offset + size_bytes - 1) / kWordSize + 1};
}

uint64_t local_offset_of(const WarpAccess& access, unsigned lane) {
  return access.address_of(lane) - (access.operation.space == ptx::Space::kGeneric ? kLocalWindow : 0);
}

// A call copies its arguments word by word, without the table of partly written ones.
bool is_argument(const WarpAccess& access) { return access.operation.instruction->space == ptx::Space::kParam; }

bool has_lane(std::span<const Poison> words, unsigned lane) {
  return std::ranges::any_of(words, [&](Poison word) { return (word >> lane & 1) != 0; });
}

}  // namespace

uint32_t LocalPoison::unwritten_in_word(const WarpState& warp, unsigned lane, uint64_t word) const {
  const Poison poison = warp.local_poison[word];
  if ((poison >> lane & 1) == 0) return 0;
  const auto& partly_written = partly_written_[warp.index];
  return (poison & kPartlyWritten) != 0 && word < partly_written.size() ? partly_written[word][lane] : kWholeWord;
}

uint32_t LocalPoison::unwritten_bytes(const WarpState& warp, unsigned lane, uint64_t offset, unsigned size_bytes,
                                      Poison& origins) const {
  uint32_t bytes = 0;
  for (uint64_t first = offset / kWordSize, word = first; word * kWordSize < offset + size_bytes; ++word) {
    const uint32_t unwritten = unwritten_in_word(warp, lane, word);
    bytes |= unwritten << (word - first) * kWordSize;
    if (unwritten != 0) origins |= warp.local_poison[word] & kOriginBits & ~kPartlyWritten;
  }
  return bytes >> offset % kWordSize & ((1U << size_bytes) - 1);
}

void LocalPoison::write_bytes(const WarpState& warp, unsigned lane, uint64_t offset, unsigned size_bytes,
                              uint32_t undefined, Poison origins) {
  const Poison own = Poison{1} << lane;
  uint32_t stored = ((1U << size_bytes) - 1) << offset % kWordSize;
  undefined <<= offset % kWordSize;
  for (uint64_t word = offset / kWordSize; stored != 0; ++word, stored >>= kWordSize, undefined >>= kWordSize) {
    const uint32_t kept = unwritten_in_word(warp, lane, word) & ~stored, unwritten = kept | (undefined & kWholeWord);
    Poison& poison = warp.local_poison[word];
    poison &= ~own;
    if (unwritten == 0) continue;
    if ((poison & kLanesOfPoison) == 0 && kept == 0) poison = 0;
    poison |= own | ((undefined & kWholeWord) != 0 ? origins : 0);
    if (unwritten == kWholeWord && (poison & kPartlyWritten) == 0) continue;
    auto& partly_written = partly_written_[warp.index];
    if (partly_written.size() <= word) partly_written.resize(word + 1);
    if ((poison & kPartlyWritten) == 0) partly_written[word].fill(kWholeWord);
    partly_written[word][lane] = unwritten;
    poison |= kPartlyWritten;
  }
}

Poison LocalPoison::load(const WarpAccess& access, uint32_t mask) {
  const unsigned element_bytes = access.operation.element_bytes;
  Poison* const loaded = access.warp.block->poison;
  Poison any = 0;
  for (; mask != 0; mask &= mask - 1) {
    const unsigned lane = std::countr_zero(mask);
    const uint64_t offset = local_offset_of(access, lane);
    if (!has_lane(words_at(access.warp, offset, access.operation.size_bytes()), lane)) continue;
    for (unsigned i = 0; i < access.operation.elements; ++i) {
      Poison origins = 0;
      const uint64_t at = offset + uint64_t{i} * element_bytes;
      const uint32_t unwritten = unwritten_bytes(access.warp, lane, at, element_bytes, origins);
      const Poison poison = unwritten != 0 ? tracker_.load_local(access, lane, i, at, unwritten, origins) : 0;
      loaded[i] |= poison;
      any |= poison;
    }
  }
  return any;
}

void LocalPoison::store_undefined(const WarpAccess& access, unsigned element, uint32_t mask) {
  const unsigned element_bytes = access.operation.element_bytes;
  std::array<uint32_t, kLanes> undefined{};
  Poison origins = 0;
  for (const UndefinedBytes& part : tracker_.undefined_bytes(access, element, mask, nullptr)) {
    for (uint32_t lanes = part.lanes; lanes != 0; lanes &= lanes - 1) undefined[std::countr_zero(lanes)] |= part.bytes;
    origins |= part.origins | (part.handling == analysis::Handling::kComputed ? kComputed : 0);
    tracker_.note_local_copy(part,
                             local_offset_of(access, std::countr_zero(part.lanes)) + uint64_t{element} * element_bytes);
  }
  for (; mask != 0; mask &= mask - 1) {
    const unsigned lane = std::countr_zero(mask);
    uint32_t& bytes = undefined[lane];
    for (unsigned at = 0; is_argument(access) && at < element_bytes; at += kWordSize)
      if (const uint32_t word = bytes >> at & kWholeWord; word != 0 && word != kWholeWord)
        bytes = tracker_.excuses(Exemption::kPartlyWrittenElement) ? bytes & ~(kWholeWord << at)
                                                                   : (1U << element_bytes) - 1;
    if (bytes != 0)
      write_bytes(access.warp, lane, local_offset_of(access, lane) + uint64_t{element} * element_bytes, element_bytes,
                  bytes, origins);
  }
}

uint32_t LocalPoison::store(const WarpAccess& access, uint32_t mask) {
  const unsigned size_bytes = access.operation.size_bytes();
  uint32_t elsewhere = 0;
  for (uint32_t rest = mask; rest != 0; rest &= rest - 1) {
    const unsigned lane = std::countr_zero(rest);
    const uint64_t offset = local_offset_of(access, lane);
    const std::span<Poison> words = words_at(access.warp, offset, size_bytes);
    if (words.empty()) {
      elsewhere |= 1U << lane;
    } else if (size_bytes >= kWordSize || is_argument(access)) {
      for (Poison& word : words) word &= ~(Poison{1} << lane);
    } else if (has_lane(words, lane)) {
      write_bytes(access.warp, lane, offset, size_bytes, 0, 0);
    }
  }
  for (unsigned i = 0; i < access.operation.elements; ++i)
    if (const uint32_t lanes = access.warp.block->poison[i] & mask & ~elsewhere) store_undefined(access, i, lanes);
  return elsewhere;
}

Poison LocalPoison::poison_at(const WarpState& warp, unsigned lane, uint64_t offset, uint64_t size_bytes) const {
  Poison origins = 0;
  if (words_at(warp, offset, size_bytes).empty() || unwritten_bytes(warp, lane, offset, size_bytes, origins) == 0)
    return 0;
  return origins | Poison{1} << lane;
}

void LocalPoison::clear(const WarpState& warp, unsigned lane, uint64_t offset, uint64_t size_bytes) {
  if (words_at(warp, offset, size_bytes).empty()) return;
  for (uint64_t done = 0; done < size_bytes; ++done) write_bytes(warp, lane, offset + done, 1, 0, 0);
}

void poison_frame(const WarpState& warp, uint32_t mask, uint32_t function, uint64_t start) {
  const Program& program = warp.owner->launch_state().program;
  const ptx::Function& entered = program.function(function);
  const Frame& frame = program.frames.at(function);
  for (uint32_t i = 0; i < entered.variables.size(); ++i) {
    const ptx::Variable& variable = entered.variables[i];
    const bool is_array = variable.space == ptx::Space::kLocal;
    if (!is_array &&
        (variable.space != ptx::Space::kParam || std::ranges::count(entered.parameters, i, &ptx::Operand::index) != 0))
      continue;
    for (Poison& word : words_at(warp, start + frame.offsets[i], variable.size_bytes))
      word = (word & ~Poison{mask} & kLanesOfPoison) != 0 ? word & ~Poison{mask} : is_array ? mask : 0;
  }
}

}  // namespace cuvet::cpu
