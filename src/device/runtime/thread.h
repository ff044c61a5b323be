/* Starts the device's one thread, whose life stands for the node's. */
#pragma once
#include <pthread.h>
#include <stdbool.h>

/* Returns 0 or an errno, once the thread has entered itself in the node's tables. */
int thread_start(pthread_t *thread, void (*body)(void));

/* The process must end with the program's last thread. In a forked child, this one is its main. */
void thread_watch_main(void);
/* Whether the program's main thread has ended, and whether all its others have too. */
bool thread_may_be_last(void);
bool thread_is_last(void);
