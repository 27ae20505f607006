#include "datapath/load/program.h"

#include <bpf/bpf.h>
#include <string.h>

#include "base/text.h"
#include "datapath/load/skeleton.h"
#include "datapath/store/store.h"

const char *program_name(enum hook_kind hook, enum link_kind link)
{
	static const char *const names[HOOK_KIND_COUNT][LINK_KIND_COUNT] = {
		[HOOK_KIND_EGRESS] = { "weir_out", "weir_out_ip" },
		[HOOK_KIND_INGRESS] = { "weir_in", "weir_in_ip" },
		[HOOK_KIND_XDP] = { "weir_xdp", "weir_xdp_ip" },
	};

	return names[hook][link];
}

int program_entry(const struct program *program, const char *name)
{
	vector_for_each(entry, &program->entries)
		if (strcmp(entry->name, name) == 0)
			return entry->fd;
	return -1;
}

int program_fd(const struct program *program, enum hook_kind hook, enum link_kind link)
{
	return program_entry(program, program_name(hook, link));
}

static struct bpf_prog_info info_of(int fd)
{
	struct bpf_prog_info info = { 0 };
	__u32 bytes = sizeof(info);

	bpf_obj_get_info_by_fd(fd, &info, &bytes);
	return info;
}

uint32_t program_id_of(int fd)
{
	return info_of(fd).id;
}

struct program_label program_label_of(uint32_t id)
{
	AUTO_CLOSE int fd = bpf_prog_get_fd_by_id(id);
	struct bpf_prog_info info = info_of(fd);
	struct program_label label = { .is_weirs = text_starts_with(info.name, "weir_") };

	memcpy(label.name, info.name, sizeof(label.name));
	return label;
}

int program_map(const struct program *program, enum weir_map map)
{
	return bpf_map__fd(map_in(program->skeleton, map));
}

bool plan_needs_hook(const struct plan *plan, enum hook_kind hook, bool is_in_tc_mode)
{
	if (hook == HOOK_KIND_EGRESS)
		return plan->needs_egress || plan->watches_egress;
	return hook == HOOK_KIND_XDP ? !is_in_tc_mode : is_in_tc_mode || plan->needs_ingress;
}

void program_free(struct program *program)
{
	vector_for_each(entry, &program->entries)
		close_pointed_to(&entry->fd);
	free(program->entries.items);
	weir_bpf__destroy(program->skeleton);
	*program = (struct program){ 0 };
}

int program_pin(const struct program *program, const char *dir, struct error *error)
{
	for (enum weir_map id = 0; id < WEIR_MAP_COUNT; id++)
		if (map_specs[id].scope != MAP_IS_PRIVATE &&
		    pin_create(dir, map_pin_name(id), program_map(program, id), error))
			return -1;
	vector_for_each(entry, &program->entries)
		if (pin_create(dir, entry->name, entry->fd, error))
			return -1;
	return 0;
}

int program_add_counters(const struct program *program, struct packed *labels, struct error *error)
{
	return counters_add_to(bpf_map__fd(program->skeleton->maps.counters), labels, error);
}

size_t program_memory_bytes(const struct program *program)
{
	struct bpf_map *map;
	size_t bytes = 0;

	bpf_object__for_each_map(map, program->skeleton->obj)
		bytes += map_value_memory(bpf_map__fd(map));
	return bytes;
}
