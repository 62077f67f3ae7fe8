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
  src/png_sequence.cpp
  src/png_source.cpp
  src/video.cpp
  src/y4m.cpp
  src/y4m_source.cpp)
target_link_libraries(sparsp_encoders PUBLIC SparSP::core PRIVATE sparsp_platform PkgConfig::images ZLIB::ZLIB)

if(SPARSP_HAS_FFMPEG)
  target_sources(sparsp_encoders PRIVATE
    src/container.cpp
    src/container_source.cpp
    src/filter_graph.cpp
    src/frame_encoder.cpp
    src/png_frames.cpp)
  target_link_libraries(sparsp_encoders PRIVATE PkgConfig::ffmpeg)
else()
  target_sources(sparsp_encoders PRIVATE src/no_ffmpeg.cpp)
endif()
