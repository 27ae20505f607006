#include "datapath/attach/offloads.h"

#include <linux/ethtool.h>
#include <string.h>

#include "datapath/attach/devices.h"

enum { FEATURES_IN_BLOCK = 32 };

// By the number of each bit of enum offload. The kernel's own numbers differ between releases.
static const char *const feature_names[] = { "rx-lro", "rx-gro-hw", "rx-vlan-hw-parse",
					     "rx-vlan-stag-hw-parse" };

// Returns null if the kernel does not say.
static struct ethtool_gstrings *read_names(unsigned index)
{
	AUTO_FREE struct ethtool_sset_info *set = allocate_zeroed(1, sizeof(*set) + sizeof(__u32));

	*set = (struct ethtool_sset_info){ ETHTOOL_GSSET_INFO, .sset_mask = 1 << ETH_SS_FEATURES };
	if (!device_ethtool(index, set))
		return NULL;

	struct ethtool_gstrings *names =
		allocate_zeroed(1, sizeof(*names) + (size_t)set->data[0] * ETH_GSTRING_LEN);

	*names = (struct ethtool_gstrings){ ETHTOOL_GSTRINGS, ETH_SS_FEATURES, set->data[0] };
	if (device_ethtool(index, names))
		return names;
	free(names);
	return NULL;
}

// Returns 0 for a feature that is none of them.
static unsigned offload_of(const struct ethtool_gstrings *names, size_t feature)
{
	for (size_t i = 0; i < ARRAY_LENGTH(feature_names); i++)
		if (strncmp((const char *)names->data + feature * ETH_GSTRING_LEN, feature_names[i],
			    ETH_GSTRING_LEN) == 0)
			return 1U << i;
	return 0;
}

static __u32 block_count(const struct ethtool_gstrings *names)
{
	return (names->len + FEATURES_IN_BLOCK - 1) / FEATURES_IN_BLOCK;
}

static void list_cards(unsigned index, struct ifindexes *cards)
{
	if (device_is_bond(index))
		device_list_below(index, cards);
	else
		*vector_append(cards) = index;
}

static unsigned in_use_on(unsigned card, const struct ethtool_gstrings *names)
{
	AUTO_FREE struct ethtool_gfeatures *state =
		allocate_zeroed(1, sizeof(*state) + block_count(names) * sizeof(*state->features));
	unsigned offloads = 0;

	*state = (struct ethtool_gfeatures){ ETHTOOL_GFEATURES, block_count(names) };
	if (!device_ethtool(card, state))
		return 0;
	for (size_t feature = 0; feature < names->len; feature++) {
		const struct ethtool_get_features_block *block =
			&state->features[feature / FEATURES_IN_BLOCK];

		if ((block->available & block->active) >> feature % FEATURES_IN_BLOCK & 1)
			offloads |= offload_of(names, feature);
	}
	return offloads;
}

unsigned offloads_in_use(unsigned index)
{
	AUTO_FREE struct ethtool_gstrings *names = read_names(index);
	AUTO_FREE struct ifindexes cards = { 0 };
	unsigned offloads = 0;

	if (!names)
		return 0;
	list_cards(index, &cards);
	vector_for_each(card, &cards)
		offloads |= in_use_on(*card, names);
	return offloads;
}

void offloads_set(unsigned index, unsigned offloads, bool is_on)
{
	AUTO_FREE struct ethtool_gstrings *names = read_names(index);
	AUTO_FREE struct ifindexes cards = { 0 };

	if (!names)
		return;

	AUTO_FREE struct ethtool_sfeatures *change = allocate_zeroed(
		1, sizeof(*change) + block_count(names) * sizeof(*change->features));

	*change = (struct ethtool_sfeatures){ ETHTOOL_SFEATURES, block_count(names) };
	for (size_t feature = 0; feature < names->len; feature++) {
		struct ethtool_set_features_block *block =
			&change->features[feature / FEATURES_IN_BLOCK];

		if (offload_of(names, feature) & offloads)
			block->valid |= 1U << feature % FEATURES_IN_BLOCK;
		block->requested = is_on ? block->valid : 0;
	}
	list_cards(index, &cards);
	vector_for_each(card, &cards)
		device_ethtool(*card, change);
}
