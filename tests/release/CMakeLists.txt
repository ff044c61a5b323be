# What users install and are promised. A program without the sanitizer cannot load a library with it.
if(ADVERB_SANITIZE)
  return()
endif()

foreach(name install surface abi help manual)
  add_fabric_test(release.${name} release COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${name}.sh)
endforeach()
# It compiles the whole source, so it starts first.
set_tests_properties(release.install PROPERTIES TIMEOUT 1200 COST 1000)
