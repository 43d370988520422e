"""One test record per operator, and the means to run it on a device.

Infini's own tests and `infini check` both read `RECORDS`. Nothing here needs pytest.
"""

from infini.testing.conformance import check_record
from infini.testing.guarded import LAYOUTS, GuardedTensor
from infini.testing.record import Call, Kernels, Random, Record, Tolerance
from infini.testing.records import RECORDS
from infini.testing.trial import Trial, in_place_trials

__all__ = [
    "LAYOUTS",
    "RECORDS",
    "Call",
    "GuardedTensor",
    "Kernels",
    "Random",
    "Record",
    "Tolerance",
    "Trial",
    "check_record",
    "in_place_trials",
]
