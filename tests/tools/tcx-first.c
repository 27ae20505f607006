// tcx-first OBJECT PROGRAM INTERFACE PIN: attaches a program before all others at tcx egress, which
// Debian 12's tc and bpftool cannot.
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <net/if.h>
#include <stdlib.h>

enum { TCX_ATTACH_EGRESS = 47, TCX_FLAG_FIRST = 8 };

int main(int count, char **words)
{
	LIBBPF_OPTS(bpf_link_create_opts, options, .flags = TCX_FLAG_FIRST);

	if (count != 5)
		errx(EXIT_FAILURE, "write `tcx-first OBJECT PROGRAM INTERFACE PIN`");

	struct bpf_object *object = bpf_object__open(words[1]);

	if (!object || bpf_object__load(object))
		err(EXIT_FAILURE, "cannot load %s", words[1]);

	int program = bpf_program__fd(bpf_object__find_program_by_name(object, words[2]));
	int link = bpf_link_create(program, (int)if_nametoindex(words[3]),
				   (enum bpf_attach_type)TCX_ATTACH_EGRESS, &options);

	if (link < 0 || bpf_obj_pin(link, words[4]))
		err(EXIT_FAILURE, "cannot attach to %s", words[3]);
	return EXIT_SUCCESS;
}
