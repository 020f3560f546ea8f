# What the authors' code does, which differs from their paper.
objective: released
mixing: released
source_resolution: 1024
epochs: 5
