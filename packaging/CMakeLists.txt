include(CMakePackageConfigHelpers)
set(data ${CMAKE_INSTALL_DATADIR})
set(docs ${data}/doc/sparsp)

# Everything finds its neighbours by relative paths, so a prefix can be moved.
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(sparsp_core sparsp_encoders PROPERTIES INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH ON)
set_target_properties(sparsp PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})

install(TARGETS sparsp_core sparsp_encoders EXPORT SparSP
  LIBRARY COMPONENT library NAMELINK_COMPONENT headers)
install(DIRECTORY ../assets/demo/model/ DESTINATION ${data}/sparsp/demo COMPONENT library)
install(FILES ../CHANGELOG.md ../LICENSE ../README.md DESTINATION ${docs} COMPONENT library)
install(DIRECTORY ../docs ../examples DESTINATION ${docs} COMPONENT library PATTERN __pycache__ EXCLUDE)

set(cmake_folder ${CMAKE_INSTALL_LIBDIR}/cmake/SparSP)
install(DIRECTORY ../core/include/ ../encoders/include/ ${SPARSP_GENERATED_HEADERS}/
  TYPE INCLUDE COMPONENT headers)
install(EXPORT SparSP FILE SparSPConfig.cmake NAMESPACE SparSP:: DESTINATION ${cmake_folder} COMPONENT headers)
write_basic_package_version_file(SparSPConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/SparSPConfigVersion.cmake DESTINATION ${cmake_folder} COMPONENT headers)
file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
foreach(name sparsp sparsp-encoders)
  configure_file(${name}.pc.in ${name}.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT headers)
endforeach()

add_custom_command(OUTPUT sparsp.1 sparsp.bash DEPENDS sparsp
  COMMAND sparsp man-page > sparsp.1
  COMMAND sparsp bash-completion > sparsp.bash)
add_custom_target(sparsp_manual ALL DEPENDS sparsp.1 sparsp.bash)
install(TARGETS sparsp COMPONENT cli)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/sparsp.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT cli)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/sparsp.bash RENAME sparsp DESTINATION ${data}/bash-completion/completions COMPONENT cli)

if(SPARSP_HAS_STUDIO)
  set_target_properties(sparsp-studio PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
  install(TARGETS sparsp-studio COMPONENT studio)
  install(FILES sparsp-studio.desktop DESTINATION ${data}/applications COMPONENT studio)
  install(FILES ../assets/icons/sparsp.svg DESTINATION ${data}/icons/hicolor/scalable/apps COMPONENT studio)
endif()

include(Packages.cmake)
