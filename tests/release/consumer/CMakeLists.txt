# Somebody else's project. It fetches adverb from ADVERB_URL if that is set, and else finds it.
cmake_minimum_required(VERSION 3.18)
project(consumer C CXX)

if(ADVERB_URL)
  include(FetchContent)
  FetchContent_Declare(adverb GIT_REPOSITORY ${ADVERB_URL} GIT_TAG main)
  FetchContent_MakeAvailable(adverb)
  set(examples ${adverb_SOURCE_DIR}/examples)
else()
  find_package(adverb 0.1 REQUIRED)
  set(examples ${adverb_DIR}/../../../share/doc/adverb/examples)
endif()

set(CMAKE_CXX_STANDARD 20)
add_link_options(-Wl,--as-needed)

add_executable(example ${examples}/epoll_loop.c)
add_executable(options options.cpp)
target_link_libraries(example PRIVATE adverb::adverb)
target_link_libraries(options PRIVATE adverb::adverb)

# The device must win although it is named last.
add_executable(linked first_device.c)
target_link_libraries(linked PRIVATE ibverbs adverb::device)
install(TARGETS example options linked)

add_executable(unlinked first_device.c)
target_link_libraries(unlinked PRIVATE ibverbs)
enable_testing()
add_test(NAME unlinked COMMAND adverb::command run -- $<TARGET_FILE:unlinked>)
