"""`mif.Workspace`: a workspace that has each public operation as a method."""

import os

from mif.audit.commands import audit_bundle
from mif.authoring import commands
from mif.authoring.creation import new
from mif.authoring.review import review
from mif.convert.commands import to_mif, to_okf
from mif.convert.export import export
from mif.convert.import_jsonld import import_jsonld
from mif.convert.init import init
from mif.convert.ontology_export import export_schema
from mif.errors import UsageError
from mif.freshness.calibration import calibrate
from mif.freshness.stale import stale
from mif.fulltext.search import search
from mif.lifecycle.archive import archive, compress
from mif.lifecycle.gc import candidates
from mif.lifecycle.purge import purge
from mif.lifecycle.restore import restore
from mif.lifecycle.strength import strengths
from mif.lifecycle.usage import feedback, pin, reinforce, unpin
from mif.lint.check import check
from mif.query.links import links
from mif.query.listing import ls
from mif.refactor.index_pages import index
from mif.refactor.move import move
from mif.schema_tools.commands import check_schema
from mif.schema_tools.diff import diff_schemas
from mif.sharing.driver import merge_driver
from mif.system.paths import PathLike, get_relative_path, is_hidden
from mif.system.roots import find_bundle_root
from mif.workspace import session
from mif.workspace.discovery import load


class Workspace(session.Workspace):
    """An open bundle, or a directory of bundles, that keeps parsed files in memory between calls.

    It covers the bundle that contains `path`, or the directory `root` if that is given. Path arguments are relative
    to the attribute `root`. Its own writes and overlays are visible at once; other changes on disk, after `refresh`.
    """

    def __init__(self, path: PathLike = ".", *, root: PathLike | None = None) -> None:
        directory = path if root is None else root
        if not os.path.isdir(directory):
            raise UsageError(f"{directory} is not a directory")
        self.root = os.path.realpath(directory)
        if root is None:
            bundle_root = find_bundle_root(os.fspath(path))
            # A hidden directory is not part of the bundle above it.
            if bundle_root and not is_hidden(get_relative_path(self.root, bundle_root)):
                self.root = bundle_root
        super().__init__(self.root, confined=True, has_explicit_root=root is not None)
        self.linked_bundle_boundary = None  # A check gives the same findings as the function `check`.

    load = load
    check = check
    stale = stale
    review = review
    calibrate = calibrate
    new = new
    set = commands.set
    link = commands.link
    unlink = commands.unlink
    supersede = commands.supersede
    archive = archive
    strengths = strengths
    candidates = candidates
    feedback = feedback
    pin = pin
    reinforce = reinforce
    unpin = unpin
    compress = compress
    restore = restore
    purge = purge
    merge_driver = merge_driver
    init = init
    to_mif = to_mif
    to_okf = to_okf
    export = export
    import_jsonld = import_jsonld
    move = move
    index = index
    ls = ls
    links = links
    search = search
    audit_bundle = audit_bundle
    check_schema = check_schema
    export_schema = export_schema
    diff_schemas = diff_schemas
