find_package(CLI11 REQUIRED)
find_package(spdlog REQUIRED)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(sparsp ${cli_sources})
target_link_libraries(sparsp PRIVATE
  sparsp_options sparsp_quick_to_compile sparsp_platform SparSP::core SparSP::encoders CLI11::CLI11 spdlog::spdlog)
set_target_properties(sparsp PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_definitions(sparsp PRIVATE SPARSP_VERSION="${PROJECT_VERSION}")

if(SPARSP_HAS_STUDIO)
  add_executable(sparsp-studio studio/main.cpp)
  target_link_libraries(sparsp-studio PRIVATE sparsp_options sparsp_ui)
  target_compile_definitions(sparsp-studio PRIVATE SPARSP_VERSION="${PROJECT_VERSION}")
endif()
