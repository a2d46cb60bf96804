// What cuSPARSE tells about itself: its version, the names of its statuses, and a log that stays empty here.
#include <cstdio>

#include "api/library.h"
#include "sparse/request.h"

namespace {

constexpr const char* kUnknownSparseStatus = "unrecognized error code";

}  // namespace

CUVET_SPARSE_EXPORT cusparseStatus_t cusparseGetVersion(cusparseHandle_t handle, int* version) {
  if (!handle || !version) return CUSPARSE_STATUS_INVALID_VALUE;
  *version = CUSPARSE_VERSION;
  return CUSPARSE_STATUS_SUCCESS;
}

CUVET_SPARSE_EXPORT cusparseStatus_t cusparseGetProperty(libraryPropertyType type, int* value) {
  if (!value || static_cast<unsigned>(type) > PATCH_LEVEL) return CUSPARSE_STATUS_INVALID_VALUE;
  *value = type == MAJOR_VERSION ? CUSPARSE_VER_MAJOR : type == MINOR_VERSION ? CUSPARSE_VER_MINOR : CUSPARSE_VER_PATCH;
  return CUSPARSE_STATUS_SUCCESS;
}

CUVET_SPARSE_EXPORT const char* cusparseGetErrorName(cusparseStatus_t status) {
  if (status == CUSPARSE_STATUS_SUCCESS) return "CUSPARSE_STATUS_SUCCESS";
  const char* name = cuvet::api::status_name(cuvet::api::Api::kCusparse, status);
  return name ? name : kUnknownSparseStatus;
}

CUVET_SPARSE_EXPORT const char* cusparseGetErrorString(cusparseStatus_t status) {
  if (status == CUSPARSE_STATUS_SUCCESS) return "success";
  const char* meaning = cuvet::api::status_meaning(cuvet::api::Api::kCusparse, status);
  return *meaning ? meaning : kUnknownSparseStatus;
}

CUVET_SPARSE_EXPORT cusparseStatus_t cusparseLoggerSetCallback(cusparseLoggerCallback_t) {
  return CUSPARSE_STATUS_SUCCESS;
}
CUVET_SPARSE_EXPORT cusparseStatus_t cusparseLoggerSetFile(FILE*) { return CUSPARSE_STATUS_SUCCESS; }
CUVET_SPARSE_EXPORT cusparseStatus_t cusparseLoggerOpenFile(const char*) { return CUSPARSE_STATUS_SUCCESS; }
CUVET_SPARSE_EXPORT cusparseStatus_t cusparseLoggerSetLevel(int) { return CUSPARSE_STATUS_SUCCESS; }
CUVET_SPARSE_EXPORT cusparseStatus_t cusparseLoggerSetMask(int) { return CUSPARSE_STATUS_SUCCESS; }
CUVET_SPARSE_EXPORT cusparseStatus_t cusparseLoggerForceDisable() { return CUSPARSE_STATUS_SUCCESS; }
