#include "datapath/load/specialise.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>

#include "datapath/load/constants.h"
#include "datapath/load/dead_code.h"
#include "datapath/maps/map_io.h"

// See ITEM_IN() and ROW_COUNT() in bpf/core/arrays.h. No other arithmetic on a map is allowed.
static int address_maps_directly(struct code *code)
{
	for (uint32_t i = 0; i + 2 < code->count; i++) {
		struct bpf_insn *map = &code->items[i].insn;
		const struct bpf_insn *use = &code->items[i + 2].insn;

		if (!insn_is_wide(map) || map->src_reg != BPF_PSEUDO_MAP_FD ||
		    BPF_CLASS(use->code) != BPF_ALU64 || use->dst_reg != map->dst_reg)
			continue;
		if (BPF_OP(use->code) == BPF_ADD)
			map->src_reg = BPF_PSEUDO_MAP_VALUE;
		if (BPF_OP(use->code) != BPF_DIV)
			continue;
		*map = (struct bpf_insn){ map->code, map->dst_reg,
					  .imm = (int32_t)map_form(map->imm).value_bytes };
		if (!map->imm)
			return -EBADF;
	}
	return 0;
}

// Moves records of functions or of lines to where their instructions now are. Of those that come to
// one place, all but the last were of code that is gone. Returns how many are left.
static __u32 move_records(void *records, __u32 count, size_t record_bytes, const struct code *code)
{
	char *end = records;

	for (__u32 i = 0; i < count; i++) {
		__u32 *offset = (__u32 *)((char *)records + i * record_bytes);
		__u32 next = i + 1 < count ? offset[record_bytes / sizeof(*offset)] : code->count;

		if (code->items[*offset].place == code->items[next].place)
			continue;
		*offset = code->items[*offset].place;
		memmove(end, offset, record_bytes);
		end += record_bytes;
	}
	return (__u32)((size_t)(end - (char *)records) / record_bytes);
}

// libbpf has appended the functions that the program calls, and put in its maps' descriptors.
static int specialise(struct bpf_program *program, struct bpf_prog_load_opts *options, long cookie)
{
	CLEANUP(code_free)
	struct code code = code_decode(bpf_program__insns(program), bpf_program__insn_cnt(program));
	int result = address_maps_directly(&code);

	(void)cookie;
	if (!result)
		result = constants_fold(&code);
	if (result)
		return result;
	dead_code_remove(&code);

	AUTO_FREE struct bpf_insn *insns = code_encode(&code);

	options->func_info_cnt = move_records((void *)options->func_info, options->func_info_cnt,
					      options->func_info_rec_size, &code);
	options->line_info_cnt = move_records((void *)options->line_info, options->line_info_cnt,
					      options->line_info_rec_size, &code);
	return bpf_program__set_insns(program, insns, code.items[code.count].place);
}

static void register_sections(void)
{
	LIBBPF_OPTS(libbpf_prog_handler_opts, options, .prog_prepare_load_fn = specialise);

	libbpf_register_prog_handler("weir/xdp", BPF_PROG_TYPE_XDP, BPF_XDP, &options);
	libbpf_register_prog_handler("weir/tc", BPF_PROG_TYPE_SCHED_CLS, 0, &options);
	libbpf_register_prog_handler("weir/sk_lookup", BPF_PROG_TYPE_SK_LOOKUP, BPF_SK_LOOKUP,
				     &options);
}

void specialise_register(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, register_sections);
}
