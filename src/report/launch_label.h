// The name that a library such as Kokkos has given to the kernels that the calling thread launches now.
#pragma once

namespace cuvet::report {

// Null if there is none. The text is never freed.
inline constinit thread_local const char* launch_label = nullptr;

}  // namespace cuvet::report
