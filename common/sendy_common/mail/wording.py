"""How mail servers word a refusal. The patterns take lower case, single spaces, and `_` for an address."""

import re


def _any_of(*phrases: str) -> re.Pattern[str]:
    return re.compile("|".join(phrases))


_WHO = r"(?:user(?: ?name| ?id)?|recipient|rcpt|mail ?box|address(?:ee)?|account|alias|local[- ]?part|receiver)s?"
_WHERE = r"(?:host|domain)(?: ?name)?"
_NOT = r"(?:n't| ?not)"
_MISSING = (
    r"(?:unknown(?! (?:error|reason|fail|cause|problem|command))"
    rf"|{_NOT} (?:be )?(?:found|located|known|listed|present|recogni[sz]ed|registered|defined|valid)"
    rf"|(?:{_NOT}|no longer|never) (?:\w+ to )?exist|non-? ?existent"
    r"|is invalid|no longer (?:valid|on|in use|here|accept))"
)

NO_SUCH_MAILBOX = _any_of(
    rf"\b(?:unknown|invalid|no such|non-? ?exist[ae]nt|bad|illegal|unroute?able|no valid) (?:\w+ ){{0,2}}{_WHO}\b",
    rf"\b{_WHO}\b[^.;]{{0,50}}?{_MISSING}",
    rf"\b{_WHO} (?:_ )?(?:invalid|(?:has )?moved|has changed|(?:is )?not (?:local|here))",
    rf"\b(?:not an? (?:valid|known)|not our|unrecogni[sz]ed|undeliverable|bad destination) {_WHO}",
    rf"\b(?:unknown|no such|non-?existent) e-?mail|\be-?mail (?:_ )?(?:is |was |does )?{_MISSING}",
    rf"{_NOT} (?:find|locate|recogni[sz]e) (?:\w+ ){{0,2}}{_WHO}|\bunable to (?:find|locate) (?:\w+ ){{0,2}}{_WHO}",
    rf"\b_ (?:was|is|does|could)?{_NOT} (?:be )?(?:found|exist)|\b_ (?:is )?unknown",
    r"(?:\b_|\be-?mail|\baddress|\bmail ?box) (?:is |was )?no longer (?:valid|active|in (?:use|service)|exist)",
    rf"\bno longer an? valid (?:e-?mail|{_WHO})",
    rf"{_NOT} have an? (?:\S+ )?(?:account|mail ?box)|\bno mail ?box|\bno (?:\w+ )?{_WHO} (?:found|here|by th|named)",
    r"\bno such (?:person|name)|\bnot our customer|\brecip not found|\bno-such-user|\bbad-mailbox|\buserunknown",
    r"\b(?:not listed|not found|not) in (?:\w+ ){0,3}(?:directory|address book)",
    # German, Dutch, French, Spanish, Portuguese, Italian and Polish
    r"(?:empf\w+nger|benutzer|adresse|postfach)[^.;]{0,40}(?:unbekannt|nicht gefunden|existiert nicht)",
    r"unbekannte\w? (?:empf\w+nger|benutzer)|onbekende (?:gebruiker|ontvanger)|(?:gebruiker|adres) bestaat niet",
    r"(?:utilisateur|destinataire|adresse)[^.;]{0,30}(?:inconnu|invalide|introuvable|n'existe pas)",
    r"(?:usu[aá]rio|destinat[aá]rio|utente|cuenta)[^.;]{0,30}(?:desconocid|desconhecid|sconosciut|ine[sx]istente)",
    r"(?:usu[aá]rio|destinat[aá]rio|cuenta)[^.;]{0,30}(?:no|não) existe|(?:użytkownik|konto|adres) nie istnieje",
    # Russian, Japanese and Chinese
    r"(?:пользователь|адрес|ящик)[^.;]{0,30}не (?:найден|существует)|нет такого (?:пользователя|адреса)",
    r"(?:ユーザー?|アドレス|宛先|あて先|ホスト)[^。]{0,20}(?:見つかりません|存在しません|不明)",
    r"ディレクトリ[^。]{0,20}(?:見つかりません|ありません)|(?:用户|地址|邮箱)不存在",
)

NO_SUCH_DOMAIN = _any_of(
    rf"\b{_WHERE}\b[^.;]{{0,40}}?{_MISSING}|\b(?:unknown|invalid|no such|unroute?able|illegal) (?:\w+ )?{_WHERE}\b",
    rf"{_NOT} find (?:\w+ ){{0,3}}(?:host|domain|mail exchanger|mx)|\bnxdomain|\bnull mx|\bno smtp service",
    r"\bno mx (?:or \w+ )?(?:record|found)",
    rf"(?:{_NOT} accept|accepts no) (?:any )?(?:e-?)?mail(?:$|[.;])|\bmx records point to non-exist",
)

# A cause that is not the address. Some servers give these under 5.1.1, so the words outweigh the code.
ANOTHER_CAUSE = _any_of(
    # Space and size
    r"quota|\b(?:mail ?box|inbox|disk|folder|maildir|account|spool)\b[^.;]{0,20}\bfull\b|mailboxfull|\bfull mail",
    r"\bstorage|\b(?:disk|of|enough|insufficient|no) (?:\w+ )?space|\btoo (?:large|big|long|many|much|fast|quickly)",
    r"\bexceed|\bover (?:\w+ ){0,2}limit|\b(?:size|rate) limit|\bthrottl|\bcapacity|\bno room|\bfilled\b|\bover-?size",
    r"postfach[^.;]{0,20}voll|zu ?viele|bo[iî]te[^.;]{0,30}pleine|buz[oó]n[^.;]{0,20}lleno|переполнен|容量|一杯|已满",
    # Content and policy
    r"\bspam|\bvirus|\bmalware|\bphish|\bunsolicited|\bjunk|\bcontent(?![-:])\b|\bpolic(?:y|ies)",
    r"\b(?:black|block|deny|gr[ae]y|white|allow)[ -]?list|\bblocked|\bbanned|\breputation|\b(?:rbl|dnsbl|ptr|rdns)\b",
    r"\b(?:spf|dkim|dmarc|tls|starttls)\b|authenticat|\b(?:not |un)authori[sz]ed|\bpermission",
    r"\blisted (?:at|by)\b|\b(?:is|are|was|been) listed\b|\burl (?:domain|host)",
    r"\b(?:from|to|sender|message|in|invalid|malformed|missing) header\b(?! fields)|\bheader (?:error|syntax|is)",
    r"\brelay(?:ing)? (?:access |is )?(?:denied|not|prohibited)|(?:\bto|n't|\bnot) relay\b|\brcpthosts",
    # The sender
    r"\byour (?:e-?mail )?(?:account|address|user ?name)",
    r"\bsender(?:'s)? (?:_ )?(?:e-?mail|address|domain|host|ip|verif|is|was|not)",
    r"\bsender (?:_ )?(?:rejected|refused|denied|unknown|invalid)",
    r"\b(?:unknown|invalid|bad|of|for|envelope|verify) sender",
    r"\b(?:from|return|reply|source|originator)[- :]+(?:address|path)",
    r"\b(?:sending|your|from|source) (?:domain|ip|host)|\bmail from(?::| command| address| domain)|\b(?:helo|ehlo)\b",
    r"\breverse (?:dns|host|lookup)|\bclient host|\b(?:unknown|invalid|bad) ip\b",
    # A fault that passes
    r"\btemporar|\btry (?:again )?later|\btime[d ]*out|\bservfail|\bloop|\bconnection (?:refused|reset|lost)",
    r"\bmalformed (?:\w+ ){0,4}reply|\b(?:message|time|delivery|queue|envelope) (?:has )?expired",
    r"\bnot found, try again|\b(?:suspended|locked|frozen|unpaid)\b",
)

# RFC 5321's own words for 550 and 553. Most servers mean an unknown user by them, but the RFC allows any cause.
MAILBOX_UNAVAILABLE = _any_of(r"\bmailbox (?:is )?unavailable", r"\bmailbox name not allowed")

# In a link or a host name: the well-known lists of senders, and what others call theirs.
BLOCKLIST = _any_of(
    r"spamhaus|spamcop|sorbs|barracuda(?:central|networks)|uceprotect|abuseat|abusix|senderscore|mailspike|invaluement",
    r"(?:black|block|deny)[-_]?list|\b(?:dnsbl|rbl|surbl|uribl|bl)\b|reputation|delist",
)
