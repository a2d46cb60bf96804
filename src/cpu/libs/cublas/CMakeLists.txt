# OpenBLAS is linked statically and hidden, so that neither it nor a BLAS of the program's own can stand in for the other.
add_library(cuvet-blas SHARED)
cuvet_sources(cuvet-blas cuvet_blas cuvet_blas_entry_points cuvet_report cuvet-cpu
              ${CUVET_OPENBLAS_ARCHIVE} Threads::Threads)
target_compile_options(cuvet-blas PRIVATE -fcx-limited-range)
target_link_options(cuvet-blas PRIVATE LINKER:--exclude-libs,ALL LINKER:-Bsymbolic LINKER:--no-undefined
                    LINKER:-z,noexecstack)
