"""From saved predictions to AP, gains, intervals and verdicts."""
