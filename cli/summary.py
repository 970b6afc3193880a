"""What the demo prints when it is done."""

import shlex
import sys
import textwrap
from pathlib import Path

from ..reports.findings import findings
from ..reports.views import Views
from ..storage.lake import Lake


def print_demo_summary(lake: Lake, study: Path) -> None:
    print("\nWhat the synthetic study shows:")
    for finding in findings(Views(lake)):
        print(textwrap.fill(finding.text, 110, initial_indent="- ", subsequent_indent="  "))
    command, option = shlex.quote(sys.argv[0]), f"--study {shlex.quote(str(study))}"
    print(f"\nThe planted truths are listed in {study}, and the report is {lake.report}. Try next:")
    print(f'  {command} sql "SELECT area_name, poverty_rate, n_poor FROM poverty_areas WHERE is_headline" {option}')
    print(f"  {command} ui {option}")
