"""The running program: its cores, its clock, its progress and its libraries' telemetry."""
