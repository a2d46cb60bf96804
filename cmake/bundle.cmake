# Run by CPack on a build that is not the portable one. The tarball gets a copy of each library that cuvet needs, with its
# licence, except for the C and C++ runtimes, which must be the ones that the checked program uses.
set(root ${CPACK_TEMPORARY_INSTALL_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX})
cmake_path(NORMAL_PATH root)
file(GLOB libraries ${root}/lib/cuvet/*.so)
# dpkg-shlibdeps passes over what is not executable.
file(CHMOD ${libraries} PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
if(NOT CPACK_GENERATOR STREQUAL "TGZ")
  return()
endif()

function(set_run_path file path)
  execute_process(COMMAND patchelf --set-rpath ${path} ${file} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

function(copy_licence library)
  file(REAL_PATH ${library} real)
  cmake_path(GET real FILENAME name)
  execute_process(COMMAND dpkg-query --search */${name} OUTPUT_VARIABLE owner COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCH "^[^:]+" package "${owner}")
  file(MAKE_DIRECTORY ${root}/share/doc/cuvet/bundled)
  file(COPY_FILE /usr/share/doc/${package}/copyright ${root}/share/doc/cuvet/bundled/${package}.copyright)
endfunction()

set(CMAKE_GET_RUNTIME_DEPENDENCIES_PLATFORM linux+elf)
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${root}/bin/cuvet LIBRARIES ${libraries} RESOLVED_DEPENDENCIES_VAR needed
     PRE_EXCLUDE_REGEXES "^libcuvet" "^ld-linux" "^lib(c|m|mvec|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so")
file(MAKE_DIRECTORY ${root}/lib/cuvet/bundled)
foreach(library ${needed})
  cmake_path(GET library FILENAME name)
  file(COPY_FILE ${library} ${root}/lib/cuvet/bundled/${name})
  set_run_path(${root}/lib/cuvet/bundled/${name} "$ORIGIN")
  copy_licence(${library})
endforeach()
foreach(library ${libraries})
  set_run_path(${library} "$ORIGIN:$ORIGIN/bundled")
endforeach()
set_run_path(${root}/bin/cuvet "$ORIGIN/../lib/cuvet/bundled")
