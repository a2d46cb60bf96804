# Part of libcuvet-blas.so, so that a process has one OpenBLAS and one set of its threads.
add_library(cuvet_lapack OBJECT)
cuvet_sources(cuvet_lapack cuvet_solver cuvet_report)
target_link_libraries(cuvet_lapack PRIVATE fmt::fmt)
target_link_libraries(cuvet-blas PRIVATE cuvet_lapack cuvet_solver_entry_points)
