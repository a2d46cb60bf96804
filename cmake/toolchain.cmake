# If scripts/setup.sh has put conda-forge's toolchain into the build folder, this is the portable build.
if(SKBUILD)
  # pip's isolation is meant for the build back end, and would hide pip itself from the script.
  execute_process(COMMAND ${CMAKE_COMMAND} -E env --unset=PYTHONPATH --unset=PYTHONNOUSERSITE CUVET_BUILD=${CMAKE_BINARY_DIR}
                          bash ${CMAKE_SOURCE_DIR}/scripts/setup.sh wheel COMMAND_ERROR_IS_FATAL ANY)
endif()
if(EXISTS ${CMAKE_BINARY_DIR}/toolchain/toolchain.txt)
  set(CUVET_TOOLCHAIN ${CMAKE_BINARY_DIR}/toolchain)
  set(CMAKE_C_COMPILER ${CUVET_TOOLCHAIN}/bin/gcc)
  set(CMAKE_CXX_COMPILER ${CUVET_TOOLCHAIN}/bin/g++)
  set(CUVET_GFORTRAN ${CUVET_TOOLCHAIN}/bin/gfortran)
  list(PREPEND CMAKE_PREFIX_PATH ${CUVET_TOOLCHAIN})
endif()
