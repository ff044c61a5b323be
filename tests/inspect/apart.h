/*
 * The device reads its settings once, so each of these tests runs in a process of its own, with
 * the variable that it names.
 */
#pragma once
#include <stddef.h>

struct scene {
	const char *name;
	void (*play)(void);
	const char *value;
};

#define SCENE(function, text)                                      \
	{                                                          \
		.name = #function, .play = function, .value = text \
	}

/* Plays them all, or the one that is named. Returns the exit code. */
int play_apart(const char *variable, const struct scene *scenes, size_t count, const char *only);
