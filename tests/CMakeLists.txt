find_package(GTest REQUIRED)

# The tests reach below the public API.
add_library(sparsp_internals INTERFACE)
target_link_libraries(sparsp_internals INTERFACE
  sparsp_options sparsp_static sparsp_platform sparsp_kernels OpenMP::OpenMP_CXX)

file(GLOB_RECURSE unit_tests CONFIGURE_DEPENDS core/*_test.cpp kernels/*_test.cpp)
add_executable(sparsp-tests ${unit_tests})
target_link_libraries(sparsp-tests PRIVATE sparsp_internals GTest::gmock GTest::gtest_main)
set_target_properties(sparsp-tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 8)
target_compile_options(sparsp-tests PRIVATE -O1)
target_compile_definitions(sparsp-tests PRIVATE
  SPARSP_DEMO_MODEL="${PROJECT_SOURCE_DIR}/assets/demo/model")

include(GoogleTest)
gtest_discover_tests(sparsp-tests NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 300)

if(SPARSP_HAS_FFMPEG)
  add_executable(sparsp-encoder-tests encoders/jobs_test.cpp encoders/video_writer_test.cpp)
  target_compile_definitions(sparsp-encoder-tests PRIVATE SPARSP_DEMO_MODEL="${PROJECT_SOURCE_DIR}/assets/demo/model")
  target_link_libraries(sparsp-encoder-tests PRIVATE
    sparsp_options sparsp_quick_to_compile SparSP::encoders GTest::gmock GTest::gtest_main)
  target_include_directories(sparsp-encoder-tests PRIVATE ${PROJECT_SOURCE_DIR})
  add_test(NAME Encoders COMMAND sparsp-encoder-tests)
  set_tests_properties(Encoders PROPERTIES TIMEOUT 300)
endif()

if(SPARSP_SANITIZE)
  add_executable(sparsp-fuzz fuzz/parsers.cpp)
  target_link_libraries(sparsp-fuzz PRIVATE sparsp_internals)
  target_link_options(sparsp-fuzz PRIVATE -fsanitize=fuzzer)
  target_compile_definitions(sparsp-fuzz PRIVATE SPARSP_DEMO_MODEL="${PROJECT_SOURCE_DIR}/assets/demo/model")
else()
  # The fault tests again under ThreadSanitizer. Only the code that threads share is compiled anew;
  # the rest comes from the libraries.
  set(shared_by_threads
    core/src/attention/distributed_attention.cpp
    core/src/attention/executor.cpp
    core/src/attention/guarded_mask_maker.cpp
    core/src/attention/mask_maker.cpp
    core/src/attention/pooled_mask_maker.cpp
    core/src/device/cpu_device.cpp
    core/src/device/device.cpp
    core/src/device/table_stream.cpp
    core/src/pass/weight_stream.cpp
    core/src/transfer/copy_transport.cpp
    core/src/transfer/team.cpp
    core/src/transfer/transport.cpp
    kernels/cpu/attention.cpp
    kernels/cpu/block_selection.cpp
    kernels/cpu/rows.cpp)
  list(TRANSFORM shared_by_threads PREPEND ${PROJECT_SOURCE_DIR}/)
  add_executable(sparsp-race-tests core/pass/weight_stream_test.cpp core/transfer/faults_test.cpp ${shared_by_threads})
  target_compile_options(sparsp-race-tests PRIVATE -fsanitize=thread -O1 -g1)
  target_compile_definitions(sparsp-race-tests PRIVATE HWY_COMPILE_ONLY_STATIC)
  target_link_options(sparsp-race-tests PRIVATE -fsanitize=thread)
  target_link_libraries(sparsp-race-tests PRIVATE
    sparsp_internals PkgConfig::highway GTest::gmock GTest::gtest_main)
  set_target_properties(sparsp-race-tests PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  add_test(NAME ThreadSanitizer COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/support/run-sanitized $<TARGET_FILE:sparsp-race-tests>)
  set_tests_properties(ThreadSanitizer PROPERTIES TIMEOUT 600 COST 100)
endif()

if(SPARSP_HAS_CUDA AND CUDAToolkit_VERSION_MAJOR EQUAL 13)
  add_executable(sparsp-cards-probe cards/cards_probe.cpp cards/wrapped_cuda.cpp)
  target_link_libraries(sparsp-cards-probe PRIVATE sparsp_internals sparsp_quick_to_compile CUDA::cublasLt cudnn)
  target_compile_definitions(sparsp-cards-probe PRIVATE SPARSP_DEMO_MODEL="${PROJECT_SOURCE_DIR}/assets/demo/model")
  file(STRINGS cards/wrapped_cuda.cpp wrapped REGEX "^SPARSP_WRAP")
  list(TRANSFORM wrapped REPLACE "^SPARSP_WRAP\\(([A-Za-z]+)\\).*" "LINKER:--wrap=\\1")
  list(FILTER wrapped INCLUDE REGEX "^LINKER")
  target_link_options(sparsp-cards-probe PRIVATE ${wrapped} LINKER:--wrap=__cudaLaunchKernel)
endif()

add_executable(sparsp-text-probe core/text/text_probe.cpp)
target_link_libraries(sparsp-text-probe PRIVATE sparsp_internals sparsp_quick_to_compile)

add_executable(sparsp-image-probe encoders/image_probe.cpp)
target_link_libraries(sparsp-image-probe PRIVATE sparsp_options sparsp_quick_to_compile SparSP::encoders)

if(SPARSP_HAS_STUDIO)
  add_executable(sparsp-studio-tests
    ui/cards_test.cpp ui/create_test.cpp ui/layout_test.cpp ui/library_test.cpp ui/main.cpp
    ui/queue_test.cpp ui/shared_frames_test.cpp ui/stored_files_test.cpp)
  set_target_properties(sparsp-studio-tests PROPERTIES UNITY_BUILD ON)
  add_dependencies(sparsp-studio-tests sparsp-studio)
  target_link_libraries(sparsp-studio-tests PRIVATE sparsp_options sparsp_quick_to_compile sparsp_ui Qt6::Test PkgConfig::imgui GTest::gmock)
  target_compile_definitions(sparsp-studio-tests PRIVATE
    SPARSP_DEMO_MODEL="${PROJECT_SOURCE_DIR}/assets/demo/model"
    SPARSP_STORED_FILES="${CMAKE_CURRENT_SOURCE_DIR}/formats")
  add_test(NAME Studio
    COMMAND xvfb-run --auto-servernum "--server-args=-screen 0 1920x1080x24" $<TARGET_FILE:sparsp-studio-tests>)
  set_tests_properties(Studio PROPERTIES TIMEOUT 600 ENVIRONMENT QT_QPA_PLATFORM=xcb)

  add_executable(sparsp-studio-benchmark ui/studio_benchmark.cpp)
  target_link_libraries(sparsp-studio-benchmark PRIVATE sparsp_options sparsp_quick_to_compile sparsp_ui Qt6::Test)
  target_compile_definitions(sparsp-studio-benchmark PRIVATE SPARSP_DEMO_MODEL="${PROJECT_SOURCE_DIR}/assets/demo/model")

  add_executable(sparsp-large-recording ui/large_recording.cpp)
  target_link_libraries(sparsp-large-recording PRIVATE sparsp_options sparsp_quick_to_compile sparsp_ui)
endif()
