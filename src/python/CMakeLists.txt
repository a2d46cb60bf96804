# The Python package, which libcuvet.so finds beside itself.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py *.typed)
foreach(source ${sources})
  set(copy ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/python/${source})
  add_custom_command(OUTPUT ${copy} DEPENDS ${source} VERBATIM
                     COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/${source} ${copy})
  list(APPEND copies ${copy})
endforeach()
add_custom_target(cuvet-python ALL DEPENDS ${copies})
add_dependencies(cuvet-preload cuvet-python)
