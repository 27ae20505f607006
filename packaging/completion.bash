# shellcheck shell=bash
# Completion for weir(8). It learns the commands, options and operands from weir's own help.

# Prints the running services and routes, and with "limits" also the limits as `weir set` names them.
_weir_running_names() {
	"$weir" show --json 2>/dev/null | awk -F '"' -v limits="${1-}" '
		!/: \{/ { next }
		{ depth = length($1) / 2 }
		depth % 2 { section[depth] = tolower($2); next }
		{ name[depth] = depth > 2 ? name[depth - 2] "." $2 : $2; key = section[depth - 1] }
		key == "services" || key == "routes" || (limits && key == "limits") { print name[depth] }'
}

# Offers the lines of standard input that begin with the current word. `compgen -W` would expand
# them, and an interface's name may hold anything.
_weir_offer() {
	local word
	while read -r word; do
		[[ $word && $word == "$cur"* ]] && printf -v "COMPREPLY[${#COMPREPLY[@]}]" %q "$word"
	done
	__ltrim_colon_completions "$cur"
}

# Completes what the help calls $1.
_weir_value() {
	local name=${1//[][]/}
	case ${name%...} in
	reload | *[a-z]\|[a-z]*) _weir_offer <<<"${name//|/$'\n'}" ;;
	*FILE* | *CAPTURE* | PATH*) _filedir ;;&
	*INTERFACE*) _weir_offer < <(command ls /sys/class/net) ;;
	SERVICE.ROUTE.LIMIT) _weir_offer < <(_weir_running_names limits) ;;
	SERVICE | SERVICE.ROUTE) _weir_offer < <(_weir_running_names) ;;
	GROUP) _weir_offer < <(compgen -g) ;;
	MODE) _weir_offer < <(printf '%s\n' native generic tc) ;;
	ADDR*)
		[[ ${words[1]} == ban || $prev == --local ]] || _weir_offer < <("$weir" bans --json 2>/dev/null |
			awk -F '"' '$2 == "address" { print $4 }')
		;;
	esac
}

# Prints what $help calls the value of option $1, if it takes one.
_weir_value_name() {
	awk -v option="$1" '
		match($0, /^ +(-., )?--[^ ]+ [^ ]+/) && ($1 == option || $1 == option "," || $2 == option) {
			print $1 ~ /,$/ ? $3 : $2
		}' <<<"$help"
}

_weir_operand() {
	local usage=${help%%$'\n'*} operands position=0 i
	read -ra operands <<<"${usage#*\[OPTIONS\]}"
	for ((i = 2; i < cword; i++)); do
		if [[ ${words[i]} != -?* ]]; then
			((++position))
		elif [[ $(_weir_value_name "${words[i]}") ]]; then
			((++i))
		fi
	done
	if ((position < ${#operands[@]})); then
		_weir_value "${operands[position]}"
	elif [[ $usage == *...?(\]) ]]; then
		_weir_value "${operands[-1]}"
	fi
}

_weir() {
	local cur prev words cword split weir=${1/#\~\//$HOME/} help value
	# An ordinary user's PATH lacks these.
	local PATH=$PATH:/usr/local/sbin:/usr/sbin
	_init_completion -s -n : || return

	if ((cword == 1)) && [[ $cur == -* ]]; then
		_weir_offer < <(printf '%s\n' --help --version)
	elif ((cword == 1)) || [[ $cword == 2 && $prev == help ]]; then
		_weir_offer < <("$weir" --help 2>/dev/null | awk '/^  [a-z]/ { print $1 }')
	elif help=$("$weir" help "${words[1]}" 2>/dev/null); then
		[[ $prev != -* ]] || value=$(_weir_value_name "$prev")
		if [[ ${value-} ]]; then
			_weir_value "$value"
		elif [[ $split == true ]]; then
			return
		elif [[ $cur == -* ]]; then
			_weir_offer < <(sed -nE 's/^ +(-., )?(--[^ ]+).*/\2/p' <<<"$help")
		else
			_weir_operand
		fi
	fi
}

complete -F _weir weir
