"""Serves people and the audit log, and gives intake's own guard what other services ask intake for."""

from functools import partial

from sendy.intake.v1 import audit_log_pb2, internal_people_pb2, people_pb2
from sendy_common.db.database import Database
from sendy_common.rpc.auditing import Writer
from sendy_common.rpc.auth import KeyCache
from sendy_common.rpc.process import Process
from sendy_intake.accounts.identity import Identity
from sendy_intake.audit_log.reading import AuditLog
from sendy_intake.audit_log.writing import AuditWriting
from sendy_intake.people import sign_in_store
from sendy_intake.people.members import Members
from sendy_intake.people.operators import Operators
from sendy_intake.people.sign_ins import SignIns
from sendy_intake.settings import Settings


def start(process: Process, settings: Settings, db: Database, identity: Identity) -> None:
    writing, sign_ins = AuditWriting(db), SignIns(db, identity, (settings.admin_key, *settings.admin_key_old))
    process.guard.operators = KeyCache(sign_ins.operator)
    process.audit_to(Writer(writing.open_entry, writing.close_entry, writing.count_refusals))
    process.serve(
        people_pb2.DESCRIPTOR, MemberService=Members(db), MemberAdminService=Members(db), OperatorService=Operators(db)
    )
    process.serve(audit_log_pb2.DESCRIPTOR, AuditLogService=AuditLog(db), AuditLogAdminService=AuditLog(db))
    process.serve(internal_people_pb2.DESCRIPTOR, AuditWritingService=writing, SignInService=sign_ins)
    process.chore("audit-log", partial(writing.prune, settings.audit_retention_days), settings.prune_seconds)
    process.chore("sign-ins", partial(sign_in_store.delete_expired, db), settings.prune_seconds)
