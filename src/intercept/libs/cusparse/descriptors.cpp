// Follows the calls that create, change, read and destroy cuSPARSE's handles and descriptors.
#include "intercept/libs/cusparse/descriptors.h"

#include <fmt/core.h>

#include <atomic>
#include <iterator>

#include "api/rows.h"
#include "check/calls/rules.h"
#include "intercept/entry.h"
#include "report/writer.h"
#include "sparse/supported.h"

namespace cuvet::intercept {
namespace {

using sparse::Edit;

void note_fills(SparseFacts& facts, const sparse::Matrix& before, const char* call) {
  const sparse::Matrix& now = facts.object.matrix;
  const bool has_new_structure = now.major != before.major || now.minor != before.minor;
  if (has_new_structure) facts.structure = {call, host::Stack::capture()};
  if (now.values != before.values) facts.values = {call, host::Stack::capture()};
}

void record_edit(const char* call, const Edit& edit, const SparseFacts* before, const sparse::Object& after) {
  Objects<SparseFacts>& objects = sparse_objects(edit.kind);
  if (edit.action == Edit::Action::kCreate) {
    SparseFacts facts{after};
    note_fills(facts, {}, call);
    void* const variable = edit.outputs.front().pointer;
    objects.create(call, *static_cast<void**>(variable), variable, facts);
  } else if (edit.action == Edit::Action::kChange && before) {
    objects.change(nullptr, edit.descriptor, [&](SparseFacts& facts) {
      facts.object = after;
      note_fills(facts, before->object.matrix, call);
    });
  }
}

cusparseStatus_t check_edit(check::Checker& checker, const sparse::Site& site, const Edit& edit) {
  check::Call call{.name = site.function.symbol, .api = check::Api::kCusparse};
  Objects<SparseFacts>& objects = sparse_objects(edit.kind);
  KnownObject<SparseFacts> known;
  if (edit.action == Edit::Action::kDestroy) {
    call.refused = edit.descriptor && !objects.destroy(call.name, edit.descriptor);
  } else if (edit.action != Edit::Action::kCreate) {
    known = objects.use(call.name, edit.descriptor);
    call.refused = known.refused;
  }
  if (call.refused) {
    checker.inspect(call);
    return sparse::status_without(edit.kind, edit.kind == sparse::Kind::kLegacyMatrix);
  }
  sparse::Object after = known.facts ? known.facts->object : sparse::Object();
  const bool is_known = known.facts || edit.action == Edit::Action::kCreate;
  if (const auto flaw = edit.change && is_known ? (*edit.change)(after) : std::nullopt) {
    const cusparseStatus_t status = forward_flawed(checker, site, call, *flaw);
    // A library that takes more than cuvet expects has an object that cuvet does not understand.
    if (status == CUSPARSE_STATUS_SUCCESS)
      objects.forget(known.facts ? edit.descriptor : *static_cast<void**>(edit.outputs.front().pointer));
    return status;
  }
  for (const sparse::Output& output : edit.outputs)
    call.add(check::writes(output.name, output.pointer, check::Space::kHost,
                           check::scalar(output.pointer ? output.size_bytes : 0)))
        .immediate = true;
  const cusparseStatus_t status =
      check::intercept(checker, call, [&] { return site.forward(sparse_backend(site.function)); });
  if (status == CUSPARSE_STATUS_SUCCESS) record_edit(call.name, edit, known.facts.get(), after);
  return status;
}

}  // namespace

Objects<SparseFacts>& sparse_objects(sparse::Kind kind) {
  const auto of = [](const char* noun, const char* creator) {
    return Objects<SparseFacts>({check::Api::kCusparse, noun, creator});
  };
  static auto& tables = *new std::array{of("handle", "cusparseCreate"),
                                        of("matrix descriptor", "cusparseCreateMatDescr"),
                                        of("sparse vector descriptor", "cusparseCreateSpVec"),
                                        of("dense vector descriptor", "cusparseCreateDnVec"),
                                        of("sparse matrix descriptor", "cusparseCreateCsr or one of its kin"),
                                        of("dense matrix descriptor", "cusparseCreateDnMat"),
                                        of("descriptor of SpSV", "cusparseSpSV_createDescr"),
                                        of("descriptor of SpSM", "cusparseSpSM_createDescr"),
                                        of("descriptor of SpGEMM", "cusparseSpGEMM_createDescr"),
                                        of("csrilu02Info_t", "cusparseCreateCsrilu02Info"),
                                        of("csric02Info_t", "cusparseCreateCsric02Info")};
  return tables[static_cast<size_t>(kind)];
}

void* sparse_backend(const api::Function& function) {
  static constinit std::atomic<void*> functions[std::size(api::rows::kAll)];
  std::atomic<void*>& cached = functions[&function - api::rows::kAll];
  if (!cached) cached = require_backend(function.api, function.symbol);
  return cached;
}

cusparseStatus_t forward_flawed(check::Checker& checker, const sparse::Site& site, check::Call& call,
                                const sparse::Flaw& flaw) {
  const cusparseStatus_t status = site.forward(sparse_backend(site.function));
  if (status == CUSPARSE_STATUS_SUCCESS) return status;
  const std::string message = fmt::format("{} {}", call.name, flaw.message);
  if (flaw.status != CUSPARSE_STATUS_NOT_SUPPORTED && flaw.status != CUSPARSE_STATUS_MATRIX_TYPE_NOT_SUPPORTED) {
    call.reject(message, flaw.help.empty() ? "cuSPARSE refuses the call, and does nothing" : flaw.help, status);
    checker.inspect(call);
    return status;
  }
  // A program may try what is supported.
  report::count_call();
  checker.state.has_warned_of_failure = true;
  check::excuse_writes(call, checker.state);
  const auto word = [&] {
    return report::Finding{
        .severity = report::Severity::kWarning,
        .message = fmt::format("{}, and fails with {}", message, checker.back_end.explain(call.api, status).name),
        .help = flaw.help.empty() ? "check the status that this call returns" : flaw.help};
  };
  check::raise({.kind = report::Kind::kApiError, .word = word});
  return status;
}

}  // namespace cuvet::intercept

cusparseStatus_t cuvet::sparse::enter(const Site& site, const Edit& edit) {
  const intercept::Entry entry(&site.function, site.caller);
  if (entry.checked()) return intercept::check_edit(entry.checker(), site, edit);
  const cusparseStatus_t status = site.forward(intercept::sparse_backend(site.function));
  // Another of NVIDIA's libraries may hand it to the program.
  if (status == CUSPARSE_STATUS_SUCCESS && edit.action == Edit::Action::kCreate)
    intercept::sparse_objects(edit.kind).forget(*static_cast<void**>(edit.outputs.front().pointer));
  return status;
}
