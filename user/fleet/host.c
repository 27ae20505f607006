#include "fleet/host.h"

#include <inttypes.h>
#include <pwd.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/file.h"
#include "base/printable.h"
#include "datapath/load/kernel.h"
#include "datapath/store/store.h"
#include "fleet/digest.h"

enum { MAX_BOOT_ID_BYTES = 64 };

char *host_name(void)
{
	struct utsname system = { 0 };

	uname(&system);
	return text_make_printable(format_text("%s", system.nodename));
}

char *host_id(void)
{
	struct error ignored;
	size_t bytes;
	AUTO_FREE char *boot =
		file_read("/proc/sys/kernel/random/boot_id", MAX_BOOT_ID_BYTES, &bytes, &ignored);
	AUTO_FREE char *name = host_name();
	AUTO_FREE char *pins = store_current_dir();
	AUTO_FREE char *all = format_text("%s %s %" PRIu64 " %s", boot ? boot : "", name,
					  kernel_namespace_cookie(), pins);
	char *id = digest_of("SHA256", all, strlen(all));

	id[HOST_ID_LENGTH] = '\0';
	return id;
}

char *host_author(void)
{
	const struct passwd *account = getpwuid(getuid());
	const char *user = getenv("SUDO_USER");
	AUTO_FREE char *name = host_name();

	if (!user)
		user = account ? account->pw_name : "somebody";
	return text_make_printable(format_text("%.32s@%s", user, name));
}
