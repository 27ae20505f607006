weir(8) "weir" "System administration"

# NAME

weir - keep a server serving under floods, overload and failing dependencies

# SYNOPSIS

*weir* _COMMAND_ [_OPTIONS_]

*weir* *--help* | *--version*

# DESCRIPTION

*weir* enforces limits for each address, port and service in XDP and tc, before the network stack
sees a packet. *weir up* loads the rules of *weir.yaml*(5) and exits: limits need no daemon.
*weir agent* adds circuit breakers and load shedding. It needs Linux 6.1 or later.

@opening docs/commands.md

# COMMANDS

@commands

# SYSTEMD

@section docs/installing.md Running under systemd

# FILES

_/etc/weir/weir.yaml_
	The rules.

_/etc/default/weir_
	The units' options.

_/sys/fs/bpf/weir_
	The pinned programs and their state.

_/run/weir_
	The agent's sockets, and its history of the last hour.

_/var/lib/weir_
	Bans, switches, the last good copy of each list file, and the last rules that the fleet pushed.

# SEE ALSO

*weir.yaml*(5), *bpftool*(8), *systemctl*(1)

The whole manual and example rules are in _/usr/share/doc/weir_, or in _share/doc/weir_ under the
prefix at which weir was installed.
