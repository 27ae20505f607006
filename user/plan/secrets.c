#include "plan/secrets.h"

#include <ctype.h>
#include <string.h>

// clang-format off
static const char *const secret_words[] = {
	"auth", "bearer", "cert", "code", "cookie", "cred", "csrf", "hash", "hmac", "invit", "jwt",
	"key", "nonce", "otp", "pass", "private", "pwd", "secret", "sess", "sid", "sig", "ticket",
	"token", "xsrf",
};

static const char *const harmless_words[] = {
	"accept", "account", "action", "agent", "api", "app", "article", "brand", "category",
	"channel", "city", "client", "company", "country", "customer", "for", "format", "forwarded",
	"group", "host", "id", "ip", "item", "lang", "language", "locale", "member", "merchant",
	"method", "model", "name", "namespace", "org", "organisation", "organization", "origin",
	"page", "plan", "platform", "post", "product", "project", "real", "region", "repo", "seller",
	"service", "shop", "site", "sku", "slug", "store", "tag", "team", "tenant", "tier", "topic",
	"type", "uid", "user", "version", "workspace", "x", "zone",
};
// clang-format on

// In lower case, and without what parts its words. The caller frees it.
static char *letters_of(const char *name)
{
	char *letters = format_text("%s", name), *end = letters;

	for (; *name; name++)
		if (!strchr("-_.", *name))
			*end++ = (char)tolower((unsigned char)*name);
	*end = '\0';
	return letters;
}

static bool says_secret(const char *name)
{
	AUTO_FREE char *letters = letters_of(name);

	for (size_t i = 0; i < ARRAY_LENGTH(secret_words); i++)
		if (strstr(letters, secret_words[i]))
			return true;
	return false;
}

// It must be made wholly of harmless words, as X-User-Id and userid are.
bool name_is_harmless(const char *name)
{
	AUTO_FREE char *letters = letters_of(name);
	size_t length = strlen(letters);
	AUTO_FREE bool *ends_word = allocate_zeroed(length + 1, sizeof(bool));

	for (size_t at = 0; at < length; at++) {
		for (size_t i = 0; (!at || ends_word[at]) && i < ARRAY_LENGTH(harmless_words);
		     i++) {
			size_t word_length = strlen(harmless_words[i]);

			if (strncmp(letters + at, harmless_words[i], word_length) == 0)
				ends_word[at + word_length] = true;
		}
	}
	return ends_word[length] && !says_secret(name);
}

static bool has_secret_param(const struct service *owner)
{
	vector_for_each(path, &owner->route.paths)
		for (size_t i = 0; i < path->count; i++)
			if (path->segments[i].is_param && says_secret(path->segments[i].text))
				return true;
	return false;
}

static bool is_shown(const struct text_key *key, const struct service *owner)
{
	switch (key->kind) {
	case TEXT_HOST:
		return true;
	case TEXT_PATH:
		return !has_secret_param(owner);
	case TEXT_PARAM:
	case TEXT_QUERY:
	case TEXT_HEADER:
		return name_is_harmless(key->name);
	default:
		return false;
	}
}

uint8_t plan_shown_values(const struct limit *limit, const struct service *owner)
{
	uint8_t shown = 0;

	for (size_t i = 0; i < limit->texts.count; i++)
		shown |= (uint8_t)(is_shown(&limit->texts.items[i], owner) << i);
	return shown;
}
