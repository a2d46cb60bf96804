cmake_minimum_required(VERSION 3.25)
include(cmake/toolchain.cmake)
project(cuvet VERSION 0.1.0 DESCRIPTION "Memory checker and CPU device for CUDA programs" LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE -O2)
option(CUVET_WERROR "Treat compiler warnings as errors" OFF)
option(CUVET_TESTS "Offer the tests' targets" ON)

include(cmake/platform.cmake)
include(cmake/dependencies.cmake)
include(cmake/sanitizers.cmake)
include(cmake/targets.cmake)

# Lowest first: a folder includes only from those before it.
foreach(part arch base api report host ptx analysis instrument check blas solver fft sparse gpu cpu intercept python cli fortran)
  add_subdirectory(src/${part})
endforeach()

if(CUVET_TESTS)
  set_directory_properties(PROPERTIES LINK_OPTIONS "${sanitizer_flags}")
  enable_testing()
  add_subdirectory(tests)
endif()

include(cmake/packaging.cmake)
