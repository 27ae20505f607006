// Attaches to XDP, natively where the driver allows.
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/if_link.h>
#include <string.h>
#include <strings.h>

#include "datapath/attach/hooks.h"
#include "datapath/load/kernel.h"

int xdp_running_mode(const struct interface *interface, enum xdp_mode *mode, struct error *error)
{
	LIBBPF_OPTS(bpf_xdp_query_opts, query);

	if (bpf_xdp_query((int)interface->index, 0, &query))
		return fail(error, "cannot ask for the XDP mode of %s: %s", interface->name,
			    strerror(errno));
	*mode = query.skb_prog_id ? XDP_MODE_GENERIC : XDP_MODE_NATIVE;
	return 0;
}

static int check_vacant(const struct interface *interface, struct error *error)
{
	LIBBPF_OPTS(bpf_xdp_query_opts, query);

	bpf_xdp_query((int)interface->index, 0, &query);

	__u32 id = query.drv_prog_id ? query.drv_prog_id : query.skb_prog_id;

	if (!id)
		return 0;

	struct bpf_prog_info info = { 0 };
	__u32 bytes = sizeof(info);
	AUTO_CLOSE int program = bpf_prog_get_fd_by_id(id);

	bpf_obj_get_info_by_fd(program, &info, &bytes);
	if (strncmp(info.name, "weir_", strlen("weir_")) == 0)
		return fail(error,
			    "%s already has the XDP program %s (id %u), of a weir with another "
			    "WEIR_PIN_DIR; run `weir down` with that folder first",
			    interface->name, info.name, id);
	return fail(error,
		    "%s already has the XDP program %s (id %u), which weir will not replace; stop "
		    "whatever loaded it (see `bpftool prog show id %u`)",
		    interface->name, info.name[0] ? info.name : "of someone else", id, id);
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
	// As mlx5, ixgbe and gve do, over LRO, the MTU or their queues.
	return code == EINVAL || code == EOPNOTSUPP
		       ? "its driver says why only in `dmesg`, if at all"
		       : strerror(code);
}

int xdp_attach(const struct interface *interface, int program, struct attachment *attachment,
	       struct error *error)
{
	int link;

	if (check_vacant(interface, error))
		return -1;
	if (attachment->mode != XDP_MODE_GENERIC) {
		link = create_link(interface, program, XDP_FLAGS_DRV_MODE);
		if (link >= 0) {
			attachment->mode = XDP_MODE_NATIVE;
			return link;
		}

		const char *why = ask_why(interface, program, XDP_FLAGS_DRV_MODE, -link);

		if (attachment->mode == XDP_MODE_NATIVE)
			return fail(error,
				    "%s refuses native XDP: %s; leave out --mode to allow generic",
				    interface->name, why);
		snprintf(attachment->why_generic, sizeof(attachment->why_generic), "%s", why);
	}
	attachment->mode = XDP_MODE_GENERIC;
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

int xdp_mode_parse(const char *word, enum xdp_mode *mode, struct error *error)
{
	if (!word)
		*mode = XDP_MODE_AUTO;
	else if (strcasecmp(word, "native") == 0)
		*mode = XDP_MODE_NATIVE;
	else if (strcasecmp(word, "generic") == 0)
		*mode = XDP_MODE_GENERIC;
	else
		return fail_invalid(error, "--mode is native or generic, not '%s'", word);
	return 0;
}
