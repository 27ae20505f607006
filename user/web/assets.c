#include "web/assets.h"

#include <string.h>

#include "base/memory.h"

#define SCRIPT "text/javascript; charset=utf-8"
#define STYLE "text/css; charset=utf-8"

#define ASSETS(X) \
	X(index, "/", "index.html", "text/html; charset=utf-8") \
	X(icon, "/icon.svg", "icon.svg", "image/svg+xml") \
	X(style, "/dashboard.css", "dashboard.css", STYLE) \
	X(bans, "/bans.js", "bans.js", SCRIPT) \
	X(dashboard, "/dashboard.js", "dashboard.js", SCRIPT) \
	X(dom, "/dom.js", "dom.js", SCRIPT) \
	X(history, "/history.js", "history.js", SCRIPT) \
	X(panels, "/panels.js", "panels.js", SCRIPT) \
	X(server, "/server.js", "server.js", SCRIPT) \
	X(services, "/services.js", "services.js", SCRIPT) \
	X(widgets, "/widgets.js", "widgets.js", SCRIPT) \
	X(uplot_script, "/uplot.js", "uplot/uPlot.iife.min.js", SCRIPT) \
	X(uplot_style, "/uplot.css", "uplot/uPlot.min.css", STYLE)

#define EMBED(name, path, file, content_type) \
	__asm__(".pushsection .rodata\n" \
		"asset_" #name ": .incbin \"user/web/page/" file "\"\n" \
		"asset_" #name "_end:\n" \
		".popsection"); \
	extern const char asset_##name[], asset_##name##_end[];
#define DESCRIBE(name, path, file, content_type) \
	{ path, content_type, asset_##name, asset_##name##_end },

ASSETS(EMBED)

static const struct asset assets[] = { ASSETS(DESCRIBE) };

const struct asset *asset_at(const char *path)
{
	for (size_t i = 0; i < ARRAY_LENGTH(assets); i++)
		if (strcmp(assets[i].path, path) == 0)
			return &assets[i];
	return NULL;
}
