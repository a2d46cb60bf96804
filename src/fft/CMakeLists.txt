add_library(cuvet_fft STATIC)
cuvet_sources(cuvet_fft cuvet_blas cuda_headers)
