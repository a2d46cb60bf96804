// What cublasLtMatmul and cublasLtMatrixTransform read and write, worked out from their descriptors.
#include "blas/lt.h"

#include <cstddef>

#include "blas/shapes.h"

namespace cuvet::blas {
namespace {

using enum Slot;

constexpr Routine kMatmulRoutine{"cublasLtMatmul", "cublasLtMatmul", Family::kLtMatmul};
constexpr Routine kTransformRoutine{"cublasLtMatrixTransform", "cublasLtMatrixTransform", Family::kLtTransform};

Array& bind_array(Arguments& call, Slot slot, const char* name, const void* pointer, int type) {
  Array& array = call[slot];
  array.name = name;
  array.pointer = const_cast<void*>(pointer);
  array.type = static_cast<cudaDataType>(type);
  return array;
}

// Describes a matrix that must be `rows` by `columns` after `operation`.
Array& bind_matrix(Arguments& call, Slot slot, const LtMatrix& matrix, How how, int operation, Word rows,
                   Word columns) {
  constexpr const char* kNames[] = {"A", "B", "C", "D"};
  constexpr const char* kLdNames[] = {"Adesc.ld", "Bdesc.ld", "Cdesc.ld", "Ddesc.ld"};
  const Layout& layout = matrix.layout;
  Array& array = bind_array(call, slot, kNames[static_cast<int>(slot)], matrix.pointer, layout.type);
  array.ld_name = kLdNames[static_cast<int>(slot)];
  array.ld = layout.ld;
  array.stride = layout.stride;
  array.table = layout.batch_mode != 0;
  array.row_major = layout.order == CUBLASLT_ORDER_ROW;
  if (operation != CUBLAS_OP_N) std::swap(rows, columns);
  if (layout.rows != rows || layout.columns != columns)
    call.reject({Flaw::Kind::kShape, array.name, rows, columns, slot});
  if (layout.batch != call.batch) call.reject({Flaw::Kind::kOther, "its matrix layouts have different batch counts"});
  return Shapes(call).matrix(slot, how, layout.rows, layout.columns);
}

void bind_scalars(Arguments& call, int pointer_mode, int type, const void* alpha, const void* beta) {
  Shapes shapes(call);
  if (pointer_mode < 0 || pointer_mode > CUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_HOST)
    call.reject({Flaw::Kind::kOther, "its descriptor has no valid pointer mode"});
  for (const int operation : {call.transa, call.transb})
    if (operation < CUBLAS_OP_N || operation > CUBLAS_OP_C)
      call.reject({Flaw::Kind::kOther, "its descriptor has no valid transposition"});
  bind_array(call, kAlpha, "alpha", alpha, type);
  shapes.scalar(kAlpha, kRead, pointer_mode >= CUBLASLT_POINTER_MODE_DEVICE_VECTOR ? call.m : 1).place =
      pointer_mode == CUBLASLT_POINTER_MODE_HOST ? Place::kHost : Place::kDevice;
  if (pointer_mode == CUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_ZERO) return apply_zero(call, kBeta);
  const bool on_device =
      pointer_mode == CUBLASLT_POINTER_MODE_DEVICE || pointer_mode == CUBLASLT_POINTER_MODE_DEVICE_VECTOR;
  bind_array(call, kBeta, "beta", beta, type);
  shapes.scalar(kBeta, kRead, pointer_mode == CUBLASLT_POINTER_MODE_DEVICE_VECTOR ? call.m : 1).place =
      on_device ? Place::kDevice : Place::kHost;
}

int default_bias_type(const Arguments& call) {
  const cudaDataType output = call[kD].type;
  if (output == CUDA_R_8I) return CUDA_R_32F;
  if (call[kA].type != CUDA_R_8F_E4M3 && call[kA].type != CUDA_R_8F_E5M2) return output;
  return size_of(output) == 2 ? output : CUDA_R_16BF;
}

void bind_bias(Arguments& call, const MatmulOptions& options) {
  const bool added = options.epilogue & CUBLASLT_EPILOGUE_BIAS;
  if (!takes_bias(options.epilogue)) {
    if (options.bias) call.reject({Flaw::Kind::kOther, "a bias pointer is set, but the epilogue takes no bias"});
    return;
  }
  const int type = options.bias_type >= 0 ? options.bias_type : default_bias_type(call);
  bind_array(call, kX, "bias", options.bias, type).stride = options.bias_stride;
  Shapes(call).any_vector(kX, added ? kRead : kWritten, options.epilogue == CUBLASLT_EPILOGUE_BGRADB ? call.n : call.m);
  if (!options.bias) call.reject({Flaw::Kind::kNull, "CUBLASLT_MATMUL_DESC_BIAS_POINTER"});
}

// GELU keeps its input there; ReLU keeps a bit for each element, and counts the buffer's pitches in bits.
void bind_aux(Arguments& call, const MatmulOptions& options) {
  if (!(options.epilogue & kEpilogueAux)) return;
  const bool mask = options.epilogue & (CUBLASLT_EPILOGUE_RELU | kEpilogueReluGradient);
  const Word per_element = mask ? 8 : 1;
  const int number_type = options.aux_type >= 0 ? options.aux_type : call[kD].type;
  Array& aux = bind_array(call, kY, "aux", options.aux, mask ? CUDA_R_8U : number_type);
  aux.ld_name = "CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD";
  aux.ld = options.aux_ld / per_element;
  aux.stride = options.aux_stride / per_element;
  aux.indices = mask;
  if (!options.aux) call.reject({Flaw::Kind::kNull, "CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER"});
  if (options.aux_ld < call.m) call.reject({Flaw::Kind::kTooSmall, aux.ld_name, options.aux_ld, call.m});
  const bool backward = options.epilogue & (kEpilogueReluGradient | kEpilogueGeluGradient);
  Shapes(call).matrix(kY, backward ? kRead : kWritten, (call.m + per_element - 1) / per_element, call.n);
}

void check_options(Arguments& call, const MatmulOptions& options) {
  const cudaDataType compute = scale_type(options.compute_type, call[kD].type), scale = call[kAlpha].type;
  if (scale != compute && (compute != CUDA_R_32I || scale != CUDA_R_32F))
    call.reject({Flaw::Kind::kOther, "the scale type of its descriptor is not that of the compute type"});
  const bool fancy = options.epilogue != CUBLASLT_EPILOGUE_DEFAULT;
  if (fancy && (call[kD].row_major || is_complex(call[kD].type)))
    call.reject({.kind = Flaw::Kind::kOther,
                 .parameter = "an epilogue needs a real, column-major D",
                 .status = CUBLAS_STATUS_NOT_SUPPORTED});
}

Arguments start_call(const Routine& routine, int transa, int transb, const Layout& output) {
  return {.routine = &routine,
          .transa = transa,
          .transb = transb,
          .m = output.rows,
          .n = output.columns,
          .batch = output.batch};
}

void finish_call(Arguments& call) {
  if (!types_are_supported(call)) call.reject({.kind = Flaw::Kind::kTypes, .status = CUBLAS_STATUS_NOT_SUPPORTED});
  if (call.m == 0 || call.n == 0 || call.batch == 0) touch_nothing(call);
  for (const Slot slot : {kAlpha, kBeta})
    if (call[slot].used() && !call[slot].pointer) call.reject({Flaw::Kind::kNull, call[slot].name});
}

}  // namespace

#define CUVET_FIELD(Struct, field) offsetof(Struct, field), sizeof(Struct::field)

std::span<const Attribute> Layout::attributes() {
  constexpr int kBatchMode = 8;  // named only from CUDA 12.9
  static constexpr Attribute kAttributes[] = {
      {CUBLASLT_MATRIX_LAYOUT_TYPE, CUVET_FIELD(Layout, type)},
      {CUBLASLT_MATRIX_LAYOUT_ORDER, CUVET_FIELD(Layout, order)},
      {CUBLASLT_MATRIX_LAYOUT_ROWS, CUVET_FIELD(Layout, rows)},
      {CUBLASLT_MATRIX_LAYOUT_COLS, CUVET_FIELD(Layout, columns)},
      {CUBLASLT_MATRIX_LAYOUT_LD, CUVET_FIELD(Layout, ld)},
      {CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, CUVET_FIELD(Layout, batch)},
      {CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, CUVET_FIELD(Layout, stride)},
      {CUBLASLT_MATRIX_LAYOUT_PLANE_OFFSET, CUVET_FIELD(Layout, plane_offset)},
      {kBatchMode, CUVET_FIELD(Layout, batch_mode)},
  };
  return kAttributes;
}

std::span<const Attribute> MatmulOptions::attributes() {
  static constexpr Attribute kAttributes[] = {
      {CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, CUVET_FIELD(MatmulOptions, compute_type)},
      {CUBLASLT_MATMUL_DESC_SCALE_TYPE, CUVET_FIELD(MatmulOptions, scale_type)},
      {CUBLASLT_MATMUL_DESC_POINTER_MODE, CUVET_FIELD(MatmulOptions, pointer_mode)},
      {CUBLASLT_MATMUL_DESC_TRANSA, CUVET_FIELD(MatmulOptions, transa)},
      {CUBLASLT_MATMUL_DESC_TRANSB, CUVET_FIELD(MatmulOptions, transb)},
      {CUBLASLT_MATMUL_DESC_TRANSC, CUVET_FIELD(MatmulOptions, transc)},
      {CUBLASLT_MATMUL_DESC_FILL_MODE, CUVET_FIELD(MatmulOptions, fill_mode)},
      {CUBLASLT_MATMUL_DESC_EPILOGUE, CUVET_FIELD(MatmulOptions, epilogue)},
      {CUBLASLT_MATMUL_DESC_BIAS_POINTER, CUVET_FIELD(MatmulOptions, bias)},
      {CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE, CUVET_FIELD(MatmulOptions, bias_stride)},
      {CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, CUVET_FIELD(MatmulOptions, bias_type)},
      {CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, CUVET_FIELD(MatmulOptions, aux)},
      {CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, CUVET_FIELD(MatmulOptions, aux_ld)},
      {CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE, CUVET_FIELD(MatmulOptions, aux_stride)},
      {CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_DATA_TYPE, CUVET_FIELD(MatmulOptions, aux_type)},
      {CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_SCALE_POINTER, CUVET_FIELD(MatmulOptions, aux_scale)},
      {CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_AMAX_POINTER, CUVET_FIELD(MatmulOptions, aux_amax)},
      {CUBLASLT_MATMUL_DESC_ALPHA_VECTOR_BATCH_STRIDE, CUVET_FIELD(MatmulOptions, alpha_stride)},
      {CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET, CUVET_FIELD(MatmulOptions, sm_count)},
      {CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, CUVET_FIELD(MatmulOptions, a_scale)},
      {CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, CUVET_FIELD(MatmulOptions, b_scale)},
      {CUBLASLT_MATMUL_DESC_C_SCALE_POINTER, CUVET_FIELD(MatmulOptions, c_scale)},
      {CUBLASLT_MATMUL_DESC_D_SCALE_POINTER, CUVET_FIELD(MatmulOptions, d_scale)},
      {CUBLASLT_MATMUL_DESC_AMAX_D_POINTER, CUVET_FIELD(MatmulOptions, d_amax)},
      {CUBLASLT_MATMUL_DESC_FAST_ACCUM, CUVET_FIELD(MatmulOptions, fast_accumulation)},
  };
  return kAttributes;
}

std::span<const Attribute> TransformOptions::attributes() {
  static constexpr Attribute kAttributes[] = {
      {CUBLASLT_MATRIX_TRANSFORM_DESC_SCALE_TYPE, CUVET_FIELD(TransformOptions, scale_type)},
      {CUBLASLT_MATRIX_TRANSFORM_DESC_POINTER_MODE, CUVET_FIELD(TransformOptions, pointer_mode)},
      {CUBLASLT_MATRIX_TRANSFORM_DESC_TRANSA, CUVET_FIELD(TransformOptions, transa)},
      {CUBLASLT_MATRIX_TRANSFORM_DESC_TRANSB, CUVET_FIELD(TransformOptions, transb)},
  };
  return kAttributes;
}

#undef CUVET_FIELD

bool Layout::is_exotic() const {
  return order > CUBLASLT_ORDER_ROW || plane_offset != 0 || size_of(static_cast<cudaDataType>(type)) == 0;
}

Arguments describe_matmul(const MatmulOptions& options, const void* alpha, const LtMatrix& a, const LtMatrix& b,
                          const void* beta, const LtMatrix& c, const LtMatrix& d) {
  Arguments call = start_call(kMatmulRoutine, options.transa, options.transb, d.layout);
  call.k = options.transa == CUBLAS_OP_N ? a.layout.columns : a.layout.rows;
  call.compute_type = options.compute_type;
  call.epilogue = options.epilogue;
  const bool sums_an_input = options.epilogue & (CUBLASLT_EPILOGUE_BGRADA | CUBLASLT_EPILOGUE_BGRADB);
  const How input = sums_an_input ? kRead : kReadTimesAlpha;
  bind_matrix(call, kA, a, input, call.transa, call.m, call.k);
  bind_matrix(call, kB, b, input, call.transb, call.k, call.n);
  bind_matrix(call, kC, c, kReadTimesBeta, CUBLAS_OP_N, call.m, call.n);
  bind_matrix(call, kD, d, kWritten, CUBLAS_OP_N, call.m, call.n).in_place_with = "C";
  bind_scalars(call, options.pointer_mode, options.scale_type, alpha, beta);
  call[kAlpha].stride = options.alpha_stride;
  bind_bias(call, options);
  bind_aux(call, options);
  finish_call(call);
  check_options(call, options);
  return call;
}

Arguments describe_transform(const TransformOptions& options, const void* alpha, const LtMatrix& a, const void* beta,
                             const LtMatrix& b, const LtMatrix& c) {
  Arguments call = start_call(kTransformRoutine, options.transa, options.transb, c.layout);
  if (a.pointer) bind_matrix(call, kA, a, kReadTimesAlpha, call.transa, call.m, call.n);
  if (b.pointer) bind_matrix(call, kB, b, kReadTimesBeta, call.transb, call.m, call.n);
  bind_matrix(call, kC, c, kWritten, CUBLAS_OP_N, call.m, call.n).in_place_with = "*";
  bind_scalars(call, options.pointer_mode, options.scale_type, alpha, beta);
  if (!a.pointer) call[kAlpha].use = Use::kNone;
  if (!b.pointer) call[kBeta].use = Use::kNone;
  finish_call(call);
  return call;
}

}  // namespace cuvet::blas
