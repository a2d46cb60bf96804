// Symbolizes from DWARF where there is any, and from the symbol table otherwise.
#include "host/source.h"

#include <algorithm>
#include <unordered_map>

#include "base/own_stack.h"
#include "host/dwarf/entries.h"
#include "host/module.h"
#include "host/process.h"
#include "host/python/source_text.h"
#include "host/unwind.h"
#include "report/demangle.h"

namespace cuvet::host {
namespace {

std::string name_of_function(Dwarf_Die function) {
  const std::string symbol(text_attribute(function, DW_AT_linkage_name));
  return symbol.starts_with("_Z") ? report::function_name(symbol) : std::string(text_attribute(function, DW_AT_name));
}

void read_line(Unit& unit, Dwarf_Addr pc, report::SourceLocation& place) {
  Dwarf_Line* row = dwarf_getsrc_die(&unit.entry, pc);
  if (!row) return;
  place.file = source_path(unit.entry, dwarf_linesrc(row, nullptr, nullptr));
  dwarf_lineno(row, &place.line);
  // gfortran's columns are those of a statement's end.
  if (language_of(unit.entry) == Language::kCpp) dwarf_linecol(row, &place.column);
}

report::Stack symbolize(Module* module, uintptr_t pc) {
  if (!module) return {{.offset = pc}};
  report::SourceLocation place{.module = module->path(), .offset = pc - module->bias()};
  if (Unit* unit = module->unit_at(pc)) read_line(*unit, pc - module->bias(), place);
  report::Stack frames;
  std::vector<Dwarf_Die> scopes = module->scopes_at(pc);
  for (; scopes.size() > 1; scopes.pop_back()) {
    Dwarf_Die& scope = scopes.back();
    if (dwarf_tag(&scope) != DW_TAG_inlined_subroutine) continue;
    place.function = name_of_function(scope);
    frames.push_back(place);
    place.file = file_attribute(scope, DW_AT_call_file);
    place.line = static_cast<int>(number_attribute(scope, DW_AT_call_line).value_or(0));
    if (language_of(scope) == Language::kCpp)
      place.column = static_cast<int>(number_attribute(scope, DW_AT_call_column).value_or(0));
  }
  const auto symbol = module->symbol_at(pc);
  const bool mangled = symbol && std::string_view(symbol->name).starts_with("_Z");
  place.function = scopes.empty() || mangled ? "" : name_of_function(scopes.front());
  if (place.function.empty() && symbol) place.function = report::function_name(symbol->name);
  frames.push_back(place);
  return frames;
}

}  // namespace

const report::Stack& frames_at(uintptr_t pc) {
  const Code& code = code_at(pc);
  const ProcessLock lock;
  static auto& known = *new std::unordered_map<const Code*, report::Stack>;
  const auto [found, fresh] = known.try_emplace(&code);
  if (!fresh) return found->second;
  found->second = base::on_own_stack([&] { return symbolize(code.module, pc); });
  std::ranges::for_each(found->second, python::trace_to_string);
  return found->second;
}

}  // namespace cuvet::host
