# Table 4: the structure stream at every noise level.
mixing: structure
