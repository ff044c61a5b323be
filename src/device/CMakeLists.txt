file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(adverb-device SHARED ${sources})
# Only the headers of libibverbs: a program brings its own copy of the library, or none.
target_include_directories(adverb-device PRIVATE ${IBVERBS_INCLUDE_DIRS})
target_link_libraries(adverb-device PRIVATE adverb-base PkgConfig::ISAL Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(adverb-device PRIVATE -Wl,-z,nodelete -Wl,-z,defs -Wl,-Bsymbolic-functions)
# Our own calls must reach the allocator and the hooks that the program's do.
foreach(name free realloc mmap munmap mremap mprotect)
  target_link_options(adverb-device PRIVATE -Wl,--export-dynamic-symbol=${name})
endforeach()
# ThreadSanitizer must see our own calls of close(), or it takes a reused number for a race.
if(ADVERB_SANITIZE STREQUAL "thread")
  target_link_options(adverb-device PRIVATE -Wl,--export-dynamic-symbol=close)
endif()
install(TARGETS adverb-device EXPORT adverb LIBRARY DESTINATION lib)

# Of libiberty only the C++ demangler is linked in, whose licence allows that without condition.
find_library(IBERTY_LIBRARY libiberty.a REQUIRED)
target_link_libraries(adverb-device PRIVATE ${IBERTY_LIBRARY})
target_link_options(adverb-device PRIVATE -Wl,--exclude-libs,libiberty.a)

# GCC comes with libbacktrace, which gives the checker's stacks their files and lines.
execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libbacktrace.a
                OUTPUT_VARIABLE libbacktrace OUTPUT_STRIP_TRAILING_WHITESPACE)
get_filename_component(gcc_directory "${libbacktrace}" DIRECTORY)
if(EXISTS "${libbacktrace}" AND EXISTS "${gcc_directory}/include/backtrace.h")
  set_source_files_properties(inspect/check/symbols.c PROPERTIES COMPILE_DEFINITIONS
                              BACKTRACE_HEADER="${gcc_directory}/include/backtrace.h")
  target_link_libraries(adverb-device PRIVATE ${libbacktrace})
  target_link_options(adverb-device PRIVATE -Wl,--exclude-libs,libbacktrace.a,--wrap=dl_iterate_phdr)
endif()

# These run before a sanitizer is ready, and dlopen and dlsym must leave by a tail call.
file(GLOB libc_sources CONFIGURE_DEPENDS libc/*.c)
set_source_files_properties(${libc_sources} PROPERTIES
                            COMPILE_OPTIONS "-O2;-foptimize-sibling-calls;-fno-sanitize=all;-fno-lto")

adverb_inline_across_files(adverb-device)

# For `make bench`: the same device with the tests for faults, checker and trace compiled out.
if(ADVERB_TESTS)
  add_library(adverb-device-bare SHARED EXCLUDE_FROM_ALL ${sources})
  foreach(property INCLUDE_DIRECTORIES LINK_LIBRARIES LINK_OPTIONS INTERPROCEDURAL_OPTIMIZATION)
    get_property(value TARGET adverb-device PROPERTY ${property})
    set_property(TARGET adverb-device-bare PROPERTY ${property} ${value})
  endforeach()
  target_compile_definitions(adverb-device-bare PRIVATE INSPECTABLE=0)
  set_target_properties(adverb-device-bare PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endif()
