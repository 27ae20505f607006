"""Asks weir from an application. It needs `weir agent --admit 127.0.0.1:9748`."""
import http.client


def refusal(service, method, uri, client, keys=()):
    """Returns None to go ahead, or else the status, Retry-After and body to answer with."""
    weir = http.client.HTTPConnection("127.0.0.1", 9748, timeout=5)
    try:
        weir.request("GET", "/" + service, headers={
            **dict(keys), "X-Forwarded-Method": method, "X-Forwarded-Uri": uri, "X-Forwarded-For": client})
        answer = weir.getresponse()
        return answer.getheader("Weir-Status") and (answer.status, answer.getheader("Retry-After"), answer.read())
    except OSError:
        return None  # Without the agent, everything is admitted.
    finally:
        weir.close()
