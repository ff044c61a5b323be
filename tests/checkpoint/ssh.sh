#!/usr/bin/env bash
# Copies that start their far end on a second host: by OpenSSH's client and Dropbear's server.
source "$(dirname "$0")/private.sh"
there=guest@192.0.2.2

# The far user's home is `home`, and the commands that they were sent are in `commands`.
start_sshd() {
	mkdir -m 700 home home/.ssh
	ssh-keygen -q -t ed25519 -N '' -f identity
	install -m 600 identity.pub home/.ssh/authorized_keys
	dropbearkey -t ed25519 -f host_key 2>&1 | sed -n 's/^ssh-/far &/p' >known_hosts
	cat >shell <<END
#!/bin/sh
echo "\$2" >>../commands
printf 'a noisy login'
ADVERB_DEVICES=software PATH=$build/bin:\$PATH exec sh "\$@"
END
	chmod +x shell
	echo "guest:x:$EUID:$(id -g)::$PWD/home:$PWD/shell" >passwd
	echo "$PWD/shell" >shells
	printf '%s\n' "IdentityFile $PWD/identity" "UserKnownHostsFile $PWD/known_hosts" 'BatchMode yes' \
		'IdentityAgent none' 'HostKeyAlias far' 'User guest' >ssh_config
	export ADVERB_SSH="ssh -F '$PWD/ssh_config'"
	eventually has_listeners 0 # of the test before
	in_background sshd "${far[@]}" unshare --mount sh -c 'mount --bind passwd /etc/passwd &&
		mount --bind shells /etc/shells &&
		exec dropbear -FEsm -r host_key -P dropbear.pid -p 192.0.2.2:22 -p 192.0.2.2:2222'
	eventually has_listeners 2
}

has_listeners() {
	(($("${far[@]}" ss -Hltn | wc -l) == $1))
}

# Whether no process of the far host is an adverb.
has_no_far_end() {
	local process

	for process in /proc/[0-9]*; do
		[[ ! $process/ns/net -ef ${far[1]#--net=} || ! $process/exe -ef $adverb ]] || return 1
	done
}

test_trees_and_pipes_go_both_ways_by_sshs_paths() {
	start_sshd
	make_tree tree
	prints '' "$adverb" cp -r tree "$there:"
	has_no_far_end
	prints '' "$adverb" cp -r --ssh '192.0.2.2:2222:~guest/tree' back
	same_trees tree back
	chmod u+w {tree,home/tree}/locked
	ln -s home/tree linked
	ln -s tree/large home/link
	echo piped | "$adverb" cp --no-encrypt - "$there:$PWD/linked/new"
	prints piped "$adverb" cp "$there:../home/tree/n?w" -
	"$adverb" cp "$there:~/link" - | cmp - tree/large
	refuses 1 'cannot be removed' "$adverb" rm -r "$there:"
}

test_names_stay_text() {
	# shellcheck disable=SC2016
	local name='$(touch ran); `touch ran` '\''"'

	start_sshd
	echo data >file
	ln -s "$adverb" "home/$name"
	prints '' "$adverb" cp --remote-adverb \~/"$name" file "$there:x$name"
	holds "home/x$name" data
	[[ ! -e home/ran ]]
	! grep -F 'x$' commands || fail 'a name was in the command'
}

test_a_killed_copy_leaves_nothing_running_and_resumes() {
	start_sshd
	noise 8000000 >file
	kill_midway home "$adverb" cp file "$there:"
	eventually has_no_far_end
	exits 0 "$adverb" cp --json file "$there:"
	json_holds '.bytes_sent < 8000000'
	cmp file home/file
	has_no_leftovers home
}

test_failures_are_named_and_a_plain_host_never_falls_back() {
	start_sshd
	touch file
	refuses 1 'listening there' "$adverb" cp file 192.0.2.2:
	[[ ! -e commands ]]
	exits 1 "$adverb" cp --remote-adverb none file "$there:"
	mentions err 'say where it is with --remote-adverb'
	exits 1 "$adverb" cp file "$there:23:"
	mentions err 'Connection refused'
	refuses 2 'not ssh' "$adverb" cp file "$there:@job"
}

run_tests
