"""Every word that a repair says to a model is in this folder's templates."""

from repopilot.llm.templates import Templates
from repopilot.repair.citations import label
from repopilot.repair.replies import fenced

render = Templates("repopilot.repair", fenced=fenced, label=label).render
