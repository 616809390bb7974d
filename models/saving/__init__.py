"""What a saved forecaster holds, and how older formats become the present one."""
