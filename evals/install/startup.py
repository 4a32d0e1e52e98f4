"""How long `repopilot --help` takes, beside bare Python and the smallest Typer program, in turns in the same run."""

import statistics
import subprocess
import sys
import time

ROUNDS = 15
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


def seconds(arguments: list[str]) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def main() -> None:
    rounds = [{name: seconds(arguments) for name, arguments in COMMANDS.items()} for _ in range(ROUNDS)]
    medians = {name: statistics.median(each[name] for each in rounds) for name in COMMANDS}
    for name, median in medians.items():
        ratios = f"{median / medians['python']:5.1f} x python  {median / medians['typer']:4.1f} x typer"
        print(f"{name:<22}{median:6.3f} s  {ratios}")


if __name__ == "__main__":
    main()
