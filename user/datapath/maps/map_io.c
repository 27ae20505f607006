#include "datapath/maps/map_io.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "weir/records.h"
#include "weir/state.h"

enum { BLOB_CHUNK_BYTES = 4096, COUNTER_BATCH = 1024 };
// What the kernel keeps for each place in a hash table, and beside each value in it.
enum { HASH_BUCKET_BYTES = 16, HASH_ENTRY_HEADER_BYTES = 64 };

_Static_assert(offsetof(struct counter, packets) == offsetof(struct count, packets) &&
		       offsetof(struct counter, bytes) == offsetof(struct count, bytes),
	       "the counters of every layout are read alike");

static struct bpf_map_info info_of(int map)
{
	struct bpf_map_info info = { 0 };
	__u32 bytes = sizeof(info);

	bpf_obj_get_info_by_fd(map, &info, &bytes);
	return info;
}

size_t map_value_memory(int map)
{
	struct bpf_map_info info = info_of(map);
	size_t copies =
		info.type == BPF_MAP_TYPE_PERCPU_ARRAY ? (size_t)libbpf_num_possible_cpus() : 1;

	if (info.map_flags & BPF_F_NO_PREALLOC)
		return (size_t)info.max_entries * HASH_BUCKET_BYTES;
	return copies * info.max_entries *
	       (info.type == BPF_MAP_TYPE_RINGBUF ? 1 : info.value_size);
}

size_t map_grown_memory(int map)
{
	size_t needed_bytes = HASH_ENTRY_HEADER_BYTES + info_of(map).value_size;
	size_t entry_bytes = 1, entries = 0;
	uint32_t key;

	// The kernel allocates in powers of two.
	while (entry_bytes < needed_bytes)
		entry_bytes *= 2;
	while (bpf_map_get_next_key(map, entries ? &key : NULL, &key) == 0)
		entries++;
	return entries * entry_bytes;
}

uint32_t map_entries(int map)
{
	return info_of(map).max_entries;
}

uint32_t map_id(int map)
{
	return info_of(map).id;
}

struct map_form map_form(int map)
{
	struct bpf_map_info info = info_of(map);
	__u32 kernels_own = info.type == BPF_MAP_TYPE_DEVMAP ? BPF_F_RDONLY_PROG : 0;

	return (struct map_form){ info.type, info.map_flags & ~kernels_own, info.key_size,
				  info.value_size };
}

int mapping_open(struct mapping *mapping, int map, bool writable, struct error *error)
{
	size_t bytes = map_value_memory(map);
	void *data = mmap(NULL, bytes, PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED, map, 0);

	if (data == MAP_FAILED) {
		fail(error, "cannot map a table into memory: %s", strerror(errno));
		return -1;
	}
	*mapping = (struct mapping){ data, bytes };
	return 0;
}

bool record_end(struct record *record, uint64_t lapses_ns)
{
	return __sync_bool_compare_and_swap(&record->lapses_ns, lapses_ns, 0);
}

struct stored_blob {
	uint64_t bytes;
	char data[];
};

int blob_create(const char *name, const void *data, size_t bytes, struct error *error)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE);
	__u32 chunks = (__u32)((sizeof(struct stored_blob) + bytes) / BLOB_CHUNK_BYTES + 1);
	AUTO_CLOSE int map = bpf_map_create(BPF_MAP_TYPE_ARRAY, name, sizeof(__u32),
					    BLOB_CHUNK_BYTES, chunks, &options);
	CLEANUP(mapping_close) struct mapping mapping = { 0 };

	if (map < 0)
		return fail(error, "cannot store the %s: %s", name, strerror(errno));
	if (mapping_open(&mapping, map, true, error))
		return -1;

	struct stored_blob *blob = mapping.data;

	blob->bytes = bytes;
	if (bytes)
		memcpy(blob->data, data, bytes);
	return take_fd(&map);
}

int blob_open(struct blob *blob, int map, struct error *error)
{
	if (mapping_open(&blob->mapping, map, false, error))
		return -1;

	const struct stored_blob *stored = blob->mapping.data;

	if (blob->mapping.bytes < sizeof(*stored) ||
	    stored->bytes > blob->mapping.bytes - sizeof(*stored))
		return fail(error, DAMAGED_STATE);
	blob->data = stored->data;
	blob->bytes = stored->bytes;
	return 0;
}

void blob_close(struct blob *blob)
{
	mapping_close(&blob->mapping);
}

// The counters of every layout start with the same two counts, but may differ in size.
static struct count sum_over_cpus(const void *values, size_t value_bytes)
{
	struct count sum = { 0 };

	for (size_t cpu = 0; cpu < (size_t)libbpf_num_possible_cpus(); cpu++) {
		const struct count *count =
			(const void *)((const char *)values + cpu * value_bytes);

		sum.packets += count->packets;
		sum.bytes += count->bytes;
	}
	return sum;
}

struct count counter_read(int map, uint32_t index)
{
	size_t value_bytes = info_of(map).value_size;
	AUTO_FREE void *values = allocate_zeroed((size_t)libbpf_num_possible_cpus(), value_bytes);

	return bpf_map_lookup_elem(map, &index, values) ? (struct count){ 0 }
							: sum_over_cpus(values, value_bytes);
}

int counters_add_to(int map, struct packed *labels, struct error *error)
{
	size_t value_bytes = info_of(map).value_size;
	size_t counter_bytes = (size_t)libbpf_num_possible_cpus() * value_bytes;
	AUTO_FREE char *values = allocate_zeroed(COUNTER_BATCH, counter_bytes);
	__u32 keys[COUNTER_BATCH], position = 0;

	for (size_t done = 0, total = info_of(map).max_entries; done < total;) {
		__u32 count = COUNTER_BATCH;
		int result = bpf_map_lookup_batch(map, done ? &position : NULL, &position, keys,
						  values, &count, NULL);

		if ((result && result != -ENOENT) || !count)
			return fail(error, "cannot read the counters: %s", strerror(-result));
		for (size_t i = 0; i < count; i++) {
			struct count sum = sum_over_cpus(values + i * counter_bytes, value_bytes);

			if (sum.packets)
				counter_labels_add(labels, keys[i], sum.packets, sum.bytes);
		}
		done += count;
	}
	return 0;
}

// Where a smaller table has no room, the bucket that is full the soonest gives way.
static void place_slot(struct slot_set *set, struct slot slot)
{
	struct slot *earliest = set->slot;

	for (struct slot *other = set->slot; other < set->slot + SET_SLOTS; other++)
		if (!other->tag || (earliest->tag && (__s64)(other->word - earliest->word) < 0))
			earliest = other;
	if (!earliest->tag || (__s64)(earliest->word - slot.word) < 0)
		*earliest = slot;
}

int buckets_copy(int from_map, int to_map, const struct plan *plan, struct error *error)
{
	CLEANUP(mapping_close) struct mapping from = { 0 };
	CLEANUP(mapping_close) struct mapping to = { 0 };

	if (mapping_open(&from, from_map, false, error) || mapping_open(&to, to_map, true, error))
		return -1;

	const struct slot *slots = from.data;
	struct slot_set *sets = to.data;
	AUTO_FREE const struct limit_plan **previous_rows =
		allocate_zeroed(LIMIT_ID_COUNT, sizeof(*previous_rows));

	vector_for_each(carry, &plan->carries)
		previous_rows[carry->previous.id] = &carry->previous;
	for (size_t i = 0; i < from.bytes / sizeof(*slots); i++) {
		size_t id = slots[i].tag & TAG_ID_MASK;
		const struct limit_plan *limit =
			previous_rows[id] ? previous_rows[id] : plan_limit_of_id(plan, id);

		if (limit)
			place_slot(&sets[limit->first_set +
					 set_of_hash(slots[i].tag, limit->set_count)],
				   slots[i]);
	}
	return 0;
}
