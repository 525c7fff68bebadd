"""What a policy is worth: from the logs, or in the simulator."""
