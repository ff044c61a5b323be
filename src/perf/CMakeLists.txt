file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(adverb-perf STATIC ${sources})
target_link_libraries(adverb-perf PRIVATE adverb adverb-base PkgConfig::IBVERBS PkgConfig::JANSSON Threads::Threads m)
target_include_directories(adverb-perf PUBLIC ${IBVERBS_INCLUDE_DIRS})
