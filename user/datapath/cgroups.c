#include "datapath/cgroups.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fts.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/vfs.h>

const char *cgroups_mount(void)
{
	// The second is systemd's choice beside cgroups of version 1.
	static const char *const places[] = { "/sys/fs/cgroup", "/sys/fs/cgroup/unified" };
	struct statfs mounted;

	for (size_t i = 0; i < ARRAY_LENGTH(places); i++)
		if (statfs(places[i], &mounted) == 0 && mounted.f_type == CGROUP2_SUPER_MAGIC)
			return places[i];
	return NULL;
}

// Returns null without a mount. The caller frees it.
static char *directory_of(const char *path)
{
	const char *mount = cgroups_mount();

	return mount ? format_text("%s/%s", mount, path) : NULL;
}

uint64_t cgroup_id(const char *path)
{
	AUTO_FREE char *directory = directory_of(path);
	struct stat found;

	return directory && stat(directory, &found) == 0 && S_ISDIR(found.st_mode) ? found.st_ino
										   : 0;
}

static void walk_close(FTS **walk)
{
	if (*walk)
		fts_close(*walk);
}

// For the cgroup and all under it. Returns null on failure.
static FTS *walk_open(const char *path)
{
	AUTO_FREE char *directory = directory_of(path);

	return directory ? fts_open((char *[]){ directory, NULL }, FTS_PHYSICAL | FTS_NOCHDIR, NULL)
			 : NULL;
}

static const FTSENT *walk_next(FTS *walk)
{
	const FTSENT *entry = NULL;

	while (walk && (entry = fts_read(walk)) && entry->fts_info != FTS_D)
		continue;
	return entry;
}

uint32_t cgroup_number_of_id(const struct rules *rules, uint64_t id)
{
	const char *mount = cgroups_mount();

	vector_for_each(path, &rules->cgroups) {
		CLEANUP(walk_close) FTS *walk = mount ? walk_open(*path) : NULL;

		for (const FTSENT *entry; mount && (entry = walk_next(walk));)
			if (entry->fts_statp->st_ino == id)
				return rules_cgroup_number(rules,
							   entry->fts_path + strlen(mount) + 1);
	}
	return 0;
}

static bool is_in_another_network(const char *process)
{
	AUTO_FREE char *path = format_text("/proc/%s/ns/net", process);
	struct stat its, own;

	return stat(path, &its) == 0 && stat("/proc/self/ns/net", &own) == 0 &&
	       its.st_ino != own.st_ino;
}

bool cgroup_has_own_network(const char *path)
{
	CLEANUP(walk_close) FTS *walk = walk_open(path);
	size_t processes = 0, elsewhere = 0;

	for (const FTSENT *entry; processes == elsewhere && (entry = walk_next(walk));) {
		AUTO_FREE char *list_path = format_text("%s/cgroup.procs", entry->fts_path);
		FILE *list = fopen(list_path, "re");
		char process[sizeof("4294967295")];

		if (!list)
			continue;
		for (; processes == elsewhere && fscanf(list, "%10s", process) == 1; processes++)
			elsewhere += is_in_another_network(process);
		fclose(list);
	}
	return processes && processes == elsewhere;
}

// The sockets of a cgroup that is gone may still be sending, so its id stays until it has another.
static void remove_earlier_ids(int map, uint32_t number)
{
	uint64_t id, next;
	uint32_t found;

	for (int end = bpf_map_get_next_key(map, NULL, &next); !end;) {
		id = next;
		end = bpf_map_get_next_key(map, &id, &next);
		if (bpf_map_lookup_elem(map, &id, &found) == 0 && found == number)
			bpf_map_delete_elem(map, &id);
	}
}

int cgroups_enter(int map, const struct rules *rules, struct error *error)
{
	vector_for_each(path, &rules->cgroups) {
		uint64_t id = cgroup_id(*path);
		uint32_t number = cgroup_number(*path), entered;

		if (!id || bpf_map_lookup_elem(map, &id, &entered) == 0)
			continue;
		remove_earlier_ids(map, number);
		if (bpf_map_update_elem(map, &id, &number, BPF_ANY))
			return fail(error, "cannot tell the programs of cgroup %s: %s", *path,
				    strerror(errno));
	}
	return 0;
}

// From the top down, so that none can be made unseen in between.
void cgroups_watch(int inotify, const struct rules *rules)
{
	vector_for_each(path, &rules->cgroups) {
		AUTO_FREE char *directory = directory_of(*path);
		char *slash = directory ? directory + strlen(directory) - strlen(*path) - 1 : NULL;

		for (; slash; slash = strchr(slash + 1, '/')) {
			*slash = '\0';
			inotify_add_watch(inotify, directory, IN_CREATE | IN_ONLYDIR);
			*slash = '/';
		}
	}
}
