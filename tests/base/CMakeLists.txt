add_executable(base-stats stats.c)
target_link_libraries(base-stats PRIVATE adverb-base PkgConfig::CMOCKA Threads::Threads)
add_test(NAME base.stats COMMAND base-stats)
set_tests_properties(base.stats PROPERTIES LABELS "base;threads")

add_executable(base-values values.c)
target_link_libraries(base-values PRIVATE adverb-base PkgConfig::CMOCKA)
add_test(NAME base.values COMMAND base-values)
set_tests_properties(base.values PROPERTIES LABELS base)

add_executable(base-vectors vectors.c)
target_link_libraries(base-vectors PRIVATE adverb-store PkgConfig::ISAL PkgConfig::CMOCKA)
add_test(NAME base.vectors COMMAND base-vectors)
set_tests_properties(base.vectors PROPERTIES LABELS "base;no-sanitizer")

add_executable(base-locks locks.c)
target_link_libraries(base-locks PRIVATE adverb-base PkgConfig::CMOCKA Threads::Threads)
add_test(NAME base.locks COMMAND base-locks)
set_tests_properties(base.locks PROPERTIES LABELS "base;threads")
