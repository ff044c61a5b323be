# The `adverb` command, and the ways by which a program reaches the device.

find_library(VERBS_LIBRARY ibverbs HINTS ${IBVERBS_LIBRARY_DIRS} REQUIRED)
include_directories(${IBVERBS_INCLUDE_DIRS})

function(add_cli_test name)
  add_test(NAME cli.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${name}.sh)
  set_tests_properties(cli.${name} PROPERTIES LABELS cli
                       ENVIRONMENT "ADVERB_BUILD=${PROJECT_BINARY_DIR};VERBS_LIBRARY=${VERBS_LIBRARY}")
endfunction()

# Builds test-bin/NAME/libibverbs.so.1.
function(add_standin name)
  add_library(standin-${name} SHARED ${name}.c)
  set_target_properties(standin-${name} PROPERTIES OUTPUT_NAME ibverbs SOVERSION 1
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${name})
  target_link_options(standin-${name} PRIVATE
                      -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/standin.map)
endfunction()

add_standin(cards)
add_standin(recorder)

add_executable(pass-through pass_through.c)
target_link_libraries(pass-through PRIVATE standin-recorder ${CMAKE_DL_LIBS})

add_executable(verbs-loader verbs_loader.c)
target_link_libraries(verbs-loader PRIVATE ${CMAKE_DL_LIBS})

add_executable(every-export-test every_export_test.c)
adverb_link_device(every-export-test bench-station PkgConfig::CMOCKA)
add_test(NAME cli.every_export COMMAND every-export-test)
set_tests_properties(cli.every_export PROPERTIES LABELS cli)

add_cli_test(usage)
add_cli_test(env)
add_cli_test(devices)
add_cli_test(exports)

add_executable(top-subject top_subject.c)
adverb_link_device(top-subject adverb)
add_cli_test(top)

# The rest preload the device into the system's programs, which a sanitized device cannot serve.
if(ADVERB_SANITIZE)
  return()
endif()

foreach(program verbs-user verbs-user-asan)
  add_executable(${program} verbs_user.c)
  target_link_libraries(${program} PRIVATE bench-station PkgConfig::IBVERBS)
endforeach()
target_compile_options(verbs-user-asan PRIVATE -fsanitize=address)
target_link_options(verbs-user-asan PRIVATE -fsanitize=address)

add_library(getppid-wrapper SHARED wrapper.c)
set_target_properties(getppid-wrapper PROPERTIES
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
target_link_libraries(getppid-wrapper PRIVATE ${CMAKE_DL_LIBS})
add_executable(bystander bystander.c)
target_link_libraries(bystander PRIVATE getppid-wrapper ${CMAKE_DL_LIBS})

# The plug-in's imports are bound at the first call in one build, and read-only in the other.
add_executable(plugin-host plugin_host.c)
set_target_properties(plugin-host PROPERTIES ENABLE_EXPORTS ON C_VISIBILITY_PRESET default
                      BUILD_RPATH "$ORIGIN/plugins")
target_link_libraries(plugin-host PRIVATE ${CMAKE_DL_LIBS})
foreach(binding lazy now)
  add_library(plugin-${binding} MODULE plugin.c)
  set_target_properties(plugin-${binding} PROPERTIES C_VISIBILITY_PRESET default
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/plugins)
  target_compile_options(plugin-${binding} PRIVATE -fsemantic-interposition)
  target_link_options(plugin-${binding} PRIVATE -Wl,-z,relro,-z,${binding})
  target_link_libraries(plugin-${binding} PRIVATE PkgConfig::IBVERBS rdmacm ${CMAKE_DL_LIBS})
endforeach()

add_executable(cm-user cm_user.c)
target_link_libraries(cm-user PRIVATE PkgConfig::IBVERBS rdmacm)
add_cli_test(findings)

add_cli_test(run)
add_cli_test(install)
