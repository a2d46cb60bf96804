add_library(cuvet_exec STATIC)
cuvet_sources(cuvet_exec cuvet_instrument cuvet_report fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
# Kernels call this code for every access that is not inline, so it is optimised in every build type.
target_compile_options(cuvet_exec PRIVATE -O2)
