# The stand-in for a GPU: libraries with NVIDIA's names that lead to the CPU device. With their folder in
# LD_LIBRARY_PATH, `cuvet --device gpu` takes them for NVIDIA's. It then never configures the CPU device, which so runs
# the instrumented kernels with no checks of its own. They are for tests only, and are not installed.
file(CONFIGURE OUTPUT empty.c CONTENT "typedef int cuvet_stand_in;\n")

foreach(toolkit 11 12)
  add_custom_command(
    OUTPUT cuda${toolkit}.c
    COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/generate_older_runtime.py ${CMAKE_NM}
            $<TARGET_FILE:cuvet-cpu> ${toolkit} cuda${toolkit}.c
    DEPENDS generate_older_runtime.py cuvet-cpu
    VERBATIM)
endforeach()

add_custom_target(stand_in ALL)

# stand_in_library(SONAME SOURCE LIBRARY): dlsym finds in it what SOURCE defines, and then what LIBRARY does.
function(stand_in_library soname source library)
  set(target stand-in-${soname})
  file(CONFIGURE OUTPUT ${soname}.map CONTENT "${soname} { global: cu*; nccl*; local: *; };\n")
  add_library(${target} MODULE ${CMAKE_CURRENT_BINARY_DIR}/${source})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${soname} PREFIX "" SUFFIX "" LIBRARY_OUTPUT_DIRECTORY
                                             ${PROJECT_BINARY_DIR}/tests/stand-in BUILD_RPATH $ORIGIN/../../lib/cuvet)
  # As a file, so that it brings none of its own link libraries along.
  target_link_libraries(${target} PRIVATE $<TARGET_FILE:${library}>)
  add_dependencies(${target} ${library})
  target_link_options(${target} PRIVATE LINKER:-soname,${soname} LINKER:--no-as-needed
                      LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/${soname}.map)
  add_dependencies(stand_in ${target})
endfunction()

stand_in_library(libcudart.so.11.0 cuda11.c cuvet-cpu)
stand_in_library(libcudart.so.12 cuda12.c cuvet-cpu)
foreach(soname libcuda.so.1 libcudart.so.13 libcurand.so.10 libnccl.so.2)
  stand_in_library(${soname} empty.c cuvet-cpu)
endforeach()
foreach(soname libcuda.so.1 libcudart.so.12 libcudart.so.13)
  target_sources(stand-in-${soname} PRIVATE devices.cpp)
  target_include_directories(stand-in-${soname} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(stand-in-${soname} PRIVATE cuda_headers)
endforeach()
stand_in_library(libcusparse.so.12 empty.c cuvet-sparse)
foreach(soname libcublas.so.12 libcublas.so.13 libcublasLt.so.12 libcublasLt.so.13 libcusolver.so.12)
  stand_in_library(${soname} empty.c cuvet-blas)
endforeach()
stand_in_library(libcufft.so.12 empty.c cuvet-fft)
