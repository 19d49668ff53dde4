"""From positions over time to what a paper reports: smoothing, kinematics and zones."""
