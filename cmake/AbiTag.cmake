# C++ programs pass structs by layout, so the library's C++ symbols carry a digest of the public
# headers. The loader then refuses a program that was built against other ones.
file(GLOB public_headers CONFIGURE_DEPENDS core/include/sparsp/*.hpp encoders/include/sparsp/*.hpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${public_headers})
set(declarations "")
foreach(header IN LISTS public_headers)
  file(READ ${header} text)
  string(REGEX REPLACE "//[^\n]*|[ \r\n]" "" text "${text}")
  string(APPEND declarations "${text}")
endforeach()
string(SHA256 SPARSP_ABI_TAG "${declarations}")
string(SUBSTRING ${SPARSP_ABI_TAG} 0 8 SPARSP_ABI_TAG)
set(SPARSP_GENERATED_HEADERS ${PROJECT_BINARY_DIR}/include)
configure_file(cmake/abi.hpp.in ${SPARSP_GENERATED_HEADERS}/sparsp/abi.hpp @ONLY)
