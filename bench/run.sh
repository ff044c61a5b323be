#!/usr/bin/env bash
# Measures adverb, its peers and the machine's limits in turn, and prints the table of ratios.
set -euo pipefail
export LC_ALL=C
here=$(dirname "$0")
source "$here/../tests/shell/hosts.sh"
source "$here/../scripts/pair.sh"

usage() {
	cat <<EOF
usage: bench/run.sh [OPTION...] [ROW...]

  --build DIRECTORY     a build with -DADVERB_TESTS=ON (default build-test)
  --baseline DIRECTORY  another such build, to take the place of each row's reference
  --rounds COUNT        how often to run each timed row (default 9)
  --plot FILE           draw the size_* rows there, as SVG
  BENCH_CPUS=A,B        the two CPUs to use (default: the first two allowed)
  BENCH_UCX=A:B         ucx_perftest programs to run beside the one on PATH

A ROW may be a pattern. Rows: ${all_rows[*]}
EOF
}

die() {
	printf 'bench: %s\n' "$1" >&2
	exit "${2:-1}"
}

all_rows=()
declare -A kind heading own_measure reference_name reference_measure

add_row() {
	all_rows+=("$2")
	kind[$2]=$1
	printf -v "heading[$2]" '%s\t%s\t%s\t%s\t%s' "${@:1:5}"
	own_measure[$2]=$6
	reference_name[$2]=${7:-}
	reference_measure[$2]=${8:-}
}

# The files in rows/ are made of these two. A measure is a command from measures/ that prints one
# number.
#
#   timed NAME UNIT '<='|'>='|'1+-' FACTOR MEASURE REFERENCE_NAME REFERENCE_MEASURE
#   counted NAME UNIT '<'|'<='|'>=' BOUND MEASURE
#
# A timed row's target is its measure's ratio to the reference, or `none`. A reference that uses `ucx` is
# run with each installed UCX, and the fastest counts.
timed() {
	add_row timed "$@"
}

counted() {
	add_row counted "$@"
}

parse_arguments() {
	local row matched

	build=build-test baseline="" rounds=9 plot="" rows=()
	while (($#)); do
		case $1 in
		--build | --baseline | --rounds | --plot)
			(($# > 1)) || die "$1 needs a value" 2
			printf -v "${1#--}" %s "$2"
			shift
			;;
		--help | -h)
			usage
			exit
			;;
		*)
			matched=false
			for row in "${all_rows[@]}"; do
				# shellcheck disable=SC2053
				[[ $row == $1 ]] || continue
				matched=true
				[[ " ${rows[*]} " == *" $row "* ]] || rows+=("$row")
			done
			$matched || die "no row ${1@Q}; there are: ${all_rows[*]}" 2
			;;
		esac
		shift
	done
	((${#rows[@]})) || rows=("${all_rows[@]}")
	[[ $rounds =~ ^[1-9][0-9]{0,3}$ ]] || die "--rounds must be 1 to 9999, not ${rounds@Q}" 2
	[[ -x $build/test-bin/bench-limits ]] ||
		die "${build@Q} holds no built benchmarks; run: make bench" 2
	build=$(realpath -- "$build")
	[[ $baseline ]] || return 0
	[[ -x $baseline/bin/adverb ]] ||
		die "the baseline ${baseline@Q} holds no bin/adverb; name another tree's build-test" 2
	baseline=$(realpath -- "$baseline")
}

choose_cpus() {
	local allowed range

	if [[ ${BENCH_CPUS:-} ]]; then
		IFS=, read -ra cpus <<<"$BENCH_CPUS"
		[[ $BENCH_CPUS =~ ^[0-9]+,[0-9]+$ && ${cpus[0]} != "${cpus[1]}" ]] ||
			die "BENCH_CPUS must name two CPUs, as in 0,2, not ${BENCH_CPUS@Q}" 2
		return
	fi
	allowed=$(awk '$1 == "Cpus_allowed_list:" { print $2 }' /proc/self/status)
	mapfile -t cpus < <(for range in ${allowed//,/ }; do seq "${range%-*}" "${range#*-}"; done)
	((${#cpus[@]} > 1)) || skip_for_lack "a second CPU beside $allowed"
}

# Fills `ucx_programs`, from the name that the table shows to the program.
find_ucx() {
	local program programs version

	IFS=: read -ra programs <<<"${BENCH_UCX:-}"
	program=$(command -v ucx_perftest) && programs+=("$program")
	((${#programs[@]})) || die "no ucx_perftest; install ucx-utils, or name one in BENCH_UCX"
	for program in "${programs[@]}"; do
		[[ -f $program && -x $program ]] ||
			die "BENCH_UCX must list ucx_perftest programs, and ${program@Q} is none" 2
		version=$("${program%/*}/ucx_info" -v 2>/dev/null |
			sed -nE 's/^#.*[Vv]ersion[ :=]+([0-9.]+).*/\1/p;T;q') || true
		while [[ ${ucx_programs[UCX $version]:-} ]]; do
			version+="'"
		done
		ucx_programs[UCX $version]=$program
	done
}

# sample ROW WHO MEASURE
sample() {
	local command value

	read -ra command <<<"$3"
	if ! "${command[@]}" >"$scratch/value" || ! value=$(<"$scratch/value") ||
		[[ ! $value =~ ^[0-9]+(\.[0-9]+)?$ ]]; then
		pair_show_output | tail -n 60 >&2
		die "row $1 got no result from: $3"
	fi
	printf 'sample\t%s\t%s\t%s\n' "$1" "$2" "$value" >>"$scratch/samples"
}

sample_references() {
	local name

	if [[ $baseline ]]; then
		build=$baseline sample "$1" baseline "${own_measure[$1]}"
		return
	fi
	[[ ${reference_measure[$1]} ]] || return 0
	if [[ ${reference_measure[$1]} != ?(* )ucx\ * ]]; then
		sample "$1" "${reference_name[$1]}" "${reference_measure[$1]}"
		return
	fi
	((${#ucx_programs[@]})) || find_ucx
	for name in "${!ucx_programs[@]}"; do
		export ucx_program=${ucx_programs[$name]}
		sample "$1" "$name ${reference_name[$1]}" "${reference_measure[$1]}"
	done
}

# The two sides take turns at going first. A count does not vary, and is taken once.
run_row() {
	local row=$1 round=$2

	if [[ ${kind[$row]} == counted ]] && ((round > 1)); then
		return
	elif ((round % 2)); then
		sample "$row" adverb "${own_measure[$row]}"
		sample_references "$row"
	else
		sample_references "$row"
		sample "$row" adverb "${own_measure[$row]}"
	fi
}

# source_all DIRECTORY
source_all() {
	local file

	for file in "$1"/*.sh; do
		# shellcheck source=/dev/null
		source "$file"
	done
}

source_all "$here/rows"
parse_arguments "$@"
choose_cpus
declare -A ucx_programs=()
scratch=$(mktemp -d)
trap 'pair_stop; rm -rf "$scratch"' EXIT
source_all "$here/measures"
export ADVERB_DEVICES=software ADVERB_FABRIC=bench-$$

for row in "${rows[@]}"; do
	echo "${heading[$row]}" >>"$scratch/samples"
done
for ((round = 1; round <= rounds; round++)); do
	echo "round $round of $rounds" >&2
	for row in "${rows[@]}"; do
		run_row "$row" "$round"
	done
done
echo "Medians of $rounds rounds on CPUs ${cpus[0]} and ${cpus[1]} of:" \
	"$(sed -n 's/^model name\s*: //p;T;q' /proc/cpuinfo) ($(uname -srm))"
echo
awk -f "$here/samples.awk" -f "$here/report.awk" "$scratch/samples"
[[ ! $plot ]] || awk -f "$here/samples.awk" -f "$here/plot.awk" "$scratch/samples" >"$plot"
