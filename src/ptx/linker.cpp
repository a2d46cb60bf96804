// Joins the units of an -rdc program into one module.
//
// Names with linkage meet across units, and the strongest definition wins. Other names stay private to their unit, so
// several of the module's variables or functions may bear the same name.
#include <unordered_map>

#include "ptx/module.h"

namespace cuvet::ptx {
namespace {

int strength(Linkage linkage) { return linkage == Linkage::kExternal ? 0 : linkage == Linkage::kVisible ? 2 : 1; }
int strength(const Variable& variable) { return strength(variable.linkage); }
int strength(const Function& function) { return function.has_body ? strength(function.linkage) : 0; }

// The variables or the functions of the linked module.
template <class Symbol>
class SymbolTable {
 public:
  explicit SymbolTable(std::vector<Symbol>& linked) : linked_(linked) {}

  // Where each of a unit's symbols goes.
  std::vector<uint32_t> reserve(const std::vector<Symbol>& symbols) {
    std::vector<uint32_t> places;
    for (const Symbol& symbol : symbols) {
      uint32_t place = linked_.size();
      if (symbol.linkage != Linkage::kInternal) place = by_name_.emplace(symbol.name, place).first->second;
      if (place == linked_.size()) linked_.emplace_back();
      places.push_back(place);
    }
    return places;
  }

  void define(std::vector<Symbol>& symbols, const std::vector<uint32_t>& places) {
    for (size_t i = 0; i < symbols.size(); i++) {
      Symbol& known = linked_[places[i]];
      if (known.name.empty() || strength(symbols[i]) > strength(known)) known = std::move(symbols[i]);
    }
  }

 private:
  std::vector<Symbol>& linked_;
  std::unordered_map<std::string, uint32_t> by_name_;
};

void renumber_symbols(Module& unit, const std::vector<uint32_t>& variables, const std::vector<uint32_t>& functions) {
  const auto renumber = [&](Operand& operand) {
    if (operand.kind == Operand::Kind::kModuleVariable) operand.index = variables[operand.index];
    if (operand.kind == Operand::Kind::kFunction) operand.index = functions[operand.index];
  };
  for (Variable& variable : unit.variables)
    for (Relocation& relocation : variable.relocations) renumber(relocation.target);
  for (Function& function : unit.functions)
    for (Instruction& instruction : function.body) walk_operands(instruction, renumber);
}

void move_locations(Module& unit, Module& linked) {
  const auto shift = [first = static_cast<uint32_t>(linked.locations.size())](uint32_t& location) {
    if (location != kNone) location += first;
  };
  for (Function& function : unit.functions)
    for (Instruction& instruction : function.body) shift(instruction.location);
  for (Location& location : unit.locations) {
    location.file += linked.files.size();
    shift(location.inlined_at);
    linked.locations.push_back(std::move(location));
  }
  linked.files.insert(linked.files.end(), unit.files.begin(), unit.files.end());
}

// "sm_100" is later than "sm_90a".
bool is_later_target(const Module& module, const Module& other) {
  return std::pair(module.architecture(), module.target) > std::pair(other.architecture(), other.target);
}

}  // namespace

Module link(std::vector<Module> units) {
  if (units.size() == 1) return std::move(units[0]);
  Module linked;
  SymbolTable variables(linked.variables);
  SymbolTable functions(linked.functions);
  for (Module& unit : units) {
    linked.version = std::max(linked.version, unit.version);
    if (is_later_target(unit, linked)) linked.target = unit.target;
    linked.debug |= unit.debug;
    const std::vector<uint32_t> variable_places = variables.reserve(unit.variables);
    const std::vector<uint32_t> function_places = functions.reserve(unit.functions);
    renumber_symbols(unit, variable_places, function_places);
    move_locations(unit, linked);
    variables.define(unit.variables, variable_places);
    functions.define(unit.functions, function_places);
  }
  return linked;
}

}  // namespace cuvet::ptx
