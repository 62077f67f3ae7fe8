file(GLOB_RECURSE ui_sources CONFIGURE_DEPENDS *.cpp)
add_library(sparsp_ui STATIC ${ui_sources})
target_include_directories(sparsp_ui PUBLIC ${PROJECT_SOURCE_DIR} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(sparsp_ui
  PUBLIC SparSP::encoders Qt6::Widgets Vulkan::Headers
  PRIVATE sparsp_options sparsp_platform PkgConfig::imgui PkgConfig::sdl)
# Qt's headers would otherwise be most of each file's compile time.
set_target_properties(sparsp_ui PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 12)

foreach(shader imgui.vert imgui.frag)
  set(source ${PROJECT_SOURCE_DIR}/assets/shaders/${shader})
  add_custom_command(OUTPUT ${shader}.inc DEPENDS ${source}
    COMMAND ${SPARSP_GLSLANG} --quiet -V -x -o ${shader}.inc ${source} VERBATIM)
  target_sources(sparsp_ui PRIVATE ${shader}.inc)
endforeach()
