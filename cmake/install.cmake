# What `cmake --install` gives: the headers, the library, a CMake package and a pkg-config file.
# All can be moved together afterwards.
include(CMakePackageConfigHelpers)

# A wheel leaves them out; `--component cpp` takes them from its build folder.
set(for_cpp COMPONENT cpp)
if(SKBUILD)
  list(APPEND for_cpp EXCLUDE_FROM_ALL)
endif()

install(TARGETS rushlight EXPORT rushlight LIBRARY ${for_cpp})
install(DIRECTORY include/rushlight TYPE INCLUDE ${for_cpp})
install(FILES LICENSE TYPE DOC ${for_cpp})

# The library's own dependencies are private, so the package is just its target.
set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/rushlight")
install(EXPORT rushlight NAMESPACE rushlight:: FILE rushlight-config.cmake DESTINATION "${package_folder}" ${for_cpp})
write_basic_package_version_file(rushlight-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/rushlight-config-version.cmake" DESTINATION "${package_folder}" ${for_cpp})

file(RELATIVE_PATH headers_from_library "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
file(CONFIGURE OUTPUT rushlight.pc @ONLY CONTENT [[
libdir=${pcfiledir}/..
includedir=${libdir}/@headers_from_library@

Name: rushlight
Description: Tensors, gradients and exported programs for C++20, and exported programs for C
Version: @PROJECT_VERSION@
Cflags: -I${includedir}
Libs: -L${libdir} -lrushlight
]])
install(FILES "${PROJECT_BINARY_DIR}/rushlight.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig" ${for_cpp})
