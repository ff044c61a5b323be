# shellcheck shell=bash
# The frame of the commands' tests, with a server and a tree of awkward files.
source "$(dirname "${BASH_SOURCE[0]}")/../shell/frame.sh"
: "${adverb:?}"
export ADVERB_FABRIC=checkpoint-$$
on_server=() # a command that enters the server's host
unset ADVERB_KEY ADVERB_SSH
export XDG_CONFIG_HOME=/nonexistent
key=() # the options that a client needs

has_started() {
	grep -qs '^listening' server.out || is_gone "$server"
}

# serve [OPTION...]: serves `dir` as process $server. Places on it begin with $at.
# shellcheck disable=SC2120 # some scripts never give an option
serve() {
	rm -f server.out
	in_background server "${on_server[@]}" "$adverb" serve dir --listen 127.0.0.1:0 "$@"
	server=$!
	eventually has_started
	at=$(sed -n 's/^listening on \([^,]*\),.*/\1:/p' server.out)
	[[ $at ]] || fail "the server did not start" "$(<server.err)"
}

stop_server() {
	kill -TERM "$server"
	ends_with 0 "$server"
}

# has_no_leftovers DIRECTORY...: of unfinished copies.
has_no_leftovers() {
	[[ -z $(find "$@" -name '.adverb-*' 2>&1) ]]
}

# has_data DIRECTORY: an unfinished copy there has 512 KiB at least.
has_data() {
	[[ $(find "$1" -name '.adverb-*.part' -type f -size +511k 2>/dev/null) ]]
}

# is_let_go DIRECTORY: no unfinished copy there is locked, as it is until a server has ended the work of
# a killed client.
is_let_go() {
	! grep -qEf <(find "$1" -name '.adverb-*.part' -printf 'OFDLCK .*:%i \n' 2>/dev/null) /proc/locks
}

# kill_midway DIRECTORY COMMAND...: a copy, which is slowed and then killed once it has written there.
kill_midway() {
	in_background killed "${@:2}" --bwlimit 100kB/s
	eventually has_data "$1"
	kill -KILL $!
	wait $! 2>/dev/null || true
	eventually is_let_go "$1"
}

# noise BYTES
noise() {
	head -c "$1" /dev/urandom
}

# make_tree DIRECTORY
make_tree() {
	local name

	mkdir -p "$1"/{'a b/c:d',empty-directory,locked}
	for name in ' spaces ' $'new\nline' 'co:lon' $'\xff\xfe' '-dash' '@job' $'\e[2J' '*' \
		"$(printf 'n%.0s' {1..255})" 'a b/c:d/deep' locked/inside; do
		echo "$name" >"$1/$name"
	done
	: >"$1/empty"
	noise 5300000 >"$1/large"
	noise 524288 >"$1/one-block"
	# Data at its start and across 4 GiB, with a hole between and at the end.
	noise 5000 >"$1/huge"
	noise 600000 | dd of="$1/huge" bs=300000 seek=14316 conv=notrunc iflag=fullblock status=none
	truncate -s 4500000000 "$1/huge"
	ln -s 'a b' "$1/link"
	ln -s $'/no/such\nplace' "$1/dangling"
	chmod 0400 "$1/one-block"
	chmod 0751 "$1/large"
	chmod 0550 "$1/locked"
	touch -h -d '2001-02-03 04:05:06.123456789' "$1"/{large,link,'a b'}
}

# Names, types, modes, times, sizes and targets.
describe_tree() {
	(cd "$1" && find . -type d -printf '%p %M %T@\0' -o -printf '%p %M %T@ %s %l\0' | sort -z)
}

# same_trees ORIGINAL COPY, as make_tree made them. The holes are known by the space that they take.
same_trees() {
	cmp <(describe_tree "$1") <(describe_tree "$2") ||
		fail "$2 is not as $1" "$(diff <(describe_tree "$1" | tr '\0' '\n') \
			<(describe_tree "$2" | tr '\0' '\n'))"
	diff -r --no-dereference -x huge "$1" "$2"
	cmp -n 2000000 "$1/huge" "$2/huge"
	cmp -i 4293000000 -n 4000000 "$1/huge" "$2/huge"
	(($(du -k "$2/huge" | cut -f 1) <= $(du -k "$1/huge" | cut -f 1) + 64)) ||
		fail "$2/huge has lost its holes"
	chmod u+w "$2/locked"
}

# A tree goes there and back, as files and as a checkpoint.
round_trips() {
	make_tree tree
	prints '' "$adverb" cp "${key[@]}" -r tree "${at}copy"
	prints '' "$adverb" cp "${key[@]}" -r "${at}copy" back
	prints @job/1 "$adverb" cp "${key[@]}" tree "$at@job"
	prints @job/1 "$adverb" cp "${key[@]}" "$at@job" restored
	same_trees tree dir/copy
	same_trees tree back
	same_trees tree restored
	chmod u+w tree/locked
}
