"""The ways to write one request. Every server takes the plain ones, and differs on the odd ones."""

import random

# Each makes the rest of a request a body to some servers, and further requests to others.
ODD_FRAMINGS = (
    "Content-Length : {size}", "Content-Length: +{size}", "Content-Length: {size}, {size}",
    "Content-Length: {size}\r\nContent-Length: 0", "Content-Length: 0\r\nContent-Length: {size}",
    "Content-Length:\r\n {size}", "X: y\r\n Content-Length: {size}", "X: y\rContent-Length: {size}",
    "X: y\nContent-Length: {size}", "Content_Length: {size}", "Content-Length: 0x{size:x}",
    "Content-Length: {wrapped}", "Content-Length: {size}\r\nTransfer-Encoding: chunked",
    "Transfer-Encoding: identity\r\nContent-Length: {size}", "Transfer-Encoding : chunked",
    "Transfer-Encoding: xchunked", "Transfer-Encoding: gzip, chunked", "Content-Length\t: {size}",
    "Content-Length: {size}\r\nExpect: 100-continue", "\0Content-Length: {size}",
    "Upgrade: websocket\r\nConnection: Upgrade", "Upgrade: h2c\r\nConnection: Upgrade",
)
ODD_VERSIONS = (" HTTP/1.0", " HTTP/1.2", " HTTP/1.10", " HTTP/1.01", "  HTTP/1.1", " HTTP/1.1 ",
                "\tHTTP/1.1", " http/1.1", "")
ODD_OPENINGS = ("\r\n", "\n", "\r", "\r\n\r\n", " ", "PROXY TCP4 100.64.0.9 198.18.0.2 9 80\r\n",
                "CONNECT shop:80 HTTP/1.1\r\nHost: shop\r\n\r\n")


class Speller:
    def __init__(self, chance: random.Random, is_plain: bool) -> None:
        self.chance, self.is_plain = chance, is_plain
        # A body that is wrongly counted could make up for a request that is missed.
        self.framings = chance.choice([("none",), ("none", "length", "chunks")])

    def pick(self, plain: tuple[str, ...], odd: tuple[str, ...] = ()) -> str:
        """Oddities are rare enough that a request seldom has two, of which one would hide the other."""
        is_odd = odd and not self.is_plain and self.chance.random() < 0.06
        return self.chance.choice(odd if is_odd else plain)

    def escape(self, text: str) -> str:
        return "".join(self.pick((c,) * 8 + (f"%{ord(c):02x}", f"%{ord(c):02X}")) for c in text)

    def field(self, name: str, value: str) -> str:
        name = "".join(self.pick((c, c, c.swapcase())) for c in name)
        colon = self.pick((": ", ":", ":   "), (":\t", " : ", ":\r\n "))
        return name + colon + value + self.pick(("", "", " "), ("\t", "\r"))

    def target(self, path: str, query: dict[str, str]) -> str:
        target = self.pick(("",) * 4 + ("http://shop",), ("HTTP://shop:80", "http://shop.", "x://a"))
        for segment in path.split("/")[1:]:
            target += self.pick(("/",) * 4 + ("//", "/./", "/x/../", "/%2e/", "/x/y/%2E%2e/.%2e/"),
                                ("/%2f", "%2F", "/x%2f..%2f", "/../", "/x//../", "\\",
                                 "/x" * 40 + "/.." * 40 + "/"))
            target += self.escape(segment)
        pairs = [f"{name}={self.escape(value)}" for name, value in query.items()]
        pairs += self.chance.sample(["a=/../b", "qq=1", "c", "d=%26q%3d1"], self.chance.randrange(3))
        self.chance.shuffle(pairs)
        return target + ("?" + "&".join(pairs) if pairs else "") + self.pick(("",), ("#/../x",))

    def chunks(self, body: str) -> str:
        text = ""
        while body:
            size = self.chance.randint(1, len(body))
            text += self.pick(("{:x}", "{:X}", "00{:x}", "{:x};a=b"),
                              ("{:x} ", "0x{:x}", '{:x};a="\n"', "1{:016x}")).format(size)
            text += self.pick(("\r\n",), ("\n",)) + body[:size] + self.pick(("\r\n",), ("\n", ""))
            body = body[size:]
        return text + "0\r\n" + self.pick(("",), ("X: y\r\n", "Content-Length: 99\r\n")) + "\r\n"

    def request(self, path: str, query: dict[str, str], fields: dict[str, str]) -> bytes:
        """Its body, if it has one, is the same request."""
        fields = {"Host": "shop", "X-Forwarded-For": f"100.99.0.{self.chance.randrange(256)}",
                  "Accept": "x" * self.chance.choice([1, 5, 60, 250, 1500]), **fields}
        lines = [self.field(name, value) for name, value in fields.items()]
        self.chance.shuffle(lines)
        target = self.target(path, query)
        body = "\r\n".join([f"GET {target} HTTP/1.1", *lines, "", ""])
        framing = self.pick(self.framings, ("odd",))
        if framing == "length":
            lines.append(self.field("Content-Length", self.pick(("", "00")) + str(len(body))))
        elif framing == "chunks":
            lines.append(self.field("Transfer-Encoding", self.pick(("chunked", "Chunked"))))
            body = self.chunks(body)
        elif framing == "odd":
            lines.append(self.pick(ODD_FRAMINGS).format(size=len(body), wrapped=2**64 + len(body)))
            body = self.pick(("", "0\r\n\r\n")) + body
        else:
            body = ""
        method = self.pick(("POST",) if body else ("GET", "HEAD"), ("GET", "PUT", "get"))
        first = (self.pick(("",), ODD_OPENINGS) + method + self.pick((" ",), ("  ", "\t")) +
                 target + self.pick((" HTTP/1.1",), ODD_VERSIONS))
        return (self.pick(("\r\n",), ("\n",)).join([first, *lines, "", ""]) + body).encode()
