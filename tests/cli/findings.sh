#!/usr/bin/env bash
# What a CI job under --error-exitcode relies on: whose leaks count, readable names, suppression files.
source "$(dirname "$0")/common.sh"
unset ADVERB_SUPPRESS ADVERB_SUPPRESS_FILE

strict=("$adverb" run --fabric "findings-$$" --error-exitcode 99)
leaky=("$programs/cm-user" pd)

test_the_pd_of_librdmacm_is_no_leak() {
	prints '' "${strict[@]}" "$programs/cm-user"
}

test_what_the_program_could_have_freed_is_still_one() {
	exits 99 "${strict[@]}" "${leaky[@]}"
	mentions err '[leak]: The PD'
	mentions err '1 error,'
	exits 99 "${strict[@]}" "$programs/cm-user" qp
	mentions err '[leak]: The QP'
}

# Stand-ins for Open MPI 5, which never frees the PD that it opens to ask UCX what it can do.
test_the_pd_of_libmpi_is_no_leak_and_that_of_another_library_is() {
	local library

	cat >library.c <<-'END'
		#include <infiniband/verbs.h>
		int main(void) { return !ibv_alloc_pd(ibv_open_device(*ibv_get_device_list(0))); }
	END
	for library in mpi mine; do
		cc -shared -fPIC library.c -o "lib$library.so" -libverbs
		cc "./lib$library.so" -o $library
	done
	prints '' "${strict[@]}" ./mpi
	exits 99 "${strict[@]}" ./mine
}

test_cxx_names_are_demangled_and_match_either_way() {
	local debug pattern

	cat >pool.cc <<-'END'
		#include <infiniband/verbs.h>
		namespace rdma {
		template <class T, int N> struct Pool {
			bool grow(ibv_context *context) { return ibv_alloc_pd(context); }
		};
		}
		int main() { return !rdma::Pool<char, 3>().grow(ibv_open_device(*ibv_get_device_list(0))); }
	END
	for debug in -g0 -g; do
		g++ $debug -rdynamic pool.cc -o pool -libverbs
		exits 99 "${strict[@]}" --check-log log ./pool
		mentions err 'at rdma::Pool<char, 3>::grow (pool'
		mentions log '"function":"rdma::Pool<char, 3>::grow"'
	done
	for pattern in 'rdma::Pool<char??3>::grow' '_ZN4rdma4Pool*'; do
		prints '' "${strict[@]}" --suppress "leak:$pattern" ./pool
	done
}

test_a_file_suppresses_as_people_save_it() {
	local text

	for text in 'leak:main' '# why\n\nrefused\n  leak:main  # because\n' \
		'\xef\xbb\xbfrefused,\r\nLEAK:cm-user,\r\n' 'refused, leak:ma?n\n'; do
		printf %b "$text" >list
		prints '' "${strict[@]}" --suppress-file list env -C / "${leaky[@]}"
	done
	printf '# leak\nrefused # leak\nleak:other\n' >list
	exits 99 "${strict[@]}" --suppress-file list "${leaky[@]}"
	prints '' "${strict[@]}" --suppress-file list --suppress leak "${leaky[@]}"
}

test_the_device_reads_the_file_itself() {
	local preloaded=(env "LD_PRELOAD=$device" ADVERB_DEVICES=software ADVERB_ERROR_EXITCODE=99
		ADVERB_SUPPRESS_FILE=list "${leaky[@]}")

	exits 99 "${preloaded[@]}"
	mentions err 'ADVERB_SUPPRESS_FILE: it cannot be read (No such file'
	seq -f 'leak:other%g' 999 >list
	echo leak:main >>list
	prints '' "${preloaded[@]}"
}

test_a_bad_file_is_refused_with_its_line() {
	local run=("$adverb" run --suppress-file list true)

	refuses 2 "'list': it cannot be read (No such file" "${run[@]}"
	printf 'leak\n\nleaks\n' >list
	refuses 2 'line 3 must be KIND' "${run[@]}"
	echo 'leak:Pool<char, 3>' >list
	refuses 2 '? for each space' "${run[@]}"
	echo leak | iconv -t UTF-16 >list
	refuses 2 'line 1 is too long, or is not UTF-8' "${run[@]}"
	seq -f 'leak:f%g' 1001 >list
	refuses 2 'line 1001 is past the limit' "${run[@]}"
	rm list
	mkfifo list
	refuses 2 'must be a regular file' "${run[@]}"
}

run_tests
