#include "datapath/attach/relay.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "datapath/load/program.h"
#include "datapath/store/store.h"

// A jump is allowed only between programs that agree on frames of several buffers.
static const struct relay {
	const char *slot_pin;
	const char *program_pin;
	__u32 program_flags;
} relays[] = {
	{ "slot", "program", BPF_F_XDP_HAS_FRAGS },
	{ "single_buffer_slot", "single_buffer_program", 0 },
};

static const __u32 only_key = 0;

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

		if (jumper < 0)
			return -1;
		if (bpf_map_update_elem(slot, &only_key, &program, BPF_ANY) == 0)
			return take_fd(&jumper);

		int code = errno;

		fail(error, "cannot fill %s/%s: %s", dir, relay->slot_pin, strerror(code));
		if (code != EINVAL)
			break;
	}
	return -1;
}

void relay_release_others(const char *dir, int attached)
{
	for (const struct relay *relay = relays; relay < relays + ARRAY_LENGTH(relays); relay++) {
		struct error ignored;
		AUTO_CLOSE int jumper = pin_open(dir, relay->program_pin, &ignored);
		AUTO_CLOSE int slot = pin_open(dir, relay->slot_pin, &ignored);

		if (slot >= 0 && program_id_of(jumper) != program_id_of(attached))
			bpf_map_delete_elem(slot, &only_key);
	}
}

int relay_remove(const char *dir, struct error *error)
{
	if (access(dir, F_OK) && errno == ENOENT)
		return 0;
	for (const struct relay *relay = relays; relay < relays + ARRAY_LENGTH(relays); relay++)
		if (pin_remove(dir, relay->program_pin, error) ||
		    pin_remove(dir, relay->slot_pin, error))
			return -1;
	if (rmdir(dir) && errno != ENOENT)
		return fail(error, "cannot remove %s: %s", dir, strerror(errno));
	return 0;
}
