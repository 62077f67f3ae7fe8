execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB binding_sources CONFIGURE_DEPENDS bindings/*.cpp)
nanobind_add_module(sparsp_python STABLE_ABI NB_SUPPRESS_WARNINGS ${binding_sources})
target_link_libraries(sparsp_python PRIVATE sparsp_options sparsp_platform SparSP::encoders)
target_compile_definitions(sparsp_python PRIVATE SPARSP_VERSION="${PROJECT_VERSION}")

# With PYTHONPATH=build/python, the package runs from the build folder.
set(package ${PROJECT_BINARY_DIR}/python/sparsp)
set_target_properties(sparsp_python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package} UNITY_BUILD ON INSTALL_RPATH $ORIGIN/lib)
file(MAKE_DIRECTORY ${package})
file(GLOB modules RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/sparsp CONFIGURE_DEPENDS sparsp/*.py)
foreach(module IN LISTS modules)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/sparsp/${module} ${package}/${module} SYMBOLIC)
endforeach()
file(CREATE_LINK ../../bin ${package}/bin SYMBOLIC)

if(SKBUILD)
  # The package is a prefix of its own, beside NVIDIA's.
  set_target_properties(sparsp_core PROPERTIES INSTALL_RPATH_USE_LINK_PATH OFF
    INSTALL_RPATH "$ORIGIN/../../nvidia/cu13/lib;$ORIGIN/../../nvidia/cudnn/lib")
  install(TARGETS sparsp_python DESTINATION . COMPONENT python)
  install(TARGETS sparsp sparsp_core sparsp_encoders COMPONENT python)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/assets/demo/model/ DESTINATION share/sparsp/demo COMPONENT python)
endif()
