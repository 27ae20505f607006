// Attaches to XDP, natively where the driver allows.
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/if_link.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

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

// A bond's driver never lets go of an XDP program that is replaced, nor so of its tables. A bond
// therefore keeps one small program, the relay, which jumps to whichever is in its slot.

// A jump is allowed only between programs that agree on frames of several buffers.
static const struct relay {
	const char *slot_pin;
	const char *program_pin;
	__u32 program_flags;
} relays[] = {
	{ "slot", "program", BPF_F_XDP_HAS_FRAGS },
	{ "single_buffer_slot", "single_buffer_program", 0 },
};

static int load(const struct relay *relay, int slot)
{
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_XDP,
		    .prog_flags = relay->program_flags);
	// bpf_tail_call(context, slot, 0); return XDP_PASS;
	const struct bpf_insn code[] = {
		{ .code = BPF_LD | BPF_DW,
		  .dst_reg = BPF_REG_2,
		  .src_reg = BPF_PSEUDO_MAP_FD,
		  .imm = slot },
		{ 0 },
		{ .code = BPF_ALU64 | BPF_MOV, .dst_reg = BPF_REG_3, .imm = 0 },
		{ .code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_tail_call },
		{ .code = BPF_ALU64 | BPF_MOV, .dst_reg = BPF_REG_0, .imm = XDP_PASS },
		{ .code = BPF_JMP | BPF_EXIT },
	};

	return bpf_prog_load(BPF_PROG_TYPE_XDP, "weir_relay", "", code, ARRAY_LENGTH(code),
			     &options);
}

// Returns `object`, which has just been made, once it is pinned.
static int keep(const char *dir, const char *pin, int object, struct error *error)
{
	if (object < 0)
		return fail(error, "cannot make %s/%s: %s", dir, pin, strerror(-object));
	if (pin_create(dir, pin, object, error))
		close_pointed_to(&object);
	return object;
}

static int open_slot(const char *dir, const struct relay *relay, struct error *error)
{
	if (pin_exists(dir, relay->slot_pin))
		return pin_open(dir, relay->slot_pin, error);
	return keep(dir, relay->slot_pin,
		    bpf_map_create(BPF_MAP_TYPE_PROG_ARRAY, "weir_relay", sizeof(__u32),
				   sizeof(__u32), 1, NULL),
		    error);
}

static int open_program(const char *dir, const struct relay *relay, int slot, struct error *error)
{
	if (pin_exists(dir, relay->program_pin))
		return pin_open(dir, relay->program_pin, error);
	return keep(dir, relay->program_pin, load(relay, slot), error);
}

int relay_to(const char *dir, int program, struct error *error)
{
	if (mkdir(dir, S_IRWXU) && errno != EEXIST)
		return fail(error, "cannot make %s: %s", dir, strerror(errno));
	for (const struct relay *relay = relays; relay < relays + ARRAY_LENGTH(relays); relay++) {
		AUTO_CLOSE int slot = open_slot(dir, relay, error);
		AUTO_CLOSE int jumper = slot < 0 ? -1 : open_program(dir, relay, slot, error);
		__u32 only_key = 0;

		if (jumper < 0)
			return -1;
		if (bpf_map_update_elem(slot, &only_key, &program, BPF_ANY) == 0)
			return take_fd(&jumper);
		fail(error, "cannot fill %s/%s: %s", dir, relay->slot_pin, strerror(errno));
	}
	return -1;
}

int relay_remove(const char *dir, struct error *error)
{
	for (const struct relay *relay = relays; relay < relays + ARRAY_LENGTH(relays); relay++)
		if (pin_remove(dir, relay->program_pin, error) ||
		    pin_remove(dir, relay->slot_pin, error))
			return -1;
	if (rmdir(dir) && errno != ENOENT)
		return fail(error, "cannot remove %s: %s", dir, strerror(errno));
	return 0;
}
