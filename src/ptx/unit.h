// What the parser's parts share while they read one unit: the text, the module so far, and its names.
#pragma once

#include <array>
#include <map>
#include <string_view>
#include <unordered_map>

#include "ptx/ir.h"
#include "ptx/scanner.h"

namespace cuvet::ptx {

// The part of a declaration before its names: `.shared .align 16 .v4 .f32`.
struct Declarator {
  Variable variable;
  unsigned lanes = 1;
};

struct Unit {
  using Place = std::array<uint32_t, 3>;  // file, line, column

  Scanner text;
  Module module;
  std::unordered_map<std::string_view, Operand> symbols;  // functions and module variables
  std::map<Place, uint32_t> latest_locations;             // `inlined_at` means the latest `.loc` of that place
  uint64_t initial_bytes = 0;
};

// variable_parser.cpp
Declarator parse_declarator(Unit& unit, Space space);
// Reads the dimensions and the initialiser that follow a variable's name.
Variable parse_variable(Unit& unit, const Declarator& declarator, std::string_view name);

// function_parser.cpp: reads what follows `.entry` or `.func`.
void parse_function(Unit& unit, Linkage linkage, bool is_kernel);

// parser.cpp
uint32_t parse_location(Unit& unit);
void parse_file(Unit& unit);

}  // namespace cuvet::ptx
