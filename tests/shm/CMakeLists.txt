# Parts of the shared-memory link that need no peer. tests/device has the rest.
add_executable(shm-method method.c ${PROJECT_SOURCE_DIR}/src/device/shm/method.c)
target_link_libraries(shm-method PRIVATE PkgConfig::CMOCKA)
add_test(NAME shm.method COMMAND shm-method)
