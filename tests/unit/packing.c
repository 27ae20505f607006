// Packed tables, and the hashes and the index that go with them.
#include "../support/compile.h"
#include "../support/expect.h"
#include "base/hash.h"
#include "base/packed.h"

enum { MANY = 5000 };

Test(packing, rows_keep_their_texts_also_when_a_table_is_resumed)
{
	struct packed *table = NULL;

	for (size_t half = 0; half < 2; half++) {
		AUTO_DROP struct packed *earlier = table;
		struct packer packer = { 0 };

		packer_resume(&packer, earlier);
		for (size_t i = half * MANY; i < (half + 1) * MANY; i++) {
			AUTO_FREE char *text = format_text("%zu", i % 1000);

			*(uint32_t *)packer_add_row(&packer, sizeof(uint32_t)) =
				packer_add_text(&packer, i % 7 ? text : NULL);
		}
		table = packer_finish(&packer);
	}

	struct packed_view packed = packed_open(table, sizeof(uint32_t));

	expect_number(packed.count, 2 * MANY);
	for (size_t i = 0; i < packed.count; i++) {
		AUTO_FREE char *expected = format_text("%zu", i % 1000);
		const char *text = packed_text(&packed, ((uint32_t *)packed.rows)[i]);

		cr_assert(i % 7 ? text && strcmp(text, expected) == 0 : !text, "row %zu", i);
	}
	shared_drop(table);
}

Test(packing, an_unpacked_document_is_the_same_and_can_grow)
{
	AUTO_RULES rules = rules_of("deny: [198.18.0.1, 198.18.0.2, 198.18.0.3]\nallow:\n"
				    "limits: {}\nservices: {'null': {match: [udp/53]}}");
	AUTO_RULES copy = { 0 };
	struct packed *packed = document_pack(rules.document);
	struct rules *both[] = { &rules, &copy };

	copy.document = document_unpack(&copy.arena, "packed", packed);
	shared_drop(packed);
	for_each_case(each, both)
		for (int i = 0; i < 3; i++)
			node_append(&(*each)->arena, node_get((*each)->document, "deny"),
				    node_new_scalar(&(*each)->arena, "198.18.0.4", "the test"));

	AUTO_FREE char *expected = document_format(rules.document);
	AUTO_FREE char *actual = document_format(copy.document);

	expect_text(actual, expected);
}

// Identities are indexed so, with their kind as the hash to go on from.
Test(packing, similar_names_from_small_hashes_are_told_apart)
{
	CLEANUP(hash_index_free) struct hash_index index = { 0 };

	for (int is_read = 0; is_read < 2; is_read++) {
		for (uint32_t i = 0; i < 4 * MANY; i++) {
			AUTO_FREE char *name = format_text("s%u", i / 4);
			uint32_t found = UINT32_MAX;

			expect_number(hash_index_get(&index, hash_text(i % 4, name), &found),
				      is_read);
			expect_number(found, is_read ? i : UINT32_MAX);
			hash_index_set(&index, hash_text(i % 4, name), i);
		}
	}
	expect_number(index.count, 4 * MANY);
}

// An edit is taken for no change if a digest stays the same.
Test(packing, every_bit_and_the_length_count_in_a_hash)
{
	CLEANUP(hash_index_free) struct hash_index seen = { 0 };
	uint8_t data[100] = { 0 };
	size_t hashed = 0;

	for (size_t bytes = 0; bytes <= sizeof(data); bytes++) {
		for (size_t bit = 0; bit < 8 * bytes; bit++, hashed++) {
			data[bit / 8] = (uint8_t)(1 << bit % 8);
			hash_index_set(&seen, hash_bytes(0, data, bytes), 0);
			data[bit / 8] = 0;
		}
		hash_index_set(&seen, hash_bytes(0, data, bytes), 0);
		hashed++;
	}
	expect_number(seen.count, hashed);
}
