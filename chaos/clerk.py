"""An operator who keeps setting up and winding down teams, and notes the account event that each step owes."""

import threading
import time
from functools import partial

import httpx

from chaos.clients import GIVE_UP_SECONDS

PAUSE_SECONDS = 2


class Clerk(threading.Thread):
    def __init__(self, stack, heir):
        super().__init__(daemon=True, name="clerk")
        self.account_ids = set()
        self.owed = []  # an event's type, its account, and what it is about
        self.stopping = threading.Event()
        self.failure = None
        self._stack = stack
        self._heir = heir  # takes over each team's domain

    def run(self):
        try:
            while not self.stopping.wait(PAUSE_SECONDS):
                self.run_a_team()
        except BaseException as error:
            self.failure = error

    def run_a_team(self):
        admin, answered = self._stack.admin, partial(until_answered, self._stack)
        team = answered(admin.post, "/accounts", json={"name": "Team"})["id"]
        self.account_ids.add(team)
        path, domain, address = f"/accounts/{team}", f"{team}.example", f"bounce+{team}@simulator.test"
        key = answered(admin.post, f"{path}/api-keys", json={"name": "Team", "scope": "full"})
        answered(admin.post, f"{path}/credits", json={"amount": 5, "reference": "opening"})
        answered(admin.post, f"{path}/domains", json={"name": domain}, if_repeated=409)
        with self._stack.client(key["secret"]) as api:
            answered(api.patch, "/credits", json={"low_at": 5})
            email = {"from": f"hi@{domain}", "to": [address, "complaint@simulator.test"], "subject": "Hi", "text": "Hi"}
            sent = answered(api.post, "/emails", json=email, headers={"Idempotency-Key": "only"})
        self.stopping.wait(PAUSE_SECONDS)  # so that its jobs have mostly ended
        answered(admin.post, "/erasures", json={"address": address, "account_id": team})
        answered(admin.post, f"/domains/{domain}/transfer", json={"account_id": self._heir.id})
        for paused in True, False:
            answered(admin.patch, path, json={"paused": paused})
        answered(admin.delete, f"{path}/api-keys/{key['id']}", if_repeated=404)
        about = {
            "api_key.created": key["id"],
            "credits.granted": "opening",
            "domain.verified": domain,
            "credits.low": "",
            "address.erased": sent["jobs"][0]["id"],
            "domain.transferred": domain,
            "account.paused": "",
            "account.resumed": "",
            "api_key.revoked": key["id"],
        }
        self.owed += [(kind, team, subject) for kind, subject in about.items()]


def until_answered(stack, call, path, if_repeated=None, may_refuse=None, **request):
    """`if_repeated` is the refusal which shows that an earlier try went through. Returns None for `may_refuse`."""
    deadline, tries = time.monotonic() + GIVE_UP_SECONDS, 0
    while time.monotonic() < deadline:
        try:
            response = call(path, timeout=5, **request)
            if response.status_code == may_refuse:
                return None
            if response.status_code not in stack.try_again_statuses:
                assert response.is_success or (tries and response.status_code == if_repeated), response.text
                return response.json()
        except httpx.TransportError:
            pass
        tries += 1
        time.sleep(0.3)
    raise TimeoutError(f"{path} was never answered")
