/*
 * A server that ssh starts for one command. It makes a key, and prints that and its address. No
 * name of a file is ever part of ssh's command.
 */
#pragma once
#include <adverb/checkpoint.h>

/* Starts it on `server`, [USER@]HOST[:PORT], and sets the options' server and key. Exits on
 * failure. */
void ssh_start(const char *server, const char *program, struct adv_store_options *options);
/* Waits for the end of what was started, if anything was. */
void ssh_stop(void);

/* The far end. Returns an exit code. */
int ssh_serve(uint32_t flags);
