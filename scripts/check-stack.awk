# Reads a BPF object's symbols and disassembly, and counts as check_max_stack_depth() does in
# Linux 6.1. That follows every call and callback, even in code that the settings make unreachable.
# A frame here is as large as all of its code needs, where the verifier sees only what is reachable.

BEGIN {
	MAX_FRAMES = 8
	MAX_BYTES = 512
	MAX_MAPS = 64
	MAX_BYTES_ABOVE_TAIL_CALL = 255
	FRAME_STEP_BYTES = 32
	INSTRUCTION_BYTES = 8
}

function hex(text,    sign, value, i) {
	sign = sub(/^-/, "", text) ? -1 : 1
	sub(/^0x/, "", text)
	for (i = 1; i <= length(text); i++)
		value = 16 * value + index("0123456789abcdef", substr(text, i, 1)) - 1
	return sign * value
}

function touch(bytes) {
	if (bytes > used_bytes[caller])
		used_bytes[caller] = bytes
}

function add_call(callee) {
	callees[caller, ++callee_count[caller]] = callee
}

# `offset_of` has the registers that point into the frame, each with its distance from the top.
function note_stack(code,    words, count) {
	if (match(code, /\(r[0-9]+ [-+] 0x[0-9a-f]+\)/)) {
		split(substr(code, RSTART + 1, RLENGTH - 2), words, " ")
		if (words[1] in offset_of)
			touch(offset_of[words[1]] + (words[2] == "-" ? 1 : -1) * hex(words[3]))
	}
	count = split(code, words, " ")
	sub(/^w/, "r", words[1])
	if (count == 3 && words[2] == "=" && words[3] == "r10")
		offset_of[words[1]] = 0
	else if (words[1] in offset_of && words[2] == "+=" && words[3] ~ /0x/)
		touch(offset_of[words[1]] -= hex(words[3]))
	else if (words[1] in offset_of)
		delete offset_of[words[1]]
}

# A call's target is relative to itself, unless a relocation follows.
function settle_call() {
	if (has_pending_call)
		add_call(function_at[section, address + INSTRUCTION_BYTES * (operand + 1)])
	has_pending_call = 0
}

$3 == "F" && !section {
	function_at[$4, hex($1)] = $NF
	section_of[$NF] = $4
	if ($4 != ".text")
		programs[++program_count] = $NF
}

# Each section of variables is one map.
$3 == "O" && !section {
	map_of[$NF] = $4 == ".maps" ? $NF : $4
}

/^Disassembly of section / {
	settle_call()
	section = substr($4, 1, length($4) - 1)
}

/^ *[0-9]+:\t/ {
	settle_call()
	address = INSTRUCTION_BYTES * $1
	if ((section, address) in function_at) {
		caller = function_at[section, address]
		split("", offset_of)
		offset_of["r10"] = 0
	}
	code = $0
	sub(/^.*\t/, "", code)
	note_stack(code)
	operand = hex($NF == "ll" ? $(NF - 1) : $NF)
	has_pending_call = $2 == "85" && $3 == "10"
	if ($2 == "85" && $3 == "00" && operand == 12)
		makes_tail_call[caller] = 1
	# What follows is reached only by a jump, with other things in the registers.
	if (code ~ /^(goto|exit)/) {
		split("", offset_of)
		offset_of["r10"] = 0
	}
}

$2 ~ /^R_BPF_64_(32|64)$/ {
	if ($3 in section_of)
		add_call($3)
	else if ($3 == ".text")
		add_call(function_at[$3, has_pending_call ? INSTRUCTION_BYTES * (operand + 1) : operand])
	else
		maps_of[caller] = maps_of[caller] " " ($3 in map_of ? map_of[$3] : $3)
	has_pending_call = 0
}

function frame_bytes(name,    steps) {
	steps = int((used_bytes[name] + FRAME_STEP_BYTES - 1) / FRAME_STEP_BYTES)
	return FRAME_STEP_BYTES * (steps ? steps : 1)
}

# Finds the worst chains from `name` down. `bytes_above_tail_call` is -1 where none is made.
function walk(name,    i, callee, deepest, greatest, above) {
	if (name in frames)
		return
	frames[name] = 0
	above = name in makes_tail_call ? 0 : -1
	for (i = 1; i <= callee_count[name]; i++) {
		walk(callee = callees[name, i])
		if (deepest == "" || frames[callee] > frames[deepest])
			deepest = callee
		if (greatest == "" || bytes[callee] > bytes[greatest])
			greatest = callee
		if (bytes_above_tail_call[callee] >= 0 &&
		    frame_bytes(name) + bytes_above_tail_call[callee] > above)
			above = frame_bytes(name) + bytes_above_tail_call[callee]
	}
	frames[name] = 1 + (deepest == "" ? 0 : frames[deepest])
	bytes[name] = frame_bytes(name) + (greatest == "" ? 0 : bytes[greatest])
	frames_chain[name] = name (deepest == "" ? "" : " > " frames_chain[deepest])
	bytes_chain[name] = name " " frame_bytes(name) (greatest == "" ? "" : " > " bytes_chain[greatest])
	bytes_above_tail_call[name] = above
}

# Counts the maps that `name` and its callees use, but for those that `program` has met already.
function count_maps(program, name,    names, count, i) {
	if ((program, name) in is_counted)
		return 0
	is_counted[program, name] = 1
	for (i = split(maps_of[name], names, " "); i > 0; i--) {
		count += !((program, "map " names[i]) in is_counted)
		is_counted[program, "map " names[i]] = 1
	}
	for (i = 1; i <= callee_count[name]; i++)
		count += count_maps(program, callees[name, i])
	return count
}

function hold(program, figure, most, unit) {
	if (figure <= most)
		return
	printf "%s: %d %s, and the most is %d on Linux 6.1\n", program, figure, unit, most >"/dev/stderr"
	status = 1
}

function report(program) {
	walk(program)
	printf "%-16s %3d frames: %s\n", program, frames[program], frames_chain[program]
	printf "%-16s %3d bytes:  %s\n", "", bytes[program], bytes_chain[program]
	fflush()
	hold(program, count_maps(program, program), MAX_MAPS, "maps")
	hold(program, frames[program], MAX_FRAMES, "frames")
	hold(program, bytes[program], MAX_BYTES, "bytes of stack")
	hold(program, bytes_above_tail_call[program], MAX_BYTES_ABOVE_TAIL_CALL,
	     "bytes of stack above a tail call")
}

END {
	settle_call()
	for (i = 1; i <= program_count; i++)
		report(programs[i])
	if (!program_count || caller == "") {
		print "the object has no programs" >"/dev/stderr"
		status = 1
	}
	exit status
}
