"""A project's own resource specification file."""

import re
from pathlib import Path
from typing import Annotated

import msgspec

from ctest_exporter.errors import UserError
from ctest_exporter.sources.confined import Root

_MAX_BYTES = 16 * 2**20
_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*"?)|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)


class _Instance(msgspec.Struct):
    id: str
    slots: Annotated[int, msgspec.Meta(ge=0)] = 1


class _Spec(msgspec.Struct):
    local: Annotated[list[dict[str, list[_Instance]]], msgspec.Meta(max_length=1)]


def read_resource_spec(root: Root, path: Path) -> dict[str, dict[str, int]]:
    """For each resource type, the slots of each instance by its id."""
    try:
        text = root.read(bytes(path.absolute()), _MAX_BYTES).decode("utf-8-sig")
        # ctest allows comments. A string is matched first, so that none is taken for one.
        text = _STRING_OR_COMMENT.sub(lambda found: found[1] or "", text)
        spec = msgspec.json.decode(text, type=_Spec)
    except OSError as error:
        raise UserError(f"cannot read the resource spec {path}: {error.strerror}") from error
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise UserError(f"{path} is not a ctest resource spec: {error}") from error
    return {
        kind: {instance.id: instance.slots for instance in instances}
        for socket in spec.local
        for kind, instances in socket.items()
    }
