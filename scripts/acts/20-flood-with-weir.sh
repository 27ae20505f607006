# shellcheck shell=bash disable=SC2154

act "The same flood, with weir on"
show weir up server0 --match udp/53 --per-source '10 packets/s'
flood_while_a_client_calls
weir_json status
dropped=${got[services.main.refused]}
hundredths=$((dropped * 10000 / flooded))
figure "dropped in ${got[interfaces.0.mode]} XDP" "$dropped" \
	"$(printf '(%d.%02d%% of the flood)' $((hundredths / 100)) $((hundredths % 100)))"
echo
show weir status
expect_got interfaces.0.mode=native
expect "$answered >= $CALLS - 1 && $dropped > $flooded * 9 / 10"
