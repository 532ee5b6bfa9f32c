"""Reads the Prometheus exporter toolkit's web configuration file."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct, field

from ctest_exporter.errors import UserError

if TYPE_CHECKING:
    import yaml

MAX_FILE_BYTES = 2**20
MAX_DEPTH = 3  # a section, a setting, an item
NULL_TAG = "tag:yaml.org,2002:null"
BOOL_TAG = "tag:yaml.org,2002:bool"


class TlsSettings(Struct, forbid_unknown_fields=True):
    cert: str = ""
    key: str = ""
    client_ca: str = ""
    cert_file: str = ""
    key_file: str = ""
    client_ca_file: str = ""
    client_auth_type: str = ""
    client_allowed_sans: list[str] | None = None
    min_version: str = ""
    max_version: str = ""
    cipher_suites: list[str] = []
    prefer_server_cipher_suites: bool = True
    curve_preferences: list[str] = []


class HttpSettings(Struct, forbid_unknown_fields=True):
    http2: bool = False
    headers: dict[str, str] = {}


class RateSettings(Struct, forbid_unknown_fields=True):
    interval: str = "0"
    burst: int = 0


class Settings(Struct, forbid_unknown_fields=True):
    tls_server_config: TlsSettings | None = None
    http_server_config: HttpSettings = field(default_factory=HttpSettings)
    basic_auth_users: dict[str, str] = {}
    rate_limit: RateSettings = field(default_factory=RateSettings)


def read_settings(path: Path) -> Settings:
    import yaml

    try:
        document = yaml.compose(read_small_file(path, "the file"), yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        where = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise UserError(f"{where}not YAML: {error.problem}") from None
    except (yaml.YAMLError, RecursionError):
        raise UserError("not YAML in UTF-8 or UTF-16") from None
    if document is None or document.tag == NULL_TAG:
        return Settings()
    sections = _plain(document, ())
    # An empty section means no TLS, but one with blank settings is a mistake.
    if isinstance(sections, dict) and sections.get("tls_server_config") == {}:
        del sections["tls_server_config"]
    try:
        return msgspec.convert(sections, Settings, strict=False)
    except msgspec.ValidationError as error:
        raise UserError(_reworded(str(error))) from None


def read_small_file(path: Path, what: str) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise UserError(f"{what} is not a regular file")
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise UserError(f"cannot read {what}: {getattr(error, 'strerror', error)}") from None
    if len(content) > MAX_FILE_BYTES:
        raise UserError(f"{what} is larger than 1 MiB")
    return content


def _plain(node: "yaml.Node", keys: tuple[str, ...]) -> Any:
    line = node.start_mark.line + 1
    if len(keys) > MAX_DEPTH:
        raise UserError(f"line {line}: {'.'.join(keys)} is nested too deeply")
    if isinstance(node.value, str):
        return _scalar(node, keys)
    if node.id == "sequence":  # type: ignore[attr-defined]
        return [_plain(item, (*keys, "item")) for item in node.value]
    mapping = {}
    for key, value in node.value:
        name = str(key.value if isinstance(key.value, str) else "?")
        if name in mapping:
            raise UserError(f"line {key.start_mark.line + 1}: {name} is given twice")
        mapping[name] = _plain(value, (*keys, name))
    return mapping


def _scalar(node: "yaml.Node", keys: tuple[str, ...]) -> Any:
    """Text stays as typed, so that a header of `0` or a file called `1.10` is just that."""
    if node.tag == NULL_TAG:
        return {} if len(keys) == 1 or keys == ("http_server_config", "headers") else ""
    if node.tag == BOOL_TAG and keys[-1:] in (("http2",), ("prefer_server_cipher_suites",)):
        return node.value.lower() in ("true", "yes", "on")
    return node.value


def _reworded(message: str) -> str:
    problem, _, where = message.partition(" - at `$.")
    where = where.rstrip("`")
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        return f"unknown setting {where}{'.' if where else ''}{unknown[1]}"
    wanted = {"object": "`name: value` lines", "array": "a list", "bool": "true or false"}
    wanted |= {"int": "a whole number", "str": "a single value"}
    expected = re.match(r"Expected `(\w+)", problem)
    return f"{where or 'the file'} must hold {wanted[expected[1]]}" if expected else message
