"""What every reader returns and every view shows: the report, its columns, and how reports are joined."""
