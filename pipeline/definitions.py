"""What `dagster dev` loads: the pipeline of the project in the working folder."""

import dagster as dg

from cyclecast.assets.project import Project
from cyclecast.automation.jobs import pipeline_definitions
from cyclecast.automation.schedules import nightly_schedules
from cyclecast.automation.sensors import drift_sensor, failure_sensor, watchdog_sensor
from cyclecast.startup import spare_the_collector


def build_definitions(project: Project) -> dg.Definitions:
    automation = dg.Definitions(
        schedules=nightly_schedules(project),
        sensors=[drift_sensor(project), watchdog_sensor(project), failure_sensor(project)],
    )
    return dg.Definitions.merge(pipeline_definitions(project), automation)


@dg.definitions
def defs() -> dg.Definitions:
    spare_the_collector()
    return build_definitions(Project.at())
