# Unit tests: one GoogleTest program for each folder of unit/. End-to-end tests are in e2e/ and run under pytest.
find_package(GTest REQUIRED)
set(CMAKE_BUILD_RPATH ${CUVET_TEST_RUN_PATH})
add_custom_target(unit_tests)
add_custom_target(concurrent_tests)

# cuvet_unit_test(NAME [LIBRARY...]): builds the current folder into tests/NAME_test.
function(cuvet_unit_test name)
  add_executable(${name}_test EXCLUDE_FROM_ALL)
  cuvet_sources(${name}_test GTest::gmock GTest::gtest_main ${ARGN})
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_compile_options(${name}_test PRIVATE -O0)
  add_test(NAME ${name} COMMAND ${name}_test)
  add_dependencies(unit_tests ${name}_test)
endfunction()

# cuvet_concurrent_test(NAME [LIBRARY...]): a unit test with threads, which `make tsan` also runs.
function(cuvet_concurrent_test name)
  cuvet_unit_test(${name} ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS concurrent)
  add_dependencies(concurrent_tests ${name}_test)
endfunction()

if(CUVET_SANITIZE STREQUAL "fuzz")
  add_subdirectory(fuzz)
  return()
endif()

file(GLOB suites CONFIGURE_DEPENDS unit/*/CMakeLists.txt)
foreach(suite ${suites})
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
add_subdirectory(programs/cublas/exerciser)
add_subdirectory(programs/solver/exerciser)
add_subdirectory(stand_in)
if(CUVET_SANITIZE STREQUAL "thread")
  add_subdirectory(programs/concurrent)
endif()
