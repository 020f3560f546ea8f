"""Running a benchmark, scoring the run and comparing runs. Only `generation` needs torch."""
