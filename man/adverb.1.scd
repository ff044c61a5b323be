# NAME

adverb - RDMA on any Linux machine, with no card, root or kernel module

# SYNOPSIS

*adverb* _COMMAND_ [_ARGUMENT_...]

*adverb* *--help* | *--version*

# DESCRIPTION

adverb gives unmodified RDMA programs a software verbs device. It reaches the
processes of this host through shared memory, and other hosts by TCP, on ports
61441 to 65535, or as RoCEv2 over UDP port 4791.
The commands that measure and copy use the host's cards if it has any.

Results go to standard output, and progress and errors to standard error.

# COMMANDS

@LIST@

# ENVIRONMENT

*adverb-run*(1) lists the variables, each beside its option. They act on every
program that has the device, however it was loaded.

*ADVERB_KEY* names the default key file, and *ADVERB_SSH* the command that
*adverb cp* runs in place of ssh.

# EXIT STATUS

0 if done, 1 on failure, and 2 on wrong usage or an invalid setting; 3 if a
server has no such checkpoint. *adverb run*
gives its program's status; 126 if it cannot run the program, and 127 if it
cannot find it.

# EXAMPLES

```
adverb perf
adverb run -- ibv_devinfo
```

# SEE ALSO

*libadverb*(3), and the manual in _share/doc/adverb/docs_ of the installation.
