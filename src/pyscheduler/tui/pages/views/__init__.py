"""Full-screen views of one question each, opened from the timeline."""
