"""Why an attempt failed, grounded in the same evidence as the plan."""

from pydantic import BaseModel

from repopilot.domain.evidence import ContextPack
from repopilot.domain.monitor import SILENT, Monitor
from repopilot.domain.plan import Critique, Plan
from repopilot.domain.report import TestReport
from repopilot.llm.provider import Provider
from repopilot.repair.conversation import Conversation, Question, render
from repopilot.repair.grounding import cite, label, require_evidence
from repopilot.repair.history import describe_failure
from repopilot.repair.structured import SENTENCE, TEXT, Words, one_of, read_json, record, several


class _Reply(BaseModel):
    finding: Words
    advice: Words
    evidence: list[str]
    quotes: list[str] = []


def criticise(
    provider: Provider,
    issue: str,
    plan: Plan,
    context: ContextPack,
    diff: str,
    report: TestReport,
    monitor: Monitor = SILENT,
) -> Critique:
    require_evidence(context)
    labels = [label(item) for item in context.evidence]
    brief = provider.profile.brief
    if brief:
        schema = record(finding=SENTENCE, advice=SENTENCE, evidence=several(one_of(labels), 1, 1))
    else:
        schema = record(finding=TEXT, advice=TEXT, evidence=several(one_of(labels), 1, 4), quotes=several(TEXT, 0, 4))
    failure = describe_failure(diff, report, provider.profile)
    task = render("critique", plan=plan, failure=failure, brief=brief, example=labels[0])

    def read(text: str) -> Critique:
        reply = read_json(text, _Reply)
        citations = cite(context, reply.evidence, reply.quotes)
        return Critique(finding=reply.finding, advice=reply.advice, citations=citations)

    monitor.step("Asking why the attempt failed")
    return Conversation(provider, issue, context, monitor).ask(Question("critique", task, schema), read)
