"""The user's index, proxy and certificate settings, as a model's commands may have them."""

import re
from dataclasses import replace

from repopilot.environments.access import Access


def anonymous(access: Access) -> Access:
    """With no login, no token and no client certificate."""
    return replace(
        access,
        index=access.index and _bare(access.index),
        extra_indexes=list(map(_bare, access.extra_indexes)),
        find_links=list(map(_bare, access.find_links)),
        certificates={names: file for names, file in access.certificates.items() if "SSL_CERT_FILE" in names},
        variables={
            name: _bare(value)
            for name, value in access.variables.items()
            if not name.endswith(("_USERNAME", "_PASSWORD"))
        },
    )


def _bare(address: str) -> str:
    """A proxy may be given with no scheme, and a token may stand in the query."""
    return re.sub(r"(^|://)[^/\s]*@", r"\1", address).partition("?")[0]
