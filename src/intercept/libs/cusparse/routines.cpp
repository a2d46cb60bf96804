// Takes a call of one of cuSPARSE's routines through the checker, and records what it leaves in its descriptors.
#include <fmt/core.h>

#include <cstring>
#include <utility>

#include "check/calls/rules.h"
#include "host/mapping.h"
#include "intercept/entry.h"
#include "intercept/libs/cusparse/operands.h"
#include "report/unchecked.h"
#include "sparse/supported.h"

namespace cuvet::intercept {
namespace {

enum class Resolution : uint8_t { kKnown, kUnknown, kRefused };

Resolution resolve_descriptors(const char* name, SparseCall& given) {
  sparse::Request& request = given.request;
  std::shared_ptr<const SparseFacts> handle;
  Resolution resolution = Resolution::kKnown;
  for (const auto& [argument, facts] : {std::pair{&request.handle, &handle},
                                        {&request.a, &given.a},
                                        {&request.b, &given.b},
                                        {&request.c, &given.c},
                                        {&request.plan, &given.plan}}) {
    if (argument->kind == sparse::Kind::kNone) continue;
    KnownObject<SparseFacts> known = sparse_objects(argument->kind).use(name, argument->descriptor);
    if (known.refused) return Resolution::kRefused;
    if (known.facts)
      argument->adopt(known.facts->object);
    else
      resolution = Resolution::kUnknown;
    *facts = std::move(known.facts);
  }
  return resolution;
}

// A buffer must have the size that the library gives for this very call, whatever the program has asked for.
void find_buffer_sizes(SparseCall& given, const std::optional<sparse::SizeQuery>& query) {
  const sparse::Request& request = given.request;
  if (!request.buffers[0].name || request.is_query()) return;
  if (query) {
    given.size_query = query->function.symbol;
    if (query->ask(sparse_backend(query->function), given.buffer_bytes.data()) != CUSPARSE_STATUS_SUCCESS)
      given.buffer_bytes[0] = 0;
  } else if (request.is_spgemm()) {
    for (size_t index = 0; index < request.buffers.size(); ++index)
      if (const size_t* size = request.buffers[index].size_bytes)
        host::peek(check::address_of(size), &given.buffer_bytes[index], sizeof *size);
  } else if (given.plan) {
    given.buffer_bytes[0] = given.plan->queried_bytes;
  }
}

void record_in_plan(const check::State& state, const char* name, const SparseCall& given, SparseFacts& plan) {
  const sparse::Request& request = given.request;
  if (request.step == sparse::Step::kSize) {
    plan.queried_bytes = 0;
    std::memcpy(&plan.queried_bytes, request.size.pointer, request.size.size_bytes);
  }
  if (request.is_query()) return;
  if (request.step == sparse::Step::kAnalyse) plan.object = {.matrix = *request.a, .is_analysed = true};
  if (request.family == sparse::Family::kIlu || request.family == sparse::Family::kIc) return;
  for (size_t index = 0; index < request.buffers.size(); ++index)
    if (const sparse::Buffer& buffer = request.buffers[index]; buffer.name)
      plan.kept[buffer.number - 1] = {
          buffer.name, buffer.data, given.buffer_bytes[index], {name, host::Stack::capture()}};
  const std::optional<check::Revision> revision = request.is_spgemm() ? std::nullopt : revision_of(state, plan.kept[0]);
  plan.kept[0].writes = revision ? std::optional(revision->by_calls) : std::nullopt;
}

void record_in_descriptors(const check::State& state, const char* name, const SparseCall& given) {
  const sparse::Request& request = given.request;
  if (given.plan)
    sparse_objects(request.plan.kind).change(nullptr, request.plan.descriptor, [&](SparseFacts& plan) {
      record_in_plan(state, name, given, plan);
    });
  if (!request.counts_entries()) return;
  int64_t rows = 0, columns = 0, nnz = 0;
  CUVET_BACKEND(cusparseSpMatGetSize)(static_cast<cusparseConstSpMatDescr_t>(request.c.descriptor), &rows, &columns,
                                      &nnz);
  sparse_objects(request.c.kind).change(nullptr, request.c.descriptor, [nnz](SparseFacts& result) {
    result.object.matrix.nnz = nnz;
  });
}

// What a call that has gone wrong was meant to leave behind must not be missed later.
void excuse_results(check::State& state, const SparseCall& given) {
  const sparse::Request& request = given.request;
  if (request.is_query()) return;
  const sparse::Matrix& result = request.family == sparse::Family::kGather ? *request.a : *request.c;
  for (const void* data : {result.major.data, result.minor.data, result.values.data, request.result.data})
    if (const check::AllocationRef allocation = state.allocations.find(check::address_of(data)))
      state.initialization.assume_written(*allocation);
  if (given.plan && request.step == sparse::Step::kAnalyse)
    sparse_objects(request.plan.kind).change(nullptr, request.plan.descriptor, [](SparseFacts& plan) {
      plan.has_failed = true;
    });
}

cusparseStatus_t conclude_unknown(check::Checker& checker, const sparse::Site& site, const sparse::Request& request,
                                  const char* why, cusparseStatus_t status) {
  // What it has done to them is not known either.
  for (const sparse::Argument* changed : {&request.plan, request.counts_entries() ? &request.c : &request.plan})
    if (changed->kind != sparse::Kind::kNone) sparse_objects(changed->kind).forget(changed->descriptor);
  report::unchecked(report::Omission::kOperands, fmt::format("a call of {}", site.function.symbol), why,
                    [] { return host::Stack::capture().location(); });
  checker.conclude_undescribed(site.function.symbol, site.function, status);
  return status;
}

cusparseStatus_t check_sound_request(check::Checker& checker, const sparse::Site& site, const SparseCall& given,
                                     check::Call& call) {
  const sparse::Request& request = given.request;
  call.stream = request.handle.object.stream;
  call.uses_stream = request.handle.name && !request.is_query() && request.step != sparse::Step::kBoost;
  call.asynchronous =
      call.uses_stream && (!sparse::waits_for_stream(request) || checker.back_end.is_capturing(call.stream));
  // The indices are read in that stream.
  if (call.uses_stream && !checker.admit_handle(call.name, check::Handles::Kind::kStream, call.stream)) {
    call.refused = true;
    return static_cast<cusparseStatus_t>(checker.inspect(call).status);
  }
  const SparseOperands operands(checker, given, call);
  check::Inspection inspection = checker.inspect(call);
  if (inspection.refused) return CUSPARSE_STATUS_INVALID_VALUE;
  if (operands.has_flawed_contents()) {
    operands.report_flawed_contents(inspection.reported);
    inspection.reported = true;
    checker.state.has_refused_a_call = true;
    checker.conclude(inspection, CUSPARSE_STATUS_INVALID_VALUE);
    return CUSPARSE_STATUS_INVALID_VALUE;
  }
  const cusparseStatus_t status = site.forward(sparse_backend(site.function));
  // A zero pivot is an answer, for which the host has waited.
  checker.conclude(inspection, status == CUSPARSE_STATUS_ZERO_PIVOT ? CUSPARSE_STATUS_SUCCESS : status);
  if (status != CUSPARSE_STATUS_SUCCESS) return status;
  operands.record_unlisted_writes();
  record_in_descriptors(checker.state, call.name, given);
  return status;
}

cusparseStatus_t check_request(check::Checker& checker, const sparse::Site& site, SparseCall& given,
                               const std::optional<sparse::SizeQuery>& query) {
  check::Call call{.name = site.function.symbol, .api = check::Api::kCusparse};
  call.mixes_types = given.request.family <= sparse::Family::kSpgemmReuse;
  const Resolution resolution = resolve_descriptors(call.name, given);
  if (resolution == Resolution::kUnknown)
    return conclude_unknown(checker, site, given.request,
                            "it is given a handle or a descriptor that cuvet does not know",
                            site.forward(sparse_backend(site.function)));
  // The analysis that is missing has been reported.
  const bool follows_failure = given.plan && given.plan->has_failed && !given.plan->object.is_analysed &&
                               given.request.step > sparse::Step::kAnalyse;
  if (resolution == Resolution::kRefused || follows_failure) {
    call.refused = true;
    checker.inspect(call);
    return sparse::status_without(sparse::Kind::kHandle, given.request.is_legacy() && !given.request.handle.descriptor);
  }
  if (const std::optional<sparse::Flaw> flaw = sparse::find_flaw(given.request)) {
    const cusparseStatus_t status = forward_flawed(checker, site, call, *flaw);
    if (status != CUSPARSE_STATUS_SUCCESS) return status;
    return conclude_unknown(checker, site, given.request, "cuSPARSE accepts arguments that cuvet does not expect it to",
                            status);
  }
  find_buffer_sizes(given, query);
  return check_sound_request(checker, site, given, call);
}

}  // namespace
}  // namespace cuvet::intercept

cusparseStatus_t cuvet::sparse::enter(const Site& site, const Request& request, const std::optional<SizeQuery>& query) {
  const intercept::Entry entry(&site.function, site.caller);
  if (!entry.checked()) return site.forward(intercept::sparse_backend(site.function));
  intercept::SparseCall given{request};
  const cusparseStatus_t status = intercept::check_request(entry.checker(), site, given, query);
  if (status != CUSPARSE_STATUS_SUCCESS) intercept::excuse_results(entry.checker().state, given);
  return status;
}
