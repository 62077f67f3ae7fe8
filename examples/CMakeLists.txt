# A project of its own, which builds against the installed package.
cmake_minimum_required(VERSION 3.25)
project(SparSPExamples LANGUAGES C CXX)

if(NOT TARGET SparSP::core)
  find_package(SparSP 0.1 REQUIRED)
endif()

add_executable(generate-cpp generate.cpp)
target_link_libraries(generate-cpp PRIVATE SparSP::encoders)

add_executable(generate-c generate.c)
target_link_libraries(generate-c PRIVATE SparSP::encoders)

add_executable(plan plan.cpp)
target_link_libraries(plan PRIVATE SparSP::core)
