# shellcheck shell=bash disable=SC2154

act "A flood, with weir off"
say "The server on udp/53 takes a millisecond over each request. Twenty sources flood it as" \
	"fast as one CPU can send, while a normal client calls it and waits half a second."
echo
flood_while_a_client_calls
expect "$answered < $CALLS / 2"
