from sendy_cli.main import app

app(prog_name="sendy")
