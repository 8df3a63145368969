"""The API's requests and replies. `make protos` writes this file from the OpenAPI document."""

# fmt: off
# ruff: noqa
from datetime import datetime
from typing import Any, Literal, NotRequired, TypedDict


class AccountEvent(TypedDict):
    id: 'str'  # The same on every copy of the event. Drop an event whose id you have seen.
    type: "Literal['credits.granted', 'credits.low', 'account.paused', 'account.resumed', 'domain.verified', 'domain.unverified', 'domain.transferred', 'api_key.created', 'api_key.revoked', 'address.erased']"  # The topic also has types that no webhook gets: `access.changed`, `account.closed`, `domain.deleted`, `retention.changed`, `stream.changed` and `suppressions.changed`.
    account_id: 'str'
    time: NotRequired['str']  # When the change was made.
    actor: 'str'  # Who acted: `operator`, `api_key`, or `system` for what Sendy did by itself.
    actor_api_key_id: NotRequired['str']  # The key or the member that acted, when `actor` is `api_key`.
    reason: NotRequired['str']  # Why, in words, such as the `pause_reason`.
    amount: NotRequired['int']  # For `credits.granted`. Negative when credits were taken back.
    reference: NotRequired['str']  # For `credits.granted`: the grant's reference.
    available: NotRequired['int']  # For `credits.*`: the credits that are available after the change.
    low_at: NotRequired['int']  # For `credits.low`: the level that was passed.
    domain: NotRequired['str']  # For `domain.*`: the domain's name.
    domain_id: NotRequired['str']  # For `domain.*`: its id in this account.
    api_key_id: NotRequired['str']  # For `api_key.*`: the key that was made or revoked.
    api_key_name: NotRequired['str']  # For `api_key.*`: its name.
    job_ids: 'list[str]'  # For `address.erased`: the jobs that lost their recipient. A large erasure makes several events.
    related_job_ids: 'list[str]'  # For `address.erased`: jobs that keep their recipient, but whose email was erased.
    scope: NotRequired['str']  # For `api_key.*`: its scope.
    leaked: NotRequired['bool']  # For `api_key.revoked`: whether it, or a key that it came from, was reported as leaked.
    grant_id: NotRequired['str']  # For `credits.granted`: the grant's id.
    erase: NotRequired['bool']  # For `account.closed`: whether all its personal data is being erased.
    holder_id: NotRequired['str']  # For `access.changed`: the member, operator, admin key or share of a domain.
    role: NotRequired['str']  # For `access.changed`: a member's new role. Empty after a removal.
    retention_days: NotRequired['int']  # For `retention.changed`.
    stream_settings: NotRequired['StreamSettings']  # For `stream.changed`.
    suppression_changes: 'list[SuppressionChange]'  # For `suppressions.changed`.


class AccountEventPost(TypedDict):
    type: "Literal['credits.granted', 'credits.low', 'account.paused', 'account.resumed', 'domain.verified', 'domain.unverified', 'domain.transferred', 'api_key.created', 'api_key.revoked', 'address.erased']"
    timestamp: 'str'
    data: 'AccountEvent'


class ApiKey(TypedDict):
    id: 'str'
    name: 'str'
    scope: "Literal['full', 'send', 'read', 'support']"  # `send` may send, cancel and look up by id. `read` may use every GET. `support` may also resend or cancel a job, cancel an email, and add or remove a suppression. `full` may do all that an account can.
    secret: NotRequired['str']  # Present only when the key is made.
    created_at: NotRequired['str']
    expires_at: NotRequired['str']  # When it stops working. Absent if it never does.
    domains: 'list[str]'  # The only domains that it may send from. Empty means all of the account's.
    hint: 'str'  # The last four characters of its secret. Empty for a key from the first release.
    last_used_at: NotRequired['str']  # Correct to a few seconds. Absent until it is used.
    created_by: 'str'  # The id of the key or the member that made it, or `operator`. Empty for a key from the first release.
    warnings: 'list[str]'  # Always empty.


class ApiKeyList(TypedDict):
    data: 'list[ApiKey]'
    next_cursor: 'str'


class AttachmentInput(TypedDict):
    filename: NotRequired['str']
    content: 'str | bytes | list[int] | dict[str, Any]'  # In JSON: base64, a base64 `data:` URI, a list of byte values, or Node's Buffer object.
    content_type: NotRequired['str']  # Guessed from the file name when absent.
    content_id: NotRequired['str']  # Makes the file an inline part, which the HTML shows with `cid:` and this id.
    path: NotRequired['str']  # Not supported. It is declared so that it is refused, not dropped unseen.
    inline_content_id: NotRequired['str']  # Another name for `content_id`.


class AttachmentSummary(TypedDict):
    filename: 'str'
    content_type: 'str'
    size: 'int'  # In bytes, once decoded.


class AuditEntry(TypedDict):
    id: 'str'
    time: NotRequired['str']
    actor: 'str'  # A person's email address, a key's id, `operator` for `SENDY_ADMIN_KEY`, or `unknown`.
    actor_type: "Literal['member', 'api_key', 'operator', 'admin_key', 'unknown']"
    actor_name: 'str'  # The name of the key, if a key acted.
    action: 'str'  # The gRPC method, such as `DeleteTemplate` or `SignIn`.
    target: 'str'  # The id or name of what was acted on, or else its kind, such as `suppressions`.
    detail: 'str'  # The fields that the request gave, such as `viewable=true`. Free text is left out.
    ip: 'str'  # The address that connected to Envoy.
    outcome: "Literal['done', 'unknown', 'refused']"  # `unknown` means that the call was cut short or is still running, so it may have taken effect. Only a sign-in is listed when it is `refused`.
    count: 'int'  # Refused sign-ins from one address in one hour are one entry, with the time of the latest. Otherwise 1.
    account_ids: 'list[str]'  # The accounts that it concerns. An account sees only its own id.


class AuditEntryList(TypedDict):
    data: 'list[AuditEntry]'
    next_cursor: 'str'


class CheckTemplatesRequest(TypedDict):
    templates: 'list[CreateTemplateRequest]'  # Up to 10, each after its layout if that is among them.


class CheckedTemplates(TypedDict):
    names: 'list[str]'


class CreateApiKeyRequest(TypedDict):
    name: NotRequired['str']
    scope: "Literal['full', 'send', 'read', 'support']"
    expires_at: NotRequired['str | datetime']  # When it stops working. A key that expires must give this, no later than its own.
    domains: NotRequired['str | list[str]']  # The only domains that it may send from. A key that has `domains` must give some of its own.


class CreateDomainRequest(TypedDict):
    name: 'str'
    dkim_selector: NotRequired['str']  # With `dkim_private_key`, to bring your own key: what comes before `._domainkey` in its record's name.
    dkim_private_key: NotRequired['str']  # RSA of 2048 to 4096 bits, in PEM with no passphrase. It is never shown again.
    subdomains: NotRequired['bool']  # Once verified, it covers its subdomains.


class CreateErasureRequest(TypedDict):
    address: 'str'
    account_id: NotRequired['str']  # Erases in this account only. The operator gives either this or `all_accounts`. An account erases in its own.
    all_accounts: NotRequired['bool']  # Erases in every account.
    cursor: NotRequired['str']  # The `next_cursor` of the call before.


class CreateMemberRequest(TypedDict):
    email: 'str'
    role: "Literal['admin', 'support', 'viewer']"


class CreateStreamRequest(TypedDict):
    name: 'str'  # 1 to 64 letters, digits, `-`, `_` and `.`, starting with a letter or digit. Letter case is ignored.
    kind: NotRequired["Literal['transactional', 'bulk']"]  # The default is `transactional`.
    viewable: NotRequired['bool']
    title: NotRequired['str']  # What the unsubscribe page calls the stream, such as `Weekly digest`. Up to 100 characters. Without it, the name.
    track_opens: NotRequired['bool']
    track_clicks: NotRequired['bool']


class CreateTemplateRequest(TypedDict):
    name: 'str'  # 1 to 100 letters, digits, `-`, `_` and `.`, starting with a letter or digit. Letter case is ignored.
    subject: NotRequired['str']
    html: NotRequired['str']  # Give `html`, `text` or both.
    text: NotRequired['str']
    layout: NotRequired['str']  # The name or id of a template that wraps this one at `{{ content }}`.
    locales: NotRequired['dict[str, TranslationInput]']  # By language tag, such as `de` or `de-CH`.


class CreateWebhookRequest(TypedDict):
    url: 'str'
    events: NotRequired["list[Literal['job.queued', 'job.processing', 'job.retrying', 'job.accepted', 'job.failed', 'job.accepted_late', 'job.delayed', 'job.soft_bounced', 'job.delivered', 'job.bounced', 'job.complained', 'job.unsubscribed', 'job.opened', 'job.clicked', 'credits.granted', 'credits.low', 'account.paused', 'account.resumed', 'domain.verified', 'domain.unverified', 'domain.transferred', 'api_key.created', 'api_key.revoked', 'address.erased']]"]  # Such as `job.bounced` or `credits.low`. Empty means the job events, less opens and clicks.


class Credits(TypedDict):
    available: 'int'
    reserved: 'int'  # Held by jobs that have not ended.
    low_at: NotRequired['int']  # `credits.low` is sent each time `available` falls under this. Absent when no level is set.


class DailyStats(TypedDict):
    date: 'str'
    account_id: NotRequired['str']  # Only in the operator's list.
    stream: 'str'
    accepted: 'int'
    failed: 'int'
    delivered: 'int'
    soft_bounced: 'int'
    bounced: 'int'
    complained: 'int'
    unsubscribed: 'int'  # Jobs whose unsubscribe link was used.
    opened: 'int'  # Jobs that have `opened_at`.
    clicked: 'int'  # Jobs that have `clicked_at`.
    template: NotRequired['str']  # Only with `by=template`. `stream` is then the filter, or empty.
    refused: 'int'  # The `failed` jobs whose address a relay refused, which are `bounced` too. Rates are of `accepted` and these.


class DailyUsage(TypedDict):
    date: 'str'
    accepted: 'int'


class Deleted(TypedDict):
    deleted: 'bool'


class Delivery(TypedDict):
    id: 'str'
    webhook_id: 'str'
    event_id: 'str'  # Sent as the `webhook-id` header.
    event_type: "Literal['job.queued', 'job.processing', 'job.retrying', 'job.accepted', 'job.failed', 'job.accepted_late', 'job.delayed', 'job.soft_bounced', 'job.delivered', 'job.bounced', 'job.complained', 'job.unsubscribed', 'job.opened', 'job.clicked', 'credits.granted', 'credits.low', 'account.paused', 'account.resumed', 'domain.verified', 'domain.unverified', 'domain.transferred', 'api_key.created', 'api_key.revoked', 'address.erased', 'webhook.test']"  # The type of a job event or an account event, or that of a test.
    job_id: 'str'  # Empty for an account event.
    status: "Literal['pending', 'succeeded', 'failed']"
    attempts: 'int'
    response_status: 'int'  # The HTTP status of the last attempt, or 0 if there was no reply.
    error: 'str'  # What went wrong in the last attempt.
    last_attempt_at: NotRequired['str']
    next_attempt_at: NotRequired['str']
    created_at: NotRequired['str']


class DeliveryList(TypedDict):
    data: 'list[Delivery]'
    next_cursor: 'str'


class DnsRecord(TypedDict):
    purpose: "Literal['ownership', 'dkim', 'spf', 'dmarc', 'next_dkim']"
    type: 'str'
    name: 'str'
    value: 'str'  # Empty for `spf` when the operator has not named the provider.
    required: 'bool'  # Verification needs it. The others are advice.
    found: 'bool'  # The last check saw it, in a form that receivers can use.
    problem: 'str'  # If the last check did not find it: what was seen, and what is wrong.
    note: 'str'  # What to know before publishing it.
    unanswered: 'bool'  # DNS gave the last check no answer about it, so `found` is from an earlier one.
    missing: 'bool'  # The last check saw no record of this kind. Otherwise `problem` is about one that it saw.


class Domain(TypedDict):
    id: 'str'
    name: 'str'  # In lower case and ASCII (IDNA 2008).
    status: "Literal['pending', 'verified', 'unverified', 'transferred']"  # `unverified` means that it was verified and its records have gone.
    records: 'list[DnsRecord]'
    trusted: 'bool'  # An operator placed it: it needs no DNS, and never loses its verification.
    account_id: 'str'
    created_at: NotRequired['str']
    checked_at: NotRequired['str']
    subdomains: 'bool'  # While verified it covers its subdomains, except those that another account owns.
    held_by_another: 'bool'  # Another account owns the name, so this one must claim it.
    locked: 'bool'  # The operator placed it with that account, so it cannot be claimed.
    rotated_at: NotRequired['str']  # When the present DKIM key took over from an earlier one.
    previous_dkim_record: NotRequired['str']  # The name of that earlier key's record, which may go a week after `rotated_at`.


class DomainList(TypedDict):
    data: 'list[Domain]'
    next_cursor: 'str'


class DomainShare(TypedDict):
    name: 'str'  # The domain.
    account_id: 'str'  # The account that may send from it.
    owner_account_id: 'str'  # The account that owns it.
    status: "Literal['verified', 'unverified']"  # The domain's. The share is of use only while it is `verified`.
    subdomains: 'bool'  # The domain covers its subdomains, for this account too.
    created_at: NotRequired['str']


class DomainShareList(TypedDict):
    data: 'list[DomainShare]'
    next_cursor: 'str'


Email = TypedDict("Email", {
    "id": 'str',
    "status": "Literal['queued', 'processing', 'accepted', 'failed']",  # The first of these values that any of its jobs has.
    "replayed": 'bool',  # True when an earlier submission with the same key made these jobs.
    "from": 'str',
    "subject": 'str',
    "created_at": NotRequired['str'],
    "jobs": 'list[Job]',  # In the order in which the recipients were first given.
    "idempotency_key": 'str',
    "message_id": 'str',
    "tags": 'list[Tag]',
    "scheduled_at": NotRequired['str'],
    "expires_at": NotRequired['str'],
    "to": 'list[str]',  # The addresses of `to`. For mail that came by SMTP, every recipient.
    "last_event": "Literal['queued', 'scheduled', 'sent', 'delivered', 'delivery_delayed', 'bounced', 'complained', 'failed', 'suppressed', 'canceled']",  # The state of the job that changed last, in Resend's words.
    "warnings": 'list[str]',  # Sentences about this call, such as that no job could be moved. They are not stored.
    "stream": 'str',
    "template": 'str',  # The name that the email's template had when it was sent. Empty without a template.
    "template_version": 'int',  # The version of that template, or 0.
})


class EmailContent(TypedDict):
    html: 'str'  # The sender's HTML, which is not safe to put in a page of yours. Lines end in a line feed, as in `text`.
    text: 'str'
    headers: 'dict[str, str]'  # Unfolded and decoded. The values of a repeated header are joined by line feeds.
    attachments: 'list[AttachmentSummary]'  # Every other part, inline images included.
    truncated: 'bool'  # Whether `html` or `text` was cut off, at 1.5 MB.


class EmailList(TypedDict):
    data: 'list[Email]'


class EmailPage(TypedDict):
    data: 'list[Email]'
    next_cursor: 'str'  # Empty on the last page.
    has_more: 'bool'


class Erasure(TypedDict):
    jobs: 'int'  # How many jobs lost the address as their recipient.
    warnings: 'list[str]'  # Always empty.
    other_emails: NotRequired['int']  # How many emails to other people were erased because they came from the address or named it, if any were.
    next_cursor: NotRequired['str']  # Present if older emails are still to be searched for the address. Call again with it as `cursor`.


class Error(TypedDict):
    statusCode: 'int'
    name: "Literal['idempotency_key_required', 'invalid_idempotency_key', 'invalid_request', 'unauthenticated', 'insufficient_credits', 'sender_identity_unavailable', 'permission_denied', 'account_paused', 'not_found', 'idempotency_conflict', 'domain_taken', 'domain_locked', 'already_exists', 'message_too_large', 'rate_limited', 'internal', 'unavailable']"  # Stable, for programs.
    message: 'str'  # For people. It names the field and the cure.
    error: 'dict[str, Any]'  # The same, where some SDKs look.
    field: NotRequired['str']  # The member or parameter that is at fault, where one is.
    errors: NotRequired['list[dict[str, Any]]']  # Each bad email of a refused batch.


class GetSuppressionQuery(TypedDict):
    stream: NotRequired['str']


class GetTemplateQuery(TypedDict):
    version: NotRequired['int']


class GetUsageQuery(TypedDict):
    start: NotRequired['str']
    end: NotRequired['str']


class Health(TypedDict):
    status: "Literal['ok']"


class ImportResult(TypedDict):
    added: 'int'
    already_listed: 'int'
    rejected: 'list[RejectedEntry]'


class ImportSuppressionsRequest(TypedDict):
    entries: NotRequired['list[NewSuppressionInput]']
    stream: NotRequired['str']  # For the entries that name no stream of their own.


Job = TypedDict("Job", {
    "id": 'str',
    "email_id": 'str',
    "recipient": 'str',  # Empty once the address has been erased.
    "status": "Literal['queued', 'processing', 'accepted', 'failed']",  # `accepted` means that the provider took the message. It and `failed` are final.
    "delivery_status": "Literal['unknown', 'delayed', 'soft_bounced', 'delivered', 'bounced', 'complained']",  # What happened after acceptance. It only moves rightwards through these values.
    "attempts": 'int',
    "next_attempt_at": NotRequired['str'],  # Set while the job is queued.
    "error": NotRequired['JobError'],  # Why the last attempt did not succeed. Acceptance clears it.
    "idempotency_key": 'str',
    "message_id": 'str',  # The `Message-ID` header, with its angle brackets.
    "tags": 'list[Tag]',
    "from": 'str',
    "subject": 'str',
    "account_id": 'str',
    "created_at": NotRequired['str'],
    "ended_at": NotRequired['str'],  # When the job was accepted or failed.
    "expires_at": NotRequired['str'],
    "stream": 'str',
    "api_key_id": 'str',  # The key that sent it, which may since have been revoked. Empty for jobs from release 0.1.0.
    "template": 'str',  # The name that the email's template had when it was sent. Empty without a template.
    "template_version": 'int',  # The version of that template, or 0.
    "resend_of": NotRequired['str'],  # The job whose message this one sends again. Absent unless it is a resend.
    "opened_at": NotRequired['str'],  # When its image was first fetched, if its stream tracks opens. Scanners and privacy proxies fetch it too.
    "clicked_at": NotRequired['str'],  # When one of its links was first followed, if its stream tracks clicks.
})


class JobActionRequest(TypedDict):
    filter: 'JobFilterInput'  # At least one filter.
    dry_run: NotRequired['bool']  # Only counts.
    cursor: NotRequired['str']  # The `next_cursor` of the step before.


class JobActionResult(TypedDict):
    count: 'int'  # The jobs that were acted on, or with `dry_run` would be.
    skipped: 'int'  # The jobs that match, and were left alone.
    next_cursor: 'str'  # Call again with this until it is empty.
    skipped_for: 'dict[str, int]'  # `skipped` by reason, such as `ended`, `not_failed`, `already_resent`, `expired`, `content_gone` or an error's name.


class JobError(TypedDict):
    code: "Literal['provider_unavailable', 'attempt_interrupted', 'suppression_check_unavailable', 'provider_rejected', 'attempts_exhausted', 'recipient_suppressed', 'sender_identity_unavailable', 'domain_transferred', 'canceled', 'expired', 'outcome_unknown', 'body_lost']"  # A stable name, for programs.
    message: 'str'
    cause: NotRequired['str']  # On a job that is `recipient_suppressed`: `block` if the operator blocks the address, and not the account's list.


JobEvent = TypedDict("JobEvent", {
    "id": 'str',  # The same on every copy of the event.
    "type": "Literal['job.queued', 'job.processing', 'job.retrying', 'job.accepted', 'job.failed', 'job.accepted_late', 'job.delayed', 'job.soft_bounced', 'job.delivered', 'job.bounced', 'job.complained', 'job.unsubscribed', 'job.opened', 'job.clicked']",  # `job.accepted_late` means that the provider took a job that had already failed.
    "job_id": 'str',
    "email_id": 'str',
    "account_id": 'str',
    "sequence": 'int',  # Counts this job's events from 1. Drop an event whose number you have seen.
    "recipient": 'str',
    "status": "Literal['queued', 'processing', 'accepted', 'failed']",  # The job's status after the change.
    "delivery_status": "Literal['unknown', 'delayed', 'soft_bounced', 'delivered', 'bounced', 'complained']",  # The job's delivery status after the change.
    "error": NotRequired['JobError'],
    "idempotency_key": 'str',
    "message_id": 'str',
    "tags": 'list[Tag]',
    "time": NotRequired['str'],  # When the change was made.
    "attempts": 'int',
    "job_created_at": NotRequired['str'],  # When the job was made.
    "stream": 'str',
    "from": 'str',  # The email's `From`.
    "provider": 'str',  # The provider that this change came from, if one did.
    "detail": 'str',  # The provider's reply, or Sendy's own note. Empty once the recipient is erased.
    "api_key_id": 'str',  # The API key that sent the email. Empty for jobs that an early release made.
    "template": 'str',  # The name that the email's template had when it was sent. Empty without a template.
    "template_version": 'int',  # The version of that template, or 0.
    "resend_of": NotRequired['str'],  # The job whose message this one sends again. Absent unless it is a resend.
    "recovery": NotRequired['Recovery'],  # On the events of a queued job. Webhooks do not carry it.
})


class JobEventPost(TypedDict):
    type: "Literal['job.queued', 'job.processing', 'job.retrying', 'job.accepted', 'job.failed', 'job.accepted_late', 'job.delayed', 'job.soft_bounced', 'job.delivered', 'job.bounced', 'job.complained', 'job.unsubscribed', 'job.opened', 'job.clicked']"
    timestamp: 'str'
    data: 'JobEvent'


JobFilterInput = TypedDict("JobFilterInput", {
    "status": NotRequired["Literal['queued', 'processing', 'accepted', 'failed']"],
    "delivery_status": NotRequired["Literal['unknown', 'delayed', 'soft_bounced', 'delivered', 'bounced', 'complained']"],
    "recipient": NotRequired['str'],
    "idempotency_key": NotRequired['str'],
    "message_id": NotRequired['str'],
    "tag": NotRequired['str'],  # `name:value`.
    "created_after": NotRequired['str | datetime'],
    "created_before": NotRequired['str | datetime'],
    "account_id": NotRequired['str'],
    "stream": NotRequired['str'],
    "api_key_id": NotRequired['str'],
    "email_id": NotRequired['str'],
    "error_code": NotRequired['str'],
    "template": NotRequired['str'],
    "template_version": NotRequired['int'],
    "from": NotRequired['str'],
    "provider": NotRequired['str'],
    "request_id": NotRequired['str'],
    "recipient_domain": NotRequired['str'],
    "subject": NotRequired['str'],
    "resend_of": NotRequired['str'],
    "ended_after": NotRequired['str | datetime'],
    "ended_before": NotRequired['str | datetime'],
})


class JobList(TypedDict):
    data: 'list[Job]'
    next_cursor: 'str'  # Empty on the last page. An earlier page may hold fewer jobs than `limit`.


class ListApiKeysQuery(TypedDict):
    limit: NotRequired['int']
    cursor: NotRequired['str']


class ListAuditEntriesQuery(TypedDict):
    limit: NotRequired['int']
    cursor: NotRequired['str']
    actor: NotRequired['str']
    action: NotRequired['str']
    target: NotRequired['str']
    after: NotRequired['str | datetime']
    before: NotRequired['str | datetime']
    account_id: NotRequired['str']


class ListDeliveriesQuery(TypedDict):
    limit: NotRequired['int']
    cursor: NotRequired['str']
    status: NotRequired["Literal['pending', 'succeeded', 'failed']"]


class ListDomainSharesQuery(TypedDict):
    limit: NotRequired['int']
    cursor: NotRequired['str']


class ListDomainsQuery(TypedDict):
    limit: NotRequired['int']
    cursor: NotRequired['str']


class ListEmailsQuery(TypedDict):
    limit: NotRequired['int']
    cursor: NotRequired['str']
    after: NotRequired['str']
    stream: NotRequired['str']


class ListJobEventsQuery(TypedDict):
    limit: NotRequired['int']
    cursor: NotRequired['str']


ListJobsQuery = TypedDict("ListJobsQuery", {
    "limit": NotRequired['int'],
    "cursor": NotRequired['str'],
    "status": NotRequired["Literal['queued', 'processing', 'accepted', 'failed']"],
    "delivery_status": NotRequired["Literal['unknown', 'delayed', 'soft_bounced', 'delivered', 'bounced', 'complained']"],
    "recipient": NotRequired['str'],
    "idempotency_key": NotRequired['str'],
    "message_id": NotRequired['str'],
    "tag": NotRequired['str'],
    "created_after": NotRequired['str | datetime'],
    "created_before": NotRequired['str | datetime'],
    "account_id": NotRequired['str'],
    "stream": NotRequired['str'],
    "api_key_id": NotRequired['str'],
    "email_id": NotRequired['str'],
    "error_code": NotRequired['str'],
    "template": NotRequired['str'],
    "template_version": NotRequired['int'],
    "from": NotRequired['str'],
    "provider": NotRequired['str'],
    "request_id": NotRequired['str'],
    "recipient_domain": NotRequired['str'],
    "subject": NotRequired['str'],
    "resend_of": NotRequired['str'],
    "ended_after": NotRequired['str | datetime'],
    "ended_before": NotRequired['str | datetime'],
})


class ListMembersQuery(TypedDict):
    limit: NotRequired['int']
    cursor: NotRequired['str']


class ListRevokedKeysQuery(TypedDict):
    limit: NotRequired['int']
    cursor: NotRequired['str']


class ListStatsQuery(TypedDict):
    start: NotRequired['str']
    end: NotRequired['str']
    stream: NotRequired['str']
    limit: NotRequired['int']
    cursor: NotRequired['str']
    by: NotRequired["Literal['stream', 'template']"]
    template: NotRequired['str']


class ListStreamsQuery(TypedDict):
    limit: NotRequired['int']
    cursor: NotRequired['str']


class ListSuppressionsQuery(TypedDict):
    limit: NotRequired['int']
    cursor: NotRequired['str']
    search: NotRequired['str']
    reason: NotRequired["Literal['hard_bounce', 'complaint', 'manual', 'unsubscribe']"]
    stream: NotRequired['str']


class ListTemplateVariablesQuery(TypedDict):
    version: NotRequired['int']


class ListTemplateVersionsQuery(TypedDict):
    limit: NotRequired['int']
    cursor: NotRequired['str']


class ListTemplatesQuery(TypedDict):
    limit: NotRequired['int']
    cursor: NotRequired['str']


class ListWebhooksQuery(TypedDict):
    limit: NotRequired['int']
    cursor: NotRequired['str']


class Member(TypedDict):
    id: 'str'  # It stands where a key's id would, in the `api_key_id` and `created_by` of what they make.
    email: 'str'  # In lower case. The sign-in provider must have verified it.
    role: "Literal['admin', 'support', 'viewer']"  # These can do what keys of scope `full`, `support` and `read` can.
    created_at: NotRequired['str']
    last_signed_in_at: NotRequired['str']  # Absent until they sign in.


class MemberList(TypedDict):
    data: 'list[Member]'
    next_cursor: 'str'


class NewSuppressionInput(TypedDict):
    address: 'str'
    reason: NotRequired["Literal['hard_bounce', 'complaint', 'manual', 'unsubscribe']"]  # The default is `manual`. `unsubscribe` needs a `stream`, and `hard_bounce` and `complaint` cannot have one.
    stream: NotRequired['str']  # One of the account's streams, to block the address only there.


ReceiveSnsResponse = TypedDict("ReceiveSnsResponse", {
})


ReceiveWebhookResponse = TypedDict("ReceiveWebhookResponse", {
})


class Recovery(TypedDict):
    due_at: NotRequired['str']  # When its next attempt is due.
    scheduled_at: NotRequired['str']
    expires_at: NotRequired['str']  # This and the rest are only on a job's first event.
    key_space: 'str'
    keyed_fingerprint: 'str'  # The submission's fingerprint under a secret, so that it tells nothing of the message.
    request_id: 'str'
    to_count: NotRequired['int']


class RejectedEntry(TypedDict):
    index: 'int'  # Its place in the request, from 0.
    message: 'str'


class ReplayedDeliveries(TypedDict):
    count: 'int'
    next_cursor: 'str'  # Empty after the last step.


class Revocation(TypedDict):
    deleted: 'bool'
    revoked: 'list[str]'  # The key's id and, if it leaked, those of all that descend from it.
    canceled: 'int'  # How many jobs were queued when the leak was reported.
    changes: 'list[AuditEntry]'  # If it leaked, the newest 100 things that these keys did, from the audit log. None of them is undone.


class RevokedKey(TypedDict):
    id: 'str'
    name: 'str'
    scope: 'str'
    created_by: 'str'  # The id of the key that made it, or `operator`. Empty for a key from the first release.
    revoked_at: NotRequired['str']
    leaked_at: NotRequired['str']  # Absent unless it, or a key that it came from, was reported as leaked.


class RevokedKeyList(TypedDict):
    data: 'list[RevokedKey]'
    next_cursor: 'str'


SendEmailRequest = TypedDict("SendEmailRequest", {
    "from": 'str',  # Its domain must be verified for the account.
    "to": NotRequired['str | list[str]'],
    "cc": NotRequired['str | list[str]'],
    "bcc": NotRequired['str | list[str]'],
    "reply_to": NotRequired['str | list[str]'],
    "subject": NotRequired['str'],
    "text": NotRequired['str'],  # Give `text`, `html` or both.
    "html": NotRequired['str'],
    "headers": NotRequired['dict[str, str]'],  # Further headers, such as `List-Unsubscribe`.
    "attachments": NotRequired['list[AttachmentInput]'],
    "tags": NotRequired['list[TagInput]'],
    "scheduled_at": NotRequired['str | datetime'],  # Delays the first attempt until then, at most 30 days ahead.
    "expires_at": NotRequired['str | datetime'],  # A job that is still queued at this moment fails as `expired`.
    "template": NotRequired['TemplateChoiceInput'],  # In place of `text` and `html`: an object with the members of `TemplateChoice`. A `subject` wins over its own.
    "stream": NotRequired['str'],  # The name of one of the account's streams. Without it, `default`.
    "expires_in": NotRequired['int'],  # In place of `expires_at`: seconds from the first submission, so that a retry is the same request.
})


class StatsList(TypedDict):
    data: 'list[DailyStats]'
    next_cursor: 'str'


class Stream(TypedDict):
    name: 'str'
    kind: "Literal['transactional', 'bulk']"  # Bulk mail gives way to transactional mail, and carries a link to unsubscribe.
    viewable: 'bool'  # Whether the content of its emails may be read back. Bodies can hold reset links.
    created_at: NotRequired['str']
    title: 'str'  # What the unsubscribe page calls the stream, such as `Weekly digest`. Up to 100 characters. Without it, the name.
    paused: 'bool'  # Its mail is still taken, and waits without using attempts.
    track_opens: 'bool'  # Whether new HTML mail to one recipient, sent through the API, gets an image that tells when it is opened.
    track_clicks: 'bool'  # Whether the web links in such mail lead through Sendy, which tells when one is followed.
    paused_at: NotRequired['str']  # When the present pause began.


class StreamList(TypedDict):
    data: 'list[Stream]'
    next_cursor: 'str'


class StreamSettings(TypedDict):
    name: 'str'
    deleted: 'bool'  # If so, only `name` is given.
    kind: 'str'
    title: 'str'
    viewable: 'bool'
    paused: 'bool'
    track_opens: 'bool'
    track_clicks: 'bool'


class Suppression(TypedDict):
    address: 'str'  # In lower case, with the domain in ASCII.
    reason: "Literal['hard_bounce', 'complaint', 'manual', 'unsubscribe']"
    job_id: 'str'  # The job that bounced, drew the complaint or was unsubscribed from, if any.
    created_at: NotRequired['str']
    stream: 'str'  # The one stream on which it holds. Empty when it holds for the whole account.


class SuppressionChange(TypedDict):
    id: 'str'  # The entry's or the block's.
    account_id: 'str'  # Empty for a block in all accounts.
    address: 'str'
    stream: 'str'
    reason: 'str'  # The entry's reason, or `block`.
    job_id: 'str'  # The job that caused it, if any.
    created_at: NotRequired['str']
    removed: 'bool'
    time: NotRequired['str']


class SuppressionList(TypedDict):
    data: 'list[Suppression]'
    next_cursor: 'str'


class Tag(TypedDict):
    name: 'str'  # 1 to 256 characters, without `:` or `=`.
    value: 'str'  # Up to 256 characters.


class TagInput(TypedDict):
    name: NotRequired['str']  # 1 to 256 characters, without `:` or `=`.
    value: NotRequired['str']  # Up to 256 characters.


class Template(TypedDict):
    id: 'str'
    name: 'str'
    version: 'int'
    subject: 'str'
    html: 'str'
    text: 'str'
    layout: 'str'  # The name of the template that wraps this one at `{{ content }}`, or empty.
    locales: 'dict[str, Translation]'  # By language tag, such as `de` or `de-CH`.
    created_at: NotRequired['str']
    updated_at: NotRequired['str']  # When this version was made.
    preview_variables: NotRequired['dict[str, Any]']  # What editors preview it with. It belongs to no version, sends never use it, and lists leave it out.


class TemplateChoiceInput(TypedDict):
    id: 'str'  # The template's id or name.
    variables: NotRequired['dict[str, Any]']  # Up to 256 KB of JSON.
    locale: NotRequired['str']  # A language tag, a POSIX locale or an `Accept-Language` value. It chooses the closest of the template's locales, and how numbers and dates are written.
    version: NotRequired['int']  # The default is the newest.
    variables_json: NotRequired['str']  # For gRPC, in place of `variables`: the same object as JSON text, which keeps its order and tells 10.0 from 10.


class TemplateList(TypedDict):
    data: 'list[Template]'
    next_cursor: 'str'


class TemplatePreview(TypedDict):
    subject: 'str'
    html: 'str'
    text: 'str'


class TemplateVariables(TypedDict):
    data: 'list[str]'  # In alphabetical order, such as `items` and `user.name`. Those that Sendy gives are left out.
    samples: NotRequired['dict[str, Any]']  # A value for each, of the shape that its use calls for: a list if it is looped over, a number if it is added to.


class Timeline(TypedDict):
    data: 'list[TimelineEntry]'
    next_cursor: 'str'


class TimelineEntry(TypedDict):
    id: 'str'  # The id of the matching event in Kafka.
    type: "Literal['job.queued', 'job.processing', 'job.retrying', 'job.accepted', 'job.failed', 'job.accepted_late', 'job.delayed', 'job.soft_bounced', 'job.delivered', 'job.bounced', 'job.complained', 'job.unsubscribed', 'job.opened', 'job.clicked']"  # Such as `job.queued` or `job.bounced`.
    sequence: 'int'
    status: "Literal['queued', 'processing', 'accepted', 'failed']"
    delivery_status: "Literal['unknown', 'delayed', 'soft_bounced', 'delivered', 'bounced', 'complained']"
    error: NotRequired['JobError']
    provider: 'str'  # The provider that was tried, if any.
    detail: 'str'  # What the provider or the receiving server said.
    time: NotRequired['str']


class Translation(TypedDict):
    subject: NotRequired['str']
    html: NotRequired['str']
    text: NotRequired['str']


class TranslationInput(TypedDict):
    subject: NotRequired['str']
    html: NotRequired['str']
    text: NotRequired['str']


class UpdateCreditsRequest(TypedDict):
    low_at: 'int'  # 0 turns the warning off.


class Usage(TypedDict):
    data: 'list[DailyUsage]'


class Webhook(TypedDict):
    id: 'str'
    url: 'str'
    events: "list[Literal['job.queued', 'job.processing', 'job.retrying', 'job.accepted', 'job.failed', 'job.accepted_late', 'job.delayed', 'job.soft_bounced', 'job.delivered', 'job.bounced', 'job.complained', 'job.unsubscribed', 'job.opened', 'job.clicked', 'credits.granted', 'credits.low', 'account.paused', 'account.resumed', 'domain.verified', 'domain.unverified', 'domain.transferred', 'api_key.created', 'api_key.revoked', 'address.erased']]"  # The event types that it gets. Empty means all job events but `job.opened` and `job.clicked`.
    secret: NotRequired['str']  # Present only when the secret is made.
    enabled: 'bool'
    disabled_reason: 'str'  # Why Sendy turned it off, if it did.
    created_at: NotRequired['str']
    failing_since: NotRequired['str']  # The first failed post since the last success. Absent while posts succeed.
    warnings: 'list[str]'  # After a rotation, tells of an earlier secret that stops signing before its 24 hours are over.


class WebhookList(TypedDict):
    data: 'list[Webhook]'
    next_cursor: 'str'


ErrorName = Literal['idempotency_key_required', 'invalid_idempotency_key', 'invalid_request', 'unauthenticated', 'insufficient_credits', 'sender_identity_unavailable', 'permission_denied', 'account_paused', 'not_found', 'idempotency_conflict', 'domain_taken', 'domain_locked', 'already_exists', 'message_too_large', 'rate_limited', 'internal', 'unavailable']


WebhookEvent = JobEventPost | AccountEventPost
