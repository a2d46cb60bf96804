// Reads the sections of a 64-bit ELF file in memory, trusting no offset in it and assuming no alignment.
//
// libelf is not used because modules are inspected before any library's constructor has run, libelf's included.
#pragma once

#include <elf.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <string_view>

namespace cuvet::base {

// A record that does not lie wholly inside `bytes` reads as zeros.
template <class Record>
Record record_at(std::string_view bytes, uint64_t offset) {
  Record record{};
  if (offset <= bytes.size() && sizeof record <= bytes.size() - offset)
    std::memcpy(&record, bytes.data() + offset, sizeof record);
  return record;
}

// Calls visit(record) for each whole record of a table.
template <class Record>
void for_each_record(std::string_view table, const auto& visit) {
  for (size_t offset = 0; sizeof(Record) <= table.size() - offset; offset += sizeof(Record))
    visit(record_at<Record>(table, offset));
}

// The string at `offset` of a string table; empty beyond its end.
std::string_view string_at(std::string_view table, uint64_t offset);

// A view: the bytes must outlive it and what it returns. Whatever is missing or out of range is empty.
class ElfImage {
 public:
  ElfImage() = default;
  explicit ElfImage(std::string_view bytes);

  // The contents of the first section of this name.
  std::string_view section(std::string_view name) const { return contents(header_of(name)); }
  // All zeros if there is none.
  Elf64_Shdr header_of(std::string_view name) const;

  // Calls visit(name, contents) for each section.
  void for_each_section(const auto& visit) const {
    for_each_record<Elf64_Shdr>(headers_, [&](const Elf64_Shdr& section) {
      visit(string_at(section_names_, section.sh_name), contents(section));
    });
  }

  // Calls visit(contents, strings) for each section of `type`, with the string table that its entries refer to.
  void for_each_table(Elf64_Word type, const auto& visit) const {
    for_each_record<Elf64_Shdr>(headers_, [&](const Elf64_Shdr& section) {
      if (section.sh_type == type) visit(contents(section), contents(header(section.sh_link)));
    });
  }

  // A place where the loader writes the address of another module's symbol.
  struct Import {
    std::string_view name, version;
    uint64_t slot;  // from the module's base
  };
  void for_each_import(const std::function<void(const Import&)>& visit) const;

 private:
  Elf64_Shdr header(size_t index) const { return record_at<Elf64_Shdr>(headers_, index * sizeof(Elf64_Shdr)); }
  std::string_view contents(const Elf64_Shdr& section) const;

  std::string_view bytes_, headers_, section_names_;
};

}  // namespace cuvet::base
