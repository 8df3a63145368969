"""A private Postfix with OpenDKIM, on loopback, tuned in its own favour. It needs root."""

import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from benchmarks.load import Target
from sendy_deploy.local.home import free_port
from tests.support.waiting import eventually

DOMAIN = "shop.example"

MAIN_CF = """
compatibility_level = 3.6
queue_directory = {home}/queue
data_directory = {home}/data
maillog_file = {home}/mail.log
maillog_file_prefixes = {home}
myhostname = postfix.test
mydestination =
alias_maps =
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
mynetworks = 127.0.0.0/8
relayhost = [127.0.0.1]:{sink_port}
smtp_dns_support_level = disabled
smtpd_peername_lookup = no
in_flow_delay = 0
smtp_connection_cache_destinations = static:all
initial_destination_concurrency = 20
default_destination_concurrency_limit = 20
smtpd_client_connection_count_limit = 0
smtpd_milters = unix:{home}/dkim.sock
milter_default_action = tempfail
"""
# Name, type, private, unprivileged, wake-up, process limit and command. None is chrooted.
SERVICES = """
cleanup unix n - - 0 cleanup
qmgr unix n - 300 1 qmgr
rewrite unix - - - - trivial-rewrite
bounce unix - - - 0 bounce
defer unix - - - 0 bounce
trace unix - - - 0 bounce
flush unix n - - 0 flush
proxymap unix - - - - proxymap
smtp unix - - - - smtp
error unix - - - - error
retry unix - - - - error
anvil unix - - - 1 anvil
scache unix - - - 1 scache
postlog unix-dgram n - - 1 postlogd
"""
OPENDKIM_CONF = """
Mode s
Domain {domain}
Selector bench
KeyFile {home}/dkim.pem
RequireSafeKeys no
Canonicalization relaxed/relaxed
Socket local:{home}/dkim.sock
UMask 000
"""


class Postfix:
    def __init__(self, sink_port):
        self._sink_port = sink_port
        self.target = Target(DOMAIN, free_port())

    def __enter__(self):
        home = self._home = Path(tempfile.mkdtemp(prefix="sendy-postfix-"))
        home.chmod(0o755)
        for folder in ("etc", "queue"):
            (home / folder).mkdir()
        self._signer = self._start_signer()
        (home / "etc/main.cf").write_text(MAIN_CF.format(home=home, sink_port=self._sink_port))
        rows = [row.split() for row in f"127.0.0.1:{self.target.smtp_port} inet n - - - smtpd{SERVICES}".splitlines()]
        (home / "etc/master.cf").write_text("".join(" ".join([*row[:4], "n", *row[4:]]) + "\n" for row in rows))
        self._control("start")
        socket.create_connection(("127.0.0.1", self.target.smtp_port)).close()
        return self

    def __exit__(self, *_):
        self._control("stop")
        self._signer.kill()
        self._signer.wait()
        shutil.rmtree(self._home)

    def _control(self, command):
        subprocess.run(["postfix", "-c", self._home / "etc", command], check=True, capture_output=True)

    def _start_signer(self):
        key = rsa.generate_private_key(65537, 2048)
        pem = key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
        (self._home / "dkim.pem").write_bytes(pem)
        (self._home / "opendkim.conf").write_text(OPENDKIM_CONF.format(home=self._home, domain=DOMAIN))
        signer = subprocess.Popen(["opendkim", "-f", "-x", self._home / "opendkim.conf"])
        eventually((self._home / "dkim.sock").exists)
        return signer
