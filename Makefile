# Short names for the usual CMake and CTest commands; docs/development.md describes each.
BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
WERROR ?= OFF
ROUNDS ?= 9
ROWS ?=
PLOT ?=
BASELINE ?=
FUZZ_SECONDS ?= 60
TARGETS ?=
NEWER ?=
RUNS ?=

comma = ,
configure = cmake -S . -B "$(1)" --log-level=WARNING $(2)
configure_tests = $(call configure,$(1),-G Ninja -DADVERB_TESTS=ON -DADVERB_WERROR=$(WERROR) $(2))
compile = MAKEFLAGS=--no-print-directory cmake --build "$(1)" --parallel $(JOBS)
run_tests = cd "$(1)" && ctest --output-on-failure --no-tests=error --timeout 300 --parallel $(JOBS) \
	$(2) && grep -a '^this machine lacks: ' Testing/Temporary/LastTest.log | sort | uniq -c

.PHONY: all demo test test-plain test-asan test-tsan test-build asan-build tsan-build
.PHONY: lint soak fuzz interop conformance bench install clean
.PHONY: package portability abi-baseline
# The tests spin on two cores each, and apt takes one caller at a time.
.NOTPARALLEL:

all:
	@scripts/install-packages.sh build
	$(call configure,$(BUILD))
	$(call compile,$(BUILD))

demo: all
	"$(BUILD)/bin/adverb" perf

# Only bash expands the tilde of PREFIX=~/.local.
install: all
	cmake --install "$(BUILD)" --prefix "$(patsubst ~/%,$(HOME)/%,$(PREFIX))"

package: all
	@scripts/install-packages.sh package
	cd "$(BUILD)" && cpack

# The sanitizers' builds use the time that the plain tests spend waiting. If one fails, its own
# target shows why.
test: test-build
	chrt --idle 0 $(MAKE) asan-build tsan-build >/dev/null 2>&1 & \
	($(call run_tests,$(BUILD)-test)); status=$$?; wait; exit $$status
	$(MAKE) test-asan test-tsan

test-build:
	@scripts/install-packages.sh build test
	$(call configure_tests,$(BUILD)-test)
	$(call compile,$(BUILD)-test)

test-plain: test-build
	$(call run_tests,$(BUILD)-test)

asan-build: SANITIZE = address,undefined
tsan-build: SANITIZE = thread
# Only the programs that its tests name.
tsan-build: ONLY = --target $$(ctest --test-dir "$(BUILD)-tsan" -N -V -L threads 2>&1 | \
	grep -oE 'test-bin/[a-z][a-z_-]+' | sort -u)
asan-build tsan-build: %-build:
	@scripts/install-packages.sh build test
	$(call configure_tests,$(BUILD)-$*,-DADVERB_SANITIZE=$(SANITIZE))
	$(call compile,$(BUILD)-$*) $(ONLY)

test-asan: asan-build
	$(call run_tests,$(BUILD)-asan,-LE no-sanitizer)

test-tsan: export TSAN_OPTIONS = halt_on_error=1
test-tsan: tsan-build
	$(call run_tests,$(BUILD)-tsan,-LE no-sanitizer -L threads)

soak: test-build
	$(call run_tests,$(BUILD)-test,-C soak -L soak)

fuzz:
	@scripts/install-packages.sh build test fuzz
	CC=clang $(call configure_tests,$(BUILD)-fuzz,-DADVERB_FUZZ=ON -DADVERB_SANITIZE=address$(comma)undefined)
	fuzz/run.sh "$(BUILD)-fuzz" $(FUZZ_SECONDS) $(TARGETS)

interop: all
	@scripts/install-packages.sh test interop
	ADVERB_BUILD="$(BUILD)" tests/interop/run.sh
	ADVERB_BUILD="$(BUILD)" tests/interop/nfs.sh
	ADVERB_BUILD="$(BUILD)" tests/interop/library.sh
	ADVERB_BUILD="$(BUILD)" tests/interop/migration.sh

conformance: test-build
	@scripts/install-packages.sh test conformance
	ADVERB_BUILD="$$(realpath "$(BUILD)-test")" NEWER="$(NEWER)" tests/conformance/run.sh '$(RUNS)'

portability:
	@scripts/install-packages.sh build portability
	JOBS=$(JOBS) tests/release/portability.sh "$(BUILD)/portability" $(TARGETS)

abi-baseline: all
	@scripts/install-packages.sh test
	ADVERB_BUILD="$(BUILD)" tests/release/abi.sh renew

bench: test-build
	@scripts/install-packages.sh bench
	$(call compile,$(BUILD)-test) --target adverb-device-bare
	bench/run.sh --build "$(BUILD)-test" --rounds $(ROUNDS) $(if $(PLOT),--plot "$(PLOT)") \
		$(if $(BASELINE),--baseline "$(patsubst ~/%,$(HOME)/%,$(BASELINE))") $(patsubst %,'%',$(ROWS))

lint:
	@scripts/install-packages.sh build test lint
	$(call configure_tests,$(BUILD)-lint)
	scripts/lint.sh "$(BUILD)-lint"

clean:
	rm -rf "$(BUILD)" "$(BUILD)-test" "$(BUILD)-asan" "$(BUILD)-tsan" "$(BUILD)-lint" "$(BUILD)-fuzz"
