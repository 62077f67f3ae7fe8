add_library(sparsp_encoders STATIC src/image.cpp src/video.cpp src/y4m.cpp)
add_library(SparSP::encoders ALIAS sparsp_encoders)
target_include_directories(sparsp_encoders PUBLIC include ../core/include)
target_link_libraries(sparsp_encoders PRIVATE sparsp_options sparsp_support PkgConfig::images)

if(SPARSP_HAS_FFMPEG)
  target_sources(sparsp_encoders PRIVATE
    src/container.cpp
    src/frame_encoder.cpp
    src/image_comments.cpp
    src/png_frames.cpp)
  target_link_libraries(sparsp_encoders PRIVATE PkgConfig::ffmpeg ZLIB::ZLIB)
else()
  target_sources(sparsp_encoders PRIVATE src/no_ffmpeg.cpp)
endif()
