#!/usr/bin/env bash
# The manual: its tested blocks run as they stand, and all that it links to or names exists.
source "$(dirname "$0")/../shell/hosts.sh"
source "$(dirname "$0")/common.sh"
unshare --map-root-user --net --mount true || skip_for_lack "user namespaces"
unset ADVERB_FABRIC
pages=("$root/README.md" "$root"/docs/*.md)

# blocks PATTERN PAGE...: the lines of the code blocks whose opening matches.
blocks() {
	awk -v opening="^\`\`\`($1)\$" '/^```/ { inside = !open && $0 ~ opening; open = !open; next }
		inside' "${@:2}"
}

# The manual sleeps to let a server start, which on a busy machine takes any time. Nothing
# else listens in this network namespace.
preamble() {
	cat <<-'END'
		set -ex
		sleep() { until [[ $(ss -Hltn) ]]; do kill -0 $!; command sleep 0.05; done; }
	END
}

test_the_tested_blocks_run() {
	local page count=0

	slowly cmake --install "$build" --prefix "$PWD/prefix"
	export PATH=$PWD/prefix/bin:$PATH PKG_CONFIG_PATH=$PWD/prefix/lib/pkgconfig
	export TMPDIR=$PWD OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
	for page in "${pages[@]}"; do
		blocks 'sh tested' "$page" >commands
		[[ -s commands ]] || continue
		mkdir "$((++count))"
		cat <(preamble) commands - <<<wait >script
		HOME=$PWD/$count timeout 120 env -C "$count" bash ../script </dev/null >log 2>&1 &
		# timeout leads a process group, where a failure may have left a server.
		wait $! || { kill -KILL -- -$! || true; fail "in $page:" "$(tail -30 log)"; }
	done
	((count > 1)) || fail "only $count pages have tested blocks"
}

anchors_of() {
	grep '^#' "$1" | sed -E 's/^#+ //; s/[^A-Za-z0-9 _-]//g; s/ /-/g' | tr '[:upper:]' '[:lower:]'
}

test_each_link_leads_somewhere() {
	local page file anchor

	for page in "${pages[@]}"; do
		while IFS='#' read -r file anchor; do
			file=$(dirname "$page")/${file:-$(basename "$page")}
			[[ -e $file ]] || echo "$page: no $file"
			[[ ! $anchor ]] || grep -qx -- "$anchor" <(anchors_of "$file") ||
				echo "$page: no #$anchor in $file"
		done < <(grep -oP '\]\(\K(?!https?:)[^) ]+' "$page")
	done >broken
	holds broken ''
}

test_the_readme_lists_each_page() {
	local page

	for page in "$root"/docs/*.md; do
		grep -qF "(docs/${page##*/}" "$root/README.md" || fail "it lacks $page"
	done
}

# Also in the blocks that need other hosts or the reader's own program.
test_each_subcommand_option_and_target_in_a_block_exists() {
	local command rest option target

	blocks 'sh.*|console|yaml' "${pages[@]}" | sed 's/ # .*//' >lines
	grep -oP '(^|[ (/])adverb \K[a-z]+( (?!-- |\./)[^ |;&)]+)*' lines >calls
	mentions calls 'run --devices'
	while read -r command rest; do
		exits 0 "$adverb" help "$command"
		for option in $(grep -oP -- '(^|[ [])\K--[a-z_-]+' <<<"$rest" || true); do
			grep -qwe "$option" out || fail "adverb $command has no $option"
		done
	done <calls
	while read -r target; do
		grep -q "^$target:" "$root/Makefile" || fail "there is no make $target"
	done < <(grep -oP '^make \K[a-z-]+' lines)
}

run_tests
