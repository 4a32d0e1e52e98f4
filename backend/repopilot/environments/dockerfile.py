"""A built environment as a Dockerfile, to be built in the repository's folder."""

import json
import shlex
from importlib.metadata import version

from repopilot.domain.environment import Environment
from repopilot.domain.errors import NextStep, Refusal
from repopilot.environments.build_sandbox import base_image
from repopilot.environments.installer import APT_INSTALL, cut_off_arguments, define_locale_command
from repopilot.environments.recipe.dates import parse_date
from repopilot.environments.recipe.requirements import parse
from repopilot.sandbox.protocol import INSTALLED, PROJECT


def dockerfile(environment: Environment) -> str:
    if environment.origin != "built":
        raise Refusal(
            f"The environment {environment.id} is your own {environment.origin}, so RepoPilot has no recipe for it.",
            steps=[NextStep("Build one that can be exported", "env build", asks="path")],
        )
    recipe, venv, locales = environment.recipe, f"{INSTALLED}/venv", f"{INSTALLED}/locales"
    lines = [f"FROM {base_image(environment.python_minor)}"]
    if system := dict.fromkeys(recipe.system_packages + ("locales",) * bool(recipe.locales)):
        lines.append("RUN " + APT_INSTALL.replace('"$@"', shlex.join(system)))
    lines += [_run(*define_locale_command(name, locales)) for name in recipe.locales]
    lines += [
        _run("pip", "install", "--no-cache-dir", f"uv=={version('uv')}"),
        f"ENV UV_NO_CONFIG=1 UV_NO_CACHE=1 VIRTUAL_ENV={venv} PATH={venv}/bin:$PATH",
        _run("uv", "venv", "--no-project", "--python", "python3", venv),
        *_installation(environment),
        *(_run("sh", "-ec", command) for command in recipe.setup_commands),
    ]
    variables = dict(recipe.test_variables)
    if roots := environment.runtime.import_roots:
        variables["PYTHONPATH"] = ":".join(f"{PROJECT}/{root}".removesuffix("/.") for root in roots)
    if recipe.locales:
        variables["LOCPATH"] = f"{locales}:/usr/lib/locale"
    lines += [f"ENV {name}={json.dumps(value, ensure_ascii=False)}" for name, value in variables.items()]
    return "\n".join([*lines, f"CMD {json.dumps(['python', '-m', 'pytest', *recipe.test_args])}", ""])


def _installation(environment: Environment) -> list[str]:
    """The exact versions first, in a layer that outlasts edits to the source."""
    recipe, install = environment.recipe, ["uv", "pip", "install", "--no-deps", "--no-sources"]
    inner = [f"--editable={each[3:]}" for each in recipe.requirements if each.startswith("-e ")]
    named = {each: parse(each) for each in recipe.requirements if not each.startswith("-e ")}
    addresses = [each for each, parsed in named.items() if parsed is None or parsed.url]
    pins = [f"{name}=={pinned}" for name, pinned in environment.packages.items() if name not in recipe.not_from_index]
    lines = [
        "RUN " + " \\\n    ".join([shlex.join(install), *map(shlex.quote, pins)]),
        *([_run(*install, *addresses)] if addresses else []),
        f"WORKDIR {PROJECT}",
        "COPY . .",
    ]
    variables = [f"{name}={value}" for name, value in recipe.build_variables.items()]
    building = ["env", *variables, *install] if variables else install
    if recipe.project:
        dated = cut_off_arguments(parse_date(recipe.build_tools_as_of)) if recipe.build_tools_as_of else []
        folder = f"./{recipe.folder}".removesuffix("/")
        isolation = [] if recipe.isolated_build else ["--no-build-isolation"]
        lines.append(_run(*building, *dated, *isolation, f"--editable={folder}"))
    return lines + ([_run(*building, *inner)] if inner else [])


def _run(*command: str) -> str:
    """A word with a line break in it would end the instruction, except in the JSON form."""
    plain = all(word.isprintable() for word in command)
    return f"RUN {shlex.join(command) if plain else json.dumps(command)}"
