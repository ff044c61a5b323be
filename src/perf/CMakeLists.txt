file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(adverb-perf STATIC ${sources} ../common/error.c ../common/qp_states.c)
set_source_files_properties(../common/error.c PROPERTIES
                            COMPILE_DEFINITIONS adv_last_error=perf_last_error)
target_link_libraries(adverb-perf PRIVATE adverb adverb-base PkgConfig::IBVERBS PkgConfig::JANSSON Threads::Threads m)
target_include_directories(adverb-perf PUBLIC ${IBVERBS_INCLUDE_DIRS})
