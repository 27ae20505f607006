#include "web/web.h"

#include "agent/log.h"
#include "datapath/load/kernel.h"
#include "web/documents.h"
#include "web/microhttpd.h"
#include "web/server.h"
#include "web/supervisor.h"

const struct endpoint_option listen_option = {
	"--listen",
	"a port or HOST:PORT; write 9747 for this host alone, 192.0.2.1:9747 or "
	"[2001:db8::1]:9747 for one address, or [::]:9747 for all",
};

static void load_library(void)
{
	microhttpd_load();
}

static const struct supervised_server web_server = {
	SUPERVISED_WEB_SERVER,
	.process_name = "weir-web",
	.name = "web server",
	.option = "--listen",
	.loss = "there are no metrics and no dashboard",
	.longest_pause_s = 30,
	.prepare = load_library,
	.serve = server_run,
	.read = documents_serve,
};

int web_start(struct http_endpoint *endpoint, struct error *error)
{
	if (kernel_check_privileges(error))
		return -1;
	if (!supervisor_is_possible(&web_server))
		return 0;
	if (http_endpoint_listen(endpoint, error) || supervisor_start(&web_server, endpoint, error))
		return -1;

	AUTO_FREE char *place = http_endpoint_format(endpoint);

	log_line("serving the dashboard at http://%s/ and metrics at /metrics", place);
	if (endpoint->awaits_address)
		log_line(
			"--listen %s names an address that this host does not have yet; it will be "
			"served once it appears",
			place);
	return 0;
}
