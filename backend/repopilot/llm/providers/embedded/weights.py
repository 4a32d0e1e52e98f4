"""From a model's name to a GGUF file on this machine: found, downloaded, or converted once and kept."""

import re
from pathlib import Path

from repopilot.domain.errors import ProviderFault
from repopilot.domain.frozen import digest_of
from repopilot.domain.monitor import Monitor
from repopilot.llm import hub
from repopilot.llm.profiles import billions_in
from repopilot.llm.provider import OTHER_MODEL
from repopilot.store.home import Store

QUANTISATION = "Q4_0"
"""On a CPU it writes about twice as fast as Q8_0."""
_CONVERSION_VERSION = 1
_DESCRIPTION = ("*.json",)
_TEMPLATE = ("*.jinja",)
_WEIGHTS = ("*.safetensors",)
_SAFETENSORS_BYTES, _BUILD_BYTES = 2.05, 0.65
"""For each parameter that a name states, at 16 bits and at about 5. Names round the count down."""


def gguf_file(name: str, store: Store, monitor: Monitor) -> Path:
    if ready := ready_file(name, store):
        return ready
    if Path(name).suffix == ".gguf" and Path(name).is_absolute():
        raise ProviderFault(f"The model file {name} does not exist.", steps=[OTHER_MODEL])
    if build := _ready_made(name):
        return _first_part(hub.download(*build, monitor), build[1][0])
    with store.locks.hold("model-conversion"):
        return ready_file(name, store) or _converted(name, store, monitor)


def ready_file(name: str, store: Store) -> Path | None:
    """The file, if it can be loaded with no download and no conversion."""
    path = Path(name)
    if path.is_absolute() and (found := [path] if path.is_file() else sorted(path.glob("*.gguf"))):
        return found[0]
    if build := _ready_made(name):
        folder = hub.downloaded(*build)
        return _first_part(folder, build[1][0]) if folder else None
    kept = _kept_at(name, store)
    return kept if kept.exists() else None


def bytes_to_fetch(name: str, store: Store) -> int | None:
    """None if the weights are here. Otherwise their size as the name gives it, or 0: the network is not asked."""
    build = _ready_made(name)
    if Path(name).is_absolute() or ready_file(name, store) or (not build and hub.downloaded(name, _WEIGHTS)):
        return None
    return round((billions_in(Path(name).name) or 0) * 1e9 * (_BUILD_BYTES if build else _SAFETENSORS_BYTES))


def _ready_made(name: str) -> tuple[str, tuple[str]] | None:
    """The repository and file pattern in OWNER/NAME:Q4_K_M, the way in which llama.cpp and Ollama name one."""
    repository, _, variant = name.partition(":")
    if Path(name).is_absolute() or not (variant or repository.lower().endswith("gguf")):
        return None
    either_case = "".join(f"[{c.lower()}{c.upper()}]" if c.isalpha() else c for c in variant or "Q4_K_M")
    # The build's name stands whole, before the suffix or a part's number: Q6_K is not Q6_K_L, nor F16 BF16.
    return repository, (f"*[-._]{either_case}[-.]*gguf",)


def _first_part(folder: Path, pattern: str) -> Path:
    """llama.cpp finds the other parts itself. An `mmproj` file holds only a model's vision."""
    return min(folder.glob(pattern), key=lambda file: ("mmproj" in file.name.lower(), file.name))


def _kept_at(name: str, store: Store) -> Path:
    # Weights in a folder may be replaced under the same name.
    files = sorted(Path(name).glob("*.safetensors")) if Path(name).is_absolute() else []
    identity = digest_of([name, _CONVERSION_VERSION, [file.stat().st_mtime_ns for file in files]])[:12]
    stem = re.sub(r"[^\w.-]", "_", Path(name).name)
    return store.folder("cache/models") / f"{stem}-{QUANTISATION}-{identity}.gguf"


def _converted(name: str, store: Store, monitor: Monitor) -> Path:
    from repopilot.llm.providers.embedded.conversion import convert, require_convertible

    target = _kept_at(name, store)
    partial = target.with_suffix(".partial")
    try:
        require_convertible(name, hub.download(name, ("config.json", "tokenizer.json"), monitor))
        folder = hub.download(name, (*_DESCRIPTION, *_WEIGHTS), monitor, optional=_TEMPLATE)
        monitor.step(f"Quantising {name}, which is done once")
        convert(folder, partial, QUANTISATION, monitor)
        return partial.replace(target)
    except (OSError, ValueError, KeyError) as error:
        raise ProviderFault(
            f"Cannot convert {name} ({type(error).__name__}: {error}). Check its files and the free space in "
            f"{target.parent}, or name a GGUF build, as in OWNER/NAME-GGUF:Q4_K_M.",
            steps=[OTHER_MODEL],
        ) from error
    finally:
        partial.unlink(missing_ok=True)
