name: RepoPilot check
description: Judge a pull request by the project's own tests, and say how strong the proof is. Needs no token.

inputs:
  path:
    description: The project's folder.
    default: .
  base:
    description: What the change is compared with. By default the tip of the pull request's base, or the commit before a push.
    default: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha || github.event.before }}
  head:
    description: The change. Where the base has moved on, its merge with the base is tested.
    default: ${{ github.event.pull_request.head.sha || github.sha }}
  strict:
    description: Also fail for changed behaviour, removed tests, weak or unknown proof, and findings.
    default: "false"
  issue:
    description: >-
      What the change is for, as text or a GitHub address; `true` is the pull request's description and the issues that
      it closes. The model that REPOPILOT_ variables name then tests the change against it. By default none is called.
    default: "false"
  sandbox:
    description: Where the change's code runs, docker or bubblewrap.
    default: auto

outputs:
  verdict:
    description: fixed, no_regressions, changes_behaviour, failed or inconclusive. Empty if no test ran.
    value: ${{ steps.check.outputs.verdict }}
  proof:
    description: strong, weak or unknown. Empty where it was not measured.
    value: ${{ steps.check.outputs.proof }}
  directory:
    description: The folder with report.md, report.sarif, result.json, fix.patch and receipt.json.
    value: ${{ steps.check.outputs.directory }}

# Every value reaches a script as a variable, never by `${{ }}`, so a branch's name cannot become shell.
# Python runs with -I, so that no module of the checkout is imported outside the sandbox.
runs:
  using: composite
  steps:
    - name: Install RepoPilot
      shell: bash
      env:
        SANDBOX: ${{ inputs.sandbox }}
      run: |
        if [ "$SANDBOX" = local ]; then
          echo "::error::A pull request's code needs isolation. Set sandbox to docker or bubblewrap."
          exit 1
        fi
        if [ "$GITHUB_EVENT_NAME" = pull_request_target ]; then
          echo "::error::Use the pull_request event: pull_request_target gives a fork's code a job that holds secrets."
          exit 1
        fi
        # Away from the checkout, whose uv.toml could name another index.
        cd "$RUNNER_TEMP"
        python3 -I -m venv repopilot
        pinned=(--quiet --constraint "$GITHUB_ACTION_PATH/requirements.lock")
        repopilot/bin/pip install "${pinned[@]}" uv
        REPOPILOT_SKIP_PAGE=1 repopilot/bin/uv pip install --python repopilot/bin/python "${pinned[@]}" "$GITHUB_ACTION_PATH"

    - name: Check the change
      id: check
      shell: bash
      env:
        PROJECT: ${{ inputs.path }}
        BASE: ${{ inputs.base }}
        HEAD: ${{ inputs.head }}
        STRICT: ${{ inputs.strict }}
        ISSUE: ${{ inputs.issue }}
        PULL_REQUEST: ${{ github.event.pull_request.html_url }}
        SANDBOX: ${{ inputs.sandbox }}
      run: |
        python="$RUNNER_TEMP/repopilot/bin/python"
        work=$(mktemp -d "$RUNNER_TEMP/check.XXXXXX")
        in_clone() { git -C "$PROJECT" "$@" 2>/dev/null; }
        holds() { in_clone merge-base --is-ancestor "$2" "$1"; }
        from_event() { grep -qsF -- "$1" "${GITHUB_EVENT_PATH:-}"; }
        is_rewritten() {
          [ "$(in_clone rev-parse --is-shallow-repository)" = false ] || return 1
          in_clone cat-file -e "$BASE^{commit}" || return 0
          [ "${GITHUB_EVENT_NAME:-}" = push ] && from_event "$BASE" && ! holds "$BASE" "$HEAD"
        }
        default_branch() {
          local name named
          named=$("$python" -I -c 'import json, sys; print(json.load(open(sys.argv[1], "rb"))["repository"]["default_branch"])' "${GITHUB_EVENT_PATH:-}" 2>/dev/null) || true
          for name in "origin/$named" origin/HEAD origin/main origin/master main master; do
            if in_clone cat-file -e "$name^{commit}"; then echo "$name"; return; fi
          done
        }

        change=(--head="$HEAD" ${BASE:+--base="$BASE"})
        if [[ $BASE =~ ^[0-9a-f]{40,64}$ ]]; then
          tip="origin/${GITHUB_BASE_REF:-}"
          if is_rewritten; then
            # The first push of a branch has zeros before it, and a force-push a commit that is on no branch now.
            default=$(default_branch)
            if [ -z "$default" ] || ! holds "$default" "$HEAD"; then
              change=(--head="$HEAD" ${default:+--base="$default"})
            else
              if [ -n "${BASE//0/}" ]; then in_clone fetch --quiet --no-tags origin "$BASE" || true; fi
              if fork=$(in_clone merge-base "$BASE" "$HEAD") && ! holds "$fork" "$HEAD"; then
                change=(--head="$HEAD" --base="$fork")
              else
                echo "::warning::The commit before this push is not in its history, so only the last commit is checked."
                change=(--commit="$HEAD")
              fi
            fi
          elif from_event "$BASE" && holds "$tip" "$BASE" && ! holds "$tip" "$HEAD"; then
            # A pull request lands on the tip of its base, which the event's commit can lag behind.
            change=(--head="$HEAD" --base="$tip")
          fi
        fi
        options=("${change[@]}" --sandbox="$SANDBOX" --build-env --format=github --out="$work/report")
        if [ "$STRICT" = true ]; then options+=(--strict); fi
        if [ "${ISSUE:-}" = true ]; then
          if [ -z "${PULL_REQUEST:-}" ]; then
            echo "::error::This event has no pull request to take the issue from. Set issue to its text or address, or to false."
            exit 1
          fi
          options+=(--issue="$PULL_REQUEST")
        elif [ "${ISSUE:-false}" != false ]; then
          printf %s "$ISSUE" >"$work/issue.txt"
          options+=(--issue-file="$work/issue.txt")
        fi

        # Progress quotes the change, and the runner would obey a line of it that looks like a command.
        token=$("$python" -I -c 'import secrets; print(secrets.token_hex())')
        echo "::stop-commands::$token"
        status=0
        { "$python" -I -m repopilot check "${options[@]}" -- "$PROJECT" >"$work/annotations"; } 2>&1 || status=$?
        printf '\n::%s::\n' "$token"

        if [ ! -f "$work/report/result.json" ]; then
          echo "::error::RepoPilot could not check the change. The log above says why."
          exit 1
        fi
        cat "$work/annotations"
        cat "$work/report/report.md" >>"$GITHUB_STEP_SUMMARY"
        {
          "$python" -I -c 'import json, sys; r = json.load(sys.stdin.buffer); print("verdict=%s\nproof=%s" % (r["verdict"], r["proof"] or ""))' <"$work/report/result.json"
          echo "directory=$work/report"
        } >>"$GITHUB_OUTPUT"
        exit "$status"
