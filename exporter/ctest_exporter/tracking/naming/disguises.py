"""The command lines that a declared test can show once a launcher has exec'd."""

import os.path
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ctest_exporter.model.testfiles import SHELLS, DeclaredTest, TestTree

# These start their command as a child and stay, so their own command line stays too.
_FORKING_LAUNCHERS = {b"cmake", b"ctest", b"timeout", b"mpirun", b"mpiexec"}
_ASSIGNMENT = re.compile(rb"[A-Za-z_]\w*=")
_MAX_SCRIPT_BYTES = 8192
_MAX_WORDS = 256


class Disguise(NamedTuple):
    words: tuple[bytes, ...]  # each suffix of these may be the new command line
    through_shell: bool  # so the directory may have changed too


def disguises(test: DeclaredTest, tree: TestTree) -> list[Disguise]:
    command = test.command
    if os.path.basename(command[0]) in _FORKING_LAUNCHERS:
        return []
    found = [Disguise(command[1:][-_MAX_WORDS:], through_shell=False)]
    for position in test.program_positions():
        for line in tree.programs.get(command[position]) or ():
            found += _shell_disguises(line, command[position + 1 :])
    for position in range(min(len(command) - 2, _MAX_WORDS)):
        program, flags = command[position : position + 2]
        if os.path.basename(program) in SHELLS and flags.startswith(b"-") and b"c" in flags:
            found[0] = found[0]._replace(through_shell=True)
            found += _shell_disguises(command[position + 2], command[position + 4 :])
            break
    return found


def could_be_program(word: bytes) -> bool:
    return not (
        word.startswith(b"-") or word.replace(b".", b"").isdigit() or _ASSIGNMENT.match(word)
    )


def assignments(words: Sequence[bytes]) -> dict[bytes, bytes]:
    pairs = (word.partition(b"=") for word in words if _ASSIGNMENT.match(word))
    return {name: value for name, _, value in pairs if b"$" not in value}


def _shell_disguises(script: bytes, arguments: tuple[bytes, ...]) -> Iterator[Disguise]:
    """A shell execs what follows `exec`, and often its last command too."""
    commands = _simple_commands(script[-_MAX_SCRIPT_BYTES:])
    for words in commands:
        if b"exec" in words or words is commands[-1]:
            expanded: list[bytes] = []
            for word in words:
                expanded += arguments if word in (b"$@", b"${@}", b"$*") else [word]
            yield Disguise(tuple(expanded[-_MAX_WORDS:]), through_shell=True)


def _simple_commands(script: bytes) -> list[list[bytes]]:
    lexer = shlex.shlex(script.decode("latin-1"), posix=True, punctuation_chars="();<>|&\n")
    lexer.whitespace, lexer.whitespace_split = " \t", True
    commands: list[list[bytes]] = [[]]
    try:
        for token in lexer:
            if token and not token.strip("();|&\n"):
                commands.append([])
            elif token and not token.strip("<>&"):
                next(lexer, None)  # the redirection's target
                if commands[-1][-1:] == [b"2"]:
                    commands[-1].pop()
            else:
                commands[-1].append(token.encode("latin-1"))
    except ValueError:
        return []
    return [words for words in commands if words]
