"""Reading every input of a study, and running nothing."""

import shutil

from ..assets.common import StudyPlan
from ..assets.registry import REPORT_STEP
from . import speeds
from .checklist import Checklist
from .destruction import check_site
from .detection import check_detector, check_imagery
from .fairness import check_audit
from .faults import input_faults
from .poverty import check_survey


def check_study(plan: StudyPlan) -> Checklist:
    study, checklist = plan.study, Checklist(plan)
    plan.check_limits()
    may_have_gpu = shutil.which("nvidia-smi") or study.compute.device.startswith("cuda")
    if may_have_gpu and (study.detectors or study.imaged_sites):
        from ..models.devices import gpus

        checklist.has_gpu = bool(gpus())

    for detector in study.detectors.values():
        check_detector(detector, checklist)
    for imagery in study.imagery.values():
        check_imagery(imagery, checklist)
    for survey in study.surveys.values():
        check_survey(survey, checklist)
    for audit in study.audits.values():
        check_audit(audit, checklist)
    for site in study.sites.values():
        check_site(site, checklist)
    checklist.expect(REPORT_STEP, speeds.REPORT_S)

    for fault in input_faults(plan.steps, plan):
        checklist.add_fault(fault)
    plan.hashes.save()
    return checklist
