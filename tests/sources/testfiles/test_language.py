"""Hand-written test files, checked against ctest's own listing."""

import pytest

from tests.sources.testfiles.oracle import assert_agrees, evaluate, names, write_tree

MODERN = "cmake_policy(VERSION 3.16)\n"
TREES = {
    "arguments": r"""
        ADD_Test (quoted /bin/echo "" "a;b" "\${z}" "$x" "$(X)" "a\"b\\c\td" "two
lines" "joined\
here" "é" "@x@" "a\;b")
        add_test(plain /bin/echo a;b a\;b -Da="b c" a[b;c]d $(X) a\ b (x (y)) = [ a]]b ;; a#b
        )
        add_test([=[a ]] ${b}]=] /bin/echo [[
first line dropped]] [==[]=]]==] #[[ comment ]] last) # comment
        #[=[ add_test(hidden /bin/true)
        ]=]
    """,
    "byte order mark and CRLF": '\ufeffadd_test(a /bin/echo "x\r\ny"\r\n z)\r\n',
    "properties": r"""
        add_test(a /bin/true)
        add_test(a /bin/false)
        add_test(b /bin/true)
        set_tests_properties(a b nobody PROPERTIES LABELS "x;y" TIMEOUT 5 ENVIRONMENT "A=1\;2;B=")
        set_tests_properties(a PROPERTIES LABELS z TIMEOUT 7 ENVIRONMENT C=3 timeout 9 WILL_FAIL)
        set_tests_properties(b PROPERTIES WORKING_DIRECTORY /usr DISABLED yes DEPENDS a)
        add_test(a /bin/true late)
        set_directory_properties(PROPERTIES LABELS folder)
        add_test(c /bin/true)
    """,
    "folders": {
        "CTestTestfile.cmake": """
            add_test(top /bin/echo "${CMAKE_CURRENT_LIST_DIR}" "${CMAKE_CURRENT_LIST_FILE}")
            subdirs(one missing "@TOP@/old" one)
            add_subdirectory(one/two)
            include(one/extra.cmake)
            include(absent.cmake OPTIONAL RESULT_VARIABLE found)
            set_tests_properties(one PROPERTIES LABELS "${shared};${found}")
        """,
        "one/CTestTestfile.cmake": """
            add_test(one /bin/echo "${CMAKE_CURRENT_LIST_DIR}")
            set(shared yes)
            include(extra.cmake)
            subdirs(two ../empty)
            set_directory_properties(PROPERTIES LABELS in_one)
        """,
        "one/extra.cmake": 'add_test(extra /bin/echo "${CMAKE_CURRENT_LIST_FILE}")\nreturn()\nx()',
        "one/two/CTestTestfile.cmake": "include_guard(GLOBAL)\nadd_test(two /bin/true)",
        "old/DartTestfile.txt": "ADD_TEST(old /bin/true)",
        "empty/file": "",
    },
    "loops": """
        set(sizes 1 "" 3)
        foreach(size IN LISTS sizes ITEMS 4)
          foreach(step RANGE 2 8 3)
            if(step EQUAL 5)
              continue()
            elseif(size STREQUAL 4)
              break()
            endif()
            add_test(t${size}_${step} /bin/true)
          endforeach()
        endforeach()
        set(n 0)
        while(n LESS 3)
          math(EXPR n "${n} + 1")
          math(EXPR odd "(-7 / 2) * ${n} % 4 + (0x10 >> 2 | 1) - 010")
          add_test(n${n} /bin/echo ${odd} "${size}")
        endwhile()
    """,
    "functions and macros": """
        function(declare name)
          cmake_parse_arguments(PARSE_ARGV 1 arg "SLOW;FAST" "TIMEOUT" "ARGS;LABELS")
          add_test(${name} /bin/echo ${arg_ARGS} ${arg_SLOW} ${arg_FAST} ${arg_UNPARSED_ARGUMENTS})
          set_tests_properties(${name} PROPERTIES TIMEOUT ${arg_TIMEOUT} LABELS "${arg_LABELS}")
          set(last ${name} PARENT_SCOPE)
          set(private 1)
          add_test(sees_old /bin/echo "${last}" ${ARGC} "${ARGN}")
        endfunction()
        macro(twice name)
          if(NOT DEFINED name)
            declare(${name}1 ${ARGN})
          endif()
          Declare(${name}2 ${ARGN})
        endmacro()
        twice(t TIMEOUT 3 stray SLOW ARGS "a b" c LABELS x y)
        set(which last)
        set(ENV{CHOSEN} here)
        function(add_test name)
          _add_test(wrapped_${name} ${ARGN})
        endfunction()
        add_test(after /bin/echo "${${which}}" "${private}" $ENV{CHOSEN})
    """,
    "lists": """
        set(l c a b a)
        list(APPEND l d)
        list(INSERT l -1 e)
        list(REMOVE_DUPLICATES l)
        list(SORT l)
        list(REVERSE l)
        list(REMOVE_AT l 0)
        list(REMOVE_ITEM l b)
        list(PREPEND l z y)
        list(POP_FRONT l first)
        list(FILTER l EXCLUDE REGEX "^y")
        list(TRANSFORM l PREPEND -)
        list(LENGTH l length)
        list(GET l 0 -1 ends)
        list(FIND l -c at)
        list(SUBLIST l 1 -1 rest)
        list(JOIN l + joined)
        add_test(t /bin/echo ${l} ${first} ${length} ${ends} ${at} ${rest} ${joined})
    """,
    "strings and paths": r"""
        set(path /a/b.c/test_é.tar.gz)
        foreach(part NAME NAME_WE EXT NAME_WLE LAST_EXT DIRECTORY ABSOLUTE)
          get_filename_component(value ${path} ${part})
          string(APPEND parts "${value},")
        endforeach()
        string(REGEX REPLACE "^.*/([a-z]+)_(.*)$" "\\2-\\1" swapped ${path})
        string(REGEX MATCHALL "[^/.]+" words ${path})
        string(REGEX MATCH "b\\.(c|d)(x)?{?" found ${path})
        string(REPLACE "." "_" replaced ${path})
        string(TOUPPER ${path} upper)
        string(LENGTH ${path} length)
        string(SUBSTRING ${path} 1 3 middle)
        string(FIND ${path} . dot REVERSE)
        string(STRIP "  x " stripped)
        string(MAKE_C_IDENTIFIER 1${path} identifier)
        separate_arguments(flags UNIX_COMMAND " -a  -b")
        add_test(t /bin/echo ${parts} ${swapped} ${words} ${found} ${CMAKE_MATCH_1} ${replaced}
          ${upper} ${length} ${middle} ${dot} ${stripped} ${identifier} ${flags})
    """,
    "file tests": {
        "CTestTestfile.cmake": """
            if(EXISTS sub/file AND IS_DIRECTORY "@TOP@/sub" AND NOT EXISTS "" AND NOT EXISTS gone)
              add_test(exists /bin/true)
            endif()
            if(gone IS_NEWER_THAN sub/file AND sub/file IS_NEWER_THAN sub/file)
              add_test(newer /bin/true)
            endif()
        """,
        "sub/file": "",
    },
}


@pytest.mark.parametrize("case", TREES)
def test_agrees_with_ctest(ctest, tmp_path, case):
    files = TREES[case]
    if case in ("loops", "functions and macros", "lists"):
        files = MODERN + files
    assert_agrees(ctest, write_tree(tmp_path, files))


# Each is followed by a test that is certain.
DOUBTS = {
    "environment": 'if("$ENV{CI}" STREQUAL 1)\nadd_test(a x)\nelse()\nadd_test(b x)\nendif()',
    "version": "if(CMAKE_VERSION VERSION_LESS 3.20)\nadd_test(a x)\nendif()",
    "policy": "if(TRUE)\nadd_test(a x)\nelse()\nadd_test(b x)\nendif()",
    "grouping": "if(1 AND 1 OR 1 AND 0)\nadd_test(a x)\nelse()\nadd_test(b x)\nendif()",
    "quoted name": 'set(v 1)\nif("v" STREQUAL 1)\nadd_test(a x)\nelse()\nadd_test(b x)\nendif()',
    "program's output": "execute_process(COMMAND x OUTPUT_VARIABLE o)\nadd_test(a${o} x)",
    "glob": "file(GLOB all *.py)\nforeach(f ${all})\nadd_test(${f} x)\nendforeach()",
    "set in doubt": "set(v a)\nif(DEFINED ENV{A})\nset(v b)\nendif()\nadd_test(${v} x)",
    "set by a call in doubt": "function(f out)\nset(${out} b PARENT_SCOPE)\nendfunction()\n"
    "set(v a)\nif(DEFINED ENV{A})\nf(v)\nendif()\nadd_test(${v} x)",
    "return in doubt": "function(f)\nif(DEFINED ENV{A})\nreturn()\nendif()\nadd_test(a x)\n"
    "endfunction()\nf()",
    "break in doubt": "foreach(i 1 2)\nif(i EQUAL 2)\nadd_test(a x)\nendif()\n"
    "if(DEFINED ENV{A})\nbreak()\nendif()\nendforeach()",
    "defined in doubt": "if(DEFINED ENV{A})\nmacro(f)\nendmacro()\nendif()\nf()",
    "skipped include": "include(FindPython)\nif(NOT Python_FOUND)\nadd_test(a x)\nendif()",
    "file written at start": 'file(WRITE f "")\nif(NOT EXISTS f)\nadd_test(a x)\nendif()',
    "discover_tests": "discover_tests(COMMAND x DISCOVERY_ARGS --list)",
}


@pytest.mark.parametrize("case", DOUBTS)
def test_what_cannot_be_decided_is_reported_and_not_listed(tmp_path, case):
    tree = evaluate(write_tree(tmp_path, DOUBTS[case] + "\nadd_test(certain x)\n"))
    assert names(tree) == ["certain"]
    assert f"{tmp_path}/CTestTestfile.cmake:" in tree.problems[0]


def test_doubt_that_touches_no_test_is_no_problem(tmp_path):
    text = """
        if(DEFINED ENV{VERBOSE})
          message(STATUS "$ENV{VERBOSE}")
        endif()
        execute_process(COMMAND hostname OUTPUT_VARIABLE host)
        set(ENV{PATH} "/opt:$ENV{PATH}")
        if(UNIX OR host)
          add_test(a x)
        endif()
    """
    tree = evaluate(write_tree(tmp_path, text))
    assert (names(tree), tree.problems) == (["a"], ())
