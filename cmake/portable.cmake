# The portable build needs glibc 2.28 and nothing else. Every other library, the C++ runtime included, is linked
# statically and hidden, so that the checked program can bring any version of it.

# cuvet_archives(TARGET NAME...): makes a target of the toolchain's archives, in place of the system's shared libraries.
function(cuvet_archives target)
  list(TRANSFORM ARGN REPLACE "(.+)" "${CUVET_TOOLCHAIN}/lib/lib\\1.a")
  add_library(${target} INTERFACE IMPORTED)
  target_include_directories(${target} INTERFACE ${CUVET_TOOLCHAIN}/include)
  target_link_libraries(${target} INTERFACE ${ARGN})
endfunction()

cuvet_archives(PkgConfig::dw dw elf z zstd lzma bz2)
cuvet_archives(PkgConfig::zstd zstd)
cuvet_archives(PkgConfig::lz4 lz4)
cuvet_archives(PkgConfig::openblas openblas)
set(CUVET_OPENBLAS_ARCHIVE PkgConfig::openblas libgfortran.a libquadmath.a)
# conda-forge has no archive of fmt.
cuvet_archives(fmt::fmt)
target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)

execute_process(COMMAND ${CUVET_TOOLCHAIN}/bin/llvm-config --link-static --libs orcjit passes native
                OUTPUT_VARIABLE llvm_parts COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "LLVM[A-Za-z0-9]+" llvm_parts "${llvm_parts}")
cuvet_archives(llvm::archives ${llvm_parts} z zstd)
set(CUVET_LLVM llvm::archives)
set(CUVET_LLVM_INCLUDE ${CUVET_TOOLCHAIN}/include)

add_link_options(-static-libstdc++ -static-libgcc LINKER:--gc-sections LINKER:--build-id)
# Before glibc 2.34 these were libraries of their own.
string(APPEND CMAKE_CXX_STANDARD_LIBRARIES " -Wl,--push-state,--no-as-needed -lpthread -ldl -lrt -Wl,--pop-state")
# The tests link the toolchain's GoogleTest, which needs its C++ runtime.
set(CUVET_TEST_RUN_PATH ${CUVET_TOOLCHAIN}/lib)
