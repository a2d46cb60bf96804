# A user's project: a release build without debug information or PTX, which cuvet_add_test has to mend.
cmake_minimum_required(VERSION 3.25)
set(CMAKE_CUDA_ARCHITECTURES 80-real)
project(shop CXX CUDA)
find_package(cuvet REQUIRED)
find_package(GTest REQUIRED)
enable_testing()

add_executable(stock_test stock_test.cpp)
cuvet_add_test(stock_test GTEST)
cuvet_add_test(NAME by_name COMMAND stock_test --gtest_filter=Stock.Fits OPTIONS --json "by name.json")

add_library(stock stock.cu)
target_link_libraries(stock PRIVATE cuvet::arrays)
target_link_libraries(stock_test stock GTest::gtest_main)
