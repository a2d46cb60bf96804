add_custom_command(
  OUTPUT routine_table.cpp entry_points.cpp symbols.txt
  COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/generate.py ${CMAKE_CXX_COMPILER} ${CUVET_CUDA_INCLUDE} .
  DEPENDS generate.py ${CUVET_CUDA_INCLUDE}/cusolverDn.h)
add_custom_target(cuvet_solver_generated DEPENDS routine_table.cpp)

add_library(cuvet_solver STATIC routine_table.cpp)
cuvet_sources(cuvet_solver cuvet_blas cuda_headers)

# Compiled once, and exported by both libcuvet.so and libcuvet-blas.so.
add_library(cuvet_solver_entry_points OBJECT entry_points.cpp)
cuvet_flags(cuvet_solver_entry_points cuda_headers)

add_dependencies(cuvet_solver cuvet_solver_generated)
add_dependencies(cuvet_solver_entry_points cuvet_solver_generated)
set_source_files_properties(routine_table.cpp entry_points.cpp PROPERTIES COMPILE_OPTIONS -O0
                                                                          SKIP_UNITY_BUILD_INCLUSION ON)
