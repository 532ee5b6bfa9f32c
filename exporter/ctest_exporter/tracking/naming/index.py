"""Looks up which declared tests could show a given command line."""

import os.path
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ctest_exporter.model.testfiles import DeclaredTest, TestTree
from ctest_exporter.tracking.naming.disguises import assignments, could_be_program, disguises
from ctest_exporter.tracking.properties import declared_environment

_INTERPRETER = re.compile(rb"(\w*sh|env|python|perl|ruby|node|lua|Rscript|awk)[\d.]*")
_CHECKERS = (b"valgrind", b"memcheck-", b"compute-sanitizer", b"cuda-memcheck", b"drmemory")
_MAX_SHEBANG_WORDS = 3
_CROWD = 64


class Match(NamedTuple):
    test: DeclaredTest
    words: tuple[bytes, ...]  # the declared command, or a disguise of it
    position: int  # of the program among them
    disguised: bool
    through_shell: bool = False

    @property
    def program(self) -> bytes:
        return self.words[self.position]

    def environment(self) -> dict[bytes, bytes | None]:
        return {**declared_environment(self.test), **assignments(self.words[: self.position])}


class CommandIndex:
    def __init__(self, tree: TestTree) -> None:
        self._programs = tree.programs
        self._matches: defaultdict[int, list[Match]] = defaultdict(list)
        self._crowds: dict[int, dict[tuple[bytes, bytes] | None, list[Match]]] = {}
        for test in tree.tests:
            if not test.command:
                continue
            self._matches[_keys(test.command)[0]].append(Match(test, test.command, 0, False))
            for words, through_shell in disguises(test, tree):
                for position, key in enumerate(_keys(words)):
                    if could_be_program(words[position]):
                        self._matches[key].append(Match(test, words, position, True, through_shell))

    def is_binary(self, program: bytes) -> bool:
        return self._programs.get(program, ()) is None

    def find(self, argv: Sequence[bytes], environment: dict[bytes, bytes]) -> Iterator[Match]:
        keys = _keys(argv)
        launcher = os.path.basename(argv[0])
        checked = launcher.startswith(_CHECKERS)
        for start in range(len(argv) if checked else min(len(argv), _MAX_SHEBANG_WORDS + 1)):
            if start and b"/" not in argv[start]:
                continue
            for match in self._lookup(keys[start], environment):
                fits = start == 0 or checked or self._could_be_script(match, launcher)
                if fits and not self._is_elsewhere(match, argv[start]):
                    yield match

    def _could_be_script(self, match: Match, interpreter: bytes) -> bool:
        """The kernel puts a script's interpreter before the declared command."""
        if self.is_binary(match.program):
            return False
        if not match.disguised:
            return True
        before = map(os.path.basename, match.words[: match.position])
        declares_one = any(word == interpreter for word in before)
        return bool(_INTERPRETER.fullmatch(interpreter)) and not declares_one

    def _is_elsewhere(self, match: Match, seen: bytes) -> bool:
        """A binary of that name in another folder. A script may be a shim for one, though."""
        declared = match.program
        if not (declared.startswith(b"/") and seen.startswith(b"/")) or b"$" in declared:
            return False
        is_shim = bool(self._programs.get(declared))
        return not is_shim and os.path.normpath(declared) != os.path.normpath(seen)

    def _lookup(self, key: int, environment: dict[bytes, bytes]) -> list[Match]:
        matches = self._matches.get(key, [])
        if len(matches) <= _CROWD:
            return matches
        if key not in self._crowds:
            self._crowds[key] = _by_rarest_variable(matches)
        crowd = self._crowds[key]
        return [match for pair in (None, *environment.items()) for match in crowd.get(pair, ())]


def _keys(words: Sequence[bytes]) -> list[int]:
    """A hash of each suffix, without its program's folder: ctest makes that absolute."""
    keys, tail = [], 0
    for word in reversed(words):
        keys.append(hash((os.path.basename(word), tail)))
        tail = hash((word, tail))
    return keys[::-1]


def _by_rarest_variable(matches: list[Match]) -> dict[tuple[bytes, bytes] | None, list[Match]]:
    """Thousands of tests may share one command and differ only by their environment."""
    pairs = [[(k, v) for k, v in m.environment().items() if v is not None] for m in matches]
    counts = Counter(pair for own in pairs for pair in own)
    crowd = defaultdict(list)
    for match, own in zip(matches, pairs, strict=True):
        crowd[min(own, key=counts.__getitem__) if own else None].append(match)
    return crowd
