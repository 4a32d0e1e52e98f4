"""The terms that an issue is searched by, and how much each counts."""

from collections import Counter, defaultdict

from repopilot.retrieval.issue import Issue
from repopilot.retrieval.terms import terms

_SMALL_TALK = """
    actual able above additional again already always another any anyone anything appear appreciate approach around
    ask assume bad before behavior behaviour believe below best better bit both break broken bug cannot case cause
    certain change clear come confirm consider correct couple course crash current describe description desired
    detail didn different discuss easy either encounter enough error even everything exactly example expect
    experience fail failure feature feel few fine fix follow found further give go good got great guess happen
    happy hello help hi hope idea imho imo improve incorrect indeed instead intended issue know least let little
    ll look lot make many maybe mean minimal mention more most much must need never nice note nothing notice now
    obvious occur one only other otherwise outcome people perhaps please possible pr probably problem produce
    proper propose provide quite rather re really reason recent regression related report reproduce reproduction
    result right run same say see seem seen show similar simple simply snippet solution somehow someone something
    sometimes sorry still strange submit suggest support suppose sure take tell thank thing think though thought
    ticket tried unexpected understand unfortunately use user ve version want wasn way weird well whether without
    won wonder work workaround wouldn wrong yet https http github com org www traceback
"""
_SMALL_TALK_TERMS = frozenset(terms(_SMALL_TALK))
_SMALL_TALK_WEIGHT = 0.2
"""Any report has such words. Code seldom does, so BM25 would take them for telling ones."""


def weighted_terms(issue: Issue) -> dict[str, float]:
    """The title counts again, as it is part of the prose. A repeated term counts for more, but less each time."""
    weights: dict[str, float] = defaultdict(float)
    parts = ((issue.title, 30, 0.5), (issue.prose, 80, 1), (issue.code, 50, 0.5), (issue.trace, 30, 0.2))
    for text, most_terms, weight in parts:
        for term, count in Counter(terms(text)).most_common(most_terms):
            weights[term] += weight * count * 3 / (count + 2) * (_SMALL_TALK_WEIGHT if term in _SMALL_TALK_TERMS else 1)
    return weights
