"""Bounce mail and complaint reports, as other servers write them."""


def _report(kind, machine_type, machine_text, original):
    head = (
        f'From: MAILER-DAEMON@mx.test\r\nContent-Type: multipart/report; report-type={kind}; boundary="R"\r\n\r\n'
        f"--R\r\n\r\nAbout your message.\r\n--R\r\nContent-Type: {machine_type}\r\n\r\n{machine_text}\r\n"
        "--R\r\nContent-Type: message/rfc822\r\n\r\n"
    )
    return head.encode() + original + b"\r\n--R--\r\n"


def bounce_mail(recipient, status, diagnostic, action="failed"):
    fields = (
        f"Reporting-MTA: dns; mx.test\r\n\r\nFinal-Recipient: rfc822; {recipient}\r\nAction: {action}\r\n"
        f"Status: {status}\r\nDiagnostic-Code: smtp; {diagnostic}\r\n"
    )
    return _report("delivery-status", "message/delivery-status", fields, b"Subject: Hello\r\n\r\n")


def complaint_mail(original, kind="abuse"):
    fields = f"Feedback-Type: {kind}\r\nUser-Agent: Mailbox/1.0\r\nVersion: 1\r\n"
    return _report("feedback-report", "message/feedback-report", fields, original)


def daemon_mail(text, *headers):
    """A bounce in free text."""
    return "\n".join(["From: MAILER-DAEMON@mx.test", "Subject: failure notice", *headers, "", text, ""]).encode()
