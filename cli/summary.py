"""What the demo prints when it is done."""

import shlex
import sys
import textwrap
from pathlib import Path

from ..assets.common import StudyPlan
from ..assets.report.background import background_of
from ..reports.background import Pictures
from ..reports.chapters import chapters_of
from ..reports.views import Views


def print_demo_summary(plan: StudyPlan, study: Path) -> None:
    print("\nWhat the synthetic study shows:")
    for chapter in chapters_of(Views(plan.lake), background_of(plan), Pictures()):
        print(textwrap.fill(chapter.answer.in_full(), 110, initial_indent="- ", subsequent_indent="  "))
    command, option = shlex.quote(sys.argv[0]), f"--study {shlex.quote(str(study))}"
    print(f"\nThe planted truths are listed in {study}, and the report is {plan.lake.report}. Try next:")
    print(f'  {command} sql "SELECT area_name, poverty_rate, n_poor FROM poverty_areas WHERE is_headline" {option}')
    print(f"  {command} ui {option}")
