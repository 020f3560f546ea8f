# Table 4: the texture stream at every noise level.
mixing: texture
