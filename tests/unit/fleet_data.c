// What comes from Redis is checked before it is believed.
#include "../support/expect.h"
#include "fleet/exchange.h"
#include "fleet/fleet_client.h"

#define ANSWER(more) \
	"{\"now_ms\":1,\"epoch\":\"e\",\"witness\":\"\",\"cursor\":0,\"hosts\":3,\"number\":0," \
	"\"stamp\":0" more "}"
#define SHARE(share) ANSWER(",\"shares\":{\"l\":{\"warm_ms\":0,\"tokens\":0,\"share\":" share "}}")
#define BUNDLE(format, sizes, rest) \
	"7 9\n{\"format\":" format ",\"fleet\":\"f\",\"author\":\"a\",\"bytes\":[" sizes "]}" \
	"\n" rest

Test(fleet_data, an_answer_may_lease_neither_nothing_nor_more_than_all)
{
	static const struct {
		const char *text;
		bool is_sound;
	} cases[] = {
		{ SHARE("16"), true },
		{ SHARE("1000000"), true },
		{ SHARE("16,\"tokens\":1000001"), false },
		{ SHARE("0"), false },
		{ SHARE("1000001"), false },
		{ SHARE("-5"), false },
		{ SHARE("\"all\""), false },
		{ ANSWER(",\"hosts\":0"), false },
		{ ANSWER(",\"now_ms\":-1"), false },
		{ ANSWER(",\"epoch\":\"123456789012345678901234567890123\""), false },
		{ "[]", false },
		{ "", false },
	};

	for_each_case(tried, cases) {
		CLEANUP(answer_free) struct answer answer;
		struct error error;

		expect_number(!answer_decode(bytes_of_text(tried->text), &answer, &error),
			      tried->is_sound, "For %s.", tried->text);
	}
}

Test(fleet_data, a_bundle_must_be_whole)
{
	static const char *const cases[][2] = {
		{ BUNDLE("1", "2,3", "aabbb"), NULL },
		{ BUNDLE("1", "2,3", "aabb"), "revision 7 is damaged" },
		{ BUNDLE("1", "2,3", "aabbbb"), "revision 7 is damaged" },
		{ BUNDLE("1", "-1,6", "aabbb"), "revision 7 is damaged" },
		{ BUNDLE("1", "", ""), "revision 7 is damaged" },
		{ BUNDLE("2", "1", "a"), "upgrade" },
		{ "7 9\n", "revision 7 is damaged" },
		{ "7\n", "no number" },
		{ "", "no number" },
	};

	for_each_case(tried, cases) {
		CLEANUP(bundle_free) struct bundle bundle;
		struct error error = { 0 };

		if (bundle_read(bytes_of_text((*tried)[0]), &bundle, &error))
			expect_text_has(error.text, (*tried)[1] ? (*tried)[1] : "no error");
		else
			cr_expect(!(*tried)[1] && bundle.parts.count == 2, "For %s", (*tried)[0]);
	}
}

Test(fleet_data, a_hosts_health_follows_from_its_report)
{
	static const struct {
		const char *report;
		bool is_live;
		const char *health;
	} cases[] = {
		{ "{\"revision\":2}", true, "ok" },
		{ "{\"revision\":2}", false, "silent" },
		{ "{\"revision\":1}", true, "behind" },
		{ "{\"revision\":2,\"edited\":true}", true, "edited" },
		{ "{\"revision\":1,\"problem\":\"why\"}", true, "failing" },
		{ "nonsense", true, "failing" },
	};

	for_each_case(tried, cases) {
		json_auto_t *answer = json_pack("{si s[{ss sb}]}", "number", 2, "hosts", "report",
						tried->report, "is_live", tried->is_live);
		CLEANUP(fleet_listing_free)
		struct fleet_listing listing = fleet_listing_decode(answer);

		cr_assert(listing.hosts.count == 1);
		expect_text(host_health_names[listing.hosts.items[0].health], tried->health);
	}
}
