"""The column types of every service's `tables.py`."""

from sqlalchemy import DateTime, Uuid

Id = Uuid(as_uuid=False)
Time = DateTime(timezone=True)
