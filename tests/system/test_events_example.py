import re
import subprocess
import sys
from pathlib import Path

from tests.support.account import ok
from tests.support.stack import clean_environment
from tests.support.topic import publish
from tests.support.waiting import eventually

DOC = Path(__file__).parents[2] / "docs/events.md"


def test_the_consumer_in_the_docs_prints_each_event_once(stack, account, tmp_path):
    [example] = re.findall(r"```python\n(.*?)```", DOC.read_text(), re.DOTALL)
    job_id = account.send_job(to="ada@example.org")
    publish(stack, [*stack.kafka_events(job_id, 3)[:2], b"\xff junk"], key=job_id)
    ok(stack.admin.post(f"/jobs/{job_id}/events", json={"delivery_status": "delivered"}))

    output = tmp_path / "output.txt"
    environment = clean_environment() | {"SENDY_KAFKA": stack.env["SENDY_KAFKA"]}
    with (
        output.open("w") as file,
        subprocess.Popen([sys.executable, "-c", example], env=environment, stdout=file) as run,
    ):
        try:
            eventually(lambda: f"{job_id} job.delivered ada@example.org\n" in output.read_text(), seconds=60)
        finally:
            run.terminate()
    printed = re.findall(rf"^{job_id} job\.(\w+) ", output.read_text(), re.MULTILINE)
    assert printed == ["queued", "processing", "accepted", "delivered"]
