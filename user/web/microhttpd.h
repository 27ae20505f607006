// libmicrohttpd, which only the server loads. It brings in GnuTLS, so linking it would add 3 ms to
// the start of every command.
#pragma once

#include <dlfcn.h>
#include <err.h>
#include <microhttpd.h>
#include <sysexits.h>

#include "base/memory.h"

// MHD(start_daemon)(...) calls MHD_start_daemon(...).
#define MHD(name) ((typeof(&MHD_##name))must_exist(dlsym(microhttpd_load(), "MHD_" #name)))

static inline void *microhttpd_load(void)
{
	static void *library;

	if (!library)
		library = dlopen("libmicrohttpd.so.12", RTLD_NOW);
	if (!library)
		errx(EX_CONFIG, "%s; install libmicrohttpd12", dlerror());
	return library;
}
