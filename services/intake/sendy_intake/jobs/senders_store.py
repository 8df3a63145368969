"""Who may send from a name. The claim, the commit, the lease and a transfer all ask here.

A verified domain lets its holder, and the accounts that it is shared with, send from its own name and, if it covers
them, from its subdomains. A domain that some other account holds hides its parents, from its own name down.
"""

from collections.abc import Iterable

from sqlalchemy import Boolean, ColumnElement, Text, and_, literal_column, or_

from sendy_common.db.database import Queries, Row, records


def _allows(account: str, lock: str = "") -> str:
    """Whether the row `holder`, at `depth` 1 for the name itself and 2 for its parent, lets the account send."""
    return f"""(holder.status = 'verified'
        AND (depth = 1 OR EXISTS (SELECT FROM covering_domains WHERE domain_id = holder.id OFFSET 0 {lock}))
        AND (holder.account_id = {account} OR EXISTS (
            SELECT FROM domain_shares share WHERE domain_id = holder.id AND share.account_id = {account} OFFSET 0 {lock}
        )))"""


def _allowing(account: str, name: str) -> str:
    """A query for the domains by which the account may send from the name. Both are SQL expressions."""
    return f"""
        SELECT id, depth FROM (
            SELECT holder.id, depth, allows,
                bool_or(holder.account_id <> {account} AND NOT allows) OVER (ORDER BY depth) AS hidden
            FROM unnest(string_to_array({name}, '.')) WITH ORDINALITY AS labels (label, depth), LATERAL (
                SELECT id, account_id, status FROM domains
                WHERE domains.name = array_to_string((string_to_array({name}, '.'))[depth:], '.')
                    AND status IN ('verified', 'unverified') OFFSET 0
            ) holder, LATERAL (SELECT {_allows(account)} AS allows OFFSET 0) rule
        ) holders WHERE allows AND NOT hidden"""


def may_send(account: str, name: str) -> str:
    """A condition on two SQL expressions, each of which names its table. It locks nothing."""
    return f"EXISTS ({_allowing(account, name)})"


def locking(senders: str) -> str:
    """A query for the nearest domain that allows each row of `senders`, an SQL relation of `sender_id` and
    `sender_name`. Until the transaction ends, that domain cannot be deleted, transferred, unverified or unshared."""
    return f"""
        WITH allowing AS MATERIALIZED (
            SELECT sender_id, sender_name, id, depth
            FROM {senders}, LATERAL ({_allowing("sender_id", "sender_name")}) found
        ), holder AS MATERIALIZED (
            SELECT id, account_id, name, status, selector, sealed_private_key FROM domains
            WHERE id = ANY(ARRAY(SELECT id FROM allowing)) ORDER BY id FOR SHARE
        ), judged AS MATERIALIZED (  -- again, since a row may have changed while its lock was waited for
            SELECT sender_id, sender_name, depth, id, name, selector, sealed_private_key,
                {_allows("sender_id", "FOR SHARE")} AS allows,
                account_id <> sender_id OR status = 'transferred' AS hides_parents
            FROM allowing JOIN holder USING (id)
        )
        SELECT sender_id, sender_name, id, name, selector, sealed_private_key FROM (
            SELECT DISTINCT ON (sender_id, sender_name)
                sender_id, sender_name, id, name, selector, sealed_private_key, allows
            FROM judged WHERE allows OR hides_parents ORDER BY sender_id, sender_name, depth
        ) nearest WHERE allows"""


_LOCK = locking("json_to_recordset($1) AS asked (sender_id uuid, sender_name text)")


async def lock(tx: Queries, senders: Iterable[tuple[str, str]]) -> dict[tuple[str, str], Row]:
    """For each account and name that may send, the domain whose key signs."""
    asked = records({"sender_id": account_id, "sender_name": name} for account_id, name in set(senders))
    return {(row["sender_id"], row["sender_name"]): row for row in await tx.fetch(_LOCK, asked)}


def went_with(transferred: str, name: str, *, may_still_send: bool) -> bool:
    """Whether a transfer took the name too. A subdomain that the account has by another right stays."""
    return name == transferred or (name.endswith(f".{transferred}") and not may_still_send)


def email_went_with(transferred: str) -> ColumnElement[bool]:
    """`went_with`, for a query on `jobs` and `emails`."""
    name = literal_column("emails.domain", type_=Text)
    lost = literal_column(f"NOT {may_send('jobs.account_id', 'emails.domain')}", type_=Boolean)
    return or_(name == transferred, and_(name.endswith(f".{transferred}", autoescape=True), lost))
