file(GLOB platform_sources CONFIGURE_DEPENDS *.cpp)
add_library(sparsp_platform STATIC ${platform_sources})
target_link_libraries(sparsp_platform PUBLIC sparsp_support PRIVATE sparsp_options ${CMAKE_DL_LIBS})
