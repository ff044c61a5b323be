cmake_minimum_required(VERSION 3.18)
project(adverb VERSION 0.2.0 LANGUAGES C)

option(ADVERB_TESTS "Build the tests, examples and benchmarks" OFF)
string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" stands_alone)
option(ADVERB_INSTALL "Install all of adverb, and not only the libraries that programs load"
       ${stands_alone})
option(ADVERB_WERROR "Treat compiler warnings as errors" OFF)
option(ADVERB_FUZZ "Build the fuzz targets for libFuzzer, which needs clang" OFF)
set(ADVERB_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

# Within another project, the type of build is that project's to choose.
if(NOT CMAKE_BUILD_TYPE AND stands_alone)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The build tree has the shape of an installation, so that bin/adverb finds lib/ in either.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_INSTALL_RPATH "$ORIGIN/../lib")
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

add_compile_definitions(_GNU_SOURCE ADVERB_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2
                    -Wundef -Wvla)
if(ADVERB_WERROR)
  add_compile_options(-Werror)
endif()
if(ADVERB_SANITIZE)
  # -O1 with line tables alone compiles in half the time, and its reports are as good.
  add_compile_options(-fsanitize=${ADVERB_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -UNDEBUG -O1 -g1)
  add_link_options(-fsanitize=${ADVERB_SANITIZE})
endif()
if(ADVERB_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
include_directories(include src)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(IBVERBS REQUIRED IMPORTED_TARGET libibverbs)
pkg_check_modules(ISAL REQUIRED IMPORTED_TARGET libisal)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

# Links a program so that the software device comes before libibverbs in symbol order.
function(adverb_link_device target)
  target_link_options(${target} PRIVATE -Wl,--no-as-needed)
  target_link_libraries(${target} PRIVATE adverb-device ${ARGN} PkgConfig::IBVERBS)
endfunction()

# A message passes through a dozen files, and inlining across them is worth a tenth of its time.
include(CheckIPOSupported)
check_ipo_supported(RESULT can_inline_across_files LANGUAGES C)
function(adverb_inline_across_files target)
  if(can_inline_across_files AND NOT ADVERB_SANITIZE)
    set_target_properties(${target} PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
  endif()
endfunction()

# A folder that is excluded installs nothing.
if(NOT ADVERB_INSTALL)
  set(exclusion EXCLUDE_FROM_ALL)
endif()
foreach(part base device engine endpoint provider checkpoint perf cli)
  add_subdirectory(src/${part} ${exclusion})
endforeach()
add_subdirectory(packaging ${exclusion})
add_subdirectory(man ${exclusion})
if(NOT ADVERB_INSTALL)
  include(packaging/embedded.cmake)
endif()

if(ADVERB_TESTS)
  enable_testing()
  include(tests/isolate.cmake)
  pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
  foreach(part examples bench tests fuzz)
    add_subdirectory(${part})
  endforeach()
endif()
