"""The Kubernetes files, on a real API server. It has no kubelet, so pods are admitted and never run."""

import json
import secrets
import subprocess
from contextlib import ExitStack

import pytest

from sendy_deploy.certificates import write_self_signed
from sendy_deploy.local.home import free_port
from sendy_deploy.local.programs import from_conda
from tests.support.checkout import ROOT, run
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    folder, token, port = tmp_path_factory.mktemp("kubernetes"), secrets.token_hex(), free_port()
    write_self_signed(folder / "tls.crt", folder / "tls.key")
    (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
    store, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    etcd = [from_conda("etcd") / "bin/etcd", f"--listen-client-urls={store}", f"--advertise-client-urls={store}"]
    etcd += [
        f"--listen-peer-urls={peers}",
        f"--initial-advertise-peer-urls={peers}",
        f"--initial-cluster=default={peers}",
    ]
    server = [from_conda("kubernetes-server 1.34.*") / "bin/kube-apiserver", f"--etcd-servers={store}"]
    server += ["--bind-address=127.0.0.1", f"--secure-port={port}", "--advertise-address=127.0.0.1"]
    server += ["--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/16", "--token-auth-file=tokens"]
    server += ["--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key", "--service-account-issuer=sendy"]
    server += ["--service-account-key-file=tls.crt", "--service-account-signing-key-file=tls.key"]
    client = [from_conda("kubernetes-client 1.34.*") / "bin/kubectl", f"--server=https://127.0.0.1:{port}"]
    client += ["--kubeconfig=/dev/null", "--cache-dir=cache", "--certificate-authority=tls.crt", f"--token={token}"]

    def kubectl(*arguments, **options):
        return run(*client, "--warnings-as-errors", "--namespace=sendy", *arguments, cwd=folder, **options)

    with ExitStack() as exits:
        for command in etcd, server:
            exits.callback(exits.enter_context(subprocess.Popen(command, cwd=folder)).kill)
        eventually(lambda: kubectl("get", "--raw=/readyz"), seconds=180, every=1)
        kubectl("create", "namespace", "sendy")
        levels = (f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn"))
        kubectl("label", "namespace", "sendy", *levels)
        kubectl("create", "serviceaccount", "default")  # as a controller would
        yield kubectl


def admit(kubectl, name, template):
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": template["spec"]}
    kubectl("create", "--dry-run=server", "--filename=-", input=json.dumps(pod))


@pytest.mark.parametrize("overlay", ["base", "example"])
def test_every_object_is_applied_and_every_pod_is_admitted_as_restricted(kubectl, overlay):
    kubectl("delete", "job", "migrate", "--ignore-not-found")
    for step in "app.kubernetes.io/name=migrate", "!sendy-rollout", "sendy-rollout=second", "sendy-rollout=last":
        kubectl("apply", "--kustomize", ROOT / "deploy/kubernetes" / overlay, "--selector", step)

    workloads = json.loads(kubectl("get", "deployments,jobs", "--output=json"))["items"]
    assert len(workloads) == 9
    for each in workloads:
        admit(kubectl, each["metadata"]["name"], each["spec"]["template"])


def test_a_pod_that_is_not_restricted_is_refused(kubectl):
    with pytest.raises(AssertionError, match='violates PodSecurity "restricted'):
        admit(kubectl, "lax", {"spec": {"containers": [{"name": "sendy", "image": "sendy"}]}})
