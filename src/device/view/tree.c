/* Walking the tables of the view. */
#include "device/view/tree.h"

#include "device/verbs/device.h"
#include "device/view/entries.h"
#include "device/view/view.h"

#include <errno.h>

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
		node->device = devices[number];
		if (node->device)
			snprintf(name, TREE_TEXT_BYTES, "%s",
				 entry->repeat == TREE_EACH_DEVICE ? node->device->name
								   : node->device->dev_name);
		return node->device;
	case TREE_EACH_PORT:
		node->port = (uint8_t)(PORT_NUMBER + number);
		snprintf(name, TREE_TEXT_BYTES, "%u", node->port);
		return device && number < device_port_count(device);
	case TREE_EACH_GID:
		node->gid_index = number;
		snprintf(name, TREE_TEXT_BYTES, "%u", number);
		return device && number < device_gid_count(device);
	case TREE_INTERFACE:
		snprintf(name, TREE_TEXT_BYTES, "%s",
			 device ? device->ibv.name + strlen(ROCE_NAME_PREFIX) : "");
		return !number;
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
		struct tree_node child = *node;

		for (uint32_t number = 0; instantiate(entry, number, devices, &child, name);
		     number++) {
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
	static const struct tree_entry class_root = { .children = tree_class },
				       nodes_root = { .children = tree_nodes };
	const char *rest = view_path_below(path, VIEW_CLASS);
	char name[TREE_TEXT_BYTES];

	*node = (struct tree_node){ .kind = TREE_DIRECTORY,
				    .entry = rest ? &class_root : &nodes_root };
	if (!devices)
		return ENOMEM;
	if (!rest && !(rest = view_path_below(path, VIEW_NODES)))
		return ENOENT;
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
