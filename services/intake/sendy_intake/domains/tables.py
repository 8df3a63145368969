"""The tables beside `domains`. Their defaults, constraints and indexes are in the migrations."""

from sqlalchemy import Column, LargeBinary, MetaData, Table, Text

from sendy_common.column_types import Id, Time

metadata = MetaData()

covering_domains = Table("covering_domains", metadata, Column("domain_id", Id, primary_key=True))

domain_shares = Table(
    "domain_shares",
    metadata,
    Column("id", Id, primary_key=True),
    Column("domain_id", Id, nullable=False),
    Column("account_id", Id, nullable=False),
    Column("created_at", Time, nullable=False),
)

next_dkim_keys = Table(
    "next_dkim_keys",
    metadata,
    Column("domain_id", Id, primary_key=True),
    Column("selector", Text, nullable=False),
    Column("public_key", Text, nullable=False),
    Column("sealed_private_key", LargeBinary, nullable=False),
)
