"""`repopilot demo`: a whole repair of the bundled example."""

from repopilot.cli import options
from repopilot.cli.invocation import EnvFile, Json, SandboxFlag, invocation


def demo(
    provider: options.ProviderFlag = None,
    model: options.Model = None,
    sandbox: SandboxFlag = None,
    as_json: Json = False,
    env_file: EnvFile = None,
) -> None:
    """Repair a small example, from its issue to an exported patch."""
    from repopilot.cli.choices import offer_ollama_models
    from repopilot.cli.review import Review
    from repopilot.workflow.example import ISSUE, NAME, start_example

    with invocation(as_json, env_file, provider=provider, llm_model=model, sandbox=sandbox) as call:
        offer_ollama_models(call, call.settings)
        call.say(f'Repairing the example {NAME}: "{ISSUE}"')
        review = Review(call)
        job = start_example(review.service, call.monitor)
        if call.interactive:
            review.follow(job)
        else:
            review.conclude(review.approve_both(job, by="repopilot demo"))
