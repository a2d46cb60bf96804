# find_package(cuvet) gives:
#
#   cuvet_add_test(TARGET [ARGUMENT...] [OPTIONS option...])
#   cuvet_add_test(NAME name COMMAND program [ARGUMENT...] [OPTIONS option...] [WORKING_DIRECTORY folder])
#       Adds a test that runs under cuvet, and instruments the program if it is a target.
#   cuvet_add_test(TARGET GTEST [OPTIONS option...] [WORKING_DIRECTORY folder])
#       Adds one for each test that GoogleTest's discovery finds in the target.
#   cuvet_instrument(TARGET)
#       Builds the target, and this project's libraries that it links, with debug information and PTX.
#   cuvet::cuvet, the launcher, and cuvet::arrays, the typed arrays and BLAS headers.
#
# CUVET_OPTIONS is a list of options for every test.
cmake_policy(PUSH)
cmake_policy(VERSION 3.20...3.25)

if(NOT TARGET cuvet::cuvet)
  get_filename_component(_cuvet_prefix "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
  get_filename_component(_cuvet_prefix "${_cuvet_prefix}/../../.." ABSOLUTE)
  add_executable(cuvet::cuvet IMPORTED)
  set_target_properties(cuvet::cuvet PROPERTIES IMPORTED_LOCATION "${_cuvet_prefix}/bin/cuvet")
  add_library(cuvet::arrays INTERFACE IMPORTED)
  set_target_properties(cuvet::arrays PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${_cuvet_prefix}/include"
                        INTERFACE_COMPILE_FEATURES "cxx_std_17;cuda_std_17")
  unset(_cuvet_prefix)
endif()

# "80-real" and "native" give machine code alone.
function(_cuvet_keep_ptx target)
  get_target_property(architectures ${target} CUDA_ARCHITECTURES)
  if(architectures STREQUAL "native" AND CMAKE_CUDA_ARCHITECTURES_NATIVE MATCHES "^[0-9]")
    set(architectures ${CMAKE_CUDA_ARCHITECTURES_NATIVE})
  endif()
  if(architectures)
    list(TRANSFORM architectures REPLACE "-real$" "")
    set_target_properties(${target} PROPERTIES CUDA_ARCHITECTURES "${architectures}")
  endif()
endfunction()

function(_cuvet_instrument_with_libraries target)
  get_target_property(real_target ${target} ALIASED_TARGET)
  if(real_target)
    set(target ${real_target})
  endif()
  get_target_property(is_imported ${target} IMPORTED)
  get_target_property(is_done ${target} CUVET_INSTRUMENTED)
  if(is_imported OR is_done)
    return()
  endif()
  set_target_properties(${target} PROPERTIES CUVET_INSTRUMENTED ON)
  get_target_property(type ${target} TYPE)
  if(NOT type STREQUAL "INTERFACE_LIBRARY")
    target_compile_options(${target} PRIVATE -g $<$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>:-lineinfo>
                                             $<$<COMPILE_LANG_AND_ID:CUDA,Clang>:--cuda-include-ptx=all>)
    _cuvet_keep_ptx(${target})
  endif()
  get_target_property(private_libraries ${target} LINK_LIBRARIES)
  get_target_property(public_libraries ${target} INTERFACE_LINK_LIBRARIES)
  foreach(library IN LISTS private_libraries public_libraries)
    if(TARGET "${library}")
      _cuvet_instrument_with_libraries(${library})
    endif()
  endforeach()
endfunction()

# Put off to the end of the project, when the target has all its libraries and architectures.
function(cuvet_instrument target)
  cmake_language(EVAL CODE "cmake_language(DEFER DIRECTORY [[${CMAKE_SOURCE_DIR}]]
                                           CALL _cuvet_instrument_with_libraries [[${target}]])")
endfunction()

# A death test's child is meant to crash, so only the test's own process is reported.
function(_cuvet_discover_tests target folder)
  get_target_property(cuvet cuvet::cuvet IMPORTED_LOCATION)
  set(launcher "${cuvet}" --quiet --target-processes application-only ${ARGN} --)
  if(CMAKE_VERSION VERSION_LESS 3.29)
    set_target_properties(${target} PROPERTIES CROSSCOMPILING_EMULATOR "${launcher}")
  else()
    set_target_properties(${target} PROPERTIES TEST_LAUNCHER "${launcher}")
  endif()
  include(GoogleTest)
  gtest_discover_tests(${target} WORKING_DIRECTORY "${folder}" DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120)
endfunction()

function(cuvet_add_test)
  cmake_parse_arguments(PARSE_ARGV 0 arg "GTEST" "NAME;WORKING_DIRECTORY" "COMMAND;OPTIONS")
  set(arguments ${arg_UNPARSED_ARGUMENTS} ${arg_COMMAND})
  list(POP_FRONT arguments program)
  if(NOT DEFINED program)
    message(FATAL_ERROR "cuvet_add_test needs a target or a COMMAND")
  endif()
  if(NOT DEFINED arg_NAME)
    set(arg_NAME ${program})
  endif()
  if(NOT DEFINED arg_WORKING_DIRECTORY)
    set(arg_WORKING_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  endif()
  if(TARGET "${program}")
    cuvet_instrument(${program})
  endif()
  if(arg_GTEST)
    _cuvet_discover_tests(${program} "${arg_WORKING_DIRECTORY}" ${CUVET_OPTIONS} ${arg_OPTIONS})
    return()
  endif()
  if(TARGET "${program}")
    set(program $<TARGET_FILE:${program}>)
  endif()
  add_test(NAME "${arg_NAME}" COMMAND cuvet::cuvet ${CUVET_OPTIONS} ${arg_OPTIONS} -- "${program}" ${arguments}
           WORKING_DIRECTORY "${arg_WORKING_DIRECTORY}")
endfunction()

cmake_policy(POP)
