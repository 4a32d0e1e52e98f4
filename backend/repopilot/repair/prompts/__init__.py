"""Every word that a repair says to a model is in this folder's templates."""

from repopilot.llm.templates import Templates
from repopilot.repair.fences import fenced
from repopilot.repair.grounding import label

render = Templates("repopilot.repair", fenced=fenced, label=label).render
