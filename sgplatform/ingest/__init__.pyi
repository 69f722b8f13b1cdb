from .pipeline import Pipeline as Pipeline
from .profile import Profile as Profile
from .profile import load_profile as load_profile
from .report import IngestReport as IngestReport
from .storing import ingest_images as ingest_images
