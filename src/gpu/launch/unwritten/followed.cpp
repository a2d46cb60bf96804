#include "gpu/launch/unwritten/followed.h"

#include <algorithm>
#include <map>

#include "gpu/launch/context.h"
#include "gpu/rewrite/unwritten/abi.h"

namespace cuvet::gpu::unwritten {

using check::Span;

// The lowest thread is not always the one that tells, so a byte may lie below the store that is known.
const Followed::Stored* Followed::stored_at(size_t offset) const {
  const auto distance = [&](const Stored& one) { return std::max(one.offset, offset) - std::min(one.offset, offset); };
  const auto nearest = std::ranges::min_element(stored, {}, distance);
  return nearest == stored.end() || has_stale_taints ? nullptr : &*nearest;
}

bool fill_around(ShadowMemory::Use& use, const Followed& followed, const std::vector<Span>& gaps) {
  const size_t lead = followed.allocation->base % Followed::kAlignmentBytes;
  std::map<size_t, uint8_t> ragged;  // the words that are partly written
  bool is_filled = true;
  const auto write = [&](size_t begin, size_t end) {
    for (; begin < end && begin % 4 != 0; begin++)
      ragged.try_emplace(begin / 4, kUnwrittenWord).first->second &= ~(1 << begin % 4);
    for (; begin < end && end % 4 != 0; end--)
      ragged.try_emplace(end / 4, kUnwrittenWord).first->second &= ~(1 << (end - 1) % 4);
    if (begin < end) is_filled &= use.fill(*followed.shadow, begin / 4, (end - begin) / 4, 0);
  };
  size_t written = lead / 4 * 4;
  for (const Span gap : gaps) {
    write(written, lead + gap.begin);
    written = lead + gap.end;
  }
  write(written, 4 * followed.word_of(followed.allocation->size_bytes + 3));
  for (const auto& [word, bits] : ragged) is_filled &= use.fill(*followed.shadow, word, 1, bits);
  return is_filled;
}

std::vector<uint8_t> download(const Followed& followed, const ShadowMemory::Shadow& shadow, Span words) {
  constexpr size_t kMostBytes = size_t{256} << 20;
  ShadowMemory& memory = followed.context->shadows;
  const CUdeviceptr address = memory.address_if_held(shadow);
  if (address == 0 || words.size() > kMostBytes) return {};
  std::vector<uint8_t> bytes(words.size());
  if (!followed.context->read(bytes.data(), address + words.begin, bytes.size()) || memory.address_if_held(shadow) == 0)
    return {};
  return bytes;
}

check::WrittenBits bits_of(const Followed& followed, const std::vector<uint8_t>& shadow) {
  const size_t size_bytes = followed.allocation->size_bytes,
               lead = followed.allocation->base % Followed::kAlignmentBytes;
  check::WrittenBits written{.size_bytes = size_bytes, .bits = std::make_shared<check::ByteBits>(size_bytes)};
  if (!written.bits->words()) return {};
  size_t start = 0;  // of the written bytes that have not been set yet
  for (size_t word = lead / 4; word < shadow.size(); word++) {
    if ((shadow[word] & kUnwrittenWord) == 0) continue;
    const bool is_tainted = (shadow[word] & kTaintedWord) != 0;
    const Followed::Stored* stored = is_tainted ? followed.stored_at(4 * word - std::min(4 * word, lead)) : nullptr;
    if (is_tainted && (!stored || stored->origin == 0 || !written.bits->add_taints())) continue;
    for (size_t byte = 0; byte < 4; byte++) {
      const size_t offset = 4 * word + byte - lead;
      if ((shadow[word] >> byte & 1) == 0 || offset >= size_bytes) continue;
      if (start < offset) written.bits->set({start, offset});
      start = offset + 1;
      if (!stored) continue;
      const bool is_computed = stored->is_computed || (shadow[word] & kComputedWord) != 0;
      written.bits->taints()[offset] =
          device::Taint::of(stored->origin, is_computed ? analysis::Handling::kComputed : analysis::Handling::kCopied);
    }
  }
  written.bits->set({start, size_bytes});
  written.written_prefix_bytes = written.bits->find({0, followed.first_prefix_bytes}, false);
  if (followed.filler) written.end_launch(*followed.filler);
  return written;
}

}  // namespace cuvet::gpu::unwritten
