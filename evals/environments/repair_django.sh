#!/bin/sh -e
# Repairs library/, a Django project whose tests need PostgreSQL, from `env build` to a verified export.
# The fix is the diff below, so no model is involved. Needs Docker and jq.
scratch=$(mktemp -d)
export REPOPILOT_HOME="$scratch/home" REPOPILOT_EMBEDDER=none
cp -r "$(dirname "$0")/library" "$scratch/library"
cd "$scratch"
cat >fix.patch <<'DIFF'
--- a/loans/models.py
+++ b/loans/models.py
@@ -7,3 +7,3 @@
         """The books on at least one of these subjects."""
-        return self.filter(subjects__contains=list(subjects))
+        return self.filter(subjects__overlap=list(subjects))
 
DIFF

environment=$(repopilot env build library --sandbox docker --system-package postgresql \
  --services 'sh -e start-postgres.sh' --test-env LIBRARY_SECRET_KEY=only-for-these-tests --json | jq -er .id)
trap 'repopilot env remove "$environment"; rm -rf "$scratch"' EXIT
repopilot env list
plan=$(repopilot fix library --failing loans/tests.py::SubjectTests::test_several_subjects --patch fix.patch --json)
tested=$(repopilot approve last --hash "$(printf %s "$plan" | jq -er .pending.hash)" --automatic --json)
repopilot approve last --hash "$(printf %s "$tested" | jq -er .pending.hash)" --automatic --json >/dev/null
repopilot export last --out export
repopilot verify export --repo library
printf %s "$tested" | jq -e '.attempts[-1].verdict == "fixed"'
