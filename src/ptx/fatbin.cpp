#include "ptx/fatbin.h"

#include <elf.h>
#include <fmt/core.h>
#include <lz4.h>
#include <zstd.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "ptx/error.h"

namespace cuvet::ptx {
namespace {

constexpr uint32_t kWrapperMagic = 0x466243B1;
constexpr uint32_t kFatbinMagic = 0xBA55ED50;
constexpr uint64_t kDebugFlag = 0x2, kLz4Flag = 0x2000, kZstdFlag = 0x8000, kExactFlag = 0x100000,
                   kFamilyFlag = 0x200000;
constexpr uint64_t kMaxLz4Ratio = 256;  // the format's own limit

struct Wrapper {
  uint32_t magic, version;
  const char* fatbin;
  const char* const* units;  // version 2 only; ends in a null
};

struct FatbinHeader {
  uint32_t magic;
  uint16_t version, header_bytes;
  uint64_t entries_bytes;
};

struct EntryHeader {
  uint16_t kind, version;
  uint32_t header_bytes;
  uint64_t padded_bytes;
  uint32_t compressed_bytes, options_offset;
  uint16_t minor, major;
  uint32_t architecture, name_offset, name_bytes;
  uint64_t flags, unused, unpacked_bytes;
};
static_assert(sizeof(EntryHeader) == 64);

template <class Header>
Header header_at(const void* bytes) {
  Header header;
  std::memcpy(&header, bytes, sizeof header);
  return header;
}

[[noreturn]] void refuse_fatbin(std::string_view why) { throw Error(fmt::format("damaged fatbin: {}", why)); }

// Takes one entry off the front of `rest`.
FatbinEntry take_entry(std::string_view& rest) {
  using enum FatbinEntry::Kind;
  using enum FatbinEntry::Compression;
  using enum FatbinEntry::Reach;
  if (rest.size() < sizeof(EntryHeader)) refuse_fatbin("an entry's header is cut short");
  const auto header = header_at<EntryHeader>(rest.data());
  if (header.header_bytes < sizeof header || header.header_bytes > rest.size() ||
      header.padded_bytes > rest.size() - header.header_bytes)
    refuse_fatbin("an entry runs past the end");
  FatbinEntry entry{.kind = header.kind == 1   ? kPtx
                            : header.kind == 2 ? kMachineCode
                                               : kOther,
                    .compression = header.flags & kZstdFlag  ? kZstd
                                   : header.flags & kLz4Flag ? kLz4
                                                             : kNone,
                    .reach = header.flags & kExactFlag    ? kExact
                             : header.flags & kFamilyFlag ? kFamily
                                                          : kLater,
                    .debug = (header.flags & kDebugFlag) != 0,
                    .architecture = header.architecture,
                    .payload = rest.substr(header.header_bytes, header.padded_bytes),
                    .unpacked_bytes = header.padded_bytes};
  if (entry.compression != kNone) {
    if (header.compressed_bytes > header.padded_bytes) refuse_fatbin("compressed data runs past its entry");
    entry.payload = entry.payload.substr(0, header.compressed_bytes);
    entry.unpacked_bytes = header.unpacked_bytes;
  }
  rest.remove_prefix(header.header_bytes + header.padded_bytes);
  return entry;
}

// Grows the text as it comes, so that a false size in the header costs nothing.
std::string unpack_zstd(const FatbinEntry& entry) {
  const std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context(ZSTD_createDCtx(), ZSTD_freeDCtx);
  ZSTD_inBuffer in{entry.payload.data(), entry.payload.size(), 0};
  std::string text;
  for (size_t done = 0;;) {
    text.resize(std::min<size_t>(entry.unpacked_bytes + 1, std::max(2 * text.size(), 32 * in.size)));
    ZSTD_outBuffer out{text.data(), text.size(), done};
    const size_t left = ZSTD_decompressStream(context.get(), &out, &in);
    if (ZSTD_isError(left)) refuse_fatbin(fmt::format("zstd: {}", ZSTD_getErrorName(left)));
    done = out.pos;
    if (done > entry.unpacked_bytes) refuse_fatbin("an entry is larger than its header says");
    if (left == 0) return text.erase(done);
    if (done < text.size() || text.empty()) refuse_fatbin("compressed data is cut short");
  }
}

std::string unpack_lz4(const FatbinEntry& entry) {
  if (entry.unpacked_bytes > kMaxLz4Ratio * entry.payload.size()) refuse_fatbin("compressed data is cut short");
  std::string text(entry.unpacked_bytes, '\0');
  const int bytes = LZ4_decompress_safe(entry.payload.data(), text.data(), entry.payload.size(), text.size());
  if (bytes < 0) refuse_fatbin("LZ4 data does not decompress");
  return text.erase(bytes);
}

Fatbin read_fatbin_in_memory(const char* start) {
  const size_t bytes = start ? fatbin_size({start, sizeof(FatbinHeader)}) : 0;
  return read_fatbin({start, bytes});
}

bool in_family(const FatbinEntry& entry, uint32_t architecture) {
  return entry.architecture / 10 == architecture / 10 && entry.architecture <= architecture;
}

bool runs_on(const FatbinEntry& entry, uint32_t architecture) {
  if (entry.reach == FatbinEntry::Reach::kExact) return entry.architecture == architecture;
  if (entry.reach == FatbinEntry::Reach::kFamily || entry.kind == FatbinEntry::Kind::kMachineCode)
    return in_family(entry, architecture);
  return entry.architecture <= architecture;
}

const FatbinEntry* choose_entry(const Fatbin& fatbin, FatbinEntry::Kind kind, uint32_t architecture) {
  const FatbinEntry* best = nullptr;
  for (const FatbinEntry& entry : fatbin) {
    if (entry.kind != kind || !runs_on(entry, architecture)) continue;
    if (!best || std::pair(entry.architecture, entry.reach) > std::pair(best->architecture, best->reach)) best = &entry;
  }
  return best;
}

}  // namespace

size_t fatbin_size(std::string_view bytes) {
  if (bytes.size() < sizeof(FatbinHeader)) return 0;
  const auto header = header_at<FatbinHeader>(bytes.data());
  const bool sound = header.magic == kFatbinMagic && header.header_bytes >= sizeof header &&
                     header.entries_bytes <= SIZE_MAX - header.header_bytes;
  return sound ? header.header_bytes + header.entries_bytes : 0;
}

Fatbin read_fatbin(std::string_view bytes) {
  const size_t size = fatbin_size(bytes);
  if (size == 0) refuse_fatbin("it does not start with a fatbin header");
  if (size > bytes.size()) refuse_fatbin("it is cut short");
  std::string_view rest = bytes.substr(0, size).substr(header_at<FatbinHeader>(bytes.data()).header_bytes);
  Fatbin entries;
  while (!rest.empty()) {
    if (entries.size() == kMaxFatbinEntries)
      throw Error(fmt::format("a fatbin has more than {} entries, which is cuvet's limit", kMaxFatbinEntries));
    entries.push_back(take_entry(rest));
  }
  return entries;
}

std::string unpack(const FatbinEntry& entry) {
  if (entry.unpacked_bytes > kMaxTextBytes || entry.payload.size() > kMaxTextBytes)
    throw Error(
        fmt::format("a fatbin entry of {} bytes is over cuvet's limit of {}", entry.unpacked_bytes, kMaxTextBytes));
  std::string contents = entry.compression == FatbinEntry::Compression::kZstd  ? unpack_zstd(entry)
                         : entry.compression == FatbinEntry::Compression::kLz4 ? unpack_lz4(entry)
                                                                               : std::string(entry.payload);
  if (entry.kind == FatbinEntry::Kind::kPtx) contents.resize(std::strlen(contents.c_str()));
  return contents;
}

const FatbinEntry* choose_ptx(const Fatbin& fatbin, uint32_t architecture) {
  return choose_entry(fatbin, FatbinEntry::Kind::kPtx, architecture);
}

const FatbinEntry* choose_machine_code(const Fatbin& fatbin, uint32_t architecture) {
  return choose_entry(fatbin, FatbinEntry::Kind::kMachineCode, architecture);
}

Image read_image(const void* data) {
  const auto* start = static_cast<const char*>(data);
  if (!start) throw Error("the device code is a null pointer");
  const uint32_t magic = strnlen(start, 4) == 4 ? header_at<uint32_t>(start) : 0;
  if (magic == kFatbinMagic) return {.own = read_fatbin_in_memory(start)};
  if (std::strncmp(start, ELFMAG, SELFMAG) == 0) return {.own = {{.kind = FatbinEntry::Kind::kMachineCode}}};
  if (magic != kWrapperMagic) {
    const std::string_view text(start);
    return {.own = {{.kind = FatbinEntry::Kind::kPtx, .payload = text, .unpacked_bytes = text.size()}}};
  }
  const auto wrapper = header_at<Wrapper>(start);
  Image image{.own = read_fatbin_in_memory(wrapper.fatbin)};
  for (const char* const* unit = wrapper.version == 2 ? wrapper.units : nullptr; unit && *unit; unit++) {
    if (image.units.size() == kMaxUnits)
      throw Error(fmt::format("a device link has more than {} units, which is cuvet's limit", kMaxUnits));
    image.units.push_back(read_fatbin_in_memory(*unit));
  }
  return image;
}

std::vector<std::string> ptx_of(const Image& image, uint32_t architecture) {
  if (const FatbinEntry* entry = choose_ptx(image.own, architecture)) return {unpack(*entry)};
  std::vector<std::string> texts;
  for (const Fatbin& unit : image.units)
    if (const FatbinEntry* entry = choose_ptx(unit, architecture)) texts.push_back(unpack(*entry));
  return texts;
}

}  // namespace cuvet::ptx
