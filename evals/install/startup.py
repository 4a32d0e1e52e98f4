"""How long `repopilot --help` takes, beside bare Python and the smallest Typer program, in turns in the same run."""

import resource
import statistics
import subprocess
import sys
import time

ROUNDS = 11
COMMANDS = {
    "python": ["-c", "pass"],
    "typer": [
        "-c",
        "import typer; app = typer.Typer(rich_markup_mode=None); app.command()(lambda: 0); app()",
        "--help",
    ],
    "repopilot --help": ["-m", "repopilot", "--help"],
    "repopilot fix --help": ["-m", "repopilot", "fix", "--help"],
    "repopilot --version": ["-m", "repopilot", "--version"],
}


def seconds(arguments: list[str]) -> tuple[float, float]:
    """Elapsed, and of the processor, which other work on the machine hardly changes."""
    started, used = time.perf_counter(), _processor_seconds()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started, _processor_seconds() - used


def _processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    rounds = [{name: seconds(arguments) for name, arguments in COMMANDS.items()} for _ in range(ROUNDS)]
    elapsed, used = (
        {name: statistics.median(each[name][which] for each in rounds) for name in COMMANDS} for which in (0, 1)
    )
    for name in COMMANDS:
        ratios = f"{used[name] / used['python']:5.1f} x python {used[name] / used['typer']:4.1f} x typer"
        print(f"{name:<22}{elapsed[name]:6.3f} s elapsed {used[name]:6.3f} s of processor {ratios}")


if __name__ == "__main__":
    main()
