"""A DNS server on loopback that serves the TXT records a test gives it."""

import socketserver
import threading

import dns.message
import dns.rcode
import dns.rrset
from dns.rdtypes.ANY.TXT import TXT


class DnsServer(socketserver.UDPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.records = {}
        self.aliases = {}  # CNAMEs, which it does not follow, like a server that is not recursive
        self.others = {}  # by name and type, such as "MX": one value
        self.faults = {}  # by domain: "servfail" or "silent"
        self.queries = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def publish(self, domain):
        for record in domain["records"]:
            if record["required"]:
                self.records.setdefault(record["name"], []).append(record["value"])

    def withdraw(self, domain):
        for record in domain["records"]:
            self.records.pop(record["name"], None)


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        data, connection = self.request
        query = dns.message.from_wire(data)
        response = dns.message.make_response(query)
        name = query.question[0].name.to_text(omit_final_dot=True)
        self.server.queries.append(name)
        fault = next((fault for domain, fault in list(self.server.faults.items()) if name.endswith(domain)), None)
        if fault == "silent":
            return
        if fault:
            response.set_rcode(dns.rcode.SERVFAIL)
        elif target := self.server.aliases.get(name):
            response.answer.append(dns.rrset.from_text(f"{name}.", 60, "IN", "CNAME", f"{target}."))
        elif other := self.server.others.get((name, query.question[0].rdtype.name)):
            response.answer.append(dns.rrset.from_text(f"{name}.", 60, "IN", query.question[0].rdtype, other))
        elif values := self.server.records.get(name):
            # A TXT string holds 255 bytes, so a DKIM key comes in pieces.
            pieces = [[text[at : at + 255] for at in range(0, len(text) or 1, 255)] for text in map(str.encode, values)]
            response.answer.append(
                dns.rrset.from_rdata_list(f"{name}.", 60, [TXT("IN", "TXT", each) for each in pieces])
            )
        else:
            response.set_rcode(dns.rcode.NXDOMAIN)
        connection.sendto(response.to_wire(max_size=8192), self.client_address)
