"""`mif audit`: evaluate a bundle against each requirement of the specifications, with lint findings as evidence."""
