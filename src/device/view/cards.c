/* The choice between the software device and the cards, and rdma-core's functions. */
#include "device/view/cards.h"

#include "base/settings.h"
#include "device/core/atomic.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <link.h>
#include <string.h>

#define VERBS_NAME "libibverbs"

enum choice { UNDECIDED, SOFTWARE, CARDS };

bool cards_is_library(const char *path)
{
	const char *name = basename(path);

	return !strncmp(name, VERBS_NAME, strlen(VERBS_NAME)) &&
	       strchr(".-_", name[strlen(VERBS_NAME)]);
}

/* The copy that the program has loaded outside the global scope, or else the system's. */
static void *open_library(void)
{
	for (const struct link_map *object = _r_debug.r_map; object; object = object->l_next)
		if (cards_is_library(object->l_name))
			return dlopen(object->l_name, RTLD_LAZY | RTLD_NOLOAD);
	return dlopen(VERBS_NAME ".so.1", RTLD_NOW);
}

void *cards_function(const char *name, void *_Atomic *cache)
{
	void *function = load_relaxed(cache);

	if (function)
		return function;

	int error = errno;

	/* Before glibc 2.36, a plain search from here gives the oldest version of a function. */
	function = dlvsym(RTLD_NEXT, name, "IBVERBS_1.1");
	if (!function)
		function = dlsym(RTLD_NEXT, name);
	if (!function) {
		/* Our own dlsym would lead back here. */
		__typeof__(dlsym) *look_up = dlsym(RTLD_NEXT, "dlsym");
		void *library = open_library();

		function = library ? look_up(library, name) : NULL;
	}
	store_relaxed(cache, function);
	errno = error;
	return function;
}

/* Even a card that is down, or has no driver: a silent change to software would hide that. */
static bool kernel_has_cards(void)
{
	DIR *cards = opendir("/sys/class/infiniband");
	bool found = false;

	for (struct dirent *entry; cards && !found && (entry = readdir(cards));)
		found = entry->d_name[0] != '.';
	if (cards)
		closedir(cards);
	return found;
}

static bool rdma_core_has_cards(void)
{
	static void *_Atomic get_cache, *_Atomic free_cache;
	struct ibv_device **(*get_list)(int *) = cards_function("ibv_get_device_list", &get_cache);
	void (*free_list)(struct ibv_device **) =
		cards_function("ibv_free_device_list", &free_cache);
	struct ibv_device **list = get_list && free_list ? get_list(NULL) : NULL;
	bool found = list && list[0];

	if (list)
		free_list(list);
	return found;
}

static enum choice choose(void)
{
	const char *wish = setting_value(SETTING_DEVICES);

	if (settings_first_invalid())
		return SOFTWARE; /* which reports it */
	if (wish && strcmp(wish, "auto") != 0)
		return strcmp(wish, "cards") ? SOFTWARE : CARDS;
	return kernel_has_cards() || rdma_core_has_cards() ? CARDS : SOFTWARE;
}

bool cards_chosen(void)
{
	static _Atomic enum choice choice;
	/* rdma-core calls its own exports while it looks for cards, and those calls come here. */
	static __thread bool choosing;
	enum choice made = load_relaxed(&choice);

	if (made == UNDECIDED) {
		int error = errno;

		if (choosing)
			return true;
		choosing = true;
		made = choose();
		choosing = false;
		store_relaxed(&choice, made);
		errno = error;
	}
	return made == CARDS;
}
