#include "datapath/veto.h"
#include "base/text.h"

#include <string.h>

#define FIRST " would cut off "
#define NEXT " also "
#define ADVICE " add "

int veto_add(struct error *veto, const char *change, const char *role, const struct prefix *address)
{
	char text[PREFIX_TEXT_BYTES];
	AUTO_FREE char *peer = format_text("%s, %s;", role, prefix_format(address, text));
	const char *advice = strstr(veto->text, ";" ADVICE);

	if (!veto->text[0])
		return fail_invalid(veto,
				    "%s" FIRST "%s" ADVICE "it to allow, or " LOCKOUT_OVERRULING,
				    change, peer);
	if (!advice || strstr(veto->text, peer))
		return -1;
	return fail_invalid(veto, "%.*s;" NEXT "%s" ADVICE "them to allow, or " LOCKOUT_OVERRULING,
			    (int)(advice - veto->text), veto->text, peer);
}

bool veto_is_within(const char *veto, const char *old_veto)
{
	const char *peer = strstr(veto, FIRST);

	if (!peer)
		return strcmp(veto, old_veto) == 0;
	// One that was cut short may have left a peer out.
	if (!strstr(peer, ";" ADVICE) || !strstr(peer, LOCKOUT_OVERRULING))
		return false;
	for (peer += strlen(FIRST);; peer += strlen(NEXT)) {
		size_t bytes = strcspn(peer, ";") + 1;

		if (!memmem(old_veto, strlen(old_veto), peer, bytes))
			return false;
		peer += bytes;
		if (!text_starts_with(peer, NEXT))
			return true;
	}
}
