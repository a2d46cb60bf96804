# libcuvet.so: this folder and the entry points in its subfolders, with a generated stub for every other function.
add_custom_command(
  OUTPUT stubs.c
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/generate_stubs.py --compiler ${CMAKE_C_COMPILER} --include
          ${CUVET_CUDA_INCLUDE} --output stubs.c
  DEPENDS generate_stubs.py ${CUVET_API_TABLES}
  VERBATIM)
add_library(cuvet-preload SHARED ${CMAKE_CURRENT_BINARY_DIR}/stubs.c)
cuvet_sources(cuvet-preload cuvet_api cuvet_blas cuvet_blas_entry_points cuvet_fft cuvet_solver
              cuvet_solver_entry_points cuvet_sparse cuvet_sparse_entry_points cuvet_gpu cuvet_check cuvet_instrument
              cuvet_ptx cuvet_host cuvet_report cuda_headers fmt::fmt ${CMAKE_DL_LIBS})
target_include_directories(cuvet-preload PRIVATE ${PROJECT_SOURCE_DIR}/include)
set_target_properties(cuvet-preload PROPERTIES OUTPUT_NAME cuvet LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(cuvet-preload PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                    LINKER:-z,defs LINKER:--as-needed LINKER:-z,nodelete)
# Lazy binding saves every vector register on the caller's stack, which in a child of clone may have one page.
target_link_options(cuvet-preload PRIVATE LINKER:-z,now)
# These define functions of libc, which must not be inlined into their callers here: a sanitizer may replace them.
set(libc_hooks libc/allocator_hooks.cpp libc/exit_handlers.cpp libc/io_hooks.cpp libc/signals.cpp loader/dl_hooks.cpp)
set_source_files_properties(${libc_hooks} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(CUVET_SANITIZE STREQUAL "thread")
  # ThreadSanitizer calls them itself, before it is ready.
  set_source_files_properties(${libc_hooks} PROPERTIES COMPILE_OPTIONS -fno-sanitize=thread)
  set_source_files_properties(libc/system_hooks.cpp PROPERTIES HEADER_FILE_ONLY ON)
endif()

# On the CPU device these stand in for NVIDIA's libraries: each has only the SONAME and the version node that programs
# ask for, and leads to libcuvet.so.
file(CONFIGURE OUTPUT shim.c CONTENT "typedef int cuvet_shim;\n")
foreach(soname ${CUVET_CHECKED_SONAMES})
  set(shim cuvet-shim-${soname})
  file(CONFIGURE OUTPUT ${soname}.map CONTENT "${soname} { local: *; };\n")
  add_library(${shim} MODULE ${CMAKE_CURRENT_BINARY_DIR}/shim.c)
  set_target_properties(${shim} PROPERTIES OUTPUT_NAME ${soname} PREFIX "" SUFFIX "" LIBRARY_OUTPUT_DIRECTORY
                                           ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/shims)
  target_link_options(${shim} PRIVATE -nostdlib LINKER:-soname,${soname} LINKER:--no-as-needed
                      LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/${soname}.map $<TARGET_FILE:cuvet-preload>)
  add_dependencies(${shim} cuvet-preload)
  if(CUVET_TOOLCHAIN)
    # auditwheel must be able to follow that.
    set_target_properties(${shim} PROPERTIES BUILD_RPATH $ORIGIN/..)
  endif()
  list(APPEND shims ${shim})
endforeach()
add_custom_target(cuvet-shims DEPENDS ${shims})
