add_library(cuvet_sparse STATIC ${CMAKE_CURRENT_SOURCE_DIR}/flaws.cpp ${CMAKE_CURRENT_SOURCE_DIR}/objects.cpp
                                ${CMAKE_CURRENT_SOURCE_DIR}/supported.cpp)
cuvet_flags(cuvet_sparse cuvet_api cuvet_blas cuda_headers absl::function_ref fmt::fmt)
target_compile_definitions(cuvet_sparse PUBLIC DISABLE_CUSPARSE_DEPRECATED)

# Compiled once, and exported by both libcuvet.so and libcuvet-sparse.so. They only pack arguments.
add_library(cuvet_sparse_entry_points OBJECT ${CMAKE_CURRENT_SOURCE_DIR}/object_entries.cpp
                                             ${CMAKE_CURRENT_SOURCE_DIR}/routine_entries.cpp)
cuvet_flags(cuvet_sparse_entry_points cuvet_sparse)
target_compile_options(cuvet_sparse_entry_points PRIVATE -O0)
