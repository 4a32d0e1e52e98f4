"""Why an attempt failed, grounded in the same evidence as the plan."""

from pydantic import BaseModel

from repopilot.domain.evidence import ContextPack
from repopilot.domain.monitor import SILENT, Monitor
from repopilot.domain.plan import Critique, Plan
from repopilot.domain.report import TestReport
from repopilot.llm.provider import Provider
from repopilot.repair.conversation import Conversation, Question
from repopilot.repair.focus import cite_line
from repopilot.repair.grounding import cite, first_cited, label, require_evidence
from repopilot.repair.history import describe_failure
from repopilot.repair.prompts import render
from repopilot.repair.structured import SENTENCE, TEXT, Words, one_of, read_json, record, several


class _Reply(BaseModel):
    finding: Words
    advice: Words
    faulty_code: str = ""
    evidence: list[str] = []
    quotes: list[str] = []


def criticise(
    provider: Provider,
    issue: str,
    plan: Plan,
    context: ContextPack,
    diff: str,
    report: TestReport,
    monitor: Monitor = SILENT,
    *,
    failure: str = "",
) -> Critique:
    require_evidence(context)
    attempt = describe_failure(diff, report, provider.profile)
    suspect = first_cited(plan, context) if provider.profile.brief else None
    if suspect:
        schema = record(faulty_code=SENTENCE, finding=SENTENCE, advice=SENTENCE)
        question = Question("critique", render("critique_function", failure=attempt), schema, focus=[suspect])
    else:
        labels = [label(item) for item in context.evidence]
        schema = record(finding=TEXT, advice=TEXT, evidence=several(one_of(labels), 1, 4), quotes=several(TEXT, 0, 4))
        task = render("critique_replace", plan=plan, failure=attempt, example=labels[0])
        question = Question("critique", task, schema)

    def read(text: str) -> Critique:
        reply = read_json(text, _Reply)
        citations = (cite_line(suspect, reply.faulty_code),) if suspect else cite(context, reply.evidence, reply.quotes)
        return Critique(finding=reply.finding, advice=reply.advice, citations=citations)

    monitor.step("Asking why the attempt failed")
    return Conversation(provider, issue, context, monitor, plan.suspects, failure).ask(question, read)
