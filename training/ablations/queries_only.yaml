# Table 3: implicit visual thinking alone.
reasoning: false
