// Requests to the agent's server.

const PATIENCE_MS = 10000;

// Resolves to null on any failure. `form` is "json" or "text".
export async function get(form, path, parameters) {
  try {
    const response = await fetch(parameters ? `${path}?${new URLSearchParams(parameters)}` : path, { signal: AbortSignal.timeout(PATIENCE_MS) });
    return response.ok ? await response[form]() : null;
  } catch {
    return null;
  }
}
