find_package(CLI11 REQUIRED)
find_package(spdlog REQUIRED)

add_executable(sparsp
  cli/announcements.cpp
  cli/bench.cpp
  cli/checkpoints.cpp
  cli/console.cpp
  cli/devices.cpp
  cli/documents.cpp
  cli/generate.cpp
  cli/inspect.cpp
  cli/interrupts.cpp
  cli/main.cpp
  cli/manual.cpp
  cli/models.cpp
  cli/options.cpp
  cli/plan.cpp
  cli/progress_bar.cpp
  cli/topology.cpp)
target_link_libraries(sparsp PRIVATE
  sparsp_options sparsp_quick_to_compile sparsp_support SparSP::core SparSP::encoders CLI11::CLI11 spdlog::spdlog)
set_target_properties(sparsp PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_definitions(sparsp PRIVATE SPARSP_VERSION="${PROJECT_VERSION}")

if(SPARSP_HAS_STUDIO)
  add_executable(sparsp-studio studio/main.cpp)
  target_link_libraries(sparsp-studio PRIVATE sparsp_options sparsp_ui)
  target_compile_definitions(sparsp-studio PRIVATE SPARSP_VERSION="${PROJECT_VERSION}")
endif()
