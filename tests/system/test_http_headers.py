import pytest

from tests.support.account import ok


@pytest.mark.parametrize(
    "header",
    [{"X-Price$": "1"}, {"X-Recycle-Bin": "!"}, {"Grpc-Encoding": "other"}, {"Cookie": "a" * 15_000}],
    ids=lambda header: next(iter(header)),
)
def test_a_header_that_grpc_would_refuse_does_not_fail_an_http_request(account, header):
    for _ in range(5):
        assert ok(account.api.get("/credits", headers=header))["available"] == 100
