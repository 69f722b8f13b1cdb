"""The names of the tasks. `sgp --help` reads them, so nothing heavy is imported here."""

VRD_TASKS = ("predicate", "phrase", "relationship")
MOTIFS_TASKS = ("predcls", "sgcls", "sgdet")
TASKS = VRD_TASKS + MOTIFS_TASKS
DETECTION_TASKS = ("phrase", "relationship", "sgdet")
