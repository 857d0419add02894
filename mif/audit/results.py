"""The result types of `audit_bundle`. Class and field names are public API, and most are JSON keys too."""

from datetime import date, datetime
from typing import Literal

from msgspec import Struct, field

from mif.audit.requirements.definition import RequirementStrength
from mif.config import Profile
from mif.decay.candidates import CompressionReason, GcReason
from mif.freshness.results import PageFreshness, StaleReport
from mif.lifecycle.holds import Hold
from mif.lint.findings import Finding
from mif.results import Skipped

FORECAST_HORIZON_DAYS = 365


VerdictStatus = Literal["pass", "partial", "fail", "not-applicable", "manual"]
DueKind = Literal["gc", "compress"]
ConceptMark = Literal[
    "local", "unreadable", "archived", "superseded", "withdrawn", "pending", "compressed", "pinned", "read-only"
]


class Evidence(Struct, gc=False):
    """One violation of a requirement."""

    path: str
    line: int
    rule: str
    message: str


class Verdict(Struct, rename="camel"):
    """The status of one requirement.

    `applies` is the number of files that it applies to, and `affected` the number that violate it. `evidence` has at
    most 100 of the `findings`. `reading` says how an ambiguous specification was interpreted. `repeats` has the ids
    of the MIF requirements that together already report all of its findings.
    """

    id: str
    source: str
    section: str
    strength: RequirementStrength
    text: str
    status: VerdictStatus
    rules: list[str]
    applies: int
    affected: int
    findings: int
    evidence: list[Evidence]
    note: str
    reading: str
    repeats: list[str] = field(default_factory=list)


class Need(Struct, rename="camel"):
    """One condition for the next level, with the number of concepts and findings that fail it and of their fixes."""

    what: str
    concepts: int
    findings: int
    safe_fixes: int = 0
    unsafe_fixes: int = 0


class NextLevel(Struct, rename="camel"):
    """What the bundle needs to reach `level`.

    `blocked` is the number of concepts below `level`. In `fixable` of them every error has a safe fix, and in
    `fixable_unsafely` of them every error has a safe or an unsafe fix.
    """

    level: int
    blocked: int
    fixable: int
    fixable_unsafely: int
    needs: list[Need]


class ConceptLevel(Struct, gc=False):
    """The level of one concept. It is 0 if an error violates a MUST requirement."""

    path: str
    level: int


class Due(Struct, gc=False, array_like=True):
    """A forecast that a concept becomes a candidate within `days`. With 0 it has already happened.

    `on` is the date in UTC, or None if the concept is already a candidate.
    """

    kind: DueKind
    days: int
    on: date | None
    reasons: list[str]


class Point(Struct, gc=False, array_like=True):
    """One concept in the charts.

    `age` is the number of days for which it has decayed, which is usually the time since its last use. `age` and
    `strength` are None if they cannot be computed. `due` covers the next year. `cited_by` has the indexes of the
    non-local concepts whose references hold this one. `lacks` has its missing keys.
    """

    title: str
    type: str | None
    age: float | None
    strength: float | None
    gc: list[GcReason]
    compress: list[CompressionReason]
    holds: list[Hold]
    cited_by: list[int]
    due: list[Due]
    marks: list[ConceptMark]
    lacks: tuple[str, ...]
    created: date | None = None


class Charts(Struct, rename="camel"):
    """The data that the HTML report plots.

    `points` is parallel to the report's `concepts`. An edge is (source index, type, target index); a target without
    a point is represented by its text. `forecast` has the number of candidates of each kind, now and after each of
    the next 52 weeks. `evidence` maps a requirement id to indexes into the report's `findings`, and `lacking` maps it
    to indexes into the report's `concepts`. `upcoming` has the pages that become stale within a year.
    """

    thresholds: dict[str, float]
    points: list[Point]
    edges: list[tuple[int, str, int | str]]
    forecast: dict[str, list[int]]
    evidence: dict[str, list[int]]
    lacking: dict[str, list[int]]
    upcoming: list[PageFreshness]


class AuditReport(Struct, rename="camel"):
    """The result of an audit.

    `conforms` refers to MIF, and `okf_conforms` to the current OKF. `levels` counts the concepts at each level.
    `covers` has the root of each audited bundle, or the audited files if they are not in a bundle. `unconverted` has
    the entries of `covers` that contain OKF but no MIF. With the `profile` "okf", only the OKF requirements are listed
    and determine `passes`. If only some bundles have that profile, `okf_bundles` has their roots: the OKF
    requirements then cover only those and count toward `passes`, and the others cover the rest. `exclude` and
    `ontologies` repeat the arguments of the call. `stale` is the report of `mif stale` without local concepts.
    """

    bundle: str
    now: datetime
    policy: str
    curve: str
    conforms: bool
    okf_conforms: bool
    level: int
    levels: dict[int, int]
    declared_level: int | None
    required_level: int | None
    next_level: NextLevel | None
    requirements: list[Verdict]
    concepts: list[ConceptLevel]
    findings: list[Finding]
    charts: Charts | None
    covers: list[str]
    notes: list[str]
    skipped: list[Skipped]
    stale: StaleReport
    profile: Profile = "mif"
    unconverted: list[str] = field(default_factory=list)
    exclude: list[str] = field(default_factory=list)
    ontologies: list[str] = field(default_factory=list)
    okf_bundles: list[str] = field(default_factory=list)

    @property
    def passes(self) -> bool:
        """Whether each bundle conforms to the specification that its profile selects."""
        if self.profile == "okf":
            return self.okf_conforms
        return self.conforms and (self.okf_conforms or not self.okf_bundles)

    @property
    def ok(self) -> bool:
        """Whether the bundle passes, no path was skipped, and the required level is reached."""
        return self.passes and not self.skipped and self.level >= (self.required_level or 0)
