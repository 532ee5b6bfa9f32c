"""Random test files: whatever we list, ctest lists too, and all of it unless we say otherwise."""

import contextlib
import os
import tempfile
from pathlib import Path

from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from ctest_exporter.sources.testfiles.cmake.builtins import BUILTINS
from ctest_exporter.sources.testfiles.cmake.errors import LimitExceeded
from tests.sources.testfiles.oracle import evaluate, listed_by_ctest, listed_by_us, write_tree

EXAMPLES = int(os.environ.get("TEST_FILE_EXAMPLES", "30"))
quick = settings(max_examples=EXAMPLES, suppress_health_check=list(HealthCheck))


def joined(*pieces, separator="", most=6):
    return st.lists(st.sampled_from(pieces), min_size=1, max_size=most).map(separator.join)


def form(template, *parts):
    return st.tuples(*parts).map(lambda values: template % values)


COMMON = ("a", "é", ";", "\\;", "[", "]", "=", "$", "$(M)", "${x}", "${y}", "${${z}}", "@", "'")
ESCAPES = ("\\\\", '\\"', "\\n", "\\$", "\\(", "\\#", "\\ ")
argument = st.one_of(
    form('"%s"', joined(*COMMON, *ESCAPES, "", " ", "\n", "\\\n", "#", "(", ")", "}")),
    form("a%s", joined(*COMMON, *ESCAPES, '"b c"')),
    form("[==[%s]==]", joined(*COMMON, "\\", '"', "\n", "]]", "]=", " ", "#")),
    st.sampled_from(["${x}", "${y}", "( a )", "#[[c]]", "#c\n"]),
)
arguments = st.lists(argument, max_size=4).map(" ".join)

variable = st.sampled_from(["x", "y", "z", "unset"])
operand = variable | st.sampled_from(
    [
        "0",
        "1",
        "2",
        "1.10",
        "1.9",
        "ON",
        "off",
        "a",
        '"a"',
        '"x"',
        '""',
        '"${x}"',
        "${z}",
        "a-NOTFOUND",
    ]
)
comparison = st.sampled_from(
    ["STREQUAL", "EQUAL", "LESS", "STRGREATER", "VERSION_LESS", "VERSION_EQUAL", "GREATER_EQUAL"]
)
pattern = st.sampled_from(['"^a"', '"(a|1)$"', '"[]0-9]+"', '"[^a;]"', '"a\\\\.?"', '"."'])
condition = st.recursive(
    st.one_of(
        operand,
        form("%s %s %s", operand, comparison, operand),
        form("%s MATCHES %s", operand, pattern),
        form("DEFINED %s", variable),
        st.sampled_from(["DEFINED ENV{HOME}", "DEFINED ENV{NEVER_SET}"]),
    ),
    lambda inner: st.one_of(
        form("NOT (%s)", inner),
        form("%s AND %s", inner, inner),
        form("%s OR %s", inner, inner),
        form("(%s) OR NOT %s", inner, operand),
    ),
    max_leaves=5,
)
simple = st.one_of(
    form("add_test(t${x}${CMAKE_MATCH_1} /bin/echo %s)", arguments),
    form('add_test(u /bin/echo "${%s}")', variable),
    form("set(%s %s)", st.sampled_from("xy"), operand | arguments),
    form("list(APPEND %s %s)", st.sampled_from("xy"), argument),
    form("list(%s x)", st.sampled_from(["REVERSE", "SORT", "REMOVE_DUPLICATES", "POP_BACK"])),
    form('string(REGEX REPLACE %s "<\\\\0>" y "${x}")', pattern),
    form("if(%s)\nreturn()\nendif()", condition),
)
statements = st.recursive(
    st.lists(simple, min_size=1, max_size=3).map("\n".join),
    lambda inner: st.one_of(
        form("%s\n%s", inner, inner),
        form("if(%s)\n%s\nelseif(%s)\n%s\nelse()\n%s\nendif()", *[condition, inner] * 2, inner),
        form(
            "foreach(i 1 2)\n%s\nif(%s)\nbreak()\nendif()\n%s\nendforeach()",
            inner,
            condition,
            inner,
        ),
        form(
            'function(f x)\n%s\nset(y "${x}" PARENT_SCOPE)\nendfunction()\nf(1 %s)',
            inner,
            arguments,
        ),
        form(
            "macro(m y)\n%s\nendmacro()\nm(%s)", inner, operand.filter(lambda text: "$" not in text)
        ),
    ),
    max_leaves=5,
)
START = 'add_test(first /bin/true)\nset(x "a;1")\nset(y 2)\nset(z y)\n'
END = '\nadd_test(last /bin/echo "${x}" "${y}")\n'
policy = st.sampled_from(["cmake_policy(VERSION 3.16)\n", ""])


def compare(ctest, text):
    """Returns our problems."""
    with tempfile.TemporaryDirectory() as folder:
        directory = write_tree(Path(folder), text)
        tree = evaluate(directory)
        expected = listed_by_ctest(ctest, directory)
    assume(expected is not None)
    ours = listed_by_us(tree)
    if tree.problems:
        remaining = iter(expected)
        assert all(test in remaining for test in ours), (ours, expected)
    else:
        assert ours == expected
    return tree.problems


@quick
@given(st.lists(arguments, min_size=1, max_size=8), policy)
def test_arguments(ctest, lines, policy):
    tests = "".join(f"add_test(t /bin/echo {line})\n" for line in lines)
    assert compare(ctest, policy + START + tests) == ()


@quick
@given(st.lists(condition, min_size=1, max_size=8), policy)
def test_conditions(ctest, conditions, policy):
    tests = "".join(
        f"if({each})\nadd_test(yes{n} /bin/true)\nelse()\nadd_test(no{n} /bin/true)\nendif()\n"
        for n, each in enumerate(conditions)
    )
    problems = compare(ctest, policy + START + tests)
    assert not policy or all("ENV{" in problem or "AND and OR" in problem for problem in problems)


OTHER_COMMANDS = """if foreach while function macro block include cmake_language return x y file
    add_test set_tests_properties set_directory_properties add_subdirectory configure_file"""
ODD_WORDS = r"""x y "" 0 -1 99999999999999999999 "(" "a(" "*" "\\9" ${unset} $ENV{HOME} "${x" ()
    NOT AND MATCHES APPEND GET REGEX REPLACE MATCH SUBSTRING REMOVE_AT POP_BACK RANGE IN LISTS EXPR
    1/0 PARSE_ARGV VERSION POP EVAL CODE CALL GLOBAL PROPERTY PROPERTIES OPTIONAL RESULT_VARIABLE"""
WORDS = st.sampled_from(ODD_WORDS.split())
NAMES = st.sampled_from([*BUILTINS, *OTHER_COMMANDS.split()])


@settings(max_examples=EXAMPLES * 5)
@given(st.lists(st.tuples(NAMES, st.lists(WORDS, max_size=6)), min_size=1, max_size=5))
def test_wrong_arguments_never_break_the_reader(commands):
    text = START
    for name, words in commands:
        text += f"{name}({' '.join(words)})\n"
        if name in ("if", "foreach", "while", "function", "macro", "block"):
            text += f"add_test(inner x)\nbreak()\nend{name}()\n"
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(LimitExceeded):
        assert evaluate(write_tree(Path(folder), text)).tests[0].name == b"first"


@quick
@given(statements, policy)
def test_programs(ctest, program, policy):
    compare(ctest, policy + START + program + END)
