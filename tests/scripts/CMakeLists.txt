# The scripts behind the Makefile's targets, against mock tools.
foreach(name isolation layers packages targets)
  add_fabric_test(scripts.${name} "scripts;no-sanitizer"
                  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${name}.sh)
endforeach()
