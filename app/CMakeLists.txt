add_executable(sparsp
  cli/bench.cpp
  cli/console.cpp
  cli/devices.cpp
  cli/documents.cpp
  cli/generate.cpp
  cli/inspect.cpp
  cli/interrupts.cpp
  cli/main.cpp
  cli/models.cpp
  cli/plan.cpp
  cli/progress_bar.cpp
  cli/topology.cpp)
target_link_libraries(sparsp PRIVATE
  sparsp_options sparsp_support SparSP::core SparSP::encoders CLI11::CLI11 spdlog::spdlog)
set_target_properties(sparsp PROPERTIES UNITY_BUILD ON)

# The program finds the demo model from its own place, so the build folder is laid out as a prefix.
set(demo_folder share/sparsp/demo)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/sparsp)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/assets/demo/model ${PROJECT_BINARY_DIR}/${demo_folder} SYMBOLIC)
set(definitions SPARSP_VERSION="${PROJECT_VERSION}" SPARSP_DEMO_FROM_PROGRAM="../${demo_folder}")
target_compile_definitions(sparsp PRIVATE ${definitions})

if(SPARSP_HAS_STUDIO)
  add_executable(sparsp-studio studio/main.cpp)
  target_link_libraries(sparsp-studio PRIVATE sparsp_options sparsp_ui)
  target_compile_definitions(sparsp-studio PRIVATE ${definitions})
endif()
