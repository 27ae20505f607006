// Attaches to XDP, natively where the driver allows.
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/if_link.h>
#include <string.h>

#include "datapath/attach/hooks.h"
#include "datapath/attach/offloads.h"
#include "datapath/load/kernel.h"

int xdp_running_mode(const struct interface *interface, enum attach_mode *mode, struct error *error)
{
	LIBBPF_OPTS(bpf_xdp_query_opts, query);

	if (bpf_xdp_query((int)interface->index, 0, &query))
		return fail(error, "cannot ask for the XDP mode of %s: %s", interface->name,
			    strerror(errno));
	*mode = query.skb_prog_id ? ATTACH_MODE_GENERIC : ATTACH_MODE_NATIVE;
	return 0;
}

uint32_t xdp_occupant(unsigned ifindex)
{
	LIBBPF_OPTS(bpf_xdp_query_opts, query);

	bpf_xdp_query((int)ifindex, 0, &query);
	return query.drv_prog_id ? query.drv_prog_id : query.skb_prog_id;
}

static int check_vacant(const struct interface *interface, struct error *error)
{
	uint32_t id = xdp_occupant(interface->index);

	if (!id)
		return 0;

	struct program_label label = program_label_of(id);

	return fail(error,
		    "%s already has the XDP program %s (id %u), which weir will not replace; use "
		    "--mode tc, or stop whatever loaded it (see `bpftool prog show id %u`)",
		    interface->name, label.name[0] ? label.name : "of someone else", id, id);
}

static int create_link(const struct interface *interface, int program, __u32 mode_flag)
{
	LIBBPF_OPTS(bpf_link_create_opts, options, .flags = mode_flag);

	return bpf_link_create(program, (int)interface->index, BPF_XDP, &options);
}

// A link's refusal is only an errno. Asked again over netlink, the driver gives its reason.
static const char *ask_why(const struct interface *interface, int program, __u32 mode_flag,
			   int code)
{
	kernel_take_message();
	if (!bpf_xdp_attach((int)interface->index, program, mode_flag | XDP_FLAGS_UPDATE_IF_NOEXIST,
			    NULL))
		bpf_xdp_detach((int)interface->index, mode_flag, NULL);

	const char *message = kernel_take_message();

	if (message[0])
		return message;
	// As mlx5, ixgbe and gve do, over the MTU or their queues.
	return code == EINVAL || code == EOPNOTSUPP
		       ? "its driver says why only in `dmesg`, if at all"
		       : strerror(code);
}

// hv_netvsc, mlx5, gve and ixgbe refuse while the card merges packets. Generic XDP would turn that
// off too, so it is put back only if the command is to fail.
static int attach_natively(const struct interface *interface, int program,
			   struct attachment *attachment)
{
	int link = create_link(interface, program, XDP_FLAGS_DRV_MODE);
	unsigned merging = link == -EINVAL || link == -EOPNOTSUPP
				   ? offloads_in_use(interface->index) & OFFLOADS_THAT_MERGE
				   : 0;

	if (merging) {
		offloads_set(interface->index, merging, false);
		link = create_link(interface, program, XDP_FLAGS_DRV_MODE);
	}
	if (link >= 0)
		return link;
	snprintf(attachment->why, sizeof(attachment->why), "%s",
		 ask_why(interface, program, XDP_FLAGS_DRV_MODE, -link));
	if (merging && attachment->mode == ATTACH_MODE_NATIVE)
		offloads_set(interface->index, merging, true);
	return -1;
}

int xdp_attach(const struct interface *interface, int program, struct attachment *attachment,
	       struct error *error)
{
	int link;

	if (check_vacant(interface, error))
		return -1;
	if (attachment->mode != ATTACH_MODE_GENERIC) {
		link = attach_natively(interface, program, attachment);
		if (link >= 0) {
			attachment->mode = ATTACH_MODE_NATIVE;
			return link;
		}
		if (attachment->mode == ATTACH_MODE_NATIVE)
			return fail(error,
				    "%s refuses native XDP: %s; leave out --mode to allow generic",
				    interface->name, attachment->why);
	}
	attachment->mode = ATTACH_MODE_GENERIC;
	link = create_link(interface, program, XDP_FLAGS_SKB_MODE);
	if (link == -EEXIST)
		return fail(
			error,
			"%s refuses XDP while an interface above it has a program; name only one "
			"of a stack, and run `weir down` to move from the upper to the lower",
			interface->name);
	if (link < 0)
		return fail(error, "%s refuses XDP: %s", interface->name,
			    ask_why(interface, program, XDP_FLAGS_SKB_MODE, -link));
	return link;
}
