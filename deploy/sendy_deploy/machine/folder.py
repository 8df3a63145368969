"""The data folder, as every command reads it. This module loads with each `sendy`, so its imports are light."""

import io
import json
from pathlib import Path

from sendy_deploy.local import StartError

USUAL_PATH = Path("/var/lib/sendy")
LISTENERS = {
    "SENDY_ENVOY_API_LISTEN": "0.0.0.0:443",
    "SENDY_ENVOY_CONSOLE_LISTEN": "0.0.0.0:8443",
    "SENDY_SMTP_LISTEN": "0.0.0.0:587",
    "SENDY_SMTPS_LISTEN": "0.0.0.0:465",
    "SENDY_BOUNCE_LISTEN": "0.0.0.0:25",
    "SENDY_ENVOY_ADMIN_LISTEN": "127.0.0.1:8081",
}
DEFAULTS = LISTENERS | {
    "SENDY_TLS_CERT": "tls/fullchain.pem",
    "SENDY_TLS_KEY": "tls/privkey.pem",
    "SENDY_BACKUPS": "backups",
}
_PATHS = ("_CERT", "_CA", "TLS_KEY", "SENDY_BACKUPS", "SSL_CERT_FILE")


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.settings_file = self.path / "sendy.env"
        self.secrets_file = self.path / "secrets.env"
        self.wiring_file = self.path / "config/wiring.json"  # what `sendy up` chose: its own servers, and ports

    def written(self) -> dict[str, str]:
        """What the operator's two files say."""
        return _read(self.secrets_file) | _read(self.settings_file)

    def settings(self) -> dict[str, str]:
        return self.completed(self.written())

    def completed(self, written: dict[str, str]) -> dict[str, str]:
        settings = DEFAULTS | written
        if "SENDY_BOUNCE_DOMAIN" not in settings and "SENDY_BOUNCE_LISTEN" not in written:
            del settings["SENDY_BOUNCE_LISTEN"]
        if not settings["SENDY_ENVOY_ADMIN_LISTEN"].startswith(("127.", "localhost:", "[::1]")):
            settings.setdefault("SENDY_ENVOY_ADMIN_TLS", "true")
        settings.setdefault("SENDY_ENVOY_ADMIN_TLS", "false")  # no certificate names loopback
        settings.setdefault("SENDY_PUBLIC_URL", public_url(settings, "SENDY_ENVOY_API_LISTEN"))
        return {name: str(self.path / value) if name.endswith(_PATHS) else value for name, value in settings.items()}

    def environment(self) -> dict[str, str]:
        """All that an operator's command needs."""
        settings = self.settings()
        wiring: dict[str, str] = json.loads(self.wiring_file.read_text()) if self.wiring_file.exists() else {}
        urls = {"SENDY_ADMIN_URL": admin_url(settings), "SENDY_API_URL": settings["SENDY_PUBLIC_URL"]}
        # The service's user can write these files, so they must not set PATH or the like for a command that root runs.
        given = wiring | urls | settings
        return {name: value for name, value in given.items() if name.startswith(("SENDY_", "AWS_", "SSL_CERT_FILE"))}


def public_url(settings: dict[str, str], listener: str) -> str:
    port = settings[listener].rpartition(":")[2]
    return f"https://{settings.get('SENDY_HOSTNAME', 'localhost')}:{port}".removesuffix(":443")


def admin_url(settings: dict[str, str]) -> str:
    if settings["SENDY_ENVOY_ADMIN_TLS"].lower() in ("false", "f", "0", "no", "n", "off"):  # as pydantic reads it
        return f"http://{settings['SENDY_ENVOY_ADMIN_LISTEN']}"
    return public_url(settings, "SENDY_ENVOY_ADMIN_LISTEN")


def _read(file: Path) -> dict[str, str]:
    from dotenv.parser import parse_stream

    try:
        content = file.read_bytes()
        text = content.decode(json.detect_encoding(content))  # an editor may add a byte-order mark
    except FileNotFoundError:
        raise StartError(f"There is no {file}. Run `sendy init`, or name your data folder with --data.") from None
    except OSError as error:
        raise StartError(f"Cannot read {file}: {error.strerror}. Run this with sudo.") from None
    except UnicodeDecodeError:
        raise StartError(f"{file} is not UTF-8. Save it as that.") from None
    values = {}
    for binding in parse_stream(io.StringIO(text, newline=None)):
        if binding.error or (binding.key and binding.value is None):
            before, _, _ = binding.original.string.partition(binding.original.string.strip())
            line = binding.original.line + before.count("\n")
            raise StartError(f"Line {line} of {file} is not NAME=value. Mend it, or begin it with #.")
        if binding.key and binding.value:
            values[binding.key] = binding.value
    return values
