# Table 3: physically-grounded reasoning alone.
num_queries: 0
