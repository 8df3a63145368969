async def rows_read(pool, table, query):
    """How many rows of a table and its indexes Postgres reads for `await query(tx)`, and the result."""
    count = """
        SELECT sum(pg_stat_get_xact_tuples_returned(oid))::int FROM pg_class
        WHERE oid = $1::text::regclass OR oid IN (SELECT indexrelid FROM pg_index WHERE indrelid = $1::text::regclass)
    """
    async with pool.transaction() as tx:
        before = await tx.fetchval(count, table)
        result = await query(tx)
        return await tx.fetchval(count, table) - before, result
