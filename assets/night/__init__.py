"""What a night does, and when: the same for the schedule, the sensors, cron and a replay."""
