// Attaches to tc: by a tcx link from Linux 6.6, and as a clsact filter before that.
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "datapath/attach/hooks.h"
#include "datapath/load/kernel.h"

// From Linux 6.6's uapi/linux/bpf.h, which is newer than the headers that weir builds with.
enum { TCX_ATTACH_INGRESS = 46, TCX_ATTACH_EGRESS = 47, TCX_FLAG_FIRST = 8 };

enum { FILTER_HANDLE = 0x77656972 /* "weir" */, MAX_TCX_PROGRAMS = 64 };

static bool is_egress(struct hook hook)
{
	return hook.kind == HOOK_KIND_EGRESS;
}

static enum bpf_attach_type tcx_type(struct hook hook)
{
	return (enum bpf_attach_type)(is_egress(hook) ? TCX_ATTACH_EGRESS : TCX_ATTACH_INGRESS);
}

int tcx_attach(struct hook hook, int program)
{
	LIBBPF_OPTS(bpf_link_create_opts, options, .flags = TCX_FLAG_FIRST);

	return bpf_link_create(program, (int)hook.ifindex, tcx_type(hook), &options);
}

enum tcx_place tcx_place_of(struct hook hook, uint32_t program_id)
{
	__u32 ids[MAX_TCX_PROGRAMS], count = ARRAY_LENGTH(ids);

	// The web server's reader may not ask, and leaves this to the agent.
	if (!kernel_grants(CAP_NET_ADMIN))
		return TCX_PLACE_UNKNOWN;
	if (bpf_prog_query((int)hook.ifindex, tcx_type(hook), 0, NULL, ids, &count))
		return errno == ENODEV ? TCX_PLACE_NONE : TCX_PLACE_UNKNOWN;
	for (__u32 place = 0; place < count; place++)
		if (ids[place] == program_id)
			return place ? TCX_PLACE_BEHIND : TCX_PLACE_FIRST;
	return TCX_PLACE_NONE;
}

bool tcx_has_weir(struct hook hook)
{
	__u32 ids[MAX_TCX_PROGRAMS], count = ARRAY_LENGTH(ids);

	if (bpf_prog_query((int)hook.ifindex, tcx_type(hook), 0, NULL, ids, &count))
		return false;
	for (__u32 place = 0; place < count; place++)
		if (program_label_of(ids[place]).is_weirs)
			return true;
	return false;
}

static struct bpf_tc_hook tc_hook(unsigned ifindex, enum bpf_tc_attach_point point)
{
	LIBBPF_OPTS(bpf_tc_hook, hook, .ifindex = (int)ifindex, .attach_point = point);

	return hook;
}

// Its presence says that weir made the interface's clsact qdisc.
static char *qdisc_marker(const struct store *store, struct hook hook)
{
	return format_text("%s/clsact-%u", store->hooks, hook.ifindex);
}

static int add_qdisc(const struct store *store, struct hook hook, const char *interface_name,
		     struct error *error)
{
	struct bpf_tc_hook both = tc_hook(hook.ifindex, BPF_TC_INGRESS | BPF_TC_EGRESS);
	AUTO_FREE char *marker = qdisc_marker(store, hook);

	if ((symlink("weir", marker) && errno != EEXIST) || bpf_tc_hook_create(&both))
		return fail(error,
			    "cannot add a clsact qdisc to %s: %s; run `modprobe sch_ingress`",
			    interface_name, strerror(errno));
	return 0;
}

static int survey(struct hook hook, struct filter_survey *filters, struct error *error)
{
	return netlink_survey_filters(hook.ifindex, is_egress(hook), FILTER_HANDLE, filters, error);
}

static struct bpf_tc_hook side_of(struct hook hook)
{
	return tc_hook(hook.ifindex, is_egress(hook) ? BPF_TC_EGRESS : BPF_TC_INGRESS);
}

static int remove_filter(struct hook hook, uint16_t priority, struct error *error)
{
	LIBBPF_OPTS(bpf_tc_opts, filter, .handle = FILTER_HANDLE, .priority = priority);
	struct bpf_tc_hook side = side_of(hook);

	if (priority && bpf_tc_detach(&side, &filter))
		return fail(error, "cannot remove weir's tc filter: %s", strerror(errno));
	return 0;
}

// A new filter runs before the others of its priority, and a replacement keeps its place.
static int set_filter(struct hook hook, uint16_t priority, const char *interface_name, int program,
		      struct error *error)
{
	LIBBPF_OPTS(bpf_tc_opts, filter, .prog_fd = program, .flags = BPF_TC_F_REPLACE,
		    .handle = FILTER_HANDLE, .priority = priority);
	struct bpf_tc_hook side = side_of(hook);

	kernel_take_message();

	int code = -bpf_tc_attach(&side, &filter);
	const char *message = kernel_take_message();

	if (code)
		return fail(error, "cannot add a tc filter to %s: %s%s", interface_name,
			    message[0] ? message : strerror(code),
			    code == ENOENT ? "; run `modprobe cls_bpf`" : "");
	return 0;
}

// No priority comes before 1, and another's filter cannot be moved without hiding it from its
// owner. So one of another kind there is an obstacle that only its owner can take away.
int clsact_set(const struct store *store, struct hook hook, const char *interface_name, int program,
	       struct error *obstacle, struct error *error)
{
	const char *side = is_egress(hook) ? "egress" : "ingress";
	struct filter_survey filters;
	enum ingress_qdisc qdisc;

	if (netlink_ingress_qdisc(hook.ifindex, &qdisc, error))
		return -1;
	// An ingress qdisc would take an egress filter too, and run it on the wrong packets.
	if (qdisc == INGRESS_QDISC_OTHER) {
		fail(obstacle,
		     "%s has an ingress qdisc where this kernel needs clsact; run `tc qdisc delete "
		     "dev %s ingress; tc qdisc add dev %s clsact`, and add its filters again",
		     interface_name, interface_name, interface_name);
		return 0;
	}
	if ((qdisc == INGRESS_QDISC_NONE && add_qdisc(store, hook, interface_name, error)) ||
	    survey(hook, &filters, error))
		return -1;
	if (filters.obstacle) {
		fail(obstacle,
		     "another tc filter on %s comes before weir's, which misses what that one "
		     "passes; run `tc filter delete dev %s %s priority %u`, and add it again with "
		     "a priority above %u",
		     interface_name, interface_name, side, filters.obstacle, filters.vacancy);
	} else if (filters.is_outranked) {
		if (remove_filter(hook, filters.priority, error))
			return -1;
		filters.priority = 0;
	}
	return set_filter(hook, filters.priority ? filters.priority : filters.vacancy,
			  interface_name, program, error);
}

bool clsact_is_live(struct hook hook)
{
	struct filter_survey filters;
	struct error ignored;

	return survey(hook, &filters, &ignored) || filters.priority;
}

bool clsact_is_outranked(struct hook hook)
{
	struct filter_survey filters;
	struct error ignored;

	return !survey(hook, &filters, &ignored) && filters.is_outranked;
}

// Once weir has no filter in a qdisc that it made, the qdisc goes, or is left to those who have.
static int give_up_qdisc(const struct store *store, struct hook hook, struct error *error)
{
	struct bpf_tc_hook both = tc_hook(hook.ifindex, BPF_TC_INGRESS | BPF_TC_EGRESS);
	AUTO_FREE char *marker = qdisc_marker(store, hook);
	struct filter_survey in, out;
	enum ingress_qdisc qdisc;
	char target[8];

	if (readlink(marker, target, sizeof(target)) < 0)
		return 0;
	if (netlink_ingress_qdisc(hook.ifindex, &qdisc, error) ||
	    survey((struct hook){ HOOK_KIND_INGRESS, hook.ifindex }, &in, error) ||
	    survey((struct hook){ HOOK_KIND_EGRESS, hook.ifindex }, &out, error))
		return -1;
	if (qdisc == INGRESS_QDISC_CLSACT && !in.any && !out.any && bpf_tc_hook_destroy(&both))
		return fail(error, "cannot remove weir's clsact qdisc: %s", strerror(errno));
	if (!in.priority && !out.priority)
		unlink(marker);
	return 0;
}

int clsact_remove(const struct store *store, struct hook hook, struct error *error)
{
	struct filter_survey filters;

	if (survey(hook, &filters, error) || remove_filter(hook, filters.priority, error))
		return -1;
	return give_up_qdisc(store, hook, error);
}

int tc_attach_to_own_tap(unsigned ifindex, int program, int *link, struct error *error)
{
	struct bpf_tc_hook point = tc_hook(ifindex, BPF_TC_INGRESS);
	LIBBPF_OPTS(bpf_tc_opts, filter, .prog_fd = program);
	int result = tcx_attach((struct hook){ HOOK_KIND_INGRESS, ifindex }, program);

	*link = result < 0 ? -1 : result;
	if (result >= 0 ||
	    (result == -EINVAL && !bpf_tc_hook_create(&point) && !bpf_tc_attach(&point, &filter)))
		return 0;
	return fail(error, "cannot attach to the agent's tap: %s", strerror(errno));
}
