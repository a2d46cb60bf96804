// mistakes SCENARIO [fixed]: one mistake in a cuBLAS call, or its correct twin.
#include <cublasLt.h>
#include <cublasXt.h>
#include <cublas_v2.h>
#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

static cublasHandle_t blas;
static bool fixed;
static const float one = 1, zero = 0;
static const cublasOperation_t N = CUBLAS_OP_N, T = CUBLAS_OP_T;
static const cublasFillMode_t upper = CUBLAS_FILL_MODE_UPPER, lower = CUBLAS_FILL_MODE_LOWER;
static std::vector<void*> blocks;

template <class Number = float>
static Number* unset(int count) {
  Number* block;
  cudaMalloc(&block, count * sizeof(Number));
  blocks.push_back(block);
  return block;
}

template <class Number>
static Number* uploaded(const std::vector<Number>& values) {
  Number* block = unset<Number>(values.size());
  cudaMemcpy(block, values.data(), values.size() * sizeof(Number), cudaMemcpyHostToDevice);
  return block;
}

static float* ones(int count) { return uploaded(std::vector<float>(count, 1)); }

static void expect(const float* device, std::vector<float> wanted) {
  std::vector<float> found(wanted.size());
  cudaMemcpy(found.data(), device, found.size() * sizeof(float), cudaMemcpyDeviceToHost);
  if (found != wanted) exit(1);
}

static void strided_vector() {
  float *x = ones(10), sum;
  cublasSasum(blas, fixed ? 5 : 10, x, 2, &sum);  // strided-vector
}

static void negative_increment() {
  float *x = ones(8), *y = ones(8);
  cublasScopy(blas, 8, fixed ? x : x + 7, -1, y, 1);  // negative-increment
}

static void transposed_gemv() {
  float *a = ones(3 * 5), *x = ones(5), *y = ones(fixed ? 5 : 3);
  cublasSgemv(blas, T, 3, 5, &one, a, 3, x, 1, &zero, y, 1);  // transposed-gemv
}

static void band_rows() {
  float *a = ones(3 * 6), *x = ones(6), *y = ones(6);
  cublasSgbmv(blas, N, 6, 6, 1, 1, &one, a, fixed ? 3 : 2, x, 1, &zero, y, 1);  // band-rows
}

static void packed_without_diagonal() {
  float *packed = ones(fixed ? 4 * 5 / 2 : 4 * 3 / 2), *x = ones(4);
  cublasSspr(blas, upper, 4, &one, x, 1, packed);  // packed-without-diagonal
}

static void beta_reads_unset() {
  float *a = ones(4), *c = unset(4);
  cublasSgemm(blas, N, N, 2, 2, 2, &one, a, 2, a, 2, fixed ? &zero : &one, c, 2);  // beta-reads-unset
}

static void other_triangle() {
  float *a = ones(9), *c = unset(9), *y = ones(3);
  cublasSsyrk(blas, upper, N, 3, 3, &one, a, 3, &zero, c, 3);
  cublasSsymv(blas, fixed ? upper : lower, 3, &one, c, 3, a, 1, &zero, y, 1);  // other-triangle
}

static void host_result_in_device_mode() {
  float *x = ones(4), norm;
  if (!fixed) cublasSetPointerMode(blas, CUBLAS_POINTER_MODE_DEVICE);
  cublasSnrm2(blas, 4, x, 1, &norm);  // host-result-in-device-mode
}

static void narrow_index() {
  float* x = ones(4);
  int narrow;
  int64_t wide;
  cublasIsamax_64(blas, 4, x, 1, fixed ? &wide : (int64_t*)&narrow);  // narrow-index
}

static void float_data_double_routine() {
  float* x = ones(8);
  double sum;
  float narrow_sum;
  fixed ? cublasSasum(blas, 4, x, 1, &narrow_sum) : cublasDasum(blas, 4, (double*)x, 1, &sum);  // wrong-precision
}

static void floats_called_halves() {
  float *a = ones(16), *c = unset(16);
  const cudaDataType type = fixed ? CUDA_R_32F : CUDA_R_16F;
  cublasSgemmEx(blas, N, N, 4, 4, 4, &one, a, type, 4, a, type, 4, &zero, c, CUDA_R_32F, 4);  // floats-called-halves
}

static void unsupported_types() {
  float *a = ones(16), *c = unset(16);
  const cudaDataType f32 = CUDA_R_32F, output = fixed ? f32 : CUDA_R_16F;
  cublasSgemmEx(blas, N, N, 4, 4, 4, &one, a, f32, 4, a, f32, 4, &zero, c, output, 4);  // unsupported-types
}

static void transpose_in_place() {
  float *a = ones(6), *c = fixed ? unset(6) : a;
  cublasSgeam(blas, T, N, 3, 2, &one, a, 2, &zero, nullptr, 3, c, 3);  // transpose-in-place
}

static void rows_of_one_matrix() {
  float* a = ones(16);
  cublasSswap(blas, 3, a, 4, a + (fixed ? 1 : 4), 4);  // rows-of-one-matrix
}

static void batch_stride_in_bytes() {
  float *a = ones(12), *c = unset(12);
  const int s = fixed ? 4 : 4 * sizeof(float);
  cublasSgemmStridedBatched(blas, N, N, 2, 2, 2, &one, a, 2, s, a, 2, 0, &zero, c, 2, 4, 3);  // batch-stride-in-bytes
}

static void batch_outputs_overlap() {
  float *a = ones(12), *c = unset(12);
  const int s = fixed ? 4 : 0;
  cublasSgemmStridedBatched(blas, N, N, 2, 2, 2, &one, a, 2, 4, a, 2, 4, &zero, c, 2, s, 3);  // batch-outputs-overlap
}

static void short_batch_member() {
  float** table = uploaded<float*>({ones(9), ones(fixed ? 9 : 6)});
  cublasSgetrfBatched(blas, 3, table, 3, unset<int>(6), unset<int>(2), 2);  // short-batch-member
}

static void pivots_for_one_matrix() {
  float** table = uploaded<float*>({ones(9), ones(9)});
  int *pivots = unset<int>(fixed ? 6 : 3), *info = unset<int>(2);
  cublasSgetrfBatched(blas, 3, table, 3, pivots, info, 2);  // pivots-for-one-matrix
}

static void device_info_for_getrs() {
  float **a = uploaded<float*>({ones(1)}), **b = uploaded<float*>({ones(1)});
  int host_info, *info = fixed ? &host_info : unset<int>(1);
  cublasSgetrsBatched(blas, N, 1, 1, a, 1, nullptr, b, 1, info, 1);  // device-info-for-getrs
}

static void letter_for_operation() {
  float *a = ones(4), *y = ones(2);
  cublasSgemv(blas, fixed ? N : (cublasOperation_t)'N', 2, 2, &one, a, 2, a, 1, &zero, y, 1);  // letter-for-operation
}

static void zero_for_beta() {
  float *a = ones(4), *c = ones(4);
  cublasSgemm(blas, N, N, 2, 2, 2, &one, a, 2, a, 2, fixed ? &zero : 0, c, 2);  // zero-for-beta
}

static void matrix_download_pitch() {
  float *a = ones(12), host[3][4];
  cublasGetMatrix(3, 4, sizeof(float), a, 3, host, fixed ? 3 : 4);  // matrix-download-pitch
}

static void destroyed_handle() {
  float* x = ones(2);
  cublasHandle_t other;
  cublasCreate(&other);
  if (!fixed) cublasDestroy(other);
  cublasSscal(other, 2, &one, x, 1);  // destroyed-handle
  if (fixed) cublasDestroy(other);
}

static void null_handle() {
  float* x = ones(2);
  cublasSscal(fixed ? blas : nullptr, 2, &one, x, 1);  // null-handle
}

static void lt_product(int bias_length, int b_rows) {
  cublasLtMatmulDesc_t op;
  cublasLtMatrixLayout_t la, lb, ld;
  cublasLtMatmulDescCreate(&op, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  const cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_BIAS;
  float *a = ones(8 * 4), *b = ones(8 * 4), *d = unset(8 * 4), *bias = ones(bias_length);
  cublasLtMatmulDescSetAttribute(op, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, sizeof epilogue);
  cublasLtMatmulDescSetAttribute(op, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias, sizeof bias);
  cublasLtMatrixLayoutCreate(&la, CUDA_R_32F, 8, 4, 8);
  cublasLtMatrixLayoutCreate(&lb, CUDA_R_32F, b_rows, 4, 8);
  cublasLtMatrixLayoutCreate(&ld, CUDA_R_32F, 8, 4, 8);
  cublasLtHandle_t lt = (cublasLtHandle_t)blas;
  cublasLtMatmul(lt, op, &one, a, la, b, lb, &zero, d, ld, d, ld, nullptr, nullptr, 0, nullptr);  // lt
  if (fixed) expect(d, std::vector<float>(32, 5));
  for (cublasLtMatrixLayout_t layout : {la, lb, ld}) cublasLtMatrixLayoutDestroy(layout);
  cublasLtMatmulDescDestroy(op);
}

static void lt_attribute(bool by_value) {
  cublasLtMatmulDesc_t op;
  cublasLtMatmulDescCreate(&op, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  float* bias = ones(8);
  const void* value = by_value && !fixed ? (void*)bias : &bias;
  const size_t size = by_value || fixed ? sizeof bias : sizeof *bias;
  cublasLtMatmulDescSetAttribute(op, CUBLASLT_MATMUL_DESC_BIAS_POINTER, value, size);  // attribute
  cublasLtMatmulDescDestroy(op);
}

// The rest are correct, and tempt a false alarm or a wrong result.

static void unread_operands() {
  float *x = ones(4), *c = unset(4), *d_scalars = uploaded<float>({1, 0});
  cublasSgemm(blas, N, N, 2, 2, 2, &zero, nullptr, 2, nullptr, 2, &zero, c, 2);
  expect(c, {0, 0, 0, 0});
  cublasSetPointerMode(blas, CUBLAS_POINTER_MODE_DEVICE);
  float* sum = unset(4);
  cublasSgeam(blas, T, N, 2, 2, d_scalars, x, 2, d_scalars + 1, unset(4), 2, sum, 2);
  float* product = unset(4);
  cublasSgemm(blas, N, N, 2, 2, 2, d_scalars, sum, 2, x, 2, d_scalars + 1, product, 2);
  cublasSasum(blas, 4, product, 1, product);
  expect(product, {8, 2, 2, 2});
}

static void blocks_of_one_matrix() {
  float* a = ones(16);
  cublasSgemm(blas, N, N, 2, 2, 2, &one, a + 2, 4, a + 8, 4, &one, a + 10, 4);
  cublasStrmm(blas, CUBLAS_SIDE_LEFT, upper, N, CUBLAS_DIAG_UNIT, 2, 2, &one, a, 4, a + 8, 4, a + 8, 4);
  expect(a + 8, {2, 1, 3, 3, 2, 1, 3, 3});
}

// A graph keeps the scalars that it was captured with.
static void captured() {
  float *x = ones(4), *y = ones(4), alpha = 2;
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaStreamCreate(&stream);
  cublasSetStream(blas, stream);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  cublasSaxpy(blas, 4, &alpha, x, 1, y, 1);
  cudaStreamEndCapture(stream, &graph);
  alpha = 100;
  expect(y, {1, 1, 1, 1});
  cudaGraphInstantiate(&executable, graph);
  for (int i = 0; i < 3; ++i) cudaGraphLaunch(executable, stream);
  cudaStreamSynchronize(stream);
  expect(y, {7, 7, 7, 7});
  cudaGraphExecDestroy(executable);
  cudaGraphDestroy(graph);
  cublasSetStream(blas, nullptr);
  cudaStreamDestroy(stream);
}

static void xt_on_host_arrays() {
  float a[4] = {1, 2, 3, 4}, c[4];
  int device = 0;
  cublasXtHandle_t xt;
  cublasXtCreate(&xt);
  cublasXtDeviceSelect(xt, 1, &device);
  cublasXtSgemm(xt, T, N, 2, 2, 2, &one, a, 2, a, 2, &zero, c, 2);
  cublasXtDestroy(xt);
  if (c[0] != 5 || c[1] != 11 || c[3] != 25) exit(1);
}

// Exported, as those of a BLAS that the program brings would be.
extern "C" void sgemm_() { abort(); }
extern "C" void cblas_sgemm() { abort(); }
extern "C" void blas_memory_alloc() { abort(); }

static void own_blas() {
  float *a = ones(200 * 200), *c = unset(200 * 200);
  cublasSgemm(blas, N, N, 200, 200, 200, &one, a, 200, a, 200, &zero, c, 200);
  expect(c, {200, 200});
}

static void exit_while_busy() {
  float *a = ones(512 * 512), *c = unset(512 * 512);
  for (int i = 0; i < 50; ++i) cublasSgemm(blas, N, N, 512, 512, 512, &one, a, 512, a, 512, &zero, c, 512);
  exit(0);
}

int main(int argc, char** argv) {
  const struct {
    const char* name;
    void (*run)();
  } scenarios[] = {{"strided-vector", strided_vector},
                   {"negative-increment", negative_increment},
                   {"transposed-gemv", transposed_gemv},
                   {"band-rows", band_rows},
                   {"packed-without-diagonal", packed_without_diagonal},
                   {"beta-reads-unset", beta_reads_unset},
                   {"other-triangle", other_triangle},
                   {"host-result-in-device-mode", host_result_in_device_mode},
                   {"narrow-index", narrow_index},
                   {"wrong-precision", float_data_double_routine},
                   {"floats-called-halves", floats_called_halves},
                   {"unsupported-types", unsupported_types},
                   {"transpose-in-place", transpose_in_place},
                   {"rows-of-one-matrix", rows_of_one_matrix},
                   {"batch-stride-in-bytes", batch_stride_in_bytes},
                   {"batch-outputs-overlap", batch_outputs_overlap},
                   {"short-batch-member", short_batch_member},
                   {"pivots-for-one-matrix", pivots_for_one_matrix},
                   {"device-info-for-getrs", device_info_for_getrs},
                   {"letter-for-operation", letter_for_operation},
                   {"zero-for-beta", zero_for_beta},
                   {"matrix-download-pitch", matrix_download_pitch},
                   {"destroyed-handle", destroyed_handle},
                   {"null-handle", null_handle},
                   {"lt-short-bias", [] { lt_product(fixed ? 8 : 4, 4); }},
                   {"lt-shapes", [] { lt_product(8, fixed ? 4 : 8); }},
                   {"attribute-by-value", [] { lt_attribute(true); }},
 {"attribute-size", [] { lt_attribute(false); }},
{"unread-operands", unread_operands},
                   {"blocks-of-one-matrix", blocks_of_one_matrix},
                   {"captured", captured},
                   {"xt", xt_on_host_arrays},
{"own-blas", own_blas}};
  fixed = argc > 2;
  for (const auto& scenario : scenarios) {
    if (strcmp(argv[1], scenario.name) != 0 && strcmp(argv[1], "all") != 0) continue;
    cublasCreate(&blas);
    scenario.run();
    cublasDestroy(blas);
    printf("ran %s\n", scenario.name);
  }
  if (strcmp(argv[1], "exit-while-busy") == 0 && cublasCreate(&blas) == CUBLAS_STATUS_SUCCESS) exit_while_busy();
  for (void* block : blocks) cudaFree(block);
}
