"""What a path says about a file: whether it is safe to name, a secret, or a test."""

import re
from pathlib import PurePosixPath

from repopilot.domain.errors import Refusal

_SECRET = re.compile(
    r"""(^|/)(
        \.env(\.(?!(example|sample|template|dist)$)[^/]+)? | [^/]+\.env | \.envrc
      | [._]netrc | \.pypirc | \.npmrc | \.pgpass | \.htpasswd | \.git-credentials
      | id_(rsa|dsa|ecdsa|ed25519)[^/.]* | [^/]+\.(pem|key|p12|pfx|jks|keystore|ppk|kdbx|tfvars|tfstate)
      | \.?(secrets?|credentials?|client_secret[^/]*|service[-_]account[^/]*)(\.(json|ya?ml|toml|ini|cfg|txt))?
      | \.(ssh|aws|gnupg|kube|docker)/.+
    )$""",
    re.VERBOSE | re.IGNORECASE,
)
_TEST = re.compile(
    r"""^test/ | (^|/)tests/ | (^|/)(test_[^/]*|[^/]*_test|tests?|conftest)\.py$
      # A library may ship a `test` package, so a module directly inside one goes by its own name.
      | /test/(?![^/]*\.py$) | /test/[^/]*[Tt]est[^/]*$""",
    re.VERBOSE,
)


def is_secret(path: str) -> bool:
    """Such a file is never indexed, served or shown to a model."""
    return bool(_SECRET.search(path))


def is_test(path: str) -> bool:
    """By convention: a test module, a conftest.py, or anything in a folder of tests."""
    return bool(_TEST.search(path))


def relative_path(path: str) -> str:
    """A path that a user or a model gave, as a snapshot spells it. Refused if it could leave the repository."""
    parts = PurePosixPath(path.replace("\\", "/")).parts
    escapes = not parts or parts[0].startswith("/") or re.match(r"[A-Za-z]:", path) or ".." in parts
    if escapes or any(part.lower().rstrip(". ") == ".git" for part in parts) or not path.isprintable():
        raise Refusal(
            f"{path!r} is not a file inside the repository. Give a path relative to its root, such as src/app.py."
        )
    return "/".join(parts)
