"""Who may send from one domain and from its subdomain, in a form simple enough to be plainly right."""

from copy import copy

from tests.support.account import ok


class DomainModel:
    """Each change is made in the real Sendy too. `others` are two more accounts."""

    def __init__(self, account, others, dns_server):
        self.account, self.others, self.dns_server, self.admin = account, others, dns_server, account.stack.admin
        self.name, self.subdomain = account.domain, f"sub.{account.domain}"
        self.holder = self.held = self.taken_subdomain = None
        self.verified = self.shared = self.covers = False
        self.transfers_lost = 0  # that took the domain from the account, as its holder or by its share

    def may_send(self, name):
        has_right = self.verified and (self.holder is self.account or self.shared)
        return has_right and (name == self.name or (self.covers and not self.taken_subdomain))

    def possible_changes(self):
        if self.holder is None:
            return [self.prove_for_the_account, self.prove_for_another]
        changes = [self.delete, self.toggle_cover, self.toggle_subdomain_taken, self.transfer_to_another]
        changes += [] if self.held["trusted"] else [self.toggle_verification]
        return changes + ([] if self.holder is self.account else [self.toggle_share, self.transfer_to_the_account])

    def snapshot(self):
        return copy(self)

    def prove_for_the_account(self):
        self._prove(self.account)

    def prove_for_another(self):
        self._prove(self.others[0])
        self.toggle_share()

    def _prove(self, holder):
        self.held = holder.prove_domain(self.dns_server, name=self.name, subdomains=True)
        self.holder, self.verified, self.covers = holder, True, True

    def delete(self):
        ok(self.holder.api.delete(f"/domains/{self.held['id']}"))
        self.holder, self.verified, self.shared = None, False, False

    def toggle_cover(self):
        self.covers = not self.covers
        ok(self.holder.api.patch(f"/domains/{self.held['id']}", json={"subdomains": self.covers}))

    def toggle_verification(self):
        self.verified = not self.verified
        (self.dns_server.publish if self.verified else self.dns_server.withdraw)(self.held)
        checked = ok(self.holder.api.post(f"/domains/{self.held['id']}/verify"))
        assert checked["status"] == ("verified" if self.verified else "unverified")

    def toggle_share(self):
        self.shared, path = not self.shared, f"/domains/{self.name}/shares"
        if self.shared:
            ok(self.admin.post(path, json={"account_id": self.account.id}))
        else:
            ok(self.admin.delete(f"{path}/{self.account.id}"))

    def toggle_subdomain_taken(self):
        path = f"/accounts/{self.others[1].id}/domains"
        if self.taken_subdomain:
            ok(self.admin.delete(f"{path}/{self.taken_subdomain['id']}"))
            self.taken_subdomain = None
        else:
            self.taken_subdomain = ok(self.admin.post(path, json={"name": self.subdomain}))

    def transfer_to_the_account(self):
        self._transfer(self.account)

    def transfer_to_another(self):
        self.transfers_lost += self.holder is self.account or self.shared
        self._transfer(next(other for other in self.others if other is not self.holder))

    def _transfer(self, holder):
        self.held = ok(self.admin.post(f"/domains/{self.name}/transfer", json={"account_id": holder.id}))
        self.holder, self.verified, self.shared, self.covers = holder, True, False, False
