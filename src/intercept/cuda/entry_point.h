// Stamps out the exported functions of the runtime and the driver.
//
//   CUVET_PLAIN(cudaMemGetInfo, (size_t* free, size_t* total), (free, total), at.call(output("free", free), ...))
//
// The last argument is evaluated only for a call that is checked. It sees `at`, the back end's function `real`, and
// `forward`, which calls that with the arguments as they came. It gives either a Call, which then takes the usual path,
// or the status of a call that it has dealt with. CUVET_BLOCKING is for a call that works in the default stream, and
// CUVET_QUEUED for one with a parameter named `stream`. The function needs a kChecked row in api/functions.def, and
// gets the per-thread stream form that the row names.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <array>
#include <tuple>
#include <type_traits>

#include <type_traits>
#include "api/rows.h"

#include "check/calls/checker.h"
#include "intercept/cuda/back_end.h"
#include "intercept/entry.h"
#include "stream_forms.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace cuvet::intercept {

inline void* pointer_to(check::Address address) { return reinterpret_cast<void*>(address); }

// The call that is being made.
struct CallSite {
  check::Checker& checker;
  const char* name;
  const api::Function& function;
  check::Stream stream = nullptr;
  bool uses_stream = false;
  bool asynchronous = false;
  bool deferred = false;
  check::Api api = function.status_api();

  // The same for a call that only adds or changes a node of a graph.
  CallSite in_graph() const { return {.checker = checker, .name = name, .function = function, .deferred = true}; }

  // For a call that is not described by its operands.
  void conclude(int status) const { checker.conclude_plain(name, function, status); }

  template <class... Operands>
  check::Call call(const Operands&... operands) const {
    return {.name = name,
            .api = api,
            .operands = {operands...},
            .stream = stream,
            .uses_stream = uses_stream,
            .asynchronous = asynchronous,
            .deferred = deferred,
            .order_effect = function.order};
  }
};

template <class Forward>
auto outcome(const CallSite& at, check::Call&& call, Forward& forward) {
  return check::intercept(at.checker, call, forward);
}
template <class Forward>
auto outcome(const CallSite& /*at*/, int status, Forward& forward) {
  return static_cast<decltype(forward())>(status);
}

// Takes a call the usual path, and then runs `after` if it has succeeded.
template <class Forward, class After>
int on_success(const CallSite& at, check::Call&& call, Forward& forward, After after) {
  const int status = check::intercept(at.checker, call, forward);
  if (status == 0) after();
  return status;
}

// Makes a call, and one of the driver's again if it lacked memory that shadows held.
template <class Real>
[[gnu::always_inline]] inline auto with_all_memory(const Real& real) {
  const auto status = real();
  if constexpr (std::is_same_v<decltype(real()), CUresult>)
    if (status == CUDA_ERROR_OUT_OF_MEMORY && yield_shadow_memory()) return real();
  return status;
}

// What the null stream stands for in the form with this suffix. The back end is given it by name too.
#define CUVET_DEFAULT_STREAM(suffix) (sizeof(#suffix) > 1 ? cudaStreamPerThread : cudaStream_t{})

inline cudaStream_t or_default(cudaStream_t stream, cudaStream_t default_stream) {
  return stream ? stream : default_stream;
}

}  // namespace cuvet::intercept

#define CUVET_UNPARENTHESIZED(...) __VA_ARGS__

#define CUVET_ENTRY_POINT_FORM(suffix, spelling, name, parameters, arguments, preamble, queue, ...) \
  CUVET_EXPORT auto name##suffix parameters->decltype(::name arguments) {                           \
    using namespace ::cuvet::intercept;                                                             \
    using namespace ::cuvet::check;                                                                 \
    const Entry entry(&CUVET_ROW(name));                                                            \
    [[maybe_unused]] auto* const default_stream = CUVET_DEFAULT_STREAM(suffix);                     \
    preamble;                                                                                       \
    auto* const real = backend<decltype(::name), #name #suffix>();                                  \
    const auto forward = [&] { return with_all_memory([&] { return real arguments; }); };           \
    if (!entry.checked()) return forward();                                                         \
    const CallSite at{entry.checker(), spelling, CUVET_ROW(name), CUVET_UNPARENTHESIZED queue};     \
    return outcome(at, __VA_ARGS__, forward);                                                       \
  }

// `name` arrives with the header's macros expanded, and `spelling` is how the program wrote it.
#define CUVET_ENTRY_POINT(spelling, name, ...) \
  CUVET_FORMS_OF_##name(CUVET_ENTRY_POINT_FORM, spelling, name, __VA_ARGS__)

#define CUVET_PLAIN(name, parameters, arguments, ...) \
  CUVET_ENTRY_POINT(#name, name, parameters, arguments, , (nullptr), __VA_ARGS__)

#define CUVET_BLOCKING(name, parameters, arguments, ...) \
  CUVET_ENTRY_POINT(#name, name, parameters, arguments, , (default_stream, true), __VA_ARGS__)

#define CUVET_QUEUED(name, parameters, arguments, ...)                                               \
  CUVET_ENTRY_POINT(#name, name, parameters, arguments, stream = or_default(stream, default_stream), \
                    (stream, true, true), __VA_ARGS__)

// A call and its Async counterpart, which has the same parameters and then a stream.
#define CUVET_BLOCKING_AND_QUEUED(name, async_name, parameters, arguments, ...)                             \
  CUVET_ENTRY_POINT(#name, name, parameters, arguments, , (default_stream, true), __VA_ARGS__)              \
  CUVET_ENTRY_POINT(#async_name, async_name, (CUVET_UNPARENTHESIZED parameters, cudaStream_t stream),       \
                    (CUVET_UNPARENTHESIZED arguments, stream), stream = or_default(stream, default_stream), \
                    (stream, true, true), __VA_ARGS__)

// For a queued function whose parameters changed in CUDA 13 under the same name. Each of them travels as one machine
// word, so the function is defined, and forwarded, with more words than either version has. `stream_index` may depend
// on the version.
namespace cuvet::intercept {
using Word = void*;
using Words = std::array<Word, 9>;
using WordFunction = cudaError_t(Word, Word, Word, Word, Word, Word, Word, Word, Word);
inline size_t size_in(Word word) { return reinterpret_cast<size_t>(word); }
}  // namespace cuvet::intercept

#define CUVET_WORD_FORM(suffix, name, stream_index, ...)                                                      \
  CUVET_EXPORT cuvet::intercept::WordFunction name##suffix##_in_words asm(#name #suffix);                     \
  cudaError_t name##suffix##_in_words(void* a, void* b, void* c, void* d, void* e, void* f, void* g, void* h, \
                                      void* i) {                                                              \
    using namespace ::cuvet::intercept;                                                                       \
    const Entry entry;                                                                                        \
    Words words{a, b, c, d, e, f, g, h, i};                                                                   \
    Word& stream = words[stream_index];                                                                       \
    if (stream == nullptr) stream = CUVET_DEFAULT_STREAM(suffix);                                             \
    const auto forward = [&] { return std::apply(backend<WordFunction, #name #suffix>(), words); };           \
    if (!entry.checked()) return forward();                                                                   \
    const CallSite at{entry.checker(), #name, CUVET_ROW(name), stream, true, true};                           \
    return outcome(at, __VA_ARGS__, forward);                                                                 \
  }

#define CUVET_QUEUED_IN_WORDS(name, stream_index_in_12, stream_index_in_13, ...) \
  CUVET_FORMS_OF_##name(CUVET_WORD_FORM, name,                                   \
                        runtime_major_version() < 13 ? (stream_index_in_12) : (stream_index_in_13), __VA_ARGS__)
