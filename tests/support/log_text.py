"""The text around a test's output in ctest's log."""

RULE = "-" * 58


def header(number, name):
    return (
        f'{number}/3 Testing: {name}\n{number}/3 Test: {name}\nCommand: "x"\nDirectory: /\n'
        f'"{name}" start time: Jan 01 00:00 UTC\nOutput:\n{RULE}\n'
    )


def footer(name, verdict):
    return (
        f"<end of output>\nTest time =   0.01 sec\n{RULE}\nTest {verdict}.\n"
        f'"{name}" end time: Jan 01 00:00 UTC\n"{name}" time elapsed: 00:00:00\n{RULE}\n\n'
    )
