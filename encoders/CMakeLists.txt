sparsp_add_shared_library(encoders
  src/c_api.cpp
  src/image.cpp
  src/image_comments.cpp
  src/images/avif.cpp
  src/images/colour.cpp
  src/images/jpeg.cpp
  src/images/metadata.cpp
  src/images/png.cpp
  src/images/webp.cpp
  src/jobs/clip_writer.cpp
  src/jobs/colour_match.cpp
  src/jobs/finished_clips.cpp
  src/jobs/inputs.cpp
  src/jobs/job_list.cpp
  src/jobs/job_names.cpp
  src/jobs/jobs_file.cpp
  src/jobs/recipe.cpp
  src/jobs/run_jobs.cpp
  src/png_sequence.cpp
  src/png_source.cpp
  src/video.cpp
  src/y4m.cpp
  src/y4m_source.cpp)
target_link_libraries(sparsp_encoders PUBLIC SparSP::core PRIVATE sparsp_platform PkgConfig::images ZLIB::ZLIB)
target_include_directories(sparsp_encoders PRIVATE src)
# Most of their compile time is the JSON library's, so they are compiled together.
file(GLOB job_sources src/jobs/*.cpp)
set_source_files_properties(${job_sources} PROPERTIES UNITY_GROUP jobs)
set_target_properties(sparsp_encoders PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)

if(SPARSP_HAS_FFMPEG)
  target_sources(sparsp_encoders PRIVATE
    src/container.cpp
    src/container_source.cpp
    src/filter_graph.cpp
    src/frame_encoder.cpp
    src/png_frames.cpp
    src/sound_encoder.cpp)
  target_link_libraries(sparsp_encoders PRIVATE PkgConfig::ffmpeg)
else()
  target_sources(sparsp_encoders PRIVATE src/no_ffmpeg.cpp)
endif()
