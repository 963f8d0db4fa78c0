find_package(GTest REQUIRED)

# One program for each folder, linked with the parts that it names.
function(rushlight_test folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(TRANSFORM ARGN PREPEND "rushlight_")
  add_executable(${folder}_test ${sources})
  target_link_libraries(${folder}_test PRIVATE ${ARGN} GTest::gtest_main)
  rushlight_compile_by_folder(${folder}_test)
  add_test(NAME ${folder} COMMAND ${folder}_test)
endfunction()

rushlight_test(base base)
rushlight_test(routines base routines)
rushlight_test(loops base loops)
rushlight_test(symbolic base graph)
rushlight_test(core base routines factorizations loops graph ops compiler gpu tensor)
rushlight_test(io base routines factorizations loops graph ops compiler gpu tensor io)
target_compile_definitions(io_test PRIVATE SAMPLES="${PROJECT_SOURCE_DIR}/tests/python/export/recorded")
