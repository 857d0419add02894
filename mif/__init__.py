"""Lint, age, convert and audit MIF bundles.

The names in this module are the public API, which docs/api.md describes. Every other module is private. The imports
are lazy, so a program loads only the features that it uses.
"""

from typing import TYPE_CHECKING

from mif.version import __version__ as __version__
lazy from mif.api import Workspace
lazy from mif.audit.commands import standalone_audit_bundle as audit_bundle
lazy from mif.audit.results import AuditReport, Charts, ConceptLevel, Due, Evidence, Need, NextLevel, Point, Verdict
lazy from mif.authoring.commands import standalone_link as link
lazy from mif.authoring.commands import standalone_set as set
lazy from mif.authoring.commands import standalone_supersede as supersede
lazy from mif.authoring.commands import standalone_unlink as unlink
lazy from mif.authoring.creation import standalone_new as new
lazy from mif.authoring.review import standalone_review as review
lazy from mif.config import Severity
lazy from mif.convert.commands import standalone_to_mif as to_mif
lazy from mif.convert.commands import standalone_to_okf as to_okf
lazy from mif.convert.export import standalone_export as export
lazy from mif.convert.import_jsonld import standalone_import_jsonld as import_jsonld
lazy from mif.convert.init import standalone_init as init
lazy from mif.convert.ontology_export import standalone_export_schema as export_schema
lazy from mif.convert.results import Note, TransferReport, TypeMapping
lazy from mif.decay.candidates import CompressionReason, GcReason
lazy from mif.decay.policies import State, Tier
lazy from mif.errors import MifError, UsageError
lazy from mif.freshness.calibration import standalone_calibrate as calibrate
lazy from mif.freshness.results import (
    Backtest,
    BacktestPeriod,
    CalibrationReport,
    ChangedSource,
    DirectoryHalfLife,
    PageEstimate,
    PageFreshness,
    StaleReason,
    StaleReport,
)
lazy from mif.freshness.stale import standalone_stale as stale
lazy from mif.fulltext.results import Hit, SearchReport, Status
lazy from mif.fulltext.search import standalone_search as search
lazy from mif.lifecycle.archive import standalone_archive as archive
lazy from mif.lifecycle.archive import standalone_compress as compress
lazy from mif.lifecycle.assessment import Anchor, Basis
lazy from mif.lifecycle.gc import Census, CompressionCandidate, GcCandidate, GcReport, Upcoming
lazy from mif.lifecycle.gc import standalone_candidates as candidates
lazy from mif.lifecycle.holds import Hold
lazy from mif.lifecycle.purge import standalone_purge as purge
lazy from mif.lifecycle.restore import standalone_restore as restore
lazy from mif.lifecycle.strength import Comparison, Crossing, DecayReport, Explanation, Strength
lazy from mif.lifecycle.strength import standalone_strengths as strengths
lazy from mif.lifecycle.usage import standalone_feedback as feedback
lazy from mif.lifecycle.usage import standalone_pin as pin
lazy from mif.lifecycle.usage import standalone_reinforce as reinforce
lazy from mif.lifecycle.usage import standalone_unpin as unpin
lazy from mif.lint.check import standalone_check as check
lazy from mif.lint.findings import Change, CheckReport, Finding
lazy from mif.lint.registry import Rule
lazy from mif.lint.ruleset import rules
lazy from mif.model.concept import Concept
lazy from mif.model.references import ReferenceKind
lazy from mif.query.links import standalone_links as links
lazy from mif.query.listing import SortKey
lazy from mif.query.listing import standalone_ls as ls
lazy from mif.query.results import Link, LinkedFile, LinksReport, ListedConcept, ListReport
lazy from mif.refactor.index_pages import standalone_index as index
lazy from mif.refactor.move import standalone_move as move
lazy from mif.refactor.results import IndexChange, IndexReport, Move, MoveReport, Rewritten
lazy from mif.report.render import render
lazy from mif.results import Action, ActionKind, ActionReport, Skipped, TextEdit
lazy from mif.schema_tools.commands import show_schema
lazy from mif.schema_tools.commands import standalone_check_schema as check_schema
lazy from mif.schema_tools.diff import Breakage, SchemaChange, SchemaDiff
lazy from mif.schema_tools.diff import standalone_diff_schemas as diff_schemas
lazy from mif.sharing.driver import MergeReport
lazy from mif.sharing.driver import standalone_merge_driver as merge_driver
lazy from mif.syntax.errors import ReadFault
lazy from mif.workspace.discovery import standalone_load as load
lazy from mif.workspace.session import Bundle

__all__ = [
    "Action",
    "ActionKind",
    "ActionReport",
    "Anchor",
    "AuditReport",
    "Backtest",
    "BacktestPeriod",
    "Basis",
    "Breakage",
    "Bundle",
    "CalibrationReport",
    "Census",
    "Change",
    "ChangedSource",
    "Charts",
    "CheckReport",
    "Comparison",
    "CompressionCandidate",
    "CompressionReason",
    "Concept",
    "ConceptLevel",
    "Crossing",
    "DecayReport",
    "DirectoryHalfLife",
    "Due",
    "Evidence",
    "Explanation",
    "Finding",
    "GcCandidate",
    "GcReason",
    "GcReport",
    "Hit",
    "Hold",
    "IndexChange",
    "IndexReport",
    "Link",
    "LinkedFile",
    "LinksReport",
    "ListReport",
    "ListedConcept",
    "MergeReport",
    "MifError",
    "Move",
    "MoveReport",
    "Need",
    "NextLevel",
    "Note",
    "PageEstimate",
    "PageFreshness",
    "Point",
    "ReadFault",
    "ReferenceKind",
    "Rewritten",
    "Rule",
    "SchemaChange",
    "SchemaDiff",
    "SearchReport",
    "Severity",
    "Skipped",
    "SortKey",
    "StaleReason",
    "StaleReport",
    "State",
    "Status",
    "Strength",
    "TextEdit",
    "Tier",
    "TransferReport",
    "TypeMapping",
    "Upcoming",
    "UsageError",
    "Verdict",
    "Workspace",
    "archive",
    "audit_bundle",
    "calibrate",
    "candidates",
    "check",
    "check_schema",
    "compress",
    "diff_schemas",
    "export",
    "export_schema",
    "feedback",
    "import_jsonld",
    "index",
    "init",
    "link",
    "links",
    "load",
    "ls",
    "merge_driver",
    "move",
    "new",
    "pin",
    "purge",
    "reinforce",
    "render",
    "restore",
    "review",
    "rules",
    "search",
    "show_schema",
    "stale",
    "strengths",
    "supersede",
    "to_mif",
    "to_okf",
    "unlink",
    "unpin",
]

if TYPE_CHECKING:
    # `set` is public, but `from mif import *` must not shadow the built-in at run time.
    __all__ += ["set"]
