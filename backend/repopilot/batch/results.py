"""What `launch` writes for a row: RepoLaunch's result.json with a few fields of ours, and a Dockerfile."""

import json
from typing import Literal

from pydantic import ConfigDict, JsonValue

from repopilot.batch.dataset import DatasetRow
from repopilot.batch.models import Cost
from repopilot.domain.frozen import Frozen
from repopilot.environments.agent.platforms import System
from repopilot.environments.organize.parsers import Statuses

Stage = Literal["setup", "organize"]
FORMAT = 1

_SHORT_NAMES = {
    "setup_cmds": "setup_commands",
    "test_cmds": "test_commands",
    "print_cmds": "print_commands",
    "rebuild_cmds": "rebuild_commands",
}
_ORGANIZE_FIELDS = (
    *("rebuild_commands", "print_commands", "test_status", "pertest_command", "log_parser"),
    *("organize_duration", "organize_completed"),
)
_LISTED = ("docker_image", "docker_image_layers", "log_parser", "test_status", "pertest_command")


class Layers(Frozen):
    base_image: str
    setup_layer: tuple[str, ...]
    """The setup commands, after those that fetch the repository if it has a URL."""
    organize_layer: tuple[str, ...] | None = None


class Costs(Frozen):
    preparation: Cost = Cost()
    setup: Cost = Cost()
    organize: Cost = Cost()


class RowResult(Frozen):
    model_config = ConfigDict(extra="ignore")

    instance_id: str
    docker_image: str | None = None
    docker_image_layers: Layers | None = None
    setup_commands: tuple[str, ...] = ()
    test_commands: tuple[str, ...] = ()
    duration: int = 0
    completed: bool = False
    exception: str | None = None
    cost: Costs = Costs()

    rebuild_commands: tuple[str, ...] | None = None
    print_commands: tuple[str, ...] | None = None
    test_status: Statuses | None = None
    pertest_command: dict[str, str] | None = None
    log_parser: str | None = None
    organize_duration: int | None = None
    organize_completed: bool | None = None

    format: int = FORMAT
    inputs: str = ""
    """The hash of the row and the image's name, which tells when either has changed."""
    commit: str | None = None
    set_up_by: Literal["recipe", "agent"] | None = None
    setup_test_command: str | None = None
    """The test command that organize starts from."""
    docker_image_id: str | None = None
    worker: str | None = None
    """The machine whose Docker has the image."""
    notices: tuple[str, ...] = ()
    retry: bool = False
    """Whether the failure was not the repository's, so that the next `launch` tries again."""

    def before_organize(self) -> "RowResult":
        layered = self.docker_image_layers and self.docker_image_layers.organize_layer
        return self.replace(
            docker_image_id=None if layered else self.docker_image_id,
            **dict.fromkeys(_ORGANIZE_FIELDS),
            docker_image_layers=self.docker_image_layers and self.docker_image_layers.replace(organize_layer=None),
            test_commands=(self.setup_test_command,) if self.setup_test_command else (),
            cost=self.cost.replace(organize=Cost()),
            exception=None,
            retry=False,
        )

    def document(self) -> dict[str, JsonValue]:
        always = dict.fromkeys(("docker_image", "docker_image_layers", "exception"))
        fields = self.model_dump(mode="json", exclude_none=True) | {"cost": self.cost.model_dump()}
        # RepoLaunch's manual and its source have different names for the parser.
        parse = {"parse": self.log_parser} if self.log_parser else {}
        return {"instance_id": self.instance_id} | always | fields | parse

    def listing(self, row: DatasetRow) -> dict[str, JsonValue]:
        """Its line in setup.jsonl or organize.jsonl."""
        document, names = self.document(), _SHORT_NAMES | dict(zip(_LISTED, _LISTED, strict=True))
        return row.written | {short: document[name] for short, name in names.items() if name in document}

    def dockerfile(self, system: System) -> str:
        assert self.docker_image_layers
        layers = self.docker_image_layers
        lines = [
            f"# Put a checkout of {self.commit} in source/ beside this file, then run `docker build .` here.",
            f"FROM {layers.base_image}",
            f"WORKDIR {system.folder}",
            "COPY source .",
            *(["ARG DEBIAN_FRONTEND=noninteractive"] * (system.engine == "linux")),
            # The JSON form, because a command may have several lines.
            *(
                f"RUN {json.dumps([*system.shell, each])}"
                for each in self.setup_commands + (layers.organize_layer or ())
            ),
        ]
        return "\n".join([*lines, ""])
