# Within another project adverb installs the two libraries that its programs load, and has those
# programs find them from the bin/ of any prefix.
install(TARGETS adverb adverb-device LIBRARY DESTINATION lib NAMELINK_SKIP)
# In a file, since CMake's generators mangle a dollar sign among link options.
set(run_path ${PROJECT_BINARY_DIR}/run-path.rsp)
file(CONFIGURE OUTPUT ${run_path} CONTENT "-rpath $ORIGIN/../lib\n" @ONLY)
target_link_options(adverb-with-device INTERFACE "LINKER:@${run_path}")

# For adverb::command.
add_custom_target(adverb-command ALL)
add_dependencies(adverb-command adverb-cli adverb-device adverb-fi)
