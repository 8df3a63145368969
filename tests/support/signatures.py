import dkim


def verifies(content, records):
    """Asks dkimpy, which shares no code with Sendy, with a domain's records in place of DNS."""
    published = {f"{record['name']}.".encode(): record["value"].encode() for record in records}
    return dkim.verify(content, dnsfunc=lambda name, timeout=None: published.get(name))
