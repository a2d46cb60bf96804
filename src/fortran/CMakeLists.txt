# Two self-contained archives that differ in one file. Programs link one of them, with NVIDIA's cuBLAS.
set(generated ${CUVET_BLAS_GENERATED}/fortran_binding.cpp)
set_source_files_properties(${generated} PROPERTIES GENERATED ON COMPILE_OPTIONS -O0)
add_library(cuvet_fortran_objects OBJECT binding.cpp ${generated})
cuvet_flags(cuvet_fortran_objects cuda_headers)
set_target_properties(cuvet_fortran_objects PROPERTIES UNITY_BUILD OFF)
add_dependencies(cuvet_fortran_objects cuvet_blas_generated)

function(cuvet_fortran_library target name source)
  add_library(${target} STATIC ${source})
  cuvet_flags(${target} cuvet_fortran_objects cuvet_blas_objects)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} ARCHIVE_OUTPUT_DIRECTORY
                                             ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
endfunction()

cuvet_fortran_library(cuvet_fortran cuvet-fortran direct.cpp)
cuvet_fortran_library(cuvet_fortran_thunking cuvet-fortran-thunking thunking.cpp)

# Programs link them with their own C++ runtime, and before GCC 11 that lacks the first of these two functions.
if(CUVET_TOOLCHAIN)
  foreach(target cuvet_fortran cuvet_fortran_thunking cuvet_fortran_objects cuvet_blas_objects)
    target_compile_definitions(${target} PRIVATE __throw_bad_array_new_length=__throw_bad_alloc)
  endforeach()
endif()

# The cuvet_blas module is built on the first form. Only the compiler that made a .mod file can read it.
find_program(CUVET_GFORTRAN gfortran)
if(CUVET_GFORTRAN)
  set(modules ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/fortran)
  add_custom_command(
    OUTPUT cuvet_blas.o
    COMMAND ${CMAKE_COMMAND} -E make_directory ${modules}
    COMMAND ${CUVET_GFORTRAN} -O1 -fPIC -Wall -J${modules} -c ${CMAKE_CURRENT_SOURCE_DIR}/cuvet_blas.F90
    DEPENDS cuvet_blas.F90 typed_blas.inc)
  target_sources(cuvet_fortran PRIVATE cuvet_blas.o)
endif()
