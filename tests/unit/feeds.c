// The layouts in which lists are published, with addresses of our own.
#include <fnmatch.h>
#include <zlib.h>

#include "../support/expect.h"
#include "../support/random.h"
#include "../support/text_builder.h"
#include "rules/feed.h"

// Returns the entries, or the message, for the caller to free.
static char *read_bytes(const char *data, size_t bytes, int expected_result)
{
	AUTO_FREE char *copy = memcpy(allocate_zeroed(bytes + 1, 1), data, bytes);
	struct feed feed = { "feed", .max_entries = MAX_LIST_ENTRIES };
	struct error error = { 0 };
	AUTO_TEXT text = { 0 };
	char prefix[PREFIX_TEXT_BYTES];

	expect_number(feed_parse(&feed, copy, bytes, &error), expected_result, "%.200s: %s", data,
		      error.text);
	text_add(&text, "%s", expected_result ? error.text : "");
	for (size_t i = 0; expected_result >= 0 && i < feed.entries.count; i++)
		text_add(&text, "%s%s", text.bytes ? " " : "",
			 prefix_format(&feed.entries.items[i].prefix, prefix));
	free(feed.entries.items);
	return format_text("%s", text.data);
}

// Appends a member to `packed`, which must have room.
static size_t gzip_onto(char *packed, size_t used, const char *text, size_t bytes)
{
	z_stream stream = { .next_in = (Bytef *)text,
			    .avail_in = (uInt)bytes,
			    .next_out = (Bytef *)packed + used,
			    .avail_out = UINT32_MAX };

	cr_assert(deflateInit2(&stream, 1, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY) ==
		  Z_OK);
	cr_assert(deflate(&stream, Z_FINISH) == Z_STREAM_END && deflateEnd(&stream) == Z_OK);
	return used + stream.total_out;
}

static void expect_read_as(const char *feed, const char *entries)
{
	char packed[1024];
	AUTO_FREE char *plain = read_bytes(feed, strlen(feed), 0);
	AUTO_FREE char *unpacked = read_bytes(packed, gzip_onto(packed, 0, feed, strlen(feed)), 0);

	expect_text(plain, entries, "%s", feed);
	expect_text(unpacked, entries, "%s", feed);
}

Test(feeds, of_one_entry_a_line_may_be_saved_in_any_way)
{
	static const char *const feeds[] = {
		"198.18.0.0/24\n2001:db8::1\n",
		"198.18.0.0/24\n2001:db8::1",
		"#\n# Entries: 2\n#\n198.18.0.0/24\n\n2001:db8::1 # a scanner, 198.18.9.9\n",
		"; Expires: soon\n198.18.0.0/24 ; 198.18.9.9\n2001:db8::1/128;REF456 198.18.9.9\n",
		"\ufeff198.18.0.0/24\r\n\r\n\ufeff2001:DB8::1\r\n",
		"198.18.0.0/24 ; \"like\" 198.18.9.9\n2001:db8::1;\"unclosed\n",
		"198.18.0.0/24\r2001:db8::1\r",
		" \t198.18.0.77/24\t\n \n2001:db8:0:0:0:0:0:1  \n",
		"# Latin-1 in a comment: caf\xe9\n::ffff:198.18.0.0/120\n2001:db8::1\n",
		"198.18.0.0 / 24 // the office\n[2001:db8::1]:443 - a scanner\n",
		"IP\n\"198.18.0.0/24\"\n,,\nIP\n\"2001:db8::1\"\n",
	};

	for_each_case(feed, feeds)
		expect_read_as(*feed, "198.18.0.0/24 2001:db8::1");
}

Test(feeds, are_read_as_their_publishers_lay_them_out)
{
	static const char *const cases[][2] = {
		// Spamhaus DROP
		{ "{\"cidr\":\"198.18.0.0/20\",\"sblid\":\"X1\",\"rir\":\"test\"}\n"
		  "{\"cidr\":\"100.64.0.0/16\",\"sblid\":\"X2\",\"rir\":\"test\"}\n"
		  "{\"type\":\"metadata\",\"timestamp\":1793769600,\"records\":2}\n",
		  "198.18.0.0/20 100.64.0.0/16" },
		// DShield, now and formerly
		{ "# top\n198.18.5.0\t198.18.5.255\t24\t812\tSOME-NET, Inc.\tZZ\tnoc@example.net\n"
		  "100.64.1.0\t100.64.1.255\t24\t90\t-\t-\t-\n",
		  "198.18.5.0/24 100.64.1.0/24" },
		{ "Start\tEnd\tNetblock\tAttacks\n198.018.005.000\t198.018.005.255\t24\t812\n",
		  "198.18.5.0/24" },
		// IPsum
		{ "# IP\tnumber of lists\n198.18.0.0\t9\n198.18.0.7\t8\n",
		  "198.18.0.0 198.18.0.7" },
		// abuse.ch
		{ "####\n\"first_seen_utc\",\"dst_ip\",\"dst_port\",\"c2_status\"\r\n"
		  "\"2026-01-02 03:04:05\",\"198.18.0.7\",\"443\",\"#1, \"\"live\"\"\"\r\n# "
		  "END\r\n",
		  "198.18.0.7" },
		{ "# Firstseen,DstIP,DstPort\n2026-01-02 03:04:05,198.18.0.7,443\n", "198.18.0.7" },
		{ "\"2026-01-02 03:04:05\", \"17\", \"198.18.0.7:443\", \"ip:port\"\n",
		  "198.18.0.7" },
		{ "[{\"ip_address\":\"198.18.0.7\",\"port\":443,\"hostname\":null}]",
		  "198.18.0.7" },
		{ "\"first_seen_utc\",\"dst_ip\",\"dst_port\"\n# END 0 entries\n", "" },
		// AWS, Google, Cloudflare and Fastly
		{ "{\"syncToken\":\"1\",\"createDate\":\"2026-01-02-03-04-05\",\"prefixes\":[{\"ip_"
		  "prefix\":"
		  "\"198.18.0.0/"
		  "22\",\"region\":\"r\"}],\"ipv6_prefixes\":[{\"ipv6_prefix\":\"2001:db8::/"
		  "40\"}]}",
		  "198.18.0.0/22 2001:db8::/40" },
		{ "{\"prefixes\":[{\"ipv4Prefix\":\"198.18.0.0/22\"},{\"ipv6Prefix\":\"2001:db8::/"
		  "40\"}]}",
		  "198.18.0.0/22 2001:db8::/40" },
		{ "{\"result\":{\"ipv4_cidrs\":[\"198.18.0.0/22\"],\"ipv6_cidrs\":[\"2001:db8::/"
		  "40\"],"
		  "\"etag\":\"38f7\"},\"success\":true,\"errors\":[]}",
		  "198.18.0.0/22 2001:db8::/40" },
		{ "{\"addresses\":[\"198.18.0.0/22\"],\"ipv6_addresses\":[\"2001:db8::/40\"]}\n",
		  "198.18.0.0/22 2001:db8::/40" },
		{ "{\"prefixes\": []}", "" },
		{ "[\"198.18.0.0\",\"198.18.0.255\"]", "198.18.0.0 198.18.0.255" },
		// A score that happens to fit as a length
		{ "[{\"ip\":\"198.18.0.8\",\"score\":30},{\"ip\":\"198.18.0.9\",\"score\":30}]",
		  "198.18.0.8 198.18.0.9" },
		// ipset save
		{ "create bad hash:net family inet hashsize 1024 timeout 600 comment\n"
		  "add bad 198.18.0.0/24 timeout 599 comment \"not a nomatch\"\nadd bad "
		  "198.18.1.1\n",
		  "198.18.0.0/24 198.18.1.1" },
		{ "create bad hash:ip family inet netmask 24\nadd bad 198.18.3.0\n",
		  "198.18.3.0/24" },
		// Countries, by DB-IP, IP2Location, MaxMind and a spreadsheet
		{ "198.18.0.0,198.18.2.255,ZZ\n198.18.3.5,198.18.3.6,ZZ\n2001:db8::,2001:db8::ffff,"
		  "ZZ\n",
		  "198.18.0.0/23 198.18.2.0/24 198.18.3.5 198.18.3.6 2001:db8::/112" },
		{ "\"3323068416\",\"3323068671\",\"ZZ\",\"Nowhere\"\n", "198.18.0.0/24" },
		{ "\"281474004811776\",\"281474004812031\",\"ZZ\"\n", "198.18.0.0/24" },
		{ "network,geoname_id,is_anonymous_proxy\n198.18.0.0/24,2077456,0\n",
		  "198.18.0.0/24" },
		{ "Our list\n\nfirst;last;country\n198.18.0.1;198.18.0.3;ZZ\n",
		  "198.18.0.1 198.18.0.2/31" },
		{ "\"198.18.0.0\";\"198.18.0.255\"\n", "198.18.0.0/24" },
		// AlienVault
		{ "198.18.0.7#4#2#Scanning Host#ZZ##51.0,9.0#3\n", "198.18.0.7" },
		// PeerGuardian and eMule
		{ "Some, \"Corp: #1:198.18.0.0-198.18.0.255\nwas 198.18.9.9; "
		  "x:198.18.1.4-198.18.1.4\n",
		  "198.18.0.0/24 198.18.1.4" },
		{ "198.018.000.000 - 198.018.000.255 , 000 , Some Corp\n", "198.18.0.0/24" },
		{ "0.0.0.0-255.255.255.255\n::-ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff\n",
		  "0.0.0.0/0 ::/0" },
	};

	for_each_case(layout, cases)
		expect_read_as((*layout)[0], (*layout)[1]);
}

Test(feeds, that_could_be_misread_are_refused_with_the_cause)
{
	static const char *const cases[][2] = {
		{ "\n<!DOCTYPE html>\n198.18.0.1\n", "feed:2:1: this is HTML" },
		{ "Too many requests from your IP, try later\n", "feed:1:1: 'Too many requests" },
		{ "Your address 198.18.0.1 is rate limited\n", "is not an address" },
		{ "oops\n198.18.0.1\n", "feed:1:1: 'oops' is not an address" },
		{ "# list\r\n198.18.0.1\r\n  oops\r\n", "feed:3:3: 'oops' is not an address" },
		{ "198.18.0.1\xc2\xa0\n", "'198.18.0.1<no-break space>' is not an address" },
		{ "\xe2\x80\x8b::1\n", "'<zero-width space>::1' is not an address" },
		{ "!198.18.0.1\n", "is not an address" },
		{ "198.018.000.010\n", "leading zeros could mean octal" },
		{ "198.18.0.1 198.18.0.2\n", "feed:1:1: several columns hold addresses" },
		{ "src,dst\n100.64.0.7,198.18.0.9\n", "feed:2:1: several columns hold addresses" },
		{ "198.18.0.9,443,100.64.0.7\n", "several columns hold addresses" },
		{ "198.18.0.0 255.255.255.255\n", "several columns hold addresses" },
		{ "198.18.0.0,24\n100.64.0.0,10\n", "could be their prefixes' length" },
		{ "198.18.0.0,24\n100.64.0.0,10\n198.18.7.7,24\n", "their prefixes' length" },
		{ "198.18.0.0,ZZ,24\n", "could be their prefixes' length" },
		{ "198.18.0.1\n198.18.1.0\t/24\n", "feed:2:1: the prefix's length is in a column" },
		{ "[{\"ip\":\"198.18.0.0\",\"bits\":24}]", "could be their prefixes' length" },
		{ "{\"bits\":\"/48\",\"ip\":\"2001:db8::\"}", "could be their prefixes' length" },
		{ "[[\"198.18.0.0\",24]]", "could be their prefixes' length" },
		{ "[[\"198.18.0.0\",\"198.18.0.255\"]]", "could be the ends of ranges" },
		{ "{\"198.18.0.1\":{\"tags\":[]}}", "no member of this JSON holds addresses" },
		{ "[{\"ip\":3323068417,\"tags\":[]}]", "no member of this JSON holds addresses" },
		{ "vpn.example.net\n", "feed:1:1: 'vpn.example.net' is not an address" },
		{ "vpn.example.net # ours\n198.18.0.1\n", "feed:1:1: 'vpn.example.net" },
		{ "test|ZZ|ipv4|198.18.0.0|768|20260102|allocated\n", "a registry's table" },
		{ "0.0.0.0 ads.example.net\n", "a hosts file" },
		{ "198.18.0.9-198.18.0.1\n", "runs backwards" },
		{ "198.18.0.0 - 255\n", "write a range in full" },
		{ "198.018.000.000 - 198.018.000.255 , 200 , Friends\n", "a level above 127" },
		{ "198.18.0.1\n198.18.7.0/2",
		  "feed:2:1: the file seems cut off in '198.18.7.0/2'" },
		{ "2001:db8::7/12", "feed:1:1: the file seems cut off in '2001:db8::7/12'" },
		{ "add bad 198.18.7.0/2", "seems cut off" },
		{ "198.18.7.0/2\n198.19.0.1\n", "feed:1:1: the file seems cut off" },
		{ "198.18.0.1\n192.0.0.0/2", "feed:2:1: the file seems cut off" },
		{ "\"x\",\"198.18.0.1", "a quote is not closed" },
		{ "create a hash:net\nadd a 198.18.0.0/24\nadd a 198.18.0.7 nomatch\n",
		  "feed:3:1: nomatch takes 198.18.0.7 out" },
		{ "create a hash:ip\ncreate b hash:ip\n", "several sets here, 'a' and 'b'" },
		{ "create a hash:ip,port\n", "cannot hold ports" },
		{ "add a 198.18.0.1,tcp:80\n", "cannot hold ports" },
		{ "{\"src\":\"198.18.0.1\",\"dst\":\"198.18.0.2\"}", "'.src' and '.dst'" },
		{ "{\"bad\":{\"ips\":[\"198.18.0.1\"]},\"good\":{\"ips\":[\"198.18.0.2\"]}}",
		  "'.bad.ips' and '.good.ips'" },
		{ "{\"bad\":[\"198.18.0.1\"],\"good\":[\"2001:db8::1\"]}", "'.bad' and '.good'" },
		{ "{\"ip\":\"198.18.0.1\"}\n{\"ip\":\"198.18.0.\"}\n",
		  "feed:2:1: '.ip' holds addresses, but" },
		{ "{\"error\":\"slow down\",\"ip\":\"198.18.0.1\"}",
		  "a server's report of an error" },
		{ "{\"message\":\"Too many requests\",\"ip\":\"198.18.0.2\"}", "a lone address" },
		{ "{\"status\":429,\"client\":{\"ip\":\"2001:db8::2\"},\"hints\":[\"wait\"]}",
		  "a lone address" },
		{ "{\"message\":\"Not Found\"}", "no member of this JSON holds addresses" },
		{ "{\"ip\":\"198.18.0.1\"}\n{\"ip\":\"198.1", "feed:2:12: this JSON is cut off" },
	};

	for_each_case(bad, cases) {
		AUTO_FREE char *message = read_bytes((*bad)[0], strlen((*bad)[0]), -1);

		expect_text_has(message, (*bad)[1]);
	}
}

Test(feeds, with_a_garbled_line_name_it_and_still_give_the_others)
{
	static const char *const cases[][2] = {
		{ "198.18.0.1\n198.18.7.21198.18.8.3\n198.18.0.2\n",
		  "feed:2:1: '198.18.7.21198.18.8.3' is not an address*198.18.0.1 198.18.0.2" },
		{ "18.0.1\n198.18.0.1\n198.18.0.2\n", "feed:1:1: '18.0.1'*198.18.0.1 198.18.0.2" },
		{ "198.18.0.0,198.18.0.7\n198.18.1.0,198.18.1.7\n198.18.2.0,198.1",
		  "feed:3:1: this line is not laid out like*198.18.0.0/29 198.18.1.0/29" },
	};

	for_each_case(garbled, cases) {
		AUTO_FREE char *said =
			read_bytes((*garbled)[0], strlen((*garbled)[0]), FEED_GARBLED);

		cr_expect(fnmatch((*garbled)[1], said, 0) == 0, "%s", said);
	}
}

Test(feeds, whose_last_line_is_whole_are_not_taken_for_cut_off)
{
	expect_read_as("198.18.0.1\n192.0.0.0/2\n", "198.18.0.1 192.0.0.0/2");
	expect_read_as("198.18.0.1\n224.0.0.0/3", "198.18.0.1 224.0.0.0/3");
	expect_read_as("198.18.0.1\n2000::/3", "198.18.0.1 2000::/3");
	expect_read_as("0.0.0.0/1\n128.0.0.0/1", "0.0.0.0/1 128.0.0.0/1");
	expect_read_as("198.18.7.0/2 # wide", "192.0.0.0/2");
	expect_read_as("192.0.0.0/2", "192.0.0.0/2");
	expect_read_as("198.18.7.7/24", "198.18.7.0/24");
	expect_read_as("198.18.7.7/0", "0.0.0.0/0");
}

Test(feeds, make_of_a_range_prefixes_that_cover_just_that)
{
	for (unsigned round = 0; round < 500; round++) {
		uint32_t first = random_between(0, UINT16_MAX),
			 last = random_between(first, UINT16_MAX);
		AUTO_FREE char *text = format_text("198.18.%u.%u-198.18.%u.%u", first >> 8,
						   first & 255, last >> 8, last & 255);
		struct feed feed = { "feed", .max_entries = 30 };
		struct error error;

		assert_succeeds(feed_parse(&feed, text, strlen(text), &error), error);
		vector_for_each(entry, &feed.entries) {
			expect_number((uint16_t)(prefix_first(&entry->prefix) >> 96), first);
			first = (uint16_t)(prefix_last(&entry->prefix) >> 96) + 1U;
		}
		expect_number(first, last + 1);
		free(feed.entries.items);
	}
}

Test(feeds, that_are_packed_must_be_whole_and_of_bounded_size)
{
	enum { BLOCK_BYTES = 1 << 20, BLOCKS = MAX_LIST_FILE_BYTES / BLOCK_BYTES + 1 };
	AUTO_FREE char *lines = memset(allocate_zeroed(BLOCK_BYTES, 1), '\n', BLOCK_BYTES);
	AUTO_FREE char *packed = allocate_zeroed(BLOCKS, BLOCK_BYTES / 100);
	size_t bytes = gzip_onto(packed, gzip_onto(packed, 0, "::1\n", 4), "::2\n", 4);
	AUTO_FREE char *joined = read_bytes(packed, bytes, 0);
	AUTO_FREE char *cut = read_bytes(packed, bytes - 1, -1);

	expect_text(joined, "::1 ::2");
	expect_text_has(cut, "this gzip file is cut off");
	bytes = gzip_onto(packed, 0, lines, BLOCK_BYTES);
	for (size_t i = 1; i < BLOCKS; i++)
		memcpy(packed + i * bytes, packed, bytes);

	AUTO_FREE char *huge = read_bytes(packed, BLOCKS * bytes, -1);
	AUTO_FREE char *zip = read_bytes("PK\3\4\0\0", 6, -1);

	expect_text_has(huge, "unpacks to more than the 256 MiB");
	expect_text_has(zip, "this is not UTF-8 text; unpack it");
}

Test(feeds, in_json_are_bounded_for_each_document_and_not_in_all)
{
	AUTO_TEXT line = { 0 };

	text_add(&line, "{\"ip\": \"::1\", \"seen\": [");
	for (unsigned i = 0; i < MAX_JSON_VALUES * 3 / 5; i++)
		text_add(&line, "null,");
	text_add(&line, "null]}");

	AUTO_FREE char *lines = format_text("%s\n%s\n", line.data, line.data);
	AUTO_FREE char *document = format_text("[%s,%s]", line.data, line.data);
	AUTO_FREE char *entries = read_bytes(lines, strlen(lines), 0);
	AUTO_FREE char *message = read_bytes(document, strlen(document), -1);

	expect_text(entries, "::1 ::1");
	expect_text_has(message, "more than the 1000000 values");
}
