from .label_map import LabelMap as LabelMap
from .readers import read_scenes as read_scenes
from .report import ImportReport as ImportReport
from .writers import write_scenes as write_scenes
