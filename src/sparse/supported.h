// What cuSPARSE's routines take, and which of them wait, as cuSPARSE 12.6 shows it on a GPU.
#pragma once

#include "sparse/request.h"

namespace cuvet::sparse {

// Of alpha and beta.
cudaDataType scalar_type(const Request& request);

// These are for the generic API.
const Argument& sparse_operand(const Request& request);
bool supports_types(const Request& request);
bool supports_format(const Request& request);
bool has_algorithm(const Request& request);

// Whether the host waits for the call's work, and so for the earlier work in its stream.
bool waits_for_stream(const Request& request);

// For a handle or a descriptor that is null or not live.
cusparseStatus_t status_without(Kind kind, bool is_legacy_call);

}  // namespace cuvet::sparse
