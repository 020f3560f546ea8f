# Table 3: plain fine-tuning. It also takes plain before/after pairs (table 9).
num_queries: 0
reasoning: false
