// The names and descriptions of status codes. A code without a description here is described by the words of its name.
#include <cuda.h>

#include <cctype>
#include <map>
#include <span>
#include <string>

#include "cpu/runtime/entry.h"

namespace {

struct StatusText {
  int code;
  const char* text;
};

constexpr StatusText kRuntimeNames[] = {
#include "runtime_status_codes.inc"
};

constexpr StatusText kDriverNames[] = {
#include "driver_status_codes.inc"
};

// Programs and their tests match on these, so they are the usual phrases. Both APIs number their codes alike.
constexpr StatusText kDescriptions[] = {
    {cudaSuccess, "no error"},
    {cudaErrorInvalidValue, "invalid argument"},
    {cudaErrorMemoryAllocation, "out of memory"},
    {cudaErrorInvalidConfiguration, "invalid configuration argument"},
    {cudaErrorInvalidPitchValue, "invalid pitch argument"},
    {cudaErrorInvalidSymbol, "invalid device symbol"},
    {cudaErrorInvalidMemcpyDirection, "invalid copy direction for memcpy"},
    {cudaErrorInvalidDevice, "invalid device ordinal"},
    {cudaErrorDeviceUninitialized, "invalid device context"},
    {cudaErrorSymbolNotFound, "named symbol not found"},
    {cudaErrorNotReady, "device not ready"},
    {cudaErrorIllegalAddress, "an illegal memory access was encountered"},
    {cudaErrorLaunchOutOfResources, "too many resources requested for launch"},
    {cudaErrorAssert, "device-side assert triggered"},
    {cudaErrorLaunchFailure, "unspecified launch failure"},
    {cudaErrorCooperativeLaunchTooLarge, "too many blocks in cooperative launch"},
    {cudaErrorNotPermitted, "operation not permitted"},
    {cudaErrorNotSupported, "operation not supported"},
    {cudaErrorUnknown, "unknown error"},
};

constexpr const char* kUnknownCode = "unrecognized error code";

const char* text_for(std::span<const StatusText> table, int code) {
  for (const StatusText& entry : table) {
    if (entry.code == code) return entry.text;
  }
  return nullptr;
}

// "cudaErrorInvalidResourceHandle" gives "invalid resource handle".
std::string words_of(std::string_view name) {
  std::string words;
  bool after_lower_case = false;
  for (const char letter : name.substr(std::string_view("cudaError").size())) {
    if (std::isupper(letter) && after_lower_case) words += ' ';
    after_lower_case = std::islower(letter) != 0;
    words += static_cast<char>(std::tolower(letter));
  }
  return words;
}

const char* describe_status(int code) {
  static const auto& all = *[] {
    auto* made = new std::map<int, std::string>;
    for (const auto& [known, text] : kDescriptions) made->emplace(known, text);
    for (const auto& [named, name] : kRuntimeNames) made->emplace(named, words_of(name));
    return made;
  }();
  const auto found = all.find(code);
  return found == all.end() ? nullptr : found->second.c_str();
}

}  // namespace

extern "C" {

const char* cudaGetErrorName(cudaError_t status) {
  const char* name = text_for(kRuntimeNames, status);
  return name ? name : kUnknownCode;
}

const char* cudaGetErrorString(cudaError_t status) {
  const char* description = describe_status(status);
  return description ? description : kUnknownCode;
}

CUresult cuGetErrorName(CUresult status, const char** name) {
  if (name) *name = text_for(kDriverNames, status);
  return name && *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult status, const char** description) {
  const CUresult known = cuGetErrorName(status, description);
  if (known == CUDA_SUCCESS && describe_status(status)) *description = describe_status(status);
  return known;
}
}
