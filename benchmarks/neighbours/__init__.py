"""Whether one account can harm another. Each part runs alone too, and `--scale` shrinks its sizes."""

from benchmarks.neighbours import beside, cost, lists, waiting

PARTS = {
    "neighbours-beside": beside.beside_each_abuse,
    "neighbours-cost": cost.memory_and_cpu,
    "neighbours-lists": lists.first_pages,
    "neighbours-waiting": waiting.idle_and_leases,
}
