#include "base/elf_image.h"

#include <map>

namespace cuvet::base {
namespace {

std::string_view bytes_within(std::string_view bytes, uint64_t offset, uint64_t size_bytes) {
  return offset <= bytes.size() ? bytes.substr(offset, size_bytes) : std::string_view();
}

// Each entry says how far it is to the next, and 0 ends the list. Every list must lie after the one before.
void read_needed_versions(std::string_view table, std::string_view strings,
                          std::map<Elf64_Half, std::string_view>& names) {
  uint64_t first_unread = 0;
  for (uint64_t file_at = 0; file_at < table.size();) {
    const auto file = record_at<Elf64_Verneed>(table, file_at);
    for (uint64_t at = file_at + file.vn_aux; at >= first_unread && at < table.size();) {
      const auto version = record_at<Elf64_Vernaux>(table, at);
      names[version.vna_other] = string_at(strings, version.vna_name);
      first_unread = at + sizeof version;
      at += version.vna_next;
    }
    if (file.vn_next == 0) break;
    file_at += file.vn_next;
  }
}

}  // namespace

std::string_view string_at(std::string_view table, uint64_t offset) {
  const std::string_view rest = bytes_within(table, offset, table.size());
  return rest.substr(0, rest.find('\0'));
}

ElfImage::ElfImage(std::string_view bytes) : bytes_(bytes) {
  const auto file = record_at<Elf64_Ehdr>(bytes, 0);
  if (!bytes.starts_with(ELFMAG) || file.e_ident[EI_CLASS] != ELFCLASS64) return;
  headers_ = bytes_within(bytes, file.e_shoff, file.e_shnum * sizeof(Elf64_Shdr));
  section_names_ = contents(header(file.e_shstrndx));
}

Elf64_Shdr ElfImage::header_of(std::string_view name) const {
  for (size_t index = 0; index < headers_.size() / sizeof(Elf64_Shdr); ++index)
    if (string_at(section_names_, header(index).sh_name) == name) return header(index);
  return {};
}

void ElfImage::for_each_import(const std::function<void(const Import&)>& visit) const {
  std::string_view versions;
  std::map<Elf64_Half, std::string_view> version_names;
  for_each_table(SHT_GNU_versym, [&](std::string_view table, std::string_view) { versions = table; });
  for_each_table(SHT_GNU_verneed, [&](std::string_view table, std::string_view strings) {
    read_needed_versions(table, strings, version_names);
  });
  for_each_record<Elf64_Shdr>(headers_, [&](const Elf64_Shdr& section) {
    const Elf64_Shdr table = header(section.sh_link);
    if (section.sh_type != SHT_RELA || table.sh_type != SHT_DYNSYM) return;
    const std::string_view symbols = contents(table), names = contents(header(table.sh_link));
    for_each_record<Elf64_Rela>(contents(section), [&](const Elf64_Rela& relocation) {
      const uint64_t index = ELF64_R_SYM(relocation.r_info);
      const auto symbol = record_at<Elf64_Sym>(symbols, index * sizeof(Elf64_Sym));
      if (symbol.st_name == 0 || symbol.st_shndx != SHN_UNDEF || relocation.r_addend != 0) return;
      const auto version = record_at<Elf64_Half>(versions, index * sizeof(Elf64_Half));
      visit({string_at(names, symbol.st_name), version_names[version], relocation.r_offset});
    });
  });
}

std::string_view ElfImage::contents(const Elf64_Shdr& section) const {
  return section.sh_type == SHT_NOBITS ? std::string_view() : bytes_within(bytes_, section.sh_offset, section.sh_size);
}

}  // namespace cuvet::base
