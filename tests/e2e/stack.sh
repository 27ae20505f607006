# shellcheck shell=bash disable=SC2154
# The check of the stack counts as Linux 6.1 does, and catches what it is there for.

# compile PROGRAM FUNCTION...: a program that calls the first function. Each is NAME:BYTES:BODY, and
# they are defined last to first. Those whose names start with "own" are static.
compile() {
	local program=$1 name bytes body i
	{
		echo 'static long (*loop)(int, void *, void *, long) = (void *)181;'
		echo 'static long (*tail_call)(void *, void *, int) = (void *)12;'
		for ((i = $#; i > 1; i--)); do
			IFS=: read -r name bytes body <<<"${!i}"
			[[ $name != own* ]] || echo static
			echo "__attribute__((noinline)) int $name(void) { char room[$bytes];"
			echo "asm volatile(\"\" :: \"r\"(room) : \"memory\"); return 1 + ${body:-0}; }"
		done
		echo "__attribute__((section(\"tc\"))) int $program(void) { return ${2%%:*}(); }"
	} | "$("$ROOT/scripts/find-clang")" -O2 -target bpf -mcpu=v3 -x c -c -o program.o -
}

# chain PROGRAM FRAMES: with the program's own.
chain() {
	local functions=() i
	for ((i = 2; i < $2; i++)); do
		functions+=("f$i:8:f$((i + 1))()")
	done
	compile "$1" "${functions[@]}" "f$2:8"
}

test_chains_are_named() {
	compile entry 'own_fork:33:wide() + own_deep()' 'wide:200' 'own_deep:32:loop(1, own_step, 0, 0)' \
		'own_step:1'
	prints '*4 frames: entry > own_fork > own_deep > own_step
*320 bytes:  entry 32 > own_fork 64 > wide 224' "$ROOT/scripts/check-stack" program.o
}

test_the_kernels_limits_hold() {
	chain entry 8
	succeeds "$ROOT/scripts/check-stack" program.o
	chain entry 9
	fails 1 'entry: 9 frames, and the most is 8*' "$ROOT/scripts/check-stack" program.o
	compile entry 'f:448:g()' 'g:32'
	succeeds "$ROOT/scripts/check-stack" program.o
	compile entry 'f:448:g()' 'g:33'
	fails 1 'entry: 544 bytes of stack, and the most is 512*' "$ROOT/scripts/check-stack" program.o
	compile entry 'f:224:g()' 'g:8:tail_call(0, 0, 0)'
	fails 1 'entry: 256 bytes of stack above a tail call*' "$ROOT/scripts/check-stack" program.o
}
