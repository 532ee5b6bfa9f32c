"""Files that tests may share without harm, and that are therefore never reported."""

import re

_SHARED_FOLDER = re.compile(
    rb"""
    ^/(proc|sys)/ | ^/dev/(?!shm/)
    | /(Testing/Temporary | __pycache__ | \.pytest_cache | \.hypothesis
        | \.ccache | \.nv/ComputeCache | \.triton/cache | \.cupy/kernel_cache
        | \.cache/(ccache | sccache | fontconfig | go-build | mesa_shader_cache\w* | torch/kernels)
        | torchinductor_[^/]+ | hsperfdata_[^/]+)/
    """,
    re.VERBOSE,
)
_SHARED_NAME = re.compile(
    rb"""
    \.(py[co](\.\d+)? | gcda | profraw | lock)\Z
    | ^(\.coverage | GMfifo\d+ | __KMP_REGISTERED_LIB_\w+)\Z
    | ^\#[0-9a-f]+\Z  # the kernel's name for a file that has none, which it soon reuses
    """,
    re.VERBOSE,
)
_INSTALLED_FOLDER = re.compile(
    rb"""
    ^/(bin | sbin | etc | lib\w* | nix/store | opt/(conda | rocm[^/]* | nvidia | intel | rh))/
    | ^/usr/(local/)?(bin | sbin | lib\w* | include | share | cuda[^/]*)/
    | /((site|dist)-packages | lib(64)?/python\d[^/]* | node_modules)/
    """,
    re.VERBOSE,
)


def is_shared_folder(path: bytes) -> bool:
    return bool(_SHARED_FOLDER.search(path + b"/"))


def is_shared_name(name: bytes) -> bool:
    return bool(_SHARED_NAME.search(name))


def is_installed_folder(path: bytes) -> bool:
    """Every program reads these all the time. Only changes to them are worth a report."""
    return bool(_INSTALLED_FOLDER.search(path + b"/"))
