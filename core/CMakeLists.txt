# All of the core, for the shared library and for the tests that reach below its API.
file(GLOB_RECURSE core_sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS src/*.cpp)
# These depend on the options, and are added below.
list(FILTER core_sources EXCLUDE REGEX
  "/(no_[a-z]+|card_slices|cuda_device|shared_pixels|http|nccl_transport|version)\\.cpp$")
add_library(sparsp_static STATIC ${core_sources})
# Most of a file's compile time goes into its headers, so a folder's files are compiled together.
# The race tests replace single files of the other folders.
list(FILTER core_sources EXCLUDE REGEX "^src/(attention|device|transfer)/")
foreach(source IN LISTS core_sources)
  get_filename_component(folder ${source} DIRECTORY)
  string(MAKE_C_IDENTIFIER ${folder} group)
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
endforeach()
set_target_properties(sparsp_static PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
target_include_directories(sparsp_static PUBLIC include src ${SPARSP_GENERATED_HEADERS})
target_compile_definitions(sparsp_static PRIVATE SPARSP_VERSION="${PROJECT_VERSION}")
target_link_libraries(sparsp_static PRIVATE
  sparsp_options sparsp_platform sparsp_kernels
  Metis PkgConfig::hwloc PkgConfig::sentencepiece PkgConfig::unicode PkgConfig::xxhash PkgConfig::yaml
  OpenMP::OpenMP_CXX Threads::Threads ZLIB::ZLIB)

if(SPARSP_HAS_CUDA)
  target_sources(sparsp_static PRIVATE src/device/card_slices.cpp src/device/cuda_device.cpp src/device/shared_pixels.cpp)
else()
  target_sources(sparsp_static PRIVATE src/device/no_cuda.cpp)
endif()
if(SPARSP_HAS_HUB)
  target_sources(sparsp_static PRIVATE src/hub/http.cpp)
  target_link_libraries(sparsp_static PRIVATE PkgConfig::download)
else()
  target_sources(sparsp_static PRIVATE src/hub/no_http.cpp)
endif()
if(TARGET nccl)
  target_sources(sparsp_static PRIVATE src/transfer/nccl_transport.cpp)
  target_link_libraries(sparsp_static PRIVATE nccl)
else()
  target_sources(sparsp_static PRIVATE src/transfer/no_nccl.cpp)
endif()

if(SPARSP_SANITIZE)
  # What guides the fuzzer. It would only slow the folders without parsers.
  foreach(folder pipeline request sampling sparsity telemetry text weights)
    set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/sparsp_static.dir/Unity/unity_src_${folder}_cxx.cxx
      PROPERTIES COMPILE_OPTIONS -fsanitize=fuzzer-no-link)
  endforeach()
endif()

sparsp_add_shared_library(core src/c_api/version.cpp)
target_compile_definitions(sparsp_core PRIVATE SPARSP_VERSION="${PROJECT_VERSION}")
target_link_libraries(sparsp_core PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,sparsp_static>")

# The library finds the demo model from its own place, so the build folder is laid out as a prefix.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/sparsp)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/assets/demo/model ${PROJECT_BINARY_DIR}/share/sparsp/demo SYMBOLIC)
