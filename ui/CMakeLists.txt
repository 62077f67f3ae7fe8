add_library(sparsp_ui STATIC
  jobs/advisor.cpp
  jobs/clip.cpp
  jobs/engine.cpp
  jobs/frame_mailbox.cpp
  jobs/job.cpp
  jobs/library.cpp
  run/run_follower.cpp
  run/run_summary.cpp
  viewport/font_atlas.cpp
  viewport/imgui_renderer.cpp
  viewport/shared_buffer.cpp
  viewport/swapchain.cpp
  viewport/textures.cpp
  viewport/viewport.cpp
  viewport/vulkan_device.cpp
  views/drawing.cpp
  views/heatmap_view.cpp
  views/pages.cpp
  views/placement_view.cpp
  views/player_view.cpp
  views/scene.cpp
  views/timeline_view.cpp
  views/traffic_view.cpp
  views/what_if_view.cpp
  widgets/attachments.cpp
  widgets/gallery.cpp
  widgets/job_form.cpp
  widgets/main_window.cpp
  widgets/main_window_layout.cpp
  widgets/option_controls.cpp
  widgets/theme.cpp)
target_include_directories(sparsp_ui PUBLIC ${PROJECT_SOURCE_DIR} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(sparsp_ui
  PUBLIC SparSP::core Qt6::Widgets Vulkan::Headers
  PRIVATE sparsp_options sparsp_platform SparSP::encoders PkgConfig::imgui)
# Qt's headers would otherwise be most of each file's compile time.
set_target_properties(sparsp_ui PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 8)

foreach(shader imgui.vert imgui.frag)
  set(source ${PROJECT_SOURCE_DIR}/assets/shaders/${shader})
  add_custom_command(OUTPUT ${shader}.inc DEPENDS ${source}
    COMMAND ${SPARSP_GLSLANG} --quiet -V -x -o ${shader}.inc ${source} VERBATIM)
  target_sources(sparsp_ui PRIVATE ${shader}.inc)
endforeach()
