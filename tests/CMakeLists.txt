find_package(GTest REQUIRED)

# The tests reach below the public API.
add_library(sparsp_internals INTERFACE)
target_link_libraries(sparsp_internals INTERFACE
  sparsp_options sparsp_core sparsp_support sparsp_kernels OpenMP::OpenMP_CXX)

add_executable(sparsp-tests
  core/attention/adaptive_mask_test.cpp
  core/attention/executor_test.cpp
  core/pipeline/pipeline_test.cpp
  core/plan/planner_test.cpp
  core/sparsity/patterns_test.cpp
  core/telemetry/recording_test.cpp
  core/transfer/faults_test.cpp
  core/transfer/launch_test.cpp
  core/transfer/transport_test.cpp
  core/weights/safetensors_test.cpp
  kernels/products_test.cpp
  kernels/rows_test.cpp)
target_link_libraries(sparsp-tests PRIVATE sparsp_internals GTest::gmock GTest::gtest_main)
target_compile_definitions(sparsp-tests PRIVATE
  SPARSP_DEMO_MODEL="${PROJECT_SOURCE_DIR}/assets/demo/model")

include(GoogleTest)
gtest_discover_tests(sparsp-tests NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 300)

add_executable(sparsp-text-probe core/text/text_probe.cpp)
target_link_libraries(sparsp-text-probe PRIVATE sparsp_internals)
