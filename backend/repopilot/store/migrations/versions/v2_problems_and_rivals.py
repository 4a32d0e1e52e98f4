"""Why a run stopped, as data; an attempt's rivals, and whether the user edited it; removed repositories."""

from alembic import op
from sqlalchemy import JSON, Boolean, Column, String, false

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.add_column("repositories", Column("removed_at", String))
    op.add_column("runs", Column("problem", JSON))
    op.add_column("attempts", Column("rivals", String))
    op.add_column("attempts", Column("edited_by_user", Boolean, nullable=False, server_default=false()))
    # The advice of such a run stays in its message.
    op.execute(
        """
        UPDATE runs SET problem = json_object(
            'message', reason,
            'cause', CASE paused_for WHEN 'pasted_diff' THEN 'needs_diff' ELSE coalesce(paused_for, 'refused') END
        ) WHERE status IN ('paused', 'failed') AND reason IS NOT NULL
        """
    )
