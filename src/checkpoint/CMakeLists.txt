pkg_check_modules(SODIUM REQUIRED IMPORTED_TARGET libsodium)
pkg_check_modules(FUSE REQUIRED IMPORTED_TARGET fuse3)
pkg_check_modules(GCRYPT REQUIRED IMPORTED_TARGET libgcrypt)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)

# The formats and the store know no RDMA, so that tests and fuzz targets can link them alone.
file(GLOB sources CONFIGURE_DEPENDS format/*.c store/*.c)
add_library(adverb-store STATIC ${sources})
target_link_libraries(adverb-store PUBLIC PkgConfig::SODIUM PkgConfig::XXHASH Threads::Threads)

include(CheckLibraryExists)
include(CheckIncludeFile)
check_include_file(xxh_x86dispatch.h XXH_DISPATCH_DECLARED)
check_library_exists(xxhash XXH3_128bits_dispatch "${XXHASH_LIBDIR}" XXH_DISPATCH_DEFINED)
if(XXH_DISPATCH_DECLARED AND XXH_DISPATCH_DEFINED)
  target_compile_definitions(adverb-store PRIVATE HAVE_XXH_DISPATCH)
endif()

file(GLOB sources CONFIGURE_DEPENDS link/*.c client/*.c copy/*.c mount/*.c server/*.c)
target_sources(adverb PRIVATE ${sources})
target_link_libraries(adverb PRIVATE adverb-store PkgConfig::FUSE PkgConfig::GCRYPT)
