#!/usr/bin/env bash
# usage: jobs.sh KILLS [SEED]
# Programs that know nothing of adverb, on a mount, while they or it or the server are killed.
source "$(dirname "$0")/private.sh"
kills=$1 seed=${2:-$SRANDOM}

# A ring of three ranks, which checkpoints as most Python jobs do. Arguments: DIRECTORY STEPS.
write_job() {
	cat >job.py <<'END'
import glob, hashlib, multiprocessing, os, pickle, random, sys

def rank(me, directory, steps, start, queues, barrier):
    generator = random.Random(me)
    state = [generator.random() for _ in range(20000)]
    if start:
        with open(f"{directory}/{start:06}/{me}.pickle", "rb") as file:
            generator, state = pickle.load(file)
    for step in range(start + 1, steps + 1):
        queues[(me + 1) % 3].put(state[-1])
        state = [queues[me].get()] + [(x + generator.random()) % 1 for x in state[:-1]]
        if step % 3 == 0 and directory != "-":
            os.makedirs(f"{directory}/{step:06}", exist_ok=True)
            name = f"{directory}/{step:06}/{me}.pickle"
            with open(name + ".tmp", "wb") as file:
                pickle.dump((generator, state), file)
            os.replace(name + ".tmp", name)
            if barrier.wait() == 0:
                open(f"{directory}/{step:06}/done", "w").close()
    os.write(1, f"{me} {hashlib.sha256(pickle.dumps(state)).hexdigest()}\n".encode())

directory, steps = sys.argv[1], int(sys.argv[2])
start = max((int(path.split("/")[-2]) for path in glob.glob(f"{directory}/*/done")), default=0)
print("starting from", start, file=sys.stderr)
context = multiprocessing.get_context("fork")
shared = ([context.SimpleQueue() for _ in range(3)], context.Barrier(3))
ranks = [context.Process(target=rank, args=(me, directory, steps, start, *shared)) for me in range(3)]
for process in ranks:
    process.start()
for process in ranks:
    process.join()
sys.exit(any(process.exitcode for process in ranks))
END
}

test_a_killed_python_job_restarts_on_another_host_with_the_same_bits() {
	local job ranks finished steps

	write_job
	export XDG_CONFIG_HOME=$PWD/config
	prints "$PWD/config/adverb/key" "$adverb" keygen
	serve --listen 192.0.2.1:0
	mount_on near "$at"
	in_background first python3 job.py near 1000000
	job=$!
	eventually test -e dir/000009/done
	read -ra ranks < <(cat /proc/$job/task/*/children && echo)
	((${#ranks[@]} == 3)) || fail "the job has these children: ${ranks[*]}"
	kill -KILL $job "${ranks[@]}" "$mounter"

	on_client=("${far[@]}")
	mount_on far "$at"
	finished=(dir/*/done)
	steps=$((3 * ${#finished[@]} + 10))
	exits 0 "${far[@]}" python3 job.py far $steps
	grep -qE '^starting from ([1-9][0-9]+|9)$' err || fail "$(<err)"
	sort out >restarted
	exits 0 python3 job.py - $steps
	(($(sort -u out | wc -l) == 3)) || fail "$(<out)"
	sort out | cmp - restarted
}

# `write ROUND` syncs new files and the records of a log in turn, and prints each number that it has
# synced, until a call fails or the file `stop` shows. `check ROUND NUMBER STATUS` looks at the server's.
write_syncer() {
	cat >syncer.py <<'END'
import glob, hashlib, itertools, os, sys

mode, prefix = sys.argv[1:3]

def content(number):
    return hashlib.sha256(f"{prefix} {number}".encode()).digest() * (1 + number * 7919 % 40000)

def put(name, flags, number):
    fd = os.open(f"mnt/{prefix}.{name}", os.O_WRONLY | os.O_CREAT | flags)
    assert os.write(fd, content(number)) == len(content(number))
    os.fsync(fd)
    os.close(fd)

if mode == "write":
    for number in itertools.count(1):
        put(number, os.O_TRUNC, number)
        put("log", os.O_APPEND, number)
        print(number, flush=True)
        if os.path.exists("stop"):
            sys.exit()
synced = int(sys.argv[3])
there = {int(path.split(".")[1]) for path in glob.glob(f"dir/{prefix}.[0-9]*")}
assert there >= set(range(1, synced + 1)), "a synced file is missing"
for number in there:
    assert open(f"dir/{prefix}.{number}", "rb").read() == content(number), f"{number} is torn"
log = open(f"dir/{prefix}.log", "rb").read()
whole = b"".join(map(content, range(1, synced + 1)))
assert log.startswith(whole), "the log has lost synced data"
# The blocks of a write that failed may have come in any order. One that did not fail is all there.
rest, failed = log[len(whole):], b"" if sys.argv[4] == "0" else content(synced + 1)
assert len(rest) <= len(failed), "the log is too long"
assert all(seen in (0, sent) for seen, sent in zip(rest, failed)), "the log has foreign bytes"
END
}

test_kills_of_the_mount_or_the_server_lose_nothing_that_was_synced() {
	local round writer status failed=0

	echo "seed $seed"
	RANDOM=$seed
	write_syncer
	serve
	mount_on mnt "$at"
	for ((round = 1; round <= kills; round++)); do
		rm -f stop writer.out
		in_background writer python3 syncer.py write $round
		writer=$!
		eventually test -s writer.out
		sleep "0.0$((RANDOM % 5))$((RANDOM % 10))$((RANDOM % 10))"
		if ((RANDOM % 2)); then
			kill -KILL "$server"
			wait "$server" 2>/dev/null || true
			serve --listen "${at%:}"
		else
			kill -KILL "$mounter"
			wait "$mounter" 2>/dev/null || true
		fi
		touch stop
		eventually is_gone $writer
		status=0
		wait $writer || status=$? failed=$((failed + 1))
		python3 syncer.py check $round "$(tail -n 1 writer.out)" $status
		! is_gone "$mounter" || mount_on mnt "$at"
		rm -f dir/$round.*
	done
	echo "$kills kills failed a call of $failed writers"
}

run_tests
