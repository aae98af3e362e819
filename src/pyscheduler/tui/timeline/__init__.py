"""The main screen: one row of bars per job, and the details of the selected entry."""
