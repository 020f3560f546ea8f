# Table 4: structure down to a noise level of 0.7, and texture below.
mixing: switch
