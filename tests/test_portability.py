"""Windows cannot be run here, so the source is read for what it lacks."""

import ast
import re
from pathlib import Path

import pytest

import repopilot

MODULES = {"crypt", "curses", "fcntl", "grp", "posix", "pty", "pwd", "readline", "resource", "syslog", "termios", "tty"}
NAMES = re.compile(
    r"os\.(fork\w*|[gs]ete?[ug]id|[gs]etpgid|[gs]etsid|setpgrp|killpg|[fl]?chown|chroot|nice|uname|sysconf|statvfs"
    r"|mkfifo|openpty|getloadavg|wait[34]?|sched_\w+|register_at_fork|WNOHANG|O_(NOFOLLOW|NONBLOCK|CLOEXEC|DIRECTORY))"
    r"|signal\.(SIG(KILL|HUP|ALRM|USR\d|CHLD|PIPE|QUIT|STOP|CONT|WINCH|XCPU)|alarm|setitimer|pause|pthread_\w+)"
    r"|socket\.AF_UNIX|select\.(e?poll|kqueue)|faulthandler\.(un)?register"
)
ASKS_THE_PLATFORM = re.compile(r"sys\.platform|os\.name|hasattr\((os|signal)")


def unguarded(node):
    """The POSIX-only imports and names that stand under no question about the platform."""
    match node:
        case ast.If() | ast.IfExp() if ASKS_THE_PLATFORM.search(ast.unparse(node.test)):
            return
        case ast.Import():
            yield from (alias.name for alias in node.names if alias.name.partition(".")[0] in MODULES)
        case ast.ImportFrom():
            imported = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name for name in imported if node.module in MODULES or NAMES.fullmatch(name))
        case ast.Attribute(value=ast.Name(id=module)) if NAMES.fullmatch(f"{module}.{node.attr}"):
            yield f"{module}.{node.attr}"
    for child in ast.iter_child_nodes(node):
        yield from unguarded(child)


def test_nothing_posix_only_is_imported_or_called_without_asking_for_the_platform():
    package = Path(repopilot.__file__).parent
    found = {file.relative_to(package): [*unguarded(ast.parse(file.read_bytes()))] for file in package.rglob("*.py")}
    assert len(found) > 100 and {file: names for file, names in found.items() if names} == {}


@pytest.mark.parametrize(
    ("source", "found"),
    [
        ("import json, fcntl", ["fcntl"]),
        ("from pwd import getpwuid\nfrom os import getuid, getpid", ["pwd.getpwuid", "os.getuid"]),
        ("def stop(group, how=signal.SIGKILL):\n    os.killpg(group, how)", ["signal.SIGKILL", "os.killpg"]),
        ("if sys.platform == 'linux':\n    import resource", []),
    ],
)
def test_the_search_finds_what_it_is_meant_to(source, found):
    assert [*unguarded(ast.parse(source))] == found
