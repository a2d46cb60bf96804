# The checks that run on the GPU are compiled to PTX here, and linked into each rewritten kernel at run time.
# cuvet_device_code(NAME SOURCE [HEADER...]) makes NAME.ptx, which rewrite/device_code.cpp embeds.
macro(cuvet_device_code name source)
  add_custom_command(
    OUTPUT ${name}.ptx
    COMMAND ${CUVET_NVCC} -std=c++20 -arch=compute_75 --expt-relaxed-constexpr -rdc=true -ptx -I${PROJECT_SOURCE_DIR}/src -o ${name}.ptx
            ${CMAKE_CURRENT_SOURCE_DIR}/${source}
    DEPENDS ${source} ${device_headers} ${ARGN}
    VERBATIM)
  list(APPEND device_code ${CMAKE_CURRENT_BINARY_DIR}/${name}.ptx)
endmacro()
set(device_headers rewrite/abi.h rewrite/device_side.cuh ../device/violation_kind.h ../device/hazard_kind.h ../device/claim.h
                   ../device/null_page.h ../device/permission.h)
cuvet_device_code(device_checks rewrite/device_checks.cu)
cuvet_device_code(hazards rewrite/hazards.cu)
cuvet_device_code(masks rewrite/races/masks.cu)
cuvet_device_code(races rewrite/races/checks.cu rewrite/races/abi.h)
cuvet_device_code(follow_unwritten rewrite/unwritten/follow.cu rewrite/unwritten/abi.h)
cuvet_device_code(scan_shadow rewrite/unwritten/scan.cu rewrite/unwritten/abi.h)
# The patches for machine code cannot be compiled at run time, so there is a cubin for each GPU that nvcc knows.
execute_process(COMMAND ${CUVET_NVCC} --list-gpu-code OUTPUT_VARIABLE gpus OUTPUT_STRIP_TRAILING_WHITESPACE)
string(REPLACE "\n" "," gpus "${gpus}")
add_custom_command(
  OUTPUT patches.fatbin
  COMMAND ${CUVET_NVCC} -std=c++20 --expt-relaxed-constexpr --compile-as-tools-patch -fatbin -arch=compute_75 -code=${gpus}
          -I${PROJECT_SOURCE_DIR}/src -o patches.fatbin ${CMAKE_CURRENT_SOURCE_DIR}/launch/patch/patches.cu
  DEPENDS launch/patch/patches.cu launch/patch/abi.h ${device_headers}
  VERBATIM)
add_library(cuvet_gpu STATIC ${device_code} ${CMAKE_CURRENT_BINARY_DIR}/patches.fatbin)
cuvet_sources(cuvet_gpu cuvet_check cuvet_instrument cuda_headers)
set_source_files_properties(
  launch/patch/sanitizer.cpp
  PROPERTIES OBJECT_DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/patches.fatbin
             COMPILE_DEFINITIONS CUVET_PATCHES="${CMAKE_CURRENT_BINARY_DIR}/patches.fatbin")
set_source_files_properties(
  rewrite/device_code.cpp
  PROPERTIES OBJECT_DEPENDS "${device_code}"
             COMPILE_DEFINITIONS CUVET_DEVICE_CODE="${CMAKE_CURRENT_BINARY_DIR}")

# The rewriter alone, so that its fuzz target does not compile the whole checker.
if(CUVET_SANITIZE STREQUAL "fuzz")
  file(GLOB_RECURSE rewriter CONFIGURE_DEPENDS rewrite/*.cpp)
  add_library(cuvet_rewriter STATIC ${rewriter} ../check/explain/kernel_wording.cpp ${device_code})
  cuvet_flags(cuvet_rewriter cuvet_instrument cuvet_host cuvet_report cuda_headers fmt::fmt)
endif()
