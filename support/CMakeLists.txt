file(GLOB support_sources CONFIGURE_DEPENDS *.cpp)
add_library(sparsp_support STATIC ${support_sources})
target_include_directories(sparsp_support PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/core/include)
target_link_libraries(sparsp_support
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json
  PRIVATE sparsp_options ZLIB::ZLIB)
if(SPARSP_SANITIZE)
  target_compile_options(sparsp_support PRIVATE -fsanitize=fuzzer-no-link)
endif()
