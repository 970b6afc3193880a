"""`earthtally ui`."""

import os
import socket
import subprocess
import sys

from ..assets.common import StudyPlan
from ..core.errors import EarthtallyError
from ..core.progress import log
from ..dagster_project.build import build_definitions
from ..dagster_project.instance import home_of, open_instance, sync_partitions
from ..dagster_project.lakehouse import Lakehouse
from ..planner.runner import publish

HOST = "127.0.0.1"


def serve(plan: StudyPlan, port: int) -> None:
    """Becomes `dagster dev`, which runs the web server and the daemon together."""
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise EarthtallyError(f"Port {port} cannot be used: {error.strerror}. Pass --port.") from None
    build_definitions(plan.study.file, plan.lake.root)
    lakehouse = Lakehouse(plan.study.file, plan.lake.root)
    with open_instance(lakehouse) as instance:
        sync_partitions(instance, lakehouse, plan)
    publish(plan)
    home = home_of(plan.lake)
    settings = {
        "DAGSTER_HOME": str(home),
        "EARTHTALLY_STUDY": str(plan.study.file),
        "EARTHTALLY_LAKE": str(plan.lake.root),
    }
    log.info("The Dagster UI is starting at http://%s:%d. Press Ctrl-C to stop it.", HOST, port)
    python = [sys.executable, "-W", "ignore:Function `dev_command` is superseded"]  # By a tool that users do not need.
    options = ["-m", "earthtally.dagster_project.definitions", "-h", HOST, "-p", str(port), "--log-level", "warning"]
    os.chdir(home)
    command = [*python, "-m", "dagster", "dev", *options]
    if sys.platform == "win32":  # There, `execve` would start a new process and give the prompt back.
        sys.exit(subprocess.call(command, env=os.environ | settings))
    os.execve(sys.executable, command, os.environ | settings)
