"""All requirements, in the order in which an audit report lists them. Those of one source are adjacent."""

from mif.audit.requirements import decay_adr, mif_format, mif_metadata, mif_relationships, mif_software, okf, toolkit

REQUIREMENTS = [
    *mif_format.REQUIREMENTS,
    *mif_relationships.REQUIREMENTS,
    *mif_metadata.REQUIREMENTS,
    *mif_software.REQUIREMENTS,
    *okf.PINNED_REQUIREMENTS,
    *decay_adr.REQUIREMENTS,
    *okf.CURRENT_REQUIREMENTS,
    *toolkit.LEVEL_REQUIREMENTS,
    *toolkit.SETTINGS_REQUIREMENTS,
]
