// Unix sockets that a server makes, and who may use them.
#pragma once

#include <sys/types.h>

#include "base/error.h"

#define NO_GROUP ((gid_t) - 1)

// A null name is NO_GROUP.
int group_find(const char *name, gid_t *group, struct error *error);

// Returns a socket that does not block, and that only this user and the group may use. One of
// SOCK_STREAM listens.
int unix_socket_make(const char *path, int type, int backlog, gid_t group, struct error *error);
// Whether the path is a stream socket that its server has left behind.
bool unix_socket_is_abandoned(const char *path);
