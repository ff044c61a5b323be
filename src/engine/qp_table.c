/* Adds to and removes from the chained hash table of QPs. */
#include "engine/qp_table.h"

#include <stdlib.h>

#include "common/error.h"

static void insert(struct qp_table *table, struct qp_entry *entry)
{
	struct qp_entry **bucket = qp_table_bucket(table, entry->number);

	entry->next = *bucket;
	*bucket = entry;
}

static int grow(struct qp_table *table)
{
	struct qp_table larger = { .size = max_u32(16, 2 * table->size), .count = table->count };

	larger.buckets = calloc(larger.size, sizeof(struct qp_entry *));
	if (!larger.buckets)
		return fail_no_memory();
	for (uint32_t i = 0; i < table->size; i++) {
		for (struct qp_entry *entry = table->buckets[i], *next; entry; entry = next) {
			next = entry->next;
			insert(&larger, entry);
		}
	}
	free(table->buckets);
	*table = larger;
	return 0;
}

int qp_table_add(struct qp_table *table, struct qp_entry *entry, struct adv_qp *qp, uint32_t number)
{
	int error = table->count == table->size ? grow(table) : 0;

	if (error)
		return error;
	entry->qp = qp;
	entry->number = number;
	insert(table, entry);
	table->count++;
	return 0;
}

void qp_table_remove(struct qp_table *table, struct qp_entry *entry)
{
	struct qp_entry **link;

	if (!entry->qp)
		return;
	for (link = qp_table_bucket(table, entry->number); *link != entry; link = &(*link)->next)
		;
	*link = entry->next;
	entry->qp = NULL;
	table->count--;
}
