# Eigen does the arithmetic, and LAPACK's few tridiagonal routines come from the static OpenBLAS, hidden.
add_library(cuvet-sparse SHARED)
cuvet_sources(cuvet-sparse cuvet_sparse cuvet_sparse_entry_points cuvet_report cuvet-cpu Eigen3::Eigen
              absl::flat_hash_map ${CUVET_OPENBLAS_ARCHIVE} Threads::Threads)
target_compile_definitions(cuvet-sparse PRIVATE EIGEN_MPL2_ONLY EIGEN_NO_DEBUG EIGEN_NO_IO EIGEN_DONT_PARALLELIZE
                                                EIGEN_STACK_ALLOCATION_LIMIT=0)
target_compile_options(cuvet-sparse PRIVATE -fcx-limited-range)
target_link_options(cuvet-sparse PRIVATE LINKER:--exclude-libs,ALL LINKER:-Bsymbolic LINKER:--no-undefined
                    LINKER:-z,noexecstack)
