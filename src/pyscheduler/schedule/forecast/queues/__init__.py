"""The forecast of queues: `overlap` and `max_parallel`, simulated by the planner's rules."""
