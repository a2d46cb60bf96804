// Mistakes in what cuFFT and cuSOLVER are given.
#include <cuda_fp16.h>
#include <cufftXt.h>
#include <cusolverDn.h>

#include <cmath>
#include <vector>

#include "scenario.h"

template <class T>
struct Buffer {
  explicit Buffer(size_t count) { cudaMalloc(&data, count * sizeof(T)); }
  explicit Buffer(const std::vector<T>& values) : Buffer(values.size()) {
    cudaMemcpy(data, values.data(), values.size() * sizeof(T), kUp);
  }
  ~Buffer() { cudaFree(data); }
  operator T*() const { return data; }
  T first() const {
    T value;
    cudaMemcpy(&value, data, sizeof value, kDown);
    return value;
  }
  T* data;
};

template <class T>
std::vector<T> zeros(size_t count) { return std::vector<T>(count); }

struct Stream {
  Stream() { cudaStreamCreateWithFlags(&handle, cudaStreamNonBlocking); }
  ~Stream() { cudaStreamSynchronize(handle), cudaStreamDestroy(handle); }
  operator cudaStream_t() const { return handle; }
  cudaStream_t handle;
};

// cuFFT

struct Plan {
  ~Plan() { cufftDestroy(handle); }
  operator cufftHandle() const { return handle; }
  cufftHandle handle = 0;
};

SCENARIO(fft_halves_the_wrong_axis) {
  Buffer<float> image(zeros<float>(16 * 6));
  Buffer<cufftComplex> spectrum(bad ? (16 / 2 + 1) * 6 : 16 * (6 / 2 + 1));
  Plan plan;
  cufftPlan2d(&plan.handle, 16, 6, CUFFT_R2C);
  cufftExecR2C(plan, image, spectrum);  // device-buffer-overrun: n/2 + 1 = 4 | the last size | by cufftPlan2d
}

SCENARIO(fft_batch_in_room_for_one) {
  Buffer<cufftDoubleComplex> signals(zeros<cufftDoubleComplex>(bad ? 16 : 48));
  Plan plan;
  cufftPlan1d(&plan.handle, 16, CUFFT_Z2Z, 3);
  cufftExecZ2Z(plan, signals, signals, CUFFT_FORWARD);  // device-buffer-overrun: room for one transform | batch of 3
}

SCENARIO(fft_distance_in_reals) {
  Buffer<float> signals(zeros<float>(32));
  Buffer<cufftComplex> spectra(18);
  long long n = 16;
  size_t size;
  Plan plan;
  cufftCreate(&plan.handle);
  cufftMakePlanMany64(plan, 1, &n, &n, 1, 16, &n, 1, bad ? 16 : 9, CUFFT_R2C, 2, &size);
  cufftExecR2C(plan, signals, spectra);  // device-buffer-overrun: `odist` of 16 | complex elements | cufftMakePlanMany64
}

SCENARIO(fft_of_host_array) {
  std::vector<cufftComplex> signal(8);
  Buffer<cufftComplex> copy(signal);
  Plan plan;
  cufftPlan1d(&plan.handle, 8, CUFFT_C2C, 1);
  cufftExecC2C(plan, bad ? signal.data() : copy.data, copy, CUFFT_FORWARD);  // wrong-memory-space: `signal`
}

SCENARIO(fft_of_doubles_as_floats) {
  Buffer<double> signal(std::vector<double>(16, 1));
  Buffer<cufftDoubleComplex> spectrum(9);
  Plan plan;
  cufftPlan1d(&plan.handle, 16, bad ? CUFFT_R2C : CUFFT_D2Z, 1);
  if (bad) cufftExecR2C(plan, (float*)signal.data, (cufftComplex*)spectrum.data);  // element-type-mismatch: double | D2Z
  else cufftExecD2Z(plan, signal, spectrum);
}

SCENARIO(fft_output_overlaps_input) {
  Buffer<cufftComplex> signal(zeros<cufftComplex>(32));
  Plan plan;
  cufftPlan1d(&plan.handle, 16, CUFFT_C2C, 1);
  cufftExecC2C(plan, signal, signal + (bad ? 8 : 16), CUFFT_FORWARD);  // overlapping-buffers: same pointer twice
}

SCENARIO(fft_padding_is_never_filled) {
  Buffer<cufftComplex> padded(32);
  cudaMemset(padded, 0, (bad ? 20 : 32) * sizeof(cufftComplex));
  Plan plan;
  cufftPlan1d(&plan.handle, 32, CUFFT_C2C, 1);
  cufftExecC2C(plan, padded, padded, CUFFT_FORWARD);  // uninitialized-read: 96 bytes
}

SCENARIO(fft_back_with_the_forward_plan) {
  Buffer<cufftComplex> spectrum(zeros<cufftComplex>(9));
  Buffer<float> signal(16);
  Plan plan;
  cufftPlan1d(&plan.handle, 16, bad ? CUFFT_R2C : CUFFT_C2R, 1);
  cufftExecC2R(plan, spectrum, signal);  // invalid-argument: another type | the plan is for R2C
  signal.first();
}

SCENARIO(fft_direction_is_a_flag) {
  Buffer<cufftComplex> signal(zeros<cufftComplex>(8));
  Plan plan;
  cufftPlan1d(&plan.handle, 8, CUFFT_C2C, 1);
  cufftExecC2C(plan, signal, signal, bad ? 0 : CUFFT_FORWARD);  // invalid-argument: `direction` | CUFFT_FORWARD
}

SCENARIO(fft_empty_batch) {
  Buffer<cufftComplex> signal(zeros<cufftComplex>(8));
  Plan plan;
  cufftPlan1d(&plan.handle, 8, CUFFT_C2C, bad ? 0 : 1);  // invalid-argument: `batch` below 1
  cufftExecC2C(plan, signal, signal, CUFFT_FORWARD);
}

SCENARIO(fft_plan_is_not_made) {
  Buffer<cufftComplex> signal(zeros<cufftComplex>(8));
  size_t size;
  Plan plan;
  cufftCreate(&plan.handle);
  if (!bad) cufftMakePlan1d(plan, 8, CUFFT_C2C, 1, &size);
  cufftExecC2C(plan, signal, signal, CUFFT_FORWARD);  // invalid-argument: created but not made
}

SCENARIO(fft_plan_destroyed_twice) {
  cufftHandle plan;
  cufftPlan1d(&plan, 8, CUFFT_C2C, 1);
  cufftDestroy(plan);
  if (bad) cufftDestroy(plan);  // double-free: cuFFT plan `plan` | destroyed here
}

// A plan that is long enough to need a work area on a GPU.
struct PlanWithoutArea : Plan {
  static constexpr int kLength = 1 << 16;
  PlanWithoutArea() {
    cufftCreate(&handle);
    cufftSetAutoAllocation(handle, 0);
    cufftMakePlan1d(handle, kLength, CUFFT_C2C, 1, &size);
  }
  size_t size = 0;
  Buffer<cufftComplex> signal{zeros<cufftComplex>(kLength)};
};

SCENARIO(fft_work_area_is_short) {
  PlanWithoutArea plan;
  Buffer<char> area(bad ? plan.size / 2 : plan.size);
  cufftSetWorkArea(plan, area);
  cufftExecC2C(plan, plan.signal, plan.signal, CUFFT_FORWARD);  // device-buffer-overrun: cufftGetSize | by cufftSetWorkArea
}

SCENARIO(fft_work_area_is_freed) {
  PlanWithoutArea plan;
  void* area;
  cudaMalloc(&area, plan.size);
  cufftSetWorkArea(plan, area);
  if (bad) cudaFree(area);
  cufftExecC2C(plan, plan.signal, plan.signal, CUFFT_FORWARD);  // use-after-free: keeps the pointer
  if (!bad) cudaFree(area);
}

SCENARIO(fft_work_area_is_missing) {
  PlanWithoutArea plan;
  Buffer<char> area(plan.size);
  if (!bad) cufftSetWorkArea(plan, area);
  cufftExecC2C(plan, plan.signal, plan.signal, CUFFT_FORWARD);  // invalid-argument: needs a work area | cufftSetWorkArea
}

SCENARIO(fft_streams_share_a_work_area) {
  PlanWithoutArea left, right;
  Buffer<char> area(2 * left.size);
  Stream one, other;
  cudaDeviceSynchronize();
  cufftSetStream(left, one);
  cufftSetStream(right, other);
  cufftSetWorkArea(left, area);
  cufftSetWorkArea(right, area + (bad ? 0 : left.size));
  cufftExecC2C(left, left.signal, left.signal, CUFFT_FORWARD);
  cufftExecC2C(right, right.signal, right.signal, CUFFT_FORWARD);  // missing-synchronization: cufftExecC2C
}

SCENARIO(fft_plan_keeps_the_default_stream) {
  Buffer<cufftComplex> signal(8);
  Stream stream;
  Plan plan;
  cufftPlan1d(&plan.handle, 8, CUFFT_C2C, 1);
  if (!bad) cufftSetStream(plan, stream);
  cudaMemsetAsync(signal, 0, 8 * sizeof(cufftComplex), stream);
  cufftExecC2C(plan, signal, signal, CUFFT_FORWARD);  // missing-synchronization: cudaMemsetAsync
}

SCENARIO(clean_fft_in_a_graph_and_in_halves) {
  Buffer<__half2> signal(std::vector<__half2>(8, __half2(1, 0)));
  Stream stream;
  long long n = 8;
  size_t size;
  Plan plan;
  cufftCreate(&plan.handle);
  cufftXtMakePlanMany(plan, 1, &n, nullptr, 1, 1, CUDA_C_16F, nullptr, 1, 1, CUDA_C_16F, 1, &size, CUDA_C_16F);
  cufftSetStream(plan, stream);
  cudaDeviceSynchronize();
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  cufftXtExec(plan, signal, signal, CUFFT_FORWARD);
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&executable, graph);
  for (int turn = 0; turn < 3; ++turn) cudaGraphLaunch(executable, stream);
  cudaStreamSynchronize(stream);
  REQUIRE(float(signal.first().x) == 64);
  cudaGraphExecDestroy(executable);
  cudaGraphDestroy(graph);
}

// cuSOLVER

constexpr cublasFillMode_t kLower = CUBLAS_FILL_MODE_LOWER, kUpper = CUBLAS_FILL_MODE_UPPER;
constexpr cusolverEigMode_t kVectors = CUSOLVER_EIG_MODE_VECTOR, kValuesOnly = CUSOLVER_EIG_MODE_NOVECTOR;

struct Solver {
  Solver() { cusolverDnCreate(&handle); }
  ~Solver() { cusolverDnDestroy(handle); }
  operator cusolverDnHandle_t() const { return handle; }
  cusolverDnHandle_t handle;
  Buffer<int> info{1};
  int lwork = 0;
};

std::vector<double> diagonal(int rows, int columns) {
  std::vector<double> matrix(rows * columns);
  for (int i = 0; i < rows && i < columns; ++i) matrix[i * rows + i] = 4 + i;
  return matrix;
}

SCENARIO(solver_gets_the_other_triangle) {
  Solver solver;
  Buffer<double> a(4 * 4);
  const double column[4] = {4};
  for (int j = 0; j < 4; ++j) cudaMemcpy(a + 4 * j + j, column, (4 - j) * sizeof(double), kUp);
  cusolverDnDpotrf_bufferSize(solver, bad ? kUpper : kLower, 4, a, 4, &solver.lwork);
  Buffer<double> work(solver.lwork);
  cusolverDnDpotrf(solver, bad ? kUpper : kLower, 4, a, 4, work, solver.lwork, solver.info);  // uninitialized-read: upper triangle of `A`
}

SCENARIO(solver_work_is_for_a_smaller_matrix) {
  Solver solver;
  Buffer<double> a(diagonal(200, 200));
  Buffer<int> pivots(200);
  cusolverDnDgetrf_bufferSize(solver, bad ? 4 : 200, bad ? 4 : 200, a, 200, &solver.lwork);
  Buffer<double> work(solver.lwork);
  cusolverDnDgetrf(solver, 200, 200, a, 200, work, pivots, solver.info);  // device-buffer-overrun: cusolverDnDgetrf_bufferSize
}

SCENARIO(solver_is_told_of_no_workspace) {
  Solver solver;
  Buffer<double> a(diagonal(4, 4)), b(diagonal(4, 1)), x(4);
  Buffer<int> pivots(4);
  size_t size;
  int steps;
  cusolverDnDSgesv_bufferSize(solver, 4, 1, a, 4, pivots, b, 4, x, 4, nullptr, &size);
  Buffer<char> work(size);
  cusolverDnDSgesv(solver, 4, 1, a, 4, pivots, b, 4, x, 4, work, bad ? 0 : size, &steps, solver.info);  // invalid-argument: `lwork_bytes` is 0
  REQUIRE(bad || std::fabs(x.first() - 1) < 1e-12);
}

SCENARIO(solver_counts_steps_on_the_device) {
  Solver solver;
  Buffer<double> a(diagonal(6, 4)), b(diagonal(6, 1)), x(4);
  Buffer<int> on_device(1);
  size_t size;
  int steps;
  cusolverDnDDgels_bufferSize(solver, 6, 4, 1, a, 6, b, 6, x, 4, nullptr, &size);
  Buffer<char> work(size);
  cusolverDnDDgels(solver, 6, 4, 1, a, 6, b, 6, x, 4, work, size, bad ? on_device.data : &steps, solver.info);  // wrong-memory-space: `iter` is on the host
}

SCENARIO(solver_wants_all_of_u) {
  Solver solver;
  Buffer<double> a(diagonal(8, 3)), s(3), u(8 * 3);
  cusolverDnDgesvd_bufferSize(solver, 8, 3, &solver.lwork);
  Buffer<double> work(solver.lwork);
  cusolverDnDgesvd(solver, bad ? 'A' : 'S', 'N', 8, 3, a, 8, s, u, 8, nullptr, 3, work, solver.lwork, nullptr, solver.info);  // device-buffer-overrun: `jobu` = 'A' | 8 rows and 8 columns
}

SCENARIO(solver_svd_of_a_wide_matrix) {
  Solver solver;
  const int m = bad ? 3 : 8, n = bad ? 8 : 3;
  Buffer<double> a(diagonal(m, n)), s(3);
  cusolverDnDgesvd_bufferSize(solver, 8, 3, &solver.lwork);
  Buffer<double> work(solver.lwork);
  cusolverDnDgesvd(solver, 'N', 'N', m, n, a, m, s, nullptr, m, nullptr, n, work, solver.lwork, nullptr, solver.info);  // invalid-argument: `m` | pass the transpose
  s.first();
}

SCENARIO(solver_takes_a_matrix_that_it_has_destroyed) {
  Solver solver;
  Buffer<double> a(diagonal(4, 4)), w(4);
  cusolverDnDsyevd_bufferSize(solver, kVectors, kLower, 4, a, 4, w, &solver.lwork);
  Buffer<double> work(solver.lwork);
  cusolverDnDsyevd(solver, kValuesOnly, kLower, 4, a, 4, w, work, solver.lwork, solver.info);
  if (!bad) cudaMemcpy(a, diagonal(4, 4).data(), 16 * sizeof(double), kUp);
  cusolverDnDsyevd(solver, kVectors, kLower, 4, a, 4, w, work, solver.lwork, solver.info);  // uninitialized-read: destroys its input
}

SCENARIO(solver_takes_rows_for_columns) {
  Solver solver;
  Buffer<double> a(diagonal(6, 4)), tau(4);
  cusolverDnDgeqrf_bufferSize(solver, 6, 4, a, 6, &solver.lwork);
  Buffer<double> work(solver.lwork);
  cusolverDnDgeqrf(solver, 6, 4, a, bad ? 4 : 6, tau, work, solver.lwork, solver.info);  // invalid-argument: `lda` to be at least 6 | column-major
}

SCENARIO(solver_has_one_info_for_a_batch) {
  Solver solver;
  Buffer<double> first(diagonal(3, 3)), second(diagonal(3, 3));
  Buffer<double*> table(std::vector<double*>{first, second});
  Buffer<int> infos(bad ? 1 : 2);
  cusolverDnDpotrfBatched(solver, kLower, 3, table, 3, infos, 2);  // device-buffer-overrun: each of the 2 matrices
}

SCENARIO(solver_has_a_table_on_the_host) {
  Solver solver;
  Buffer<double> matrix(diagonal(3, 3));
  std::vector<double*> pointers{matrix};
  Buffer<double*> table(pointers);
  cusolverDnDpotrfBatched(solver, kLower, 3, bad ? pointers.data() : table.data, 3, solver.info, 1);  // wrong-memory-space: array of pointers
}

SCENARIO(solver_solves_before_it_factors) {
  Solver solver;
  Buffer<double> a(diagonal(4, 4)), b(diagonal(4, 1));
  Buffer<int> pivots(4);
  cusolverDnDgetrf_bufferSize(solver, 4, 4, a, 4, &solver.lwork);
  Buffer<double> work(solver.lwork);
  cusolverDnDgetrf(solver, 4, 4, a, 4, work, bad ? nullptr : pivots.data, solver.info);
  cusolverDnDgetrs(solver, CUBLAS_OP_N, 4, 1, a, 4, pivots, b, 4, solver.info);  // uninitialized-read: `devIpiv`
}

SCENARIO(solver_parameters_are_destroyed) {
  Solver solver;
  Buffer<double> a(diagonal(4, 4)), w(4);
  syevjInfo_t options;
  cusolverDnCreateSyevjInfo(&options);
  cusolverDnDsyevj_bufferSize(solver, kVectors, kLower, 4, a, 4, w, &solver.lwork, options);
  Buffer<double> work(solver.lwork);
  if (bad) cusolverDnDestroySyevjInfo(options);
  cusolverDnDsyevj(solver, kVectors, kLower, 4, a, 4, w, work, solver.lwork, solver.info, options);  // use-after-free: `options`
  w.first();
  if (!bad) cusolverDnDestroySyevjInfo(options);
}

SCENARIO(solver_info_is_read_early) {
  Solver solver;
  Stream stream;
  Buffer<double> a(diagonal(4, 4)), b(diagonal(4, 1));
  cudaDeviceSynchronize();
  cusolverDnSetStream(solver, stream);
  cusolverDnDpotrs(solver, kLower, 4, 1, a, 4, b, 4, solver.info);
  if (!bad) cudaStreamSynchronize(stream);
  int info;
  cudaMemcpy(&info, solver.info, sizeof info, kDown);  // missing-synchronization: cusolverDnDpotrs
}
