/* Starts the device's one thread, whose life stands for the node's. */
#pragma once
#include <pthread.h>

/* Returns 0 or an errno, once the thread has entered itself in the node's tables. */
int thread_start(pthread_t *thread, void (*body)(void));
