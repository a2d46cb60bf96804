# An ordinary cuBLAS program, except that it takes the list of routines from cuvet's table.
find_library(CUVET_CUBLAS cublas HINTS ${CUVET_CUDA_ROOT}/lib64 ${CUVET_CUDA_ROOT}/lib REQUIRED)
cmake_path(GET CUVET_CUBLAS PARENT_PATH toolkit_libraries)
add_executable(cublas_exerciser EXCLUDE_FROM_ALL)
cuvet_sources(cublas_exerciser cuvet_blas cublas cublasLt cudart ${CMAKE_DL_LIBS})
target_link_directories(cublas_exerciser PRIVATE ${toolkit_libraries})
target_compile_options(cublas_exerciser PRIVATE -O0)
set_target_properties(cublas_exerciser PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(unit_tests cublas_exerciser)
