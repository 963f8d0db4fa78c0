# The extension holds the whole library, but for Gloo's engine, which is loaded when it is asked for.
find_package(Python REQUIRED COMPONENTS Interpreter)

# Asked of the interpreter itself, because FindPython does not know where Debian keeps PyPy's headers.
function(rushlight_ask_python variable expression)
  execute_process(COMMAND "${Python_EXECUTABLE}" -c "import sys, sysconfig; print(${expression})"
                  OUTPUT_VARIABLE answer OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${variable} "${answer}" PARENT_SCOPE)
endfunction()
rushlight_ask_python(python_headers "sysconfig.get_paths()['include']")
rushlight_ask_python(python_kind "sys.implementation.name")
rushlight_ask_python(python_suffix "sysconfig.get_config_var('EXT_SUFFIX')")

find_path(dlpack_headers dlpack/dlpack.h REQUIRED)

file(GLOB python_sources CONFIGURE_DEPENDS src/python/*.cpp src/distributed/*.cpp)
add_library(_C MODULE ${python_sources})
target_include_directories(_C SYSTEM PRIVATE "${python_headers}" "${dlpack_headers}")
target_link_libraries(_C PRIVATE ${rushlight_parts})
rushlight_compile_by_folder(_C)
if(python_kind STREQUAL "cpython" AND Python_VERSION VERSION_GREATER_EQUAL 3.11)
  target_compile_definitions(_C PRIVATE Py_LIMITED_API=0x030B0000)
  set(python_suffix ".abi3.so")
endif()
set_target_properties(_C PROPERTIES PREFIX "" SUFFIX "${python_suffix}")
install(TARGETS _C LIBRARY DESTINATION rushlight)

if(RUSHLIGHT_GLOO)
  find_library(gloo_library gloo REQUIRED)
  find_path(gloo_headers gloo/allreduce.h REQUIRED)
  add_library(_gloo MODULE src/distributed/gloo/gloo_engine.cpp src/distributed/gloo/reductions.cpp)
  target_include_directories(_gloo SYSTEM PRIVATE "${gloo_headers}")
  target_link_libraries(_gloo PRIVATE rushlight_settings "${gloo_library}")
  target_compile_options(_gloo PRIVATE -fopenmp-simd)
  rushlight_compile_by_folder(_gloo)
  set_target_properties(_gloo PROPERTIES PREFIX "")
  add_dependencies(_C _gloo)
  install(TARGETS _gloo LIBRARY DESTINATION rushlight)
endif()
