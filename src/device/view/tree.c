/* Walking the tables of the view. */
#include "device/view/tree.h"

#include "device/verbs/device.h"
#include "device/view/entries.h"

#include <errno.h>
#include <stdio.h>

static const char *name_of(struct ibv_device *device, enum tree_repeat repeat)
{
	if (repeat == TREE_EACH_INTERFACE)
		return device_is_roce(to_device(device)) ? device->name + strlen(ROCE_NAME_PREFIX)
							 : "";
	return repeat == TREE_EACH_DEVICE ? device->name : device->dev_name;
}

/* Makes `node` that instance of the entry, and names it. False if there are not so many. */
static bool instantiate(const struct tree_entry *entry, uint32_t number,
			struct ibv_device **devices, struct tree_node *node, char *name)
{
	const struct device *device = node->device ? to_device(node->device) : NULL;

	node->entry = entry;
	node->kind = entry->kind;
	switch (entry->repeat) {
	case TREE_EACH_DEVICE:
	case TREE_EACH_VERBS_NODE:
	case TREE_EACH_INTERFACE:
		node->device = !device ? devices[number] : number ? NULL : node->device;
		if (node->device)
			snprintf(name, TREE_TEXT_BYTES, "%s", name_of(node->device, entry->repeat));
		return node->device;
	case TREE_EACH_PORT:
		node->port = (uint8_t)(PORT_NUMBER + number);
		snprintf(name, TREE_TEXT_BYTES, "%u", node->port);
		return device && number < device_port_count(device);
	case TREE_EACH_GID:
		node->gid_index = number;
		snprintf(name, TREE_TEXT_BYTES, "%u", number);
		return device && number < device_gid_count(device);
	default:
		snprintf(name, TREE_TEXT_BYTES, "%s", entry->name);
		return !number &&
		       (entry->repeat == TREE_ONCE || (device && device_is_roce(device)));
	}
}

/* Moves to the child with that name, of `bytes`; or if there is no name, to that at `position`. */
static bool descend(struct tree_node *node, struct ibv_device **devices, const char *wanted,
		    size_t bytes, uint32_t position, char *name)
{
	for (const struct tree_entry *entry = node->entry->children; entry->name; entry++) {
		for (uint32_t number = 0;; number++) {
			struct tree_node child = *node;

			if (!instantiate(entry, number, devices, &child, name))
				break;
			if (wanted ? !strncmp(name, wanted, bytes) && !name[bytes] : !position--) {
				*node = child;
				return true;
			}
		}
	}
	return false;
}

static int walk(const char *path, struct ibv_device **devices, struct tree_node *node)
{
	const char *rest = path;
	char name[TREE_TEXT_BYTES];

	*node = (struct tree_node){ .kind = TREE_DIRECTORY, .entry = &tree_root };
	if (!devices)
		return ENOMEM;
	for (size_t bytes; *rest++; rest += bytes) {
		bytes = strcspn(rest, "/");
		if (node->kind != TREE_DIRECTORY)
			return ENOTDIR;
		if (!descend(node, devices, rest, bytes, 0, name))
			return ENOENT;
	}
	return 0;
}

int tree_find(const char *path, struct tree_node *node)
{
	struct ibv_device **devices = device_list(NULL);
	int error = walk(path, devices, node);

	device_list_free(devices);
	return error;
}

bool tree_list(const char *path, uint32_t position, char name[TREE_TEXT_BYTES],
	       enum tree_kind *kind)
{
	struct ibv_device **devices = device_list(NULL);
	struct tree_node node;
	bool found = !walk(path, devices, &node) && node.kind == TREE_DIRECTORY &&
		     descend(&node, devices, NULL, 0, position, name);

	device_list_free(devices);
	*kind = node.kind;
	return found;
}

int tree_read(const struct tree_node *file, char text[TREE_TEXT_BYTES])
{
	const struct tree_entry *entry = file->entry;
	int error = entry->show ? entry->show(file, text) : 0;

	if (entry->constant)
		snprintf(text, TREE_TEXT_BYTES - 1, "%s", entry->constant);
	if (!error)
		memcpy(text + strlen(text), "\n", sizeof("\n"));
	return error;
}

uint64_t tree_inode(const char *path)
{
	return device_hash(path, strlen(path)) >> 2 | 1;
}
