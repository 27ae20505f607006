#include "datapath/attach/hooks.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "datapath/attach/devices.h"
#include "datapath/attach/offloads.h"
#include "datapath/attach/relay.h"
#include "datapath/load/kernel.h"
#include "datapath/store/manifest.h"

static const char *const mode_names[] = {
	[ATTACH_MODE_NATIVE] = "native",
	[ATTACH_MODE_GENERIC] = "generic",
	[ATTACH_MODE_TC] = TC_MODE_NAME,
};

const char *attach_mode_name(enum attach_mode mode)
{
	return mode_names[mode];
}

int attach_mode_parse(const char *word, enum attach_mode *mode, struct error *error)
{
	*mode = ATTACH_MODE_AUTO;
	for (enum attach_mode named = ATTACH_MODE_NATIVE; word && named <= ATTACH_MODE_TC; named++)
		if (strcasecmp(word, mode_names[named]) == 0)
			*mode = named;
	if (word && *mode == ATTACH_MODE_AUTO)
		return fail_invalid(error, "--mode is native, generic or tc, not '%s'", word);
	return 0;
}

static const char *const entry_prefixes[HOOK_KIND_COUNT] = {
	[HOOK_KIND_EGRESS] = "egress-",
	[HOOK_KIND_INGRESS] = "ingress-",
	[HOOK_KIND_XDP] = "xdp-",
};

static char *entry_path(const struct store *store, struct hook hook)
{
	return format_text("%s/%s%u", store->hooks, entry_prefixes[hook.kind], hook.ifindex);
}

#define RELAY_PREFIX "relay-"

static char *relay_path(const struct store *store, struct hook hook)
{
	return format_text("%s/" RELAY_PREFIX "%u", store->hooks, hook.ifindex);
}

static void append_if_named(struct hooks *hooks, const char *name, const char *prefix,
			    enum hook_kind kind)
{
	unsigned long index;

	if (text_starts_with(name, prefix) &&
	    text_to_number(name + strlen(prefix), INT32_MAX, &index))
		*vector_append(hooks) = (struct hook){ kind, (unsigned)index };
}

int hooks_list(const struct store *store, struct hooks *hooks, struct error *error)
{
	AUTO_DIR *dir = opendir(store->hooks);

	if (!dir && errno != ENOENT)
		return fail(error, "cannot open %s: %s", store->hooks, strerror(errno));
	for (const char *name; (name = dir_next(dir));) {
		for (enum hook_kind kind = 0; kind < HOOK_KIND_COUNT; kind++)
			append_if_named(hooks, name, entry_prefixes[kind], kind);
		// A writer that is killed can leave a relay without its link.
		append_if_named(hooks, name, RELAY_PREFIX, HOOK_KIND_XDP);
	}
	return 0;
}

// A filter's entry points at its network namespace, outside which its interface index would name
// someone else's interface.
enum entry { ENTRY_NONE_OR_LINK, ENTRY_FILTER_HERE, ENTRY_FILTER_ELSEWHERE };

static enum entry read_entry(const char *path)
{
	char target[32] = "";

	if (readlink(path, target, sizeof(target) - 1) < 0)
		return ENTRY_NONE_OR_LINK;
	return strtoull(target, NULL, 10) == kernel_namespace_cookie() ? ENTRY_FILTER_HERE
								       : ENTRY_FILTER_ELSEWHERE;
}

struct pinned_link {
	int fd;
	unsigned ifindex; // 0 if there is no link, or its interface is gone
	uint32_t program_id;
};

static void link_close(struct pinned_link *link)
{
	close_pointed_to(&link->fd);
}

#define AUTO_LINK(name) CLEANUP(link_close) struct pinned_link name = { .fd = -1 }

static int link_open(const char *path, struct pinned_link *link, struct error *error)
{
	struct bpf_link_info info = { 0 };
	__u32 bytes = sizeof(info);

	link->fd = bpf_obj_get(path);
	if (link->fd == -ENOENT)
		return 0;
	if (link->fd < 0 || bpf_obj_get_info_by_fd(link->fd, &info, &bytes))
		return fail(error, "cannot open %s: %s", path, strerror(errno));
	// A tcx link reports its interface in the same place as an XDP link.
	link->ifindex = info.xdp.ifindex;
	link->program_id = info.prog_id;
	return 0;
}

bool hook_is_live(const struct store *store, struct hook hook)
{
	AUTO_FREE char *path = entry_path(store, hook);
	AUTO_LINK(link);
	enum entry entry = read_entry(path);
	struct error ignored;

	if (entry != ENTRY_NONE_OR_LINK)
		return entry == ENTRY_FILTER_ELSEWHERE || clsact_is_live(hook);
	// A link that cannot be opened is taken to work, if it is there at all.
	if (link_open(path, &link, &ignored))
		return access(path, F_OK) == 0;
	return link.ifindex && link.ifindex == hook.ifindex;
}

// Whether its link is on another interface than the one that has its index here.
static bool has_left(const struct store *store, struct hook hook)
{
	AUTO_FREE char *path = entry_path(store, hook);
	AUTO_LINK(link);
	struct error ignored;

	if (link_open(path, &link, &ignored) || !link.ifindex)
		return false;
	return hook.kind == HOOK_KIND_XDP
		       ? interface_lacks_xdp_program(hook.ifindex, link.program_id)
		       : tcx_place_of(hook, link.program_id) == TCX_PLACE_NONE;
}

static bool is_live_here(const struct store *store, struct hook hook)
{
	return hook_is_live(store, hook) && !has_left(store, hook);
}

struct hook hook_first_on(const struct store *store, unsigned ifindex)
{
	struct hook xdp = { HOOK_KIND_XDP, ifindex };
	AUTO_FREE char *path = entry_path(store, xdp);

	return access(path, F_OK) == 0 ? xdp : (struct hook){ HOOK_KIND_INGRESS, ifindex };
}

bool hooks_hold(const struct store *store, unsigned ifindex)
{
	return is_live_here(store, hook_first_on(store, ifindex));
}

// The kernel also refuses XDP under an interface that has a program. One of weir's own there would
// charge each packet a second time, which is no case for tc mode.
static uint32_t xdp_program_in_the_way(unsigned ifindex)
{
	AUTO_FREE struct ifindexes uppers = { 0 };

	device_list_uppers(ifindex, &uppers);
	vector_for_each(upper, &uppers) {
		uint32_t id = xdp_occupant(*upper);

		if (id && !program_label_of(id).is_weirs)
			return id;
	}
	return xdp_occupant(ifindex);
}

void attachment_avoid_taken_xdp(struct attachment *attachment, unsigned ifindex)
{
	uint32_t id = attachment->mode == ATTACH_MODE_AUTO ? xdp_program_in_the_way(ifindex) : 0;

	if (!id)
		return;

	struct program_label label = program_label_of(id);

	attachment->mode = ATTACH_MODE_TC;
	snprintf(attachment->why, sizeof(attachment->why), "another program holds XDP: %s%sid %u",
		 label.name, label.name[0] ? ", " : "", id);
}

// A filter, unlike a link, can outlive its pins. So one is replaced, unless it is to decide on
// arrivals, as that of a running weir may.
int hooks_check_no_other_weir(const struct interface *interface, enum attach_mode mode,
			      struct error *error)
{
	struct hook ingress = { HOOK_KIND_INGRESS, interface->index };

	if (program_label_of(xdp_occupant(interface->index)).is_weirs || tcx_has_weir(ingress))
		return fail(error,
			    "%s already has the programs of a weir with another WEIR_PIN_DIR; run "
			    "`weir down` with that folder first",
			    interface->name);
	if (mode == ATTACH_MODE_TC && clsact_is_live(ingress))
		return fail(
			error,
			"%s already has the tc filter of a weir with another WEIR_PIN_DIR; run "
			"`weir down` with that folder first, or if it is gone `tc filter delete "
			"dev %s ingress`",
			interface->name, interface->name);
	return 0;
}

bool hook_is_outranked(const struct store *store, struct hook hook)
{
	if (hook.kind == HOOK_KIND_XDP)
		return false;

	AUTO_FREE char *path = entry_path(store, hook);
	AUTO_LINK(link);
	struct error ignored;

	if (read_entry(path) == ENTRY_FILTER_HERE)
		return clsact_is_outranked(hook);
	return !link_open(path, &link, &ignored) && link.ifindex &&
	       tcx_place_of(hook, link.program_id) == TCX_PLACE_BEHIND;
}

bool hooks_are_sound(const struct store *store)
{
	AUTO_FREE struct hooks hooks = { 0 };
	struct error ignored;

	hooks_list(store, &hooks, &ignored);
	vector_for_each(hook, &hooks)
		if (!hook_is_sound(store, *hook))
			return false;
	return true;
}

// It points at the set of enum offload that weir has turned off, and the interface's identity.
static char *offloads_marker(const struct store *store, struct hook hook)
{
	return format_text("%s/offloads-%u", store->hooks, hook.ifindex);
}

// Native XDP would not see a tag that the card has stripped, so its answers would leave without.
static int keep_vlan_tags(const struct store *store, struct hook hook, struct error *error)
{
	unsigned stripping = offloads_in_use(hook.ifindex) & OFFLOADS_THAT_STRIP;
	AUTO_FREE char *marker = offloads_marker(store, hook);
	AUTO_FREE char *target =
		format_text("%u %" PRIu64, stripping, interface_identity(hook.ifindex));

	if (!stripping)
		return 0;
	if (symlink(target, marker) && errno != EEXIST)
		return fail(error, "cannot write %s: %s", marker, strerror(errno));
	offloads_set(hook.ifindex, stripping, false);
	return 0;
}

static void restore_offloads(const struct store *store, struct hook hook)
{
	AUTO_FREE char *marker = offloads_marker(store, hook);
	char target[32] = "", *rest;

	if (readlink(marker, target, sizeof(target) - 1) < 0)
		return;

	unsigned offloads = (unsigned)strtoul(target, &rest, 10);

	if (is_live_here(store, hook) ||
	    strtoull(rest, NULL, 10) == interface_identity(hook.ifindex))
		offloads_set(hook.ifindex, offloads, true);
	unlink(marker);
}

int hook_remove(const struct store *store, struct hook hook, struct error *error)
{
	AUTO_FREE char *path = entry_path(store, hook);
	AUTO_FREE char *relay = relay_path(store, hook);
	AUTO_LINK(link);

	if (link_open(path, &link, error))
		return -1;
	if (hook.kind == HOOK_KIND_XDP)
		restore_offloads(store, hook);
	// Unpinning alone detaches too, but only some time later.
	if (link.ifindex && bpf_link_detach(link.fd))
		return fail(error, "cannot detach %s: %s", path, strerror(errno));
	if (read_entry(path) == ENTRY_FILTER_HERE && clsact_remove(store, hook, error))
		return -1;
	if (hook.kind == HOOK_KIND_XDP && relay_remove(relay, error))
		return -1;
	if (unlink(path) && errno != ENOENT)
		return fail(error, "cannot remove %s: %s", path, strerror(errno));
	return 0;
}

int hooks_remove_dead(const struct store *store, struct error *error)
{
	AUTO_FREE struct hooks hooks = { 0 };

	if (hooks_list(store, &hooks, error))
		return -1;
	vector_for_each(hook, &hooks)
		if (!is_live_here(store, *hook) && hook_remove(store, *hook, error))
			return -1;
	return 0;
}

static int pin_link(const struct store *store, struct hook hook, int link, struct error *error)
{
	AUTO_FREE char *path = entry_path(store, hook);

	return pin_create(store->hooks, strrchr(path, '/') + 1, link, error);
}

static int attach_to_tc(const struct store *store, struct hook hook,
			const struct interface *interface, int program,
			struct attachment *attachment, struct error *error)
{
	AUTO_CLOSE int link = tcx_attach(hook, program);

	if (link >= 0)
		return pin_link(store, hook, link, error);
	if (link != -EINVAL)
		return fail(error, "cannot attach to tc on %s: %s", interface->name,
			    strerror(-link));

	AUTO_FREE char *path = entry_path(store, hook);
	AUTO_FREE char *cookie = format_text("%" PRIu64, kernel_namespace_cookie());

	// The entry comes first, because a filter outlives this process.
	if (symlink(cookie, path))
		return fail(error, "cannot write %s: %s", path, strerror(errno));
	return clsact_set(store, hook, interface->name, program, &attachment->obstacle, error);
}

static int attach_to_xdp(const struct store *store, struct hook hook,
			 const struct interface *interface, int program,
			 struct attachment *attachment, struct error *error)
{
	AUTO_FREE char *relay_dir = relay_path(store, hook);
	AUTO_CLOSE int relay = relay_to(relay_dir, program, error);
	AUTO_CLOSE int link = relay < 0 ? -1 : xdp_attach(interface, relay, attachment, error);

	if (link < 0 || pin_link(store, hook, link, error))
		return -1;
	return attachment->mode == ATTACH_MODE_NATIVE ? keep_vlan_tags(store, hook, error) : 0;
}

static int link_replace(const struct pinned_link *link, const struct interface *interface,
			int program, const char *advice, struct error *error)
{
	if (bpf_link_update(link->fd, program, NULL))
		return fail(error, "cannot replace the program on %s: %s%s", interface->name,
			    strerror(errno), advice);
	return 0;
}

// The driver hears nothing of a replacement by the same relay.
static int replace_at_xdp(const struct store *store, const struct pinned_link *link,
			  const struct interface *interface, int program, enum attach_mode mode,
			  struct error *error)
{
	struct hook hook = { HOOK_KIND_XDP, interface->index };
	AUTO_FREE char *dir = relay_path(store, hook);

	// Before layout 7 only a bond had a relay, and going back to such a program needs none.
	if (link->program_id == program_id_of(program))
		return relay_remove(dir, error);

	AUTO_CLOSE int relay = relay_to(dir, program, error);

	if (relay < 0 ||
	    link_replace(link, interface, relay,
			 mode == ATTACH_MODE_NATIVE
				 ? "; if its driver refuses, run `weir up --mode generic`"
				 : "",
			 error))
		return -1;
	relay_release_others(dir, relay);
	// Releases before the relay left stripping on.
	return mode == ATTACH_MODE_NATIVE && link->program_id != program_id_of(relay)
		       ? keep_vlan_tags(store, hook, error)
		       : 0;
}

int hook_set(const struct store *store, enum hook_kind kind, const struct interface *interface,
	     int program, struct attachment *attachment, struct error *error)
{
	struct hook hook = { kind, interface->index };
	AUTO_FREE char *path = entry_path(store, hook);
	AUTO_LINK(link);

	if (read_entry(path) == ENTRY_FILTER_HERE)
		return clsact_set(store, hook, interface->name, program, &attachment->obstacle,
				  error);
	if (link_open(path, &link, error))
		return -1;

	bool can_update = link.ifindex == interface->index && !hook_is_outranked(store, hook);

	if (can_update && kind != HOOK_KIND_XDP)
		return link_replace(&link, interface, program, "", error);
	if (can_update) {
		enum attach_mode running;

		if (xdp_running_mode(interface, &running, error))
			return -1;
		if (attachment->mode == ATTACH_MODE_AUTO)
			attachment->mode = running;
		if (attachment->mode == running)
			return replace_at_xdp(store, &link, interface, program, running, error);
	}
	if (hook_remove(store, hook, error))
		return -1;
	return kind == HOOK_KIND_XDP
		       ? attach_to_xdp(store, hook, interface, program, attachment, error)
		       : attach_to_tc(store, hook, interface, program, attachment, error);
}

int hooks_attach_guard(const struct store *store, struct error *error)
{
	AUTO_CLOSE int program = pin_open(store->next, GUARD_PROGRAM, error);

	if (program < 0)
		return -1;

	AUTO_CLOSE int network = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
	AUTO_CLOSE int link =
		network < 0 ? -1 : bpf_link_create(program, network, BPF_SK_LOOKUP, NULL);

	if (link < 0)
		return fail(error, "cannot attach to this network namespace: %s", strerror(errno));
	return pin_create(store->next, "guard_link", link, error);
}
