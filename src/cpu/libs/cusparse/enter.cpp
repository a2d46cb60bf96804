// cuSPARSE on the CPU device: its handles and descriptors, and the way from a call to the work in its stream.
#include <absl/container/flat_hash_map.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <memory>
#include <mutex>
#include <string>

#include "blas/types.h"
#include "cpu/libs/cusparse/buffer_sizes.h"
#include "cpu/libs/cusparse/compute.h"
#include "cpu/runtime/extension.h"
#include "report/writer.h"
#include "sparse/supported.h"

namespace cuvet::cpu {
namespace {

// What a handle or a descriptor points to.
struct SparseObject {
  sparse::Kind kind;
  sparse::Object object;
  std::unique_ptr<sparse_math::Plan> plan;
};
using SparseObjectRef = std::shared_ptr<SparseObject>;

class SparseObjects {
 public:
  static SparseObjects& get() {
    static auto& objects = *new SparseObjects;
    return objects;
  }

  SparseObjectRef find(sparse::Kind kind, const void* descriptor) {
    const std::scoped_lock lock(mutex_);
    const auto found = live_.find(descriptor);
    return found != live_.end() && found->second->kind == kind ? found->second : nullptr;
  }
  void add(const SparseObjectRef& object) {
    const std::scoped_lock lock(mutex_);
    live_[object.get()] = object;
  }
  void remove(const void* descriptor) {
    const std::scoped_lock lock(mutex_);
    live_.erase(descriptor);
  }

 private:
  std::mutex mutex_;
  absl::flat_hash_map<const void*, SparseObjectRef> live_;
};

// Work in a stream, with what it must outlive the call with.
struct QueuedSparseWork : sparse_math::Work {
  void copy_host_scalars() {
    if (request.has_scalars_on_device()) return;
    const bool is_boost = request.step == sparse::Step::kBoost;
    if (is_boost ? !request.option : request.step != sparse::Step::kRun && request.step != sparse::Step::kCopy) return;
    for (const auto& [scalar, copy] : {std::pair{&request.alpha, &alpha}, {&request.beta, &beta}}) {
      if (!scalar->data) continue;
      std::memcpy(copy, scalar->data, is_boost && copy == &alpha ? sizeof(double) : blas::size_of(scalar_type));
      scalar->data = copy;
    }
  }

  SparseObjectRef plan_holder;
  sparse_math::Complex alpha, beta;
};

void run_sparse_work(sparse_math::Work& work) {
  using enum sparse::Family;
  using namespace sparse_math;
  const sparse::Family family = work.request.family;
  const bool runs = work.request.step == sparse::Step::kRun;
  if (family <= kSpvv) return compute_vectors(work);
  if (family == kSpmv || family == kSpmm) return runs ? compute_product(work) : void();
  if (family == kSddmm) return runs ? compute_sddmm(work) : void();
  if (family == kSpsv || family == kSpsm) return compute_solve(work);
  if (work.request.is_spgemm()) return compute_spgemm(work);
  if (family == kGeam) return compute_geam(work);
  if (family == kIlu || family == kIc) return compute_factorization(work);
  if (family == kGtsv) return compute_gtsv(work);
  compute_conversion(work);
}

void store_output(const sparse::Output& output, int64_t value) {
  std::memcpy(output.pointer, &value, output.size_bytes);
}

// Returns false if a buffer is said to be too small.
bool answer_sizes(const sparse::Request& request) {
  if (request.size.pointer)
    store_output(request.size, static_cast<int64_t>(sparse_buffer_bytes(request, request.is_spgemm() ? 2 : 1)));
  return std::ranges::all_of(request.buffers, [&](const sparse::Buffer& buffer) {
    if (!buffer.size_bytes) return true;
    const size_t needed = sparse_buffer_bytes(request, buffer.number);
    if (request.is_query()) *buffer.size_bytes = needed;
    return *buffer.size_bytes >= needed;
  });
}

void require_small_sizes(const char* name, const sparse::Request& request) {
  for (const sparse::Matrix& matrix : {*request.a, *request.b, *request.c})
    if (const int64_t largest = std::max({matrix.rows, matrix.columns, matrix.value_count()}); largest >= INT_MAX)
      report::unsupported(std::string(name) + " is given a size of " + std::to_string(largest) +
                              ", and the CPU device takes at most 2147483646",
                          "split the call, or run it with --device gpu");
}

bool is_being_captured(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  if (stream) cudaStreamIsCapturing(stream, &status);
  return status != cudaStreamCaptureStatusNone;
}

cusparseStatus_t submit_sparse_work(const std::shared_ptr<QueuedSparseWork>& work) {
  const sparse::Request& request = work->request;
  work->scalar_type = sparse::scalar_type(request);
  const sparse::Matrix& matrix = request.step == sparse::Step::kUpdate ? *request.plan : *request.c;
  work->is_complex = blas::is_complex(matrix.values.type) || blas::is_complex(request.a->values.type);
  work->copy_host_scalars();
  auto* const stream = request.handle.object.stream;
  work->is_in_graph = is_being_captured(stream);
  const bool has_answer = request.plan.name || request.counts_entries();
  const bool waits = sparse::waits_for_stream(request) && (has_answer || !work->is_in_graph);
  if (cuvet_cpu_enqueue(stream, [work] { run_sparse_work(*work); }, waits ? Completion::kDone : Completion::kQueued))
    return CUSPARSE_STATUS_EXECUTION_FAILED;
  if (request.counts_entries())
    SparseObjects::get().find(request.c.kind, request.c.descriptor)->object.matrix.nnz = work->nnz;
  if (work->plan && request.step == sparse::Step::kAnalyse)
    work->plan_holder->object = {.matrix = *request.a, .is_analysed = true};
  const bool has_zero_pivot = request.step == sparse::Step::kPivot && work->plan->zero_pivot >= 0;
  return has_zero_pivot ? CUSPARSE_STATUS_ZERO_PIVOT : CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t run_request(const char* name, const sparse::Request& given) {
  const auto work = std::make_shared<QueuedSparseWork>();
  sparse::Request& request = work->request = given;
  for (sparse::Argument* argument : {&request.handle, &request.a, &request.b, &request.c, &request.plan}) {
    if (argument->kind == sparse::Kind::kNone) continue;
    const SparseObjectRef found = SparseObjects::get().find(argument->kind, argument->descriptor);
    if (!found) return sparse::status_without(argument->kind, request.is_legacy());
    argument->adopt(found->object);
    if (argument != &request.plan) continue;
    work->plan_holder = found;
    work->plan = found->plan.get();
  }
  if (const std::optional<sparse::Flaw> flaw = sparse::find_flaw(request)) return flaw->status;
  if (request.step == sparse::Step::kProducts) {
    store_output(request.size, work->plan->products);
    return CUSPARSE_STATUS_SUCCESS;
  }
  if (!answer_sizes(request)) return CUSPARSE_STATUS_INSUFFICIENT_RESOURCES;
  if (request.is_query()) return CUSPARSE_STATUS_SUCCESS;
  if (request.buffers[0].name && !request.buffers[0].data && sparse_buffer_bytes(request) != 0)
    return CUSPARSE_STATUS_INVALID_VALUE;
  require_small_sizes(name, request);
  return submit_sparse_work(work);
}

cusparseStatus_t run_edit(const sparse::Edit& edit) {
  using enum sparse::Edit::Action;
  SparseObjects& objects = SparseObjects::get();
  const SparseObjectRef found = edit.action == kCreate ? std::make_shared<SparseObject>(SparseObject{edit.kind})
                                                       : objects.find(edit.kind, edit.descriptor);
  if (edit.action == kDestroy && !edit.descriptor) return CUSPARSE_STATUS_SUCCESS;
  if (!found) return sparse::status_without(edit.kind, edit.kind == sparse::Kind::kLegacyMatrix);
  if (!std::ranges::all_of(edit.outputs, &sparse::Output::pointer)) return CUSPARSE_STATUS_INVALID_VALUE;
  sparse::Object object = found->object;
  if (const std::optional<sparse::Flaw> flaw = edit.change ? (*edit.change)(object) : std::nullopt) return flaw->status;
  if (edit.action == kRead) {
    for (const sparse::Output& output : edit.outputs) store_output(output, sparse::field_of(object, output.field));
    return CUSPARSE_STATUS_SUCCESS;
  }
  found->object = object;
  if (edit.action == kDestroy) objects.remove(edit.descriptor);
  if (edit.action != kCreate) return CUSPARSE_STATUS_SUCCESS;
  if (edit.kind >= sparse::Kind::kSpsv) found->plan = std::make_unique<sparse_math::Plan>();
  objects.add(found);
  *static_cast<void**>(edit.outputs.front().pointer) = found.get();
  return CUSPARSE_STATUS_SUCCESS;
}

// -1 for a descriptor that is not live.
template <class Mode>
Mode legacy_mode(cusparseMatDescr_t descriptor, Mode sparse::Matrix::* field) {
  const SparseObjectRef found = SparseObjects::get().find(sparse::Kind::kLegacyMatrix, descriptor);
  return static_cast<Mode>(found ? static_cast<int>(found->object.matrix.*field) : -1);
}

}  // namespace
}  // namespace cuvet::cpu

cusparseStatus_t cuvet::sparse::enter(const Site& site, const Request& request,
                                      const std::optional<SizeQuery>& /*query*/) {
  return cpu::run_request(site.function.symbol, request);
}

cusparseStatus_t cuvet::sparse::enter(const Site& /*site*/, const Edit& edit) { return cpu::run_edit(edit); }

CUVET_SPARSE_EXPORT cusparseMatrixType_t cusparseGetMatType(cusparseMatDescr_t descriptor) {
  return cuvet::cpu::legacy_mode(descriptor, &cuvet::sparse::Matrix::structure);
}
CUVET_SPARSE_EXPORT cusparseFillMode_t cusparseGetMatFillMode(cusparseMatDescr_t descriptor) {
  return cuvet::cpu::legacy_mode(descriptor, &cuvet::sparse::Matrix::fill);
}
CUVET_SPARSE_EXPORT cusparseDiagType_t cusparseGetMatDiagType(cusparseMatDescr_t descriptor) {
  return cuvet::cpu::legacy_mode(descriptor, &cuvet::sparse::Matrix::diagonal);
}
CUVET_SPARSE_EXPORT cusparseIndexBase_t cusparseGetMatIndexBase(cusparseMatDescr_t descriptor) {
  return cuvet::cpu::legacy_mode(descriptor, &cuvet::sparse::Matrix::base);
}
