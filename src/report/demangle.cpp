#include "report/demangle.h"

#include <cxxabi.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <iterator>
#include <memory>

namespace cuvet::report {
namespace {

constexpr size_t kNotFound = std::string_view::npos;
constexpr size_t kMaxKernelNameBytes = 80, kMaxShortNameBytes = 60;
constexpr std::string_view kLambdaMark = "::{lambda(";
constexpr std::string_view kTemplateLibraries[] = {"Kokkos", "desul", "RAJA", "camp",  "cutlass",
                                                   "cute",   "Eigen", "cub",  "thrust"};

// With -rdc a name with internal linkage gets a prefix that makes it unique: __nv_static_26__ ... __Z4fillPf.
std::string_view without_linkage_prefix(std::string_view symbol) {
  const size_t start = symbol.starts_with("__nv_static_") ? symbol.find("__Z") : kNotFound;
  return start == kNotFound ? symbol : symbol.substr(start + 1);
}

// Erases each namespace whose name starts with `prefix` and that stands directly in `parent`, if one is given.
void erase_namespaces(std::string& name, std::string_view prefix, std::string_view parent = {}) {
  const std::string pattern = std::string(parent).append(prefix);
  for (size_t at = 0; (at = name.find(pattern, at)) != kNotFound;) {
    const bool starts_word = at == 0 || std::string_view(" :<(,&").find(name[at - 1]) != kNotFound;
    const size_t end = name.find_first_of(":<>(), ", at + pattern.size());
    if (starts_word && end != kNotFound && name.compare(end, 2, "::") == 0)
      name.erase(at + parent.size(), end + 2 - at - parent.size());
    else
      at += pattern.size();
  }
}

std::string source_spelling(std::string_view symbol) {
  symbol = without_linkage_prefix(symbol.substr(0, symbol.find_first_of(".@", 1)));
  // gfortran's name for a member of a module.
  constexpr std::string_view kOfModule = "_MOD_";
  if (const size_t member = symbol.find(kOfModule); symbol.starts_with("__") && member != kNotFound)
    return std::string(symbol.substr(member + kOfModule.size()));
  std::string name = demangle(symbol);
  // Numba puts a hash of its options into such a tag.
  for (size_t tag = 0; (tag = name.find("[abi:", tag)) != kNotFound && name.find(']', tag) != kNotFound;)
    name.erase(tag, name.find(']', tag) + 1 - tag);
  erase_namespaces(name, "(anonymous namespace)");
  // Numba's names begin with the module, and with the function in which a kernel is defined.
  constexpr std::string_view kLocals = "::_3clocals_3e::";
  if (const size_t locals = name.rfind(kLocals, name.find_first_of("<( ")); locals != kNotFound)
    name.erase(0, locals + kLocals.size());
  erase_namespaces(name, "__main__");
  erase_namespaces(name, "_INTERNAL_");
  erase_namespaces(name, "CUB_", "cub::");
  erase_namespaces(name, "THRUST_", "thrust::");
  return name;
}

// The last `wanted` in `text` that no bracket encloses. Within parentheses, `<` and `>` may be operators.
size_t last_outside_brackets(std::string_view text, char wanted) {
  int parentheses = 0, others = 0;
  for (size_t index = text.size(); index-- > 0;) {
    const char letter = text[index];
    parentheses += (letter == ')') - (letter == '(');
    if (parentheses == 0) others += (letter == '>' || letter == '}') - (letter == '<' || letter == '{');
    if (parentheses == 0 && others == 0 && letter == wanted) return index;
  }
  return kNotFound;
}

std::string without_signature(std::string name) {
  const size_t close = name.rfind(')');
  if (close == kNotFound) return name;
  name.erase(std::min(name.size(), last_outside_brackets(std::string_view(name).substr(0, close + 1), '(')));
  // Only a template's name carries its return type.
  if (const size_t space = last_outside_brackets(name, ' ');
      name.ends_with('>') && space != kNotFound && name.find("operator") > space)
    name.erase(0, space + 1);
  return name;
}

bool is_name_letter(unsigned char letter) { return std::isalnum(letter) || letter == '_'; }

// The C++ runtime refuses very long symbols. The names at their start can be read all the same.
std::string outline_of_symbol(std::string_view symbol) {
  std::string name;
  std::string_view rest = symbol.substr(std::min(symbol.size(), symbol.find_first_not_of("_ZNKL")));
  while (!rest.empty() && std::isdigit(static_cast<unsigned char>(rest[0]))) {
    const size_t digits = std::min(rest.size(), rest.find_first_not_of("0123456789"));
    const std::string_view part =
        rest.substr(digits, std::strtoul(std::string(rest.substr(0, digits)).c_str(), nullptr, 10));
    rest.remove_prefix(digits + part.size());
    if (!part.starts_with("_GLOBAL__N") && !part.starts_with("_INTERNAL_"))
      name.append(name.empty() ? "" : "::").append(part);
  }
  if (name.empty()) return std::string(symbol);
  erase_namespaces(name, "CUB_", "cub::");
  erase_namespaces(name, "THRUST_", "thrust::");
  return rest.starts_with('I') ? name + "<...>" : name;
}

// Within parentheses, and after the word `operator`, angle brackets are operators.
std::string without_template_arguments(std::string_view name) {
  std::string kept;
  int depth = 0, parentheses = 0;
  for (const char letter : name) {
    if (depth == 0) {
      const bool opens = letter == '<' && !kept.ends_with("operator") && !kept.ends_with("operator<");
      kept += letter;
      if (opens) kept += "...>";
      depth = opens;
      continue;
    }
    parentheses += (letter == '(') - (letter == ')');
    if (parentheses == 0) depth += (letter == '<') - (letter == '>');
  }
  return kept;
}

// The function in which a lambda is written, from the lambda's name.
std::string home_of_lambda(std::string_view name, size_t mark) {
  const std::string home = without_signature(std::string(name.substr(0, mark)));
  return home.substr(0, home.find(kLambdaMark));
}

bool is_no_users_name(std::string_view name) {
  constexpr std::string_view kWords[] = {"std",   "cuda", "void",   "bool",     "char",  "short", "int",      "long",
                                         "float", "true", "double", "unsigned", "false", "const", "volatile", "signed"};
  const std::string_view first = name.substr(0, name.find(':'));
  return !std::isalpha(static_cast<unsigned char>(name[0])) || std::ranges::count(kWords, first) != 0 ||
         std::ranges::count(kTemplateLibraries, first) != 0;
}

// The first of a library kernel's template arguments that is the user's: a lambda, or else a class.
std::string users_argument(std::string_view name) {
  for (size_t at = name.find('<'), end = 0; at < name.size(); at = std::max(end, at + 1)) {
    for (end = at; end < name.size() && (is_name_letter(name[end]) || name[end] == ':');) ++end;
    if (end == at || is_no_users_name(name.substr(at, end - at))) continue;
    const std::string rest = without_template_arguments(name.substr(at));
    size_t stop = 0;
    for (int depth = 0; stop < rest.size() && (depth > 0 || (rest[stop] != ',' && rest[stop] != '>')); ++stop)
      depth += (rest[stop] == '(' || rest[stop] == '<') - (rest[stop] == ')' || rest[stop] == '>');
    const std::string argument = rest.substr(0, stop);
    const size_t mark = argument.find(kLambdaMark), number = argument.rfind('#');
    if (mark == kNotFound || number == kNotFound) return argument.substr(0, argument.find_last_not_of(' ') + 1);
    return "lambda " + argument.substr(number, argument.find('}', number) - number) + " of " +
           home_of_lambda(argument, mark);
  }
  return {};
}

}  // namespace

std::vector<std::string> parameter_types(std::string_view symbol) {
  const std::string name = source_spelling(symbol);
  const size_t open = name.ends_with(')') ? last_outside_brackets(name, '(') : kNotFound;
  if (open == kNotFound) return {};
  std::vector<std::string> types;
  for (std::string_view list = std::string_view(name).substr(open + 1, name.size() - open - 2); !list.empty();) {
    const size_t comma = last_outside_brackets(list, ',');
    types.emplace(types.begin(), comma == kNotFound ? list : list.substr(comma + 2));
    list = list.substr(0, comma == kNotFound ? 0 : comma);
  }
  return types;
}

// The C++ runtime also reads bare type codes, and so must see only what starts as a mangled name.
std::string demangle(std::string_view symbol) {
  std::string name(symbol);
  if (!name.starts_with("_Z")) return name;
  const std::unique_ptr<char, void (*)(void*)> plain(abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr),
                                                     std::free);
  return plain ? plain.get() : name;
}

std::string function_name(std::string_view symbol) { return without_signature(source_spelling(symbol)); }

std::string kernel_name(std::string_view symbol) {
  std::string name = function_name(symbol);
  if (name.size() <= kMaxKernelNameBytes || !name.ends_with('>')) return name;
  const size_t arguments = last_outside_brackets(name, '<');
  return arguments == kNotFound ? name : name.substr(0, arguments) + "<...>";
}

std::vector<std::string> kernel_spellings(std::string_view symbol) {
  std::vector<std::string> names{std::string(symbol), demangle(without_linkage_prefix(symbol))};
  // As other tools print it, and as cuvet's reports do.
  for (const std::string& name : {without_signature(names.back()), function_name(symbol)}) {
    names.push_back(name);
    names.push_back(name.substr(0, name.find('<')));
  }
  return names;
}

std::string variable_name(std::string_view symbol) {
  const std::string name = source_spelling(symbol);
  const size_t scope = last_outside_brackets(name, ':');
  return scope == kNotFound ? name : name.substr(scope + 1);
}

std::string qualified_variable_name(std::string_view symbol) {
  constexpr std::string_view kEndOfFunction = ")::";
  const std::string name = source_spelling(symbol);
  const size_t end = name.rfind(kEndOfFunction);
  return end == kNotFound ? name : name.substr(end + kEndOfFunction.size());
}

bool is_cub_or_thrust(std::string_view function) {
  // The C++ runtime refuses to demangle very long names, as these libraries' often are.
  const std::string name = function_name(function);
  constexpr std::string_view kPrefixes[] = {"cub::",    "thrust::",   "_ZN3cub",     "_ZNK3cub",
                                            "_ZZN3cub", "_ZN6thrust", "_ZNK6thrust", "_ZZN6thrust"};
  return std::ranges::any_of(kPrefixes, [&](std::string_view prefix) { return name.starts_with(prefix); });
}

bool is_in_template_library(std::string_view function) {
  const std::string name = function.starts_with("_Z") ? outline_of_symbol(function) : std::string(function);
  return std::ranges::count(kTemplateLibraries, std::string_view(name).substr(0, name.find("::"))) != 0 &&
         name.find("::") != kNotFound;
}

bool is_librarys_own_kernel(std::string_view symbol) {
  const std::string name = function_name(symbol);
  return is_cub_or_thrust(name) ||
         ((name.starts_with("Kokkos::") || name.starts_with("desul::")) && users_argument(name).empty());
}

std::string short_name(std::string_view function) {
  if (function.starts_with("_Z")) return outline_of_symbol(function);
  const std::string plain = without_template_arguments(function);
  if (const size_t mark = plain.find(kLambdaMark); mark != kNotFound)
    return "a lambda in " + home_of_lambda(plain, mark);
  return function.size() <= kMaxShortNameBytes ? std::string(function) : plain;
}

std::string kernel_title(std::string_view symbol) {
  const std::string name = function_name(symbol);
  const std::string functor = is_in_template_library(name) ? users_argument(name) : "";
  return functor.empty() ? short_name(name) : functor + ", in " + without_template_arguments(name);
}

}  // namespace cuvet::report
