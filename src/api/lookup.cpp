// Searches the tables by name. None of this allocates, since it runs before any constructor.
#include <algorithm>

#include "api/rows.h"

namespace cuvet::api {
namespace {

static_assert(std::ranges::adjacent_find(rows::kAll,
                                         [](const Function& a, const Function& b) {
                                           return __builtin_strcmp(a.symbol, b.symbol) >= 0;
                                         }) == std::end(rows::kAll),
              "the rows of functions.def must be sorted, and each there once");

const Function* find_row(std::string_view symbol) {
  const auto symbol_of = [](const Function& function) { return std::string_view(function.symbol); };
  const Function* found = std::ranges::lower_bound(rows::kAll, symbol, {}, symbol_of);
  return found != std::end(rows::kAll) && found->symbol == symbol ? found : nullptr;
}

struct NamedStatus {
  Api api;
  int status;
  const char* name;
  const char* meaning = "";
};

constexpr NamedStatus kNamedStatuses[] = {
#define CUVET_LIBRARY(id, ...)
#define CUVET_STATUS(id, name, number, ...) {Api::id, number, #name, __VA_ARGS__},
#include "api/libraries.def"
#undef CUVET_STATUS
#undef CUVET_LIBRARY
};

}  // namespace

const Function* find_function(std::string_view symbol) {
  if (const Function* function = find_row(symbol)) return function;
  const size_t suffix = symbol.rfind('_');
  const Function* plain = suffix == std::string_view::npos ? nullptr : find_row(symbol.substr(0, suffix));
  return plain && suffix_of(plain->per_thread) == symbol.substr(suffix) ? plain : nullptr;
}

bool resets(std::string_view name) {
  const Function* function = find_function(name);
  return function && function->resets;
}

bool is_answer(std::string_view name, Api api, int status) {
  using namespace status;
  // These are answers whichever function gives them.
  if (is_runtime_or_driver(api) && (status == kUnloading || status == kNotReady || status == kGraphExecUpdateFailure))
    return true;
  const Function* function = find_function(name);
  return function && (function->answer == kAnyStatus || function->answer == status);
}

const char* status_name(Api api, int status) {
  for (const NamedStatus& named : kNamedStatuses)
    if (named.api == api && named.status == status) return named.name;
  return nullptr;
}

const char* status_meaning(Api api, int status) {
  for (const NamedStatus& named : kNamedStatuses)
    if (named.api == api && named.status == status) return named.meaning;
  return "";
}

}  // namespace cuvet::api
