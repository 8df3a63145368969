from datetime import timedelta
from functools import partial

from sendy.intake.v1 import (
    admin_pb2,
    api_keys_pb2,
    content_pb2,
    domains_pb2,
    emails_pb2,
    erasures_pb2,
    health_pb2,
    internal_credits_pb2,
    internal_erasures_pb2,
    internal_journal_pb2,
    internal_pb2,
    job_actions_pb2,
    jobs_pb2,
    key_history_pb2,
    openapi_pb2,
    providers_pb2,
    set_aside_pb2,
    stats_pb2,
    streams_pb2,
    subscriptions_pb2,
    templates_pb2,
    tracking_pb2,
)
from sendy.suppression.v1.internal_pb2_grpc import CheckServiceStub
from sendy_common.db.database import Database
from sendy_common.events import kafka
from sendy_common.events.outbox import Relay
from sendy_common.events.outbox_store import Outbox
from sendy_common.events.set_aside import SetAside
from sendy_common.events.topics import JOB_EVENTS
from sendy_common.rpc.auth import KeyCache
from sendy_common.rpc.process import Process
from sendy_common.secrets.key_check import check_secret_key
from sendy_common.secrets.sealing import sealer
from sendy_common.secrets.tracking_links import TrackingLinks
from sendy_common.secrets.unsubscribe_links import UnsubscribeLinks
from sendy_intake import account_events, tables
from sendy_intake.accounts.closing import announce_earlier_closures
from sendy_intake.accounts.identity import Identity
from sendy_intake.accounts.key_history import KeyHistory
from sendy_intake.accounts.keys import ApiKeys
from sendy_intake.accounts.leaks import finish_tracing
from sendy_intake.accounts.servicers import AccountAdmin
from sendy_intake.actions.resending import Resender
from sendy_intake.actions.servicer import JobActions
from sendy_intake.api_documents import OpenApi
from sendy_intake.credits.servicer import Balances
from sendy_intake.domains import metrics as domain_metrics
from sendy_intake.domains.ownership import Ownership
from sendy_intake.domains.records import Dns
from sendy_intake.domains.servicers import DomainAdmin, Domains, DomainUpkeep
from sendy_intake.domains.sharing import Sharing
from sendy_intake.domains.store import sample_sealed_keys
from sendy_intake.figures.counting import Counting
from sendy_intake.figures.servicers import Stats
from sendy_intake.health import Health
from sendy_intake.job_servicers import JobAdmin, Jobs
from sendy_intake.jobs import stops
from sendy_intake.jobs.body_resealing import BodyResealing
from sendy_intake.jobs.leases import LeaseExpiry
from sendy_intake.jobs.lifecycle import RetryPolicy
from sendy_intake.jobs.outcomes import Outcomes
from sendy_intake.jobs.queue import Queue
from sendy_intake.jobs.queue_servicer import Dispatching
from sendy_intake.people import wiring as people
from sendy_intake.providers.servicers import Providers
from sendy_intake.repair.journal import Journal
from sendy_intake.retention import pruning
from sendy_intake.retention.accounts import AccountRetention
from sendy_intake.retention.erasure import finish_erasures
from sendy_intake.retention.servicers import ErasureLog, Erasures
from sendy_intake.search import queue_gauges
from sendy_intake.settings import Settings
from sendy_intake.streams.content import Content
from sendy_intake.streams.servicers import Streams
from sendy_intake.streams.subscriptions import Subscriptions
from sendy_intake.submissions.enqueue import Enqueuer
from sendy_intake.submissions.from_template import Writer
from sendy_intake.submissions.intake import Intake
from sendy_intake.submissions.revived_keys import KeyedFingerprints
from sendy_intake.submissions.servicers import Emails, Mime
from sendy_intake.submissions.submit import Submitter
from sendy_intake.submissions.tracked import Tracker
from sendy_intake.templates.editing import Editor
from sendy_intake.templates.rendering import Renderer
from sendy_intake.templates.sandbox import Sandbox
from sendy_intake.templates.servicers import Templates
from sendy_intake.tracking.recording import Visits

JOB_OUTBOX = Outbox("outbox", JOB_EVENTS, lock_id=1)


async def start(process: Process, settings: Settings) -> None:
    db = await process.exits.enter_async_context(Database(settings.intake_database_url))
    cipher = sealer(*settings.secret_keys)
    await check_secret_key(process, cipher, partial(sample_sealed_keys, db), "DKIM keys")
    suppression = CheckServiceStub(process.channel(settings.suppression_address))

    set_aside = SetAside("intake", db, tables.set_aside_events, partial(kafka.publish_alone, settings))
    set_aside.start(process, set_aside_pb2.DESCRIPTOR)
    relay = Relay(db.send_path, settings, set_aside, JOB_OUTBOX)
    process.exits.push_async_callback(relay.close)
    account_events.start_relay(process, db, settings, set_aside)
    queue = Queue(db, process.chore("relay", relay.run_once, every_seconds=2).wake, cipher)
    policy = RetryPolicy(settings.retry_base_seconds, settings.max_attempts)
    outcomes = Outcomes(queue, suppression, policy)
    sandbox = Sandbox()
    process.exits.push_async_callback(sandbox.close)
    renderer = Renderer(db, sandbox)
    writer = Writer(renderer, UnsubscribeLinks(settings.secret_key, settings.public_url))
    tracker = Tracker(TrackingLinks(settings.secret_key, settings.public_url, settings.secret_key_old))
    intake = Intake(Submitter(db.send_path, Enqueuer(queue), writer, tracker, KeyedFingerprints(settings.secret_keys)))
    ownership = Ownership(db, queue, Dns(settings.dns_server, settings.spf_include), cipher)
    identity, keys, domains = Identity(db), ApiKeys(db, queue), Domains(db, ownership, settings.spf_include)

    wake_retention = AccountRetention(queue, suppression).start(process, settings.prune_seconds)

    process.guard.keys = KeyCache(identity.owner)
    people.start(process, settings, db, identity)
    process.serve(emails_pb2.DESCRIPTOR, EmailService=Emails(queue, intake))
    process.serve(jobs_pb2.DESCRIPTOR, JobService=Jobs(db))
    actions = JobActions(queue, Resender(db, cipher, intake))
    process.serve(job_actions_pb2.DESCRIPTOR, JobActionService=actions, JobActionAdminService=actions)
    process.serve(api_keys_pb2.DESCRIPTOR, ApiKeyService=keys)
    history = KeyHistory(db)
    process.serve(
        key_history_pb2.DESCRIPTOR, RevokedKeyService=history, RevokedKeyAdminService=history, KeyLineageService=history
    )
    process.serve(internal_erasures_pb2.DESCRIPTOR, ErasureLogService=ErasureLog(db))
    process.serve(erasures_pb2.DESCRIPTOR, ErasureService=Erasures(queue))
    process.serve(
        domains_pb2.DESCRIPTOR,
        DomainService=domains,
        DomainShareService=Sharing(db),
        DomainShareAdminService=Sharing(db),
        DomainUpkeepService=DomainUpkeep(db, domains),
    )
    process.serve(streams_pb2.DESCRIPTOR, StreamService=Streams(db, bool(settings.public_url)))
    process.serve(
        content_pb2.DESCRIPTOR, ContentService=Content(db, cipher), BodyResealService=BodyResealing(db, cipher)
    )
    process.serve(subscriptions_pb2.DESCRIPTOR, SubscriptionService=Subscriptions(queue, suppression))
    process.serve(tracking_pb2.DESCRIPTOR, TrackingService=Visits(queue))
    process.serve(templates_pb2.DESCRIPTOR, TemplateService=Templates(db, Editor(db, sandbox), renderer))
    process.serve(stats_pb2.DESCRIPTOR, StatsService=Stats(db), StatsAdminService=Stats(db))
    process.serve(internal_credits_pb2.DESCRIPTOR, BalanceService=Balances(db))
    process.serve(internal_journal_pb2.DESCRIPTOR, JournalService=Journal(db))
    process.serve(health_pb2.DESCRIPTOR, HealthService=Health())
    process.serve(providers_pb2.DESCRIPTOR, ProviderAdminService=Providers(db), ProviderReportService=Providers(db))
    process.serve(openapi_pb2.DESCRIPTOR, OpenApiService=OpenApi(), OpenApiAdminService=OpenApi())
    process.serve(
        admin_pb2.DESCRIPTOR,
        AccountAdminService=AccountAdmin(db, queue, keys, wake_retention),
        DomainAdminService=DomainAdmin(db, domains),
        JobAdminService=JobAdmin(db, queue, outcomes),
    )
    process.serve(
        internal_pb2.DESCRIPTOR,
        IdentityService=identity,
        MimeService=Mime(intake),
        QueueService=Dispatching(queue, outcomes, timedelta(seconds=settings.lease_seconds)),
    )

    expiry = LeaseExpiry(queue, policy, settings.lease_seconds)
    recheck = partial(ownership.recheck, timedelta(seconds=settings.domain_recheck_seconds))
    prune = partial(pruning.prune, db, settings.body_retention_days, settings.event_retention_days)
    Counting(db, settings.pause_at_bounce_rate, settings.pause_at_complaint_rate).start(process)
    process.chore("leases", expiry.run_once, expiry.every_seconds)
    process.chore("expiry", partial(stops.expire_jobs, queue), every_seconds=1)
    process.chore("stops", partial(stops.drain_stops, queue), every_seconds=2)
    process.chore("leaks", partial(finish_tracing, queue), every_seconds=2)
    process.chore("key-uses", identity.save_uses, every_seconds=2)
    process.chore("recheck", recheck, min(60, settings.domain_recheck_seconds))
    process.chore("domains", partial(domain_metrics.measure, db), every_seconds=60)
    process.chore("erasures", partial(finish_erasures, db), every_seconds=2)
    process.chore("closures", partial(announce_earlier_closures, db), settings.prune_seconds)
    process.chore("prune", prune, settings.prune_seconds)
    process.chore("measure", partial(queue_gauges.measure, db), every_seconds=15)
