// Puts the errors that Redis answers with into words that name the cure.
#pragma once

// The caller frees it.
char *redis_error_explain(const char *reply);
// It never quotes the reply, which may quote the password.
const char *redis_error_explain_auth(const char *reply);
