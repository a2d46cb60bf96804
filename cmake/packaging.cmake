# `make install` and `make package`. The installed tree finds its parts from the launcher's place, so it can be moved.
include(CMakePackageConfigHelpers)

# The build folder is laid out like an installation, so find_package(cuvet) can be pointed at either.
set(package_folder ${PROJECT_BINARY_DIR}/lib/cmake/cuvet)
configure_file(cmake/cuvet-config.cmake ${package_folder}/cuvet-config.cmake COPYONLY)
write_basic_package_version_file(${package_folder}/cuvet-config-version.cmake COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/include SYMBOLIC)

# cuvet_prints(FILE ARGUMENT...): share/FILE holds what the launcher prints for these arguments.
function(cuvet_prints file)
  set(output ${PROJECT_BINARY_DIR}/share/${file})
  cmake_path(GET output PARENT_PATH folder)
  add_custom_command(TARGET cuvet_manuals POST_BUILD VERBATIM
                     COMMAND ${CMAKE_COMMAND} -E make_directory ${folder}
                     COMMAND cuvet ${ARGN} > ${output})
endfunction()
add_custom_target(cuvet_manuals ALL DEPENDS cuvet)
cuvet_prints(man/man1/cuvet.1 man-page)
cuvet_prints(bash-completion/completions/cuvet completion bash)
cuvet_prints(fish/vendor_completions.d/cuvet.fish completion fish)

set(CMAKE_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ
                                                WORLD_EXECUTE)
install(PROGRAMS $<TARGET_FILE:cuvet> DESTINATION bin)
install(DIRECTORY ${PROJECT_BINARY_DIR}/lib/cuvet ${PROJECT_BINARY_DIR}/lib/cmake DESTINATION lib PATTERN __pycache__ EXCLUDE)
install(DIRECTORY ${PROJECT_BINARY_DIR}/share DESTINATION .)
install(DIRECTORY include DESTINATION . OPTIONAL)
install(DIRECTORY docs examples DESTINATION share/doc/cuvet USE_SOURCE_PERMISSIONS)
install(FILES README.md CHANGELOG.md LICENSE DESTINATION share/doc/cuvet)
if(SKBUILD)
  install(DIRECTORY packaging/wheel/cuvet DESTINATION ${SKBUILD_PLATLIB_DIR} FILES_MATCHING PATTERN *.py)
endif()

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_FILE_NAME cuvet-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The cuvet project")
set(CPACK_PACKAGE_DESCRIPTION "Runs an unmodified CUDA program in C++, Fortran or Python, on a GPU or without one,\n\
and reports each memory mistake with its line, variable, sizes and fix.")
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
if(CUVET_TOOLCHAIN)
  install(DIRECTORY ${CUVET_TOOLCHAIN}/licences DESTINATION share/doc/cuvet)
  install(CODE "set(root \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}\")
                file(GLOB binaries \"\${root}/bin/cuvet\" \"\${root}/lib/cuvet/*.so\")
                execute_process(COMMAND [[${CMAKE_STRIP}]] --strip-unneeded \${binaries} COMMAND_ERROR_IS_FATAL ANY)")
  set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE amd64)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= 2.28)")
else()
  set(CPACK_PRE_BUILD_SCRIPTS ${PROJECT_SOURCE_DIR}/cmake/bundle.cmake)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  # dpkg-shlibdeps does not always trace the link in LLVM's own folder to its package.
  set(CPACK_DEBIAN_PACKAGE_DEPENDS libllvm19)
endif()
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "gdb, gfortran")
include(CPack)
