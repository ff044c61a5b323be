# tests/cm/example.sh runs by_name, tests/endpoint/commands.sh tagged, and tests/engine/examples.sh
# the rest. tests/provider builds and runs halo.
foreach(name echo waiting srq_server datagram write_immediate epoll_loop by_name tagged)
  add_executable(example-${name} ${name}.c)
  adverb_link_device(example-${name} adverb)
endforeach()

# tests/checkpoint/hosts.sh runs this one.
pkg_check_modules(MPI REQUIRED IMPORTED_TARGET ompi-c)
add_executable(example-heat heat.c)
adverb_link_device(example-heat adverb PkgConfig::MPI)
