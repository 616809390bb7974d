"""What runs the assets: jobs, schedules and sensors, and the same without the daemon."""
