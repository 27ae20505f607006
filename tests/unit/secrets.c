// Which values of a request reports may show.
#include "plan/secrets.h"

#include "../support/expect.h"

Test(secrets, are_whatever_is_not_plainly_harmless)
{
	static const char *const harmless[] = {
		"id",	      "x-user-id", "userId",	 "tenant",
		"product_id", "sku",	   "user-agent", "x-real-ip"
	};
	static const char *const hidden[] = {
		"authorization",   "x-api-key",	 "apikey",	    "session_id", "sid",
		"user-token",	   "x-user-pin", "x-client-secret", "t",	  "q",
		"referer",	   "password",	 "user2",	    "-",	  "idtoken",
		"x-amz-signature",
	};

	for_each_case(name, harmless)
		cr_expect(name_is_harmless(*name), "%s is hidden", *name);
	for_each_case(name, hidden)
		cr_expect(!name_is_harmless(*name), "%s is shown", *name);
}
