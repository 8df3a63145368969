import os

import pytest

# Or gRPC's threads start again in each child that the tests fork, and at times crash it before it runs its program.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
pytest.register_assert_rewrite("tests.support")
