"""The `sendy` command, run in this process because starting Python takes longer than most commands."""

import json
import os

from typer.testing import CliRunner

from sendy_cli.main import app


class Command:
    def __init__(self, environment):
        self.environment = environment

    @classmethod
    def of(cls, account):
        return cls(account.stack.env | {"SENDY_API_KEY": account.key})

    def changed(self, **variables):
        return Command(self.environment | variables)

    def __call__(self, *arguments, exits=0, stdin=None):
        unset = {name: None for name in os.environ if name.startswith("SENDY_")}
        environment = unset | {"no_proxy": "*"} | self.environment
        result = CliRunner().invoke(app, [*map(str, arguments)], stdin, environment, catch_exceptions=False)
        assert result.exit_code == exits, result.output
        return result

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)
