"""Who may send from a name. A submission, a lease and a transfer all ask here.

A verified domain lets its owner, and the accounts that it is shared with, send from its own name and, if it covers
them, from its subdomains. A domain that some other account owns hides its parents, from its own name down.
"""

from collections.abc import Iterable

from sendy_common.db.database import Queries, Row, records

_OWNED = "status IN ('verified', 'unverified')"
# No name needs looking up by more labels than the deepest domain has, so a long one costs little more than a short one.
_MOST_LABELS = f"(SELECT max(cardinality(string_to_array(name, '.'))) FROM domains WHERE {_OWNED})"


def signers(senders: str, *, lock: bool) -> str:
    """A query for the nearest domain that allows each row of `senders`, an SQL relation of `sender_id` and
    `sender_name`. With `lock`, that domain cannot be deleted, transferred, unverified or unshared until the
    transaction ends, and is judged as it is once the lock is had."""
    for_share = "FOR SHARE" if lock else ""
    return f"""
        WITH above AS MATERIALIZED (
            SELECT sender_id, sender_name, id, depth
            FROM {senders}, string_to_array(sender_name, '.') labels,
                generate_series(2, least(cardinality(labels), {_MOST_LABELS})) depth, LATERAL (
                    SELECT id FROM domains
                    WHERE name = array_to_string(labels[cardinality(labels) - depth + 1:], '.') AND {_OWNED} OFFSET 0
                ) owned
        ), found AS MATERIALIZED (
            SELECT id, account_id, name, status, subdomains, selector, previous_selector, sealed_private_key
            FROM domains WHERE id = ANY(ARRAY(SELECT id FROM above)) ORDER BY id {for_share}
        ), judged AS MATERIALIZED (
            SELECT sender_id, sender_name, depth, id, name, selector, previous_selector, sealed_private_key,
                status = 'verified' AND (name = sender_name OR subdomains) AND (account_id = sender_id OR EXISTS (
                    SELECT FROM domain_shares WHERE domain_id = found.id AND domain_shares.account_id = sender_id
                    OFFSET 0 {for_share}
                )) AS allows,
                account_id <> sender_id OR status = 'transferred' AS hides_parents
            FROM above JOIN found USING (id)
        )
        SELECT sender_id, sender_name, id, name, selector, previous_selector, sealed_private_key FROM (
            SELECT DISTINCT ON (sender_id, sender_name)
                sender_id, sender_name, id, name, selector, previous_selector, sealed_private_key, allows
            FROM judged WHERE allows OR hides_parents ORDER BY sender_id, sender_name, depth DESC
        ) nearest WHERE allows"""


_LOCK = signers("json_to_recordset($1) AS asked (sender_id uuid, sender_name text)", lock=True)


async def lock(tx: Queries, senders: Iterable[tuple[str, str]]) -> dict[tuple[str, str], Row]:
    """For each account and name that may send, the domain whose key signs."""
    asked = records({"sender_id": account_id, "sender_name": name} for account_id, name in set(senders))
    return {(row["sender_id"], row["sender_name"]): row for row in await tx.fetch(_LOCK, asked)}
