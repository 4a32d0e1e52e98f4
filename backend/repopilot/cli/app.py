"""The `repopilot` command, and which module serves each subcommand."""

import atexit
import gc
import importlib
import io
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import typer
from typer.core import TyperGroup

_COMMANDS = {
    "demo": "demo:demo",
    "fix": "repairs:fix",
    "check": "check:check:CheckCommand",
    "hook": "hook:hook:HookCommand",
    "runs": "runs:runs",
    "show": "runs:show",
    "approve": "repairs:approve",
    "revise": "repairs:revise",
    "reject": "runs:reject",
    "pause": "runs:pause",
    "resume": "repairs:resume",
    "cancel": "runs:cancel",
    "export": "runs:export",
    "verify": "verify:verify",
    "index": "search:index",
    "search": "search:search",
    "env": "env:app",
    "launch": "launch:launch",
    "serve": "serve:serve",
    "mcp": "mcp:mcp",
    "eval": "evaluate:app",
    "gc": "gc:gc",
    "doctor": "doctor:doctor",
    "config": "config:app",
}


def lazy_group(commands: dict[str, str]) -> type[TyperGroup]:
    """Make a group whose commands, given as `module:name`, load on first use, so none pays for another's imports.

    A command with a class of its own is given as `module:name:class`.
    """

    class LazyGroup(TyperGroup):
        def list_commands(self, ctx: Any) -> list[str]:
            return list(commands)

        def get_command(self, ctx: Any, cmd_name: str) -> Any:
            if cmd_name not in commands:
                return None
            module_name, name, *class_names = commands[cmd_name].split(":")
            module = importlib.import_module(f"repopilot.cli.{module_name}")
            target = getattr(module, name)
            holder = typer.Typer(rich_markup_mode=None)
            if isinstance(target, typer.Typer):
                holder.add_typer(target, name=cmd_name, no_args_is_help=True)
            else:
                command_class = getattr(module, class_names[0]) if class_names else None
                holder.command(cmd_name, cls=command_class)(target)
            return typer.main.get_group(holder).commands[cmd_name]

    return LazyGroup


app = typer.Typer(
    cls=lazy_group(_COMMANDS), no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"repopilot {version('repopilot')}")
        raise typer.Exit


@app.callback()
def _root(
    _: bool = typer.Option(False, "--version", callback=_print_version, is_eager=True, help="Show the version."),
) -> None:
    """Repair a Python repository from an issue, with a patch that carries its own proof."""


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    # By default, a fourth of a short command goes on collecting garbage, as libraries load and as Python exits.
    gc.set_threshold(250_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A console's encoding may lack what a repository holds.
    app(arguments, prog_name="repopilot")
    raise SystemExit(0)


def mcp_main() -> NoReturn:
    main(["mcp", *sys.argv[1:]])


def eval_main() -> NoReturn:
    """Run `repopilot-eval REPOSITORY_ID CASES --k N` as `repopilot eval retrieval --repo REPOSITORY_ID CASES --k N`."""
    arguments = sys.argv[1:]
    if any(argument != "--help" for argument in arguments):
        arguments = ["--repo", *arguments]
    main(["eval", "retrieval", *arguments])
