#!/usr/bin/env bash
# Whom a server admits, and what they can reach.
source "$(dirname "$0")/common.sh"

test_both_sides_must_have_the_same_key() {
	prints '' "$adverb" keygen key
	prints '' "$adverb" keygen other
	holds <(stat -c %a key) 600
	refuses 1 exists "$adverb" keygen key
	serve --key key
	prints '' "$adverb" ls --key key "$at"
	refuses 1 "key is not the server's" "$adverb" ls --key other "$at"
	refuses 1 'needs a key' "$adverb" ls "$at"
	mentions server.err refused
	stop_server
	serve
	refuses 1 'cannot prove' "$adverb" ls --key key "$at"
}

test_a_pasted_key_works_and_a_mistyped_one_is_named() {
	local key pasted

	prints '' "$adverb" keygen key
	key=$(<key)
	serve --key key --encrypt
	umask 077
	for pasted in "  $key  \r\n\r\n" "\xef\xbb\xbf${key^^}" \
		"# the cluster\r\n\"${key:0:40}\r\n\t${key:40}\"\xc2\xa0"; do
		printf '%b' "$pasted" >pasted
		prints '' "$adverb" ls --key pasted "$at"
	done
	iconv -t UTF-16 key >pasted
	prints '' "$adverb" ls --key pasted "$at"
	echo "${key:0:30}${key:31}" >short
	refuses 1 'cut short' "$adverb" ls --key short "$at"
	cat key key >twice
	refuses 1 'more than one key' "$adverb" ls --key twice "$at"
	echo "${key/-1-/-2-}" >later
	refuses 1 'has a version' "$adverb" ls --key later "$at"
	refuses 1 'adverb keygen' "$adverb" ls --key /dev/null "$at"
	refuses 1 'cannot read the key file' "$adverb" ls --key none "$at"
}

test_a_key_that_others_can_read_draws_a_warning() {
	prints '' "$adverb" keygen key
	chmod g+r key
	serve --key key
	mentions server.err "other users can read the key file 'key'"
	exits 0 "$adverb" ls --key key "$at"
	mentions err 'chmod 600'
}

# has_port NAME: sets `port` to that of the socat of that name.
has_port() {
	[[ -e $1.err ]] && port=$(sed -n 's/.*listening on .*:\([0-9]*\)$/\1/p' "$1.err") && [[ $port ]]
}

test_without_a_key_another_user_is_turned_away_at_both_ends() {
	local nobody=(setpriv --reuid 65534 --regid 65534 --clear-groups) port

	((EUID == 0)) || return 0 # only root can be two users
	cp -r "$build"/{bin,lib} .
	chmod -R a+rX .
	serve
	refuses 1 'not a server of this user' "${nobody[@]}" bin/adverb ls "$at"

	# A relay of that user lets a client of ours past its own check, but not past the server's.
	in_background theirs "${nobody[@]}" socat -d -d TCP-LISTEN:0,bind=127.0.0.1 "TCP:${at%:}"
	eventually has_port theirs
	in_background ours socat -d -d TCP-LISTEN:0,bind=127.0.0.1 "TCP:127.0.0.1:$port"
	eventually has_port ours
	refuses 1 'admits only its own user' "$adverb" ls "127.0.0.1:$port:"
}

test_silent_and_garbled_connections_disturb_nobody() {
	local address

	serve
	address=/dev/tcp/$(tr : / <<<"${at%:}")
	exec 3<>"$address" 4<>"$address"
	noise 1000 >&4
	eventually grep -q 'not that of an adverb client' server.err
	prints '' "$adverb" ls "$at"
	stop_server
}

test_no_path_or_link_leads_out_of_the_directory() {
	local path

	serve
	mkdir outside
	echo secret >outside/secret
	echo data >file
	ln -s ../outside dir/way
	ln -s ../outside/secret dir/link
	for path in ../outside/secret "$PWD/outside/secret" a/../../outside/secret way/secret \
		.adverb/staging ./@job; do
		exits 1 "$adverb" cp "$at$path" got
		exits 1 "$adverb" cp file "$at$path"
		exits 1 "$adverb" ls "$at$path"
		exits 1 "$adverb" rm -r "$at$path"
	done
	refuses 1 'is not a file' "$adverb" cp "${at}link" -
	mkdir way
	touch way/planted
	refuses 1 'a file or link has that name' "$adverb" cp -r way "$at"
	prints '' "$adverb" cp file "${at}link"
	holds <(ls outside) secret
	holds outside/secret secret
	[[ ! -e got ]]
}

test_a_restore_follows_no_link_that_an_earlier_one_made() {
	serve
	mkdir -p first second/way outside
	ln -s ../outside first/way
	echo data | tee first/file >second/way/planted
	prints @job/1 "$adverb" cp --keep-links first "$at@job"
	prints @job/1 "$adverb" cp "$at@job" back
	prints @job/2 "$adverb" cp second "$at@job"
	refuses 1 "'back/way' is a file or link" "$adverb" cp --merge "$at@job" back
	prints @job/2 "$adverb" cp --delete "$at@job" back
	[[ -f back/way/planted && ! -L back/way ]]
	holds <(ls outside) ''
}

run_tests
