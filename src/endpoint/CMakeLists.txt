file(GLOB sources CONFIGURE_DEPENDS *.c protocol/*.c)
target_sources(adverb PRIVATE ${sources})
target_link_libraries(adverb PRIVATE PkgConfig::ISAL)
