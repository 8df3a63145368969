"""The audit log. Every service writes it through `sendy_common.rpc.auditing`."""
