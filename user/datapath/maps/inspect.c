#include "datapath/maps/inspect.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/if_ether.h>
#include <string.h>

#include "datapath/load/program.h"

int inspect_open(const struct store *store, struct error *error)
{
	return pin_open(store->current, INSPECT_PROGRAM, error);
}

int inspect(int program, struct inquiry *inquiry, struct error *error)
{
	uint8_t frame[ETH_HLEN + sizeof(*inquiry)] = { 0 };
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame, .data_size_in = sizeof(frame),
		    .data_out = frame, .data_size_out = sizeof(frame));

	memcpy(frame + ETH_HLEN, inquiry, sizeof(*inquiry));
	if (bpf_prog_test_run_opts(program, &run) || run.retval)
		return fail(error, "cannot ask the running programs: %s", strerror(errno));
	memcpy(inquiry, frame + ETH_HLEN, sizeof(*inquiry));
	return 0;
}
