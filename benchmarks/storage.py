"""The bytes that a finished message leaves behind."""

from benchmarks import load, rig

BYTES = {
    "body": ("intake", "SELECT pg_total_relation_size('bodies')"),
    "intake, with the body": ("intake", "SELECT pg_database_size(current_database())"),
    "billing": ("billing", "SELECT pg_database_size(current_database())"),
    "write-ahead log": ("intake", "SELECT pg_current_wal_lsn() - '0/0'"),
}


def _sizes(stack):
    sizes = {name: stack.sql(*query)[0][0] for name, query in BYTES.items()}
    return sizes | {"Kafka": sum(path.stat().st_size for path in stack.data.glob("kafka/sendy.*/*.log"))}


def per_message(sink, count=30_000):
    with rig.sendy(sink) as stack:
        target = rig.warm_target(stack, sink)
        before = _sizes(stack)
        rig.throughput(sink, load.Http, target, count)
        rig.settle(stack)
        print(
            "KB a message:",
            {name: f"{(size - before[name]) / count / 1024:.1f}" for name, size in _sizes(stack).items()},
        )
