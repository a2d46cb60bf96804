add_library(cuvet_jit MODULE)
cuvet_sources(cuvet_jit cuvet_exec cuvet_report ${CUVET_LLVM})
target_include_directories(cuvet_jit SYSTEM PRIVATE ${CUVET_LLVM_INCLUDE})
# LLVM does the work here, so this code is compiled for a short build. Cached kernels are keyed by the build ID.
target_compile_options(cuvet_jit PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_options(cuvet_jit PRIVATE -Wl,--build-id -Wl,--no-undefined -Wl,--exclude-libs,ALL)
set_target_properties(cuvet_jit PROPERTIES OUTPUT_NAME cuvet-jit)
