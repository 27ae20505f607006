// Attaches to tc: by a tcx link from Linux 6.6, and as a clsact filter before that.
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "datapath/hooks.h"

// From Linux 6.6's uapi/linux/bpf.h, which is newer than the headers that weir builds with.
enum { TCX_ATTACH_INGRESS = 46, TCX_ATTACH_EGRESS = 47, TCX_FLAG_FIRST = 8 };

enum { FILTER_HANDLE = 0x77656972 /* "weir" */, MAX_FILTER_PRIORITY = 64 };

static bool is_egress(struct hook hook)
{
	return hook.kind == HOOK_KIND_EGRESS;
}

int tcx_attach(struct hook hook, int program)
{
	LIBBPF_OPTS(bpf_link_create_opts, options, .flags = TCX_FLAG_FIRST);
	int type = is_egress(hook) ? TCX_ATTACH_EGRESS : TCX_ATTACH_INGRESS;

	return bpf_link_create(program, (int)hook.interface_index, (enum bpf_attach_type)type,
			       &options);
}

static struct bpf_tc_hook tc_hook(unsigned interface_index, enum bpf_tc_attach_point point)
{
	LIBBPF_OPTS(bpf_tc_hook, hook, .ifindex = (int)interface_index, .attach_point = point);

	return hook;
}

// Its presence says that weir made the interface's clsact qdisc.
static char *qdisc_marker(const struct store *store, struct hook hook)
{
	return format_text("%s/clsact-%u", store->hooks, hook.interface_index);
}

static int ensure_qdisc(const struct store *store, struct hook hook, const char *interface_name,
			struct error *error)
{
	struct bpf_tc_hook both = tc_hook(hook.interface_index, BPF_TC_INGRESS | BPF_TC_EGRESS);
	enum ingress_qdisc qdisc = netlink_ingress_qdisc(hook.interface_index);
	AUTO_FREE char *marker = qdisc_marker(store, hook);

	// An ingress qdisc would take an egress filter too, and run it on the wrong packets.
	if (qdisc == INGRESS_QDISC_OTHER)
		return fail(
			error,
			"%s has an ingress qdisc where this kernel needs clsact, which serves the "
			"same filters; swap it with `tc qdisc`",
			interface_name);
	if (qdisc == INGRESS_QDISC_NONE &&
	    ((symlink("weir", marker) && errno != EEXIST) || bpf_tc_hook_create(&both)))
		return fail(error,
			    "cannot add a clsact qdisc to %s: %s; run `modprobe sch_ingress`",
			    interface_name, strerror(errno));
	return 0;
}

static uint16_t running_priority(struct hook hook)
{
	struct filter_survey survey;

	netlink_survey_filters(hook.interface_index, is_egress(hook), FILTER_HANDLE, &survey);
	return survey.priority;
}

int clsact_set(const struct store *store, struct hook hook, const char *interface_name, int program,
	       struct error *error)
{
	struct bpf_tc_hook point =
		tc_hook(hook.interface_index, is_egress(hook) ? BPF_TC_EGRESS : BPF_TC_INGRESS);
	int result = -EINVAL;

	if (ensure_qdisc(store, hook, interface_name, error))
		return -1;

	uint16_t running = running_priority(hook);

	// A priority that holds filters of another kind or protocol gives EINVAL.
	for (__u32 priority = running ? running : 1;
	     result == -EINVAL && priority <= (running ? running : MAX_FILTER_PRIORITY);
	     priority++) {
		LIBBPF_OPTS(bpf_tc_opts, filter, .prog_fd = program, .flags = BPF_TC_F_REPLACE,
			    .handle = FILTER_HANDLE, .priority = priority);

		result = bpf_tc_attach(&point, &filter);
	}
	if (result)
		return fail(error, "cannot add a tc filter to %s: %s; run `modprobe cls_bpf`",
			    interface_name, strerror(-result));
	return 0;
}

bool clsact_is_live(struct hook hook)
{
	return running_priority(hook) != 0;
}

static bool has_no_filters(unsigned interface_index)
{
	struct filter_survey in, out;

	return netlink_survey_filters(interface_index, false, 0, &in) && !in.any &&
	       netlink_survey_filters(interface_index, true, 0, &out) && !out.any;
}

int clsact_remove(const struct store *store, struct hook hook, struct error *error)
{
	struct bpf_tc_hook point =
		tc_hook(hook.interface_index, is_egress(hook) ? BPF_TC_EGRESS : BPF_TC_INGRESS);
	struct bpf_tc_hook both = tc_hook(hook.interface_index, BPF_TC_INGRESS | BPF_TC_EGRESS);
	LIBBPF_OPTS(bpf_tc_opts, filter, .handle = FILTER_HANDLE,
		    .priority = running_priority(hook));
	AUTO_FREE char *marker = qdisc_marker(store, hook);

	if (filter.priority && bpf_tc_detach(&point, &filter))
		return fail(error, "cannot remove weir's tc filter: %s", strerror(errno));

	char target[8];

	if (readlink(marker, target, sizeof(target)) >= 0 && has_no_filters(hook.interface_index))
		bpf_tc_hook_destroy(&both);
	hook.kind = is_egress(hook) ? HOOK_KIND_INGRESS : HOOK_KIND_EGRESS;
	if (!clsact_is_live(hook))
		unlink(marker);
	return 0;
}

int tc_attach_to_own_tap(unsigned interface_index, int program, int *link, struct error *error)
{
	struct bpf_tc_hook point = tc_hook(interface_index, BPF_TC_INGRESS);
	LIBBPF_OPTS(bpf_tc_opts, filter, .prog_fd = program);
	int result = tcx_attach((struct hook){ HOOK_KIND_INGRESS, interface_index }, program);

	*link = result < 0 ? -1 : result;
	if (result >= 0 ||
	    (result == -EINVAL && !bpf_tc_hook_create(&point) && !bpf_tc_attach(&point, &filter)))
		return 0;
	return fail(error, "cannot attach to the agent's tap: %s", strerror(errno));
}
